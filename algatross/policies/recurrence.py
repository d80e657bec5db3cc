"""Runs a network over sequences of steps, in the way that it ran when they were played."""

from collections.abc import Mapping

import torch
from torch import Tensor

from algatross.policies.networks import GRU, Network


def unroll(
    network: Network,
    weights: Mapping[str, Tensor],
    inputs: Tensor,
    state: Tensor | None,
    acting: Tensor,
    ended: Tensor,
) -> Tensor:
    """Run K copies of a network over N sequences of T steps each.

    Args:
        network: The network, which need not be recurrent.
        weights: Its parameters by name, each with a leading K axis.
        inputs: The (K, inputs, T, N) inputs.
        state: The (K, state_size, N) state before the first step, or None if there is none.
        acting: (K, 1, T, N) booleans. The state advances only in steps where they are true.
        ended: (K, 1, T, N) booleans. The state is cleared after steps where they are true.

    Returns:
        The (K, outputs, T·N) outputs.
    """
    if state is None:
        return network.stacked(weights, inputs.flatten(2), None)[0]
    outputs = []
    if type(network) is GRU and not network.encoders:
        # Only the recurrent unit has to go step by step.
        gates = network.compute_gates(weights, inputs.flatten(2)).unflatten(2, inputs.shape[2:])
        taken, kept = ((flags & ~ended).to(state.dtype).unbind(2) for flags in (acting, ~acting))
        for t, step_gates in enumerate(gates.unbind(2)):
            outputs.append(network.advance(weights, step_gates, state))
            state = torch.addcmul(state * kept[t], outputs[-1], taken[t])
        return network.read_out(weights, torch.cat(outputs, 2))
    for t, step_inputs in enumerate(inputs.unbind(2)):
        output, advanced = network.stacked(weights, step_inputs, state)
        assert advanced is not None
        state = advanced.where(acting[:, :, t], state).masked_fill(ended[:, :, t], 0)
        outputs.append(output)
    return torch.cat(outputs, 2)
