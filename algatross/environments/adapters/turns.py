"""Drives one copy of a turn-based environment, in PettingZoo's AEC API."""

from dataclasses import replace
from typing import Any

from algatross.environments.adapters.move_rewards import MoveRewards, combine, copy_value
from algatross.environments.adapters.worlds import (
    Agent,
    ProtocolError,
    StepResult,
    World,
    as_info,
    list_layers,
)


class TurnWorld(World):
    """Drives PettingZoo's AEC API. A step is one agent's move, and dead agents' steps are hidden.

    Rewards are what `last()` gives a player. Each is paid in the move that adds it to
    `_cumulative_rewards`, whoever it goes to. If the environment or a wrapper has a `last()` of its
    own, an agent is paid instead when that is next called for it.

    An info stays in the environment while its agent waits, so it is reported once, when that agent
    is next observed.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._calls_last = _overrides_last(env)

    def reset(self, seed: int) -> StepResult:
        self._reset_env(seed)
        self._live = ()
        self._infos: dict[Agent, dict[Any, Any]] = {}
        self._move_rewards = MoveRewards(self.doubts)
        self._unreported: dict[Agent, Any] = {}
        result = self._advance()
        # A reset reports no rewards, so those that are there from the start go with the first move.
        self._unreported = dict(result.rewards)
        return replace(result, rewards={})

    def step(self, actions: dict[Agent, Any]) -> StepResult:
        ((mover, action),) = actions.items()
        self.env.step(action)
        self._move_rewards.mover = mover
        return self._advance()

    def truncate(self, result: StepResult) -> StepResult:
        observations, infos = dict(result.observations), dict(result.infos)
        rewards = dict(result.rewards)
        for agent in result.live:
            if agent not in observations:
                self._collect(rewards, [agent])
                self._observe(agent, observations, infos)
        result = super().truncate(replace(result, observations=observations, infos=infos))
        flagged = {a: True for a in result.ended if self.env.terminations.get(a)}
        rewards = self._move_rewards.close(rewards)
        return replace(result, ended={**result.ended, **flagged}, rewards=rewards)

    def _advance(self) -> StepResult:
        """Step the dead agents out of the environment, and observe whoever moves next."""
        env = self.env
        observations: dict[Agent, Any] = {}
        infos: dict[Agent, Any] = {}
        ended: dict[Agent, bool] = {}
        rewards, self._unreported = self._unreported, {}
        for agent, info in as_info(env.infos).items():
            if info := as_info(info):
                self._infos.setdefault(agent, {}).update(info)
        while True:
            agents, terminations, truncations = env.agents, env.terminations, env.truncations
            is_over = bool(terminations.get("__all__") or truncations.get("__all__"))
            dead = [a for a in agents if is_over or terminations[a] or truncations[a]]
            done = len(dead) == len(agents)
            mover = None if done else env.agent_selection
            self._collect(rewards, dead if done else [mover])
            if not done and mover not in dead:
                break
            if not done and mover in ended:
                raise ProtocolError(
                    f"'{mover}' has ended, but step(None) did not remove it. Begin step() with "
                    "a call to _was_dead_step() for such an agent"
                )
            for agent in dead if done else [mover]:
                finished = terminations.get("__all__") and not truncations[agent]
                ended[agent] = bool(terminations[agent] or finished)
                self._observe(agent, observations, infos)
            if done:
                break
            env.step(None)
        live = {} if done else dict.fromkeys(agents)
        for agent in self._live:
            if agent not in live and agent not in ended:
                ended[agent] = bool(terminations.get(agent) or not truncations.get(agent))
                infos[agent] = self._infos.pop(agent, {})
        self._live = live
        if not done:
            self._observe(mover, observations, infos)
        else:
            rewards = self._move_rewards.close(rewards)
        return StepResult(observations, infos, live, () if done else (mover,), rewards, ended, done)

    def _collect(self, rewards: dict[Agent, Any], observed: list[Agent]) -> None:
        """Add to `rewards` what has not been reported. The `observed` agents are asked next."""
        if self._calls_last:
            earned = {agent: self._call_last(agent) for agent in observed}
        else:
            earned = self._move_rewards.settle(self.env)
        for agent, reward in earned.items():
            rewards[agent] = combine(reward, rewards.get(agent), 1)

    def _call_last(self, agent: Agent) -> Any:
        """Return the reward that `last()` gives `agent`, which at an episode's end is any agent."""
        holders = [env for env in list_layers(self.env) if "agent_selection" in vars(env)]
        selected = [env.agent_selection for env in holders]
        for env in holders:
            env.agent_selection = agent
        reward = copy_value(self.env.last(False)[1])
        for env, before in zip(holders, selected, strict=True):
            env.agent_selection = before
        return reward

    def _observe(
        self, agent: Agent, observations: dict[Agent, Any], infos: dict[Agent, Any]
    ) -> None:
        # Copy it, because the next observe() may fill the same array.
        observations[agent] = copy_value(self.env.observe(agent))
        info = self._infos.pop(agent, {})
        info.pop("action_mask", None)  # Only the current mask counts.
        infos[agent] = {**info, **as_info(as_info(self.env.infos).get(agent))}


def _overrides_last(env: Any) -> bool:
    """Return whether `last()` may give another reward than `_cumulative_rewards` holds."""
    owner = type(env).last.__module__
    return not owner.startswith("pettingzoo.")
