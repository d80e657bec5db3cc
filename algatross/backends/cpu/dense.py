"""The forward and backward passes of dense layers, on one panel of samples at a time.

A *panel* holds LANES samples, as one vector (a *row*) for each feature. Where a function takes
`bf16`, None selects float32 matrix products and anything else selects bf16 ones.
"""

import numpy as np

from algatross.backends.cpu.compiling import inlined, kernel, subroutine
from algatross.backends.cpu.functions import exp, tanh
from algatross.backends.cpu.layouts import RELU, TANH, Dense
from algatross.backends.cpu.pairs import dot, pack_pairs
from algatross.backends.cpu.products import add_outer_products, product
from algatross.backends.cpu.rounding import Bf16Buffers, pair_rows
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Pointer,
    broadcast,
    floats_at,
    prefetch,
    read,
    rows_at,
    sum_lanes,
    where,
    write,
)


@subroutine
def _run_length(chosen: Integers) -> int:
    """Return the longest of LANES, 8 and 1 for which the columns come in consecutive runs."""
    breaks = 0
    for lane in range(1, LANES):
        if chosen[lane] != chosen[lane - 1] + 1:
            breaks |= lane
    return LANES if breaks == 0 else 8 if breaks % 8 == 0 else 1


@subroutine
def gather_panel(source: Pointer, rows: int, length: int, chosen: Integers, panel: Pointer) -> None:
    """Copy LANES `chosen` columns of a (rows, length) matrix into a panel."""
    run = _run_length(chosen)
    for lane in range(0, LANES, run):
        column, target = floats_at(source, chosen[lane]), floats_at(panel, lane)
        _copy(column, length, target, np.int64(LANES), rows, run)


@subroutine
def prefetch_panel(source: Pointer, rows: int, length: int, chosen: Integers) -> None:
    """Prefetch what `gather_panel` will read. This helps only if the columns come in runs."""
    for lane in range(0, min(LANES, len(chosen)), 8):
        for row in range(rows):
            prefetch(floats_at(source, row * length + chosen[lane]))


@subroutine
def scatter_panel(
    panel: Pointer, rows: int, length: int, chosen: Integers, target: Pointer
) -> None:
    """Copy a panel into LANES `chosen` columns of a (rows, length) matrix."""
    run = _run_length(chosen)
    for lane in range(0, LANES, run):
        column, source = floats_at(target, chosen[lane]), floats_at(panel, lane)
        _copy(source, np.int64(LANES), column, length, rows, run)


@inlined
def _copy(
    source: Pointer, source_stride: int, target: Pointer, target_stride: int, rows: int, run: int
) -> None:
    if run == LANES:
        for row in range(rows):
            write(
                floats_at(target, row * target_stride),
                LANES,
                read(floats_at(source, row * source_stride), LANES),
            )
    elif run == 8:
        for row in range(rows):
            write(
                floats_at(target, row * target_stride),
                8,
                read(floats_at(source, row * source_stride), 8),
            )
    else:
        for row in range(rows):
            target[row * target_stride] = source[row * source_stride]


@subroutine
def _sort_entities(net: Dense, panel: Pointer) -> None:
    """Sort the entities in a panel's inputs, nearest first, by the network's `exchanges`."""
    for exchange in net.exchanges:
        keys, entries = exchange[0], exchange[1]
        first, second = exchange[2 : 2 + entries], exchange[2 + entries :]
        near, far = broadcast(0), broadcast(0)
        for i in range(keys):
            near += panel[first[i]] * panel[first[i]]
            far += panel[second[i]] * panel[second[i]]
        for i in range(entries):
            a, b = panel[first[i]], panel[second[i]]
            panel[first[i]], panel[second[i]] = where(near > far, b, a), where(near > far, a, b)


