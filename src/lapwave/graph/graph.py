"""The graph: an immutable value that owns every operator derived from it."""

from collections.abc import Hashable
from typing import Any, Self

import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import converters, operators
from lapwave.graph.edges import Direction, Rule, checked_edges, checked_weights, listing_order
from lapwave.graph.growing import grown
from lapwave.graph.listing import Listing, ends_of, listing_of, weighted_edges
from lapwave.graph.merging import Merged, Merging, merge_edges
from lapwave.graph.parts import Parts
from lapwave.graph.points import Metric, edges_of_points
from lapwave.graph.repeats import (
    Loops,
    Repeats,
    expected_loops,
    loop_table,
    matrix_repeats,
    read_repeats,
    reweighted_repeats,
)
from lapwave.kernels.torch_internals import cannot_read_values
from lapwave.messages import Edges
from lapwave.sparse import SparseMatrix, row_sums, spmm
from lapwave.sparse.backends import widest_type
from lapwave.sparse.cache import Derived, outside_inference_mode


class Graph(Derived):
    """Nodes 0 to n − 1 and weighted edges. Build one with a `from_` method.

    A graph copies its input and never changes, so each operator is computed once and kept. It holds up to
    2³¹ − 1 nodes and as many stored edges; an undirected edge is stored twice. A store's may have more edges.

    >>> path = Graph.from_edges([0, 1], [1, 2])
    >>> path.degrees
    tensor([1., 2., 1.], dtype=torch.float64)
    >>> (path.gcn_operator() @ [1.0, 2.0, 3.0]).round(4)
    array([1.3165, 2.2997, 2.3165])
    """

    # The graph of which this one is some components, if it was cut from one.
    cut_from: "Graph | None" = None
    # How its nodes are divided among processes, if they are: see `lapwave.graph.divided`.
    parts: Parts | None = None
    # Whether its edges lie in files, and may be too many for memory.
    is_mapped = False
    # How its list of edges was merged, if its weights are still those of that list.
    _merging: Merging | None = None

    def __init__(
        self,
        incoming: SparseMatrix,
        listed: Tensor | None,
        degrees: Tensor | None = None,
        repeats: Tensor | None = None,
        loops: Tensor | None = None,
        shares: Tensor | None = None,
    ) -> None:
        super().__init__()
        self._incoming = incoming
        # The entry of each edge as the user listed it.
        self._given_listing = listed
        # A part of a graph has the degrees of the whole, which do not follow from its edges.
        self._given_degrees = degrees
        # The tables of `lapwave.graph.repeats`. Only a block is given its loops, as it is given its degrees.
        self._repeats = repeats
        self._given_loops = loops
        # See `lapwave.graph.listing`.
        self._given_shares = shares
        # Numbers found out about the graph. They carry no gradient, so they are kept even if the weights are learned.
        self.findings: dict[Hashable, float] = {}

    @staticmethod
    def from_edges(
        source: Any,
        target: Any,
        weight: Any = None,
        num_nodes: int | None = None,
        directed: Direction = False,
        *,
        repeats: Rule | None = None,
        symmetrize: Rule = "max",
        self_loops: bool = True,
    ) -> "Graph":
        """The graph with edges `source[k] → target[k]`. Gradients flow back to `weight`.

        Repeated edges in one direction are one edge if unweighted, and add up if weighted; `repeats` sets
        "sum", "max" or "mean" instead. An undirected edge takes the larger of its two directions, so it may
        be listed once or twice; `symmetrize` sets "sum" (A + Aᵀ, loops once) or "mean" ((A + Aᵀ) / 2).
        Self-loops are kept unless `self_loops` is false. With `directed="auto"` the graph is undirected if every
        edge is listed alike in both directions, and directed otherwise.
        """

        def build() -> Graph:
            senders, receivers, count = checked_edges(source, target, num_nodes)
            values = None if weight is None else checked_weights(weight, senders, receivers)
            merging = Merging(repeats, symmetrize, self_loops)
            return Graph._of(merge_edges(senders, receivers, values, (count, count), directed, merging))

        return outside_inference_mode(build)

    @staticmethod
    def _of(merged: Merged) -> "Graph":
        graph = Graph(merged.matrix, merged.listed, repeats=merged.repeats, shares=merged.shares)
        graph._merging = merged.merging
        return graph

    @staticmethod
    def from_adjacency(matrix: Any, directed: Direction = False, **rules: Any) -> "Graph":
        """The graph in which `matrix[i, j]`, dense, SciPy or torch, is the weight of i → j.

        Of a pandas frame, the nodes are the rows, and the columns are matched to them by label.
        """
        return Graph.from_edges(*converters.edges_of_matrix(matrix), directed, **rules)

    @staticmethod
    def from_networkx(graph: Any, weight: str | None = "weight", directed: bool | None = None, **rules: Any) -> "Graph":
        """A NetworkX graph, with nodes numbered as in `list(graph)`. It is directed if that one is.

        A multigraph's parallel edges add up, as in NetworkX's own matrices.
        """
        if graph.is_multigraph():
            rules.setdefault("repeats", "sum")
        directed = graph.is_directed() if directed is None else directed
        return Graph.from_edges(*converters.edges_of_networkx(graph, weight), directed, **rules)

    @staticmethod
    def from_pyg(data: Any, directed: Direction = "auto", weight: str | None = "edge_weight", **rules: Any) -> "Graph":
        """The edges of a PyG `Data` or `Batch`, weighted by the attribute named `weight` if it has one.

        As in PyG, an edge runs only the way that it is listed, and counts each time. To `symmetrize` overrides that.
        """
        if directed == "auto" and "symmetrize" in rules:
            directed = False
        rules.setdefault("repeats", "sum")
        graph = Graph.from_edges(*converters.edges_of_pyg(data, weight), directed, **rules)
        if getattr(data, "edge_index", None) is not None:
            return graph
        repeats = outside_inference_mode(lambda: matrix_repeats(graph._incoming.values))
        return Graph(graph._incoming, graph._given_listing, repeats=repeats)

    @staticmethod
    def from_points(
        points: Any,
        k: int | None = None,
        *,
        radius: float | None = None,
        metric: Metric = "euclidean",
        weighted: bool = True,
        sigma: float | None = None,
    ) -> "Graph":
        """Each row of `points` joined to its `k` nearest others, or to all within `radius`; undirected.

        The distance d is Euclidean, 1 − cos (`cosine`), or kilometres between latitude and longitude pairs in
        degrees (`haversine`). Weights are exp(−(d/σ)²), where σ is the mean distance found unless given.

        >>> Graph.from_points([[0.0], [1.0], [3.0]], k=1, weighted=False).degrees
        tensor([1., 2., 1.], dtype=torch.float64)
        """
        graph = Graph.from_edges(*edges_of_points(points, k, radius, metric, weighted, sigma))
        return graph.to(points.device) if isinstance(points, Tensor) else graph

    @property
    def num_nodes(self) -> int:
        return self._incoming.shape[1]

    @property
    def num_receivers(self) -> int:
        """The number of rows that a layer gives: all nodes, except in a `Block`."""
        return self._incoming.shape[0]

    @property
    def num_edges(self) -> int:
        """The number of distinct edges. An undirected edge counts once."""
        pattern = self._incoming.pattern
        if self.directed:
            return pattern.num_entries
        return (pattern.num_entries + pattern.num_loops) // 2

    @property
    def num_listed(self) -> int:
        """The number of edges as they were listed, which is the number of rows that their features have."""
        return self._listing().num_rows

    @property
    def directed(self) -> bool:
        return not self._incoming.pattern.symmetric

    @property
    def device(self) -> torch.device:
        return self._incoming.device

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to the weights. If so, operators are computed afresh at each use."""
        return self._incoming.requires_grad

    @property
    def is_constant(self) -> bool:
        return not self.requires_grad

    @property
    def degrees(self) -> Tensor:
        """The summed weight of the edges into each node, a self-loop counted once."""
        return self._kept_degrees().clone()

    def _kept_degrees(self) -> Tensor:
        return self._row_sums() if self._given_degrees is None else self._given_degrees

    @property
    def _listed(self) -> Tensor:
        """With no list from the user, the edges count as listed in the order of the entries."""
        if self._given_listing is None:
            self._incoming.pattern.check_narrow()
            return torch.arange(self._incoming.pattern.num_entries, dtype=torch.int32, device=self.device)
        return self._given_listing

    @property
    def _shares(self) -> Tensor | None:
        return self._given_shares

    def _listing(self) -> Listing:
        return self.cached("listing", lambda: listing_of(self._incoming.pattern, self._listed, self._shares))

    def messages(self) -> Edges:
        """The edges one by one, parallel ones apart, for layers whose messages are more than a weighted row.

        They come as they were listed, which is the order of their features. In an undirected graph, the way back
        follows, with the same features, for each edge whose reverse is not listed itself.
        """

        def build() -> Edges:
            pattern = self._incoming.pattern
            listing = self._listing()
            return weighted_edges(self._incoming, listing, pattern.cached("ends", lambda: ends_of(pattern, listing)))

        return self.cached("messages", build)

    def counted_messages(self) -> Edges:
        """`messages` without weights: each edge counts once, unless it has been dropped."""

        def build() -> Edges:
            is_there = self.repeats().number.index_select(0, self._listing().entries) > 0
            are_all = not cannot_read_values() and bool(is_there.all())
            return self.messages().with_weights(None if are_all else is_there.to(self._incoming.dtype))

        return self.cached("counted messages", build)

    def _row_sums(self) -> Tensor:
        matrix = self._incoming
        return self.cached("row sums", lambda: spmm(matrix, matrix.values.new_ones(self.num_nodes)))

    def repeats(self) -> Repeats:
        """For each entry of `incoming()`, the edges that were merged into it by `repeats="sum"`."""
        return read_repeats(self._repeats, self._incoming.values)

    def loops(self) -> Loops:
        """Each node's self-loops."""
        if self._given_loops is not None:
            return Loops(*self._given_loops.unbind(1))
        pattern = self._incoming.pattern
        repeats = self.repeats()
        entries = torch.stack(Loops(self._incoming.values, repeats.number, repeats.as_loop), 1)
        table = row_sums(pattern, entries * (pattern.rows == pattern.columns)[:, None])
        return Loops(*torch.nn.functional.pad(table, (0, 0, 0, self.num_nodes - self.num_receivers)).unbind(1))

    def _repeats_of(self, entries: Tensor) -> Tensor | None:
        """The `repeats` table for a part of the graph that holds these entries."""
        return None if self._repeats is None else self._repeats.index_select(0, entries)

    def _loops_of(self, nodes: Tensor) -> Tensor | None:
        """The `loops` table for a block of these nodes."""
        return loop_table(self._incoming, self._repeats, nodes)

    def components(self) -> Tensor:
        """The connected component of each node, numbered from 0. Direction and zero weights are ignored."""
        labels = scipy.sparse.csgraph.connected_components(self.to_scipy() != 0, directed=False)[1]
        return torch.from_numpy(labels).to(self.device, torch.int64)

    def edges(self) -> tuple[Tensor, Tensor, Tensor]:
        """Source, target and weight of each distinct edge, in the order and direction first listed."""
        pattern = self._incoming.pattern
        entries = self._edge_entries()
        return pattern.columns[entries].long(), pattern.rows[entries].long(), self._incoming.values[entries]

    def _edge_entries(self) -> Tensor:
        pattern = self._incoming.pattern

        def build() -> Tensor:
            places = listing_order(pattern, self._listed)
            if pattern.mirror is not None:
                places = torch.where(places <= places[pattern.mirror], places, 2 * self._listed.shape[0])
            return places.argsort()[: self.num_edges]

        return pattern.cached("edge entries", build)

    def message_order(self) -> Tensor:
        """The entries of `incoming()` in the order that their edges were listed; unlisted reverses follow."""
        pattern = self._incoming.pattern
        return pattern.cached("message order", lambda: listing_order(pattern, self._listed).argsort()).clone()

    def with_weights(self, weight: Any) -> Self:
        """The same edges with new weights, in the order of `edges()`. Cheap enough to call at every step."""
        pattern = self._incoming.pattern
        entries = self._edge_entries()

        def build() -> Any:
            weights = checked_weights(weight, pattern.columns[entries], pattern.rows[entries])
            values = weights.new_zeros(pattern.num_entries).index_put((entries,), weights)
            if pattern.mirror is not None:
                values = values.index_put((pattern.mirror[entries],), weights)
            repeats = None if self._repeats is None else reweighted_repeats(self._repeats, values)
            return self._with_values(values, repeats=repeats)

        return outside_inference_mode(build)

    def with_edges(self, source: Any, target: Any, weight: Any = None, num_nodes: int | None = None) -> "Graph":
        """The graph with these further edges, and with new nodes up to the highest one named, or to `num_nodes`.

        It equals the graph that `from_edges` builds, with the same options, from the earlier list followed by this
        one. The arrays are copied, and only the new edges are sorted. Without `weight`, each has weight 1.

        >>> Graph.from_edges([0, 1], [1, 2]).with_edges([3, 3], [0, 2])
        Graph(nodes=4, edges=4, directed=False)
        """

        def build() -> Graph:
            matrix = self._incoming
            if self._given_degrees is not None:
                raise InputError("This is only a part of a graph. Add the edges to the whole graph, and take it again.")
            if num_nodes is not None and num_nodes < self.num_nodes:
                raise InputError(f"`num_nodes` is {num_nodes}, but counts the {self.num_nodes} nodes of the graph too.")
            senders, receivers, count = checked_edges(source, target, num_nodes, self.num_nodes)
            senders, receivers = (ends.to(self.device, torch.int64) for ends in (senders, receivers))
            values = None if weight is None else checked_weights(weight, senders, receivers)
            merging = self._merging or Merging(repeats=None if self._repeats is None else "sum")
            merged = Merged(matrix, self._listed, self._repeats, self._shares, merging)
            return Graph._of(grown(merged, senders, receivers, values, count))

        return outside_inference_mode(build)

    def drop_edges(self, probability: float) -> Self:
        """DropEdge (Rong et al. 2020): each edge's weight becomes 0 with this probability, in both directions."""
        if not 0 <= probability <= 1:
            raise InputError(f"A probability lies between 0 and 1, but got {probability}.")
        values = self._incoming.values
        mirror = self._incoming.pattern.mirror
        draws = torch.rand(values.shape, device=self.device)
        if mirror is not None:
            draws = draws.index_select(0, mirror.minimum(torch.arange(mirror.shape[0], device=self.device)))
        # The edges outside a block are not drawn, so its degrees fall by the expected share.
        degrees = None if self._given_degrees is None else self._given_degrees * (1 - probability)
        loops = None if self._given_loops is None else expected_loops(self._given_loops, 1 - probability)
        kept = draws >= probability
        repeats = None if self._repeats is None else self._repeats * kept[:, None]
        return self._with_values(values * kept, degrees=degrees, repeats=repeats, loops=loops)

    def _with_values(self, values: Tensor, **tables: Tensor | None) -> Self:
        pattern, factors = self._incoming.pattern, self._incoming.factors
        matrix = SparseMatrix(pattern, values, symmetric=not self.directed, keeps=True, factors=factors)
        return type(self)(matrix, self._given_listing, **{"shares": self._shares, **tables})

    def to_undirected(self, symmetrize: Rule = "max") -> "Graph":
        """The graph with each edge in both directions; see `from_edges` for `symmetrize`."""
        return Graph.from_edges(*self.edges(), self.num_nodes, symmetrize=symmetrize) if self.directed else self

    def to(self, device: torch.device | str) -> Self:
        """The same graph on another device."""
        device = torch.empty(0, device=device).device
        if device == self.device:
            return self

        def move() -> Any:
            dtype = widest_type(device)
            tables = self._given_degrees, self._repeats, self._given_loops, self._shares
            moved = (None if table is None else table.to(dtype).to(device) for table in tables)
            graph = type(self)(self._incoming.to(dtype).to(device), self._listed.to(device), *moved)
            graph._merging = self._merging
            return graph

        return outside_inference_mode(move)

    def to_scipy(self) -> scipy.sparse.csr_array:
        """The adjacency matrix as a SciPy array."""
        return self.adjacency().to_scipy()

    def to_tensors(self) -> tuple[Tensor, Tensor]:
        """PyG's `edge_index` and `edge_weight`, in float32. An undirected edge is listed in both directions."""
        targets, sources, weights = self._incoming.entries()
        return torch.stack([sources, targets]), weights.float()

    def adjacency(self) -> SparseMatrix:
        """A, in which `A[i, j]` is the weight of i → j."""
        return self.cached("adjacency", lambda: self._incoming.T)

    def incoming(self, self_loop: float = 0.0) -> SparseMatrix:
        """Aᵀ + self_loop I: its product with a signal is the weighted sum of what each node's edges bring."""
        if not self_loop:
            return self._incoming
        return self.cached(("sum", self_loop), lambda: operators.with_loops(self._incoming, self_loop))

    def held_rows(self) -> SparseMatrix:
        """The rows of `incoming()` that this process holds: all, unless the graph is in parts."""
        return self._incoming

    def mean_operator(self, self_loop: float = 0.0) -> SparseMatrix:
        """The weighted mean over each node's senders, and over itself with weight `self_loop`."""
        return self.cached(
            ("mean", self_loop), lambda: operators.averaging(self._incoming, self._row_sums(), self_loop)
        )

    def max_operator(self) -> SparseMatrix:
        """Aᵀ for a maximum, which repeats must not raise: edges summed by `repeats="sum"` have their mean weight."""
        matrix = self._incoming
        if self._repeats is None:
            return matrix

        def build() -> SparseMatrix:
            values = matrix.values / self.repeats().number.clamp(min=1)
            return SparseMatrix(matrix.pattern, values, symmetric=matrix.symmetric, keeps=True, factors=matrix.factors)

        return self.cached("max", build)

    def gcn_operator(self, self_loop: float = 1.0) -> SparseMatrix:
        """P = D̃^-½ (Aᵀ + self_loop I) D̃^-½ (Kipf and Welling 2017), with D̃ the degrees plus `self_loop`."""
        return self.cached(("gcn", self_loop), lambda: operators.normalized(self._incoming, self.degrees, self_loop))

    def attention_operator(self, self_loops: bool = True) -> SparseMatrix:
        """The neighbourhoods that attention weighs: Aᵀ, with a loop of weight 1 on each node that has none.

        Each row is divided by its sum. A softmax does not notice, and tiny weights then fit into float32.
        """

        def build() -> SparseMatrix:
            whole_loops = None if self._given_loops is None else self.loops().weight
            return operators.attended(self._incoming, self_loops, whole_loops)

        return self.cached(("attention", self_loops), build)

    def laplacian(self, kind: operators.Kind = "combinatorial") -> operators.Laplacian:
        """D − A (`combinatorial`), D^-½ (D − A) D^-½ (`sym`) or D⁻¹ (D − A) (`rw`)."""
        if self.directed:
            raise InputError(
                "Laplacians and their spectra need an undirected graph, and this one is directed. "
                "Symmetrise it with `graph.to_undirected()`, or on the command line leave out --directed."
            )
        return self.cached(("laplacian", kind), lambda: self._laplacian(kind))

    def _laplacian(self, kind: operators.Kind) -> operators.Laplacian:
        self._incoming.pattern.check_narrow()
        return operators.Laplacian(self._incoming, self.degrees, kind)

    def _start_afresh(self) -> None:
        """Drop what was derived. `make_fx` runs on the input itself, and would take that for constants."""
        for value in self, self._incoming, self._incoming.pattern:
            value._derived.clear()
        self.findings.clear()
        self.cut_from = None

    def _tables(self) -> dict[str, Tensor | None]:
        """What a tracer needs beside the matrix, the listing and the degrees."""
        return {"repeats": self._repeats, "loops": self._given_loops, "shares": self._shares}

    @classmethod
    def _from_tables(cls, matrix: SparseMatrix, listed: Tensor, degrees: Tensor | None, tables: Any) -> "Graph":
        return cls(matrix, listed, degrees, **tables)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(nodes={self.num_nodes}, edges={self.num_edges}, directed={self.directed})"
