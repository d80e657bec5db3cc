"""Copies of a Python environment as one `BatchedEnv`."""

import itertools
import time
import weakref
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.environments.adapters import workers
from algatross.environments.adapters.copies import Blueprint, Copies
from algatross.environments.adapters.cores import IdleCores
from algatross.environments.protocol import BatchedEnv, LazyUtilities, Observation, Transition
from algatross.errors import EnvError

# With `workers: auto`, seconds of stepping before each look for idle cores, so that a short job
# never waits for a worker to start.
PATIENCE = 3.0
# The least stepping per batch, in seconds, that repays a process for the messages to and fro.
WORTHWHILE = 0.0005

_numbers = itertools.count()


class Placement:
    """Runs calls on worlds in whichever process holds them. Process 0 is this one.

    An episode depends on its seed alone, so a world can move when it is reset.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        num_worlds: int,
        render: bool,
        processes: int | Literal["auto"],
        plugins: Sequence[str],
    ) -> None:
        self.local = Copies(blueprint, render)
        self.workers: list[workers.Worker] = []
        self.homes = np.zeros(num_worlds, np.int64)
        self._parcel = partial(workers.parcel, blueprint, render, plugins)
        self._number = next(_numbers)
        weakref.finalize(self, workers.dismiss, self._number, self.workers)
        self._idle = IdleCores() if processes == "auto" and num_worlds > 1 else None
        self._seconds, self._steps = 0.0, 0
        if processes != "auto":
            self._hire(min(processes, num_worlds) - 1)

    def reset(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64], out: NDArray[Any]) -> None:
        if self._idle is not None and self._seconds > PATIENCE:
            self._spread(self._idle.count())
        if self.workers:
            self.homes[worlds] = worlds % (len(self.workers) + 1)
            self.local.close(worlds[self.homes[worlds] > 0].tolist())
        self.call("reset", worlds, seeds, out)

    def step(self, worlds: NDArray[np.int64], actions: NDArray[Any], out: NDArray[Any]) -> None:
        start = time.perf_counter()
        self.call("step", worlds, actions, out)
        self._seconds += time.perf_counter() - start
        self._steps += 1

    def call(
        self, method: str, worlds: NDArray[np.int64], inputs: NDArray[Any], out: NDArray[Any]
    ) -> None:
        """Give a method of `Copies` the rows `worlds` of `inputs`; fill those rows of `out`."""

        def store(rows: NDArray[np.int64], data: bytes) -> None:
            out[rows] = np.frombuffer(data, out.dtype).reshape(len(rows), out.shape[1])

        homes = self.homes[worlds]
        own = worlds[homes == 0] if self.workers else worlds
        with workers.exchange:
            asked = []
            for home, worker in enumerate(self.workers, 1):
                if len(rows := worlds[homes == home]):
                    worker.send(self._number, method, rows.tolist(), inputs[rows])
                    asked.append((worker, rows))
            if len(own):
                store(own, getattr(self.local, method)(own.tolist(), inputs[own]))
            for worker, rows in asked:
                store(rows, worker.receive())

    def picture(self, world: int) -> NDArray[np.uint8] | None:
        if not self.homes[world]:
            return self.local.picture(world)
        worker = self.workers[self.homes[world] - 1]
        with workers.exchange:
            worker.send(self._number, "picture", world)
            return worker.receive()

    def close(self) -> None:
        workers.dismiss(self._number, self.workers)
        self.local.close()

    def _spread(self, idle: int) -> None:
        useful = min(len(self.homes), int(self._seconds / self._steps / WORTHWHILE))
        self._idle, self._seconds, self._steps = IdleCores(), 0.0, 0
        try:
            self._hire(useful - 1, idle)
        except (EnvError, OSError):  # Nobody asked for workers, and all goes on as well without.
            self._idle = None
        if self.workers:
            self._idle = None

    def _hire(self, count: int, idle: int | None = None) -> None:
        if count < 1:
            return
        parcel = self._parcel()
        with workers.exchange:
            self.workers += workers.hire(count, idle)
            try:
                for worker in self.workers:
                    worker.send(self._number, "open", *parcel)
                for worker in self.workers:
                    worker.receive()
            except BaseException:
                workers.dismiss(self._number, self.workers)
                raise


class CopiesEnv(BatchedEnv):
    """B copies of a Python environment. A world that is done is left alone until it is reset."""

    def __init__(
        self,
        blueprint: Blueprint,
        num_worlds: int,
        device: torch.device | str = "cpu",
        render: bool = False,
        *,
        processes: int | Literal["auto"] = 1,
        plugins: Sequence[str] = (),
    ) -> None:
        super().__init__(num_worlds, device)
        self.spec = blueprint.spec
        self.placement = Placement(blueprint, num_worlds, render, processes, plugins)
        self._blueprint, self._render = blueprint, render
        self._bytes = np.zeros((num_worlds, blueprint.record.itemsize), np.uint8)
        records = self._bytes.view(blueprint.record)[:, 0]
        # Views with the axes reversed, which puts worlds last.
        self._fields = {name: records[name].T for name in blueprint.record.names or ()}
        self._done = self._fields["done"][0]
        self._done[:] = True
        self._fields["mask"][:] = True

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        chosen = np.ones(self.num_worlds, bool) if where is None else where.cpu().numpy()
        self.placement.reset(np.flatnonzero(chosen), seeds.cpu().numpy(), self._bytes)
        return self._observe(self._tensor(self._fields["flags"]))

    def step(self, actions: Tensor) -> Transition:
        running = np.flatnonzero(~self._done)
        if len(running) < self.num_worlds:
            self._fields["rewards"][..., self._done] = 0
            self._fields["flags"][..., self._done] = False
        self.placement.step(running, actions.detach().cpu().numpy().T, self._bytes)
        flags, rewards = self._tensor(self._fields["flags"]), self._tensor(self._fields["rewards"])
        # The spec lists the rewards first, then the infos.
        recipes = {
            name: partial(rewards.select, 0, i)
            if i < len(rewards)
            else partial(self._info, name.removeprefix("info."), running)
            for i, name in enumerate(self.spec.utilities)
        }
        done = self._tensor(self._done)
        return Transition(self._observe(flags), LazyUtilities(recipes), flags[2], flags[3], done)

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.placement.picture(world) if self._render else None

    def close(self) -> None:
        self.placement.close()

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values.copy(order="C")).to(self.device)

    def _observe(self, flags: Tensor) -> Observation:
        return Observation(
            self._tensor(self._fields["features"]),
            alive=None if self._blueprint.constant_cast else flags[0],
            acting=None if self._blueprint.simultaneous else flags[1],
            mask=self._tensor(self._fields["mask"]) if self._blueprint.masked else None,
            state=self._tensor(self._fields["state"]) if self.spec.state_size else None,
        )

    def _info(self, key: str, worlds: NDArray[np.int64]) -> Tensor:
        values = np.zeros((self.num_worlds, len(self.spec.agents)), np.float32)
        self.placement.call("info", worlds, np.full(self.num_worlds, key), values)
        return self._tensor(values.T)