@subroutine
def forward(net: Dense, genome: Pointer, panel: Pointer, bf16: Bf16Buffers | None) -> Pointer:
    """Compute every layer from the inputs in a panel's first rows, and return the output rows."""
    _sort_entities(net, panel)
    x, last = panel, len(net.starts) - 1
    for layer in range(last + 1):
        depth, rows = net.widths[layer], net.widths[layer + 1]
        start, y = net.starts[layer], rows_at(x, depth)
        if bf16 is None:
            product(floats_at(genome, start), rows, depth, False, x, y, None)
        else:
            weights, pairs = floats_at(bf16.forward, start), pair_rows(x, depth, bf16)
            product(weights, rows, (depth + 1) // 2, False, pairs, y, True)
        x = y
        if layer == last:
            break
        if net.activation == TANH:
            for row in range(rows):
                x[row] = tanh(x[row])
        elif net.activation == RELU:
            for row in range(rows):
                x[row] *= x[row] > 0  # `where` would become a masked store, which is slow.
        else:
            for row in range(rows):
                x[row] = where(x[row] > 0, x[row], exp(x[row]) - 1)
    return x


@subroutine
def backward(net: Dense, genome: Pointer, outputs: Pointer, bf16: Bf16Buffers | None) -> None:
    """Backpropagate the gradient of a panel's outputs to every hidden layer."""
    y = outputs
    for layer in range(len(net.starts) - 1, 0, -1):
        rows, depth = net.widths[layer], net.widths[layer + 1]
        start, x = net.starts[layer], rows_at(y, -rows)
        output_grads, grads = rows_at(y, net.grad_offset), rows_at(x, net.grad_offset)
        if bf16 is None:
            product(floats_at(genome, start), depth, rows, True, output_grads, grads, None)
        else:
            weights, pairs = floats_at(bf16.backward, start), pair_rows(output_grads, depth, bf16)
            product(weights, (depth + 1) // 2, rows, True, pairs, grads, True)
        if net.activation == TANH:
            for row in range(rows):
                grads[row] *= 1 - x[row] * x[row]
        elif net.activation == RELU:
            for row in range(rows):
                grads[row] *= x[row] > 0
        else:
            for row in range(rows):
                grads[row] *= where(x[row] > 0, 1.0, x[row] + 1)
        y = x


@subroutine
def add_gradient(
    net: Dense, first: Pointer, panels: int, gradient: Pointer, bf16: bool | None
) -> None:
    """Add the weight gradients of `panels` panels to `gradient`, which is laid out as a genome.

    The panels start at `first`. In bf16 they are the ones that `store_panel` has filled.
    """
    x = first
    for layer in range(len(net.starts)):
        columns, rows = net.widths[layer], net.widths[layer + 1]
        sums, grads = floats_at(gradient, net.starts[layer]), rows_at(x, columns + net.grad_offset)
        add_outer_products(grads, rows, x, columns, panels, net.panel_rows, sums, bf16)
        for row in range(rows):
            bias = broadcast(0)
            for panel in range(panels):
                grad = grads[panel * net.panel_rows + row]
                if bf16 is None:
                    bias += grad
                else:
                    bias = dot(grad, pack_pairs(broadcast(1), broadcast(1)), bias)
            sums[rows * columns + row] += sum_lanes(bias)
        x = rows_at(x, columns)


@kernel
def run(net: Dense, genomes: Floats, inputs: Floats, outputs: Floats, memory: Floats) -> None:
    """Run the networks of (K, G) genomes on (K, ·, N) `inputs`, and write (K, ·, N) `outputs`."""
    panel, length = rows_at(memory, 0), inputs.shape[2]
    for k in range(len(genomes)):
        for start in range(0, length, LANES):
            for row in range(inputs.shape[1]):
                panel[row] = read(floats_at(inputs[k], row * length + start), length - start)
            results = forward(net, floats_at(genomes[k], 0), panel, None)
            for row in range(outputs.shape[1]):
                write(floats_at(outputs[k], row * length + start), length - start, results[row])
