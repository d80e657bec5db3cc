"""The forward and backward passes of dense layers, on one panel of samples at a time."""

import numpy as np

from algatross.backends.cpu.compiling import inlined, kernel, part
from algatross.backends.cpu.functions import exp, tanh
from algatross.backends.cpu.layouts import RELU, TANH, Dense
from algatross.backends.cpu.pairs import dot, paired
from algatross.backends.cpu.products import add_outer_products, product
from algatross.backends.cpu.rounding import Rounded, pair_rows
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Integers,
    Pointer,
    filled,
    floats_at,
    prefetch,
    read,
    rows_at,
    total,
    where,
    write,
)


@part
def _run_length(chosen: Integers) -> int:
    """The longest of LANES, 8 and 1 for which a panel's columns come in runs of neighbours."""
    breaks = 0
    for lane in range(1, LANES):
        if chosen[lane] != chosen[lane - 1] + 1:
            breaks |= lane
    return LANES if breaks == 0 else 8 if breaks % 8 == 0 else 1


@part
def take(source: Pointer, rows: int, length: int, chosen: Integers, panel: Pointer) -> None:
    """Copy LANES `chosen` columns of a (rows, length) matrix into a panel."""
    run = _run_length(chosen)
    for lane in range(0, LANES, run):
        column, target = floats_at(source, chosen[lane]), floats_at(panel, lane)
        _copy(column, length, target, np.int64(LANES), rows, run)


@part
def expect(source: Pointer, rows: int, length: int, chosen: Integers) -> None:
    """Have the cache fetch what `take` will want, if its columns come in runs."""
    for lane in range(0, min(LANES, len(chosen)), 8):
        for row in range(rows):
            prefetch(floats_at(source, row * length + chosen[lane]))


@part
def give(panel: Pointer, rows: int, length: int, chosen: Integers, target: Pointer) -> None:
    """The reverse of `take`."""
    run = _run_length(chosen)
    for lane in range(0, LANES, run):
        column, source = floats_at(target, chosen[lane]), floats_at(panel, lane)
        _copy(source, np.int64(LANES), column, length, rows, run)


@inlined
def _copy(source: Pointer, step: int, target: Pointer, stride: int, rows: int, run: int) -> None:
    if run == LANES:
        for row in range(rows):
            write(
                floats_at(target, row * stride), LANES, read(floats_at(source, row * step), LANES)
            )
    elif run == 8:
        for row in range(rows):
            write(floats_at(target, row * stride), 8, read(floats_at(source, row * step), 8))
    else:
        for row in range(rows):
            target[row * stride] = source[row * step]


@part
def _sort(net: Dense, panel: Pointer) -> None:
    for exchange in net.exchanges:
        keys, entries = exchange[0], exchange[1]
        first, second = exchange[2 : 2 + entries], exchange[2 + entries :]
        near, far = filled(0), filled(0)
        for i in range(keys):
            near += panel[first[i]] * panel[first[i]]
            far += panel[second[i]] * panel[second[i]]
        for i in range(entries):
            a, b = panel[first[i]], panel[second[i]]
            panel[first[i]], panel[second[i]] = where(near > far, b, a), where(near > far, a, b)


@part
def forward(net: Dense, genome: Pointer, panel: Pointer, rounded: Rounded | None) -> Pointer:
    """From the inputs in a panel's first rows, fill in every layer. Returns the outputs."""
    _sort(net, panel)
    x, last = panel, len(net.starts) - 1
    for layer in range(last + 1):
        depth, rows = net.widths[layer], net.widths[layer + 1]
        start, y = net.starts[layer], rows_at(x, depth)
        if rounded is None:
            product(floats_at(genome, start), rows, depth, False, x, y, None)
        else:
            weights, pairs = floats_at(rounded.forward, start), pair_rows(x, depth, rounded)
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


@part
def backward(net: Dense, genome: Pointer, outputs: Pointer, rounded: Rounded | None) -> None:
    """From the slopes of a panel's outputs, fill in those of every hidden layer."""
    y = outputs
    for layer in range(len(net.starts) - 1, 0, -1):
        rows, depth = net.widths[layer], net.widths[layer + 1]
        start, x = net.starts[layer], rows_at(y, -rows)
        later, slopes = rows_at(y, net.to_slopes), rows_at(x, net.to_slopes)
        if rounded is None:
            product(floats_at(genome, start), depth, rows, True, later, slopes, None)
        else:
            weights, pairs = floats_at(rounded.backward, start), pair_rows(later, depth, rounded)
            product(weights, (depth + 1) // 2, rows, True, pairs, slopes, True)
        if net.activation == TANH:
            for row in range(rows):
                slopes[row] *= 1 - x[row] * x[row]
        elif net.activation == RELU:
            for row in range(rows):
                slopes[row] *= x[row] > 0
        else:
            for row in range(rows):
                slopes[row] *= where(x[row] > 0, 1.0, x[row] + 1)
        y = x


@part
def add_gradient(
    net: Dense, first: Pointer, panels: int, gradient: Pointer, rounded: bool | None
) -> None:
    """Add what some panels, or some kept ones, say to a gradient that is laid out as a genome."""
    x = first
    for layer in range(len(net.starts)):
        columns, rows = net.widths[layer], net.widths[layer + 1]
        sums, slopes = floats_at(gradient, net.starts[layer]), rows_at(x, columns + net.to_slopes)
        add_outer_products(slopes, rows, x, columns, panels, net.panel_rows, sums, rounded)
        for row in range(rows):
            bias = filled(0)
            for panel in range(panels):
                own = slopes[panel * net.panel_rows + row]
                if rounded is None:
                    bias += own
                else:
                    bias = dot(own, paired(filled(1), filled(1)), bias)
            sums[rows * columns + row] += total(bias)
        x = rows_at(x, columns)


@kernel
def run(net: Dense, genomes: Floats, inputs: Floats, outputs: Floats, memory: Floats) -> None:
    """(K, G) genomes turn (K, inputs, N) into (K, outputs, N)."""
    panel, length = rows_at(memory, 0), inputs.shape[2]
    for k in range(len(genomes)):
        for start in range(0, length, LANES):
            for row in range(inputs.shape[1]):
                panel[row] = read(floats_at(inputs[k], row * length + start), length - start)
            results = forward(net, floats_at(genomes[k], 0), panel, None)
            for row in range(outputs.shape[1]):
                write(floats_at(outputs[k], row * length + start), length - start, results[row])
