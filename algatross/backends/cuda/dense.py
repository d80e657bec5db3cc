"""Launches the Triton kernels for dense networks. Triton is imported when the first is needed."""

import os
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from algatross.backends.cpu.layouts import ACTIVATIONS, Dense

ENABLED = os.environ.get("ALGATROSS_TRITON") != "0"
"""Whether the Triton kernels may be used. If this is false, networks run in plain torch."""
# The most inputs, hidden units and outputs whose weights and gradients fit on the chip.
_WIDEST = (63, 64, 64, 16)
TOTALS = 5
"""The count of numbers that follow each program's gradient: four metrics and its samples' weight.
"""


@dataclass(frozen=True)
class Tuning:
    """The launch settings of a Triton kernel. `dot` is the precision of its matrix products."""

    dot: str
    tile: int
    warps: int
    stages: int
    programs: int
    """The number of programs (thread blocks) for each multiprocessor."""
    shared: int
    """The bytes of shared memory that the widest network needs with these settings."""


# tf32x3 splits each float32 in two and adds three tensor-core products, which keeps 21 bits or so.
# A card gets the first settings that fit it. scripts/benchmarks/shared_memory.py checks the sizes.
TUNINGS = {
    ("gradient", "float32"): (
        Tuning("tf32x3", 64, 4, 1, 1, 212_992),
        Tuning("ieee", 32, 8, 1, 1, 63_488),
    ),
    ("gradient", "bf16"): (Tuning("bf16", 64, 4, 1, 2, 53_248),),
    ("forward", "float32"): (Tuning("tf32x3", 64, 4, 1, 2, 90_112),),
}
# Failures are kept for each kernel, so a resumed run does not depend on which was tried first.
_failed: set[tuple[str, str, tuple[int, ...]]] = set()
_verified: set[Hashable] = set()
# The tolerances for float32 and bf16 are far above rounding errors, so that the data never decides
# which path a run takes.
_TOLERANCE = (0.05, 0.3)


class Unavailable(Exception):
    """Raised if a kernel cannot be built or gives wrong results.

    No weights have been changed, and `suits` returns false for that kernel from now on.
    """


@dataclass(frozen=True)
class ActorSamples:
    """The data that an actor's loss needs besides the advantages."""

    continuous: int
    counts: Sequence[int]
    """The number of options in each discrete choice."""
    raw_actions: Tensor  # (P, D, S)
    log_probs: Tensor  # (P, 1, S)
    mask: Tensor | None  # (P, M, S)


@dataclass(frozen=True)
class Loss:
    """The settings of `StackedPPO.loss`."""

    clip: float
    entropy_coef: Tensor  # ()
    kl_coefs: Tensor  # (P,)


def choose_tuning(kernel: str, precision: str, device: torch.device) -> Tuning:
    """Return the settings of a kernel, forward or gradient, that suit a card's shared memory."""
    *larger, smallest = TUNINGS[kernel, precision]
    return next((each for each in larger if each.shared <= _shared_memory(device)), smallest)


def supports(kernel: str, precision: str, layout: Dense | None, genomes: Tensor) -> bool:
    """Return whether `kernel`, forward or gradient, can run this network of (P, G) genomes."""
    if not ENABLED or layout is None or not _has_triton(genomes.device):
        return False
    widths, tuning = tuple(layout.widths.tolist()), choose_tuning(kernel, precision, genomes.device)
    fits = len(widths) == len(_WIDEST) and all(map(int.__le__, widths, _WIDEST))
    plain = genomes.dtype == torch.float32 and genomes.stride(1) == 1 and not genomes.requires_grad
    return (
        fits and plain and not len(layout.exchanges) and (kernel, tuning.dot, widths) not in _failed
    )


def forward(layout: Dense, genomes: Tensor, inputs: Tensor) -> Tensor:
    """Run a network on (P, O, N) inputs, and return (P, outputs, N) outputs with no gradient."""
    count, size, samples = inputs.shape
    assert (count, size) == (len(genomes), layout.widths[0])
    assert genomes.shape[1] >= layout.end
    outputs = genomes.new_empty(count, int(layout.widths[-1]), samples)
    weights = genomes[:, int(layout.starts[0]) :], genomes.stride(0)
    tuning = choose_tuning("forward", "float32", genomes.device)
    grid = count, count_programs(tuning, genomes, samples)
    _launch("forward", grid, layout, tuning, *weights, _with_strides(inputs), outputs, samples)
    return outputs


