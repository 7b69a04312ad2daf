"""The formula of a message, from which each back end makes its kernel, and the formula's derivatives.

An edge's message has heads and a width. Each value in a formula varies along both of these axes, one or neither.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

HEADS, WIDTH = 1, 2
FULL = HEADS | WIDTH
# Where a row is read or written, beside the ends of the edge, which are numbered from 0.
EDGE, SHARED = -1, -2

Operand: TypeAlias = "Formula | float"
Item = TypeVar("Item")


class Formula:
    """An operation on other formulas. Equal formulas are one object, so what they share is worked out once."""

    __slots__ = ("arguments", "axes", "operation", "setting")

    def __init__(self, operation: str, arguments: tuple["Formula", ...], setting: Any, axes: int) -> None:
        self.operation = operation
        self.arguments = arguments
        self.setting = setting
        self.axes = axes

    def __add__(self, other: Operand) -> "Formula":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Formula":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Formula":
        return apply("sub", other, self)

    def __mul__(self, other: Operand) -> "Formula":
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> "Formula":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Formula":
        return apply("div", other, self)

    def __neg__(self) -> "Formula":
        return self * -1

    __radd__ = __add__
    __rmul__ = __mul__


_formulas: dict[tuple[Any, ...], Formula] = {}


def _formula(*fields: Any) -> Formula:
    """Unlike `functools.cache`, this gives two threads the same object."""
    return _formulas.get(fields) or _formulas.setdefault(fields, Formula(*fields))


def read(operand: int, axes: int, part: int = 0) -> Formula:
    """A part of the edge's row of an operand."""
    return _formula("read", (), (operand, part), axes)


def number(place: int) -> Formula:
    """A number that is given with each call, so that changing it compiles nothing."""
    return _formula("number", (), place, 0)


def as_formula(value: Operand) -> Formula:
    return value if isinstance(value, Formula) else _formula("constant", (), float(value), 0)


def apply(operation: str, *operands: Operand, setting: Any = None) -> Formula:
    arguments = tuple(map(as_formula, operands))
    axes = 0
    for argument in arguments:
        axes |= argument.axes
    return _formula(operation, arguments, setting, axes)


def choose(left: Operand, comparison: str, right: Operand, then: Operand, otherwise: Operand) -> Formula:
    """`then if left <comparison> right else otherwise`, for ">", ">=" or "==". A NaN compares false."""
    return apply("choose", left, right, then, otherwise, setting=comparison)


def fold(value: Formula, axes: int) -> Formula:
    """The sum along these axes, even of a value that does not vary along them.

    A kernel may cover a row in steps and add up what each gives, so only what is linear in a fold may follow it.
    """
    return _formula("fold", (value,), axes, value.axes & ~axes) if axes else value


