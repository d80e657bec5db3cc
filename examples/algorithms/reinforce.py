"""A new algorithm: REINFORCE (Williams 1992), with the mean return as its baseline.

algatross train examples/algorithms/reinforce.yml
"""

from collections.abc import Collection, Mapping

import torch
from torch import Tensor

import algatross
from algatross import learning


class Reinforce(algatross.Learner):
    """Trains a single team, an island's candidates, or the weights of a sweep, all at once."""

    recurrent = False
    settings = ("lr", "gamma", "max_grad_norm")

    def __init__(self, *given: object) -> None:
        super().__init__(*given)
        self.optimisers = {
            name: learning.StackedAdam(
                self.genomes[name][:, : policy.trained_size], self.config.max_grad_norm
            )
            for name, policy in self.policies.items()
        }

    def update(
        self,
        rollout: learning.Rollout,
        rewards: Tensor,
        env_steps: int,
        seed: int,
        frozen: Collection[str],
    ) -> dict[str, dict[str, Tensor]]:
        metrics = {}
        for name, policy in self.policies.items():
            if name in frozen:
                continue
            genomes = self.genomes[name]
            seen = learning.take_experience(self.controllers[name], rollout, rewards)
            # With values of 0 and λ = 1, advantages are the discounted returns.
            none = torch.zeros_like(seen.rewards)
            ends = (seen.acting, seen.terminated, seen.truncated, seen.acting_next)
            returns, counted = learning.generalised_advantages(
                seen.rewards, none, none, *ends, gamma=self.config.gamma, lam=1
            )
            returns, counted = learning.flat(returns), learning.flat(counted).float()
            advantages = returns - learning.mean_over(returns, counted)[:, None, None]

            weights = policy.weights(genomes[:, : policy.trained_size]).trainable()
            features = seen.features.flatten(2)
            outputs, _ = policy.actor.stacked(
                weights.actor, policy.input_scaling(genomes)(features), None
            )
            mask = None if seen.mask is None else seen.mask.flatten(2)
            log_probs, _ = policy.head.log_prob_and_entropy(
                outputs, weights.log_std, mask, seen.raw_actions.flatten(2)
            )
            loss = -learning.mean_over(log_probs[:, None] * advantages, counted)
            gradients = torch.autograd.grad(loss.sum(), weights.parts(), materialize_grads=True)
            self.optimisers[name].step(gradients, [self.config.lr])
            policy.observe(genomes, features, counted)
            metrics[name] = {"policy_loss": loss.detach()}
        return metrics

    def state(self) -> dict[str, Tensor]:
        return {k: x for name, each in self.optimisers.items() for k, x in each.state(name).items()}

    def load_state(self, state: Mapping[str, Tensor]) -> None:
        for name, optimiser in self.optimisers.items():
            optimiser.load_state(name, state)
