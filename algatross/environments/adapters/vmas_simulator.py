"""Runs a VMAS environment so that its episodes follow from seeds and its resets are batched."""

import inspect
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from algatross.core.errors import AlgatrossError, ConfigError
from algatross.core.seeding import derive
from algatross.environments.adapters.opengl import load_triton_first
from algatross.environments.adapters.vmas_randomness import GeneratorStates, PerWorldRandomMode
from algatross.environments.adapters.vmas_scenario import (
    PARAMS,
    ScenarioSettings,
    unknown_parameter_error,
    vmas,
)
from algatross.environments.adapters.vmas_state import ScenarioState

Tree = Any
"""A tree is a tensor with worlds on its first axis, or a dict of trees."""


def map_trees(function: Callable[..., Any], *trees: Tree) -> Tree:
    """Apply `function` to the matching tensors of trees that have the same keys."""
    if isinstance(trees[0], Mapping):
        return {key: map_trees(function, *(tree[key] for tree in trees)) for key in trees[0]}
    return function(*trees)


@dataclass(frozen=True)
class VmasStep:
    """Holds what one step returned. Its lists follow the order of the agents."""

    observations: list[Tree]
    rewards: list[Tensor]  # (B,) each
    infos: list[Tree]
    terminated: Tensor  # (B,)
    truncated: Tensor  # (B,): never together with `terminated`


class VmasSimulator:
    """Steps a batch of VMAS worlds, for both `VmasEnv` and the public wrappers.

    As in VMAS, tensors have worlds on their first axis. `groups` maps each agent name without its
    number to the positions of the agents that share it.
    """

    def __init__(self, settings: ScenarioSettings, num_worlds: int, device: torch.device) -> None:
        self.settings, self.num_worlds, self.device = settings, num_worlds, device
        self._steps = torch.zeros(num_worlds, dtype=torch.int64, device=device)
        # All seeds are 0, so that whatever building leaves behind is the same in every world.
        with GeneratorStates(0, device).active(), PerWorldRandomMode(self._steps):
            self.env = _build(settings, num_worlds, device)
        self._state = ScenarioState(self.env.scenario)
        # Bypass VMAS's own swap of generators, which has one state for all its environments.
        self._step = inspect.unwrap(type(self.env).step)
        self._noise = GeneratorStates(0, device, torch_only=settings.shipped)
        self.observations: list[Tree] = []

        self.agents: list[str] = [agent.name for agent in self.env.agents]
        self.observation_spaces = [
            _to_gymnasium_space(space) for space in self.env.observation_space
        ]
        self.action_spaces = [_to_gymnasium_space(space) for space in self.env.action_space]
        self.groups: dict[str, list[int]] = {}
        for position, name in enumerate(self.agents):
            self.groups.setdefault(re.sub(r"(?<=\D)[_ ]\d+$", "", name), []).append(position)

    def reset(self, seeds: Tensor, where: Tensor | None = None) -> list[Tree]:
        """Start episodes in the worlds marked by `where`, or in all. Return all observations."""
        if where is None or not self.observations or bool(where.all()):
            first = int(seeds[0])
            self._noise = GeneratorStates(
                derive(first, "steps"), self.device, self.settings.shipped
            )
            self.observations = self._reset_all(seeds, first)
            self._steps = torch.zeros_like(self._steps)
        elif bool(where.any()):
            restart = self._reset_together if self.settings.separable else self._reset_one_by_one
            fresh = restart(seeds, where)

            def choose(new: Tensor, old: Tensor) -> Tensor:
                return new.where(where.view(-1, *[1] * (new.ndim - 1)), old)

            pairs = zip(fresh, self.observations, strict=True)
            self.observations = [map_trees(choose, *pair) for pair in pairs]
            self._steps = self._steps * ~where
        return self.observations

    def step(self, actions: Sequence[Tensor]) -> VmasStep:
        """Apply each agent's (B, size) actions, which must lie within its space."""
        with self._noise.active():
            self.observations, rewards, terminated, _, infos = self._step(self.env, list(actions))
        self._steps = self._steps + 1
        truncated = (self._steps >= self.settings.max_steps) > terminated
        rewards = [reward.reshape(self.num_worlds) for reward in rewards]
        return VmasStep(self.observations, rewards, infos, terminated, truncated)

    def efforts(self) -> Tensor:
        """Return the (A, B) squared force with which each agent drove itself in the last step."""
        return torch.stack([agent.state.force for agent in self.env.agents]).square().sum(-1)

    def infos(self) -> list[Tree]:
        """Return each agent's current info, without stepping."""
        with GeneratorStates(0, self.device).active():
            return [map_trees(Tensor.clone, self.env.scenario.info(a)) for a in self.env.agents]

    def render(self, world: int) -> NDArray[np.uint8]:
        """Draw one world off screen, with VMAS's viewer or, without OpenGL, a plainer one."""
        if not _has_opengl():
            from algatross.environments.adapters import vmas_picture

            return vmas_picture.draw(self.env.world, world)
        if self.env.viewer is not None:
            self.env.viewer.window.switch_to()  # VMAS clears whichever window was drawn last.
        with GeneratorStates(0, self.device).active():
            draw = inspect.unwrap(type(self.env).render)
            return np.ascontiguousarray(draw(self.env, mode="rgb_array", env_index=world))

    def close(self) -> None:
        """Close the viewer, if one was opened."""
        if self.env.viewer is not None:
            self.env.viewer.close()
            self.env.viewer = None

    def _reset_all(self, seeds: Tensor, first: int) -> list[Tree]:
        """Reset every world. A draw that all worlds share comes from the seed `first`."""
        self._state.restore_initial()
        with GeneratorStates(first, self.device).active():
            with PerWorldRandomMode(seeds):
                self.env.scenario.env_reset_world_at(None)
            return self._observe()

    def _reset_together(self, seeds: Tensor, where: Tensor) -> list[Tree]:
        """Reset all worlds, then undo that in the unmarked ones, with no loop over worlds."""
        first = int(seeds[where][0])
        running = self._state.save()
        # The other worlds copy one that is wanted, so as not to prolong a search for free places.
        observations = self._reset_all(seeds.where(where, first), first)
        self._state.restore(running, except_in=where)
        return observations

    def _reset_one_by_one(self, seeds: Tensor, where: Tensor) -> list[Tree]:
        for world, seed in zip(where.nonzero()[:, 0].tolist(), seeds[where].tolist(), strict=True):
            with GeneratorStates(seed, self.device).active():
                self.env.scenario.env_reset_world_at(world)
        with GeneratorStates(derive(seed, "observation"), self.device).active():
            return self._observe()

    def _observe(self) -> list[Tree]:
        scenario = self.env.scenario
        return [map_trees(Tensor.clone, scenario.observation(agent)) for agent in self.env.agents]


