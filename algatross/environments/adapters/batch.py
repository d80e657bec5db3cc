"""Presents many copies of a Python environment as one `BatchedEnv`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.errors import EnvError
from algatross.core.protocol import BatchedEnv, Observation, Transition
from algatross.environments.adapters.dispatcher import WorldDispatcher
from algatross.environments.adapters.world_placement import WorldPlacement


class PythonBatchedEnv(BatchedEnv):
    """A batch of B copies of a Python environment.

    A world whose episode is done is not stepped again until it is reset. `WorldDispatcher`
    explains `placement` and `retries`.
    """

    def __init__(
        self,
        placement: WorldPlacement,
        num_worlds: int,
        device: torch.device | str = "cpu",
        render: bool = False,
        retries: int = 0,
    ) -> None:
        super().__init__(num_worlds, device)
        definition = placement.definition
        self.spec = definition.spec
        self.dispatcher = WorldDispatcher(placement, num_worlds, render, retries)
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
        self.dispatcher.step(self._stepped, values.T.astype(np.float32, copy=False))
        self._observation = self._observe()
        ends = self._to_tensor(flags[2]), self._to_tensor(flags[3]), self._to_tensor(self._done)
        return Transition(self._observation, _Utilities(self), *ends)

    def utility(self, name: str) -> Tensor:
        """Return the (A, B) values of one utility in the last step."""
        if name not in self.spec.utilities:
            raise KeyError(name)
        if name.startswith("info."):
            key = name.removeprefix("info.")
            return self._to_tensor(self.dispatcher.read_info(self._stepped, key).T)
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
