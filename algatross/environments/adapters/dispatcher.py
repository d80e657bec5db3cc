"""Sends each call on a batch's worlds to the processes that hold them, and gets over their faults.

An episode depends only on its seed and its actions. So a world can go to another process when it is
reset, and at any other time by playing its episode again up to where it was.
"""

import itertools
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.core.errors import EnvLost, EnvRaised
from algatross.distributed.helpers import Call, Helper, warn
from algatross.distributed.retries import retry_raised
from algatross.environments.adapters import workers
from algatross.environments.adapters.vector_env import SyncVectorEnv
from algatross.environments.adapters.world_placement import (
    WorldPlacement,
    close_batch,
    list_open_batches,
)

Groups = dict[Helper | None, list[int]]
ASSIGN_SECONDS = 0.05
# Worlds move in mid-episode once it has been clear for this long that that would halve a step.
MOVE_SECONDS = 3.0
# A helper is given up after this long, plus ten times the longest that such a call has taken.
PATIENCE_SECONDS = 5.0

_batch_ids, _lock = itertools.count(), threading.RLock()


class WorldDispatcher:
    """Plays the worlds of one batch. Wherever one is, its results end up in the arrays of `local`.

    Args:
        placement: The environment, and where it can be stepped.
        num_worlds: The number of worlds, B.
        render: Whether they will be drawn.
        retries: How often an episode may be played again for one call. With 0, faults are raised.

    Attributes:
        owners: The helper that holds each world, or None for this process.
    """

    def __init__(
        self, placement: WorldPlacement, num_worlds: int, render: bool, retries: int
    ) -> None:
        self._placement, self._render, self._retries = placement, render, retries
        self.local = SyncVectorEnv(placement.definition, num_worlds, render)
        self.owners: list[Helper | None] = [None] * num_worlds
        self._wanted, self._assigned, self._balanced = self.owners.copy(), 0.0, time.monotonic()
        self._may_move = placement.definition.repeatable
        self._starts: list[list[int]] = [[] for _ in range(num_worlds)]
        spec = placement.definition.spec
        self._actions = np.empty((num_worlds, 32, len(spec.agents), spec.action_size), np.float32)
        self._lengths = np.zeros(num_worlds, np.int64)
        self._keys: list[str] = []
        """The infos that were asked for after the last step, and so come with the next."""
        self._fetched: list[str] = []
        self._id = next(_batch_ids)
        placement.open_batch(self._id)
        self._release = weakref.finalize(self, close_batch, self._id)

    def reset(self, worlds: NDArray[np.int64], starts: NDArray[np.int64]) -> None:
        """Start an episode in each of `worlds`. `starts` has a row for all B.

        A row is a seed, followed by the flags of the chosen agents if there are any.
        """
        with _lock:
            self._assign(len(worlds) == len(starts))
            chosen, self._lengths[worlds] = worlds.tolist(), 0
            for world, start in zip(chosen, starts[worlds].tolist(), strict=True):
                self._starts[world], wanted = start, self._wanted[world]
                self.owners[world] = None if wanted and wanted.lost else wanted
            self.local.put_aside(world for world in chosen if self.owners[world])
            self._call("replay", chosen, None)

    def step(self, worlds: NDArray[np.int64], actions: NDArray[np.float32]) -> None:
        """Step `worlds` with their rows of the (B, A, D) `actions`."""
        with _lock:
            if self._assign(False) and self._may_move:
                self._move_if_due(worlds.tolist())
            self._fetched, self._keys = self._keys, []
            for key in self._fetched:
                self.local.infos[key][:] = 0
            self._call("step", worlds.tolist(), actions, self._fetched)
        if self._lengths.max() == self._actions.shape[1]:
            self._actions = np.concatenate([self._actions, self._actions], 1)
        self._actions[worlds, self._lengths[worlds]] = actions[worlds]
        self._lengths[worlds] += 1

    def read_info(self, worlds: NDArray[np.int64], key: str) -> NDArray[np.float32]:
        """Return the (B, A) values of an info in the last step, which only `worlds` took."""
        self._keys += [key] * (key not in self._keys)
        if key not in self._fetched:
            self.local.infos[key][:] = 0
            with _lock:
                self._call("read", worlds.tolist(), None, [key])
        return self.local.infos[key]

    def render(self, world: int) -> NDArray[np.uint8] | None:
        """Return an RGB picture of one world, or None if it cannot be drawn."""
        if not (helper := self.owners[world]):
            return self.local.render(world)
        with _lock:
            picture, error, _ = helper.submit(workers.render, self._id, world).wait() or (None,) * 3
        if error:
            raise error
        return picture

    def close(self) -> None:
        """Close the batch's copies in every process."""
        self._release()
        self.local.close()

    def _assign(self, at_once: bool) -> bool:
        """Work out anew where the worlds should be, if that is due. Return whether it was."""
        if is_due := at_once or time.monotonic() > self._assigned + ASSIGN_SECONDS:
            self._wanted = self._placement.assign(len(self.owners), at_once)
            self._assigned = time.monotonic()
            self._balanced = self._assigned if at_once else self._balanced
        return is_due

    def _call(self, method: str, worlds: list[int], actions: Any, keys: Sequence[str] = ()) -> None:
        """Do what `SyncVectorEnv.run` does, wherever the worlds are."""
        groups = _group(worlds, self.owners)
        own = groups.pop(None, [])
        calls = self._request(method, groups, actions, keys) if groups else []
        failed: dict[int, EnvRaised | None] = {}
        if own:
            started = time.perf_counter()
            failed |= self.local.run(method, own, self._select(method, own, actions), keys)
            self._placement.record(None, method, len(own), time.perf_counter() - started)
        answered, answers = [], []
        for call, rows in zip(calls, groups.values(), strict=True):
            if answer := self._receive(call, method, len(rows)):
                answered += rows
                answers.append(answer[0])
                failed |= answer[1]
            elif self._retries:
                warn(f"{call.helper.lost} Playing the episodes of its worlds again.")
                failed |= dict.fromkeys(rows)
            else:
                raise EnvLost(f"{call.helper.lost} Set env.workers to 1 to see why.")
        for array, parts in zip(
            self.local.list_outputs(keys), zip(*answers, strict=True), strict=False
        ):
            array[answered] = np.frombuffer(b"".join(parts), array.dtype).reshape(len(answered), -1)
        for world, error in failed.items():
            before, self.owners[world] = self.local.bytes[world].copy(), None
            attempt = partial(self._repeat, method, world, actions, keys, before, error)
            retry_raised(attempt, self._retries, "its episode", error)

    def _select(self, method: str, worlds: list[int], actions: Any) -> Any:
        """Return what a method of `EnvCopy` takes, for each of `worlds`."""
        if method == "replay":
            return [(self._starts[b], self._actions[b, : self._lengths[b]]) for b in worlds]
        return (
            actions if actions is None or len(worlds) == len(actions) else actions.take(worlds, 0)
        )

    def _request(
        self, method: str, groups: Groups, actions: Any, keys: Sequence[str]
    ) -> list[Call]:
        """Start a call on the worlds of each helper."""
        placement, calls, patience = self._placement, [], None
        if self._retries and placement.definition.repeatable and placement.longest["step"]:
            replayed = int(self._lengths.max()) if method == "replay" else 0
            longest = placement.longest[method] + replayed * placement.longest["step"]
            patience = PATIENCE_SECONDS + 10 * longest * max(map(len, groups.values()))
        for helper, worlds in groups.items():
            assert helper is not None
            last = helper.call
            if patience and last and not (last.answer or last.wait_until_late(patience)):
                helper.close()
            inputs = self._select(method, worlds, actions)
            request = (
                self._id,
                method,
                worlds,
                inputs.tobytes() if method == "step" else inputs,
                keys,
            )
            if method == "replay":
                held = [world for world, owner in enumerate(self.owners) if owner is helper]
                batch = placement.preparation.key, len(self.owners), self._render
                call = helper.submit(workers.hold, *batch, list_open_batches(), held, *request)
            else:
                call = helper.submit(workers.run, *request, is_plain=True)
            call.patience = patience
            calls.append(call)
        return calls

    def _receive(self, call: Call, method: str, count: int) -> Any:
        """Return a helper's result, or None if it is lost or so late that it is given up."""
        if not (answer := call.wait_until_late()):
            call.helper.close()
        if not answer or (answer.error and call.helper.lost):
            return None
        if answer.error:
            raise answer.error
        self._placement.record(call.helper, method, count, answer.seconds)
        return answer.value

    def _repeat(
        self,
        method: str,
        world: int,
        actions: Any,
        keys: Sequence[str],
        before: NDArray[np.uint8],
        cause: EnvRaised | None,
    ) -> None:
        """Bring a world back to its record `before` in this process, and make a call again."""
        run = partial(self.local.run, worlds=[world])
        raised = run("replay", inputs=self._select("replay", [world], None))
        if not raised and method != "replay":
            if not np.array_equal(self.local.bytes[world], before):
                raise EnvLost(
                    f"{cause or 'A helper process was lost.'} The episode goes differently when "
                    "it is played again from its seed."
                )
            raised = run(method, inputs=self._select(method, [world], actions), keys=keys)
        if raised:
            raise raised[world]

    def _move_if_due(self, worlds: list[int]) -> None:
        """Give worlds to the helpers that have come during a long episode, which replay them."""
        now, then = (
            max(Counter(owners[b] for b in worlds).values(), default=0)
            for owners in (self.owners, self._wanted)
        )
        if now < 2 * then:
            self._balanced = time.monotonic()
        if time.monotonic() < self._balanced + MOVE_SECONDS:
            return
        moving = [b for b in worlds if self._wanted[b] not in (None, self.owners[b])]
        groups = _group(moving, self._wanted)
        calls = self._request("replay", groups, None, ()) if groups else []
        for call, rows in zip(calls, groups.values(), strict=True):
            if not (answer := self._receive(call, "replay", len(rows))) or answer[1]:
                continue
            if answer[0][0] != self.local.bytes[rows].tobytes():
                self._may_move = False
                continue
            self.local.put_aside(rows)
            for world in rows:
                self.owners[world] = call.helper
        self._balanced = time.monotonic()


def _group(worlds: list[int], owners: Sequence[Helper | None]) -> Groups:
    groups = defaultdict(list)
    for world in worlds:
        groups[owners[world]].append(world)
    return groups
