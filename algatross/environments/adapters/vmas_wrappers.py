"""Wraps VMAS with Gymnasium spaces, for training code of your own.

Values are tensors on the environment's device, shaped (B, n, ...) for B worlds and the n agents of
a group.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.errors import InputError, describe_unknown
from algatross.core.seeding import derive
from algatross.environments.adapters.vmas_scenario import resolve_scenario
from algatross.environments.adapters.vmas_simulator import Tree, VmasSimulator, map_trees
from algatross.environments.randomness import hash_counters


class VmasMultiGroupEnv:
    """A batch of VMAS worlds whose values are dicts keyed by group.

    Agents are grouped by name (`adversary_0` is an `adversary`). Where their spaces differ, the
    group is split, and each part takes the name of its first agent. `groups` lists each group's
    agents. No world resets by itself: call `reset_at` for those that have ended.

    Args:
        scenario: One of VMAS's scenario names, or a subclass of its `BaseScenario`.
        num_envs: The number of worlds, B.
        device: The device on which the worlds are stepped.
        seed: The seed of all episodes. By default it is random.
        **params: The scenario's own parameters, and `continuous_actions`, `multidiscrete_actions`
            and `max_steps`.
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
        self._simulator = simulator = VmasSimulator(
            resolve_scenario(scenario, params), num_envs, self.device
        )
        self._positions = _group_by_spaces(simulator)
        self.groups = {
            name: [simulator.agents[a] for a in members]
            for name, members in self._positions.items()
        }
        self.single_observation_space = self._stack_spaces(simulator.observation_spaces)
        self.single_action_space = self._stack_spaces(simulator.action_spaces)
        self.observation_space: Any = batch_space(self.single_observation_space, num_envs)
        self.action_space: Any = batch_space(self.single_action_space, num_envs)
        self._bounds = {
            name: _bounds(simulator.action_spaces[members[0]], self.device)
            for name, members in self._positions.items()
        }
        self._seed(int(np.random.default_rng().integers(2**63)) if seed is None else seed)
        simulator.reset(hash_counters(self._world_seeds, self._episodes))

    def reset(
        self, *, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """Start the next episode in every world.

        Args:
            seed: If given, start again from this seed's first episodes. It fixes later ones too.
            options: This must be empty. It is accepted because Gymnasium's `reset` has it.

        Returns:
            The observations and the infos, keyed by group.
        """
        if options:
            raise InputError("VMAS takes no reset options. To reset some worlds, use reset_at.")
        if seed is not None:
            self._seed(seed)
        return self._reset_where(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))

    def reset_at(self, worlds: Any) -> tuple[dict[str, Tree], dict[str, Tree]]:
        """Start the next episode in some worlds, and leave the others as they are.

        Args:
            worlds: An index, a sequence of indices, or a (B,) mask.

        Returns:
            The observations and the infos of all worlds, keyed by group.
        """
        chosen = torch.as_tensor(worlds, device=self.device)
        where = torch.zeros(self.num_envs, dtype=torch.bool, device=self.device)
        try:
            where[chosen if chosen.numel() else chosen.long()] = True
        except IndexError as error:
            raise InputError(
                f"reset_at takes indices below {self.num_envs}, or a mask of that length: {error}"
            ) from None
        return self._reset_where(where)

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[dict[str, Tree], dict[str, Tensor], Tensor, Tensor, dict[str, Tree]]:
        """Step every world.

        Args:
            actions: A tensor or an array for each group, shaped like `action_space`. Continuous
                actions are clipped to it.

        Returns:
            The observations, (B, n) rewards, (B,) terminated flags, (B,) truncated flags and infos.
                All but the flags are keyed by group.
        """
        for name in actions.keys() - self.groups.keys():
            raise InputError(describe_unknown("group", name, self.groups))
        by_agent: dict[int, Tensor] = {}
        for name, members in self._positions.items():
            if name not in actions:
                raise InputError(f"There are no actions for the group '{name}'. Give all groups'.")
            by_agent.update(
                zip(members, self._check_actions(name, actions[name]).unbind(1), strict=True)
            )
        result = self._simulator.step([by_agent[a] for a in sorted(by_agent)])
        return (
            self._observations(result.observations),
            self._by_group([reward.float() for reward in result.rewards]),
            result.terminated,
            result.truncated,
            self._by_group(result.infos),
        )

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        """Return a (height, width, 3) picture of one world. No display is needed."""
        return self._simulator.render(world)

    def close(self) -> None:
        """Close the viewer, if `render` opened one."""
        self._simulator.close()

    def _seed(self, seed: int) -> None:
        self._world_seeds = hash_counters(
            derive(int(seed)), torch.arange(self.num_envs, device=self.device)
        )
        self._episodes = torch.zeros_like(self._world_seeds)

    def _reset_where(self, where: Tensor) -> tuple[dict[str, Tree], dict[str, Tree]]:
        self._episodes = self._episodes + where
        observations = self._simulator.reset(
            hash_counters(self._world_seeds, self._episodes), where
        )
        return self._observations(observations), self._by_group(self._simulator.infos())

    def _stack_spaces(self, by_agent: Sequence[spaces.Space]) -> spaces.Dict:
        groups = self._positions.items()
        return spaces.Dict(
            {name: batch_space(by_agent[members[0]], len(members)) for name, members in groups}
        )

    def _by_group(self, by_agent: Sequence[Tree]) -> dict[str, Tree]:
        return {
            name: _stack([by_agent[a] for a in members])
            for name, members in self._positions.items()
        }

    def _observations(self, by_agent: Sequence[Tree]) -> dict[str, Tree]:
        return map_trees(Tensor.float, self._by_group(by_agent))

    def _check_actions(self, name: str, given: Any) -> Tensor:
        """Check a group's actions against its space, and return them shaped (B, n, size)."""
        actions = torch.as_tensor(given, device=self.device).detach()
        shape = self.action_space[name].shape
        if actions.shape != shape:
            raise InputError(
                f"The actions of '{name}' have shape {tuple(actions.shape)}, but must have {shape}."
            )
        low, high = self._bounds[name]
        actions = actions.reshape(*shape[:2], -1)
        clipped = actions.float().clamp(low, high)
        if self._simulator.settings.continuous_actions:
            if bool(clipped.isnan().any()):
                raise InputError(f"The actions of '{name}' hold a NaN.")
            return clipped
        if not bool((clipped.round() == actions).all()):
            raise InputError(
                f"The actions of '{name}' must be whole numbers from 0 to {high.long().tolist()}."
            )
        return actions.long()


