"""A numba type for SIMD vectors of LANES floats.

Arithmetic works lane by lane, and a plain number is broadcast to every lane. A comparison gives 1
or 0. Numba's own vectoriser gives up on most of our loops, so this type does not rely on it.
Functions whose names begin with `emit` run at compile time, and generate LLVM instructions.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

Vector: TypeAlias = Any
Pointer: TypeAlias = Any
"""A pointer to floats or to vectors. Index it as in C."""
Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]

FEATURES = binding.get_host_cpu_features()
REGISTER = 16 if FEATURES.get("avx512f") else 8 if FEATURES.get("avx") else 4
"""The number of floats in one register."""
LANES = max(16, 2 * REGISTER)

FLOAT, INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: types.Type) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_VECTOR = _VectorType("Vector")


def emit_broadcast(builder: ir.IRBuilder, number: ir.Value, lanes: int = LANES) -> ir.Value:
    """Emit a vector that has `number` in every lane."""
    first = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, INT(0))
    return emit_shuffle(builder, first, first, [0] * lanes)


def emit_shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    """Emit a vector of the chosen `lanes`, which index the concatenation of `a` and `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(lanes))(lanes))


def emit_call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """Emit a call to one of LLVM's intrinsics on float vectors."""
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def register_lanewise(
    function: Callable[..., Any], emit: Callable[..., ir.Value], count: int
) -> None:
    """Make `function`, which has `count` operands, work on vectors in compiled code.

    `emit` is given the builder and the operands as vectors, and returns the result.
    """

    def result(*operands: types.Type) -> types.Type | None:
        known = all(isinstance(each, _VectorType | types.Number) for each in operands)
        return _VECTOR if known and _VECTOR in operands else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(
            builder,
            *(
                x
                if kind == _VECTOR
                else emit_broadcast(builder, context.cast(builder, x, kind, types.f4))
                for x, kind in zip(values, signature.args, strict=True)
            ),
        )

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda _: typers[count - 1])
    lower_builtin(function, _VectorType, *[types.Any] * (count - 1))(lower)
    if count == 2:
        lower_builtin(function, types.Number, _VectorType)(lower)


def where(condition: Vector, yes: Vector, no: Vector) -> Vector:
    """Return `yes` in the lanes where `condition` is not 0, and `no` in the others."""
    raise TypeError("Only compiled code has vectors.")


def sqrt(x: Vector) -> Vector:
    """Return the square root of each lane."""
    raise TypeError("Only compiled code has vectors.")


def power_of_two(x: Vector) -> Vector:
    """Return 2 to the power `x`, which must be a whole number from −126 to 127."""
    raise TypeError("Only compiled code has vectors.")


def exponent(x: Vector) -> Vector:
    """Return the floor of the base-2 logarithm of a positive number."""
    raise TypeError("Only compiled code has vectors.")


def _emit_where(b: ir.IRBuilder, condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    return b.select(b.fcmp_ordered("!=", condition, _FLOATS(None)), yes, no)


def _emit_power_of_two(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    whole = b.fptosi(x, _INTS)
    return b.bitcast(
        b.shl(b.add(whole, emit_broadcast(b, INT(127))), emit_broadcast(b, INT(23))), _FLOATS
    )


def _emit_exponent(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    biased = b.lshr(b.bitcast(x, _INTS), emit_broadcast(b, INT(23)))
    return b.sitofp(b.sub(biased, emit_broadcast(b, INT(127))), _FLOATS)


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        register_lanewise(
            _function, lambda b, x, y, m=_method: getattr(b, m)(x, y, flags=["contract"]), 2
        )
for _function, _test in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    register_lanewise(
        _function, lambda b, x, y, t=_test: b.uitofp(b.fcmp_ordered(t, x, y), _FLOATS), 2
    )
register_lanewise(operator.neg, lambda b, x: b.fneg(x), 1)
register_lanewise(abs, lambda b, x: emit_call(b, "fabs", x), 1)
register_lanewise(round, lambda b, x: emit_call(b, "rint", x), 1)
register_lanewise(sqrt, lambda b, x: emit_call(b, "sqrt", x), 1)
register_lanewise(where, _emit_where, 3)
register_lanewise(power_of_two, _emit_power_of_two, 1)
register_lanewise(exponent, _emit_exponent, 1)


@intrinsic
def broadcast(_: Any, number: types.Number) -> Any:
    """Return the vector that has `number` in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit_broadcast(builder, values[0])

    return _VECTOR(types.float32), emit


@intrinsic
def sum_lanes(_: Any, x: types.Type) -> Any:
    """Return the sum of a vector's lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        x = values[0]
        while (half := x.type.count // 2) > 0:
            halves = [emit_shuffle(builder, x, x, list(range(a, a + half))) for a in (0, half)]
            x = builder.fadd(*halves)
        return builder.extract_element(x, INT(0))

    return types.float32(_VECTOR), emit


def _make_address_intrinsic(target: types.Type) -> Any:
    @intrinsic
    def address(_: Any, source: types.Type, offset: types.Integer) -> Any:
        if isinstance(source, types.Array) and (source.dtype, source.layout) != (types.f4, "C"):
            return None

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            start = values[0]
            if isinstance(source, types.Array):
                start = context.make_array(source)(context, builder, start).data
            start = builder.bitcast(start, context.get_value_type(signature.return_type))
            return builder.gep(start, [values[1]])

        return types.CPointer(target)(source, types.int64), emit

    return address


floats_at = _make_address_intrinsic(types.float32)
"""`floats_at(source, n)` points n floats past the start of an array, or past a pointer."""
rows_at = _make_address_intrinsic(_VECTOR)
"""`rows_at(source, n)` points n vectors past it. The memory must come from `workspace`."""


@intrinsic
def prefetch(_: Any, address: types.CPointer) -> Any:
    """Start to load `address` into the L2 cache."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [values[0].type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [values[0], INT(0), INT(2), INT(1)])

    return types.void(address), emit


def workspace(rows: int) -> Floats:
    """Allocate zeroed and aligned memory for `rows` vectors."""
    memory = np.zeros((rows + 1) * LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][: rows * LANES]


def _emit_leading_mask(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    counts = emit_broadcast(builder, builder.trunc(count, INT))
    return builder.icmp_signed("<", _INTS(list(range(LANES))), counts)


def _emit_masked(
    builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value
) -> ir.Value:
    signature = ir.FunctionType(result, [each.type for each in operands])
    name = f"llvm.masked.{name}.v{LANES}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


@intrinsic
def read(_: Any, source: types.CPointer, count: types.Integer) -> Any:
    """Load a vector from `source`. If `count` is below LANES, the remaining lanes are 0."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address, count = builder.bitcast(values[0], _FLOATS.as_pointer()), values[1]
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as cases:
            with cases[0]:
                builder.store(builder.load(address, align=4), result)
            with cases[1]:
                mask = _emit_leading_mask(builder, count)
                partial = _emit_masked(
                    builder, "load", _FLOATS, address, INT(4), mask, _FLOATS(None)
                )
                builder.store(partial, result)
        return builder.load(result)

    return _VECTOR(source, types.int64), emit


@intrinsic
def write(_: Any, target: types.CPointer, count: types.Integer, x: types.Type) -> Any:
    """Store the first `count` lanes of `x` at `target`, or all of them if `count` is larger."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address, count, x = builder.bitcast(values[0], _FLOATS.as_pointer()), values[1], values[2]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as cases:
            with cases[0]:
                builder.store(x, address, align=4)
            with cases[1]:
                _emit_masked(
                    builder,
                    "store",
                    ir.VoidType(),
                    x,
                    address,
                    INT(4),
                    _emit_leading_mask(builder, count),
                )

    return types.void(target, types.int64, _VECTOR), emit
