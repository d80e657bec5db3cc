"""Generalised advantage estimation, for agents that wait, die and come back."""

import torch
from torch import Tensor


def generalised_advantages(
    rewards: Tensor,  # (T, ...): earned in each step, whoever acted
    values: Tensor,  # (T, ...): of the observation before the step
    next_values: Tensor,  # (T, ...): of the true next observation, never of a reset one
    acting: Tensor,  # (T, ...)
    terminated: Tensor,  # (T, ...)
    truncated: Tensor,  # (T, ...)
    acting_next: Tensor,  # (...): acts in the step after the last
    *,
    gamma: float,
    lam: float,
) -> tuple[Tensor, Tensor]:
    """GAE (Schulman et al. 2016), and which of its entries are samples.

    A truncated step bootstraps; a terminated one does not. A decision earns every reward up to
    the agent's next one, and is discounted once. A decision whose outcome is still open when the
    rollout ends is no sample: its value only bootstraps the decision before it.
    """
    advantages, samples = torch.zeros_like(values), torch.zeros_like(acting)
    ahead = gamma * next_values[-1]  # Rewards since this step, and the discounted λ-return.
    known = acting_next
    ended = terminated | truncated
    at_end = (gamma * next_values).masked_fill_(terminated, 0)
    for t in reversed(range(len(rewards))):
        ahead = at_end[t].where(ended[t], ahead) + rewards[t]
        known = known | ended[t]
        samples[t] = acting[t] & known
        advantages[t] = (ahead - values[t]) * samples[t]
        ahead = (gamma * (values[t] + lam * advantages[t])).where(acting[t], ahead)
        known = known | acting[t]
    return advantages, samples
