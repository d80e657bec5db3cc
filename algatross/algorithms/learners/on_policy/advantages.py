"""Generalised advantage estimation, for agents that wait, die and come back."""

import torch
from torch import Tensor


def generalised_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    acting: Tensor,
    terminated: Tensor,
    truncated: Tensor,
    acting_next: Tensor,
    *,
    gamma: float | Tensor,
    lam: float,
) -> tuple[Tensor, Tensor]:
    """Compute GAE advantages (Schulman et al. 2016), and say which steps are samples.

    A truncated step bootstraps, and a terminated one does not. A decision earns every reward up to
    the agent's next decision, and is discounted once. If its outcome is still open when the rollout
    ends, it is not a sample, and its value only bootstraps the decision before it.

    Args:
        rewards: (T, ...) rewards of each step, whether or not the agent acted in it.
        values: (T, ...) values of the observation before each step.
        next_values: (T, ...) values of the true next observation, never of the one after a reset.
        acting: (T, ...) booleans, true where the agent acts.
        terminated: (T, ...) booleans, true where the agent's trajectory ends for good.
        truncated: (T, ...) booleans, true where it is cut short, as by a time limit.
        acting_next: (...) booleans, true where the agent acts in the step after the last.
        gamma: The discount factor.
        lam: GAE's λ.

    Returns:
        The (T, ...) advantages, and (T, ...) booleans that mark the samples. The advantage of any
        other step is 0.
    """
    ended = terminated | truncated
    # A decision's outcome is known if the trajectory ends, or the agent acts again, from then on.
    resolved = ended | torch.cat([acting[1:], acting_next[None]])
    samples = acting & (resolved.flip(0).cumsum(0).flip(0) > 0)

    # Step t passes `value_term[t] + share[t] * returns[t]` back to the step before it. While the
    # agent waits, that is its whole return. Where it acts, it is the discounted λ-mixture of that
    # return and its value.
    share = (gamma * lam * samples.to(values.dtype)).where(acting, 1)
    value_term = ((gamma - share) * values).where(acting, 0)
    bootstrap = (gamma * next_values).masked_fill_(terminated, 0)
    base = rewards + bootstrap.where(ended, torch.cat([value_term[1:], bootstrap[-1:]]))
    carry = share[1:].masked_fill(ended[:-1], 0).unbind()
    returns = list(base.unbind())
    for t in reversed(range(len(carry))):
        returns[t] = returns[t].addcmul(carry[t], returns[t + 1])
    return (torch.stack(returns) - values) * samples, samples
