"""VMAS with Gymnasium spaces, for training code of your own.

Values are tensors on the environment's device, shaped (B, n, ...): B worlds, n agents of a group.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.errors import InputError, unknown
from algatross.core.seeding import derive
from algatross.environments.adapters.vmas_scenario import find_task
from algatross.environments.adapters.vmas_simulator import Simulator, Tree, map_trees
from algatross.environments.randomness import hashed


class VmasMultiGroupEnv:
    """A batch of VMAS worlds whose values are dicts keyed by group.

    Agents are grouped by name (`adversary_0` is an `adversary`). Where their spaces differ, the
    group is split, and each part takes the name of its first agent. `scenario` is one of VMAS's
    names, or a subclass of its `BaseScenario`. `params` are the scenario's own, and
    `continuous_actions`, `multidiscrete_actions` and `max_steps`. No world resets by itself.
    """

    def __init__(
        self,
        scenario: str | type,
        num_envs: int,
        device: torch.device | str = "cpu",
        seed: int | None = None,
        **params: Any,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, not {num_envs}.")
        self.num_envs, self.device = num_envs, torch.device(device)
        self._simulator = simulator = Simulator(find_task(scenario, params), num_envs, self.device)
        self._positions = _alike(simulator)
        self.groups = {
            name: [simulator.agents[a] for a in own] for name, own in self._positions.items()
        }
        self.single_observation_space = self._stacked(simulator.observation_spaces)
        self.single_action_space = self._stacked(simulator.action_spaces)
        self.observation_space: Any = batch_space(self.single_observation_space, num_envs)
        self.action_space: Any = batch_space(self.single_action_space, num_envs)
        self._bounds = {
            name: _bounds(simulator.action_spaces[own[0]], self.device)
            for name, own in self._positions.items()
        }
        self._seed(int(np.random.default_rng().integers(2**63)) if seed is None else seed)
        simulator.reset(hashed(self._streams, self._episodes))

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """Start every world's next episode, or with `seed` its first: observations and infos."""
        if options:
            raise InputError("VMAS takes no reset options. To reset some worlds, use reset_at.")
        if seed is not None:
            self._seed(seed)
        return self._restart(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))

    def reset_at(self, worlds: Any) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """Reset the worlds given by an index, indices or a (B,) mask. Returns those of all."""
        chosen = torch.as_tensor(worlds, device=self.device)
        where = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        try:
            where[chosen if chosen.numel() else chosen.long()] = True
        except IndexError as error:
            raise InputError(
                f"reset_at takes indices below {self.num_envs}, or a mask of that length: {error}"
            ) from None
        return self._restart(where)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Tree], dict[str, Tensor], Tensor, Tensor, dict[str, Tree]]:
        """Observations, (B, n) rewards, (B,) terminated, (B,) truncated and infos.

        Continuous actions are clipped to their space.
        """
        for name in actions.keys() - self.groups.keys():
            raise InputError(unknown("group", name, self.groups))
        by_agent: dict[int, Tensor] = {}
        for name, own in self._positions.items():
            if name not in actions:
                raise InputError(f"There are no actions for the group '{name}'. Give all groups'.")
            by_agent.update(zip(own, self._checked(name, actions[name]).unbind(1), strict=True))
        outcome = self._simulator.step([by_agent[a] for a in sorted(by_agent)])
        return (
            self._observations(outcome.observations),
            self._by_group([reward.float() for reward in outcome.rewards]),
            outcome.terminated,
            outcome.truncated,
            self._by_group(outcome.infos),
        )

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        """A (height, width, 3) picture, drawn with no display."""
        return self._simulator.render(world)

    def close(self) -> None:
        self._simulator.close()

    def _seed(self, seed: int) -> None:
        self._streams = hashed(derive(int(seed)), torch.arange(self.num_envs, device=self.device))
        self._episodes = torch.zeros_like(self._streams)

    def _restart(self, where: Tensor) -> tuple[dict[str, Tree], dict[str, Tree]]:
        self._episodes = self._episodes + where
        observations = self._simulator.reset(hashed(self._streams, self._episodes), where)
        return self._observations(observations), self._by_group(self._simulator.infos())

    def _stacked(self, by_agent: Sequence[spaces.Space]) -> spaces.Dict:
        groups = self._positions.items()
        return spaces.Dict({name: batch_space(by_agent[own[0]], len(own)) for name, own in groups})

    def _by_group(self, by_agent: Sequence[Tree]) -> dict[str, Tree]:
        return {name: _stack([by_agent[a] for a in own]) for name, own in self._positions.items()}

    def _observations(self, by_agent: Sequence[Tree]) -> dict[str, Tree]:
        return map_trees(Tensor.float, self._by_group(by_agent))

    def _checked(self, name: str, given: Any) -> Tensor:
        """(B, n, size) actions."""
        actions = torch.as_tensor(given, device=self.device).detach()
        shape = self.action_space[name].shape
        if actions.shape != shape:
            raise InputError(
                f"The actions of '{name}' have shape {tuple(actions.shape)}, but must have {shape}."
            )
        low, high = self._bounds[name]
        actions = actions.reshape(*shape[:2], -1)
        clipped = actions.float().clamp(low, high)
        if self._simulator.task.continuous_actions:
            if bool(clipped.isnan().any()):
                raise InputError(f"The actions of '{name}' hold a NaN.")
            return clipped
        if not bool((clipped.round() == actions).all()):
            raise InputError(
                f"The actions of '{name}' must be whole numbers from 0 to {high.long().tolist()}."
            )
        return actions.long()


