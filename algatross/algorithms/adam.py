"""Adam (Kingma and Ba 2015) for P learners at once."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
EPSILON = 1e-5


class StackedAdam:
    """Steps (P, n) `weights` in place. `splits` cut them into parts, such as actor and critic."""

    def __init__(self, weights: Tensor, max_grad_norm: float, splits: Sequence[int] = ()) -> None:
        self.weights, self.max_grad_norm, self.splits = weights, max_grad_norm, list(splits)
        self.moments = weights.new_zeros(2, *weights.shape)
        self.steps = 0

    def step(self, gradients: Sequence[Tensor], rates: Sequence[float]) -> None:
        """Take (P, ...) gradients in the weights' order, and a rate for each part.

        Each learner's gradient is clipped part by part.
        """
        gradient = torch.cat([each.reshape(len(each), -1) for each in gradients], 1)
        for part in gradient.tensor_split(self.splits, 1):
            norm = torch.linalg.vector_norm(part, dim=1, keepdim=True)
            part.mul_((self.max_grad_norm / (norm + 1e-6)).clamp_max_(1))
        self.steps += 1
        first, second = self.moments
        first.lerp_(gradient, 1 - BETAS[0])
        second.mul_(BETAS[1]).addcmul_(gradient, gradient, value=1 - BETAS[1])
        bias, root_bias = 1 - BETAS[0] ** self.steps, (1 - BETAS[1] ** self.steps) ** 0.5
        columns = (self.weights, first, second.sqrt().add_(EPSILON * root_bias))
        parts = zip(*(each.tensor_split(self.splits, 1) for each in columns), strict=True)
        for (weights, mean, deviation), rate in zip(parts, rates, strict=True):
            weights.addcdiv_(mean, deviation, value=-rate * root_bias / bias)

    def state(self, name: str) -> dict[str, Tensor]:
        return {f"{name}.moments": self.moments, f"{name}.steps": torch.tensor([self.steps])}

    def load_state(self, name: str, state: Mapping[str, Tensor]) -> None:
        self.moments.copy_(state[f"{name}.moments"])
        self.steps = int(state[f"{name}.steps"])
