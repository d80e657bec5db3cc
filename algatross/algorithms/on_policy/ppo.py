"""PPO (Schulman et al. 2017) for P learners at once. None of them can affect another."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from algatross.algorithms.adam import StackedAdam
from algatross.algorithms.on_policy import compiled
from algatross.algorithms.on_policy.advantages import generalised_advantages
from algatross.algorithms.on_policy.batches import Batch, Shuffles, flat, mean_over
from algatross.algorithms.on_policy.experience import Experience
from algatross.config.learning import LearnerConfig
from algatross.policies.compiled import values_of
from algatross.policies.stacked import StackedPolicy, Weights

METRICS = ("policy_loss", "value_loss", "entropy", "kl")
_RETURN_MEMORY = 20  # rollouts


@dataclass(frozen=True)
class Estimate:
    """What a critic makes of a rollout. Each is (P, 1, T·N), and 0 where there is no sample."""

    advantages: Tensor
    """Standardised."""
    targets: Tensor
    """In the critic's own units."""
    weights: Tensor


class StackedPPO:
    """Trains (P, G) `genomes` in place, each with its own Adam state, clipping and statistics.

    Genomes may hold an actor alone, or a critic alone. Only what they hold is trained.
    """

    clips = True

    def __init__(self, policy: StackedPolicy, genomes: Tensor, config: LearnerConfig) -> None:
        self.policy, self.genomes, self.config = policy, genomes, config
        trained = genomes[:, : policy.trained_size]
        self.adam = StackedAdam(trained, config.max_grad_norm, [policy.actor_size])
        self.kl_coefs = genomes.new_full((len(genomes),), config.kl_coef)
        self.rates = config.rates_at(0)

    def update(self, experience: Experience, seed: int) -> Tensor:
        """Learn from one rollout. Returns (4, P): the `METRICS`, averaged over the last pass."""
        metrics = self.train(self.prepare(experience), seed)
        self.observe(experience)
        return metrics

    def train(self, batch: Batch, seed: int) -> Tensor:
        config, shuffles = self.config, Shuffles.of(batch, self.config, seed)
        if compiled.suits(self):
            means = compiled.descend(self, batch, shuffles)
        else:
            means = self.descend(batch, shuffles)
        if config.kl_target is not None:
            kl = means[METRICS.index("kl")]
            change = (kl > 1.5 * config.kl_target).float() - (kl < config.kl_target / 1.5).float()
            self.kl_coefs = (self.kl_coefs * 2**change).clamp(1e-4, 1e4)
        return means

    def descend(self, batch: Batch, shuffles: Shuffles) -> Tensor:
        """Take every gradient step, by autograd. Returns the last pass's (4, P) mean metrics."""
        # Views into the genomes, so each gradient step reaches them.
        weights = self.policy.weights(self.genomes[:, : self.policy.trained_size]).trainable()
        leaves = weights.parts()
        for number in range(self.config.sgd_epochs):
            metrics = []
            for minibatch in shuffles.minibatches(batch, number):
                loss, measured = self.loss(weights, minibatch)
                gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
                self.adam.step(gradients, (self.rates.actor, self.rates.critic))
                metrics.append(measured)
        return torch.stack(metrics).mean(0)

    def observe(self, experience: Experience) -> None:
        """Update the observation normaliser: after training, which needs the rollout's inputs."""
        seen = flat(experience.acting).float()
        self.policy.observe(self.genomes, experience.features.flatten(2), seen)

    def prepare(self, experience: Experience, estimate: Estimate | None = None) -> Batch:
        """A rollout as samples, with another critic's `estimate` or else the genomes' own."""
        policy, steps = self.policy, len(experience.rewards)
        inputs = policy.input_scaling(self.genomes)(experience.features.flatten(2))
        estimate = estimate or self._estimate(experience, inputs)
        columns = {"inputs": inputs, **vars(estimate)}
        if experience.raw_actions is not None and experience.outputs is not None:
            mask = None if experience.mask is None else experience.mask.flatten(2)
            raw = experience.raw_actions.flatten(2)
            log_std = policy.weights(self.genomes[:, : policy.trained_size]).log_std
            log_probs, _ = policy.head.log_prob_and_entropy(
                experience.outputs.flatten(2), log_std, mask, raw
            )
            columns |= {"raw_actions": raw, "log_probs": log_probs[:, None]}
            columns |= {} if mask is None else {"mask": mask}
        if experience.first_state is None:
            return Batch(**columns)
        ended = experience.terminated | experience.truncated
        columns |= {"acting": flat(experience.acting), "ended": flat(ended)}
        sequences = {name: x.unflatten(2, (steps, -1)) for name, x in columns.items()}
        return Batch(**sequences, first_state=experience.first_state)

    def ratios_and_entropy(self, weights: Weights, batch: Batch) -> tuple[Tensor, Tensor]:
        """The log of new over old probability, and the entropy: both (P, 1, S)."""
        assert batch.raw_actions is not None
        assert batch.log_probs is not None
        log_probs, entropy = self.policy.head.log_prob_and_entropy(
            self.outputs(weights, batch),
            weights.log_std,
            batch.flat_mask,
            batch.raw_actions.flatten(2),
        )
        return (log_probs[:, None] - batch.log_probs.flatten(2)).clamp(-20, 20), entropy[:, None]

    def loss(self, weights: Weights, batch: Batch) -> tuple[Tensor, Tensor]:
        """The sum of the learners' losses, and their (4, P) metrics."""
        config, counted = self.config, batch.weights.flatten(2)
        surrogate = errors = entropy = kl = torch.zeros_like(counted)
        if weights.actor:
            advantages = batch.advantages.flatten(2)
            log_ratio, entropy = self.ratios_and_entropy(weights, batch)
            ratio = log_ratio.exp()
            surrogate, kl = ratio * advantages, ratio - 1 - log_ratio
            if self.clips:
                clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
                surrogate = torch.minimum(surrogate, clipped * advantages)
        if weights.critic:
            values, _ = self.policy.critic.stacked(weights.critic, batch.inputs.flatten(2), None)
            errors = 0.5 * (values - batch.targets.flatten(2)).square()
        means = mean_over(torch.stack([-surrogate, errors, entropy, kl]), counted)
        policy_loss, value_loss, entropy, kl = means
        total = policy_loss + value_loss - self.rates.entropy * entropy + self.kl_coefs * kl
        return total.sum(), means.detach()

    def outputs(self, weights: Weights, batch: Batch) -> Tensor:
        """The actor's, (P, ·, S)."""
        actor, state = self.policy.actor, batch.first_state
        if state is None or batch.acting is None or batch.ended is None:
            return actor.stacked(weights.actor, batch.inputs, None)[0]
        outputs = []
        for t, inputs in enumerate(batch.inputs.unbind(2)):
            output, advanced = actor.stacked(weights.actor, inputs, state)
            assert advanced is not None
            state = advanced.where(batch.acting[:, :, t], state)
            state = state.masked_fill(batch.ended[:, :, t], 0)
            outputs.append(output)
        return torch.cat(outputs, 2)

    def state(self, name: str) -> dict[str, Tensor]:
        return {**self.adam.state(name), f"{name}.kl_coefs": self.kl_coefs}

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        self.adam.load_state(name, state)
        if self.config.kl_target is not None:
            self.kl_coefs.copy_(state[f"{name}.kl_coefs"])

    def _estimate(self, experience: Experience, inputs: Tensor) -> Estimate:
        policy, steps = self.policy, len(experience.rewards)
        _, returns = policy.normalisers(self.genomes)

        def value(inputs: Tensor, length: int) -> Tensor:  # (P, O, length·N) to (length, P, N)
            output = values_of(policy, self.genomes, inputs) * returns.deviation() + returns.mean
            return output[:, 0].unflatten(1, (length, -1)).transpose(0, 1)

        values = value(inputs, steps)
        last = policy.input_scaling(self.genomes)(torch.cat(list(experience.finals.values()), 2))
        true_next = dict(zip(experience.finals, value(last, len(experience.finals)), strict=True))
        next_values = [true_next[t] if t in true_next else values[t + 1] for t in range(steps)]
        advantages, samples = generalised_advantages(
            experience.rewards,
            values,
            torch.stack(next_values),
            experience.acting,
            experience.terminated,
            experience.truncated,
            experience.acting_next,
            gamma=self.config.gamma,
            lam=self.config.gae_lambda,
        )
        targets, counted = flat(values + advantages), flat(samples).float()
        returns.update(targets, counted, _RETURN_MEMORY * counted.shape[2])
        deviation = returns.deviation()
        advantages = flat(advantages) / deviation  # The epsilon below is then the same in any unit.
        advantages = advantages - mean_over(advantages, counted)[:, None, None]
        spread = mean_over(advantages.square(), counted).sqrt()[:, None, None] + 1e-5
        targets = (targets - returns.mean) / deviation
        return Estimate(advantages / spread * counted, targets * counted, counted)


class StackedA2C(StackedPPO):
    """The same loss without the clip."""

    clips = False