def inputs_first(results: Iterable[Item], inputs_of: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """These results and all that they are made of, each after its inputs. Chains may be too long for recursion."""
    found: dict[Item, None] = {}
    waiting = [iter(results)]
    path: list[Item] = []
    while waiting:
        item = next(waiting[-1], None)
        if item is None:
            waiting.pop()
            if path:
                found[path.pop()] = None
        elif item not in found:
            path.append(item)
            waiting.append(iter(inputs_of(item)))
    return list(found)


def in_order(formulas: Iterable[Formula]) -> list[Formula]:
    """These formulas and all that they are made of, each after its arguments."""
    return inputs_first(formulas, lambda formula: formula.arguments)


def rebuilt(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    """The formula with `change` applied to each of its parts, from the leaves up."""
    new: dict[Formula, Formula] = {}
    for old in in_order([formula]):
        arguments = [new[argument] for argument in old.arguments]
        if old.operation == "fold":
            new[old] = fold(arguments[0], old.setting)
        else:
            new[old] = change(apply(old.operation, *arguments, setting=old.setting) if arguments else old)
    return new[formula]


def magnitude(x: Formula) -> Formula:
    """|x|, with a slope of 0 at 0."""
    return choose(x, ">", 0, x, choose(x, "==", 0, 0, -x))


def _expm1(x: Formula) -> Formula:
    # Below 1/8, nine terms of the series are exact in float64. Above it the difference loses at most three bits.
    series = as_formula(1 / math.factorial(9))
    for power in range(8, 0, -1):
        series = series * x + 1 / math.factorial(power)
    return choose(1 / 64, ">", x * x, series * x, apply("exp", x) - 1)


def _log1p(x: Formula) -> Formula:
    # The quotient undoes the rounding of 1 + x (Goldberg 1991, theorem 4).
    rounded = (x + 1) - 1
    return choose(rounded, "==", 0, x, apply("log", x + 1) * choose(rounded, "==", x, 1, x / rounded))


def _tanh(x: Formula) -> Formula:
    sign = choose(0, ">", x, -1, 1)
    falling = _expm1(sign * x * -2)
    return -sign * falling / (falling + 2)


_EXPANSIONS: dict[str, Callable[[Formula], Formula]] = {
    "expm1": _expm1,
    "log1p": _log1p,
    "tanh": _tanh,
    "sigmoid": lambda x: 1 / (apply("exp", -x) + 1),
}


@functools.cache
def expanded(formula: Formula) -> Formula:
    """The formula in arithmetic, choices, exp, log, sqrt, erf, sin and cos: all that a kernel's generator must know."""
    return rebuilt(formula, lambda f: _EXPANSIONS[f.operation](*f.arguments) if f.operation in _EXPANSIONS else f)


# From the gradient g at the result y, the gradient at each argument.
_SLOPES: dict[str, Callable[..., tuple[Formula, ...]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -g * y / b),
    "exp": lambda g, y, x: (g * y,),
    "expm1": lambda g, y, x: (g * (y + 1),),
    "log": lambda g, y, x: (g / x,),
    "log1p": lambda g, y, x: (g / (x + 1),),
    "sqrt": lambda g, y, x: (g / (2 * y),),
    "sigmoid": lambda g, y, x: (g * (y * (1 - y)),),
    "tanh": lambda g, y, x: (g * (1 - y * y),),
    "erf": lambda g, y, x: (g * apply("exp", -x * x) * (2 / math.sqrt(math.pi)),),
    "sin": lambda g, y, x: (g * apply("cos", x),),
    "cos": lambda g, y, x: (-g * apply("sin", x),),
}


def gradients(formula: Formula, gradient: Formula, axes: int) -> dict[Formula, Formula]:
    """The gradient at each part of a formula without folds, given that at its result broadcast to `axes`."""
    found = {formula: fold(gradient, axes & ~formula.axes)}
    for step in reversed(in_order([formula])):
        if step not in found or not step.arguments:
            continue
        incoming = found[step]
        arguments = step.arguments
        if step.operation == "choose":
            left, right, *branches = arguments
            shares = [choose(left, step.setting, right, *pair) for pair in ((incoming, 0), (0, incoming))]
            pairs = zip(branches, shares, strict=True)
        else:
            pairs = zip(arguments, _SLOPES[step.operation](incoming, step, *arguments), strict=True)
        for argument, share in pairs:
            share = fold(share, step.axes & ~argument.axes)
            found[argument] = found[argument] + share if argument in found else share
    return found


class Rows(NamedTuple):
    """A tensor's place in a kernel. Each of its rows has this `shape`, and is laid out as `(parts, *axes)`."""

    at: int  # the end of the edge that picks the row, or `EDGE`, or `SHARED` for a tensor that is one row
    axes: int
    parts: int
    shape: tuple[int, ...]


class Result(NamedTuple):
    """A formula for each part of a row. Where edges share a row, it takes their sum or their maximum."""

    rows: Rows
    formulas: tuple[Formula, ...]
    maximum: bool = False


class Program(NamedTuple):
    """What one pass over the edges reads and writes. The edges are grouped by the end `own`."""

    heads: int
    width: int
    own: int
    operands: tuple[Rows, ...]
    results: tuple[Result, ...]
    # No product is fused with a sum, so that another pass gets the same bits and can find a maximum's edges.
    exact: bool = False

    def extent(self, axes: int) -> tuple[int, int]:
        """The heads and the width of a value that varies along these axes."""
        return self.heads if axes & HEADS else 1, self.width if axes & WIDTH else 1

    def for_generators(self) -> "Program":
        results = (result._replace(formulas=tuple(map(expanded, result.formulas))) for result in self.results)
        return self._replace(results=tuple(results))

    def steps(self) -> list[Formula]:
        return in_order(formula for result in self.results for formula in result.formulas)
