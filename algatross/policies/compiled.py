"""Which of a policy's networks the CPU kernels can run, and how they are described to them."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from algatross import kernels
from algatross.kernels.layouts import Dense, Head
from algatross.policies.distributions import ActionHead
from algatross.policies.nearest import NearestFirst
from algatross.policies.networks import MLP
from algatross.policies.stacked import StackedPolicy

# Weights in one network. Beyond this they leave the cache, and a BLAS does as well.
_LARGEST = 300_000


def usable(genomes: Tensor) -> bool:
    """Whether kernels can work on these."""
    plain = genomes.is_cpu and genomes.dtype == torch.float32 and not genomes.requires_grad
    return kernels.ENABLED and plain and genomes.is_contiguous()


@lru_cache(maxsize=128)
def dense_layout(policy: StackedPolicy, role: str) -> Dense | None:
    """Of the `actor` or the `critic`, if it is a built-in network of dense layers alone."""
    network = getattr(policy, role)
    if type(network) not in (MLP, NearestFirst) or network.encoders:
        return None
    if role == "actor" and type(policy.head) is not ActionHead:
        return None
    widths = [policy.observations.size, *(x.out_features for x in [*network.layers, network.head])]
    start = 0 if role == "actor" else policy.actor_size
    exchanges = network.exchanges() if isinstance(network, NearestFirst) else []
    layout = Dense.of(widths, start, network.activation, exchanges)
    return layout if layout.end - start <= _LARGEST else None


@lru_cache(maxsize=64)
def head_layout(policy: StackedPolicy) -> Head:
    head = policy.head
    scaling = torch.cat([head._middle, head._half, head._low, head._high], 1).float()
    return Head(scaling.numpy(), np.array(policy.actions.choices, np.int64))


def values_of(policy: StackedPolicy, genomes: Tensor, inputs: Tensor) -> Tensor:
    """The critics' (K, 1, N) outputs for (K, O, N) inputs, with no gradient."""
    layout = dense_layout(policy, "critic")
    if layout is None or not usable(genomes):
        weights = policy.weights(genomes[:, : policy.trained_size])
        return policy.critic.stacked(weights.critic, inputs, None)[0]
    from algatross.kernels.dense import run
    from algatross.kernels.vectors import workspace

    assert genomes.shape[1] >= layout.end
    assert inputs.shape[:2] == (len(genomes), layout.widths[0])
    values = torch.empty(len(genomes), 1, inputs.shape[2], dtype=torch.float32)
    arrays = genomes.numpy(), inputs.float().contiguous().numpy(), values.numpy()
    run(layout, *arrays, workspace(layout.panel_rows))
    return values
