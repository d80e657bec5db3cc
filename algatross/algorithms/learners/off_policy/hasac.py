"""HASAC (Liu et al. 2024)."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.off_policy.actor_critic import ActorCritic, ArchiveEvaluator
from algatross.algorithms.learners.off_policy.actors import View
from algatross.algorithms.learners.off_policy.learner import SETTINGS, Measured, mean_where
from algatross.algorithms.learners.off_policy.replay import Batch, Moment
from algatross.core.spec import EnvSpec
from algatross.policies.off_policy_heads import SquashedHead
from algatross.policies.stacked import Weights

# Up to this many options, the critic values every one. Beyond, its slope stands in for that.
_ENUMERATED = 32
_LOG_FACTOR_RANGE = 20.0


class HASAC(ActorCritic):
    """Stochastic actors that update one after another, each for value plus α times entropy."""

    head = "squashed"
    twins = judges = 2
    settings = (
        *SETTINGS,
        *("temperature", "temperature_lr", "target_entropy", "target_entropy_share"),
    )

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        places = range(len(assignment.agents))
        self._log_factors = torch.zeros(len(places), 1, device=device)
        """Each agent's α, as the log of its ratio to `temperature`."""
        mates = [next(team for team in self.teams if place in team) for place in places]
        self._mates = torch.tensor([[float(p in t) for p in places] for t in mates], device=device)
        self._entropies, self._shortfalls = torch.zeros(2, len(places), device=device)

    def temperatures(self) -> Tensor:
        """(L, 1)"""
        return self.config.temperature * self._log_factors.exp()

    def train(self, batch: Batch, order: Sequence[int]) -> Measured:
        self._entropies, self._shortfalls = map(torch.zeros_like, [self._entropies] * 2)
        measured = super().train(batch, order)
        rate = self.config.temperature_lr * self.rates.share
        self._log_factors.add_(self._shortfalls.clamp(-1, 1)[:, None], alpha=rate)
        self._log_factors.clamp_(-_LOG_FACTOR_RANGE, _LOG_FACTOR_RANGE)
        return measured | {"entropy": self._entropies, "temperature": self.temperatures()[:, 0]}

    def act(self, view: View, weights: Weights) -> Tensor:
        return self._sample(view, weights)[0] * view.acting

    def later_values(self, moment: Moment) -> Tensor:
        def with_entropy(view: View, weights: Weights) -> Tensor:
            action, entropy, _ = self._sample(view, weights)
            return torch.cat([action, entropy[:, None]], 1) * view.acting

        drawn = self.actors.each(with_entropy, self.actors.views(moment))
        bonus = self._mates @ (self.temperatures() * torch.stack([each[-1] for each in drawn]))
        return self.target_values(moment, [each[:-1] for each in drawn]) + bonus

    def actor_losses(self, view: View, weights: Weights, judge: ArchiveEvaluator) -> Tensor:
        (place,), options = view.places, view.policy.head.mask_size
        encoding, exact = self.buffer.encodings[place], 0 < options <= _ENUMERATED
        (action,), (entropy,), chances = self._sample(view, weights, relaxed=not exact)
        value = judge(action) if encoding.continuous or not exact else 0
        if exact and chances is not None:
            value = value + (chances[0] * judge(encoding.alternatives(action.detach()))).sum(0)

        target = self.config.target_entropy * encoding.continuous + torch.zeros_like(entropy)
        for allowed in view.mask[0].split(list(encoding.choices)) if options else ():
            target += self.config.target_entropy_share * allowed.sum(0).clamp_min(1).log()
        both = torch.stack([entropy.detach(), target - entropy.detach()])
        self._entropies[place], self._shortfalls[place] = mean_where(both, view.acting[0])
        return -value - self.temperatures()[place] / self.scale.deviations()[place] * entropy

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"temperatures": self._log_factors}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        super().load_state(state)
        self._log_factors.copy_(state["temperatures"])

    def _sample(
        self, view: View, weights: Weights, relaxed: bool = False
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """(K, size, N) actions, their (K, N) entropy, and the (K, M, N) chances of any options.

        Entropy is exact for choices and sampled for numbers. If `relaxed`, a choice has the
        gradient of a Gumbel-softmax (Jang et al. 2017).
        """
        head, outputs = cast(SquashedHead, view.policy.head), view.outputs(weights)
        parts, entropy, chances = [], outputs.new_zeros(()), None
        if head.continuous:
            noise = self.normal(outputs[:, : head.continuous])
            numbers, log_density = head.squashed(outputs, weights.log_std, noise)
            parts, entropy = [numbers], -log_density
        if head.mask_size:
            encoding = self.buffer.encodings[view.places[0]]
            logs = head.logits(outputs, view.mask).log_softmax(2)
            uniform = torch.rand(logs.shape, generator=self.noise, device=self.device)
            scores = logs - uniform.clamp_min_(1e-20).log_().neg_().log_()
            chosen = torch.zeros_like(uniform).scatter_(2, scores.max(2, True).indices, 1)
            if relaxed:
                soft = scores.softmax(2)
                chosen = chosen + (soft - soft.detach())
            padded = logs.exp()
            parts.append(encoding.unpadded(chosen))
            entropy, chances = entropy - (padded * logs).sum((1, 2)), encoding.unpadded(padded)
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1), entropy, chances
