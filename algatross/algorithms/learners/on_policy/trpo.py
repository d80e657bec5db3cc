"""TRPO's natural-gradient step (Schulman et al. 2015), for P actors at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from algatross.algorithms.learners.adam import joined
from algatross.algorithms.learners.on_policy.batches import Batch, mean_over
from algatross.algorithms.learners.on_policy.ppo import StackedPPO
from algatross.backends.cuda.graphs import GRAPHS
from algatross.policies.stacked import Weights

_ITERATIONS = 10
_DAMPING = 0.1
_LENGTHS = [0.8**n for n in range(10)]
# The Fisher matrix is estimated from at most about this many samples of the batch.
_FISHER_SAMPLES = 1024


def conjugate_gradient(
    product: Callable[[Tensor], Tensor], target: Tensor, iterations: int
) -> Tensor:
    """For each of P rows, about the x for which `product(x)` is `target`."""
    solution, residual, direction = torch.zeros_like(target), target, target
    for _ in range(iterations):
        image, before = product(direction), _dot(residual, residual)
        length = before / _dot(direction, image).clamp_min(1e-20)
        solution, residual = solution + length * direction, residual - length * image
        direction = residual + _dot(residual, residual) / before.clamp_min(1e-20) * direction
    return solution


class StackedTRPO(StackedPPO):
    """For genomes that hold an actor alone. Each takes the longest step that passes its tests."""

    precision = "float32"  # Conjugate gradients magnify rounding. Its critic follows the config.

    def train(self, batch: Batch, seed: int) -> Tensor:
        device, columns = self.genomes.device, batch.weights.shape[-1]
        count = -(-_FISHER_SAMPLES * columns // batch.weights[0].numel())
        order = torch.Generator(device).manual_seed(seed)
        chosen = torch.randperm(columns, generator=order, device=device)[:count]
        limit = self.genomes.new_full((), self.config.max_kl * self.rates.share)
        return GRAPHS.call(device, self._step, batch, chosen, limit)

    def _step(self, batch: Batch, chosen: Tensor, limit: Tensor) -> Tensor:
        """The Fisher matrix is that of the `chosen` columns."""
        actors = self.genomes[:, : self.policy.trained_size]
        old = self.policy.weights(actors.clone())
        weights = self.policy.weights(actors).trainable()
        before, entropy = self._gain(weights, batch)
        gradient = joined(
            torch.autograd.grad(before.sum(), weights.parts(), materialize_grads=True)
        )

        few = batch.columns(chosen)
        divergence = self._divergence(old, self.outputs(old, few), weights, few).sum()
        slope = joined(
            torch.autograd.grad(
                divergence, weights.parts(), create_graph=True, materialize_grads=True
            )
        )

        def fisher(vector: Tensor) -> Tensor:
            parts = torch.autograd.grad(
                (slope * vector).sum(), weights.parts(), retain_graph=True, materialize_grads=True
            )
            return joined(parts) + _DAMPING * vector

        direction = conjugate_gradient(fisher, gradient, _ITERATIONS)
        step = direction * (2 * limit / _dot(direction, fisher(direction)).clamp_min(1e-20)).sqrt()
        promised, old_outputs = _dot(gradient, step)[:, 0], self.outputs(old, batch)
        start, waiting = actors.clone(), torch.ones_like(promised, dtype=torch.bool)
        metrics = torch.zeros(4, len(actors), device=actors.device)
        metrics[2] = entropy.detach()
        for length in _LENGTHS:
            moved = start + length * step
            trial = self.policy.weights(moved)
            gain = self._gain(trial, batch)[0] - before.detach()
            kl = self._divergence(old, old_outputs, trial, batch)
            accepted = waiting & (kl < limit) & (gain > 0) & (gain > 0.5 * length * promised)
            actors.copy_(moved.where(accepted[:, None], actors))
            metrics[0], metrics[3] = (
                (-gain).where(accepted, metrics[0]),
                kl.where(accepted, metrics[3]),
            )
            waiting = waiting & ~accepted
            if waiting.is_cpu and not bool(waiting.any()):  # On a GPU, asking would stall it.
                break
        return metrics

    def _gain(self, weights: Weights, batch: Batch) -> tuple[Tensor, Tensor]:
        """The surrogate and the entropy, both (P,)."""
        log_ratio, entropy = self.ratios_and_entropy(weights, batch)
        surrogate, counted = log_ratio.exp() * batch.advantages.flatten(2), batch.weights.flatten(2)
        return mean_over(surrogate, counted), mean_over(entropy, counted)

    def _divergence(self, old: Weights, old_outputs: Tensor, new: Weights, batch: Batch) -> Tensor:
        kl = self.policy.head.divergence(
            old_outputs, old.log_std, self.outputs(new, batch), new.log_std, batch.flat_mask
        )
        return mean_over(kl[:, None], batch.weights.flatten(2))


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(1, keepdim=True)
