"""Credits a reward that comes after its agent has left to that agent's last action.

Such a reward is discounted once for each step by which it is late, just as if the agent had stayed
with nothing to do. Leaving early then earns no more than staying would.

In shapes, T counts steps, and "..." stands for any axes that end in the cells.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Credited:
    """The result of `credit_late_rewards`."""

    rewards: Tensor
    """(T, ...) rewards, with the late ones added to the step in which their agent left."""
    earlier: Tensor
    """(...) rewards for agents that had left before the first step, discounted to that step."""
    is_open: Tensor
    """(T + 1, ...) flags for an agent that is away from then until the end, in the same episode."""


def credit_late_rewards(
    rewards: Tensor, present: Tensor, left: Tensor, done: Tensor, gamma: float | Tensor
) -> Credited:
    """Move late rewards back within one rollout.

    `left` flags the step in which an agent leaves an episode that goes on, and `done` the step that
    ends an episode. The flags and `gamma` must broadcast to the (T, ...) `rewards`.
    """
    tails, are_open = [torch.zeros_like(rewards[0])], [torch.ones_like(present[0])]
    for t in reversed(range(len(rewards))):
        tails.append((rewards[t] + gamma * tails[-1] * ~done[t]) * ~present[t])
        are_open.append(are_open[-1] & ~present[t] & ~done[t])
    tail = torch.stack(tails[::-1])
    return Credited(rewards + gamma * tail[1:] * left, tail[0], torch.stack(are_open[::-1]))


class LateRewardsInReplay:
    """Credits late rewards in a replay buffer, which may hold the step of leaving already."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._owed: tuple[Tensor, Tensor] | None = None
        """For each agent that is away, the row in which it left, and the weight of a reward now."""

    def credit(
        self, rewards: Tensor, present: Tensor, left: Tensor, done: Tensor, rows: Tensor
    ) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
        """Take the (T, L, B) values of the next rollout, whose steps go into `rows`.

        Returns the rewards to store, and any (L, B) earlier rows with the amounts to add to them.
        """
        if self._owed is None and not left.any():
            return rewards, None
        steps, gamma = len(rewards), self._gamma
        credited = credit_late_rewards(rewards, present, left, done, gamma)
        old_rows, weights = self._owed or (torch.zeros_like(left[0]).long(), 0 * rewards[0])
        additions = old_rows, weights * credited.earlier
        is_new, when = (left & credited.is_open[1:]).max(0)
        weights = (gamma ** (steps - when)).where(
            is_new, weights * gamma**steps * credited.is_open[0]
        )
        new_rows = rows.expand_as(left).gather(0, when[None])[0].where(is_new, old_rows)
        self._owed = (new_rows, weights) if weights.any() else None
        return credited.rewards, additions

    def forget(self) -> None:
        """Give up the rewards that are still owed, since their episodes will not go on."""
        self._owed = None


class LateRewards:
    """Credits late rewards for an on-policy learner, over the rollouts of one batch of worlds.

    A reward may come in a later rollout than the decision that earned it. So the last decision of
    an agent that is still away is held. When its episode ends, the decision is put into the first
    step of that rollout, where its agent's cell is idle. Once any reward has come late, held
    decisions are kept out of their own rollouts, so that each is learnt from once.

    Args:
        gamma: The discount, or the (M, 1) discounts of M objectives.
    """

    def __init__(self, gamma: float | Tensor) -> None:
        self._gamma = gamma
        self._pays_late: Tensor | bool = False
        self._held: dict[str, Tensor] = {}

    @property
    def is_holding(self) -> bool:
        """Whether a decision awaits its rewards."""
        return bool(self._held)

    def may_yield_samples(self, rewards: Tensor) -> bool:
        """Return whether a rollout with these rewards, and no action, may have samples."""
        return self.is_holding and bool(rewards.any() or torch.as_tensor(self._pays_late).any())

    def forget(self) -> None:
        """Give up the held decisions, since steps of their episodes have been missed."""
        self._held = {}

    def credit(
        self, rewards: Tensor, flags: Mapping[str, Tensor], decisions: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Take the next rollout of P learners with N cells each, and return what has changed.

        Args:
            rewards: The (T, P, M, N) rewards.
            flags: The (T, P, N) flags `acting`, `present`, `terminated`, `truncated` and `done`.
            decisions: All that describes a decision, as (P, ·, T, N) tensors. Their first steps may
                be changed in place.

        Returns:
            Nothing, or new values of `rewards`, `acting` and `terminated`.
        """
        acting, terminated, done = flags["acting"], flags["terminated"], flags["done"]
        ended = terminated | flags["truncated"] | done
        if not self._held and not (ended & ~done).any():
            return {}
        present, left, last = (x[:, :, None] for x in (flags["present"], ended & ~done, done))
        credited = credit_late_rewards(rewards, present, left, last, self._gamma)
        is_open, old = credited.is_open[:, :, 0], self._held
        came_late = (credited.rewards != rewards).any(0).any(1)
        if old:
            old["rewards"] = old["rewards"] + old["weights"] * credited.earlier
            came_late |= (old["is_held"] & (credited.earlier != 0)).any(1)
        self._pays_late = came_late.any(1, keepdim=True) | self._pays_late

        leaves = terminated & ~done & is_open[1:]
        self._held = self._hold(credited.rewards, acting, ended, leaves, decisions)
        rewards, acting = credited.rewards, acting.clone()
        terminated = terminated & ~(leaves & self._pays_late)
        if old:
            is_due = old["is_held"] & ~is_open[0, :, None] & self._pays_late[:, None]
            for name, values in decisions.items():
                values[:, :, 0] = old[name].where(is_due, values[:, :, 0])
            rewards[0] = old["rewards"].where(is_due, rewards[0])
            acting[0] |= is_due[:, 0]
            terminated[0] |= is_due[:, 0]
            stays = old["is_held"] & is_open[0, :, None]
            old["weights"] = old["weights"] * self._gamma ** len(rewards)
            self._held = {name: old[name].where(stays, x) for name, x in self._held.items()}
        if not self._held["is_held"].any():
            self._held = {}
        return {"rewards": rewards, "acting": acting, "terminated": terminated}

    def _hold(
        self,
        rewards: Tensor,
        acting: Tensor,
        ended: Tensor,
        leaves: Tensor,
        decisions: Mapping[str, Tensor],
    ) -> dict[str, Tensor]:
        """Return the last decision of each agent that `leaves`, as (P, ·, N) tensors."""
        steps = torch.arange(len(acting), device=acting.device)[:, None, None]
        has_left, end = leaves.max(0)
        start = steps.where(acting, -1).amax(0)
        since = (steps >= start) & (steps <= end)
        is_held = has_left & (start >= 0) & ((ended & since).sum(0) == 1)
        index = start.clamp_min(0)[:, None, None]
        held = {
            name: x.gather(2, index.expand(-1, x.shape[1], 1, -1))[:, :, 0]
            for name, x in decisions.items()
        }
        return held | {
            "is_held": is_held[:, None],
            "rewards": (rewards * since[:, :, None]).sum(0),
            "weights": self._gamma ** (len(acting) - end)[:, None].to(rewards),
        }
