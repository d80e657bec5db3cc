"""The adapter for `vmas/<scenario>`. Its tensors stay on their device, with no NumPy copies."""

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
from algatross.core.spaces import MASK_KEY, iterate_leaves
from algatross.core.spec import EnvSpec
from algatross.environments.adapters.vmas_scenario import ScenarioSettings, resolve_scenario
from algatross.environments.adapters.vmas_simulator import Tree, VmasSimulator, explain_failure

_TRIAL_WORLDS, _TRIAL_STEPS = 5, 2


class VmasEnv(BatchedEnv):
    """Presents a `VmasSimulator` as a `BatchedEnv`.

    `spec` comes from `open_source`, which has to step a scenario to learn which infos it has.
    """

    def __init__(self, simulator: VmasSimulator, spec: EnvSpec) -> None:
        super().__init__(simulator.num_worlds, simulator.device)
        self.simulator, self.spec = simulator, spec
        self._shape = (len(spec.agents), self.num_worlds)
        self._paths = [
            [path for path, _ in iterate_leaves(space)] for space in spec.observation_spaces
        ]
        self._sizes = [codec.size for codec in spec.action_codecs]
        bounds = np.zeros((2, spec.action_size, len(spec.agents), 1), np.float32)
        for a, codec in enumerate(spec.action_codecs):
            bounds[0, : codec.continuous, a, 0] = codec.low
            bounds[1, : codec.size, a, 0] = [*codec.high, *(n - 1 for n in codec.choices)]
        self._low, self._high = torch.from_numpy(bounds).to(self.device)
        self._cached: tuple[list[Tree], Observation] | None = None

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> Observation:
        with torch.no_grad():
            return self._observe(self.simulator.reset(seeds, where))

    def step(self, actions: Tensor) -> Transition:
        # VMAS would only assert on a NaN. The runner reports it, with the agent and the step.
        actions = actions.detach().clamp(self._low, self._high).nan_to_num_()
        if not self.simulator.settings.continuous_actions:
            actions = actions.long()
        by_agent = actions.permute(1, 2, 0).unbind()
        result = self.simulator.step(
            [x if x.shape[1] == n else x[:, :n] for x, n in zip(by_agent, self._sizes, strict=True)]
        )
        entries: list[dict[str, Tensor]] = []

        def info(name: str) -> Tensor:
            if not entries:
                entries.extend(dict(_flatten_info(entry, "info")) for entry in result.infos)
            zeros = torch.zeros(self.num_worlds, device=self.device)
            return torch.stack([entry.get(name, zeros).float() for entry in entries])

        getters: dict[str, Callable[[], Tensor]]
        getters = {name: partial(info, name) for name in self.spec.utilities}
        getters["reward"] = lambda: torch.stack(result.rewards).float()
        getters["effort"] = self.simulator.efforts
        return Transition(
            self._observe(result.observations),
            LazyUtilities(getters),
            result.terminated.expand(self._shape),
            result.truncated.expand(self._shape),
            result.terminated | result.truncated,
        )

    def render(self, world: int = 0) -> NDArray[np.uint8] | None:
        return self.simulator.render(world)

    def close(self) -> None:
        self.simulator.close()

    def _observe(self, observations: list[Tree]) -> Observation:
        """Flatten the observations into (O, A, B) features, unless they are the last ones."""
        if self._cached is None or self._cached[0] is not observations:
            features = torch.empty(self.spec.observation_size, *self._shape, device=self.device)
            for column, tree, paths in zip(
                features.unbind(1), observations, self._paths, strict=True
            ):
                start = 0
                for path in paths:
                    part = reduce(getitem, path, tree).reshape(self.num_worlds, -1).T
                    end = start + part.shape[0]
                    column[start:end] = part
                    start = end
                if start < column.shape[0]:
                    column[start:] = 0
            self._cached = (observations, Observation(features))
        return self._cached[1]


def _flatten_info(tree: Tree, name: str) -> Iterator[tuple[str, Tensor]]:
    """Yield each (B,) column of an info, with its utility name."""
    if isinstance(tree, Mapping):
        for key, part in tree.items():
            yield from _flatten_info(part, f"{name}.{key}")
    elif tree.ndim:
        columns = tree.reshape(len(tree), -1).unbind(1)
        for i, column in enumerate(columns):
            yield name if len(columns) == 1 else f"{name}_{i}", column


def open_source(config: EnvConfig) -> EnvSource:
    """Check the scenario by building it and taking a few steps, and offer it in any batch size."""
    params = dict(config.params)
    if config.max_steps is not None:
        params.setdefault("max_steps", config.max_steps)
    settings = resolve_scenario(config.name.partition("/")[2], params)
    try:
        spec = _probe(settings)
    except AlgatrossError:
        raise
    except Exception as error:
        raise explain_failure(settings, error) from error

    def make(num_worlds: int, device: torch.device, _render: bool = False) -> BatchedEnv:
        return VmasEnv(VmasSimulator(settings, num_worlds, torch.device(device)), spec)

    note = (
        f"VMAS has no time limit of its own, so episodes are cut after {settings.max_steps} steps. "
        "Set env.max_steps to change that."
    )
    return EnvSource(spec, make, () if "max_steps" in params else (note,))


def _probe(scenario: ScenarioSettings) -> EnvSpec:
    """Step a small batch with zero actions, and return the spec with the infos that appeared."""
    simulator = VmasSimulator(scenario, _TRIAL_WORLDS, torch.device("cpu"))
    agents = simulator.agents
    if len(set(agents)) < len(agents):
        raise ConfigError(
            f"'{scenario.name}' names two agents alike: {agents}. Rename one.", ("env",)
        )
    if any(
        MASK_KEY in path
        for space in simulator.observation_spaces
        for path, _ in iterate_leaves(space)
    ):
        raise ConfigError(
            f"'{scenario.name}' observes an '{MASK_KEY}', but VMAS has no masks. Rename that "
            "entry.",
            ("env",),
        )
    spec = EnvSpec(
        agents=tuple(agents),
        observation_spaces=simulator.observation_spaces,
        action_spaces=simulator.action_spaces,
        max_steps=scenario.max_steps,
        fixed_length=not scenario.can_terminate,
        declared_types={
            name: [agents[a] for a in members] for name, members in simulator.groups.items()
        },
    )
    simulator.reset(torch.arange(_TRIAL_WORLDS))
    dtype = torch.float32 if scenario.continuous_actions else torch.int64
    infos: dict[str, None] = {}
    for _ in range(_TRIAL_STEPS):
        idle = [torch.zeros(_TRIAL_WORLDS, c.size, dtype=dtype) for c in spec.action_codecs]
        for info in simulator.step(idle).infos:
            infos.update({name: None for name, _ in _flatten_info(info, "info")})
    return replace(spec, utilities=("reward", "effort", *infos))