class VmasSingleGroupEnv:
    """`VmasMultiGroupEnv` for a scenario with one group, whose values need no key."""

    def __init__(
        self,
        scenario: str | type,
        num_envs: int,
        device: torch.device | str = "cpu",
        seed: int | None = None,
        **params: Any,
    ) -> None:
        self._env = env = VmasMultiGroupEnv(scenario, num_envs, device, seed, **params)
        if len(env.groups) > 1:
            raise InputError(
                f"This scenario has {len(env.groups)} groups of agents ({', '.join(env.groups)}), "
                "and VmasSingleGroupEnv takes one. Use VmasMultiGroupEnv."
            )
        ((self.group, self.agents),) = env.groups.items()
        self.num_envs, self.device = env.num_envs, env.device
        self.single_observation_space = env.single_observation_space[self.group]
        self.single_action_space = env.single_action_space[self.group]
        self.observation_space = env.observation_space[self.group]
        self.action_space = env.action_space[self.group]

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[Tree, Tree]:
        observations, infos = self._env.reset(seed=seed, options=options)
        return observations[self.group], infos[self.group]

    def reset_at(self, worlds: Any) -> tuple[Tree, Tree]:
        observations, infos = self._env.reset_at(worlds)
        return observations[self.group], infos[self.group]

    def step(self, actions: Any) -> tuple[Tree, Tensor, Tensor, Tensor, Tree]:
        name = self.group
        observations, rewards, terminated, truncated, infos = self._env.step({name: actions})
        return observations[name], rewards[name], terminated, truncated, infos[name]

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        return self._env.render(world)

    def close(self) -> None:
        self._env.close()


def _alike(simulator: Simulator) -> dict[str, list[int]]:
    """The agents' positions, by groups within which spaces are equal."""
    both = list(zip(simulator.observation_spaces, simulator.action_spaces, strict=True))
    groups: dict[str, list[int]] = {}
    for name, positions in simulator.groups.items():
        parts: dict[int, list[int]] = {}
        for a in positions:
            first = next(other for other in positions if both[other] == both[a])
            parts.setdefault(first, []).append(a)
        for first, part in parts.items():
            groups[name if len(parts) == 1 else simulator.agents[first]] = part
    return groups


def _bounds(space: Any, device: torch.device) -> Tensor:
    """(2, size): the least and the greatest action."""
    if isinstance(space, spaces.Box):
        return torch.tensor(np.stack([space.low, space.high]), device=device)
    last = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return torch.tensor(np.stack([0 * last, last]), dtype=torch.float32, device=device)


def _stack(trees: Sequence[Tree]) -> Tree:
    """Joins agents on axis 1. One that lacks an entry, as happens in infos, gets zeros."""
    present = [tree for tree in trees if tree is not None]
    if isinstance(present[0], Mapping):
        keys = dict.fromkeys(key for tree in present for key in tree)
        return {key: _stack([(tree or {}).get(key) for tree in trees]) for key in keys}
    return torch.stack([torch.zeros_like(present[0]) if x is None else x for x in trees], 1)
