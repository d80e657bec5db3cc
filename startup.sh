#!/usr/bin/env bash
# Sets up .venv with the locked packages and every extra. Does nothing when it is up to date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

stamp=.venv/.algatross-stamp
wanted="$(cat uv.lock pyproject.toml startup.sh | cksum) $PWD"
if [[ -x .venv/bin/python && "$(cat "$stamp" 2>/dev/null)" == "$wanted" ]]; then
    exit 0
fi
exec >&2  # Callers keep stdout for results.

if ! command -v uv >/dev/null; then
    echo "Installing uv"
    if ! { python3 -m pip install --quiet uv && hash -r && command -v uv >/dev/null; }; then
        # A system Python may refuse pip, or install outside PATH.
        python3 -m venv .uv
        .uv/bin/python -m pip install --quiet uv
        export PATH="$PWD/.uv/bin:$PATH"
        echo "uv is in $PWD/.uv/bin: add that folder to PATH to use 'uv run'."
    fi
fi

has_gpu() { command -v nvidia-smi >/dev/null && nvidia-smi -L 2>/dev/null | grep -q GPU; }

# On Linux, PyPI's torch brings several gigabytes of CUDA. Take the locked version's CPU build.
install_without_cuda() {
    local torch
    torch=$(uv export --quiet --locked --no-hashes | grep -oE '^torch==[0-9.]+') || return
    uv venv --quiet --allow-existing .venv || return
    local install=(uv pip install --quiet --python .venv/bin/python --no-deps --compile-bytecode)
    local folders=() folder
    for folder in ${PIP_FIND_LINKS:-}; do folders+=(--find-links "$folder"); done
    { [[ ${#folders[@]} -gt 0 ]] && "${install[@]}" --no-index "${folders[@]}" "$torch+cpu"; } ||
        "${install[@]}" --torch-backend cpu "$torch" || return
    uv export --quiet --locked --all-extras --no-hashes |
        grep -vE '^(torch==|triton==|nvidia-|cuda-)' | "${install[@]}" -r -
}

echo "Setting up .venv"
if [[ "$(uname)" != Linux ]] || has_gpu || ! install_without_cuda; then
    uv sync --locked --all-extras --compile-bytecode
fi
.venv/bin/python -m compileall -q algatross
.venv/bin/python scripts/compile_kernels.py || echo "The first run will compile the kernels instead."
echo "$wanted" > "$stamp"
