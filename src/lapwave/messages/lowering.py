"""From a recorded step to the formula and operands of one kernel.

What is no elementwise formula becomes an operand, if it can be worked out for each node, or is narrow.
"""

import functools
import math
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.errors import InputError
from lapwave.kernels.formulas import EDGE, FULL, HEADS, SHARED, WIDTH, Formula, Rows, number, read, rebuilt
from lapwave.messages.elementwise import COMPARISONS, FIXED_LAST_ARGUMENT, FORMULAS, NoFormula
from lapwave.messages.ends import End
from lapwave.messages.fused import Message, Reducer, pass_messages
from lapwave.messages.linear_maps import distributed, signed_terms
from lapwave.messages.nodes import at_nodes, only_end
from lapwave.messages.rules import FORMULA_NAMES, expand_rows
from lapwave.messages.steps import DETACHING, NARROW, Kind, Step, is_known
from lapwave.sparse.backends import converted

# Where a value's own axes lie in the flattened message, as (size, stride) from the first to the last.
Span = tuple[tuple[int, int], ...]
# Longer formulas no longer fit the processor's cache of instructions.
_MOST_READS = 128


class _Use(NamedTuple):
    """How a step enters the message: where it lies, which one of its columns if any, and whether with its gradient."""

    span: Span
    part: int | None = None
    is_detached: bool = False


class _Operand(NamedTuple):
    """Its tensor is made only once the whole formula is known to work."""

    make: Callable[[], Tensor]
    at: End | int
    span: Span
    parts: int
    is_detached: bool


