"""What merging a multigraph's repeated edges would lose, kept for layers that read edges one by one as PyG's do.

A graph holds these as tables, whose columns are the fields of `Repeats` and `Loops`. Most graphs need neither.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lapwave.graph.edges import Rule, both_directions
from lapwave.sparse import Pattern, SparseMatrix

# Bounds the memory of a pass over edges that may be mapped from a file.
_ENTRIES_AT_ONCE = 1 << 20


class Repeats(NamedTuple):
    """For each entry of a graph's matrix, of the listed edges that it stands for:"""

    number: Tensor  # how many there are, even of weight 0
    strength: Tensor  # their total in a layer that takes no weights: the number, or a sparse matrix's value
    as_loop: Tensor  # the weight that PyG's GCN gives them if they are loops


class Loops(NamedTuple):
    """For each node, the total weight of its loops in the whole graph, and two fields of their `Repeats`."""

    weight: Tensor
    number: Tensor
    as_loop: Tensor


def listed_repeats(matrix: SparseMatrix, listed: Tensor, weight: Tensor | None, symmetrize: Rule) -> Tensor | None:
    """The table of a list of edges whose repeats were summed, or None if `read_repeats` can tell it from the matrix."""
    values = matrix.values
    mirror = matrix.pattern.mirror
    number = torch.bincount(listed, minlength=len(values)).to(values.dtype)
    if mirror is not None:
        number = both_directions(number, mirror, symmetrize)
    if torch.equal(number, (values > 0).to(values.dtype)):
        return None
    if weight is None:
        return torch.stack(Repeats(number, number, torch.ones_like(values)), 1)
    # Of a node's loops PyG keeps the last, by an assignment that passes the gradient to all of them.
    places = torch.arange(len(listed), device=listed.device)
    last = places.new_zeros(len(values)).scatter_reduce(0, listed.long(), places, "amax")
    return torch.stack(Repeats(number, number, values + (weight[last] - values).detach()), 1)


def matrix_repeats(values: Tensor) -> Tensor:
    """The table of a torch sparse `adj_t`. PyG's SAGE multiplies by its values, and its GCN adds I on top of them."""
    return torch.stack(Repeats(torch.ones_like(values), values, values + 1), 1)


def reweighted_repeats(table: Tensor, values: Tensor) -> Tensor:
    """The table of the same edges with new weights."""
    number = Repeats(*table.unbind(1)).number
    return torch.stack(Repeats(number, number, values), 1)


def expected_loops(table: Tensor, share: float) -> Tensor:
    """The `Loops` of a graph that keeps this share of its edges."""
    loops = Loops(*table.unbind(1))
    return torch.stack(loops._replace(weight=share * loops.weight), 1)


def read_repeats(table: Tensor | None, values: Tensor) -> Repeats:
    """Without a table, each entry of positive weight is one edge."""
    if table is not None:
        return Repeats(*table.unbind(1))
    number = (values > 0).to(values.dtype)
    return Repeats(number, number, values)


def loop_table(matrix: SparseMatrix, table: Tensor | None, nodes: Tensor) -> Tensor | None:
    """The `Loops` of these nodes as a table, or None if the graph has no loop. It keeps two numbers for each loop."""
    pattern = matrix.pattern
    if not pattern.num_loops:
        return None
    all_entries = pattern.cached("loop entries", lambda: _loop_entries(pattern))
    looped = pattern.cached("loop nodes", lambda: pattern.csr[1][all_entries].long())
    places = torch.searchsorted(looped, nodes.long()).clamp(max=len(looped) - 1)
    entries = all_entries[places]
    weight = matrix.values[entries]
    repeats = read_repeats(None if table is None else table[entries], weight)
    return torch.stack(Loops(weight, repeats.number, repeats.as_loop), 1) * (looped[places] == nodes)[:, None]


def _loop_entries(pattern: Pattern) -> Tensor:
    """The entries of the loops, in the order of their nodes."""
    offsets, columns, order = pattern.csr
    marks = torch.arange(0, len(columns), _ENTRIES_AT_ONCE, device=pattern.device)
    found = []
    for first, stop in pairwise([*torch.searchsorted(offsets, marks).tolist(), len(order)]):
        rows = order[first:stop].repeat_interleave(offsets[first : stop + 1].diff())
        found.append((rows == columns[offsets[first] : offsets[stop]]).nonzero()[:, 0] + offsets[first])
    entries = torch.cat(found)
    return entries[columns[entries].argsort()]
