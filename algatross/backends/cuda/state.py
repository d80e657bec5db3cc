"""Describes the state that is reachable from some objects, for CUDA graphs.

A description serves to recognise a call that has been captured before, and to put the objects back
together with other tensors.
"""

from collections.abc import Sequence
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from gymnasium import spaces
from pydantic import BaseModel
from torch import Tensor, nn

Entry = tuple[Any, ...]
"""The description of a value: its kind, then its index, the value itself, or its items' entries."""
Contents = tuple[type, tuple[Any, ...], tuple[Entry, ...]]
"""The description of a container: its class, its keys, and an entry for each value."""

_VALUE, _OPAQUE, _TENSOR, _CONTAINER, _TUPLE = range(5)
_VALUES = (type(None), bool, int, float, str, range, frozenset, torch.device, torch.dtype)
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, partial, nn.Module)


class StateSignature:
    """Numbers the tensors of one device, and the containers that hold them.

    A container is a list, a dict or an object with attributes. Plain values are described by value,
    and anything else is *opaque* and described by identity. A class can make its instances opaque
    with `never_changes = True`, or list attributes to leave out in `uncaptured`.
    """

    def __init__(self, device_type: str) -> None:
        self.tensors: list[Tensor] = []
        self.containers: list[Any] = []
        self.opaque: dict[int, Any] = {}
        """Opaque objects by id. Keep them with a description, or their ids may be reused."""
        self.contents: dict[int, Contents] = {}
        self._device_type = device_type
        self._entries: dict[int, Entry] = {}

    def describe(self, value: Any) -> Entry:
        """Return the entry of `value`, and add the containers within it to `contents`."""
        kind = _classify(value.__class__)
        if kind == _VALUE:
            return _VALUE, type(value), value
        if kind == _TUPLE:
            return _TUPLE, type(value), tuple(map(self.describe, value))
        if kind == _OPAQUE or (kind == _TENSOR and value.device.type != self._device_type):
            self.opaque[id(value)] = value
            return _OPAQUE, id(value)
        entry = self._entries.get(id(value))
        if entry is None:
            found = self.tensors if kind == _TENSOR else self.containers
            entry = self._entries[id(value)] = kind, len(found)
            found.append(value)
        if kind == _CONTAINER and entry[1] not in self.contents:
            self.contents[entry[1]] = type(value), (), ()  # It may hold itself.
            items = _items(value)
            self.contents[entry[1]] = (
                type(value),
                tuple(items),
                tuple(map(self.describe, items.values())),
            )
        return entry

    def restore(self, contents: dict[int, Contents], tensors: Sequence[Tensor]) -> "Rebuilder":
        """Fill the containers in place with `contents`, taking tensors from `tensors`.

        A container is created for each index that is not known yet. The returned function turns any
        other entry into its value.
        """
        containers = dict(enumerate(self.containers))
        for number, (cls, _, _) in contents.items():
            if number not in containers:
                containers[number] = cls.__new__(cls)  # type: ignore[call-overload]
        rebuilder = Rebuilder(containers, tensors, self.opaque)
        for number, (_, keys, entries) in contents.items():
            container, values = containers[number], list(map(rebuilder, entries))
            if isinstance(container, list):
                container[:] = values
                continue
            items = container if isinstance(container, dict) else vars(container)
            for key in list(_items(container)):
                del items[key]
            items.update(zip(keys, values, strict=True))
        return rebuilder


class Rebuilder:
    """Turns an entry back into the value that it describes."""

    def __init__(
        self, containers: dict[int, Any], tensors: Sequence[Tensor], opaque: dict[int, Any]
    ) -> None:
        self._by_kind: dict[int, Any] = {_CONTAINER: containers, _TENSOR: tensors, _OPAQUE: opaque}

    def __call__(self, entry: Entry) -> Any:
        if entry[0] == _VALUE:
            return entry[2]
        if entry[0] == _TUPLE:
            return tuple.__new__(entry[1], map(self, entry[2]))
        return self._by_kind[entry[0]][entry[1]]


@cache
def _classify(cls: type) -> int:
    if issubclass(cls, _VALUES):
        return _VALUE
    if issubclass(cls, Tensor):
        return _TENSOR
    if issubclass(cls, tuple) and cls is not torch.Size:
        return _TUPLE
    if cls is torch.Size:
        return _VALUE
    if issubclass(cls, (*_CODE, BaseModel, spaces.Space)) or hasattr(cls, "never_changes"):
        return _OPAQUE
    return _CONTAINER if issubclass(cls, list | dict) or cls.__dictoffset__ else _OPAQUE


def _items(container: Any) -> dict[Any, Any]:
    if isinstance(container, list):
        return dict(enumerate(container))
    if isinstance(container, dict):
        return container
    if left_out := getattr(type(container), "uncaptured", None):
        return {name: x for name, x in vars(container).items() if name not in left_out}
    return vars(container)