class Fusion:
    """A step as a kernel's message. Making one raises `NoFormula` or computes nothing.

    `realise` gives the rows of a step that becomes an operand. With `summed`, the last so many columns of each head
    are added up.
    """

    def __init__(self, step: Step, realise: Callable[[Step], Tensor], summed: int = 0) -> None:
        self._root = step
        self._realise = realise
        self._summed = summed
        self._places: dict[Hashable, int] = {}
        self._operands: list[_Operand] = []
        self._numbers: list[float] = []
        self._formulas: dict[tuple[Step, _Use], Formula] = {}
        self._formula = self._lower(step, _Use(((step.width, 1),) if step.width > 1 else ()))
        self._width, self._axes = _layout(tuple(each.span for each in self._operands), step.width, summed)
        if sum(each.parts for each in self._operands) > _MOST_READS:
            raise NoFormula("a long formula")

    def run(self, end: End | None, features: tuple[int, ...], reducer: Reducer = "sum") -> Tensor:
        """The messages reduced at an end or, with none, a row for each edge. Each row has this shape."""
        used = [each.at for each in self._operands if isinstance(each.at, End)]
        ends = list(dict.fromkeys([*used] if end is None else [end, *used]))
        tensors, operands = [], []
        for each, axes in zip(self._operands, self._axes, strict=True):
            tensor = converted(each.make(), self._root.dtype)
            self._check_size(tensor, each)
            tensors.append(tensor.detach() if each.is_detached else tensor)
            at = ends.index(each.at) if isinstance(each.at, End) else each.at
            operands.append(Rows(at, axes, each.parts, tuple(tensor.shape if at == SHARED else tensor.shape[1:])))
        if not ends:
            ends = [_in_runs(self._root.num_edges, self._root.device)]
        result = Rows(EDGE if end is None else 0, HEADS if self._summed else FULL, 1, features)
        formula = _with_axes(self._formula, self._axes)
        message = Message(formula, self._root.width // self._width, self._width, tuple(operands), result, reducer)
        return pass_messages(message, ends, tensors, self._numbers)

    def _check_size(self, tensor: Tensor, operand: _Operand) -> None:
        """The kernel reads as much as was recorded, whatever has become of the tensor."""
        count = operand.at.count if isinstance(operand.at, End) else self._root.num_edges if operand.at == EDGE else 1
        if tensor.numel() != count * operand.parts * math.prod([size for size, _ in operand.span]):
            raise InputError(
                f"A tensor in a message has the shape {tuple(tensor.shape)}, which is not the one that was recorded. "
                "Do not resize it before the message is used, and `map` only functions that treat each edge alone."
            )

    def _lower(self, step: Step, use: _Use) -> Formula:
        if (step, use) not in self._formulas:
            own = use._replace(is_detached=True) if step.function in DETACHING or not step.has_history else use
            self._formulas[step, use] = self._formula_of(step, own)
        return self._formulas[step, use]

    def _formula_of(self, step: Step, use: _Use) -> Formula:
        if step.value is not None:
            return self._on_edges(step, use)
        step.check_unchanged()
        if step.kind is Kind.GATHER:
            return self._at_end(step, use)
        if step.kind is Kind.RESHAPE or step.function in DETACHING:
            return self._lower(step.inputs[0], use)
        if step.function is expand_rows:
            return self._argument(step, step.inputs[0], use)
        is_narrow = step.width <= NARROW and step is not self._root
        # A score is worked out once, so that each pass over the wide rows need not, and so that its gradient exists.
        if is_narrow and use.part is None and step.width < self._root.width and only_end(step) is None:
            return self._on_edges(step, use)
        if _has_formula(step, self._root.dtype):
            return self._elementwise(step, use)
        if step.function is functional.linear and use.part is None:
            if (pieces := distributed(step)) is not step:
                return self._lower(pieces, use)
            if _is_projected(step):
                return self._projection(step, use)
        if step.ends == {None} and step.function is functional.linear:
            return self._on_edges(step, use)
        if only_end(step) is not None:
            return self._at_end(step, use)
        if is_narrow:
            return self._on_edges(step, use)
        raise NoFormula(step.name)

    def _elementwise(self, step: Step, use: _Use) -> Formula:
        name = FORMULA_NAMES[step.function]
        arguments = [
            self._argument(step, each, use) for each in step.args[: 1 if name in FIXED_LAST_ARGUMENT else None]
        ]
        named = {key: self._argument(step, each, use) for key, each in step.kwargs.items() if key != "inplace"}
        try:
            return FORMULAS[name](*arguments, *step.args[len(arguments) :], **named)
        except TypeError:
            raise NoFormula(step.name) from None

    def _argument(self, step: Step, argument: Any, use: _Use) -> Any:
        if isinstance(argument, Real):
            self._numbers.append(float(argument))
            return number(len(self._numbers) - 1)
        if not isinstance(argument, Step | Tensor):
            return argument
        aligned = (1,) * (len(step.shape) - len(argument.shape)) + tuple(argument.shape)
        features = aligned[: step.axis] + aligned[step.axis + 1 :]
        if use.part is None:
            use = use._replace(span=_within(use.span, step.features, features))
        elif features != step.features:
            if math.prod(features) > 1:
                raise NoFormula(step.name)
            use = use._replace(part=None)
        if isinstance(argument, Step):
            return self._lower(argument, use)
        return self._read(id(argument), lambda: argument, SHARED, use, math.prod(features))

    def _projection(self, step: Step, use: _Use) -> Formula:
        """Σₖ xₖ Wₖ + b in the kernel: a few multiplications cost less than reading a wide row from memory."""
        source, weight, bias = step.args
        total = None if bias is None else self._read(id(bias), lambda: bias, SHARED, use, step.width)
        for k in range(source.width):
            column = _Use((), k if source.width > 1 else None, use.is_detached)
            is_simple = all(is_known(term) for _, term in signed_terms(source) or [(1, source)])
            factor = self._lower(source, column) if is_simple else self._on_edges(source, column)
            term = factor * self._read((step, "T"), lambda: weight.T, SHARED, use._replace(part=k), source.width)
            total = term if total is None else term + total
        assert total is not None
        return total

    def _on_edges(self, step: Step, use: _Use) -> Formula:
        realise = self._realise
        return self._read((step, EDGE), lambda: _edges_first(realise(step), step), EDGE, use, step.width)

    def _at_end(self, step: Step, use: _Use) -> Formula:
        (end,) = step.ends
        assert end is not None
        return self._read(step, lambda: _edges_first(at_nodes(step, end), step), end, use, step.width)

    def _read(self, key: Hashable, make: Callable[[], Tensor], at: End | int, use: _Use, parts: int) -> Formula:
        """The axes are filled in once all operands are known."""
        parts = 1 if use.part is None else parts
        key = key, use.span, parts, use.is_detached
        if key not in self._places:
            self._places[key] = len(self._operands)
            self._operands.append(_Operand(make, at, use.span, parts, use.is_detached))
        return read(self._places[key], 0, use.part or 0)


def _edges_first(tensor: Tensor, step: Step) -> Tensor:
    return tensor.movedim(step.axis, 0) if step.axis else tensor


def _has_formula(step: Step, dtype: torch.dtype) -> bool:
    """Whether a kernel of this type gives what torch gives. Masks do not add up as numbers do."""
    name = FORMULA_NAMES.get(step.function)
    if name in COMPARISONS:
        return all(each.dtype == dtype for each in step.inputs) and all(each.dtype == dtype for each in step.tensors)
    return name is not None and step.dtype == dtype


def _is_projected(step: Step) -> bool:
    """Whether a linear step runs in the kernel. Where nodes are far fewer than edges, it is cheaper on them."""
    source = step.args[0]
    end, *others = step.ends
    is_on_nodes = not others and end is not None and 2 * end.count < step.num_edges
    return len(source.features) == 1 and source.width <= NARROW and not is_on_nodes


def _in_runs(count: int, device: torch.device) -> End:
    """An end for a message that has none, so that its edges can be shared out: each run of 64 is a row."""
    return End(torch.arange(count, dtype=torch.int32, device=device) >> 6, (count + 63) >> 6)


@functools.lru_cache(1024)
def _within(span: Span, features: tuple[int, ...], broadcast: tuple[int, ...]) -> Span:
    """The span of a value of the shape `broadcast`, in one of the shape `features` that has this span."""
    left = list(span)
    kept: list[tuple[int, int]] = []
    for size, own in zip(reversed(features), reversed(broadcast), strict=True):
        while size > 1:
            length, stride = left.pop()
            taken = min(size, length)
            if max(size, length) % taken:
                raise NoFormula("a reshape across broadcast axes")
            if length > taken:
                left.append((length // taken, stride * taken))
            if own > 1 and kept and kept[-1][0] * kept[-1][1] == stride:
                kept[-1] = kept[-1][0] * taken, kept[-1][1]
            elif own > 1:
                kept.append((taken, stride))
            size //= taken
    return tuple(reversed(kept))


@functools.lru_cache(1024)
def _layout(spans: tuple[Span, ...], total: int, summed: int) -> tuple[int, tuple[int, ...]]:
    """The width of a head, and the axes of each operand."""
    cuts = {cut for span in spans for size, stride in span for cut in (stride, size * stride)} - {1, total}
    width = summed or min(cuts, default=total)
    axes = {((total // width, width),): HEADS, ((width, 1),): WIDTH, ((total, 1),): FULL, (): 0}
    if not all(span in axes for span in spans):
        raise NoFormula("broadcasting over more than two axes")
    return width, tuple(axes[span] for span in spans)


@functools.cache
def _with_axes(formula: Formula, axes: tuple[int, ...]) -> Formula:
    def placed(step: Formula) -> Formula:
        return read(step.setting[0], axes[step.setting[0]], step.setting[1]) if step.operation == "read" else step

    return rebuilt(formula, placed)
