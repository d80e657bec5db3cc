"""Matrix products, in tiles whose sums never leave the registers.

A *panel* holds LANES samples as rows of vectors, one row for each feature. A tile has twelve
registers of sums, which leaves four of AVX2's sixteen for its operands. Where `rounded` is
not None, both operands hold pairs of bf16, and the sums go over both numbers of each pair.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from algatross.backends.cpu.compiling import part
from algatross.backends.cpu.pairs import emit_dot
from algatross.backends.cpu.vectors import (
    FLOAT,
    LANES,
    REGISTER,
    Pointer,
    call,
    floats_at,
    rows_at,
    shuffled,
    spread,
)

_INDEX = ir.IntType(64)
_WIDE = 4
# Rows of inputs that meet every slope before the next ones do, and so stay in the nearest cache.
_STRIP = 20
SLACK = _WIDE
"""`add_outer_products` touches this many rows past its `inputs`, and floats past its `sums`."""


def _multiply_add(b: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value, rounded: Any) -> None:
    before = b.load(sums)
    plain = rounded == types.none
    b.store(call(b, "fmuladd", x, y, before) if plain else emit_dot(b, x, y, before), sums)


def _product_tile(rows: int) -> Any:
    """`product` for a fixed number of rows."""

    @intrinsic
    def tile(
        _: Any,
        matrix: Any,
        down: Any,
        across: Any,
        depth: Any,
        source: Any,
        target: Any,
        bias: Any,
        rounded: Any,
    ) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
            matrix, down, across, depth, source, target, bias, _ = values
            starts = [b.gep(matrix, [b.mul(down, _INDEX(r))]) for r in range(rows)]
            places = [b.gep(target, [_INDEX(r)]) for r in range(rows)]
            zeros = ir.VectorType(FLOAT, LANES)(None)
            sums = [cgutils.alloca_once_value(b, zeros) for _ in range(rows)]
            with b.if_then(b.icmp_signed("!=", bias, _INDEX(0))):
                for r, own in enumerate(sums):
                    b.store(spread(b, b.load(b.gep(matrix, [b.add(bias, _INDEX(r))]))), own)
            with cgutils.for_range(b, depth) as loop:
                x, column = b.load(b.gep(source, [loop.index])), b.mul(across, loop.index)
                for start, own in zip(starts, sums, strict=True):
                    factor = spread(b, b.load(b.gep(start, [column])))
                    _multiply_add(b, factor, x, own, rounded)
            for own, place in zip(sums, places, strict=True):
                b.store(b.load(own), place)

        return types.void(matrix, *[types.int64] * 3, source, target, types.int64, rounded), emit

    return tile


_SIX, _FIVE, _FOUR, _TWO, _ONE = map(_product_tile, (6, 5, 4, 2, 1))


@part
def product(
    matrix: Pointer,
    outputs: int,
    inputs: int,
    transposed: bool,
    source: Pointer,
    target: Pointer,
    rounded: object,
) -> None:
    """A panel's `target` rows become an (outputs, inputs) matrix times its `source` rows.

    The biases that follow the matrix are added, unless it is `transposed`.
    """
    rows, depth = (inputs, outputs) if transposed else (outputs, inputs)
    down, across = (1, inputs) if transposed else (inputs, 1)
    while rows:
        count = 6 if rows > 8 or rows == 6 else 5 if rows == 5 else 4 if rows > 3 else min(rows, 2)
        bias = 0 if transposed else rows * depth + outputs - rows  # From this tile's first weight.
        if count == 6:
            _SIX(matrix, down, across, depth, source, target, bias, rounded)
        elif count == 5:
            _FIVE(matrix, down, across, depth, source, target, bias, rounded)
        elif count == 4:
            _FOUR(matrix, down, across, depth, source, target, bias, rounded)
        elif count == 2:
            _TWO(matrix, down, across, depth, source, target, bias, rounded)
        else:
            _ONE(matrix, down, across, depth, source, target, bias, rounded)
        matrix, target, rows = floats_at(matrix, count * down), rows_at(target, count), rows - count


def _four_totals(b: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Emit the sum of each of four registers' lanes, as one vector."""

    def pairs(x: ir.Value, y: ir.Value) -> ir.Value:  # Within fours, as processors shuffle fastest.
        evens = [q + s + i for q in range(0, REGISTER, 4) for s in (0, REGISTER) for i in (0, 2)]
        return b.fadd(shuffled(b, x, y, evens), shuffled(b, x, y, [i + 1 for i in evens]))

    x = pairs(pairs(*vectors[:2]), pairs(*vectors[2:]))
    while (half := x.type.count // 2) >= 4:
        x = b.fadd(*(shuffled(b, x, x, list(range(a, a + half))) for a in (0, half)))
    return x


def _outer_tile(rows: int) -> Any:
    """`add_outer_products` for a fixed number of rows, and the next four of `left` columns."""
    register, four, per_row = (
        ir.VectorType(FLOAT, REGISTER),
        ir.VectorType(FLOAT, 4),
        LANES // REGISTER,
    )

    @intrinsic
    def tile(
        _: Any,
        slopes: Any,
        inputs: Any,
        panels: Any,
        stride: Any,
        sums: Any,
        down: Any,
        left: Any,
        rounded: Any,
    ) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
            slopes, inputs, panels, stride, sums, down, left, _ = values
            cells = [
                [cgutils.alloca_once_value(b, register(None)) for _ in range(_WIDE)]
                for _ in range(rows)
            ]

            def piece(start: ir.Value, row: int, number: int) -> ir.Value:
                pieces = b.bitcast(start, register.as_pointer())
                return b.load(b.gep(pieces, [_INDEX(row * per_row + number)]))

            with cgutils.for_range(b, panels) as loop:
                tall, wide = (b.gep(x, [b.mul(stride, loop.index)]) for x in (slopes, inputs))
                for number in range(per_row):
                    factors = [piece(tall, r, number) for r in range(rows)]
                    for c in range(_WIDE):
                        x = piece(wide, c, number)
                        for factor, own in zip(factors, cells, strict=True):
                            _multiply_add(b, factor, x, own[c], rounded)
            columns = ir.VectorType(_INDEX, 4)(list(range(4)))
            wanted = b.icmp_signed("<", columns, spread(b, left, 4))
            for r, own in enumerate(cells):
                added = b.select(wanted, _four_totals(b, [b.load(x) for x in own]), four(None))
                place = b.bitcast(b.gep(sums, [b.mul(down, _INDEX(r))]), four.as_pointer())
                b.store(b.fadd(b.load(place, align=4), added), place, align=4)

        whole = types.int64
        return types.void(slopes, inputs, whole, whole, sums, whole, whole, rounded), emit

    return tile


_THREE_BY_FOUR, _TWO_BY_FOUR, _ONE_BY_FOUR = map(_outer_tile, (3, 2, 1))


@part
def add_outer_products(
    slopes: Pointer,
    rows: int,
    inputs: Pointer,
    columns: int,
    panels: int,
    stride: int,
    sums: Pointer,
    rounded: object,
) -> None:
    """To (rows, columns) `sums`, add each row of `slopes` times each of `inputs`, over all samples.

    The samples are in `panels` panels, which lie `stride` rows apart.
    """
    for first in range(0, columns, _STRIP):
        row = 0
        while row < rows:
            count, tall = 2 if rows - row == 4 else min(rows - row, 3), rows_at(slopes, row)
            for column in range(first, min(first + _STRIP, columns), _WIDE):
                wide, place = rows_at(inputs, column), floats_at(sums, row * columns + column)
                left = columns - column
                if count == 3:
                    _THREE_BY_FOUR(tall, wide, panels, stride, place, columns, left, rounded)
                elif count == 2:
                    _TWO_BY_FOUR(tall, wide, panels, stride, place, columns, left, rounded)
                else:
                    _ONE_BY_FOUR(tall, wide, panels, stride, place, columns, left, rounded)
            row += count
