"""Vectors in which each lane holds a pair of bf16 numbers, and their products.

AVX-512 BF16 multiplies two such pairs and adds both products to a float32 sum in one instruction.
Other processors emulate that. Their results agree to rounding, but are slower than float32.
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
    emit_broadcast,
    emit_call,
    emit_shuffle,
    register_lanewise,
)

NATIVE = bool(FEATURES.get("avx512bf16"))


class _Bf16(ir.Type):
    """LLVM's bfloat type, which llvmlite does not define."""

    def _to_string(self) -> str:
        return "bfloat"


_REGISTER = ir.VectorType(FLOAT, REGISTER)
_PAIRS = ir.VectorType(_Bf16(), 2 * REGISTER)


def pack_pairs(first: Vector, second: Vector) -> Vector:
    """Round both vectors to bf16, and pair each lane of `first` with that lane of `second`."""
    raise TypeError("Only compiled code has vectors.")


def pack_neighbours(x: Vector) -> Vector:
    """Round `x` to bf16, and pair neighbouring lanes. They fill the first half; the rest is 0."""
    raise TypeError("Only compiled code has vectors.")


def dot(a: Vector, b: Vector, sums: Vector) -> Vector:
    """Multiply the pairs of `a` and `b` lane by lane, and return `sums` plus both products."""
    raise TypeError("Only compiled code has vectors.")


def _emit_intrinsic(b: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    name = f"llvm.x86.avx512bf16.{name}.512"
    return b.call(cgutils.get_or_insert_function(b.module, signature, name), operands)


def _split_registers(b: ir.IRBuilder, x: ir.Value) -> list[ir.Value]:
    starts = range(0, x.type.count, REGISTER)
    return [emit_shuffle(b, x, x, list(range(start, start + REGISTER))) for start in starts]


def _emit_round(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit LANES 16-bit integers that hold `x` in bf16. Ties go to the even one."""
    halves = ir.VectorType(ir.IntType(16), LANES)
    if NATIVE:
        return b.bitcast(
            _emit_intrinsic(b, "cvtne2ps2bf16", _PAIRS, *_split_registers(b, x)[::-1]), halves
        )
    bits, shift = b.bitcast(x, ir.VectorType(INT, LANES)), emit_broadcast(b, INT(16))
    odd = b.and_(b.lshr(bits, shift), emit_broadcast(b, INT(1)))
    return b.trunc(b.lshr(b.add(b.add(bits, odd), emit_broadcast(b, INT(0x7FFF))), shift), halves)


def _emit_pack_pairs(b: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    lanes = [lane + side for lane in range(LANES) for side in (0, LANES)]
    return b.bitcast(
        emit_shuffle(b, _emit_round(b, first), _emit_round(b, second), lanes), first.type
    )


def _emit_pack_neighbours(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    rounded = _emit_round(b, x)
    return b.bitcast(emit_shuffle(b, rounded, rounded.type(None), list(range(2 * LANES))), x.type)


def emit_dot(b: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value) -> ir.Value:
    """Emit `dot`, for vectors or for single registers."""
    count = sums.type.count
    if NATIVE:
        results = [
            _emit_intrinsic(
                b, "dpbf16ps", _REGISTER, partial, b.bitcast(p, _PAIRS), b.bitcast(q, _PAIRS)
            )
            for p, q, partial in zip(
                *(_split_registers(b, vector) for vector in (x, y, sums)), strict=True
            )
        ]
        return emit_shuffle(b, results[0], results[-1], list(range(count)))
    bits = [b.bitcast(vector, ir.VectorType(INT, count)) for vector in (x, y)]
    for widen, operand in ((b.and_, -0x10000), (b.shl, 16)):
        factors = [
            b.bitcast(widen(vector, emit_broadcast(b, INT(operand), count)), x.type)
            for vector in bits
        ]
        sums = emit_call(b, "fmuladd", *factors, sums)
    return sums


register_lanewise(pack_pairs, _emit_pack_pairs, 2)
register_lanewise(pack_neighbours, _emit_pack_neighbours, 1)
register_lanewise(dot, emit_dot, 3)
