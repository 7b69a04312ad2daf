"""torch's elementwise functions as formulas. Each takes the arguments of its namesake, and has its slope at a kink."""

import functools
import math
from collections.abc import Callable
from typing import Any

from lapwave.kernels.formulas import Formula, Operand, apply, choose, magnitude

# Their last argument shapes the formula, so it is no number to pass with each call.
FIXED_LAST_ARGUMENT = {"pow", "__pow__"}
COMPARISONS = {"gt", "ge", "lt", "le"}
# A power is written out as a product of up to so many factors.
_MOST_FACTORS = 8
_OPERATIONS = "exp", "expm1", "log", "log1p", "sqrt", "sigmoid", "tanh", "erf", "sin", "cos"


class NoFormula(Exception):
    """Raised with the name of the operation that keeps a message from being fused."""


def _function(name: str) -> Callable[[Operand], Formula]:
    return lambda x: apply(name, x)


exp, expm1, log1p, sigmoid, sqrt, tanh = map(_function, ("exp", "expm1", "log1p", "sigmoid", "sqrt", "tanh"))


def _power(x: Formula, exponent: Any) -> Formula:
    if not isinstance(exponent, int | float) or exponent * 2 % 1 or not 0 < abs(exponent) <= _MOST_FACTORS:
        raise NoFormula("pow")
    factors = [x] * int(abs(exponent))
    if exponent % 1:
        # Above the first power the slope at 0 is 0, which the root's infinite slope would turn into NaN.
        factors.append(sqrt(choose(x, "==", 0, 0, x) if exponent > 1 else x))
    product = functools.reduce(Formula.__mul__, factors)
    return 1 / product if exponent < 0 else product


def _clamp(x: Formula, min: "Operand | None" = None, max: "Operand | None" = None) -> Formula:
    if min is not None:
        x = choose(min, ">", x, min, x)
    return x if max is None else choose(x, ">", max, max, x)


def _hardtanh(x: Formula, min_val: Operand = -1, max_val: Operand = 1) -> Formula:
    return choose(min_val, ">=", x, min_val, choose(x, ">=", max_val, max_val, x))


def _larger(a: Formula, b: Formula, then: Formula, otherwise: Formula) -> Formula:
    """At a tie the two share the gradient, and a NaN in either stays."""
    return choose(a, ">", b, then, choose(b, ">", a, otherwise, a * 0.5 + b * 0.5))


def _elu(x: Formula, alpha: Operand = 1) -> Formula:
    return choose(x, ">", 0, x, expm1(_clamp(x, max=0)) * alpha)


def _softplus(x: Formula, beta: Operand = 1, threshold: Operand = 20) -> Formula:
    return choose(x * beta, ">", threshold, x, log1p(exp(_clamp(x * beta, max=threshold))) / beta)


def _gelu(x: Formula, approximate: str = "none") -> Formula:
    if approximate == "tanh":
        return x * 0.5 * (tanh((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
    return x * 0.5 * (apply("erf", x * math.sqrt(0.5)) + 1)


def _divide(a: Formula, b: Operand, rounding_mode: str | None = None) -> Formula:
    if rounding_mode is not None:
        raise NoFormula("div")
    return a / b


def _scaled(x: Formula, alpha: "Operand | None") -> Formula:
    return x if alpha is None else x * alpha


FORMULAS: dict[str, Callable[..., Formula]] = {
    **{name: _function(name) for name in _OPERATIONS},
    "add": lambda a, b, alpha=None: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=None: a - _scaled(b, alpha),
    "__rsub__": lambda a, b: b - a,
    "mul": lambda a, b: a * b,
    "div": _divide,
    "true_divide": _divide,
    "__rdiv__": lambda a, b: b / a,
    "neg": lambda x: -x,
    "abs": magnitude,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "pow": _power,
    "__pow__": _power,
    "clone": lambda x: x,
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": lambda x, min: _clamp(x, min),
    "clamp_max": lambda x, max: _clamp(x, None, max),
    "maximum": lambda a, b: _larger(a, b, a, b),
    "minimum": lambda a, b: _larger(a, b, b, a),
    "gt": lambda a, b: choose(a, ">", b, 1, 0),
    "ge": lambda a, b: choose(a, ">=", b, 1, 0),
    "lt": lambda a, b: choose(b, ">", a, 1, 0),
    "le": lambda a, b: choose(b, ">=", a, 1, 0),
    "where": lambda condition, a, b: choose(condition, ">", 0, a, b),
    "masked_fill": lambda x, mask, value: choose(mask, ">", 0, value, x),
    "relu": lambda x: choose(0, ">=", x, 0, x),
    "relu6": lambda x: _hardtanh(x, 0, 6),
    "hardtanh": _hardtanh,
    "leaky_relu": lambda x, negative_slope=0.01: choose(x, ">", 0, x, x * negative_slope),
    "elu": _elu,
    "selu": lambda x: _elu(x, 1.6732632423543772) * 1.0507009873554805,  # α and λ of Klambauer et al. (2017)
    "softplus": _softplus,
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * tanh(_softplus(x)),
    "gelu": _gelu,
}
