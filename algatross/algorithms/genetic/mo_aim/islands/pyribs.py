"""Imports pyribs without the parts that take seconds, and that an island has no use for."""

import importlib
import sys

from algatross.core.patching import hide_package


def import_pyribs() -> None:
    # pyribs groups each batch with numba, which takes seconds to compile for a handful of rows.
    # The same library's NumPy version gives the same answers.
    with hide_package("numba"):
        from numpy_groupies import aggregate_np
    # It takes torch if it finds it, for archives that are themselves networks.
    with hide_package("torch"):
        importlib.import_module("ribs")
    for name, module in list(sys.modules.items()):
        if name.startswith("ribs.archives.") and hasattr(module, "aggregate"):
            vars(module)["aggregate"] = aggregate_np
