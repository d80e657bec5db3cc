"""Steps those worlds of a batch that one process holds. Helpers run this, so it needs no torch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext, suppress
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from algatross.core.errors import EnvRaised
from algatross.environments.adapters.copies import EnvCopy, EnvDefinition
from algatross.environments.adapters.generators import borrowed_generators
from algatross.environments.adapters.worlds import World

_open_batches: WeakSet["SyncVectorEnv"] = WeakSet()


class SyncVectorEnv:
    """Steps its worlds one after another. Each is made when it is first reset.

    Making a world may be slow, so the open batches of an environment pass on the copies that they
    have no more use for.

    Attributes:
        bytes: Row b is the record of world b.
        infos: The (B, A) values of each info that has been asked for.
    """

    def __init__(self, definition: EnvDefinition, num_worlds: int, render: bool) -> None:
        self.definition, self._render = definition, render
        self._copies: dict[int, EnvCopy] = {}
        self.bytes = np.zeros((num_worlds, definition.record.itemsize), np.uint8)
        shape = num_worlds, len(definition.agents)
        self.infos: dict[str, NDArray[np.float32]] = defaultdict(lambda: np.zeros(shape, "f4"))
        siblings = self._find_siblings()
        self._spares: list[World] = siblings[0]._spares if siblings else []
        _open_batches.add(self)

    def run(
        self,
        method: str,
        worlds: Sequence[int],
        inputs: Any,
        keys: Sequence[str] = (),
        restore: bool = True,
    ) -> dict[int, EnvRaised]:
        """Call a method of each world's `EnvCopy`, and then read the infos `keys`.

        Args:
            method: `step` takes (A, D) actions. `replay` takes the start of an episode and the
                actions so far, of which a new episode has none. `read` does nothing.
            worlds: The numbers of the worlds.
            inputs: What the method takes, for each of the worlds.
            keys: The infos to read.
            restore: Whether to put the global random generators back as they were.

        Returns:
            The error of each world whose environment has raised. Those copies are closed.
        """
        raised: dict[int, EnvRaised] = {}
        if method == "replay":
            self._fill(worlds)
        is_plain = method == "read" or (method == "step" and self.definition.fast_path)
        with borrowed_generators() if restore and not is_plain else nullcontext():
            for row, world in enumerate(worlds):
                copy = self._copies[world]
                try:
                    if method != "read":
                        getattr(copy, method)(inputs[row])
                except EnvRaised as error:
                    raised[world] = error
                    with suppress(Exception):
                        copy.close()
                    continue
                for key in keys:
                    copy.info(key, self.infos[key][world])
        return raised

    def list_outputs(self, keys: Sequence[str]) -> list[NDArray[Any]]:
        """Return the arrays that `run` fills: the records, and then these infos."""
        return [self.bytes, *map(self.infos.__getitem__, keys)]

    def render(self, world: int) -> NDArray[np.uint8] | None:
        """Return a picture of one world, or None if it has not been made or draws none."""
        with borrowed_generators():
            return self._copies[world].render() if world in self._copies else None

    def put_aside(self, worlds: Iterable[int]) -> None:
        """Make the environments of these worlds spare, if this process has any for them."""
        for copy in map(self._copies.get, worlds):
            if copy and copy.world:
                self._spares.append(copy.world)
                copy.world = None

    def close(self) -> None:
        """Leave the environments to the other open batches. The last to close closes them all."""
        _open_batches.discard(self)
        self.put_aside(self._copies)
        self._copies.clear()
        while self._spares and not self._find_siblings():
            self._spares.pop().close()

    def _fill(self, worlds: Sequence[int]) -> None:
        """Give each world that has no environment a spare one, as far as there are any."""
        for world in worlds:
            if world not in self._copies:
                self._copies[world] = EnvCopy(self.definition, self._render, self.bytes[world])
        empty = [copy for world in worlds if (copy := self._copies[world]).world is None]
        if len(empty) > len(self._spares):
            for other in self._find_siblings():
                if other is not self:
                    other.put_aside(b for b, copy in other._copies.items() if copy.last.done)
        for copy in empty[: len(self._spares)]:
            copy.world = self._spares.pop()

    def _find_siblings(self) -> list["SyncVectorEnv"]:
        """List the open batches, this one included, that could use this batch's environments."""
        return [
            other
            for other in _open_batches
            if other.definition is self.definition and other._render == self._render
        ]
