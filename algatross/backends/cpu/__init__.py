"""Compiled CPU kernels. Each is tested against the plain torch code that it replaces.

The kernels check no bounds, so only the functions that wrap them may call them. Importing any
module of this package but `layouts` imports numba, which takes a second, so do that only when the
first kernel is needed.
"""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
"""Whether kernels may be used. If this is false, everything runs in plain torch."""


def accepts(*tensors: "Tensor") -> bool:
    """Return whether all tensors are contiguous float32 CPU arrays that need no gradient.

    Kernels can work on such tensors without a copy. The answer is false if kernels are turned off.
    """
    return (
        ENABLED
        and all(
            x.is_cpu and x.is_floating_point() and x.itemsize == 4 and x.is_contiguous()
            for x in tensors
        )
        and not any(x.requires_grad for x in tensors)
    )
