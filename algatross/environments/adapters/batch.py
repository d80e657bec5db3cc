"""Presents many copies of a Python environment as one `BatchedEnv`."""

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
from algatross.environments.adapters.copies import EnvDefinition, SyncVectorEnv
from algatross.environments.adapters.cores import IdleCores

# With `workers: auto`, a batch steps for this long before each look for idle cores, so that a
# short job never waits for a worker to start.
AUTO_INTERVAL_SECONDS = 3.0
# A process must get this much work in each step to make up for the time that its messages take.
MIN_SECONDS_PER_PROCESS = 0.0005

_batch_ids = itertools.count()


class WorldDispatcher:
    """Sends each call on a batch's worlds to the processes that hold them.

    `owners[b]` is the process that holds world b: 0 is this one, and i is `workers[i - 1]`.
    Wherever a world is, its results end up in the arrays of `local`. An episode depends on its seed
    alone, so a world can move to another process when it is reset.
    """

    def __init__(
        self,
        definition: EnvDefinition,
        num_worlds: int,
        render: bool,
        processes: int | Literal["auto"],
        plugins: Sequence[str],
    ) -> None:
        self.local = SyncVectorEnv(definition, num_worlds, render)
        self.workers: list[workers.EnvWorker] = []
        self.owners = np.zeros(num_worlds, np.int64)
        self._serialise = partial(workers.serialise_batch, definition, num_worlds, render, plugins)
        self._batch_id = next(_batch_ids)
        weakref.finalize(self, workers.release, self._batch_id, self.workers)
        self._idle = IdleCores() if processes == "auto" and num_worlds > 1 else None
        self._seconds, self._steps = 0.0, 0
        if processes != "auto":
            self._acquire_workers(min(processes, num_worlds) - 1)

    def reset(self, worlds: NDArray[np.int64], starts: NDArray[np.int64]) -> None:
        """Reset `worlds`, and share them among the processes. `starts` has a row for all B."""
        if self._idle is not None and self._seconds > AUTO_INTERVAL_SECONDS:
            self._use_idle_cores(self._idle.count())
        if self.workers:
            self.owners[worlds] = worlds % (len(self.workers) + 1)
            self.local.close(worlds[self.owners[worlds] > 0].tolist())
        self.call("reset", worlds, starts)

    def step(self, worlds: NDArray[np.int64], actions: NDArray[Any]) -> None:
        """Step `worlds` with their rows of the (B, A, D) `actions`, and time it."""
        start = time.perf_counter()
        self.call("step", worlds, actions)
        self._seconds += time.perf_counter() - start
        self._steps += 1

    def call(self, method: str, worlds: NDArray[np.int64], inputs: NDArray[Any]) -> None:
        """Call a method of `SyncVectorEnv` on `worlds`, with their rows of `inputs`."""
        run_locally = getattr(self.local, method)
        if not self.workers:
            run_locally(worlds.tolist(), inputs if len(worlds) == len(inputs) else inputs[worlds])
            return
        owners = self.owners[worlds]
        with workers.pool_lock:
            pending = []
            for owner, worker in enumerate(self.workers, 1):
                if len(rows := worlds[owners == owner]):
                    worker.request(self._batch_id, method, rows.tolist(), inputs[rows])
                    pending.append((worker, rows))
            local_worlds = worlds[owners == 0]
            run_locally(local_worlds.tolist(), inputs[local_worlds])
            output = self.local.output(method)
            for worker, rows in pending:
                output[rows] = np.frombuffer(worker.receive(), output.dtype).reshape(len(rows), -1)

    def render(self, world: int) -> NDArray[np.uint8] | None:
        """Return an RGB picture of one world, or None if it cannot be drawn."""
        if not self.owners[world]:
            return self.local.render(world)
        worker = self.workers[self.owners[world] - 1]
        with workers.pool_lock:
            worker.request(self._batch_id, "render", world)
            return worker.receive()

    def close(self) -> None:
        """Close the batch's copies in every process."""
        workers.release(self._batch_id, self.workers)
        self.local.close()

    def _use_idle_cores(self, idle: int) -> None:
        """Take as many workers as the measured step time repays and the `idle` cores allow."""
        useful = min(len(self.owners), int(self._seconds / self._steps / MIN_SECONDS_PER_PROCESS))
        self._idle, self._seconds, self._steps = IdleCores(), 0.0, 0
        try:
            self._acquire_workers(useful - 1, idle)
        except (EnvError, OSError):  # Nobody insisted on workers, so go on without them.
            self._idle = None
        if self.workers:
            self._idle = None

    def _acquire_workers(self, count: int, idle: int | None = None) -> None:
        """Acquire up to `count` workers, and open this batch in each of them."""
        if count < 1:
            return
        arguments = self._serialise()
        with workers.pool_lock:
            self.workers += workers.acquire(count, idle)
            try:
                for worker in self.workers:
                    worker.request(self._batch_id, "open", *arguments)
                for worker in self.workers:
                    worker.receive()
            except BaseException:
                workers.release(self._batch_id, self.workers)
                raise


