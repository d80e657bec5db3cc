"""Changes to other libraries, each for a while."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from algatross.core.errors import RunError


@contextmanager
def patch_private_names(
    guards: Iterable[tuple[Any, str, Any]], complaint: Callable[[str], str]
) -> Iterator[None]:
    """Replace private names of a library for a while. Each guard is an owner, a name and a value.

    A name that is gone would guard nothing, so it raises RunError with its `complaint`.
    """
    from unittest import mock

    with ExitStack() as stack:
        for owner, name, value in guards:
            if not hasattr(owner, name):
                raise RunError(complaint(name))
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


@contextmanager
def hide_package(package: str) -> Iterator[None]:
    """Unless it is loaded already, `package` seems not to be installed to whoever imports it."""

    class Absent:
        def find_spec(self, name: str, *_: Any) -> None:
            if name == package:
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)

    finder: Any = Absent()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
