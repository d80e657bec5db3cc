"""Spares an island the parts of pyribs that take seconds to import or to compile."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from algatross.core.patching import hide_package


@cache
def import_pyribs() -> list[dict[str, Any]]:
    """Import pyribs, and return the globals of its modules that group a batch by cell."""
    with hide_package("numba"):
        importlib.import_module("numpy_groupies")
    with hide_package("torch"):  # It would take torch, for archives that are themselves networks.
        importlib.import_module("ribs")
    modules = [
        module for name, module in [*sys.modules.items()] if name.startswith("ribs.archives.")
    ]
    return [vars(module) for module in modules if hasattr(module, "aggregate")]


@contextmanager
def group_with_numpy() -> Iterator[None]:
    """Have pyribs group with NumPy for a while. Numba would compile for seconds, for a few rows."""
    before = [(names, names["aggregate"]) for names in import_pyribs()]
    for names, _ in before:
        names["aggregate"] = sys.modules["numpy_groupies"].aggregate_np
    try:
        yield
    finally:
        for names, function in before:
            names["aggregate"] = function
