"""SIMD values for Numba: a type that LLVM keeps in vector registers, with its arithmetic.

Numba vectorises a loop over a row only by loading and storing the accumulator at every edge. With `Lanes`
a kernel names a run of columns as one value, which stays in registers from a row's first edge to its last.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from lapwave.kernels.cpu.numba_internals import cgutils, intrinsic, ir


class Lanes(types.Type):
    """`vectors` registers of `size` numbers each. The first `whole` lanes are known to lie within a row."""

    def __init__(self, dtype: Any, vectors: int, size: int, whole: int) -> None:
        self.dtype, self.vectors, self.size, self.whole = dtype, vectors, size, whole
        self.count = vectors * size
        super().__init__(f"Lanes({dtype}, {vectors}, {size}, {whole})")

    def of(self, dtype: Any) -> "Lanes":
        return Lanes(dtype, self.vectors, self.size, self.whole)


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    # Not one long vector: LLVM breaks that into scalars unless its length is a power of two.
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.size)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.vectors))


def integers(values: Sequence[int]) -> Any:
    """An LLVM constant vector of int32."""
    return ir.Constant(ir.VectorType(ir.IntType(32), len(values)), list(values))


def repeat(builder: Any, scalar: Any, size: int) -> Any:
    """Emit a vector of copies of a scalar."""
    zeros = ir.Constant(ir.VectorType(scalar.type, size), None)
    return builder.shuffle_vector(
        builder.insert_element(zeros, scalar, cgutils.int32_t(0)), zeros, integers([0] * size)
    )


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def suffix(vector_type: Any) -> str:
    """The part of an intrinsic's name that gives its vector type."""
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def _first_lanes(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def lanewise(lanes: Lanes, emit: Callable[..., Any]) -> Callable[..., Any]:
    """A lowering that calls `emit(builder, *vectors)` for each register. Scalars become `lanes`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [
            cgutils.unpack_tuple(builder, value)
            if isinstance(kind, Lanes)
            else [repeat(builder, context.cast(builder, value, kind, lanes.dtype), lanes.size)] * lanes.vectors
            for kind, value in zip(signature.args, values, strict=True)
            if not isinstance(kind, types.TypeRef)
        ]
        return cgutils.pack_array(builder, [emit(builder, *vectors) for vectors in zip(*operands, strict=True)])

    return lower


def _define(functions: Sequence[Any], real: Any, integer: Any, compares: bool = False) -> None:
    def result(a: Any, b: Any) -> Any:
        lanes = _first_lanes(a, b)
        return lanes.of(types.boolean) if lanes and compares else lanes

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = _first_lanes(*signature.args)
        emit = real if isinstance(lanes.dtype, types.Float) else integer
        return lanewise(lanes, emit)(context, builder, signature, values)

    for function in functions:
        type_callable(function)(lambda context: result)
        for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *pair)(lower)


def _fusable(name: str) -> Callable[..., Any]:
    # Fusing a product with a sum is the only freedom that LLVM gets: sums keep their order, NaNs survive.
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _comparison(function: Any, symbol: str, on_floats: Any = ir.IRBuilder.fcmp_ordered) -> None:
    _define(
        [function],
        lambda builder, a, b: on_floats(builder, symbol, a, b),
        lambda builder, a, b: builder.icmp_unsigned(symbol, a, b),
        compares=True,
    )


_define([operator.add, operator.iadd], _fusable("fadd"), ir.IRBuilder.add)
_define([operator.sub], _fusable("fsub"), None)
_define([operator.mul, operator.imul], _fusable("fmul"), ir.IRBuilder.mul)
_define([operator.truediv], ir.IRBuilder.fdiv, None)
_define([operator.xor], None, ir.IRBuilder.xor)
_define([operator.or_], None, ir.IRBuilder.or_)
_define([operator.and_], None, ir.IRBuilder.and_)
_define([operator.rshift], None, ir.IRBuilder.lshr)
_comparison(operator.lt, "<")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
_comparison(operator.ne, "!=", ir.IRBuilder.fcmp_unordered)  # True for a NaN, as in IEEE 754.


@intrinsic
def fill(typing: Any, kind: Any, value: Any) -> Any:
    """Lanes of the given type that all hold `value`."""
    return kind.instance_type(kind, value), lanewise(kind.instance_type, lambda builder, vector: vector)


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """Lane by lane, `a` if the condition holds and else `b`. One of the two may be a scalar."""
    lanes = _first_lanes(a, b)
    return lanes(condition, a, b), lanewise(lanes, ir.IRBuilder.select)


@intrinsic
def count_from(typing: Any, like: Any, start: Any) -> Any:
    """start, start + 1, ... as uint32, in as many lanes as `like` has."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = repeat(builder, context.cast(builder, values[1], signature.args[1], types.uint32), like.size)
        steps = [integers(range(i, i + like.size)) for i in range(0, like.count, like.size)]
        return cgutils.pack_array(builder, [builder.add(first, step) for step in steps])

    return like.of(types.uint32)(like, start), emit


@intrinsic
def bits(typing: Any, condition: Any) -> Any:
    """Up to 64 truths as the bits of a uint64, the first lane lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(64)(0)
        for i, vector in enumerate(cgutils.unpack_tuple(builder, values[0])):
            part = builder.zext(builder.bitcast(vector, ir.IntType(condition.size)), word.type)
            word = builder.or_(word, builder.shl(part, word.type(i * condition.size)))
        return word

    return types.uint64(condition), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """The place of the lowest bit that is set. There must be one."""
    return word(word), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


def vector_exp(builder: Any, z: Any) -> Any:
    """Emit exp of a vector of float32 up to 88. It is 0 below exp(−87)."""
    kind = z.type

    def constant(value: float) -> Any:
        return ir.Constant(kind, [value] * kind.count)

    def fma(a: Any, b: Any, c: Any) -> Any:
        return call(builder, f"llvm.fmuladd.{suffix(kind)}", kind, a, b, c)

    # eᶻ = 2ᵏ eʳ with |r| ≤ ln 2 / 2. Adding 1.5 · 2²³ + 127 leaves the exponent of 2ᵏ in the low bits.
    shifted = fma(z, constant(1.4426950408889634), constant(12582912 + 127))
    k = builder.fsub(shifted, constant(12582912 + 127))
    r = fma(k, constant(2.12194440e-4), fma(k, constant(-0.693359375), z))  # ln 2, in two parts
    series = constant(1 / 5040)
    for factorial in (720, 120, 24, 6, 2, 1, 1):
        series = fma(series, r, constant(1 / factorial))
    places = integers([23] * kind.count)
    power = builder.bitcast(builder.shl(builder.bitcast(shifted, places.type), places), kind)
    underflows = builder.fcmp_ordered("<", z, constant(-87))
    return builder.select(underflows, constant(0), builder.fmul(series, power))


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """exp(min(x, 0)). float64 calls the C library; float32 is inline."""

    def emit(builder: Any, vector: Any) -> Any:
        zeros = ir.Constant(vector.type, [0.0] * x.size)
        z = builder.select(builder.fcmp_ordered(">", vector, zeros), zeros, vector)
        if x.dtype == types.float64:
            return call(builder, f"llvm.exp.{suffix(z.type)}", z.type, z)
        return vector_exp(builder, z)

    return x(x), lanewise(x, emit)


type_callable(len)(lambda context: lambda lanes: types.intp if isinstance(lanes, Lanes) else None)
lower_builtin(len, Lanes)(lambda context, builder, signature, values: cgutils.intp_t(signature.args[0].count))
