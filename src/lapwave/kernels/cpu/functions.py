"""LLVM instructions for the functions in a message's formula. float32 is inline; float64 calls the C library."""

import math
from collections.abc import Sequence
from typing import Any

from lapwave.kernels.cpu.lanes import call, integers, suffix, vector_exp
from lapwave.kernels.cpu.numba_internals import cgutils, ir

# Abramowitz and Stegun, 7.1.26: within 1.5e-7 of erf.
_ERF_SCALE, _ERF_SERIES = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0.0)
# Near 0 that error would be most of the value. Below 1/4, these terms in x² are exact in float32.
_ERF_TAYLOR = [2 / math.sqrt(math.pi) / divisor for divisor in (-42, 10, -3, 1)]
_SQRT_HALF_BITS = 0x3F3504F3
_SMALLEST_NORMAL = 2.0**-126


def emit_function(builder: Any, name: str, x: Any) -> Any:
    """exp, log, sqrt, erf, sin or cos of a vector."""
    if name == "sqrt":
        return call(builder, f"llvm.sqrt.{suffix(x.type)}", x.type, x)
    if x.type.element == ir.DoubleType():
        return _lane_by_lane(builder, name, x)
    return _INLINE[name](builder, x) if name in _INLINE else _lane_by_lane(builder, f"{name}f", x)


def constant(like: Any, value: float) -> Any:
    return ir.Constant(like.type, [value] * like.type.count)


def _lane_by_lane(builder: Any, name: str, x: Any) -> Any:
    for lane in map(cgutils.int32_t, range(x.type.count)):
        x = builder.insert_element(x, call(builder, name, x.type.element, builder.extract_element(x, lane)), lane)
    return x


def _series(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    """A polynomial by Horner's rule, the highest power first."""
    total = constant(x, coefficients[0])
    for coefficient in coefficients[1:]:
        total = call(builder, f"llvm.fmuladd.{suffix(x.type)}", x.type, total, x, constant(x, coefficient))
    return total


def _where(builder: Any, x: Any, comparison: str, bound: float, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, x, constant(x, bound)), then, otherwise)


def _exp(builder: Any, x: Any) -> Any:
    # The inline form ends at e⁸⁸, a little short of the largest float32.
    beyond = builder.fsub(_where(builder, x, ">", 89, constant(x, 89), x), constant(x, 1))
    value = vector_exp(builder, _where(builder, x, ">", 88, beyond, x))
    return _where(builder, x, ">", 88, builder.fmul(value, constant(x, math.e)), value)


def _log(builder: Any, x: Any) -> Any:
    """x = 2ᵏ m with m between √½ and √2, and log m = 2 artanh((m − 1) / (m + 1)) by its series."""
    whole = integers([0] * x.type.count)
    normal = _where(builder, x, "<", _SMALLEST_NORMAL, builder.fmul(x, constant(x, 2.0**24)), x)
    bits = builder.bitcast(normal, whole.type)
    exponent = builder.ashr(builder.sub(bits, constant(whole, _SQRT_HALF_BITS)), constant(whole, 23))
    m = builder.bitcast(builder.sub(bits, builder.shl(exponent, constant(whole, 23))), x.type)
    k = builder.sitofp(exponent, x.type)
    k = _where(builder, x, "<", _SMALLEST_NORMAL, builder.fsub(k, constant(x, 24)), k)
    s = builder.fdiv(builder.fsub(m, constant(x, 1)), builder.fadd(m, constant(x, 1)))
    near_one = builder.fmul(s, _series(builder, builder.fmul(s, s), [2 / 9, 2 / 7, 2 / 5, 2 / 3, 2]))
    value = builder.fadd(builder.fmul(k, constant(x, math.log(2))), near_one)
    outside = _where(builder, x, "==", 0, constant(x, -math.inf), constant(x, math.nan))
    return _where(builder, x, ">", 0, _where(builder, x, "==", math.inf, x, value), outside)


def _erf(builder: Any, x: Any) -> Any:
    size = call(builder, f"llvm.fabs.{suffix(x.type)}", x.type, x)
    t = builder.fdiv(constant(x, 1), _series(builder, size, [_ERF_SCALE, 1]))
    bell = vector_exp(builder, builder.fneg(builder.fmul(x, x)))
    value = builder.fsub(constant(x, 1), builder.fmul(_series(builder, t, _ERF_SERIES), bell))
    near_zero = builder.fmul(x, _series(builder, builder.fmul(x, x), _ERF_TAYLOR))
    return _where(builder, size, "<", 0.25, near_zero, _where(builder, x, "<", 0, builder.fneg(value), value))


_INLINE = {"exp": _exp, "log": _log, "erf": _erf}
