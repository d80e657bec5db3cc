"""Decorators that compile the kernels with numba and cache them on disk."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import njit
from numba.core import event

# Without numba's runtime, code that allocates does not compile, and no references are counted.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
# Numba's own cache key covers only one source file, and processors with different vector
# instructions may share it. This digest covers the whole package and the processor.
_DIGEST = hashlib.blake2b(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    + (binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()).encode(),
    digest_size=4,
).hexdigest()


class _CompileNotice(event.Listener):
    """Logs one message when compilation starts, so that the user knows why the run pauses."""

    given = False

    def on_start(self, started: event.Event) -> None:
        if not self.given and started.data["dispatcher"].py_func.__qualname__.endswith(_DIGEST):
            self.given = True
            message = "Compiling kernels for this processor. Later runs will find them cached."
            logging.getLogger(__name__).warning(message)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls. It is cached for each machine, and releases the GIL."""
    function.__qualname__ += f"_{_DIGEST}"  # This names its files in the cache.
    try:
        compiled = njit(cache=True, nogil=True, **_OPTIONS)(function)
    except RuntimeError:  # No folder can be written to.
        return njit(nogil=True, **_OPTIONS)(function)
    # Before it reads its cache, numba takes a second to set up its compiler and its runtime. A
    # cached kernel needs neither, and compiling sets them up in any case.
    with suppress(AttributeError):
        cache = compiled._cache
        cache.load_overload = cache._guard_against_spurious_io_errors()(cache._load_overload)
    return compiled


def subroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled code calls."""
    return njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `subroutine` that is so short that it should be inlined into its callers."""
    return njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)
