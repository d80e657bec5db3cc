"""Compiled CPU kernels. Each has a plain torch twin, which it is tested against.

They check no bounds, so only the classes that wrap them may call them. Importing any module of this
package imports numba, which takes a second: do it when the first kernel is needed.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
"""Without them, everything takes its plain path."""


def accept(*tensors: "Tensor") -> bool:
    """Whether kernels can work on these as they are: plain float32 arrays on the CPU."""
    return (
        ENABLED
        and all(
            x.is_cpu and x.is_floating_point() and x.itemsize == 4 and x.is_contiguous()
            for x in tensors
        )
        and not any(x.requires_grad for x in tensors)
    )
