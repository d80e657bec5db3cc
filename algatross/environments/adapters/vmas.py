"""`vmas/<scenario>`: VMAS behind the batched protocol, with no copies through NumPy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from operator import getitem

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from algatross.config.environment import EnvConfig
from algatross.core.errors import AlgatrossError, ConfigError
from algatross.core.protocol import BatchedEnv, EnvSource, LazyUtilities, Observation, Transition
from algatross.core.spaces import MASK_KEY, leaves
from algatross.core.spec import EnvSpec
from algatross.environments.adapters.vmas_scenario import Task, find_task
from algatross.environments.adapters.vmas_simulator import Simulator, Tree, refusal

_TRIAL_WORLDS, _TRIAL_STEPS = 5, 2


class VmasEnv(BatchedEnv):
    """`spec` comes from `open_source`, which has to step a scenario to learn of its infos."""

    def __init__(self, simulator: Simulator, spec: EnvSpec) -> None:
        super().__init__(simulator.num_worlds, simulator.device)
        self.simulator, self.spec = simulator, spec
        self._shape = (len(spec.agents), self.num_worlds)
        self._paths = [[path for path, _ in leaves(space)] for space in spec.observation_spaces]
        self._sizes = [codec.size for codec in spec.action_codecs]
        bounds = np.zeros((2, spec.action_size, len(spec.agents), 1), np.float32)
        for a, codec in enumerate(spec.action_codecs):
            bounds[0, : codec.continuous, a, 0] = codec.low
            bounds[1, : codec.size, a, 0] = [*codec.high, *(n - 1 for n in codec.choices)]
        self._low, self._high = torch.from_numpy(bounds).to(self.device)
        self._seen: tuple[list[Tree], Observation] | None = None

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        with torch.no_grad():
            return self._observe(self.simulator.reset(seeds, where))

    def step(self, actions: Tensor) -> Transition:
        # VMAS would only assert on a NaN. The runner reports it, with the agent and the step.
        actions = actions.detach().clamp(self._low, self._high).nan_to_num_()
        if not self.simulator.task.continuous_actions:
            actions = actions.long()
        own = actions.permute(1, 2, 0).unbind()
        outcome = self.simulator.step(
            [x if x.shape[1] == n else x[:, :n] for x, n in zip(own, self._sizes, strict=True)]
        )
        entries: list[dict[str, Tensor]] = []

        def info(name: str) -> Tensor:
            if not entries:
                entries.extend(dict(_numbers(each, "info")) for each in outcome.infos)
            zeros = torch.zeros(self.num_worlds, device=self.device)
            return torch.stack([each.get(name, zeros).float() for each in entries])

        recipes: dict[str, Callable[[], Tensor]]
        recipes = {name: partial(info, name) for name in self.spec.utilities}
        recipes["reward"] = lambda: torch.stack(outcome.rewards).float()
        recipes["effort"] = self.simulator.efforts
        return Transition(
            self._observe(outcome.observations),
            LazyUtilities(recipes),
            outcome.terminated.expand(self._shape),
            outcome.truncated.expand(self._shape),
            outcome.terminated | outcome.truncated,
        )

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.simulator.render(world)

    def close(self) -> None:
        self.simulator.close()

    def _observe(self, observations: list[Tree]) -> Observation:
        if self._seen is None or self._seen[0] is not observations:
            features = torch.empty(self.spec.observation_size, *self._shape, device=self.device)
            for own, tree, paths in zip(features.unbind(1), observations, self._paths, strict=True):
                start = 0
                for path in paths:
                    part = reduce(getitem, path, tree).reshape(self.num_worlds, -1).T
                    end = start + part.shape[0]
                    own[start:end] = part
                    start = end
                if start < own.shape[0]:
                    own[start:] = 0
            self._seen = (observations, Observation(features))
        return self._seen[1]


def _numbers(tree: Tree, name: str) -> Iterator[tuple[str, Tensor]]:
    """The (B,) columns of an info, by utility name."""
    if isinstance(tree, Mapping):
        for key, part in tree.items():
            yield from _numbers(part, f"{name}.{key}")
    elif tree.ndim:
        columns = tree.reshape(len(tree), -1).unbind(1)
        for i, column in enumerate(columns):
            yield name if len(columns) == 1 else f"{name}_{i}", column


def open_source(config: EnvConfig) -> EnvSource:
    """Check the scenario by building it and taking a few steps."""
    params = dict(config.params)
    if config.max_steps is not None:
        params.setdefault("max_steps", config.max_steps)
    task = find_task(config.name.partition("/")[2], params)
    try:
        spec = _trial(task)
    except AlgatrossError:
        raise
    except Exception as error:
        raise refusal(task, error) from error

    def make(num_worlds: int, device: torch.device, _render: bool = False) -> BatchedEnv:
        return VmasEnv(Simulator(task, num_worlds, torch.device(device)), spec)

    note = (
        f"VMAS has no time limit of its own, so episodes are cut after {task.max_steps} steps. "
        "Set env.max_steps to change that."
    )
    return EnvSource(spec, make, () if "max_steps" in params else (note,))


def _trial(task: Task) -> EnvSpec:
    simulator = Simulator(task, _TRIAL_WORLDS, torch.device("cpu"))
    agents = simulator.agents
    if len(set(agents)) < len(agents):
        raise ConfigError(f"'{task.name}' names two agents alike: {agents}. Rename one.", ("env",))
    if any(MASK_KEY in path for space in simulator.observation_spaces for path, _ in leaves(space)):
        raise ConfigError(
            f"'{task.name}' observes an '{MASK_KEY}', but VMAS has no masks. Rename that entry.",
            ("env",),
        )
    spec = EnvSpec(
        agents=tuple(agents),
        observation_spaces=simulator.observation_spaces,
        action_spaces=simulator.action_spaces,
        max_steps=task.max_steps,
        fixed_length=not task.can_terminate,
        declared_types={name: [agents[a] for a in own] for name, own in simulator.groups.items()},
    )
    simulator.reset(torch.arange(_TRIAL_WORLDS))
    dtype = torch.float32 if task.continuous_actions else torch.int64
    infos: dict[str, None] = {}
    for _ in range(_TRIAL_STEPS):
        idle = [torch.zeros(_TRIAL_WORLDS, c.size, dtype=dtype) for c in spec.action_codecs]
        for info in simulator.step(idle).infos:
            infos.update({name: None for name, _ in _numbers(info, "info")})
    return replace(spec, utilities=("reward", "effort", *infos))
