"""Many graphs side by side as one, from which any of them can be cut out cheaply."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph.checks import check_graph
from lapwave.graph.edges import Rule
from lapwave.graph.graph import Graph
from lapwave.graph.listing import LEFT_OUT
from lapwave.graph.operators import Kind, Laplacian
from lapwave.graph.tracing import register_for_export
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.pattern import check_size, inverse_permutation


class GraphBatch(Graph):
    """The disjoint union of graphs, in which each graph's nodes follow those of the one before.

    Every layer takes it as it takes any graph, and `lapwave.nn.readout` turns its nodes' rows into one for each
    graph. Pack a whole collection once and `select` each step's graphs from it.

    >>> both = GraphBatch.from_graphs([Graph.from_edges([0], [1]), Graph.from_edges([0, 1], [1, 2])])
    >>> second, nodes = both.select([1])
    >>> nodes, second.degrees
    (tensor([2, 3, 4]), tensor([1., 2., 1.], dtype=torch.float64))
    """

    def __init__(
        self,
        incoming: SparseMatrix,
        listed: Tensor | None,
        sizes: np.ndarray,
        repeats: Tensor | None = None,
        shares: Tensor | None = None,
    ) -> None:
        # The stored rows of each graph, and so its entries, are one run.
        super().__init__(incoming, listed, repeats=repeats, shares=shares)
        self._sizes = sizes
        self._traced_sizes: Tensor | None = None
        self._edge_ids: Tensor | None = None

    @staticmethod
    def from_graphs(graphs: Iterable[Graph]) -> "GraphBatch":
        """The union of graphs that are all directed or all undirected, and on one device."""
        members = list(graphs)
        _check_alike(members)
        return outside_inference_mode(lambda: _joined(members))

    @staticmethod
    def from_sizes(graph: Graph, sizes: Any) -> "GraphBatch":
        """A graph that is a union already: its first `sizes[0]` nodes are one graph, and so on.

        For a PyG `Batch`, this is `from_sizes(Graph.from_pyg(batch), batch.ptr.diff())`.
        """
        _check_alike([graph])
        counts = _whole_numbers(sizes, "`sizes`")
        if counts.min(initial=0) < 0 or counts.sum() != graph.num_nodes:
            raise InputError(f"`sizes` must count each graph's nodes, and add up to {graph.num_nodes:,}.")
        return outside_inference_mode(lambda: _regrouped(graph, counts))

    @property
    def num_graphs(self) -> int:
        return self._sizes.shape[0]

    @property
    def sizes(self) -> Tensor:
        """The number of nodes of each graph."""
        sizes = self._sizes if self._traced_sizes is None else self._traced_sizes
        return torch.as_tensor(sizes, device=self.device).clone()

    @property
    def edge_ids(self) -> Tensor:
        """For a batch from `select`, the row of each listed edge in the whole batch's list, on the CPU.

        Its edge features are `e[batch.edge_ids]`. Those of `from_graphs` are the graphs' own, one after another.
        """
        selected = self._selected_edges()
        return torch.arange(self._listing().num_rows) if selected is None else selected.clone()

    def _selected_edges(self) -> Tensor | None:
        return self._edge_ids

    def members(self) -> SparseMatrix:
        """The (graphs, nodes) matrix that has a 1 where a graph holds a node."""

        def build() -> SparseMatrix:
            if self._traced_sizes is None and isinstance(self._sizes, np.ndarray):
                return _members(_tensor(_starts(self._sizes), self.device), self.num_nodes)
            return _members(torch.nn.functional.pad(self.sizes.cumsum(0), (1, 0)), self.num_nodes)

        return self._incoming.pattern.cached("members", build)

    def select(self, graphs: Any) -> tuple["GraphBatch", Tensor]:
        """The batch of the graphs with these numbers, in this order, and the number here of each of its nodes.

        Its edges and operators are copied from those here, run by run: nothing is sorted, checked or normalised again.
        """
        chosen = _whole_numbers(graphs, "The graphs to select")
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < self.num_graphs:
            raise InputError(f"The graphs to select must be numbers from 0 to {self.num_graphs - 1}.")
        layout = self._incoming.pattern.cached("layout", lambda: _Layout.of(self))
        selection = outside_inference_mode(lambda: _Selection(self, layout, chosen))
        return selection, selection._nodes

    def to_undirected(self, symmetrize: Rule = "max") -> "GraphBatch":
        return GraphBatch.from_sizes(super().to_undirected(symmetrize), self._sizes) if self.directed else self

    def to(self, device: torch.device | str) -> Self:
        moved = Graph(self._incoming, self._listed, repeats=self._repeats, shares=self._shares).to(device)
        return self if moved.device == self.device else self._like(moved)

    def _with_values(self, values: Tensor, **tables: Tensor | None) -> Self:
        return self._like(Graph(self._incoming, self._listed, shares=self._shares)._with_values(values, **tables))

    def _like(self, graph: Graph) -> Self:
        batch = GraphBatch(graph._incoming, graph._listed, self._sizes, graph._repeats, graph._shares)
        batch._edge_ids = self._selected_edges()
        return cast(Self, batch)

    def _tables(self) -> dict[str, Tensor | None]:
        # A tracer knows an input only if it is the same tensor every time.
        if self._traced_sizes is None:
            self._traced_sizes = torch.as_tensor(self._sizes, device=self.device)
        return {"repeats": self._repeats, "sizes": self._traced_sizes, "shares": self._shares}

    @classmethod
    def _from_tables(cls, matrix: SparseMatrix, listed: Tensor, degrees: Tensor | None, tables: Any) -> Graph:
        """In a trace the sizes stay a tensor."""
        return GraphBatch(matrix, listed, **tables)

    def __repr__(self) -> str:
        sizes = f"graphs={self.num_graphs}, nodes={self.num_nodes}, edges={self.num_edges}"
        return f"GraphBatch({sizes}, directed={self.directed})"


class _Layout(NamedTuple):
    """A batch's structure in NumPy, whose calls on small arrays cost a fraction of torch's."""

    offsets: np.ndarray
    columns: np.ndarray
    rows: np.ndarray
    mirror: np.ndarray | None
    listed: np.ndarray  # graph by graph
    listed_rows: np.ndarray  # the place of each of those in the caller's list
    # Where each graph's nodes, entries and listed edges start, and at the end their total.
    node_starts: np.ndarray
    entry_starts: np.ndarray
    listed_starts: np.ndarray
    loops: np.ndarray  # in each graph

    @classmethod
    def of(cls, batch: GraphBatch) -> "_Layout":
        pattern = batch._incoming.pattern
        listed = batch._listed.numpy(force=True)
        count = batch.num_graphs
        offsets, columns, rows = (part.numpy(force=True) for part in pattern.csr)
        node_starts = _starts(batch._sizes)
        owners = np.repeat(np.arange(count), np.diff(offsets[node_starts]))
        by_graph = np.argsort(owners[listed], kind="stable")
        shares = batch._shares
        return cls(
            offsets,
            columns,
            rows,
            None if pattern.mirror is None else pattern.mirror.numpy(force=True),
            listed[by_graph],
            by_graph if shares is None else np.flatnonzero(shares.numpy(force=True) != LEFT_OUT)[by_graph],
            node_starts,
            offsets[node_starts],
            _starts(np.bincount(owners[listed], minlength=count)),
            np.bincount(owners[np.repeat(rows, np.diff(offsets)) == columns], minlength=count),
        )


class _Selection(GraphBatch):
    """Some graphs of a batch. No edge joins two graphs, so their rows of an operator are their own operator."""

    def __init__(self, whole: GraphBatch, layout: _Layout, chosen: np.ndarray) -> None:
        nodes, sizes, node_shift = _runs(layout.node_starts, chosen)
        entries, lengths, entry_shift = _runs(layout.entry_starts, chosen)
        check_size(max(len(nodes), len(entries)), "nodes or stored edges")

        def moved(numbers: np.ndarray, shift: np.ndarray, counts: np.ndarray) -> Tensor:
            return _tensor(numbers - shift.astype(numbers.dtype).repeat(counts), whole.device)

        offsets = np.append(layout.offsets[nodes] - entry_shift.repeat(sizes), len(entries))
        self._pattern = Pattern(
            (
                _tensor(offsets, whole.device),
                moved(layout.columns[entries], node_shift, lengths),
                moved(layout.rows[nodes], node_shift, sizes),
            ),
            (len(nodes), len(nodes)),
            None if layout.mirror is None else moved(layout.mirror[entries], entry_shift, lengths),
            int(layout.loops[chosen].sum()),
        )
        self._nodes = _tensor(nodes, whole.device)
        self._entries = _tensor(entries, whole.device)
        self._layout = layout
        self._chosen = chosen
        self._entry_shift = entry_shift
        super().__init__(self._cut(whole._incoming), None, sizes, whole._repeats_of(self._entries))
        self.cut_from = whole
        self._whole_shares = whole._shares

    @property
    def _listed(self) -> Tensor:
        """Most layers never ask for the order of the user's edges, so it is cut only on demand."""
        if self._given_listing is None:
            places, counts, _ = _runs(self._layout.listed_starts, self._chosen)
            listed = (self._layout.listed[places] - self._entry_shift.repeat(counts)).astype(np.int32)
            self._given_listing = outside_inference_mode(lambda: _tensor(listed, self.device))
        return self._given_listing

    def _selected_edges(self) -> Tensor:
        if self._edge_ids is None:
            rows = self._layout.listed_rows[_runs(self._layout.listed_starts, self._chosen)[0]]
            self._edge_ids = outside_inference_mode(lambda: torch.from_numpy(rows))
        return self._edge_ids

    @property
    def _shares(self) -> Tensor | None:
        whole = self._whole_shares
        return None if whole is None else self.cached("shares", lambda: whole[self._selected_edges().to(self.device)])

    def _cut(self, matrix: SparseMatrix) -> SparseMatrix:
        values = matrix.values.index_select(0, self._entries)
        diagonal = None if matrix.diagonal is None else matrix.diagonal.index_select(0, self._nodes)
        return SparseMatrix(self._pattern, values, diagonal, symmetric=matrix.symmetric, keeps=True)

    def _inherited(self, name: str, setting: Any, cut: Callable[[Any], Any] | None = None) -> Any:
        if self.cut_from is None:
            return getattr(GraphBatch, name)(self, setting)
        return self.cached((name, setting), lambda: (cut or self._cut)(getattr(self.cut_from, name)(setting)))

    def incoming(self, self_loop: float = 0.0) -> SparseMatrix:
        return self._inherited("incoming", self_loop) if self_loop else self._incoming

    def mean_operator(self, self_loop: float = 0.0) -> SparseMatrix:
        return self._inherited("mean_operator", self_loop)

    def gcn_operator(self, self_loop: float = 1.0) -> SparseMatrix:
        return self._inherited("gcn_operator", self_loop)

    def attention_operator(self, self_loops: bool = True) -> SparseMatrix:
        return self._inherited("attention_operator", self_loops)

    def laplacian(self, kind: Kind = "combinatorial") -> Laplacian:
        def cut(whole: Laplacian) -> Laplacian:
            part = copy.copy(whole)
            vars(part).update(vars(self._cut(whole)), _degrees=whole._degrees.index_select(0, self._nodes))
            part.adjacency = self._incoming
            return part

        return self._inherited("laplacian", kind, cut)


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], counts.cumsum()])


