"""From a user's list of edges to an adjacency matrix: the checks, and the rules for repeats and directions."""

from typing import Any, Literal

import torch
from torch import Tensor

from lapwave.errors import InputError, check_choice
from lapwave.kernels.torch_internals import assert_async, cannot_read_values
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.backends import check_device, widest_type
from lapwave.sparse.signals import as_tensor

Rule = Literal["sum", "max", "mean"]
_REDUCTIONS = {"sum": "sum", "max": "amax", "mean": "mean"}
# "auto" is undirected if each edge is listed alike in both directions.
Direction = bool | Literal["auto"]
# Two directions of one weight that was worked out in float32 differ by a few of its roundings.
_SAME_WEIGHT = 8 * torch.finfo(torch.float32).eps


def checked_ids(ids: Any, name: str) -> Tensor:
    """Node ids as a vector of int32 or int64."""
    try:
        values = as_tensor(ids)
    except InputError as error:
        raise InputError(
            f"`{name}` must hold node numbers, counted from 0. {error} Number the nodes first, or pass a frame "
            "of edges to `lapwave.read_graph`."
        ) from None
    if values.dim() != 1:
        raise InputError(
            f"`{name}` must be one id for each edge, but has shape {tuple(values.shape)}. Pass `*edges.T` for "
            "edges of shape (E, 2), and `*edge_index` for shape (2, E)."
        )
    if values.dtype == torch.bool or values.is_complex():
        raise InputError(f"`{name}` must hold node numbers, but is {values.dtype}.")
    if values.is_floating_point() and (broken := (values % 1 != 0).nonzero()).numel():
        raise InputError(f"`{name}` must hold whole numbers, but item {int(broken[0])} is {float(values[broken[0]])}.")
    return values if values.dtype == torch.int32 else values.long()


def checked_ends(source: Any, target: Any) -> tuple[Tensor, Tensor]:
    """Two vectors of ids, of one length and on one device."""
    source, target = checked_ids(source, "source"), checked_ids(target, "target")
    if len(source) != len(target):
        raise InputError(f"There are {len(source)} sources but {len(target)} targets.")
    check_device(source.device, target)
    return source, target


def checked_edges(source: Any, target: Any, num_nodes: int | None, least: int = 0) -> tuple[Tensor, Tensor, int]:
    """Both ends of each edge, within range, and the number of nodes, which by default is at `least` so many."""
    source, target = checked_ends(source, target)
    lowest, highest = 0, -1
    if len(source):
        ranges = torch.stack([*source.aminmax(), *target.aminmax()]).tolist()
        lowest, highest = min(ranges), max(ranges)
    count = max(highest + 1, least) if num_nodes is None else int(num_nodes)
    if num_nodes is not None and (count < 0 or count != num_nodes):
        raise InputError(f"`num_nodes` must be a whole number that is not negative, but is {num_nodes}.")
    if lowest < 0 or highest >= count:
        edge = int(((source < 0) | (target < 0) | (source >= count) | (target >= count)).nonzero()[0])
        hint = " They seem to count from 1: subtract 1." if lowest > 0 and highest == count else ""
        raise InputError(f"{_named(edge, source, target)} is outside the node ids 0 to {count - 1}.{hint}")
    return source, target, count


def checked_weights(weight: Any, source: Tensor, target: Tensor) -> Tensor:
    """One finite weight that is not negative for each edge, in the type that graphs hold."""
    values = as_tensor(weight)
    if values.shape != source.shape or values.is_complex():
        raise InputError(
            f"There are {len(source)} edges, so the weights must be {len(source)} real numbers, but they are "
            f"{values.dtype} of shape {tuple(values.shape)}."
        )
    values = values.to(widest_type(source.device)).to(source.device)
    valid = (values >= 0) & values.isfinite()
    if cannot_read_values():
        assert_async(valid.all(), "Edge weights must be finite and not negative.")
    elif not valid.all():
        edge = int((~valid).nonzero()[0])
        raise InputError(
            f"{_named(edge, source, target)} has weight {values[edge].item()}. Weights must be finite and not negative."
        )
    return values


def _named(edge: int, source: Tensor, target: Tensor) -> str:
    return f"Edge {edge} ({int(source[edge])} → {int(target[edge])})"


def repeat_rule(repeats: Rule | None, is_weighted: bool) -> Rule:
    """By default, repeated edges add up if they have weights, and are one edge if not."""
    return repeats or ("sum" if is_weighted else "max")


def adjacency_from_edges(
    source: Tensor,
    target: Tensor,
    weight: Tensor | None,
    shape: tuple[int, int],
    directed: Direction,
    repeats: Rule | None,
    symmetrize: Rule,
) -> tuple[SparseMatrix, Tensor]:
    """The matrix with a row for each receiver, and the entry of each listed edge."""
    check_choice("repeats", repeats, [None, *_REDUCTIONS])
    check_choice("symmetrize", symmetrize, _REDUCTIONS)
    is_open = directed == "auto"
    pattern, listed = Pattern.from_pairs(target, source, shape, symmetric=is_open or not directed)
    ones = torch.ones((), dtype=widest_type(source.device), device=source.device)
    repeats = repeat_rule(repeats, weight is not None)
    if weight is None and repeats != "sum" and not is_open and (directed or symmetrize == "max"):
        return SparseMatrix(pattern, ones.repeat(pattern.num_entries), symmetric=not directed, keeps=True), listed
    weight = ones.expand(len(source)) if weight is None else weight
    # A direction that is not listed holds −1, so that it loses to a listed weight of 0 and takes no gradient.
    values = weight.new_full((pattern.num_entries,), -1)
    values = values.scatter_reduce(0, listed.long(), weight, _REDUCTIONS[repeats], include_self=False)
    if is_open and not _is_symmetric(pattern, values, listed, counts_repeats=repeats == "sum"):
        return adjacency_from_edges(source, target, weight, shape, True, repeats, symmetrize)
    # Directions that merely agree each keep their own gradient.
    symmetric = pattern.symmetric and not (is_open and values.requires_grad)
    if symmetric and pattern.mirror is not None:
        values = both_directions(values, pattern.mirror, "max" if is_open else symmetrize)
    if not values.isfinite().all():
        raise InputError("The weights of a repeated edge add up to more than can be held. Scale them down.")
    return SparseMatrix(pattern, values, symmetric=symmetric, keeps=True), listed


def _is_symmetric(pattern: Pattern, values: Tensor, listed: Tensor, counts_repeats: bool) -> bool:
    if counts_repeats:
        counts = torch.bincount(listed, minlength=len(values))
        if not torch.equal(counts, counts[pattern.mirror]):
            return False
    return torch.allclose(values, values[pattern.mirror], rtol=_SAME_WEIGHT, atol=0)


def both_directions(values: Tensor, mirror: Tensor, rule: Rule) -> Tensor:
    """For each entry, its value merged with that of its reverse."""
    if rule == "max":
        return torch.maximum(values, values.index_select(0, mirror))
    values = values.clamp(min=0)
    both = values + values.index_select(0, mirror)
    is_loop = mirror == torch.arange(len(mirror), device=mirror.device)
    return both / 2 if rule == "mean" else torch.where(is_loop, values, both)


def listing_order(pattern: Pattern, listed: Tensor) -> Tensor:
    """For each entry, its place in the user's list; reverses that were not listed follow, in that order."""
    if pattern.mirror is not None:
        listed = torch.cat([listed, pattern.mirror.index_select(0, listed)])
    places = torch.arange(listed.shape[0], device=listed.device)
    return places.new_zeros(pattern.num_entries).scatter_reduce(0, listed.long(), places, "amin", include_self=False)
