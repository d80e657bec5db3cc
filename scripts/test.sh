#!/usr/bin/env bash
# Runs the tests. Further arguments are pytest's.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
./startup.sh
exec .venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --durations 10 "$@"
