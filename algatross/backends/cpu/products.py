"""Matrix products, computed in tiles whose sums never leave the registers.

A *panel* holds LANES samples as rows of vectors, one row for each feature. A tile has twelve
registers of sums, which leaves four of AVX2's sixteen for its operands. Where `bf16` is not None,
both operands hold pairs of bf16, and the sums go over both numbers of each pair.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from algatross.backends.cpu.compiling import subroutine
from algatross.backends.cpu.pairs import emit_dot
from algatross.backends.cpu.vectors import (
    FLOAT,
    LANES,
    REGISTER,
    Pointer,
    emit_broadcast,
    emit_call,
    emit_shuffle,
    floats_at,
    rows_at,
)

_INDEX = ir.IntType(64)
_WIDE = 4
# This many rows of inputs are multiplied by every gradient row in turn, so they stay in L1 cache.
_STRIP = 20
SLACK = _WIDE
"""`add_outer_products` touches this many rows past its `inputs`, and floats past its `sums`."""


def _emit_multiply_add(
    b: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value, bf16: Any
) -> None:
    before = b.load(sums)
    plain = bf16 == types.none
    b.store(emit_call(b, "fmuladd", x, y, before) if plain else emit_dot(b, x, y, before), sums)


def _make_product_tile(rows: int) -> Any:
    """Return an intrinsic that computes `product` for a fixed number of rows."""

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
        bf16: Any,
    ) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
            matrix, down, across, depth, source, target, bias, _ = values
            starts = [b.gep(matrix, [b.mul(down, _INDEX(r))]) for r in range(rows)]
            addresses = [b.gep(target, [_INDEX(r)]) for r in range(rows)]
            zeros = ir.VectorType(FLOAT, LANES)(None)
            sums = [cgutils.alloca_once_value(b, zeros) for _ in range(rows)]
            with b.if_then(b.icmp_signed("!=", bias, _INDEX(0))):
                for r, accumulator in enumerate(sums):
                    b.store(
                        emit_broadcast(b, b.load(b.gep(matrix, [b.add(bias, _INDEX(r))]))),
                        accumulator,
                    )
            with cgutils.for_range(b, depth) as loop:
                x, column = b.load(b.gep(source, [loop.index])), b.mul(across, loop.index)
                for start, accumulator in zip(starts, sums, strict=True):
                    factor = emit_broadcast(b, b.load(b.gep(start, [column])))
                    _emit_multiply_add(b, factor, x, accumulator, bf16)
            for accumulator, address in zip(sums, addresses, strict=True):
                b.store(b.load(accumulator), address)

        return types.void(matrix, *[types.int64] * 3, source, target, types.int64, bf16), emit

    return tile


_SIX, _FIVE, _FOUR, _TWO, _ONE = map(_make_product_tile, (6, 5, 4, 2, 1))


@subroutine
def product(
    matrix: Pointer,
    outputs: int,
    inputs: int,
    transposed: bool,
    source: Pointer,
    target: Pointer,
    bf16: object,
) -> None:
    """Multiply an (outputs, inputs) matrix by a panel's `source` rows, into its `target` rows.

    The biases that follow the matrix are added, unless it is `transposed`.
    """
    rows, depth = (inputs, outputs) if transposed else (outputs, inputs)
    down, across = (1, inputs) if transposed else (inputs, 1)
    while rows:
        count = 6 if rows > 8 or rows == 6 else 5 if rows == 5 else 4 if rows > 3 else min(rows, 2)
        bias = 0 if transposed else rows * depth + outputs - rows  # Relative to `matrix`.
        if count == 6:
            _SIX(matrix, down, across, depth, source, target, bias, bf16)
        elif count == 5:
            _FIVE(matrix, down, across, depth, source, target, bias, bf16)
        elif count == 4:
            _FOUR(matrix, down, across, depth, source, target, bias, bf16)
        elif count == 2:
            _TWO(matrix, down, across, depth, source, target, bias, bf16)
        else:
            _ONE(matrix, down, across, depth, source, target, bias, bf16)
        matrix, target, rows = floats_at(matrix, count * down), rows_at(target, count), rows - count


def _emit_four_sums(b: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """Emit the sum of each of four registers' lanes, as one vector."""

    def pairs(x: ir.Value, y: ir.Value) -> ir.Value:  # Within fours, as processors shuffle fastest.
        evens = [q + s + i for q in range(0, REGISTER, 4) for s in (0, REGISTER) for i in (0, 2)]
        return b.fadd(emit_shuffle(b, x, y, evens), emit_shuffle(b, x, y, [i + 1 for i in evens]))

    x = pairs(pairs(*vectors[:2]), pairs(*vectors[2:]))
    while (half := x.type.count // 2) >= 4:
        x = b.fadd(*(emit_shuffle(b, x, x, list(range(a, a + half))) for a in (0, half)))
    return x


def _make_outer_tile(rows: int) -> Any:
    """Return an intrinsic for `add_outer_products` on `rows` rows and at most four columns.

    Its argument `left` is the number of columns that remain.
    """
    register, four, per_row = (
        ir.VectorType(FLOAT, REGISTER),
        ir.VectorType(FLOAT, 4),
        LANES // REGISTER,
    )

    @intrinsic
    def tile(
        _: Any,
        grads: Any,
        inputs: Any,
        panels: Any,
        stride: Any,
        sums: Any,
        down: Any,
        left: Any,
        bf16: Any,
    ) -> Any:
        def emit(context: Any, b: ir.IRBuilder, signature: Any, values: Any) -> None:
            grads, inputs, panels, stride, sums, down, left, _ = values
            accumulators = [
                [cgutils.alloca_once_value(b, register(None)) for _ in range(_WIDE)]
                for _ in range(rows)
            ]

            def piece(start: ir.Value, row: int, number: int) -> ir.Value:
                pieces = b.bitcast(start, register.as_pointer())
                return b.load(b.gep(pieces, [_INDEX(row * per_row + number)]))

            with cgutils.for_range(b, panels) as loop:
                tall, wide = (b.gep(x, [b.mul(stride, loop.index)]) for x in (grads, inputs))
                for number in range(per_row):
                    factors = [piece(tall, r, number) for r in range(rows)]
                    for c in range(_WIDE):
                        x = piece(wide, c, number)
                        for factor, row_sums in zip(factors, accumulators, strict=True):
                            _emit_multiply_add(b, factor, x, row_sums[c], bf16)
            columns = ir.VectorType(_INDEX, 4)(list(range(4)))
            wanted = b.icmp_signed("<", columns, emit_broadcast(b, left, 4))
            for r, row_sums in enumerate(accumulators):
                added = b.select(
                    wanted, _emit_four_sums(b, [b.load(x) for x in row_sums]), four(None)
                )
                address = b.bitcast(b.gep(sums, [b.mul(down, _INDEX(r))]), four.as_pointer())
                b.store(b.fadd(b.load(address, align=4), added), address, align=4)

        integer = types.int64
        return types.void(grads, inputs, integer, integer, sums, integer, integer, bf16), emit

    return tile


_THREE_BY_FOUR, _TWO_BY_FOUR, _ONE_BY_FOUR = map(_make_outer_tile, (3, 2, 1))


@subroutine
def add_outer_products(
    grads: Pointer,
    rows: int,
    inputs: Pointer,
    columns: int,
    panels: int,
    stride: int,
    sums: Pointer,
    bf16: object,
) -> None:
    """Add the outer product of `grads` and `inputs`, over all samples, to (rows, columns) `sums`.

    The samples are in `panels` panels, which lie `stride` rows apart.
    """
    for first in range(0, columns, _STRIP):
        row = 0
        while row < rows:
            count, tall = 2 if rows - row == 4 else min(rows - row, 3), rows_at(grads, row)
            for column in range(first, min(first + _STRIP, columns), _WIDE):
                wide, place = rows_at(inputs, column), floats_at(sums, row * columns + column)
                left = columns - column
                if count == 3:
                    _THREE_BY_FOUR(tall, wide, panels, stride, place, columns, left, bf16)
                elif count == 2:
                    _TWO_BY_FOUR(tall, wide, panels, stride, place, columns, left, bf16)
                else:
                    _ONE_BY_FOUR(tall, wide, panels, stride, place, columns, left, bf16)
            row += count
