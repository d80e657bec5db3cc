"""Runs a policy's dense networks as one GPU kernel each, where no gradient is needed."""

from torch import Tensor

from algatross.gpu import dense
from algatross.policies.compiled import dense_layout
from algatross.policies.stacked import StackedPolicy


def fused_outputs(
    policy: StackedPolicy, role: str, genomes: Tensor, inputs: Tensor
) -> Tensor | None:
    """(K, ·, N) outputs of the `actor` or the `critic`, or None if the kernel does not suit it."""
    layout = dense_layout(policy, role)
    if layout is None or not dense.suits("forward", dense.FORWARD, layout, genomes):
        return None
    try:
        return dense.forward(layout, genomes, inputs)
    except dense.Unavailable:
        return None
