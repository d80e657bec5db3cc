"""Drivers for library environments about which more is known than their API tells."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from algatross.environments.adapters.worlds import Agent, Moment, ParallelWorld


class MpeWorld(ParallelWorld):
    """A task of mpe2. Nobody joins or leaves, and its state is its observations joined."""

    plain = True

    def reset(self, seed: int) -> Moment:
        self._last = super().reset(seed)
        return self._last

    def step(self, actions: dict[Agent, Any]) -> Moment:
        observations, rewards, terminations, _, infos = self.env.step(actions)
        if self.env.agents:
            self._last = Moment(observations, infos, self._live, self._live, rewards)
        else:
            self._last = Moment(observations, infos, (), (), rewards, terminations, True)
        return self._last

    def close(self) -> None:
        # mpe2's close() quits pygame, and with it the fonts of every other copy in the process.
        if self.env.unwrapped.renderOn:
            self.env.close()

    def state(self) -> NDArray[Any]:
        # mpe2's own state() would compute every observation a second time.
        return np.concatenate(list(self._last.observations.values()))

    def certain_limit(self) -> tuple[int, bool]:
        raw = self.env.unwrapped
        never_ends_early = type(raw.scenario).is_terminal.__qualname__.startswith("BaseScenario.")
        fixed = never_ends_early or getattr(raw.scenario, "terminate_on_success", None) is False
        return max(1, int(np.ceil(raw.max_cycles))), fixed


class MpeBodiesWorld(MpeWorld):
    """Gives as its state what a native twin needs: E positions, A velocities and A pushes."""

    def state(self) -> NDArray[Any]:
        world = self.env.unwrapped.world
        pushes = [
            np.zeros(2) if agent.action.u is None else agent.action.u / (agent.accel or 5.0)
            for agent in world.agents
        ]
        positions = [entity.state.p_pos for entity in world.entities]
        return np.concatenate([*positions, *(agent.state.p_vel for agent in world.agents), *pushes])


class BeachWorld(ParallelWorld):
    """MOMAland's beach, which returns its terminations in the place of its truncations.

    It pays only in its last step, so nothing may be bootstrapped after that.
    """

    def step(self, actions: dict[Agent, Any]) -> Moment:
        moment = super().step(actions)
        moment.ended = dict.fromkeys(moment.ended, True)
        return moment
