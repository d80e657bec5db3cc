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
    ended = terminated | truncated
    # A decision's outcome is known if the trajectory ends, or the agent acts again, from then on.
    settles = ended | torch.cat([acting[1:], acting_next[None]])
    samples = acting & (settles.flip(0).cumsum(0).flip(0) > 0)

    # What step t passes back is `own[t] + share[t] * returns[t]`: all of its return while the agent
    # waits, and where it acts, the discounted λ-mixture of that return and its value.
    share = (gamma * lam * samples.to(values.dtype)).where(acting, 1)
    own = ((gamma - share) * values).where(acting, 0)
    bootstrap = (gamma * next_values).masked_fill_(terminated, 0)
    base = rewards + bootstrap.where(ended, torch.cat([own[1:], bootstrap[-1:]]))
    carry = share[1:].masked_fill(ended[:-1], 0).unbind()
    returns = list(base.unbind())
    for t in reversed(range(len(carry))):
        returns[t] = returns[t].addcmul(carry[t], returns[t + 1])
    return (torch.stack(returns) - values) * samples, samples
