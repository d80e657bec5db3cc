"""A numba type for LANES floats that move through the processor's vector registers together.

Arithmetic works lane by lane, and a number stands for itself in every lane. A comparison gives 1
or 0. Numba's own vectoriser gives up on most of our loops, and this leaves nothing to it.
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
"""To floats or to vectors. Index it as in C."""
Floats: TypeAlias = NDArray[np.float32]
Integers: TypeAlias = NDArray[np.int64]

FEATURES = binding.get_host_cpu_features()
REGISTER = 16 if FEATURES.get("avx512f") else 8 if FEATURES.get("avx") else 4
"""The floats in one register."""
LANES = max(16, 2 * REGISTER)

FLOAT, INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT, LANES)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, own: types.Type) -> None:
        super().__init__(manager, own, _FLOATS)


_VECTOR = _VectorType("Vector")


def spread(builder: ir.IRBuilder, number: ir.Value, lanes: int = LANES) -> ir.Value:
    """Emit a vector that has `number` in every lane."""
    first = builder.insert_element(ir.VectorType(number.type, lanes)(None), number, INT(0))
    return shuffled(builder, first, first, [0] * lanes)


def shuffled(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, lanes: list[int]) -> ir.Value:
    """Emit the chosen lanes of `a` followed by `b`."""
    return builder.shuffle_vector(a, b, ir.VectorType(INT, len(lanes))(lanes))


def call(builder: ir.IRBuilder, name: str, *operands: ir.Value) -> ir.Value:
    """Emit one of LLVM's functions of float vectors."""
    kind = operands[0].type
    signature = ir.FunctionType(kind, [kind] * len(operands))
    name = f"llvm.{name}.v{kind.count}f32"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def lanewise(function: Callable[..., Any], emit: Callable[..., ir.Value], count: int) -> None:
    """Teach numba `function` of `count` operands, where `emit` takes the builder and vectors."""

    def result(*operands: types.Type) -> types.Type | None:
        known = all(isinstance(each, _VectorType | types.Number) for each in operands)
        return _VECTOR if known and _VECTOR in operands else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return emit(
            builder,
            *(
                x if kind == _VECTOR else spread(builder, context.cast(builder, x, kind, types.f4))
                for x, kind in zip(values, signature.args, strict=True)
            ),
        )

    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda _: typers[count - 1])
    lower_builtin(function, _VectorType, *[types.Any] * (count - 1))(lower)
    if count == 2:
        lower_builtin(function, types.Number, _VectorType)(lower)


def where(condition: Vector, yes: Vector, no: Vector) -> Vector:
    """`yes` in the lanes where `condition` is not 0, and `no` in the others."""
    raise TypeError("Only compiled code has vectors.")


def sqrt(x: Vector) -> Vector:
    raise TypeError("Only compiled code has vectors.")


def power_of_two(x: Vector) -> Vector:
    """For whole numbers from −126 to 127."""
    raise TypeError("Only compiled code has vectors.")


def exponent(x: Vector) -> Vector:
    """The floor of the base-2 logarithm of a positive number."""
    raise TypeError("Only compiled code has vectors.")


def _choose(b: ir.IRBuilder, condition: ir.Value, yes: ir.Value, no: ir.Value) -> ir.Value:
    return b.select(b.fcmp_ordered("!=", condition, _FLOATS(None)), yes, no)


def _power_of_two(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    whole = b.fptosi(x, _INTS)
    return b.bitcast(b.shl(b.add(whole, spread(b, INT(127))), spread(b, INT(23))), _FLOATS)


def _exponent(b: ir.IRBuilder, x: ir.Value) -> ir.Value:
    biased = b.lshr(b.bitcast(x, _INTS), spread(b, INT(23)))
    return b.sitofp(b.sub(biased, spread(b, INT(127))), _FLOATS)


for _name, _method in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        lanewise(_function, lambda b, x, y, m=_method: getattr(b, m)(x, y, flags=["contract"]), 2)
for _function, _test in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    lanewise(_function, lambda b, x, y, t=_test: b.uitofp(b.fcmp_ordered(t, x, y), _FLOATS), 2)
lanewise(operator.neg, lambda b, x: b.fneg(x), 1)
lanewise(abs, lambda b, x: call(b, "fabs", x), 1)
lanewise(round, lambda b, x: call(b, "rint", x), 1)
lanewise(sqrt, lambda b, x: call(b, "sqrt", x), 1)
lanewise(where, _choose, 3)
lanewise(power_of_two, _power_of_two, 1)
lanewise(exponent, _exponent, 1)


@intrinsic
def filled(_: Any, number: types.Number) -> Any:
    """The vector that has `number` in every lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return spread(builder, values[0])

    return _VECTOR(types.float32), emit


@intrinsic
def total(_: Any, x: types.Type) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        x = values[0]
        while (half := x.type.count // 2) > 0:
            halves = [shuffled(builder, x, x, list(range(a, a + half))) for a in (0, half)]
            x = builder.fadd(*halves)
        return builder.extract_element(x, INT(0))

    return types.float32(_VECTOR), emit


def _address(target: types.Type) -> Any:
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


floats_at = _address(types.float32)
"""`floats_at(source, n)` points n floats past the start of an array, or past a pointer."""
rows_at = _address(_VECTOR)
"""`rows_at(source, n)` points n vectors past it. The memory must come from `workspace`."""


@intrinsic
def prefetch(_: Any, place: types.CPointer) -> Any:
    """Start to bring `place` into the second cache."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [values[0].type, INT, INT, INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [values[0], INT(0), INT(2), INT(1)])

    return types.void(place), emit


def workspace(rows: int) -> Floats:
    """Zeroed and aligned memory for `rows` vectors."""
    memory = np.zeros((rows + 1) * LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][: rows * LANES]


def _leading(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    counts = spread(builder, builder.trunc(count, INT))
    return builder.icmp_signed("<", _INTS(list(range(LANES))), counts)


def _masked(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    signature = ir.FunctionType(result, [each.type for each in operands])
    name = f"llvm.masked.{name}.v{LANES}f32.p0"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


@intrinsic
def read(_: Any, source: types.CPointer, count: types.Integer) -> Any:
    """The `count` floats at `source`, or as many as fit, and zeros after them."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        place, count = builder.bitcast(values[0], _FLOATS.as_pointer()), values[1]
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as cases:
            with cases[0]:
                builder.store(builder.load(place, align=4), result)
            with cases[1]:
                own = _leading(builder, count)
                some = _masked(builder, "load", _FLOATS, place, INT(4), own, _FLOATS(None))
                builder.store(some, result)
        return builder.load(result)

    return _VECTOR(source, types.int64), emit


@intrinsic
def write(_: Any, target: types.CPointer, count: types.Integer, x: types.Type) -> Any:
    """Put the first `count` lanes of `x`, or all, at `target`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place, count, x = builder.bitcast(values[0], _FLOATS.as_pointer()), values[1], values[2]
        with builder.if_else(builder.icmp_signed(">=", count, count.type(LANES)), True) as cases:
            with cases[0]:
                builder.store(x, place, align=4)
            with cases[1]:
                _masked(builder, "store", ir.VoidType(), x, place, INT(4), _leading(builder, count))

    return types.void(target, types.int64, _VECTOR), emit