def _build(settings: ScenarioSettings, num_worlds: int, device: torch.device) -> Any:
    try:
        with warnings.catch_warnings():
            # VMAS only warns of a parameter that nothing reads, and of a search with no end.
            warnings.filterwarnings("error", "Scenario kwargs|It is taking many iterations")
            env = vmas.make_env(
                settings.scenario_class(),
                num_worlds,
                device,
                continuous_actions=settings.continuous_actions,
                multidiscrete_actions=settings.multidiscrete_actions,
                terminated_truncated=True,
                seed=0,
                **settings.params,
            )
    except (AlgatrossError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise explain_failure(settings, error) from error
    if not env.agents:
        raise ConfigError(
            f"every agent of '{settings.name}' is scripted with these parameters. Leave one to "
            "train.",
            PARAMS,
        )
    return env


def explain_failure(scenario: ScenarioSettings, error: Exception) -> ConfigError:
    """Turn what a scenario raised into an error that says why it cannot be used."""
    text = str(error)
    if text.startswith("Scenario kwargs"):
        for name in (name for name in scenario.params if f"'{name}':" in text):
            return unknown_parameter_error(scenario.scenario_class, name)
    if text.startswith("It is taking many iterations"):
        return ConfigError(
            f"'{scenario.name}' has no room for so many entities. Use fewer.", PARAMS
        )
    frame = inspect.getinnerframes(error.__traceback__)[-1] if error.__traceback__ else None
    line = f" at `{frame.code_context[0].strip()}`" if frame and frame.code_context else ""
    advice = " Check its parameters." if scenario.params else ""
    return ConfigError(
        f"the VMAS scenario '{scenario.name}' raised {error!r}{line}.{advice}", ("env",)
    )


def _to_gymnasium_space(space: Any) -> spaces.Space:
    """Convert a space of the old `gym` to Gymnasium's."""
    if hasattr(space, "spaces"):
        return spaces.Dict({key: _to_gymnasium_space(part) for key, part in space.spaces.items()})
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "n"):
        return spaces.Discrete(space.n)
    return spaces.Box(space.low, space.high, space.shape)


@cache
def _has_opengl() -> bool:
    load_triton_first()
    try:
        import pyglet

        try:
            pyglet.lib.load_library("EGL")
            pyglet.options["headless"] = True
        except ImportError:
            pass  # A hidden window on a display may serve instead.
        from vmas.simulator.rendering import Viewer

        Viewer(8, 8, visible=False).close()
    except Exception:  # Each missing library, driver or display raises a type of its own.
        return False
    return True
