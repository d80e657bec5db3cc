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
    """tanh of the outputs. It explores by adding Gaussian noise, within the bounds."""

    def choose(
        self, outputs: Tensor, log_std: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> Tensor:
        action = outputs.tanh()
        return action if noise is None else action.addcmul(noise, log_std.exp()).clamp_(-1, 1)


class SquashedHead(ActionHead):
    """tanh of a Gaussian whose deviation depends on the observation, then a categorical per choice.

    Outputs hold C shifts of the genome's log σ, then what a plain head's hold.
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
        """The continuous entries for standard normal `noise`, and their (K, N) log density."""
        c, log_std = self.continuous, self._log_std(outputs, log_std)
        sample = outputs[:, c : 2 * c].addcmul(noise, log_std.exp())
        # log(1 − tanh²x) = 2·(log 2 − x − softplus(−2x)), which stays finite where tanh saturates.
        log_density = 2 * (sample + softplus(-2 * sample)) - log_std - 0.5 * noise.square()
        return sample.tanh(), log_density.sum(1) + c * (_LOG_DENSITY_AT_ZERO - 2 * math.log(2))

    def _log_std(self, outputs: Tensor, log_std: Tensor) -> Tensor:
        return (outputs[:, : self.continuous] + log_std).clamp(*_LOG_STD_RANGE)


class EpsilonGreedyHead(ActionHead):
    """The allowed action with the highest output. It explores at random, with chance `epsilon`."""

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
