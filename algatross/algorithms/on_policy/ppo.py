"""PPO (Schulman et al. 2017) for P learners at once. None of them can affect another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from algatross.algorithms.on_policy.advantages import generalised_advantages
from algatross.algorithms.on_policy.experience import Experience
from algatross.config.learning import LearnerConfig
from algatross.errors import ConfigError
from algatross.policies.stacked import StackedPolicy, Weights

METRICS = ("policy_loss", "value_loss", "entropy", "kl")
_BETAS = (0.9, 0.999)
_OBSERVATION_MEMORY = 1e6  # samples
_RETURN_MEMORY = 20  # rollouts


@dataclass(frozen=True)
class Batch:
    """Samples: (P, ·, S), or for a recurrent actor sequences, (P, ·, T, N)."""

    inputs: Tensor
    raw_actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    targets: Tensor
    weights: Tensor
    """1 for a sample, 0 for a step that is none."""
    mask: Tensor | None
    acting: Tensor | None
    ended: Tensor | None
    first_state: Tensor | None

    def columns(self, chosen: Tensor) -> "Batch":
        def pick(x: Tensor) -> Tensor:
            return x.flatten(0, -2).index_select(1, chosen).unflatten(0, x.shape[:-1])

        return Batch(**{name: x if x is None else pick(x) for name, x in vars(self).items()})  # type: ignore[arg-type]


def check_minibatches(config: LearnerConfig, samples: int) -> None:
    """Refuse more minibatches than one learner's rollout has steps."""
    if config.minibatches > samples:
        raise ConfigError(
            f"a rollout has {samples} samples, too few for {config.minibatches} minibatches. "
            "Lower this, or raise num_envs or rollout_steps.",
            ("learner", "minibatches"),
        )


