"""HASAC (Liu et al. 2024)."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor

from algatross.algorithms.learners.assignment import Assignment
from algatross.algorithms.learners.off_policy.actor_critic import ActionValueFunction, ActorCritic
from algatross.algorithms.learners.off_policy.actors import AgentView
from algatross.algorithms.learners.off_policy.encoding import ActionEncoding
from algatross.algorithms.learners.off_policy.learner import SETTINGS, AgentMetrics, mean_where
from algatross.algorithms.learners.off_policy.replay import ReplayBatch, ReplayObservation
from algatross.core.spec import EnvSpec
from algatross.policies.off_policy_heads import SquashedHead
from algatross.policies.stacked import Weights

# With up to this many options, the critic evaluates each one. With more, its gradient is used.
_ENUMERATED = 32
_LOG_FACTOR_RANGE = 20.0


class HASAC(ActorCritic):
    """Stochastic actors that update one after another, to maximise value plus α times entropy."""

    head = "squashed"
    twins = critics_per_actor = 2
    settings = (
        *SETTINGS,
        *("temperature", "temperature_lr", "target_entropy", "target_entropy_share"),
    )

    def __init__(
        self, assignment: Assignment, spec: EnvSpec, device: torch.device, population: int = 1
    ) -> None:
        super().__init__(assignment, spec, device, population)
        positions = range(len(assignment.agents))
        self._encodings = [ActionEncoding(spec.action_codecs[a], device) for a in assignment.agents]
        self._log_factors = torch.zeros(len(positions), 1, device=device)
        """Each agent's α, as the log of its ratio to `temperature`."""
        teams = [next(team for team in self.teams if position in team) for position in positions]
        self._same_team = torch.tensor(
            [[float(p in t) for p in positions] for t in teams], device=device
        )
        self._entropies, self._entropy_gaps = torch.zeros(2, len(positions), device=device)

    def temperatures(self) -> Tensor:
        """Return the (L, 1) entropy weights α of the agents."""
        return self.config.temperature * self._log_factors.exp()

    def train(self, batch: ReplayBatch, order: Sequence[int]) -> AgentMetrics:
        self._entropies, self._entropy_gaps = map(torch.zeros_like, [self._entropies] * 2)
        metrics = super().train(batch, order)
        rate = self.config.temperature_lr * self.rates.share
        self._log_factors.add_(self._entropy_gaps.clamp(-1, 1)[:, None], alpha=rate)
        self._log_factors.clamp_(-_LOG_FACTOR_RANGE, _LOG_FACTOR_RANGE)
        return metrics | {"entropy": self._entropies, "temperature": self.temperatures()[:, 0]}

    def act(self, view: AgentView, weights: Weights) -> Tensor:
        return self._sample(view, weights)[0] * view.acting

    def next_values(self, observations: ReplayObservation) -> Tensor:
        def with_entropy(view: AgentView, weights: Weights) -> Tensor:
            action, entropy, _ = self._sample(view, weights)
            return torch.cat([action, entropy[:, None]], 1) * view.acting

        drawn = self.actors.apply(with_entropy, self.actors.views(observations))
        bonus = self._same_team @ (
            self.temperatures() * torch.stack([sample[-1] for sample in drawn])
        )
        return self.target_values(observations, [sample[:-1] for sample in drawn]) + bonus

    def actor_losses(
        self, view: AgentView, weights: Weights, q_value: ActionValueFunction
    ) -> Tensor:
        (position,), options = view.positions, view.policy.head.mask_size
        encoding, exact = self._encodings[position], 0 < options <= _ENUMERATED
        (action,), (entropy,), probs = self._sample(view, weights, relaxed=not exact)
        value = q_value(action) if encoding.continuous or not exact else 0
        if exact and probs is not None:
            value = value + (probs[0] * q_value(encoding.alternatives(action.detach()))).sum(0)

        target = self.config.target_entropy * encoding.continuous + torch.zeros_like(entropy)
        for allowed in view.mask[0].split(list(encoding.choices)) if options else ():
            target += self.config.target_entropy_share * allowed.sum(0).clamp_min(1).log()
        both = torch.stack([entropy.detach(), target - entropy.detach()])
        self._entropies[position], self._entropy_gaps[position] = mean_where(both, view.acting[0])
        return -value - self.temperatures()[position] / self.scale.deviations()[position] * entropy

    def state(self) -> dict[str, Tensor]:
        return super().state() | {"temperatures": self._log_factors}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        super().load_state(state)
        self._log_factors.copy_(state["temperatures"])

    def _sample(
        self, view: AgentView, weights: Weights, relaxed: bool = False
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Sample (K, size, N) actions. Also return (K, N) entropy and (K, M, N) probabilities.

        The entropy is exact for discrete choices, and estimated from the sample for continuous
        entries. The probabilities are None if there are no choices. If `relaxed`, a choice has the
        gradient of a Gumbel-softmax (Jang et al. 2017).
        """
        head, outputs = cast(SquashedHead, view.policy.head), view.outputs(weights)
        parts, entropy, probs = [], outputs.new_zeros(()), None
        if head.continuous:
            noise = self.sample_noise_like(outputs[:, : head.continuous])
            numbers, log_density = head.squashed(outputs, weights.log_std, noise)
            parts, entropy = [numbers], -log_density
        if head.mask_size:
            encoding = self._encodings[view.positions[0]]
            logs = head.logits(outputs, view.mask).log_softmax(2)
            uniform = torch.rand(logs.shape, generator=self.noise, device=self.device)
            scores = logs - uniform.clamp_min_(1e-20).log_().neg_().log_()
            chosen = torch.zeros_like(uniform).scatter_(2, scores.max(2, True).indices, 1)
            if relaxed:
                soft = scores.softmax(2)
                chosen = chosen + (soft - soft.detach())
            padded = logs.exp()
            parts.append(encoding.remove_padding(chosen))
            entropy, probs = entropy - (padded * logs).sum((1, 2)), encoding.remove_padding(padded)
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1), entropy, probs
