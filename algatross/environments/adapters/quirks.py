"""Drivers for library environments about which more is known than their API tells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.environments.adapters.worlds import Agent, Moment, ParallelWorld, World


class MpeWorld(ParallelWorld):
    """A task of mpe2. Nobody joins or leaves, and its state is its observations joined.

    It is stepped beneath PettingZoo's wrappers, which would compute every observation twice and
    check actions that are known to be in bounds.
    """

    plain = True

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._raw = env.unwrapped

    def reset(self, seed: int) -> Moment:
        self._last = super().reset(seed)
        return self._last

    def step(self, actions: dict[Agent, Any]) -> Moment:
        raw, live = self._raw, self._live
        for agent in live:
            raw.step(actions[agent])
        observations = {agent: raw.observe(agent) for agent in live}
        if any(raw.terminations.values()) or any(raw.truncations.values()):
            self._last = Moment(
                observations, raw.infos, (), (), raw.rewards, raw.terminations, True
            )
        else:
            self._last = Moment(observations, raw.infos, live, live, raw.rewards)
        return self._last

    def close(self) -> None:
        # mpe2's close() quits pygame, and with it the fonts of every other copy in the process.
        if self._raw.renderOn:
            self.env.close()

    def state(self) -> NDArray[Any]:
        # mpe2's own state() would compute every observation a second time.
        return np.concatenate(list(self._last.observations.values()))

    def certain_limit(self) -> tuple[int, bool]:
        raw = self._raw
        never_ends_early = type(raw.scenario).is_terminal.__qualname__.startswith("BaseScenario.")
        fixed = never_ends_early or getattr(raw.scenario, "terminate_on_success", None) is False
        return max(1, int(np.ceil(raw.max_cycles))), fixed


class MpeBodiesWorld(MpeWorld):
    """Gives as its state what a native twin needs: E positions, A velocities and A pushes."""

    def state(self) -> NDArray[Any]:
        raw, world = self._raw, self._raw.world
        pushes = [
            agent.action.u / (agent.accel or 5.0) if raw.steps else np.zeros(2)
            for agent in world.agents
        ]
        positions = [entity.state.p_pos for entity in world.entities]
        return np.concatenate([*positions, *(agent.state.p_vel for agent in world.agents), *pushes])


class SwappedFlagsWorld(ParallelWorld):
    """MOMAland's beach and item gathering return terminations and truncations the wrong way round.

    Their attributes are right, so those decide who is bootstrapped.
    """

    def step(self, actions: dict[Agent, Any]) -> Moment:
        moment = super().step(actions)
        terminations = self.env.unwrapped.terminations
        moment.ended = {agent: bool(terminations[agent]) for agent in moment.ended}
        return moment


def driver_for(module: str) -> type[World] | None:
    """The driver for a library's environment module, if it needs a special one."""
    if module.startswith("mpe2."):
        return MpeWorld
    if module.endswith((".mobeach_v0", ".moitem_gathering_v0")):
        return SwappedFlagsWorld
    return None


NEEDED_PARAMS = {
    # Without a render mode it never draws, and every observation is black.
    "pettingzoo.butterfly.cooperative_pong_v6": {"render_mode": "rgb_array"},
}
"""Defaults without which a library's environment cannot be learnt."""
