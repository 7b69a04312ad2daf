"""Which calls of torch work on each edge alone, and the step that records each. Any other call mixes edges."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.messages.elementwise import COMPARISONS, FORMULAS
from lapwave.messages.steps import DETACHING, Kind, Step, flattened, gather, mapped

# It takes the function and its arguments, and gives a step, several steps, or None if the call must be made now.
Rule = Callable[[Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]

_SAMPLED_EDGES = 2
_OTHER_ELEMENTWISE = (
    "acos asin atan atan2 celu cosh detach eq float double floor ceil round hardsigmoid hardswish lerp log2 log10 "
    "logsigmoid nan_to_num ne sign sinh softsign tan addcmul __rpow__"
)


def _steps(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Step]:
    return [each for each in flattened((*args, *kwargs.values())) if isinstance(each, Step)]


def _with_edge_rows(args: Any, has_rows: Callable[[Tensor], int | None]) -> Any:
    """The arguments with a step for each tensor for which `has_rows` gives an axis."""

    def wrapped(each: Any) -> Any:
        axis = has_rows(each) if isinstance(each, Tensor) else None
        return each if axis is None else gather(each, None, axis)

    return mapped(wrapped, args)


def _elementwise(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    operands = [each for each in (*args, *kwargs.values()) if isinstance(each, Step | Tensor)]
    first = next(each for each in operands if isinstance(each, Step))
    from_right = len(first.shape) - first.axis
    shape = first.shape
    for each in operands:
        if each.device != first.device or (isinstance(each, Step) and len(each.shape) - each.axis != from_right):
            return None
        if each.shape != shape:
            shape = _broadcast(shape, tuple(each.shape))
            if not shape:
                return None

    def edge_axis(tensor: Tensor) -> int | None:
        axis = tensor.dim() - from_right
        return axis if axis >= 0 and tensor.shape[axis] > 1 else None

    args = _with_edge_rows(args, edge_axis)
    kwargs = {name: _with_edge_rows(value, edge_axis) for name, value in kwargs.items()}
    step = Step(Kind.ELEMENTWISE, function, args, kwargs, shape, first.dtype, len(shape) - from_right)
    if function in _KEEPS_TYPE and first.dtype.is_floating_point and all(e.dtype == first.dtype for e in operands):
        return step
    return _sampled(step)


def _broadcast(a: tuple[int, ...], b: tuple[int, ...]) -> tuple[int, ...]:
    """The shape of both together, or () if there is none."""
    pairs = list(zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True))
    return tuple(m if n == 1 else n for m, n in pairs) if all(m == n or 1 in (m, n) for m, n in pairs) else ()


def sample_of(step: Step) -> Any:
    """The step's result on a few edges of zeros."""

    def zeros(source: Step) -> Tensor:
        shape = *source.shape[: source.axis], _SAMPLED_EDGES, *source.shape[source.axis + 1 :]
        return torch.zeros(shape, dtype=source.dtype, device=source.device)

    return step.call(zeros)


def _sampled(step: Step) -> Step | None:
    """The step with the shape and type that a sample shows. If that fails, the real call gives the right error."""
    num_edges = step.inputs[0].num_edges
    try:
        with torch.no_grad():
            sample = sample_of(step)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return None
    if not isinstance(sample, Tensor) or sample.shape[step.axis : step.axis + 1] != (_SAMPLED_EDGES,):
        return None
    if sample.is_complex():
        return None
    step.shape = *sample.shape[: step.axis], num_edges, *sample.shape[step.axis + 1 :]
    step.dtype = sample.dtype
    if not sample.is_floating_point():
        step.learned = {}
    return step if 0 not in step.shape else None


def rowwise(function: Callable[..., Any], args: Any, kwargs: dict[str, Any], kind: Kind = Kind.ROWWISE) -> Step | None:
    """The step for a call that is known to work on each edge alone."""
    step = Step(kind, function, tuple(args), kwargs, (), torch.float32)
    if any(source.axis or source.num_edges != step.inputs[0].num_edges for source in step.inputs):
        return None
    return _sampled(step)


def reshape_rows(x: Tensor, features: tuple[int, ...]) -> Tensor:
    return x.reshape(x.shape[0], *features)


def expand_rows(x: Tensor, features: tuple[int, ...]) -> Tensor:
    return x.expand(x.shape[0], *features)


