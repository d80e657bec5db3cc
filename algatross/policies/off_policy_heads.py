"""The action heads of off-policy actors. Tensors are (K, entries, N)."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from algatross.core.spaces import ActionCodec
from algatross.policies.distributions import ActionHead

_LOG_STD_RANGE = (-20.0, 2.0)
_LOG_DENSITY_AT_ZERO = -0.5 * math.log(2 * math.pi)


class DeterministicHead(ActionHead):
    """Takes the tanh of the outputs as the action. It explores with clipped Gaussian noise."""

    def choose(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> Tensor:
        action = outputs.tanh()
        return action if noise is None else action.addcmul(noise, log_std.exp()).clamp_(-1, 1)


class SquashedHead(ActionHead):
    """A tanh-squashed Gaussian, as in SAC, and a categorical for each discrete entry.

    The Gaussian's deviation depends on the observation: the outputs start with C shifts of the
    genome's log σ, and go on as those of an `ActionHead` do.
    """

    def __init__(self, codec: ActionCodec, device: torch.device) -> None:
        super().__init__(codec, device)
        self.outputs += codec.continuous

    def logits(self, outputs: Tensor, mask: Tensor | None) -> Tensor:
        return super().logits(outputs[:, -self.continuous - self.mask_size :], mask)

    def choose(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> Tensor:
        c = self.continuous
        raw = super().choose(outputs[:, c:], self._log_std(outputs, log_std), mask, noise)
        return torch.cat([raw[:, :c].tanh(), raw[:, c:]], 1)

    def squashed(self, outputs: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Sample the continuous entries with standard normal `noise`.

        Returns the (K, C, N) squashed sample, and its (K, N) log density.
        """
        c, log_std = self.continuous, self._log_std(outputs, log_std)
        sample = outputs[:, c : 2 * c].addcmul(noise, log_std.exp())
        # log(1 − tanh²x) = 2·(log 2 − x − softplus(−2x)), which stays finite where tanh saturates.
        log_density = 2 * (sample + softplus(-2 * sample)) - log_std - 0.5 * noise.square()
        return sample.tanh(), log_density.sum(1) + c * (_LOG_DENSITY_AT_ZERO - 2 * math.log(2))

    def _log_std(self, outputs: Tensor, log_std: Tensor) -> Tensor:
        return (outputs[:, : self.continuous] + log_std).clamp(*_LOG_STD_RANGE)


class EpsilonGreedyHead(ActionHead):
    """Takes the allowed action with the highest output, or explores with chance `epsilon`.

    An exploring action is uniform among those that are allowed.
    """

    epsilon = 0.05

    def choose(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> Tensor:
        best = super().choose(outputs, log_std, mask, None)
        if noise is None:
            return best
        allowed = torch.ones_like(outputs) if mask is None else mask.float()
        options = torch.arange(self.mask_size, device=outputs.device)[:, None]
        chances = self.epsilon * allowed / allowed.sum(1, keepdim=True).clamp_min(1)
        chances = chances + (1 - self.epsilon) * (options == best)
        return super().choose(chances.log(), log_std, mask, noise)
