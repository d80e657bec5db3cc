#!/usr/bin/env bash
# Runs the tests that use Ray on another version of it, together with the packages that it pins.
#
#   scripts/check_ray.sh VERSION [pytest's arguments]
#
# They run in a network namespace that has only loopback, so a version on which the guard of the
# private Ray fails can reach nothing. That needs Linux.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./startup.sh
version=$1
shift
export PATH="$PATH:$PWD/.uv/bin"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cp -al .venv/. "$scratch" 2>/dev/null || cp -a .venv/. "$scratch"
# The Serve of older versions fails with protobuf 7, and does not say so in its requirements.
uv pip install --quiet --python "$scratch/bin/python" --compile-bytecode \
    "ray[rllib,serve]==$version" "protobuf<7"
[[ $# -gt 0 ]] || set -- -m "system or not slow" tests/experiments/test_ray.py tests/distributed \
    tests/inference/test_serving.py
as_root=$([[ $(id -u) == 0 ]] || echo --map-root-user)
unshare --net $as_root -- bash -c 'ip link set lo up && exec "$@"' _ \
    "$scratch/bin/python" -m pytest "$@"
