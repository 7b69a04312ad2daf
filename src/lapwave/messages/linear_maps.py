"""Taking a linear map of edges' rows apart, so that its pieces can move to the nodes.

W [xᵢ ‖ xⱼ − xᵢ ‖ e] is (W₁ − W₂) xᵢ + W₂ xⱼ + W₃ e, and the first two are one product for each node, not each edge.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.messages.recording import as_recorded
from lapwave.messages.rules import FORMULA_NAMES, rowwise
from lapwave.messages.steps import NARROW, Kind, Step

_SIGNS = {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}


def signed_terms(step: Step) -> list[tuple[int, Step]] | None:
    """The terms of a step that only adds and subtracts others of its own shape."""
    signs = _SIGNS.get(FORMULA_NAMES.get(step.function, ""), ())
    if step.value is not None or step.kwargs or not 0 < len(signs) == len(step.inputs) == len(step.args):
        return None
    is_plain = all(each.shape == step.shape and each.dtype == step.dtype for each in step.inputs)
    return list(zip(signs, step.inputs, strict=True)) if is_plain else None


def _side_by_side(step: Step) -> list[Step] | None:
    """The parts of a step that joins others along its last axis, also if an earlier axis has been indexed since."""
    if step.value is not None:
        return None
    if step.kind is Kind.JOIN and step.name != "stack" and not step.tensors:
        is_last = sum(part.shape[-1] for part in step.inputs) == step.shape[-1]
        return step.inputs if is_last and all(part.dtype == step.dtype for part in step.inputs) else None
    if step.function is not Tensor.__getitem__ or (parts := _side_by_side(step.args[0])) is None:
        return None
    key = step.args[1]
    if not isinstance(key, tuple) or len(key) >= len(step.args[0].shape) or ... in key:
        return None
    return list(filter(None, (rowwise(step.function, (part, key), {}, Kind.VIEW) for part in parts)))


def _pieces(step: Step, weight: Tensor) -> Iterator[tuple[Step, Tensor]]:
    if step.value is None:
        step.check_unchanged()
    if len(step.ends) > 1 and (parts := _side_by_side(step)) is not None:
        for part, columns in zip(parts, weight.split([part.shape[-1] for part in parts], 1), strict=True):
            yield from _pieces(part, columns)
    # A narrow difference is often one of positions, whose digits would be lost if it were taken after the map.
    elif len(step.ends) > 1 and step.width > NARROW and (terms := signed_terms(step)) is not None:
        for sign, term in terms:
            yield from _pieces(term, weight if sign > 0 else -weight)
    else:
        yield step, weight


def distributed(step: Step) -> Step:
    """A linear step as the sum of linear steps on simpler inputs, or the step itself."""
    if "distributed" not in step.memo:
        with as_recorded(step):
            step.memo["distributed"] = _sum_of_pieces(step)
    return step.memo["distributed"] or step


def _sum_of_pieces(step: Step) -> Step | None:
    source, weight, bias = step.args
    weights: dict[Step, Tensor] = {}
    for piece, columns in _pieces(source, weight):
        weights[piece] = weights[piece] + columns if piece in weights else columns
    if source in weights:
        return None
    total = None
    for piece, columns in weights.items():
        arguments = piece, columns, bias if total is None else None
        term = Step(Kind.ROWWISE, functional.linear, arguments, {}, step.shape, step.dtype)
        total = term if total is None else Step(Kind.ELEMENTWISE, torch.add, (total, term), {}, step.shape, step.dtype)
    return total
