"""PPO (Schulman et al. 2017) for P learners at once. None of them can affect another."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import StackedAdam, concatenate_flat
from algatross.algorithms.learners.on_policy import cpu_kernel, gpu_kernel
from algatross.algorithms.learners.on_policy.advantages import generalised_advantages
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, Shuffles, flat, mean_over
from algatross.algorithms.learners.on_policy.experience import Experience
from algatross.backends.cuda.graphs import GRAPHS
from algatross.backends.cuda.numerics import check_precision, products_in
from algatross.config.learning import LearnerConfig
from algatross.policies.cpu_kernel import compute_values
from algatross.policies.gpu_kernel import compute_outputs
from algatross.policies.networks import Network
from algatross.policies.packed import PackedInputs
from algatross.policies.recurrence import unroll
from algatross.policies.stacked import StackedPolicy, Weights

METRICS = ("policy_loss", "value_loss", "entropy", "kl")
_RETURN_MEMORY = 20  # rollouts


@dataclass(frozen=True)
class AdvantageEstimate:
    """A critic's advantages and value targets. Each is (P, 1, T·N), and 0 outside the samples."""

    advantages: Tensor
    """The advantages, standardised for each learner."""
    targets: Tensor
    """The value targets, in the critic's normalised units."""
    weights: Tensor
    """1 for a step that is a sample."""


