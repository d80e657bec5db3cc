"""Describes all that some objects hold, to compare it, and to put it back with new tensors."""

from collections.abc import Sequence
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from gymnasium import spaces
from pydantic import BaseModel
from torch import Tensor, nn

Entry = tuple[Any, ...]
"""One value: its kind, then a number, the value itself, or its items' entries."""
Contents = tuple[type, tuple[Any, ...], tuple[Entry, ...]]
"""A holder's class, its keys and their values."""

_VALUE, _SAME, _TENSOR, _HOLDER, _TUPLE = range(5)
_VALUES = (type(None), bool, int, float, str, range, frozenset, torch.device, torch.dtype)
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, MethodType, partial, nn.Module)


class Census:
    """Numbers the tensors of one device, and the lists, dicts and objects that hold them.

    Plain values are described by value, and anything else by identity. A class can spare its
    instances the search with `never_changes = True`, or leave out the attributes in `uncaptured`.
    """

    def __init__(self, device_type: str) -> None:
        self.tensors: list[Tensor] = []
        self.holders: list[Any] = []
        self.opaque: dict[int, Any] = {}
        """By id. Whoever keeps a description must keep these, or the ids may be used again."""
        self.contents: dict[int, Contents] = {}
        self._device_type = device_type
        self._entries: dict[int, Entry] = {}

    def describe(self, value: Any) -> Entry:
        """Also fills in `contents` for each holder within it that is not there yet."""
        kind = _kind(value.__class__)
        if kind == _VALUE:
            return _VALUE, type(value), value
        if kind == _TUPLE:
            return _TUPLE, type(value), tuple(map(self.describe, value))
        if kind == _SAME or (kind == _TENSOR and value.device.type != self._device_type):
            self.opaque[id(value)] = value
            return _SAME, id(value)
        entry = self._entries.get(id(value))
        if entry is None:
            found = self.tensors if kind == _TENSOR else self.holders
            entry = self._entries[id(value)] = kind, len(found)
            found.append(value)
        if kind == _HOLDER and entry[1] not in self.contents:
            self.contents[entry[1]] = type(value), (), ()  # It may hold itself.
            own = _items(value)
            self.contents[entry[1]] = (
                type(value),
                tuple(own),
                tuple(map(self.describe, own.values())),
            )
        return entry

    def refill(self, contents: dict[int, Contents], tensors: Sequence[Tensor]) -> "Filler":
        """Give holders these contents, in place. Numbers beyond the known ones are new holders."""
        holders = dict(enumerate(self.holders))
        for number, (cls, _, _) in contents.items():
            if number not in holders:
                holders[number] = cls.__new__(cls)  # type: ignore[call-overload]
        filler = Filler(holders, tensors, self.opaque)
        for number, (_, keys, entries) in contents.items():
            holder, values = holders[number], list(map(filler, entries))
            if isinstance(holder, list):
                holder[:] = values
                continue
            own = holder if isinstance(holder, dict) else vars(holder)
            for key in list(_items(holder)):
                del own[key]
            own.update(zip(keys, values, strict=True))
        return filler


class Filler:
    """From an entry back to its value."""

    def __init__(
        self, holders: dict[int, Any], tensors: Sequence[Tensor], opaque: dict[int, Any]
    ) -> None:
        self._by_kind: dict[int, Any] = {_HOLDER: holders, _TENSOR: tensors, _SAME: opaque}

    def __call__(self, entry: Entry) -> Any:
        if entry[0] == _VALUE:
            return entry[2]
        if entry[0] == _TUPLE:
            return tuple.__new__(entry[1], map(self, entry[2]))
        return self._by_kind[entry[0]][entry[1]]


@cache
def _kind(cls: type) -> int:
    if issubclass(cls, _VALUES):
        return _VALUE
    if issubclass(cls, Tensor):
        return _TENSOR
    if issubclass(cls, tuple) and cls is not torch.Size:
        return _TUPLE
    if cls is torch.Size:
        return _VALUE
    if issubclass(cls, (*_CODE, BaseModel, spaces.Space)) or hasattr(cls, "never_changes"):
        return _SAME
    return _HOLDER if issubclass(cls, list | dict) or cls.__dictoffset__ else _SAME


def _items(holder: Any) -> dict[Any, Any]:
    if isinstance(holder, list):
        return dict(enumerate(holder))
    if isinstance(holder, dict):
        return holder
    if left_out := getattr(type(holder), "uncaptured", None):
        return {name: x for name, x in vars(holder).items() if name not in left_out}
    return vars(holder)
