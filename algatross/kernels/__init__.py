"""Compiled CPU kernels. Each has a plain torch twin, which it is tested against.

They check no bounds, so only the classes that wrap them may call them. Importing any module of this
package imports numba, which takes a second: do it when the first kernel is needed.
"""

import os

ENABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") in ("", "0")
"""Without them, everything takes its plain path."""