def _shape_after(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, ...]:
    """The shape that a view of the first argument has, or () if it does not keep the edges on the first axis."""
    x = args[0] if args else None
    if not isinstance(x, Step) or x.axis:
        return ()

    def empty(each: Any) -> Any:
        return torch.empty(each.shape, dtype=each.dtype, device="meta") if isinstance(each, Step) else each

    try:
        result = function(*map(empty, args), **{name: empty(value) for name, value in kwargs.items()})
    except (RuntimeError, TypeError, IndexError):
        return ()
    return tuple(result.shape) if result.shape[:1] == x.shape[:1] and result.dtype == x.dtype else ()


def _reshape(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    shape = _shape_after(function, args, kwargs)
    if not shape:
        return None
    if function is Tensor.contiguous:
        return Step(Kind.RESHAPE, function, args, kwargs, shape, args[0].dtype)
    return Step(Kind.RESHAPE, reshape_rows, (args[0], shape[1:]), {}, shape, args[0].dtype)


def _expand(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    shape = _shape_after(function, args, kwargs)
    if not shape or len(shape) != len(args[0].shape):
        return None
    return Step(Kind.VIEW, expand_rows, (args[0], shape[1:]), {}, shape, args[0].dtype)


def _argument(args: tuple[Any, ...], kwargs: dict[str, Any], place: int, name: str, default: Any = None) -> Any:
    return args[place] if place < len(args) else kwargs.get(name, default)


def _spares_edges(dims: Any, count: int) -> bool:
    """Whether these axes, of a tensor that has `count`, are given and do not include the first."""
    dims = dims if isinstance(dims, tuple | list) else [dims]
    return len(dims) > 0 and all(type(dim) is int and dim % count != 0 for dim in dims)


def _along(place: int, default: int | None = None, kind: Kind = Kind.ROWWISE, new_axes: int = 0) -> Rule:
    """The rule for a function whose argument `dim`, at this place, names the axes that it works along."""

    def rule(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
        first = _steps(args, kwargs)[0]
        if not _spares_edges(_argument(args, kwargs, place, "dim", default), len(first.shape) + new_axes):
            return None
        operands = [each for each in flattened((*args, *kwargs.values())) if isinstance(each, Step | Tensor)]
        if any(len(each.shape) != len(first.shape) for each in operands):
            return None
        kwargs = {name: _with_edge_rows(value, _like(first)) for name, value in kwargs.items()}
        return rowwise(function, _with_edge_rows(args, _like(first)), kwargs, kind)

    return rule


def _like(step: Step) -> Callable[[Tensor], int | None]:
    return lambda tensor: 0 if tensor.dim() == len(step.shape) and tensor.shape[0] == step.num_edges else None


def _only_first(args: tuple[Any, ...], kwargs: dict[str, Any], least_axes: int = 2) -> bool:
    """Whether the first argument alone has a row for each edge, and has at least this many axes."""
    return (
        len(_steps(args, kwargs)) == 1 and bool(args) and isinstance(args[0], Step) and len(args[0].shape) >= least_axes
    )


def _when(spares_edges: Callable[..., Any], kind: Kind = Kind.ROWWISE) -> Rule:
    """The rule for a function of one tensor of edges, given a test of all its arguments."""

    def rule(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
        is_recorded = _only_first(args, kwargs) and spares_edges(len(args[0].shape), args, kwargs)
        return rowwise(function, args, kwargs, kind) if is_recorded else None

    return rule


def _linear(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    weight, bias = _argument(args, kwargs, 1, "weight"), _argument(args, kwargs, 2, "bias")
    if not _only_first(args, kwargs) or weight.dim() != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return None
    return rowwise(functional.linear, (args[0], weight, bias), {})


def _matmul(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    if len(args) != 2 or kwargs:
        return None
    if _only_first(args, kwargs) and args[1].dim() == 2 and function not in (torch.bmm, Tensor.bmm):
        return _linear(function, (args[0], args[1].T), {})
    first = _steps(args, kwargs)[0]
    if len(first.shape) < 3 or any(len(each.shape) != len(first.shape) for each in args):
        return None
    return rowwise(function, _with_edge_rows(args, _like(first)), {})


def _einsum(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step | None:
    equation, *operands = flattened(args)
    if not isinstance(equation, str) or "->" not in equation or "." in equation:
        return None
    left, result = equation.replace(" ", "").split("->")
    pairs = list(zip(left.split(","), operands, strict=False))
    edge = result[:1]
    if not edge or any(edge in axes[1:] or (isinstance(x, Step) and axes[:1] != edge) for axes, x in pairs):
        return None
    rows = [gather(x, None) if isinstance(x, Tensor) and axes[:1] == edge else x for axes, x in pairs]
    return rowwise(function, (equation, *rows), kwargs) if len(rows) == len(operands) else None


def _indexes_features(count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    key = args[1] if isinstance(args[1], tuple) else (args[1],)
    if not key or not all(each is None or each is ... or type(each) in (int, slice) for each in key):
        return False
    return key[0] == slice(None) or (key[0] is ... and sum(each is not None for each in key) <= count)


def _repeats_features(count: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    repeats = list(flattened(args[1:]))
    return len(repeats) == count and repeats[0] == 1


def _split(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Step, ...] | None:
    """Each piece as a step of its own."""
    is_unbind = function.__name__ == "unbind"
    dim = _argument(args, kwargs, 1 if is_unbind else 2, "dim")
    if not _only_first(args, kwargs) or args[0].axis or not _spares_edges(dim, len(args[0].shape)):
        return None
    calls: list[tuple[Any, tuple[Any, ...]]] = []
    start = 0
    for place, piece in enumerate(function(torch.empty(args[0].shape, device="meta"), *args[1:], **kwargs)):
        if is_unbind:
            calls.append((Tensor.select, (args[0], dim, place)))
        else:
            calls.append((Tensor.narrow, (args[0], dim, start, piece.shape[dim])))
            start += piece.shape[dim]
    steps = [rowwise(*call, {}, Kind.VIEW) for call in calls]
    return None if None in steps else tuple(filter(None, steps))


def _named(names: str) -> list[Any]:
    owners = torch, Tensor, functional, torch.linalg
    return [getattr(owner, name) for name in names.split() for owner in owners if callable(getattr(owner, name, None))]


_RULES_BY_NAME: dict[str, Rule] = {
    " ".join(FORMULAS): _elementwise,
    _OTHER_ELEMENTWISE: _elementwise,
    "view reshape view_as reshape_as flatten unflatten squeeze unsqueeze contiguous": _reshape,
    "expand expand_as": _expand,
    "sum mean prod amax amin logsumexp var std softmax log_softmax cumsum": _along(1),
    "norm vector_norm": _along(2),
    "normalize cosine_similarity": _along(2, 1),
    "cross": _along(2),
    "cat concat concatenate": _along(1, kind=Kind.JOIN),
    "stack": _along(1, kind=Kind.JOIN, new_axes=1),
    "narrow select": _along(1, kind=Kind.VIEW),
    "split chunk unbind": _split,
    "linear": _linear,
    "matmul mm bmm __matmul__": _matmul,
    "einsum": _einsum,
    "__getitem__": _when(_indexes_features, Kind.VIEW),
    "transpose": _when(lambda count, args, _: len(args) == 3 and _spares_edges(args[1:], count), Kind.VIEW),
    "permute": _when(lambda count, args, _: next(flattened(args[1:]), None) == 0, Kind.VIEW),
    "repeat": _when(_repeats_features),
    "prelu": _when(lambda *_: True),
    "layer_norm rms_norm": _when(lambda count, args, kw: len(_argument(args, kw, 1, "normalized_shape")) < count),
}
RULES: dict[Any, Rule] = {function: rule for names, rule in _RULES_BY_NAME.items() for function in _named(names)}
RULES[functional.batch_norm] = _when(lambda count, args, kwargs: not _argument(args, kwargs, 5, "training", False))

FORMULA_NAMES: dict[Any, str] = {function: name for name in FORMULAS for function in _named(name)}
# `x.where(condition, y)` has its arguments in another order than `torch.where`.
del FORMULA_NAMES[Tensor.where]
_KEEPS_TYPE = {f for f, name in FORMULA_NAMES.items() if name not in (*COMPARISONS, "where", "masked_fill")}
_KEEPS_TYPE.update(DETACHING)


@functools.cache
def out_of_place(function: Callable[..., Any]) -> Callable[..., Any] | None:
    """For an elementwise function such as `relu_`, the one that leaves its argument alone."""
    name = getattr(function, "__name__", "")
    plain = getattr(Tensor, name[:-1], None) if name.endswith("_") and name != "detach_" else None
    return plain if plain is not None and RULES.get(plain) is _elementwise else None
