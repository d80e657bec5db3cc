"""The bf16 copies of weights and panels that products read in place of the float32 ones."""

from typing import NamedTuple

import numpy as np

from algatross.backends.cpu.compiling import part
from algatross.backends.cpu.layouts import Dense
from algatross.backends.cpu.pairs import narrowed, paired
from algatross.backends.cpu.products import SLACK
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Pointer,
    filled,
    floats_at,
    read,
    rows_at,
    workspace,
    write,
)

_HALF = LANES // 2


class Rounded(NamedTuple):
    """A product sums over the two numbers of a pair, so each product pairs along another axis."""

    forward: Floats
    """As a genome, with (outputs, pairs of inputs) weights and float32 biases at each start."""
    backward: Floats
    """The same with (pairs of outputs, inputs) weights."""
    rows: Floats
    """The pairs of rows that the next product reads."""
    kept: Floats
    """Panels of twice as many samples, until their gradient is summed."""

    @classmethod
    def of(cls, net: Dense, panels: int) -> "Rounded":
        forward, backward = np.zeros((2, net.end), np.float32)
        kept = workspace((panels + 1) // 2 * net.panel_rows + SLACK)
        return cls(forward, backward, workspace(int(net.widths.max())), kept)


@part
def round_weights(net: Dense, genome: Pointer, rounded: Rounded) -> None:
    for layer, start in enumerate(net.starts):
        inputs, outputs = net.widths[layer], net.widths[layer + 1]
        pairs, weights = (inputs + 1) // 2, floats_at(genome, start)
        forward, backward = floats_at(rounded.forward, start), floats_at(rounded.backward, start)
        for row in range(outputs):
            for column in range(0, inputs, LANES):
                at, left = row * inputs + column, inputs - column
                own = read(floats_at(weights, at), left)
                place = floats_at(forward, row * pairs + column // 2)
                write(place, min((left + 1) // 2, _HALF), narrowed(own))
                if row % 2 == 0:
                    below = read(floats_at(weights, at + inputs), left * (row + 1 < outputs))
                    write(floats_at(backward, row // 2 * inputs + column), left, paired(own, below))
            forward[outputs * pairs + row] = weights[outputs * inputs + row]


@part
def pair_rows(source: Pointer, rows: int, rounded: Rounded) -> Pointer:
    target = rows_at(rounded.rows, 0)
    for pair in range(rows // 2):
        target[pair] = paired(source[2 * pair], source[2 * pair + 1])
    if rows % 2:
        target[rows // 2] = paired(source[rows - 1], filled(0))
    return target


@part
def keep(net: Dense, panel: Pointer, place: int, rounded: Rounded) -> None:
    """Put the panel of this number into its half of a kept one. The first clears the other half."""
    target = rows_at(rounded.kept, place // 2 * net.panel_rows)
    if place % 2 == 0:
        for row in range(net.panel_rows):
            target[row] = narrowed(panel[row])
    else:
        for row in range(net.panel_rows):
            write(floats_at(target, row * LANES + _HALF), _HALF, narrowed(panel[row]))