class StackedPPO:
    """Trains (P, G) `genomes` in place, each with its own Adam state, clipping and statistics.

    A genome may hold an actor, a critic or both, and only what it holds is trained. `update` calls
    `prepare`, `train` and `observe` in turn. A learner with a centralised critic calls them itself.
    """

    clips = True
    uncaptured = ("rates",)

    def __init__(self, policy: StackedPolicy, genomes: Tensor, config: LearnerConfig) -> None:
        check_precision(config.precision, genomes.device)
        self.policy, self.genomes, self.config = policy, genomes, config
        trained = genomes[:, : policy.trained_size]
        self.adam = StackedAdam(trained, config.max_grad_norm, [policy.actor_size])
        self.kl_coefs = genomes.new_full((len(genomes),), config.kl_coef)
        self.rates = config.rates_at(0)

    @property
    def precision(self) -> str:
        """The precision of the matrix products in a gradient step."""
        return self.config.precision

    def update(self, experience: Experience, seed: int) -> Tensor:
        """Learn from one rollout, and return the (4, P) `METRICS`, averaged over the last pass."""
        metrics = self.train(self.prepare(experience), seed)
        self.observe(experience)
        return metrics

    def train(self, batch: RolloutBatch, seed: int) -> Tensor:
        """Take the gradient steps on a batch, adapt the KL penalty, and return (4, P) metrics."""
        return self.start_training(batch, seed, in_background=False)()

    def start_training(
        self, batch: RolloutBatch, seed: int, in_background: bool = True
    ) -> Callable[[], Tensor]:
        """Begin `train`, on helpers if there are any. Call the result before using the weights."""
        shuffles = Shuffles.draw(batch, self.config, seed)
        if cpu_kernel.supports(self):
            finish = cpu_kernel.start_descent(self, batch, shuffles, in_background)
            return lambda: self._adapt_penalty(finish())
        return partial(self._adapt_penalty, self.descend(batch, shuffles))

    def _adapt_penalty(self, means: Tensor) -> Tensor:
        config = self.config
        if config.kl_target is not None:
            kl = means[METRICS.index("kl")]
            change = (kl > 1.5 * config.kl_target).float() - (kl < config.kl_target / 1.5).float()
            self.kl_coefs = (self.kl_coefs * 2**change).clamp(1e-4, 1e4)
        return means

    def descend(self, batch: RolloutBatch, shuffles: Shuffles) -> Tensor:
        """Take every gradient step, and return the (4, P) mean metrics of the last pass."""
        rates, device = (self.rates.actor, self.rates.critic), self.genomes.device
        rows = [
            [self.rates.entropy, *self.adam.count_step(rates)]
            for _ in range(len(shuffles.orders) * shuffles.count)
        ]
        schedule = torch.tensor(rows, dtype=self.genomes.dtype).to(device, non_blocking=True)
        return GRAPHS.call(device, self._descend, batch, shuffles, schedule)

    def observe(self, experience: Experience) -> None:
        """Update the observation normaliser. Call it after training, which needs the old one."""
        GRAPHS.call(self.genomes.device, self._observe, experience.features, experience.acting)

    def prepare(
        self,
        experience: Experience,
        estimate: AdvantageEstimate | None = None,
        inputs: Tensor | None = None,
    ) -> RolloutBatch:
        """Turn experience into samples, using `estimate` or else the genomes' own critics.

        `inputs` is the result of `scale`, if that is at hand.
        """
        return GRAPHS.call(self.genomes.device, self._prepare, experience, estimate, inputs)

    def scale(self, experience: Experience) -> Tensor:
        """Return the networks' (P, O, S) inputs, which do not depend on the trained weights."""
        return self._scale(experience.features.flatten(2))

    def gradients(
        self, batch: RolloutBatch, shuffles: Shuffles, pass_index: int, entropy_coef: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield autograd's (P, n) gradient and the (4, P) metrics of each minibatch in a pass."""
        # Views into the genomes, so each gradient step reaches them.
        weights = self.policy.weights(self.genomes[:, : self.policy.trained_size]).trainable()
        for minibatch in shuffles.minibatches(batch, pass_index):
            loss, metrics = self.loss(weights, minibatch, entropy_coef)
            parts = torch.autograd.grad(loss, weights.parts(), materialize_grads=True)
            yield concatenate_flat(parts), metrics

    def ratios_and_entropy(self, weights: Weights, batch: RolloutBatch) -> tuple[Tensor, Tensor]:
        """Return the log of the ratio of new to old probability, and the entropy, as (P, 1, S)."""
        assert batch.raw_actions is not None
        assert batch.log_probs is not None
        with products_in(self.precision, batch.inputs.device):
            outputs = self.outputs(weights, batch)
        log_probs, entropy = self.policy.head.log_prob_and_entropy(
            outputs.to(batch.advantages.dtype),
            weights.log_std,
            batch.flat_mask,
            batch.raw_actions.flatten(2),
        )
        return (log_probs[:, None] - batch.log_probs.flatten(2)).clamp(-20, 20), entropy[:, None]

    def loss(
        self, weights: Weights, batch: RolloutBatch, entropy_coef: Tensor | float
    ) -> tuple[Tensor, Tensor]:
        """Return the sum of the learners' losses, and their (4, P) metrics."""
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
            with products_in(self.precision, counted.device):
                critic = self._adapt(self.policy.critic, batch.inputs)
                values, _ = critic.stacked(weights.critic, batch.inputs.flatten(2), None)
            errors = 0.5 * (values - batch.targets.flatten(2)).square()
        means = mean_over(torch.stack([-surrogate, errors, entropy, kl]), counted)
        policy_loss, value_loss, entropy, kl = means
        total = policy_loss + value_loss - entropy_coef * entropy + self.kl_coefs * kl
        return total.sum(), means.detach()

    def outputs(self, weights: Weights, batch: RolloutBatch) -> Tensor:
        """Return the actor's (P, ·, S) outputs. A recurrent actor is unrolled over the steps."""
        actor, state = self._adapt(self.policy.actor, batch.inputs), batch.first_state
        if state is None or batch.acting is None or batch.ended is None:
            return actor.stacked(weights.actor, batch.inputs, None)[0]
        return unroll(actor, weights.actor, batch.inputs, state, batch.acting, batch.ended)

    def state(self, name: str) -> dict[str, Tensor]:
        """Return Adam's state and the KL coefficients, under keys that begin with `name`."""
        return {**self.adam.state(name), f"{name}.kl_coefs": self.kl_coefs}

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        """Restore what `state` returned. Without a `kl_target`, the config's `kl_coef` stays."""
        self.adam.load_state(name, state)
        if self.config.kl_target is not None:
            self.kl_coefs.copy_(state[f"{name}.kl_coefs"])

    def _scale(self, features: Tensor) -> Tensor:
        """Normalise features, unless they are packed. Those are left to `_adapt`."""
        is_packed = not features.is_floating_point()
        return features if is_packed else self.policy.input_scaling(self.genomes)(features)

    def _adapt(self, network: Network, inputs: Tensor) -> Network:
        """Return what runs `network` on the result of `_scale`."""
        if inputs.is_floating_point():
            return network
        return PackedInputs(network, self.policy.input_scaling(self.genomes))

    def _descend(self, batch: RolloutBatch, shuffles: Shuffles, schedule: Tensor) -> Tensor:
        """Take a step for each row of `schedule`: the entropy coefficient, then Adam's sizes."""
        for pass_index, rows in enumerate(schedule.split(shuffles.count)):
            metrics = []
            found = gpu_kernel.gradients(self, batch, shuffles, pass_index, rows[0, 0])
            for (gradient, measured), row in zip(found, rows, strict=True):
                self.adam.take(gradient, row[1:])
                metrics.append(measured)
        return torch.stack(metrics).mean(0)

    def _observe(self, features: Tensor, acting: Tensor) -> None:
        self.policy.observe(self.genomes, features.flatten(2), flat(acting).float())

    def _prepare(
        self, experience: Experience, estimate: AdvantageEstimate | None, inputs: Tensor | None
    ) -> RolloutBatch:
        steps, inputs = (
            len(experience.rewards),
            self.scale(experience) if inputs is None else inputs,
        )
        estimate = estimate or self._estimate(experience, inputs)
        columns = {"inputs": inputs, **vars(estimate)}
        if experience.raw_actions is not None and experience.outputs is not None:
            mask = None if experience.mask is None else experience.mask.flatten(2)
            raw = experience.raw_actions.flatten(2)
            log_probs = cpu_kernel.log_probs(self, experience.outputs.flatten(2), mask, raw)
            columns |= {"raw_actions": raw, "log_probs": log_probs}
            columns |= {} if mask is None else {"mask": mask}
        if experience.first_state is None:
            return RolloutBatch(**columns)
        ended = experience.terminated | experience.truncated
        columns |= {"acting": flat(experience.acting), "ended": flat(ended)}
        sequences = {name: x.unflatten(2, (steps, -1)) for name, x in columns.items()}
        return RolloutBatch(**sequences, first_state=experience.first_state)

    def _estimate(self, experience: Experience, inputs: Tensor) -> AdvantageEstimate:
        policy, steps = self.policy, len(experience.rewards)
        _, returns = policy.normalisers(self.genomes)

        def value(inputs: Tensor, length: int) -> Tensor:  # (P, O, length·N) to (length, P, N)
            if inputs.is_floating_point():
                output = compute_outputs(policy, "critic", self.genomes, inputs)
            else:
                weights = policy.weights(self.genomes[:, : policy.trained_size]).critic
                output, _ = self._adapt(policy.critic, inputs).stacked(weights, inputs, None)
            output = compute_values(policy, self.genomes, inputs) if output is None else output
            output = output * returns.deviation() + returns.mean
            return output[:, 0].unflatten(1, (length, -1)).transpose(0, 1)

        values = value(inputs, steps)
        last = self._scale(torch.cat(list(experience.finals.values()), 2))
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
        advantage_std = mean_over(advantages.square(), counted).sqrt()[:, None, None] + 1e-5
        targets = (targets - returns.mean) / deviation
        return AdvantageEstimate(advantages / advantage_std * counted, targets * counted, counted)


class StackedA2C(StackedPPO):
    """PPO's loss without the clipping of the ratio."""

    clips = False
