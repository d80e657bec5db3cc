"""The bf16 copies of weights and panels, which matrix products read instead of the float32 ones."""

from typing import NamedTuple

import numpy as np

from algatross.backends.cpu.compiling import subroutine
from algatross.backends.cpu.layouts import Dense
from algatross.backends.cpu.pairs import pack_neighbours, pack_pairs
from algatross.backends.cpu.products import SLACK
from algatross.backends.cpu.vectors import (
    LANES,
    Floats,
    Pointer,
    broadcast,
    floats_at,
    read,
    rows_at,
    workspace,
    write,
)

_HALF = LANES // 2


class Bf16Buffers(NamedTuple):
    """Memory for the bf16 operands of one network.

    A product sums over the two numbers of a pair, so each kind of product needs its operands paired
    along a different axis.
    """

    forward: Floats
    """Laid out as a genome. Each layer has (outputs, pairs of inputs) weights and float32 biases.
    """
    backward: Floats
    """Laid out as a genome. Each layer has (pairs of outputs, inputs) weights."""
    rows: Floats
    """The pairs of rows that the next product reads."""
    stored: Floats
    """Panels that wait for their gradients to be summed. Each holds two float32 panels' samples."""

    @classmethod
    def allocate(cls, net: Dense, panels: int) -> "Bf16Buffers":
        """Allocate buffers for `net`, with room to store `panels` float32 panels."""
        forward, backward = np.zeros((2, net.end), np.float32)
        stored = workspace((panels + 1) // 2 * net.panel_rows + SLACK)
        return cls(forward, backward, workspace(int(net.widths.max())), stored)


@subroutine
def round_weights(net: Dense, genome: Pointer, bf16: Bf16Buffers) -> None:
    """Copy a genome's weights into `bf16.forward` and `bf16.backward`."""
    for layer, start in enumerate(net.starts):
        inputs, outputs = net.widths[layer], net.widths[layer + 1]
        pairs, weights = (inputs + 1) // 2, floats_at(genome, start)
        forward, backward = floats_at(bf16.forward, start), floats_at(bf16.backward, start)
        for row in range(outputs):
            for column in range(0, inputs, LANES):
                at, left = row * inputs + column, inputs - column
                values = read(floats_at(weights, at), left)
                target = floats_at(forward, row * pairs + column // 2)
                write(target, min((left + 1) // 2, _HALF), pack_neighbours(values))
                if row % 2 == 0:
                    below = read(floats_at(weights, at + inputs), left * (row + 1 < outputs))
                    write(
                        floats_at(backward, row // 2 * inputs + column),
                        left,
                        pack_pairs(values, below),
                    )
            forward[outputs * pairs + row] = weights[outputs * inputs + row]


@subroutine
def pair_rows(source: Pointer, rows: int, bf16: Bf16Buffers) -> Pointer:
    """Round `rows` rows to bf16 and pair them in `bf16.rows`. Returns a pointer to the pairs."""
    target = rows_at(bf16.rows, 0)
    for pair in range(rows // 2):
        target[pair] = pack_pairs(source[2 * pair], source[2 * pair + 1])
    if rows % 2:
        target[rows // 2] = pack_pairs(source[rows - 1], broadcast(0))
    return target


@subroutine
def store_panel(net: Dense, panel: Pointer, panel_index: int, bf16: Bf16Buffers) -> None:
    """Round a panel into its half of a stored panel. An even index also clears the other half."""
    target = rows_at(bf16.stored, panel_index // 2 * net.panel_rows)
    if panel_index % 2 == 0:
        for row in range(net.panel_rows):
            target[row] = pack_neighbours(panel[row])
    else:
        for row in range(net.panel_rows):
            write(floats_at(target, row * LANES + _HALF), _HALF, pack_neighbours(panel[row]))