def _runs(starts: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The chosen runs of numbers one after another, their lengths, and how far each has moved towards 0."""
    stops = starts[chosen + 1]
    lengths = stops - starts[chosen]
    shift = stops - lengths.cumsum()
    numbers = shift.repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers, lengths, shift


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    return torch.from_numpy(array).to(device)


def _whole_numbers(values: Any, name: str) -> np.ndarray:
    array = values.numpy(force=True) if isinstance(values, Tensor) else np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{name} must be a list of whole numbers, not {array.dtype} of shape {array.shape}.")
    return array.astype(np.int64)


def _check_alike(graphs: list[Graph]) -> None:
    if not graphs:
        raise InputError("A batch needs at least one graph.")
    for number, graph in enumerate(graphs):
        check_graph(graph)
        if graph._given_degrees is not None:
            raise InputError(f"Graph {number} is a block, which holds only one hop of a graph. Pass whole graphs.")
        if graph.directed != graphs[0].directed:
            raise InputError(f"Of graphs 0 and {number}, only one is directed. Build all with the same `directed=`.")
        if graph.device != graphs[0].device:
            raise InputError(f"Graph 0 is on {graphs[0].device} and graph {number} on {graph.device}. Move one.")


def _joined(graphs: list[Graph]) -> GraphBatch:
    patterns = [graph._incoming.pattern for graph in graphs]
    device = graphs[0].device
    sizes = np.array([graph.num_nodes for graph in graphs])
    nodes, entries = _starts(sizes), _starts(np.array([pattern.num_entries for pattern in patterns]))
    check_size(max(nodes[-1], entries[-1]), "nodes or stored edges")

    def shifted(parts: list[Any], starts: np.ndarray) -> Tensor:
        joined = torch.cat(parts)
        return joined + _tensor(starts[:-1].repeat([part.shape[0] for part in parts]), device).to(joined.dtype)

    ends = shifted([pattern.csr[0][1:] for pattern in patterns], entries)
    columns, rows = (shifted([pattern.csr[part] for pattern in patterns], nodes) for part in (1, 2))
    mirror = None if graphs[0].directed else shifted([pattern.mirror for pattern in patterns], entries)
    csr = torch.cat([ends.new_zeros(1), ends]), columns, rows
    loops = sum(each.num_loops for each in patterns)
    values = torch.cat([graph._incoming.values for graph in graphs])
    symmetric = all(graph._incoming.symmetric for graph in graphs)
    matrix = SparseMatrix(Pattern(csr, (len(rows),) * 2, mirror, loops), values, symmetric=symmetric, keeps=True)
    repeats = None
    if any(graph._repeats is not None for graph in graphs):
        repeats = torch.cat([torch.stack(graph.repeats(), 1) for graph in graphs])
    shares = None
    if any(graph._shares is not None for graph in graphs):
        shares = torch.cat([values.new_ones(len(g._listed)) if g._shares is None else g._shares for g in graphs])
    return GraphBatch(matrix, shifted([graph._listed for graph in graphs], entries), sizes, repeats, shares)


def _regrouped(graph: Graph, sizes: np.ndarray) -> GraphBatch:
    """Store the rows graph by graph, and within a graph in the order that suits the kernels."""
    matrix = graph._incoming
    old = graph._incoming.pattern
    device = graph.device
    offsets, columns, rows = (part.numpy(force=True) for part in old.csr)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    receivers = np.repeat(rows, np.diff(offsets))
    if len(crossing := np.flatnonzero(owners[receivers] != owners[columns])):
        ends = columns[crossing[0]], receivers[crossing[0]]
        raise InputError(
            f"The edge {ends[0]} → {ends[1]} joins graphs {owners[ends[0]]} and {owners[ends[1]]}. "
            "Each edge must lie within one graph: check the sizes."
        )
    stored = np.argsort(owners[rows], kind="stable")
    origins, lengths, _ = _runs(offsets, stored)
    entries = _tensor(origins, device)
    places = inverse_permutation(entries).int()
    csr = _tensor(_starts(lengths), device), old.columns[entries], _tensor(rows[stored], device)
    pattern = Pattern(csr, old.shape, None if old.mirror is None else places[old.mirror[entries]], old.num_loops)
    regrouped = SparseMatrix(pattern, matrix.values[entries], symmetric=matrix.symmetric, keeps=True)
    return GraphBatch(regrouped, places[graph._listed], sizes, graph._repeats_of(entries), graph._shares)


def _members(offsets: Tensor, num_nodes: int) -> SparseMatrix:
    device = offsets.device
    num_graphs = offsets.shape[0] - 1
    nodes, graphs = (torch.arange(count, dtype=torch.int32, device=device) for count in (num_nodes, num_graphs))
    pattern = Pattern((offsets, nodes, graphs), (num_graphs, num_nodes))
    return SparseMatrix(pattern, torch.ones(num_nodes, dtype=torch.float32, device=device), keeps=True)


def as_batch(graphs: Any) -> GraphBatch:
    """A batch as it is, one graph as a batch of one, and any other collection of graphs packed."""
    if isinstance(graphs, GraphBatch):
        return graphs
    if isinstance(graphs, Tensor):
        raise InputError(
            "Expected graphs, not a tensor. `GraphBatch.from_sizes(graph, sizes)` divides a graph's nodes."
        )
    return GraphBatch.from_graphs(graphs if isinstance(graphs, Iterable) else [graphs])


register_for_export(GraphBatch)
register_for_export(_Selection)
