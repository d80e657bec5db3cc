#!/usr/bin/env bash
# Checks that the locked packages, with every extra, can be installed on other systems.
# Nothing is downloaded. A package must have a wheel there, unless it is written in pure Python.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PATH:$PWD/.uv/bin" MACOSX_DEPLOYMENT_TARGET=14.0

pure_python=(gym vmas)
for platform in aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc; do
    uv sync --quiet --frozen --all-extras --dry-run --python-platform "$platform" --no-build \
        --no-install-project "${pure_python[@]/#/--no-install-package=}"
    echo "The set-up resolves for $platform."
done
