#!/usr/bin/env bash
# Prints the build of the locked torch that this machine can run: pypi, cu126 or cpu.
# ALGATROSS_TORCH overrides it, as is needed on a login node that lacks the compute nodes' cards.
#
# By PyTorch's support matrix, the build on PyPI has CUDA 13, which needs driver 580 and a card of
# capability 7.5. The cu126 build needs driver 525, and has kernels for capabilities 5.0 to 9.0.
set -euo pipefail
if [[ -n ${ALGATROSS_TORCH:-} ]]; then
    [[ $ALGATROSS_TORCH =~ ^(pypi|cpu|cu[0-9]+)$ ]] ||
        { echo "ALGATROSS_TORCH must be pypi, cpu, or a CUDA build such as cu126." >&2; exit 2; }
    echo "$ALGATROSS_TORCH"
    exit
fi
[[ $(uname) == Linux ]] || { echo pypi; exit; }
{ nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null || true; } |
    awk -F ', *' '
        $1 + 0 > 0 {
            cards++; driver = int($1)
            if (cards == 1 || $2 < oldest) oldest = $2
            if ($2 > newest) newest = $2
        }
        END {
            if (driver >= 580 && oldest >= 7.5) print "pypi"
            else if (driver >= 525 && oldest >= 5 && newest <= 9) print "cu126"
            else {
                if (cards) print "No build of torch runs on this card with driver " driver \
                    ", so it is left unused. A newer driver may help." > "/dev/stderr"
                print "cpu"
            }
        }'
