"""Copies of a Python environment as one `BatchedEnv`."""

import itertools
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.errors import EnvError
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.environments.adapters import workers
from algatross.environments.adapters.copies import Blueprint, Copies
from algatross.environments.adapters.cores import IdleCores

# With `workers: auto`, seconds of stepping before each look for idle cores, so that a short job
# never waits for a worker to start.
PATIENCE = 3.0
# The least stepping per batch, in seconds, that repays a process for the messages to and fro.
WORTHWHILE = 0.0005

_numbers = itertools.count()


class Placement:
    """Runs calls on worlds in whichever process holds them. Process 0 is this one.

    Wherever a world is, its results end up in the arrays of `local`. An episode depends on its
    seed alone, so a world can move when it is reset.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        num_worlds: int,
        render: bool,
        processes: int | Literal["auto"],
        plugins: Sequence[str],
    ) -> None:
        self.local = Copies(blueprint, num_worlds, render)
        self.workers: list[workers.EnvWorker] = []
        self.homes = np.zeros(num_worlds, np.int64)
        self._parcel = partial(workers.serialise_batch, blueprint, num_worlds, render, plugins)
        self._number = next(_numbers)
        weakref.finalize(self, workers.release, self._number, self.workers)
        self._idle = IdleCores() if processes == "auto" and num_worlds > 1 else None
        self._seconds, self._steps = 0.0, 0
        if processes != "auto":
            self._hire(min(processes, num_worlds) - 1)

    def reset(self, worlds: NDArray[np.int64], seeds: NDArray[np.int64]) -> None:
        if self._idle is not None and self._seconds > PATIENCE:
            self._spread(self._idle.count())
        if self.workers:
            self.homes[worlds] = worlds % (len(self.workers) + 1)
            self.local.close(worlds[self.homes[worlds] > 0].tolist())
        self.call("reset", worlds, seeds)

    def step(self, worlds: NDArray[np.int64], actions: NDArray[Any]) -> None:
        start = time.perf_counter()
        self.call("step", worlds, actions)
        self._seconds += time.perf_counter() - start
        self._steps += 1

    def call(self, method: str, worlds: NDArray[np.int64], inputs: NDArray[Any]) -> None:
        """Call a method of `Copies` on `worlds`, with their rows of `inputs`."""
        here = getattr(self.local, method)
        if not self.workers:
            here(worlds.tolist(), inputs if len(worlds) == len(inputs) else inputs[worlds])
            return
        homes = self.homes[worlds]
        with workers.pool_lock:
            asked = []
            for home, worker in enumerate(self.workers, 1):
                if len(rows := worlds[homes == home]):
                    worker.request(self._number, method, rows.tolist(), inputs[rows])
                    asked.append((worker, rows))
            own = worlds[homes == 0]
            here(own.tolist(), inputs[own])
            output = self.local.output(method)
            for worker, rows in asked:
                output[rows] = np.frombuffer(worker.receive(), output.dtype).reshape(len(rows), -1)

    def picture(self, world: int) -> NDArray[np.uint8] | None:
        if not self.homes[world]:
            return self.local.picture(world)
        worker = self.workers[self.homes[world] - 1]
        with workers.pool_lock:
            worker.request(self._number, "picture", world)
            return worker.receive()

    def close(self) -> None:
        workers.release(self._number, self.workers)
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
        with workers.pool_lock:
            self.workers += workers.acquire(count, idle)
            try:
                for worker in self.workers:
                    worker.request(self._number, "open", *parcel)
                for worker in self.workers:
                    worker.receive()
            except BaseException:
                workers.release(self._number, self.workers)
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
        records = self.placement.local.bytes.view(blueprint.record)[:, 0]
        # Views with the axes reversed, which puts worlds last.
        self._fields = {name: records[name].T for name in blueprint.record.names or ()}
        self._done = self._fields["done"][0]
        self._done[:] = True
        self._fields["mask"][:] = True
        self._all = self._stepped = np.arange(num_worlds)
        self._on_host = self.device.type == "cpu"
        self._seen = self._observe()

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        chosen = self._all if where is None else np.flatnonzero(where.cpu().numpy())
        if len(chosen):
            self.placement.reset(chosen, seeds.cpu().numpy())
            self._seen = self._observe()
        return self._seen

    def step(self, actions: Tensor) -> Transition:
        flags = self._fields["flags"]
        self._stepped = self._all
        if b"\1" in self._done.tobytes():
            self._stepped = np.flatnonzero(~self._done)
            self._fields["rewards"][..., self._done] = 0
            flags[..., self._done] = False
        values = actions.numpy(force=True)
        if b"\0" in np.isfinite(values).tobytes():
            self._refuse_actions(values)
        self.placement.step(self._stepped, values.T)
        self._seen = self._observe()
        ends = self._tensor(flags[2]), self._tensor(flags[3]), self._tensor(self._done)
        return Transition(self._seen, _Utilities(self), *ends)

    def utility(self, name: str) -> Tensor:
        """(A, B) values for the last step."""
        if name not in self.spec.utilities:
            raise KeyError(name)
        if name.startswith("info."):
            keys = np.full(self.num_worlds, name.removeprefix("info."))
            self.placement.call("info", self._stepped, keys)
            return self._tensor(self.placement.local.infos.T)
        # The spec lists the rewards first.
        return self._tensor(self._fields["rewards"][self.spec.utilities.index(name)])

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.placement.picture(world) if self._render else None

    def close(self) -> None:
        self.placement.close()

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(values.copy())
        return tensor if self._on_host else tensor.to(self.device)

    def _observe(self) -> Observation:
        blueprint, fields = self._blueprint, self._fields
        return Observation(
            self._tensor(fields["features"]),
            alive=None if blueprint.plain else self._tensor(fields["flags"][0]),
            acting=None if blueprint.simultaneous else self._tensor(fields["flags"][1]),
            mask=self._tensor(fields["mask"]) if blueprint.masked else None,
            state=self._tensor(fields["state"]) if self.spec.state_size else None,
        )

    def _refuse_actions(self, actions: NDArray[np.float32]) -> None:
        """Stop at an action that is not finite, before the environment is blamed for it."""
        for entry, a, world in np.argwhere(~np.isfinite(actions) & self._fields["flags"][1]):
            if entry < self.spec.action_codecs[a].size:
                raise EnvError(
                    f"The action of '{self.spec.agents[a]}' is {actions[entry, a, world]} in "
                    f"world {world}. Its network has diverged: lower learner.lr."
                )


class _Utilities(Mapping[str, Tensor]):
    """Read from the worlds on demand, and so only until their next step or reset."""

    def __init__(self, env: CopiesEnv) -> None:
        self._env = env

    def __getitem__(self, name: str) -> Tensor:
        return self._env.utility(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._env.spec.utilities)

    def __len__(self) -> int:
        return len(self._env.spec.utilities)