def count_programs(tuning: Tuning, genomes: Tensor, samples: int) -> int:
    """Return the number of programs among which one learner's samples are divided."""
    room = tuning.programs * _multiprocessors(genomes.device) // len(genomes)
    return max(1, min(room, -(-samples // tuning.tile)))


def gradient(
    layout: Dense,
    tuning: Tuning,
    genomes: Tensor,
    sums: Tensor,
    loss: Loss,
    chosen: Tensor,
    run: int,
    inputs: Tensor,
    weights: Tensor,
    targets: Tensor,
    actor: ActorSamples | None,
) -> None:
    """Write one network's gradient and metrics into `sums`, with a row for each program.

    `sums` is contiguous and (P, programs, trained + TOTALS). The sums go over the `chosen` runs of
    `run` consecutive samples. `inputs` are (P, O, S), and `weights` and `targets` are (P, 1, S).
    The targets are an actor's advantages, or a critic's value targets if `actor` is None.
    """
    assert inputs.shape[:2] == (len(genomes), layout.widths[0])
    assert weights.shape == targets.shape == inputs[:, :1].shape
    assert min(genomes.shape[1], sums.shape[2] - TOTALS) >= layout.end
    start, continuous = int(layout.starts[0]), actor.continuous if actor else 0
    taken = (actor.raw_actions, actor.log_probs, actor.mask) if actor else (None,) * 3
    _launch(
        "gradient",
        (len(genomes), sums.shape[1]),
        layout,
        tuning,
        *(genomes[:, start:], genomes.stride(0)),
        *(sums[..., start:], sums.stride(1), sums[..., -TOTALS:]),
        *(chosen, len(chosen) * run),
        *map(_with_strides, (inputs, weights, targets, *taken)),
        *(loss.entropy_coef, loss.kl_coefs, loss.clip),
        *(
            run,
            continuous,
            tuple(accumulate(actor.counts if actor else (), initial=continuous)),
        ),
    )


def verify(
    kernel: str,
    tuning: Tuning,
    layouts: Sequence[Dense],
    variant: Hashable,
    results: Callable[[], tuple[Sequence[Tensor], Sequence[Tensor]]],
) -> None:
    """Compare a kernel with plain torch at its first use, and raise Unavailable if they differ.

    Triton compiles on the user's machine, for GPUs and in versions that our tests have not met.
    `variant` stands for everything else that makes it compile a new kernel. `results` returns the
    kernel's results and torch's, each with one tensor for each layout.
    """
    keys = {(kernel, tuning.dot, tuple(layout.widths.tolist())) for layout in layouts}
    case = frozenset(keys), layouts[0].activation, variant
    if case in _verified:
        return
    for found, expected in zip(*results(), strict=True):
        if not expected.isfinite().all():
            return
        error = float((found - expected).norm() / (expected.norm() + 1e-3))
        if not error < _TOLERANCE[tuning.dot == "bf16"]:
            _failed.update(keys)
            warnings.warn(
                f"Triton's {kernel} kernel differs from plain torch by {error:.0%} on this GPU, so "
                "its networks run more slowly in plain torch.",
                stacklevel=2,
            )
            raise Unavailable
    _verified.add(case)


def _with_strides(values: Tensor | None) -> tuple[Any, ...] | None:
    return None if values is None else (values, *values.stride())


def _launch(
    name: str, grid: tuple[int, int], layout: Dense, tuning: Tuning, *arguments: Any
) -> None:
    widths = tuple(layout.widths.tolist())
    padded = [_pad_width(n) for n in (widths[0] + 1, max(widths[1:3]), widths[3])]
    try:
        from algatross.backends.cuda import triton_dense

        getattr(triton_dense, name)[grid](
            *(*arguments, *widths, *padded),
            *(ACTIVATIONS[layout.activation], tuning.dot, tuning.tile),
            num_warps=tuning.warps,
            num_stages=tuning.stages,
        )
    except Exception as error:
        _failed.add((name, tuning.dot, widths))
        warnings.warn(
            f"Triton could not build a kernel for layers of {list(widths)}, so they run more "
            "slowly in plain torch. It needs a C compiler, Python's headers and enough shared "
            f"memory. It raised {error!r}.",
            stacklevel=2,
        )
        raise Unavailable from error


def _pad_width(width: int) -> int:
    return max(16, 1 << (width - 1).bit_length())


@cache
def _has_triton(device: torch.device) -> bool:
    """Return whether Triton can be used. Tensor cores take tf32 and bf16 from Ampere on."""
    nvidia = device.type == "cuda" and torch.version.hip is None
    return (
        nvidia and torch.cuda.get_device_capability(device) >= (8, 0) and bool(find_spec("triton"))
    )


@cache
def _shared_memory(device: torch.device) -> int:
    properties: Any = torch.cuda.get_device_properties(device)
    return properties.shared_memory_per_block_optin


@cache
def _multiprocessors(device: torch.device) -> int:
    return torch.cuda.get_device_properties(device).multi_processor_count
