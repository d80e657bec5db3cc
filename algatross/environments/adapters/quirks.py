"""Special drivers and defaults for library environments that are known beyond their API."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.core.patching import patch_private_names
from algatross.environments.adapters.worlds import Agent, ParallelWorld, StepResult, World


class MpeWorld(ParallelWorld):
    """Drives a task of mpe2, where no agent joins or leaves and the state is all observations.

    The task is stepped beneath PettingZoo's wrappers, which would compute every observation twice
    and check actions that are known to be in bounds.
    """

    fast_path = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._raw = env.unwrapped

    def reset(self, seed: int) -> StepResult:
        self._last = super().reset(seed)
        return self._last

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        raw, live = self._raw, self._live
        for agent in live:
            raw.step(actions[agent])
        observations = {agent: raw.observe(agent) for agent in live}
        if any(raw.terminations.values()) or any(raw.truncations.values()):
            self._last = StepResult(
                observations, raw.infos, (), (), raw.rewards, raw.terminations, True
            )
        else:
            self._last = StepResult(observations, raw.infos, live, live, raw.rewards)
        return self._last

    def close(self) -> None:
        # mpe2's close() quits pygame, and with it the fonts of every other copy in the process.
        if self._raw.renderOn:
            self.env.close()

    def state(self) -> NDArray[Any]:
        # mpe2's own state() would compute every observation a second time.
        return np.concatenate(list(self._last.observations.values()))

    def known_time_limit(self) -> tuple[int, bool]:
        raw = self._raw
        never_ends_early = type(raw.scenario).is_terminal.__qualname__.startswith("BaseScenario.")
        fixed = never_ends_early or getattr(raw.scenario, "terminate_on_success", None) is False
        return max(1, int(np.ceil(raw.max_cycles))), fixed


class MpeBodiesWorld(MpeWorld):
    """Drives a task of mpe2 whose state is what `WithNativeUtilities` needs.

    That is the positions of the E entities, then the velocities and the pushes of the A agents.
    """

    def state(self) -> NDArray[Any]:
        raw, world = self._raw, self._raw.world
        pushes = [
            agent.action.u / (agent.accel or 5.0) if raw.steps else np.zeros(2)
            for agent in world.agents
        ]
        positions = [entity.state.p_pos for entity in world.entities]
        return np.concatenate([*positions, *(agent.state.p_vel for agent in world.agents), *pushes])


class SwappedFlagsWorld(ParallelWorld):
    """Drives MOMAland's parallel tasks that swap terminations and truncations.

    Only the values that `step` returns are swapped. Their attributes are right, so those decide
    which agents are bootstrapped.
    """

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        result = super().step(actions)
        terminations = self.env.unwrapped.terminations
        result.ended = {agent: bool(terminations[agent]) for agent in result.ended}
        return result


def find_special_driver(module: str) -> type[World] | None:
    """Return the driver for a library's environment module, or None if the usual one serves."""
    if module.startswith("mpe2."):
        return MpeWorld
    if module.endswith(
        (".mobeach_v0", ".moitem_gathering_v0", ".mogem_mining_v0", ".moroute_choice_v0")
    ):
        return SwappedFlagsWorld
    return None


def find_special_maker(module: str) -> Callable[..., Any] | None:
    """Return what makes a library's environment if its own function is faulty, or else None."""
    makers = {"mogem_mining_v0": _make_gem_mining, "moroute_choice_v0": _make_route_choice}
    return makers.get(module.rpartition(".")[2])


def _describe_change(name: str) -> str:
    return f"This version of MOMAland has no '{name}', which Algatross mends. Install momaland 0.2."


def _make_gem_mining(**params: Any) -> Any:
    """Make MOMAland's gem mining, without two faults of its own.

    It keeps each village's workers in a list of one, which NumPy 2 no longer takes for a number.
    And it keeps the chances of finding a gem in arrays of integers, which makes them all 0.
    """
    from momaland.envs.gem_mining import gem_mining

    with_floats = SimpleNamespace(**vars(np) | {"zeros": lambda shape, dtype: np.zeros(shape)})
    with patch_private_names([(gem_mining, "np", with_floats)], _describe_change):
        env = gem_mining.parallel_env(**params)
    env.workers = {agent: np.ravel(count)[0] for agent, count in env.workers.items()}
    return env


def _make_route_choice(**params: Any) -> Any:
    """Make MOMAland's route choice, whose files name their edges as NetworkX did before 3.6."""
    import networkx
    from momaland.envs.route_choice import route_choice

    def read_graph(data: dict[str, Any]) -> Any:
        edges = data.get("links", data.get("edges"))
        return networkx.node_link_graph(data | {"links": edges, "edges": edges})

    patched = SimpleNamespace(**vars(networkx) | {"node_link_graph": read_graph})
    with patch_private_names([(route_choice, "nx", patched)], _describe_change):
        return route_choice.parallel_env(**params)


REQUIRED_PARAMS = {
    # Without a render mode it never draws, and every observation is black.
    "pettingzoo.butterfly.cooperative_pong_v6": {"render_mode": "rgb_array"},
}
"""These library environments cannot be learnt without these default parameters."""
