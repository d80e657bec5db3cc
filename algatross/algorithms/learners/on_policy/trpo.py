"""TRPO's natural-gradient step (Schulman et al. 2015), for P actors at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import concatenate_flat
from algatross.algorithms.learners.on_policy.batches import RolloutBatch, mean_over
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.backends.cuda.graphs import GRAPHS
from algatross.policies.stacked import Weights

_ITERATIONS = 10
_DAMPING = 0.1
_STEP_LENGTHS = [0.8**n for n in range(10)]
# The Fisher matrix is estimated from at most about this many samples of the batch.
_FISHER_SAMPLES = 1024


def conjugate_gradient(
    product: Callable[[Tensor], Tensor], target: Tensor, iterations: int
) -> Tensor:
    """Approximately solve `product(x) = target` for x, separately in each of the P rows."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(iterations):
        image, before = product(direction), _dot(residual, residual)
        length = before / _dot(direction, image).clamp_min(1e-20)
        solution, residual = solution + length * direction, residual - length * image
        direction = residual + _dot(residual, residual) / before.clamp_min(1e-20) * direction
    return solution


class StackedTRPO(StackedPPO):
    """Trains genomes that hold only an actor, with one natural-gradient step for each batch.

    Each learner takes the longest step that stays within the KL limit and gains over half of what
    the gradient predicts. If there is none, its weights stay as they are.
    """

    precision = "float32"  # Conjugate gradients magnify rounding. The critic may still use bf16.

    def train(self, batch: RolloutBatch, seed: int) -> Tensor:
        device, columns = self.genomes.device, batch.weights.shape[-1]
        count = -(-_FISHER_SAMPLES * columns // batch.weights[0].numel())
        order = torch.Generator(device).manual_seed(seed)
        chosen = torch.randperm(columns, generator=order, device=device)[:count]
        limit = self.genomes.new_full((), self.config.max_kl * self.rates.share)
        return GRAPHS.call(device, self._step, batch, chosen, limit)

    def _step(self, batch: RolloutBatch, chosen: Tensor, limit: Tensor) -> Tensor:
        """Take the step, with the Fisher matrix estimated from the `chosen` columns."""
        actors = self.genomes[:, : self.policy.trained_size]
        old = self.policy.weights(actors.clone())
        weights = self.policy.weights(actors).trainable()
        before, entropy = self._surrogate_and_entropy(weights, batch)
        gradient = concatenate_flat(
            torch.autograd.grad(before.sum(), weights.parts(), materialize_grads=True)
        )

        subset = batch.select_columns(chosen)
        divergence = self._mean_kl(old, self.outputs(old, subset), weights, subset).sum()
        kl_gradient = concatenate_flat(
            torch.autograd.grad(
                divergence, weights.parts(), create_graph=True, materialize_grads=True
            )
        )

        def fisher(vector: Tensor) -> Tensor:
            parts = torch.autograd.grad(
                (kl_gradient * vector).sum(),
                weights.parts(),
                retain_graph=True,
                materialize_grads=True,
            )
            return concatenate_flat(parts) + _DAMPING * vector

        direction = conjugate_gradient(fisher, gradient, _ITERATIONS)
        step = direction * (2 * limit / _dot(direction, fisher(direction)).clamp_min(1e-20)).sqrt()
        expected_gain, old_outputs = _dot(gradient, step)[:, 0], self.outputs(old, batch)
        start, searching = actors.clone(), torch.ones_like(expected_gain, dtype=torch.bool)
        metrics = torch.zeros(4, len(actors), device=actors.device)
        metrics[2] = entropy.detach()
        for length in _STEP_LENGTHS:
            moved = start + length * step
            trial = self.policy.weights(moved)
            gain = self._surrogate_and_entropy(trial, batch)[0] - before.detach()
            kl = self._mean_kl(old, old_outputs, trial, batch)
            accepted = searching & (kl < limit) & (gain > 0) & (gain > 0.5 * length * expected_gain)
            actors.copy_(moved.where(accepted[:, None], actors))
            metrics[0], metrics[3] = (
                (-gain).where(accepted, metrics[0]),
                kl.where(accepted, metrics[3]),
            )
            searching = searching & ~accepted
            if searching.is_cpu and not bool(searching.any()):  # On a GPU, asking would stall it.
                break
        return metrics

    def _surrogate_and_entropy(
        self, weights: Weights, batch: RolloutBatch
    ) -> tuple[Tensor, Tensor]:
        """Return the mean surrogate objective and the mean entropy, both (P,)."""
        log_ratio, entropy = self.ratios_and_entropy(weights, batch)
        surrogate, counted = log_ratio.exp() * batch.advantages.flatten(2), batch.weights.flatten(2)
        return mean_over(surrogate, counted), mean_over(entropy, counted)

    def _mean_kl(
        self, old: Weights, old_outputs: Tensor, new: Weights, batch: RolloutBatch
    ) -> Tensor:
        kl = self.policy.head.divergence(
            old_outputs, old.log_std, self.outputs(new, batch), new.log_std, batch.flat_mask
        )
        return mean_over(kl[:, None], batch.weights.flatten(2))


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(1, keepdim=True)
