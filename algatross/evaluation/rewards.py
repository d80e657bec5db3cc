"""Turns objectives into rewards for each step, so that learners train on what is scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.core.rollout import Rollout
from algatross.evaluation.functions import apply_function
from algatross.evaluation.objectives import list_utilities, reduce
from algatross.evaluation.validation import ObjectiveSpec


@dataclass(frozen=True)
class Payments:
    """What M objectives pay in T steps of B worlds, each of which has A agents."""

    rewards: Tensor
    """The (T, M, A, B) rewards, in the objectives' own units and signs."""
    scores: Tensor
    """The (M, N) scores of the N episodes that ended, in the order of `rollout.done.nonzero()`."""


class ObjectiveRewards:
    """Follows the episodes of a batch of worlds from their start, and pays each objective.

    An objective that is a sum over time and agents pays its utility in each step. Any other pays
    the whole team the change in its value so far, as potential-based shaping does (Ng et al. 1999).
    A learner's discounted return is then the episode's discounted score, less a baseline.

    Args:
        objectives: The M objectives.
        gammas: The discount with which a learner values each of them.
        own_rewards: Whether an agent that a sum measures is paid its own utility, rather than the
            mean over the measured agents.
        length: The length of every episode, or None if lengths differ.
    """

    def __init__(
        self,
        objectives: Sequence[ObjectiveSpec],
        gammas: Sequence[float],
        own_rewards: bool,
        length: int | None,
    ) -> None:
        self.utilities = list_utilities(objectives)
        """The utilities that a rollout must record first, in this order."""
        self._own_rewards, self._length = own_rewards, length
        self._objectives = [
            (each, gamma, _RunningValue(each), [*map(self.utilities.index, each.utilities)])
            for each, gamma in zip(objectives, gammas, strict=True)
        ]
        self._ages: Tensor | int = 0

    def __call__(self, rollout: Rollout, shaped: Tensor | None = None) -> Payments:
        """Return the payments of the next rollout. Sums pay any (T, U, A, B) `shaped` utilities."""
        shaped = rollout.utilities if shaped is None else shaped
        done, rewards, scores = rollout.done, [], []
        counts = sum_within_episodes(torch.ones_like(done), done, self._ages)
        ages, self._ages = counts - 1, counts[-1] * ~done[-1]
        for objective, gamma, running, columns in self._objectives:
            utilities = rollout.utilities[:, columns]
            before, after = running.advance(utilities, rollout, ages)
            scores.append(running.score_episodes(after, done))
            if is_additive(objective, self._length):
                rewards.append(
                    self._pay_utility(objective, gamma, shaped[:, columns[0]], ages, rollout.chosen)
                )
            else:
                change = after.where(done, gamma * after) - before
                rewards.append(change[:, None].expand_as(rollout.acting))
        return Payments(torch.stack(rewards, 1), torch.stack(scores))

    def _pay_utility(
        self,
        objective: ObjectiveSpec,
        gamma: float,
        values: Tensor,
        ages: Tensor,
        chosen: Tensor | None,
    ) -> Tensor:
        agents = list(objective.positions)
        count: Tensor | int = len(agents)
        paid = values[:, agents].mean(1, keepdim=True)
        if chosen is not None:
            count = chosen[agents].sum(0).clamp_min(1)
            paid = (values * chosen)[:, agents].sum(1, keepdim=True) / count
        paid = paid.expand_as(values)
        if self._own_rewards:
            paid = paid.clone()
            paid[:, agents] = values[:, agents]
        if objective.discount is not None and objective.discount < gamma:
            paid = paid * ((objective.discount / gamma) ** ages)[:, None].float()
        scale = count if objective.agents == "sum" else 1
        return paid * (scale if objective.time == "sum" else scale / (self._length or 1))


def is_additive(objective: ObjectiveSpec, length: int | None) -> bool:
    """Return whether an objective is a sum of its utility, given the episodes' length if fixed."""
    over_time = objective.time == "sum" or (objective.time == "mean" and length is not None)
    over_agents = objective.agents in ("mean", "sum") or len(objective.positions) == 1
    return over_time and over_agents and not objective.inputs


