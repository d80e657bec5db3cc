"""Saves, restores and mixes the state of a VMAS scenario, which is spread over its objects."""

from enum import Enum
from types import FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor

Container = dict[Any, Any] | list[Any]
_OPAQUE = (Tensor, type, Enum, FunctionType, MethodType, ModuleType)


def _container(value: Any) -> Container | None:
    """Return the dict or list in which `value` keeps its parts, or None if it has none."""
    if isinstance(value, dict | list):
        return value
    return None if isinstance(value, _OPAQUE) else getattr(value, "__dict__", None)


def _items(container: Container) -> list[tuple[Any, Any]]:
    return list(container.items() if isinstance(container, dict) else enumerate(container))


def _fill(container: Any, contents: Any) -> None:
    if isinstance(container, dict):
        container.clear()
        container.update(contents)
    else:
        container[:] = contents


class ScenarioState:
    """Saves and restores every dict, list and object that a newly built scenario refers to.

    This lets a reset of all worlds be undone in those that should have kept playing.
    """

    def __init__(self, scenario: object) -> None:
        found: dict[int, Container] = {}
        pending = [scenario]
        while pending:
            value = pending.pop()
            container = _container(value)
            if isinstance(value, tuple):
                pending += value
            elif container is not None and id(container) not in found:
                found[id(container)] = container
                pending += [part for _, part in _items(container)]
        self._containers = found
        self._initial = self.save()
        # Each tensor is kept with all the places that hold it, so that aliases stay aliases.
        self._tensors: dict[int, tuple[Tensor, list[tuple[Container, Any]]]] = {}
        for container in found.values():
            for key, value in _items(container):
                if isinstance(value, Tensor):
                    _, places = self._tensors.setdefault(id(value), (value.clone(), []))
                    places.append((container, key))

    def save(self) -> list[Container]:
        """Return the current state. It shares live tensors, so call `restore_initial` next."""
        return [container.copy() for container in self._containers.values()]

    def restore_initial(self) -> None:
        """Go back to the newly built scenario, forgetting even what its own reset would keep."""
        for container, contents in zip(self._containers.values(), self._initial, strict=True):
            _fill(container, contents)
        for tensor, places in self._tensors.values():
            copy = tensor.clone()
            for container, key in places:
                container[key] = copy

    def restore(self, saved: list[Container], except_in: Tensor) -> None:
        """Go back to `saved` in every world but those marked in the (B,) `except_in`.

        Whatever is not a tensor with one row per world belongs to all worlds, and goes back too.
        """
        mixer = _Mixer(except_in, set(self._containers))
        for container, old in zip(self._containers.values(), saved, strict=True):
            mixer.mix(old, container)
            _fill(container, old)


class _Mixer:
    """Combines two states, taking the marked worlds from the new one and the rest from the old."""

    def __init__(self, marked: Tensor, visited: set[int]) -> None:
        self._size = marked.shape
        self._masks = {1: marked}
        self._visited = visited
        # The old tensors are kept, so that their ids are not given out again.
        self._mixed: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def mix(self, old: Container, new: Container | None) -> None:
        """Put the marked rows of the tensors below `new` in place of those below `old`."""
        others = new if isinstance(new, dict) else dict(enumerate(new or ()))
        for key, value in _items(old):
            other = others.get(key)
            if value is other:
                continue
            if isinstance(value, Tensor):
                # A tensor that a new scenario lacks is a cache, or is written before it is read.
                if value.shape[:1] == self._size and key in others:
                    old[key] = self._mix_rows(value, other)
            elif (inner := _container(value)) is not None and id(inner) not in self._visited:
                self._visited.add(id(inner))
                self.mix(inner, _container(other))

    def _mix_rows(self, old: Tensor, new: Any) -> Tensor:
        pair = (id(old), id(new))
        if pair not in self._mixed:
            if old.ndim not in self._masks:
                self._masks[old.ndim] = self._masks[1].view(-1, *[1] * (old.ndim - 1))
            mask = self._masks[old.ndim]
            if isinstance(new, Tensor) and new.shape == old.shape:
                mixed = new.to(old.dtype).where(mask, old)
            else:  # It is not set yet, like the last action. VMAS's own reset zeroes those.
                mixed = old.masked_fill(mask, 0)
            self._mixed[pair] = (mixed, old)
        return self._mixed[pair][0]
