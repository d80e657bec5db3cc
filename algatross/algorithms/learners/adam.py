"""Adam (Kingma and Ba 2015) for P learners at once."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-5


class StackedAdam:
    """Adam for P independent learners, each with its own moments and gradient clipping.

    Args:
        weights: The (P, n) weights, which `step` changes in place. This is usually a view of the
            genomes, `genomes[:, : policy.trained_size]`.
        max_grad_norm: The norm to which each learner's gradient is clipped.
        splits: The columns at which the weights are cut into parts, such as an actor and a critic.
            Each part is clipped by itself and has its own learning rate.
    """

    uncaptured = ("steps",)

    def __init__(self, weights: Tensor, max_grad_norm: float, splits: Sequence[int] = ()) -> None:
        self.weights, self.max_grad_norm, self.splits = weights, max_grad_norm, list(splits)
        self.moments = weights.new_zeros(2, *weights.shape)
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rates: Sequence[float]) -> None:
        """Clip the gradients and take one step.

        Args:
            gradients: Tensors of shape (P, ...) that, flattened and concatenated, match the
                weights.
            rates: The learning rate of each part.
        """
        self.take(concatenate_flat(gradients), self.count_step(rates))

    def count_step(self, rates: Sequence[float]) -> list[float]:
        """Count one more step, and compute its bias-corrected sizes. This is half of `step`.

        Args:
            rates: The learning rate of each part.

        Returns:
            The step's ε, followed by a signed step size for each part. Pass them to `take`.
        """
        self.steps += 1
        bias, root_bias = 1 - BETAS[0] ** self.steps, (1 - BETAS[1] ** self.steps) ** 0.5
        return [EPSILON * root_bias, *(-rate * root_bias / bias for rate in rates)]

    def take(self, gradient: Tensor, sizes: Sequence[float] | Tensor) -> None:
        """Take a step that `count_step` has counted. This is the half of `step` on the device.

        Args:
            gradient: The (P, n) gradient. It is clipped in place, for each learner and each part.
            sizes: What `count_step` returned. In a CUDA graph it must be a tensor.
        """
        for part in gradient.tensor_split(self.splits, 1):
            norm = torch.linalg.vector_norm(part, dim=1, keepdim=True)
            part.mul_((self.max_grad_norm / (norm + 1e-6)).clamp_max_(1))
        first, second = self.moments
        first.lerp_(gradient, 1 - BETAS[0])
        second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        columns = (self.weights, first, second.sqrt().add_(sizes[0]))
        parts = zip(*(column.tensor_split(self.splits, 1) for column in columns), strict=True)
        for (weights, mean, deviation), size in zip(parts, sizes[1:], strict=True):
            if isinstance(size, Tensor):
                weights.addcdiv_(mean * size, deviation)
            else:
                weights.addcdiv_(mean, deviation, value=size)

    def state(self, name: str) -> dict[str, Tensor]:
        """Return the moments and the step count, under keys that begin with `name`."""
        return {f"{name}.moments": self.moments, f"{name}.steps": torch.tensor([self.steps])}

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        """Restore the optimiser from a mapping that includes what `state(name)` returned."""
        self.moments.copy_(state[f"{name}.moments"])
        self.steps = int(state[f"{name}.steps"])


def concatenate_flat(parts: Sequence[Tensor]) -> Tensor:
    """Flatten tensors of shape (P, ...) and concatenate them into one (P, n) tensor."""
    return torch.cat([part.reshape(len(part), -1) for part in parts], 1)
