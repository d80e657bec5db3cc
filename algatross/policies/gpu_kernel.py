"""Runs a policy's dense networks as one GPU kernel each, where no gradient is needed."""

from torch import Tensor

from algatross.backends.cuda import dense
from algatross.policies.cpu_kernel import dense_layout
from algatross.policies.stacked import StackedPolicy

# The kernel's outputs are verified against torch's on at most this many samples.
_VERIFIED_SAMPLES = 4096


def compute_outputs(
    policy: StackedPolicy, role: str, genomes: Tensor, inputs: Tensor
) -> Tensor | None:
    """Run the `actor` or the `critic` of (K, G) `genomes` on (K, O, N) `inputs` in one kernel.

    Returns the (K, ·, N) outputs, or None if the kernel cannot run this network here.
    """
    layout = dense_layout(policy, role)
    if layout is None or not dense.supports("forward", "float32", layout, genomes):
        return None

    def run_in_torch() -> Tensor:
        weights = getattr(policy.weights(genomes[:, : policy.trained_size]), role)
        return getattr(policy, role).stacked(weights, inputs[..., :_VERIFIED_SAMPLES], None)[0]

    try:
        outputs = dense.forward(layout, genomes, inputs)
        dense.verify(
            "forward",
            dense.choose_tuning("forward", "float32", genomes.device),
            [layout],
            (),
            lambda: ([outputs[..., :_VERIFIED_SAMPLES]], [run_in_torch()]),
        )
    except dense.Unavailable:
        return None
    return outputs
