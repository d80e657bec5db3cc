#!/usr/bin/env bash
# Installs Algatross into a clean environment outside the checkout, and runs the main job there.
#
#   scripts/check_install.sh [wheel|git] [PYTHON] [locked|latest]
#
# `git` installs the last commit. `latest` takes the newest packages that Algatross allows.
set -euo pipefail
source=${1:-wheel} python=${2:-3.11} versions=${3:-locked}
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
export PATH="$PATH:$root/.uv/bin"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

uv export --quiet --project "$root" --frozen --no-hashes --no-emit-project > "$scratch/locked.txt"
cd "$scratch"
if [[ $source == wheel ]]; then
    uv build --quiet --wheel --out-dir dist "$root"
    package=$(echo dist/*.whl)
else
    package="git+file://$root"
fi
uv venv --quiet --python "$python" env
install=(uv pip install --quiet --python env/bin/python --compile-bytecode)

# PyPI's torch brings several gigabytes of CUDA, so take a CPU build where there is one.
torch=$(grep -oE '^torch==[0-9.]+' locked.txt)
folders=()
for folder in ${PIP_FIND_LINKS:-}; do folders+=(--find-links "$folder"); done
"${install[@]}" --no-deps --no-index "${folders[@]}" "$torch+cpu" 2>/dev/null ||
    "${install[@]}" --no-deps --torch-backend cpu "$torch" 2>/dev/null || true
[[ $versions == locked ]] || : > locked.txt
"${install[@]}" --constraints locked.txt "$package"

export PATH="$scratch/env/bin:$PATH"
unset PYTHONPATH
mkdir work && cd work
algatross init
run=$(algatross train)
test -s "$run/epoch-0005/mainlands/predators/front.csv"
test -s "$run/front-predators.png"
algatross report "$run" --video-seconds 2
algatross export "$run" --mainland prey
algatross check "$(algatross init --example simple_spread/happo --out happo.yml)" > /dev/null
if algatross check-env momaland/mobeach 2> refusal.txt; then exit 1; fi
grep 'pip install "momaland' refusal.txt
echo "Installed from $source on $(python --version), it works."
