#!/usr/bin/env bash
# Trains MO-AIM on simple_tag. Further arguments are those of `algatross train`.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/../../../.." && pwd)"
"$root/startup.sh"
exec "$root/.venv/bin/python" "$root/scripts/training/cleanrl/train_moaim_ppo.py" \
    "$root/config/simple_tag/test_algatross.yml" "$@"