class VmasSingleGroupEnv:
    """A batch of VMAS worlds with one group of agents, whose values need no key.

    It is otherwise like `VmasMultiGroupEnv`. A scenario with several groups raises `InputError`.

    Args:
        scenario: One of VMAS's scenario names, or a subclass of its `BaseScenario`.
        num_envs: The number of worlds, B.
        device: The device on which the worlds are stepped.
        seed: The seed of all episodes. By default it is random.
        **params: The scenario's own parameters, and `continuous_actions`, `multidiscrete_actions`
            and `max_steps`.
    """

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
        """Start the next episode in every world.

        Args:
            seed: If given, start again from this seed's first episodes. It fixes later ones too.
            options: This must be empty. It is accepted because Gymnasium's `reset` has it.

        Returns:
            The observations and the infos.
        """
        observations, infos = self._env.reset(seed=seed, options=options)
        return observations[self.group], infos[self.group]

    def reset_at(self, worlds: Any) -> tuple[Tree, Tree]:
        """Start the next episode in some worlds, and leave the others as they are.

        Args:
            worlds: An index, a sequence of indices, or a (B,) mask.

        Returns:
            The observations and the infos of all worlds.
        """
        observations, infos = self._env.reset_at(worlds)
        return observations[self.group], infos[self.group]

    def step(self, actions: Any) -> tuple[Tree, Tensor, Tensor, Tensor, Tree]:
        """Step every world.

        Args:
            actions: A tensor or an array shaped like `action_space`. Continuous actions are clipped
                to it.

        Returns:
            The observations, (B, n) rewards, (B,) terminated flags, (B,) truncated flags and infos.
        """
        name = self.group
        observations, rewards, terminated, truncated, infos = self._env.step({name: actions})
        return observations[name], rewards[name], terminated, truncated, infos[name]

    def render(self, world: int = 0) -> NDArray[np.uint8]:
        """Return a (height, width, 3) picture of one world. No display is needed."""
        return self._env.render(world)

    def close(self) -> None:
        """Close the viewer, if `render` opened one."""
        self._env.close()


def _group_by_spaces(simulator: VmasSimulator) -> dict[str, list[int]]:
    """Return the agents' positions by group, splitting any group whose spaces differ."""
    space_pairs = list(zip(simulator.observation_spaces, simulator.action_spaces, strict=True))
    groups: dict[str, list[int]] = {}
    for name, positions in simulator.groups.items():
        parts: dict[int, list[int]] = {}
        for a in positions:
            first = next(other for other in positions if space_pairs[other] == space_pairs[a])
            parts.setdefault(first, []).append(a)
        for first, part in parts.items():
            groups[name if len(parts) == 1 else simulator.agents[first]] = part
    return groups


def _bounds(space: Any, device: torch.device) -> Tensor:
    """Return the least and the greatest action as a (2, size) tensor."""
    if isinstance(space, spaces.Box):
        return torch.tensor(np.stack([space.low, space.high]), device=device)
    last = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    return torch.tensor(np.stack([0 * last, last]), dtype=torch.float32, device=device)


def _stack(trees: Sequence[Tree]) -> Tree:
    """Stack the agents' trees on axis 1. An agent that lacks an entry, as in infos, gets zeros."""
    present = [tree for tree in trees if tree is not None]
    if isinstance(present[0], Mapping):
        keys = dict.fromkeys(key for tree in present for key in tree)
        return {key: _stack([(tree or {}).get(key) for tree in trees]) for key in keys}
    return torch.stack([torch.zeros_like(present[0]) if x is None else x for x in trees], 1)