class StackedPPO:
    """Trains (P, G) `genomes` in place, each with its own Adam state, clipping and statistics."""

    def __init__(self, policy: StackedPolicy, genomes: Tensor, config: LearnerConfig) -> None:
        self.policy, self.genomes, self.config = policy, genomes, config
        self.moments = genomes.new_zeros(2, len(genomes), policy.trained_size)
        self.kl_coefs = genomes.new_full((len(genomes),), config.kl_coef)
        self.steps = 0

    def update(self, experience: Experience, seed: int) -> Tensor:
        """Learn from one rollout. Returns (4, P): the `METRICS`, averaged over the last pass."""
        config, policy = self.config, self.policy
        batch = self.prepare(experience)
        order = torch.Generator(self.genomes.device).manual_seed(seed)
        # Views into the genomes, so each gradient step reaches them.
        weights = policy.weights(self.genomes[:, : policy.trained_size]).trainable()
        leaves = weights.parts()
        for _ in range(config.sgd_epochs):
            metrics = []
            for minibatch in self.minibatches(batch, order):
                loss, measured = self.loss(weights, minibatch)
                gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
                self._step(torch.cat([each.reshape(len(each), -1) for each in gradients], 1))
                metrics.append(measured)
        means = torch.stack(metrics).mean(0)
        if config.kl_target is not None:
            kl = means[METRICS.index("kl")]
            change = (kl > 1.5 * config.kl_target).float() - (kl < config.kl_target / 1.5).float()
            self.kl_coefs = (self.kl_coefs * 2**change).clamp(1e-4, 1e4)
        # Only now, so that the update saw the inputs that the rollout saw.
        if policy.config.normalise_observations:
            seen = experience.acting.transpose(0, 1).flatten(1)[:, None].float()
            normaliser, _ = policy.normalisers(self.genomes)
            normaliser.update(experience.features.flatten(2), seen, _OBSERVATION_MEMORY)
        return means

    def prepare(self, experience: Experience) -> Batch:
        """Advantages and value targets for a rollout, with the present weights."""
        policy, steps = self.policy, len(experience.rewards)
        weights = policy.weights(self.genomes[:, : policy.trained_size])
        scaling = policy.input_scaling(self.genomes)
        _, returns = policy.normalisers(self.genomes)

        def value(inputs: Tensor, length: int) -> Tensor:  # (P, O, length·N) to (length, P, N)
            output, _ = policy.critic.stacked(weights.critic, inputs, None)
            output = output * returns.deviation() + returns.mean
            return output[:, 0].unflatten(1, (length, -1)).transpose(0, 1)

        def flat(x: Tensor) -> Tensor:  # (T, P, N) to (P, 1, T·N)
            return x.transpose(0, 1).flatten(1)[:, None]

        inputs = scaling(experience.features.flatten(2))
        values = value(inputs, steps)
        finals = value(
            scaling(torch.cat(list(experience.finals.values()), 2)), len(experience.finals)
        )
        true_next = dict(zip(experience.finals, finals, strict=True))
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
        targets, advantages, counted = (
            flat(values + advantages),
            flat(advantages),
            flat(samples).float(),
        )
        returns.update(targets, counted, _RETURN_MEMORY * counted.shape[2])
        deviation = returns.deviation()
        advantages = advantages / deviation  # The epsilon below is then the same in any unit.
        advantages = advantages - _mean(advantages, counted)[:, None, None]
        advantages = advantages / (_mean(advantages.square(), counted).sqrt()[:, None, None] + 1e-5)

        mask = None if experience.mask is None else experience.mask.flatten(2)
        raw = experience.raw_actions.flatten(2)
        log_probs, _ = policy.head.log_prob_and_entropy(
            experience.outputs.flatten(2), weights.log_std, mask, raw
        )
        targets = (targets - returns.mean) / deviation * counted
        columns = [inputs, raw, log_probs[:, None], advantages * counted, targets, counted, mask]
        if experience.first_state is None:
            return Batch(*columns, None, None, None)  # type: ignore[arg-type, call-arg]
        columns += [flat(experience.acting), flat(experience.terminated | experience.truncated)]
        sequences = [x if x is None else x.unflatten(2, (steps, -1)) for x in columns]
        return Batch(*sequences, experience.first_state)  # type: ignore[arg-type, call-arg]

    def minibatches(self, batch: Batch, order: torch.Generator) -> Iterator[Batch]:
        """Every sample once, in a fresh order that all learners share."""
        count, columns = self.config.minibatches, batch.weights.shape[-1]
        samples = batch.weights[0].numel()
        check_minibatches(self.config, samples)
        shuffled = torch.randperm(columns, generator=order, device=order.device)
        if count <= columns:
            yield from map(batch.columns, shuffled.tensor_split(count))
            return
        # Too few sequences to go round: each is run whole, and counts for a stretch of its steps.
        steps = samples // columns
        place = torch.arange(samples, device=order.device).view(columns, steps).T
        for start, stop in pairwise(samples * n // count for n in range(count + 1)):
            span = slice(start // steps, (stop - 1) // steps + 1)
            part, own = batch.columns(shuffled[span]), place[:, span]
            yield replace(part, weights=part.weights * ((own >= start) & (own < stop)))

    def ratios_and_entropy(self, weights: Weights, batch: Batch) -> tuple[Tensor, Tensor]:
        """The log of new over old probability, and the entropy: both (P, 1, S)."""
        mask = None if batch.mask is None else batch.mask.flatten(2)
        log_probs, entropy = self.policy.head.log_prob_and_entropy(
            self._outputs(weights, batch), weights.log_std, mask, batch.raw_actions.flatten(2)
        )
        return (log_probs[:, None] - batch.log_probs.flatten(2)).clamp(-20, 20), entropy[:, None]

    def loss(self, weights: Weights, batch: Batch) -> tuple[Tensor, Tensor]:
        """The sum of the learners' losses, and their (4, P) metrics."""
        config = self.config
        advantages = batch.advantages.flatten(2)
        log_ratio, entropy = self.ratios_and_entropy(weights, batch)
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - config.clip, 1 + config.clip)
        values, _ = self.policy.critic.stacked(weights.critic, batch.inputs.flatten(2), None)
        terms = [
            -torch.minimum(ratio * advantages, clipped * advantages),
            0.5 * (values - batch.targets.flatten(2)).square(),
            entropy,
            ratio - 1 - log_ratio,
        ]
        means = _mean(torch.stack(terms), batch.weights.flatten(2))
        policy_loss, value_loss, entropy, kl = means
        total = policy_loss + value_loss - config.entropy_coef * entropy + self.kl_coefs * kl
        return total.sum(), means.detach()

    def _outputs(self, weights: Weights, batch: Batch) -> Tensor:
        actor, state = self.policy.actor, batch.first_state
        if state is None or batch.acting is None or batch.ended is None:
            return actor.stacked(weights.actor, batch.inputs, None)[0]
        outputs = []
        for t, inputs in enumerate(batch.inputs.unbind(2)):
            output, advanced = actor.stacked(weights.actor, inputs, state)
            assert advanced is not None
            state = advanced.where(batch.acting[:, :, t], state).masked_fill(
                batch.ended[:, :, t], 0
            )
            outputs.append(output)
        return torch.cat(outputs, 2)

    def _step(self, gradient: Tensor) -> None:
        """Clip each actor's and each critic's gradient, then take an Adam step."""
        for part in gradient.tensor_split([self.policy.actor_size], 1):
            norm = torch.linalg.vector_norm(part, dim=1, keepdim=True)
            part.mul_((self.config.max_grad_norm / (norm + 1e-6)).clamp_max_(1))
        self.steps += 1
        first, second = self.moments
        first.lerp_(gradient, 1 - _BETAS[0])
        second.mul_(_BETAS[1]).addcmul_(gradient, gradient, value=1 - _BETAS[1])
        bias, root_bias = 1 - _BETAS[0] ** self.steps, (1 - _BETAS[1] ** self.steps) ** 0.5
        self.genomes[:, : self.policy.trained_size].addcdiv_(
            first, second.sqrt().add_(1e-5 * root_bias), value=-self.config.lr * root_bias / bias
        )


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    """(..., P, 1, S) to (..., P), over the samples."""
    return (values * weights).sum((-2, -1)) / weights.sum((-2, -1)).clamp_min(1)