class _RunningValue:
    """Measures an objective on the part of each world's episode that has been played so far."""

    def __init__(self, objective: ObjectiveSpec) -> None:
        self._objective = objective
        self._totals: Tensor | int = 0
        self._counts: Tensor | int = 0
        self._value: Tensor | None = None
        self._has_value: Tensor | None = None
        self._sum: Tensor | float = 0.0
        self._episodes: Tensor | int = 0

    def advance(self, utilities: Tensor, rollout: Rollout, ages: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (T, B) value before and after each step, given (T, U, A, B) `utilities`.

        A registered function is called only on whole episodes, so its value is 0 until then.
        """
        objective, done, agents = self._objective, rollout.done, list(self._objective.positions)
        values, present = utilities[:, :, agents], rollout.present[:, None, agents]
        ends = done[:, None, None]
        counts = sum_within_episodes(present, ends, self._counts)
        if objective.discount is not None:
            values = values * (objective.discount**ages)[:, None, None]
        if objective.time in ("sum", "mean"):
            counted = values if objective.time == "sum" else values * present
            totals = sum_within_episodes(counted, ends, self._totals)
        else:
            totals = self._follow(values, present, counts, ends)
        self._totals, self._counts = totals[-1] * ~ends[-1], counts[-1] * ~ends[-1]
        if objective.time == "mean":
            totals = totals / counts.clamp_min(1)
        took_part = (counts > 0).expand_as(totals)
        team = reduce(totals.movedim(2, 0), took_part.movedim(2, 0), objective.agents).float()
        after, self._has_value = team[:, 0], took_part[:, 0].any(1)
        if rollout.chosen is not None:  # A team that has none of the agents scores 0.
            self._has_value = self._has_value | ~rollout.chosen[agents].any(0)
        if objective.inputs:
            after = torch.zeros_like(after)
            after[done] = apply_function(objective.utility, objective.inputs, team.mT[done].T)
        carried = after * ~done
        first = torch.zeros_like(after[:1]) if self._value is None else self._value
        self._value = carried[-1:]
        return torch.cat([first, carried[:-1]]), after

    def score_episodes(self, after: Tensor, done: Tensor) -> Tensor:
        """Return the scores of the episodes that have just ended, given the values `after`.

        One that has no value, because none of the agents took part, is given the mean so far.
        """
        assert self._has_value is not None
        if self._objective.time == "sum":
            return after[done]
        scores, has_value = after[done], self._has_value[done]
        self._sum = self._sum + (scores * has_value).sum()
        self._episodes = has_value.sum() + self._episodes
        return scores.where(has_value, self._sum / self._episodes.clamp_min(1))

    def _follow(self, values: Tensor, present: Tensor, counts: Tensor, ends: Tensor) -> Tensor:
        """Return each agent's last, least or greatest value so far."""
        combine = {"last": lambda _, new: new, "min": torch.minimum, "max": torch.maximum}
        total, totals = torch.zeros_like(values[0]) + self._totals, []
        for t, value in enumerate(values):
            new = combine[self._objective.time](total, value).where(counts[t] > 1, value)
            totals.append(new.where(present[t], total))
            total = totals[-1] * ~ends[t]
        return torch.stack(totals)


def sum_within_episodes(values: Tensor, ends: Tensor, carried: Tensor | int) -> Tensor:
    """Return running sums along the first axis, which start again after each step in `ends`."""
    sums = values.double().cumsum(0) + carried
    steps = torch.arange(1, len(sums) + 1, device=sums.device).view(-1, *[1] * (sums.ndim - 1))
    starts = torch.cat([torch.zeros_like(ends[:1]), ends[:-1]]) * (steps - 1)
    padded = torch.cat([torch.zeros_like(sums[:1]), sums])
    return sums - padded.gather(0, starts.cummax(0).values.expand_as(sums))
