"""Compiles the Triton kernels for several cards, and prints the shared memory that each needs.

    python scripts/benchmarks/shared_memory.py [CAPABILITY ...]

It needs no GPU. The networks are the widest that the kernels take. The script exits with 1 if the
settings that `backends/cuda/dense.py` chooses for a card need more than it has, or than it says.
"""

import sys
from functools import partial
from types import SimpleNamespace
from unittest import mock

import torch
from marks import print_table
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from algatross.backends.cpu.layouts import Dense
from algatross.backends.cuda import dense, triton_dense

# The most shared memory of a thread block, from the CUDA C++ Programming Guide.
CARDS = {80: ("A100", 163), 86: ("RTX 30, A10", 99), 89: ("RTX 40, L4", 99), 90: ("H100", 227)}
_INPUTS, _OUTPUTS, _SAMPLES = 63, 16, 256


def launch(kernel: str, precision: str) -> dense.Tuning:
    """Call a kernel on the widest network, and return the settings that were chosen for it."""
    layout = Dense.of([_INPUTS, 64, 64, _OUTPUTS], 0, "tanh", [])
    genomes, inputs = torch.zeros(1, layout.end), torch.zeros(1, _INPUTS, _SAMPLES)
    tuning, row = dense.choose_tuning(kernel, precision, genomes.device), inputs[:, :1]
    if kernel == "forward":
        dense.forward(layout, genomes, inputs)
        return tuning
    actor = dense.ActorSamples(0, [_OUTPUTS], row, row, inputs[:, :_OUTPUTS] > 0)
    sums = torch.zeros(1, 1, layout.end + dense.TOTALS)
    loss = dense.Loss(0.2, torch.zeros(()), torch.zeros(1))
    chosen = torch.arange(_SAMPLES // 8)
    dense.gradient(layout, tuning, genomes, sums, loss, chosen, 8, inputs, row, row, actor)
    return tuning


def measure(capability: int, kernel: str, precision: str) -> tuple[dense.Tuning, int]:
    """Return the settings for a card, and the bytes that the kernel compiles to with them."""
    target, function, compiled = (
        GPUTarget("cuda", capability, 32),
        getattr(triton_dense, kernel),
        [],
    )
    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: capability,
            get_current_stream=lambda _: 0,
        )
    )
    compile_only = partial(function.run, warmup=True)
    with (
        mock.patch.object(dense, "_multiprocessors", return_value=1),
        mock.patch.object(dense, "_shared_memory", return_value=1024 * CARDS[capability][1]),
        mock.patch.object(
            function, "run", lambda *a, warmup, **k: compiled.append(compile_only(*a, **k))
        ),
    ):
        return launch(kernel, precision), compiled[0].metadata.shared


def main() -> None:
    rows, fits = [], True
    for capability in map(int, sys.argv[1:] or CARDS):
        name, kib = CARDS[capability]
        for kernel, precision in dense.TUNINGS:
            tuning, needed = measure(capability, kernel, precision)
            fits &= needed <= tuning.shared <= 1024 * kib
            settings = f"{tuning.dot}, tile {tuning.tile}, {tuning.warps} warps"
            rows.append(
                [name, f"{1024 * kib:,}", f"{kernel}, {precision}", settings, f"{needed:,}"]
            )
    print_table(["Card", "Has", "Kernel", "Settings", "Needs"], rows)
    sys.exit(not fits)


if __name__ == "__main__":
    main()
