"""The inputs that networks can be given for the nodes of one graph."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lapwave.data.identity import undirected
from lapwave.data.position import placed
from lapwave.data.roles import roles
from lapwave.data.targets import Quantity, Target
from lapwave.graph import Graph
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import averageable
from lapwave.learn.nodes.memory import Known, Memory, Recollection
from lapwave.learn.problem import CaseInputs
from lapwave.nn.features import as_dense
from lapwave.sparse import SparseMatrix

_NAMES = ("features", "centered_features", "unit_features", "degree", "roles", "labels", "labels_or_gaps", "position")
# These describe a node by what training saw under its id, so they say nothing in another graph.
REMEMBERED = frozenset({"labels", "labels_or_gaps", "position"})
_SMOOTHING_STEPS = 10


@dataclass(eq=False, repr=False)
class _Forms:
    """Copies of the `features`. They are large and rest on no label, so all folds and later fits share them."""

    features: Tensor | SparseMatrix
    memory: Memory | None

    @cached_property
    def centered(self) -> Tensor | SparseMatrix:
        """Dense features less their mean in training. What all nodes share would take most of each step."""
        assert self.memory is not None
        if self.memory.center is None:
            return self.features
        x = as_dense(self.features, torch.float32)
        return x - torch.from_numpy(self.memory.center).to(x.device)

    @cached_property
    def unit(self) -> Tensor | SparseMatrix:
        """The features, with each row scaled to length 1."""
        x = self.features
        if isinstance(x, Tensor):
            return torch.nn.functional.normalize(x)
        lengths = x.with_values(x.values.square()) @ x.values.new_ones(x.shape[1])
        return x.scaled(left=lengths.clamp_min(1e-12).rsqrt())


@dataclass(eq=False, repr=False)
class Views(CaseInputs, Mapping[str, Any]):
    """A graph and its nodes' inputs by name. Each is made on first use. The names are part of the saved format.

    `later` labels came with this graph. Neither they nor remembered ones are an input at the `hidden` nodes.
    In training, nodes with the same number in `cohorts` are held out together, and so must not see each other's labels.
    Without `uses_labels`, the held-out nodes hear from too few labelled ones for labels to be an input at all.
    """

    graph: Graph
    features: Tensor | SparseMatrix
    ids: Sequence[str]
    target: Target
    memory: Memory | None
    is_forward: bool = False  # whether the edges run forward in time
    later: Known | None = None
    hidden: np.ndarray | None = None
    cohorts: np.ndarray | None = None
    uses_labels: bool = True

    def with_labels(self, later: Known, hidden: np.ndarray | None = None) -> "Views":
        return Views(self.graph, self.features, self.ids, self.target, self.memory, self.is_forward, later, hidden)

    def knowing(self, cases: np.ndarray, truth: np.ndarray) -> Self:
        if self.memory is None:
            return self
        views = replace(self, memory=replace(self.memory, nodes=cases, truth=truth))
        views._forms = self._forms
        return views

    @property
    def device(self) -> torch.device:
        return self.graph.device

    def outputs(self, predictor: NamedNetwork, cases: np.ndarray | None = None) -> Tensor:
        predictor.module.to(self.device)
        outputs = predictor(self, self.graph)
        return outputs if cases is None else outputs[cases]

    def without_edges(self) -> "Views | None":
        nodes_alone = Graph.from_edges([], [], num_nodes=self.graph.num_nodes, directed=self.graph.directed)
        return Views(nodes_alone.to(self.device), self.features, self.ids, self.target, self.memory)

    def diffused(self, predictions: Tensor, spread: float) -> Tensor:
        nodes, values = self.known
        start = result = predictions.index_copy(0, nodes, values.to(predictions.dtype))
        # A node with no senders keeps its prediction.
        is_alone = (self.graph.degrees == 0)[:, None]
        for _ in range(_SMOOTHING_STEPS):
            result = start.lerp(torch.where(is_alone, start, self.graph.mean_operator() @ result), spread)
        return result

    def __getitem__(self, name: str) -> Any:
        if name not in _NAMES:
            raise KeyError(name)
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)

    @property
    def centered_features(self) -> Tensor | SparseMatrix:
        return self._forms.centered

    @property
    def unit_features(self) -> Tensor | SparseMatrix:
        return self._forms.unit

    @cached_property
    def _forms(self) -> _Forms:
        return _Forms(self.features, self.memory)

    @cached_property
    def degree(self) -> Tensor:
        """log(1 + weighted degree) / 2 − 1."""
        return (self.graph.degrees.log1p() / 2 - 1).float()[:, None]

    @property
    def roles(self) -> Tensor:
        return self.graph.cached("roles", lambda: self._tensor(roles(self.graph.to_scipy())))

    @cached_property
    def known(self) -> tuple[Tensor, Tensor]:
        """The nodes whose label is an input, and those labels in the form of predictions."""
        nodes, truth = self.recollection.known
        is_shown = ~np.isin(nodes, () if self.hidden is None else self.hidden)
        return self._tensor(nodes[is_shown]), self._tensor(self.target.as_predictions(truth[is_shown]))

    @cached_property
    def labels(self) -> Tensor:
        """The known labels, and zeros for all other nodes."""
        nodes, values = self.known
        if isinstance(self.target, Quantity):
            values = torch.cat([self.target.outputs(values), torch.ones_like(values).float()], 1)
        return values.new_zeros(self.graph.num_nodes, values.shape[1]).index_copy(0, nodes, values)

    @cached_property
    def labels_or_gaps(self) -> Tensor:
        """The known labels, with a quantity in the unit of a network's outputs, and NaN for all others."""
        nodes, values = self.known
        values = averageable(self.target, values)
        return values.new_full((self.graph.num_nodes, values.shape[1]), torch.nan).index_copy(0, nodes, values)

    @cached_property
    def position(self) -> Tensor:
        assert self.memory is not None and self.memory.coordinates is not None
        adjacency = undirected(self.graph.to_scipy())
        return self._tensor(placed(self.memory.coordinates, self.recollection.found, adjacency)).float()

    @cached_property
    def is_familiar(self) -> Tensor | None:  # type: ignore[override]
        """Whether what is remembered can help each node.

        Nodes with a known label are left out, since no network has learnt what to make of a node's own.
        """
        if self.memory is None or not self.uses_labels:
            return None
        return self._tensor(self.recollection.is_familiar).index_fill(0, self.known[0], False)

    @cached_property
    def recollection(self) -> Recollection:
        assert self.memory is not None
        return self.memory.recall(self.graph, self.features, self.ids, self.target, self.later)

    @property
    def has_news(self) -> bool:
        """Whether the graph or its later labels differ from those of training, which held some of the labels out."""
        assert self.memory is not None and self.later is not None
        found, _, is_changed, _ = self.recollection
        return len(self.later.nodes) != self.memory.labelled or bool(is_changed.any() or (found < 0).any())

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.graph.device)
