"""A graph whose nodes are divided among processes, each of which holds the edges into its own."""

from typing import NoReturn, Self

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.graph import operators
from lapwave.graph.graph import Graph
from lapwave.graph.parts import Parts, Request
from lapwave.graph.repeats import Loops
from lapwave.kernels.cpu.sampling import renumber
from lapwave.sparse import Pattern, SparseMatrix
from lapwave.sparse.cache import Derived

NEEDS_WHOLE = (
    "This needs the whole graph in one process, and the store is divided into parts. Parts serve sampled training, "
    "layer-wise inference and fixed filters. For anything else, import the tables without --parts."
)


class DividedGraph(Graph):
    """Nodes keep their numbers in the whole graph. Samplers, `layer_by_layer` and `laplacian` take it.

    Args:
        held: a row for each of `parts.nodes`, and a column for each node of the graph.
        degrees, loops: for each node of the graph, its degree and, if there are any, the weight of its loop.
    """

    parts: Parts
    is_mapped = True

    def __init__(
        self, held: SparseMatrix, parts: Parts, degrees: Tensor, loops: Tensor | None, num_edges: int, directed: bool
    ) -> None:
        Derived.__init__(self)
        self.parts = parts
        self.findings = {}
        self._held = held
        self._given_degrees = self._degrees = degrees
        self.loop_weights = loops
        self._num_edges = num_edges
        self._directed = directed
        self._given_listing = self._given_loops = self._given_shares = self._repeats = None

    @property
    def _incoming(self) -> NoReturn:  # type: ignore[override]
        """Whatever a graph does that is not redefined here reads this, and so is refused."""
        raise InputError(NEEDS_WHOLE)

    def held_rows(self) -> SparseMatrix:
        return self._held

    @property
    def num_nodes(self) -> int:
        return self._held.shape[1]

    @property
    def num_edges(self) -> int:
        return self._num_edges

    @property
    def directed(self) -> bool:
        return self._directed

    @property
    def device(self) -> torch.device:
        return self._held.device

    @property
    def requires_grad(self) -> bool:
        return False

    def _loops_of(self, nodes: Tensor) -> Tensor | None:
        if self.loop_weights is None:
            return None
        weight = self.loop_weights.index_select(0, nodes)
        return torch.stack(Loops(weight, (weight > 0).to(weight.dtype), weight), 1)

    def _laplacian(self, kind: operators.Kind) -> operators.Laplacian:
        """The rows of this process's nodes. Its signals have a row for each of those."""
        pattern = self.cached("halo", lambda: HaloPattern(self._held.pattern, self.parts))
        adjacency = SparseMatrix(pattern, self._held.values, keeps=True)
        return operators.Laplacian(adjacency, self._degrees.index_select(0, pattern.nodes), kind)


class HaloPattern(Pattern):
    """A part's rows of a square matrix. The columns are the part's nodes, and then their neighbours in other parts.

    A product takes a row for each of the part's nodes, and fetches the neighbours' rows first.
    """

    parts: Parts

    def __init__(self, held: Pattern, parts: Parts) -> None:
        held.check_narrow()
        offsets, senders, order = held.csr
        columns = senders.clone()
        self.nodes = renumber(parts.nodes, columns, held.shape[1])
        super().__init__((offsets, columns, order), (len(order), len(self.nodes)))
        self.parts = parts
        self._request = Request(parts, self.nodes, only_others=True)
        self._asked = parts.places.index_select(0, self._request.asked)

    def check_own(self, x: Tensor) -> None:
        if x.shape[:1] != self.shape[:1]:
            raise InputError(
                f"This process holds {self.shape[0]:,} nodes, but the signal is {tuple(x.shape)}. "
                "Give it a row for each of `graph.parts.nodes`."
            )

    def operand(self, x: Tensor) -> Tensor:
        self.check_own(x)
        if x.requires_grad and torch.is_grad_enabled():
            raise InputError("No gradient flows between the parts of a graph. Detach the signal, and fix the filter.")
        extended = x.new_empty(self.shape[1], *x.shape[1:])
        extended[: len(x)] = x
        return extended.index_copy_(0, self._request.order, self._request.answer(x.index_select(0, self._asked)))

    def transposed(self) -> NoReturn:
        raise InputError(NEEDS_WHOLE)

    def to(self, device: torch.device | str) -> Self:
        if torch.device(device) != self.device:
            raise InputError("The Laplacian of a graph in parts stays on the CPU.")
        return self
