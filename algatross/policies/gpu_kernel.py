"""Runs a policy's dense networks as one GPU kernel each, where no gradient is needed."""

from torch import Tensor

from algatross.backends.cuda import dense
from algatross.policies.cpu_kernel import dense_layout
from algatross.policies.stacked import StackedPolicy

_COMPARED = 4096  # samples


def fused_outputs(
    policy: StackedPolicy, role: str, genomes: Tensor, inputs: Tensor
) -> Tensor | None:
    """(K, ·, N) outputs of the `actor` or the `critic`, or None if the kernel does not suit it."""
    layout = dense_layout(policy, role)
    if layout is None or not dense.suits("forward", dense.FORWARD, layout, genomes):
        return None

    def plain() -> Tensor:
        weights = getattr(policy.weights(genomes[:, : policy.trained_size]), role)
        return getattr(policy, role).stacked(weights, inputs[..., :_COMPARED], None)[0]

    try:
        outputs = dense.forward(layout, genomes, inputs)
        dense.verify(
            "forward", dense.FORWARD, [layout], (), lambda: ([outputs[..., :_COMPARED]], [plain()])
        )
    except dense.Unavailable:
        return None
    return outputs
