"""Works out what each move of a turn-based game has paid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from algatross.environments.adapters.worlds import Agent

_NEVER_CLEARED = (
    "does not clear a mover's `_cumulative_rewards`, so last() gives each reward again and again. "
    "The scores count each once, as `rewards` has it. Set the mover's entry to 0 in step()."
)
_NEVER_ACCUMULATED = (
    "pays in `rewards`, but last() always gives 0. The scores follow `rewards`, and agents are "
    "paid only when the episode ends. Call _accumulate_rewards() at the end of step()."
)


class MoveRewards:
    """Follows the two dicts in which an environment keeps the rewards of one episode.

    `_cumulative_rewards` decides, since `last()` reads it. But for as long as `rewards` accounts
    for every change in it, that is used, which also serves a game that never clears the totals.
    """

    def __init__(self, doubts: set[str]) -> None:
        self.mover: Agent | None = None
        """The agent whose move has not been settled yet, if any."""
        self._doubts, self._agree, self._has_totals = doubts, True, False
        self._totals: dict[Agent, Any] = {}
        self._unaccumulated: dict[Agent, Any] = {}

    def settle(self, env: Any) -> dict[Agent, Any]:
        """Return what each agent has earned since the last call."""
        mover, self.mover, before = self.mover, None, self._totals
        self._totals = totals = copy_value(dict(getattr(env, "_cumulative_rewards", {})))
        self._has_totals = self._has_totals or not all(_is_close(x, 0) for x in totals.values())
        changes = {a: x if a == mover else combine(x, before.get(a), -1) for a, x in totals.items()}
        if mover is None:
            return changes
        stated = copy_value(dict(getattr(env, "rewards", {})))
        if not self._has_totals:
            for agent, reward in stated.items():
                self._unaccumulated[agent] = combine(reward, self._unaccumulated.get(agent), 1)
            self._agree &= all(_is_close(x, 0) for x in stated.values())
        elif self._agree:
            differing = [a for a, x in changes.items() if not _is_close(x, stated.get(a, 0))]
            if differing == [mover]:
                uncleared = combine(stated.get(mover, 0), before.get(mover), 1)
                if _is_close(totals[mover], uncleared):
                    self._doubts.add(_NEVER_CLEARED)
                    differing = []
            self._agree = not differing
        return stated if self._agree else changes

    def close(self, rewards: Mapping[Agent, Any]) -> dict[Agent, Any]:
        """Return the last move's rewards. If `last()` never paid, those of `rewards` stand in."""
        if self._has_totals or all(_is_close(x, 0) for x in self._unaccumulated.values()):
            return dict(rewards)
        self._doubts.add(_NEVER_ACCUMULATED)
        return self._unaccumulated


def combine(reward: Any, other: Any, sign: int) -> Any:
    """Add `sign` times `other` to a reward, unless there is no other or either is not numeric."""
    if other is None:
        return reward
    if type(reward) in (int, float) and type(other) in (int, float):
        return reward + sign * other
    try:
        return np.asarray(reward, np.float64) + sign * np.asarray(other, np.float64)
    except (TypeError, ValueError):  # Whoever reads the reward says what is wrong with it.
        return reward


def _is_close(reward: Any, other: Any) -> bool:
    if isinstance(reward, int | float) and isinstance(other, int | float):
        return abs(reward - other) <= 1e-5 * abs(reward)
    try:
        return bool(np.max(np.abs(np.subtract(reward, other))) <= 1e-5 * np.max(np.abs(reward)))
    except (TypeError, ValueError):
        return False


def copy_value(value: Any) -> Any:
    """Copy a reward or an observation, which the environment may later change in place."""
    if isinstance(value, dict):
        return {key: copy_value(part) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(copy_value(part) for part in value)
    return value.copy() if hasattr(value, "copy") else value
