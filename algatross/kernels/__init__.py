"""Compiled CPU kernels. Each has a plain torch twin, which it is tested against.

They check no bounds, so only the classes that wrap them may call them. Importing any module of this
package imports numba, which takes a second: do it when the first kernel is needed.
"""

import os

import torch

ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
"""Without them, everything takes its plain path."""


def wanted() -> bool:
    """Kernels work in float32, so a program that has asked torch for another type gets none."""
    return ENABLED and torch.get_default_dtype() == torch.float32
