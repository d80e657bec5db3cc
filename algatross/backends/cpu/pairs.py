"""Vectors in which each lane holds a pair of bf16 numbers, and their products.

AVX-512 BF16 multiplies two such pairs and adds both products to a float32 sum in one instruction.
Other processors get the same to rounding, but more slowly than in float32.
"""

from llvmlite import ir
from numba.core import cgutils

from algatross.backends.cpu.vectors import (
    FEATURES,
    FLOAT,
    INT,
    LANES,
    REGISTER,
    Vector,
    call,
    lanewise,
    shuffled,
    spread,
)

NATIVE = bool(FEATURES.get("avx512bf16"))


class _Bf16(ir.Type):
    """llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


_REGISTER = ir.VectorType(FLOAT, REGISTER)
_PAIRS = ir.VectorType(_Bf16(), 2 * REGISTER)


def paired(first: Vector, second: Vector) -> Vector:
    """Each lane of `first`, rounded, beside the same lane of `second`."""
    raise TypeError("Only compiled code has vectors.")


def narrowed(x: Vector) -> Vector:
    """The lanes of `x`, rounded, as pairs of neighbours in the first half. The rest is 0."""
    raise TypeError("Only compiled code has vectors.")


def dot(a: Vector, b: Vector, sums: Vector) -> Vector:
    """`sums` plus both products of each lane's pairs."""
    raise TypeError("Only compiled code has vectors.")


def _intrinsic(b: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [each.type for each in operands])
    name = f"llvm.x86.avx512bf16.{name}.512"
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), operands)


def _registers(b: ir.IRBuilder, x: ir.Value) -> list[ir.Value]:
    starts = range(0, x.type.count, REGISTER)
    return [shuffled(b, x, x, list(range(start, start + REGISTER))) for start in starts]


def _rounded(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit LANES 16-bit integers that hold `x` in bf16. Ties go to the even one."""
    halves = ir.VectorType(ir.IntType(16), LANES)
    if NATIVE:
        return b.bitcast(_intrinsic(b, "cvtne2ps2bf16", _PAIRS, *_registers(b, x)[::-1]), halves)
    bits, shift = b.bitcast(x, ir.VectorType(INT, LANES)), spread(b, INT(16))
    odd = b.and_(b.lshr(bits, shift), spread(b, INT(1)))
    return b.trunc(b.lshr(b.add(b.add(bits, odd), spread(b, INT(0x7FFF))), shift), halves)


def _paired(b: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    lanes = [lane + side for lane in range(LANES) for side in (0, LANES)]
    return b.bitcast(shuffled(b, _rounded(b, first), _rounded(b, second), lanes), first.type)


def _narrowed(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    rounded = _rounded(b, x)
    return b.bitcast(shuffled(b, rounded, rounded.type(None), list(range(2 * LANES))), x.type)


def emit_dot(b: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value) -> ir.Value:
    """Emit `dot`, for vectors or for single registers."""
    count = sums.type.count
    if NATIVE:
        results = [
            _intrinsic(b, "dpbf16ps", _REGISTER, own, b.bitcast(p, _PAIRS), b.bitcast(q, _PAIRS))
            for p, q, own in zip(*(_registers(b, each) for each in (x, y, sums)), strict=True)
        ]
        return shuffled(b, results[0], results[-1], list(range(count)))
    bits = [b.bitcast(each, ir.VectorType(INT, count)) for each in (x, y)]
    for widen, operand in ((b.and_, -0x10000), (b.shl, 16)):
        factors = [b.bitcast(widen(each, spread(b, INT(operand), count)), x.type) for each in bits]
        sums = call(b, "fmuladd", *factors, sums)
    return sums


lanewise(paired, _paired, 2)
lanewise(narrowed, _narrowed, 1)
lanewise(dot, emit_dot, 3)
