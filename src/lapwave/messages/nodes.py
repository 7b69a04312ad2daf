"""Moving work from the edges to the nodes: f(x[j]) is f(x)[j] for whatever treats each row alone."""

from torch import Tensor
from torch.nn import functional

from lapwave.messages.ends import End
from lapwave.messages.linear_maps import distributed
from lapwave.messages.recording import as_recorded
from lapwave.messages.saving import saving
from lapwave.messages.steps import Kind, Step, gather, has_value, history, is_known, mapped
from lapwave.messages.tiles import run_step


def only_end(step: Step) -> End | None:
    """The end from whose rows alone the step can be worked out. Rows that exist may have been changed or hooked."""
    if len(step.ends) > 1 or None in step.ends or any(map(has_value, history(step, has_value))):
        return None
    return next(iter(step.ends))


def at_nodes(step: Step, end: End) -> Tensor:
    """A step that depends on one end alone, worked out for each row there."""
    if step.kind is Kind.GATHER:
        return step.args[0]
    if "at nodes" not in step.memo:
        with as_recorded(step), saving():
            step.memo["at nodes"] = _at_all_rows(step, end)
    return step.memo["at nodes"]


def _at_all_rows(step: Step, end: End) -> Tensor:
    # A row without edges may hold anything, even NaN, which must not reach a shared weight's gradient.
    rows = None if step.kind is Kind.VIEW and step.inputs[0].kind is Kind.GATHER else end.rows_in_use()
    found = _at_rows(step, rows, {})
    if rows is None:
        return found
    shape = *step.shape[: step.axis], end.count, *step.shape[step.axis + 1 :]
    return found.new_zeros(shape).index_copy(step.axis, rows, found)


def _at_rows(step: Step, rows: Tensor | None, values: dict[Step, Tensor]) -> Tensor:
    if step not in values:
        step.check_unchanged()
        if step.kind is Kind.GATHER:
            values[step] = step.args[0] if rows is None else step.args[0].index_select(step.axis, rows)
        else:
            values[step] = run_step(step, {source: _at_rows(source, rows, values) for source in step.inputs})
    return values[step]


def with_work_at_nodes(step: Step) -> Step:
    """An equal step in which what depends on one end alone has been worked out there, if that has fewer rows."""
    if is_known(step):
        return step
    if "moved" not in step.memo:
        with as_recorded(step):
            step.memo["moved"] = _moved(step)
    return step.memo["moved"]


def _moved(step: Step) -> Step:
    step.check_unchanged()
    end = only_end(step) if step.kind is Kind.ROWWISE else None
    if end is not None and end.count < step.num_edges:
        return gather(at_nodes(step, end), end)
    if step.function is functional.linear and (pieces := distributed(step)) is not step:
        return with_work_at_nodes(pieces)

    def moved(argument: object) -> object:
        return with_work_at_nodes(argument) if isinstance(argument, Step) else argument

    kwargs = {name: mapped(moved, value) for name, value in step.kwargs.items()}
    return Step(step.kind, step.function, mapped(moved, step.args), kwargs, step.shape, step.dtype, step.axis)