class PythonBatchedEnv(BatchedEnv):
    """A batch of B copies of a Python environment.

    A world whose episode is done is not stepped again until it is reset. `processes` is the value
    of `env.workers`, and `plugins` are the modules that each worker must import.
    """

    def __init__(
        self,
        definition: EnvDefinition,
        num_worlds: int,
        device: torch.device | str = "cpu",
        render: bool = False,
        *,
        processes: int | Literal["auto"] = 1,
        plugins: Sequence[str] = (),
    ) -> None:
        super().__init__(num_worlds, device)
        self.spec = definition.spec
        self.dispatcher = WorldDispatcher(definition, num_worlds, render, processes, plugins)
        self._definition, self._render = definition, render
        records = self.dispatcher.local.bytes.view(definition.record)[:, 0]
        # These views have their axes reversed, which puts worlds last.
        self._fields = {name: records[name].T for name in definition.record.names or ()}
        self._done = self._fields["done"][0]
        self._done[:] = True
        self._fields["mask"][:] = True
        self._all = self._stepped = np.arange(num_worlds)
        self._on_host = self.device.type == "cpu"
        self._observation = self._observe()

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        chosen = self._all if where is None else np.flatnonzero(where.cpu().numpy())
        if len(chosen):
            flags = [] if self.chosen_agents is None else [self.chosen_agents.cpu()]
            self.dispatcher.reset(chosen, torch.cat([seeds.cpu()[None], *flags]).T.numpy())
            self._observation = self._observe()
        return self._observation

    def step(self, actions: Tensor) -> Transition:
        flags = self._fields["flags"]
        self._stepped = self._all
        if b"\1" in self._done.tobytes():
            self._stepped = np.flatnonzero(~self._done)
            self._fields["rewards"][..., self._done] = 0
            flags[..., self._done] = False
        values = actions.numpy(force=True)
        if b"\0" in np.isfinite(values).tobytes():
            self._check_actions(values)
        self.dispatcher.step(self._stepped, values.T)
        self._observation = self._observe()
        ends = self._to_tensor(flags[2]), self._to_tensor(flags[3]), self._to_tensor(self._done)
        return Transition(self._observation, _Utilities(self), *ends)

    def utility(self, name: str) -> Tensor:
        """Return the (A, B) values of one utility in the last step."""
        if name not in self.spec.utilities:
            raise KeyError(name)
        if name.startswith("info."):
            keys = np.full(self.num_worlds, name.removeprefix("info."))
            self.dispatcher.call("info", self._stepped, keys)
            return self._to_tensor(self.dispatcher.local.infos.T)
        # The spec lists the rewards first.
        return self._to_tensor(self._fields["rewards"][self.spec.utilities.index(name)])

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.dispatcher.render(world) if self._render else None

    def close(self) -> None:
        self.dispatcher.close()

    def _to_tensor(self, values: NDArray[Any]) -> Tensor:
        tensor = torch.from_numpy(values.copy())
        return tensor if self._on_host else tensor.to(self.device)

    def _observe(self) -> Observation:
        definition, fields = self._definition, self._fields
        return Observation(
            self._to_tensor(fields["features"]),
            alive=None if definition.fast_path else self._to_tensor(fields["flags"][0]),
            acting=None if definition.simultaneous else self._to_tensor(fields["flags"][1]),
            mask=self._to_tensor(fields["mask"]) if definition.masked else None,
            state=self._to_tensor(fields["state"]) if self.spec.state_size else None,
        )

    def _check_actions(self, actions: NDArray[np.float32]) -> None:
        """Raise if an acting agent's action is not finite, before the environment is blamed."""
        for entry, a, world in np.argwhere(~np.isfinite(actions) & self._fields["flags"][1]):
            if entry < self.spec.action_codecs[a].size:
                raise EnvError(
                    f"The action of '{self.spec.agents[a]}' is {actions[entry, a, world]} in "
                    f"world {world}. Its network has diverged: lower learner.lr."
                )


class _Utilities(Mapping[str, Tensor]):
    """Reads a step's utilities on demand, so it is valid only until the next step or reset."""

    def __init__(self, env: PythonBatchedEnv) -> None:
        self._env = env

    def __getitem__(self, name: str) -> Tensor:
        return self._env.utility(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._env.spec.utilities)

    def __len__(self) -> int:
        return len(self._env.spec.utilities)
