#!/usr/bin/env bash
# Sets up .venv with the locked packages and every extra. Does nothing when it is up to date.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

stamp=.venv/.algatross-stamp
wanted="$(cat uv.lock pyproject.toml startup.sh | cksum) $PWD"
build=$(scripts/torch_build.sh)
if [[ -x .venv/bin/python ]]; then
    stamped=$(cat "$stamp" 2>/dev/null || true)
    # A machine with no card keeps any build, since it may share .venv with one that has a card.
    [[ $stamped == "$wanted $build" ]] && exit 0
    [[ $stamped == "$wanted "* && $build == cpu && -z ${ALGATROSS_TORCH:-} ]] && exit 0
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

# Installs a build of the locked torch from PyTorch's own index, and the rest from the lock. On
# Linux, PyPI's torch brings several gigabytes of CUDA, which only recent drivers and cards can run.
install_with_build() {
    local torch
    torch=$(uv export --quiet --locked --no-hashes | grep -oE '^torch==[0-9.]+') || return
    uv venv --quiet --allow-existing .venv || return
    local install=(uv pip install --quiet --python .venv/bin/python --compile-bytecode)
    local folders=() folder
    for folder in ${PIP_FIND_LINKS:-}; do folders+=(--find-links "$folder"); done
    { [[ ${#folders[@]} -gt 0 ]] && "${install[@]}" --no-deps --no-index "${folders[@]}" "$torch+$build"; } ||
        "${install[@]}" --torch-backend "$build" "$torch+$build" || return
    uv export --quiet --locked --all-extras --no-hashes |
        grep -vE '^(torch==|nvidia-|cuda-)' | "${install[@]}" --no-deps -r -
}

echo "Setting up .venv"
if [[ $build == pypi ]] || ! install_with_build; then
    [[ $build == cu* ]] && echo "The $build build of torch could not be installed, so the GPU may not work."
    uv sync --locked --all-extras --compile-bytecode --reinstall-package torch
fi
.venv/bin/python -m compileall -q algatross
.venv/bin/python scripts/compile_kernels.py || echo "The first run will compile the kernels instead."
echo "$wanted $build" > "$stamp"
