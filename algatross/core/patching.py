"""Context managers that change other libraries temporarily."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from algatross.core.errors import RunError


@contextmanager
def patch_private_names(
    patches: Iterable[tuple[Any, str, Any]], describe_missing: Callable[[str], str]
) -> Iterator[None]:
    """Replace private attributes of a library inside a `with` block.

    Each of `patches` is an object, the name of its attribute, and the value to put there. If the
    library no longer has that attribute, the patch would have no effect, so RunError is raised with
    the message `describe_missing(name)`.
    """
    from unittest import mock

    with ExitStack() as stack:
        for owner, name, value in patches:
            if not hasattr(owner, name):
                raise RunError(describe_missing(name))
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


@contextmanager
def hide_package(package: str) -> Iterator[None]:
    """Make importing `package` fail inside a `with` block, unless it is already imported."""

    class Absent:
        """An import finder that reports the package as not installed."""

        def find_spec(self, name: str, *_: Any) -> None:
            if name == package:
                raise ModuleNotFoundError(f"No module named '{name}'", name=name)

    finder: Any = Absent()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
