"""Adam (Kingma and Ba 2015) for P learners at once."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-5


class StackedAdam:
    """Steps (P, n) `weights` in place. `splits` cut them into parts, such as actor and critic."""

    uncaptured = ("steps",)

    def __init__(self, weights: Tensor, max_grad_norm: float, splits: Sequence[int] = ()) -> None:
        self.weights, self.max_grad_norm, self.splits = weights, max_grad_norm, list(splits)
        self.moments = weights.new_zeros(2, *weights.shape)
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rates: Sequence[float]) -> None:
        """Take (P, ...) gradients in the weights' order, and a rate for each part."""
        self.take(joined(gradients), self.count_step(rates))

    def count_step(self, rates: Sequence[float]) -> list[float]:
        """The next step's ε, then a signed size for each part, all corrected for bias."""
        self.steps += 1
        bias, root_bias = 1 - BETAS[0] ** self.steps, (1 - BETAS[1] ** self.steps) ** 0.5
        return [EPSILON * root_bias, *(-rate * root_bias / bias for rate in rates)]

    def take(self, gradient: Tensor, sizes: Sequence[float] | Tensor) -> None:
        """A step that has been counted. Each learner's (P, n) gradient is clipped part by part.

        In a CUDA graph, `sizes` must be a tensor.
        """
        for part in gradient.tensor_split(self.splits, 1):
            norm = torch.linalg.vector_norm(part, dim=1, keepdim=True)
            part.mul_((self.max_grad_norm / (norm + 1e-6)).clamp_max_(1))
        first, second = self.moments
        first.lerp_(gradient, 1 - BETAS[0])
        second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        columns = (self.weights, first, second.sqrt().add_(sizes[0]))
        parts = zip(*(each.tensor_split(self.splits, 1) for each in columns), strict=True)
        for (weights, mean, deviation), size in zip(parts, sizes[1:], strict=True):
            if isinstance(size, Tensor):
                weights.addcdiv_(mean * size, deviation)
            else:
                weights.addcdiv_(mean, deviation, value=size)

    def state(self, name: str) -> dict[str, Tensor]:
        return {f"{name}.moments": self.moments, f"{name}.steps": torch.tensor([self.steps])}

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        self.moments.copy_(state[f"{name}.moments"])
        self.steps = int(state[f"{name}.steps"])


def joined(parts: Sequence[Tensor]) -> Tensor:
    """(P, ...) parts as (P, n)."""
    return torch.cat([part.reshape(len(part), -1) for part in parts], 1)
