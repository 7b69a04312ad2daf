"""Running a recorded step: in one kernel if it has a formula, and else on tiles of edges."""

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.kernels.reference.products import aligned
from lapwave.kernels.torch_internals import without_torch_functions
from lapwave.messages.elementwise import NoFormula
from lapwave.messages.ends import End
from lapwave.messages.fused import Reducer
from lapwave.messages.lowering import Fusion
from lapwave.messages.nodes import with_work_at_nodes
from lapwave.messages.outcomes import current
from lapwave.messages.recording import as_recorded
from lapwave.messages.steps import DETACHING, NARROW, Kind, Step, gather, has_value, history, is_known
from lapwave.messages.tiles import edges_in_tile, in_tiles, run_step
from lapwave.sparse.dense import linear

TYPES = (torch.float32, torch.float64)
# So few tiles stay in the last cache, and running them twice would cost more than keeping them.
_TILES_HELD_WHOLE = 8
_SUMS = (torch.sum, Tensor.sum)
_LINEAR_REDUCTIONS = (*_SUMS, torch.mean, Tensor.mean)


def reduced(step: Step, end: End, reducer: Reducer = "sum") -> Tensor:
    """The sum or maximum of the step's rows at each row of an end, on the first axis."""
    if step.value is not None:
        step = gather(step.value, None, step.axis)
    with without_torch_functions(), torch.set_grad_enabled(bool(step.learned) and torch.is_grad_enabled()):
        step.check_unchanged()
        return _reduced(step, end, reducer)


def _reduced(step: Step, end: End, reducer: Reducer) -> Tensor:
    is_open = step.value is None and not step.axis and all(each.dtype == step.dtype for each in step.inputs)
    if is_open and step.kind is Kind.JOIN and not step.tensors:
        return step.call(lambda part: reduced(part, end, reducer))
    if is_open and (parts := _on_each_part(step)) is not None:
        return step.inputs[0].call(lambda part: reduced(parts[part], end, reducer))
    try:
        fusion = Fusion(step, _operand)
    except NoFormula as obstacle:
        cause = str(obstacle)
    else:
        current.outcome.kernels += 1
        return fusion.run(end, step.features, reducer)
    if is_open and (step.kind is Kind.RESHAPE or (reducer == "sum" and step.function in _LINEAR_REDUCTIONS)):
        return step.call(lambda source: reduced(source, end, reducer))
    if is_open and reducer == "sum" and step.function is functional.linear:
        source, weight, bias = step.args
        out = linear(reduced(source, end), weight)
        return out if bias is None else out + aligned(end.degrees(out.dtype), out) * bias
    current.outcome.tiled.add(cause)
    if _needs_tiles(step):
        return in_tiles(with_work_at_nodes(step), end, reducer)
    _run_whole(step)
    return Fusion(step, _operand).run(end, step.features, reducer)


def _on_each_part(step: Step) -> dict[Step, Step] | None:
    """For an elementwise function of a join alone, such as its square, the same function of each part."""
    joined = step.inputs[0] if step.kind is Kind.ELEMENTWISE and len(set(step.inputs)) == 1 else step
    if joined is step or joined.kind is not Kind.JOIN or joined.value is not None or step.tensors or joined.tensors:
        return None

    def on(part: Step) -> Step:
        args = tuple(part if each is joined else each for each in step.args)
        return Step(step.kind, step.function, args, step.kwargs, part.shape, step.dtype)

    is_plain = step.has_history == joined.has_history and joined not in step.kwargs.values()
    joined.check_unchanged()
    return {part: on(part) for part in joined.inputs} if is_plain else None


def realised(step: Step, cause: str) -> Tensor:
    """The step's rows as a real tensor, for the named operation."""
    if step.value is not None:
        return step.value
    is_node_sized = all(end is not None and end.count >= step.num_edges for end in step.ends)
    if step.width > NARROW and not is_node_sized:
        current.outcome.held.add(cause)
    step.check_unchanged()
    with as_recorded(step):
        value = _computed(step, cause)
        step.keep(value)
    return value


def _operand(step: Step) -> Tensor:
    return realised(step, step.name)


def _computed(step: Step, cause: str) -> Tensor:
    # A view must share its input's memory, and a gather has nothing to fuse.
    is_fresh = step.kind in (Kind.ELEMENTWISE, Kind.ROWWISE) and step.function not in DETACHING
    if is_fresh and step.dtype in TYPES and not step.axis:
        try:
            if _sums_last_axis(step):
                return _in_kernel(step.args[0], step.features, step.args[0].shape[-1])
            if (step.kind is Kind.ELEMENTWISE or step.function is functional.linear) and len(step.ends) > 1:
                return _in_kernel(step, step.features)
        except NoFormula:
            pass
        if step.width <= NARROW and any(each.width > NARROW and each.value is None for each in step.inputs):
            current.outcome.tiled.add(step.name)
            return in_tiles(with_work_at_nodes(step)) if _needs_tiles(step) else _run_whole(step)
    return run_step(step, {source: realised(source, cause) for source in step.inputs})


def _in_kernel(step: Step, features: tuple[int, ...], summed: int = 0) -> Tensor:
    fusion = Fusion(step, _operand, summed)
    current.outcome.kernels += 1
    return fusion.run(None, features)


def _sums_last_axis(step: Step) -> bool:
    if step.function not in _SUMS or step.args[0].dtype != step.dtype:
        return False
    dims = step.args[1] if len(step.args) > 1 else step.kwargs["dim"]
    count = len(step.args[0].shape)
    return [dim % count for dim in (dims if isinstance(dims, tuple | list) else [dims])] == [count - 1]


def _needs_tiles(step: Step) -> bool:
    return step.num_edges > _TILES_HELD_WHOLE * edges_in_tile(history(step, is_known))


def _run_whole(step: Step) -> Tensor:
    """The step by the calls that were recorded, on all edges at once."""
    values: dict[Step, Tensor] = {}
    with as_recorded(step):
        for each in history(step, has_value):
            if each.value is None:
                each.check_unchanged()
                each.keep(run_step(each, values))
            values[each] = _operand(each)
    return values[step]
