"""A user's graphs and features as the networks read them: packed once, and handed out in batches."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from torch import Tensor

from lapwave.data.dataset import Descriptors
from lapwave.data.features import Features, join_blocks
from lapwave.data.frames import check_frame
from lapwave.data.inputs import FeatureBlock, Inputs, as_blocks, checked_blocks, describe_blocks
from lapwave.data.targets import Target
from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph import Graph, GraphBatch
from lapwave.learn.candidates.baselines import Columns
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import Pooling
from lapwave.learn.problem import CaseInputs
from lapwave.notes import warn
from lapwave.sparse import SparseMatrix
from lapwave.tables.frames import has_id_name

# The input of a network that is run on the graphs without their edges. A saved run holds this name.
WITHOUT_EDGES = "features_without_edges"
DESCRIPTORS = "descriptors"
FINGERPRINTS = "fingerprints"
# Numbers of neighbours from 0 to 8 or more get a column each, and one more holds the number itself.
_DEGREE_CLASSES = 9
_DENSE_WIDTH = 128
_NODES_AT_ONCE = 8192


def node_blocks(graphs: GraphBatch, xs: Any) -> list[FeatureBlock]:
    """Matrices or frames with a row for each node of all graphs, from those or from a list with one for each graph."""
    # `zip(*cases)` gives a tuple too, whose parts are not each of all nodes.
    if isinstance(xs, tuple) and len(xs) == graphs.num_graphs and _rows(xs[0]) not in (None, graphs.num_nodes):
        xs = list(xs)
    if isinstance(xs, tuple):
        return [block for part in xs for block in node_blocks(graphs, part)]
    if not isinstance(xs, list) and getattr(xs, "ndim", 2) != 3:
        return checked_blocks(xs, graphs.num_nodes)
    if len(xs) != graphs.num_graphs:
        raise InputError(f"There are {graphs.num_graphs:,} graphs, but `xs` holds features for {len(xs):,}.")
    parts: list[Any] = list(as_blocks(tuple(xs)))
    for number, (part, size) in enumerate(zip(parts, graphs.sizes.tolist(), strict=True)):
        if len(part.shape) != 2 or part.shape[0] != size:
            raise InputError(f"Graph {number} has {size:,} nodes, but its features have shape {part.shape}.")
        if _layout(part) != _layout(parts[0]):
            raise InputError(f"The features of graphs 0 and {number} have different columns. Give all the same ones.")
    if isinstance(parts[0], pl.DataFrame):
        return [pl.concat(parts, how="diagonal_relaxed")]
    if any(map(sp.issparse, parts)):
        return [sp.csr_array(sp.vstack(list(map(sp.csr_array, parts))))]
    return [np.vstack(parts)]


def without_ids(graphs: GraphBatch, blocks: list[FeatureBlock]) -> list[FeatureBlock]:
    """The blocks with their columns of ids emptied, so that those give no input. It warns of what the frames hold.

    All rows are looked at, since a row counter has gaps among the training graphs. A graph's id repeats in its nodes,
    so it shows only in a table with one row for each graph.
    """
    sizes = graphs.sizes.numpy(force=True)
    lasts = sizes.cumsum()[sizes > 0] - 1
    kept = []
    warnings: list[str] = []
    for block in blocks:
        if isinstance(block, pl.DataFrame):
            named = [cells[lasts] for cells in block if has_id_name(cells.name)]
            for ids, said in (check_frame(block), check_frame(pl.DataFrame(named))):
                block = block.with_columns(pl.lit(None, pl.String).alias(name) for name in ids)
                warnings += said
        kept.append(block)
    warn(*dict.fromkeys(warnings))
    return kept


def fit_inputs(graphs: GraphBatch, blocks: list[FeatureBlock], chosen: np.ndarray, as_given: bool) -> Inputs:
    """The preprocessing of the features and the degrees, from the chosen graphs alone."""
    part, nodes = graphs.select(chosen)
    return Inputs.fit(part, (*(block[nodes.numpy(force=True)] for block in blocks), _degrees(part)), (), as_given)


class Collection(CaseInputs):
    """Graphs on a device, and their nodes' inputs. Wide, sparse inputs stay in SciPy until a batch needs them."""

    def __init__(
        self,
        graphs: GraphBatch,
        blocks: list[FeatureBlock],
        preprocessing: Inputs,
        target: Target,
        device: torch.device,
        edge_features: np.ndarray | None = None,
        descriptors: Descriptors | None = None,
    ) -> None:
        if len(blocks) + 1 != preprocessing.blocks:
            raise InputError(
                f"The model was fitted on {describe_blocks(preprocessing.blocks - 1)}, but got "
                f"{describe_blocks(len(blocks))}."
            )
        self.blocks = blocks
        self.preprocessing = preprocessing
        self.target = target
        self.edge_features = None if edge_features is None else torch.from_numpy(edge_features).to(device)
        self.descriptors = descriptors
        graphs = graphs if preprocessing.directed else graphs.to_undirected()
        scaled, x = preprocessing.transform(graphs, (*blocks, _degrees(graphs)), (), CPU)
        assert isinstance(scaled, GraphBatch)
        self.graphs = scaled.to(device)
        if isinstance(x, SparseMatrix) and x.shape[1] > _DENSE_WIDTH:
            self.features: Tensor | sp.csr_array = x.to_scipy()
        else:
            self.features = (x if isinstance(x, Tensor) else x.to_dense()).contiguous().to(device)

    @property
    def device(self) -> torch.device:
        return self.graphs.device

    def as_array(self) -> Features:
        return self.features.numpy(force=True) if isinstance(self.features, Tensor) else self.features

    def batch_outputs(self, network: NamedNetwork, chosen: np.ndarray) -> Tensor:
        """A network's outputs for the chosen graphs as one batch."""
        if self.descriptors is not None and FINGERPRINTS in network.inputs:
            rows = torch.from_numpy(self.descriptors.with_fingerprints(chosen)).to(self.device)
            return network({FINGERPRINTS: rows}, self.graphs)
        source = self._without_edges if WITHOUT_EDGES in network.inputs else self
        batch, nodes = source.graphs.select(chosen)
        if isinstance(source.features, Tensor):
            x: Tensor | SparseMatrix = source.features.index_select(0, nodes)
        else:
            x = SparseMatrix.from_matrix(source.features[nodes.numpy(force=True)]).to(batch.device)
        inputs = {"features": x, WITHOUT_EDGES: x}
        if source.edge_features is not None and network.arguments.get("edge_features"):
            inputs["edge_features"] = source.edge_features[batch.edge_ids]
        if source.descriptors is not None:
            inputs[DESCRIPTORS] = rows = torch.from_numpy(source.descriptors.rows[chosen]).to(batch.device)
            # Many measures have long tails.
            inputs["graph_features"] = rows[:, : source.descriptors.measures].asinh()
        outputs = network(inputs, batch)
        if len(outputs) != len(chosen):
            raise InputError("The module must give a row for each graph. End it with `lapwave.nn.readout`.")
        return outputs

    @torch.no_grad()
    def outputs(self, predictor: NamedNetwork, cases: np.ndarray | None = None) -> Tensor:
        """A few thousand nodes at a time, which stay in the processor's cache."""
        predictor.module.to(self.device)
        chosen = np.arange(self.graphs.num_graphs) if cases is None else cases
        if not len(chosen):
            return torch.zeros(0, self.target.width, device=self.device)
        ends = self.graphs.sizes.numpy(force=True)[chosen].cumsum() // _NODES_AT_ONCE
        parts = np.split(chosen, np.flatnonzero(np.diff(ends)) + 1)
        return torch.cat([self.batch_outputs(predictor, part) for part in parts])

    def without_edges(self) -> "Collection | None":
        """Descriptors have the edges in them."""
        return self._without_edges if self.descriptors is None else None

    def pooled(self, fitted: np.ndarray) -> Columns:
        """For each graph, what `Pooling` makes of the user's features, in a unit from the `fitted` graphs."""
        width = self.features.shape[1] - _DEGREE_CLASSES - 1
        sums = self.graphs.members().to_scipy() @ self.as_array()[:, :width]
        sizes = self.graphs.sizes.numpy(force=True)[:, None]
        usual = max(sizes[fitted].mean(), 1.0)
        means = sp.diags_array(1 / np.maximum(sizes[:, 0], 1)) @ sums
        rows = join_blocks([np.log1p(sizes), sizes / usual, sums / usual, means])
        return Columns(rows, [Pooling(width=width, usual_size=usual)])

    @cached_property
    def _without_edges(self) -> "Collection":
        nodes_alone = Graph.from_edges([], [], num_nodes=self.graphs.num_nodes, directed=self.graphs.directed)
        graphs = GraphBatch.from_sizes(nodes_alone, self.graphs.sizes.cpu())
        no_rows = None if self.edge_features is None else self.edge_features[:0].numpy(force=True)
        return Collection(graphs, self.blocks, self.preprocessing, self.target, self.device, no_rows)


def _layout(part: Any) -> tuple[int, set[str]]:
    return part.shape[1], set(getattr(part, "columns", ()))


def _rows(part: Any) -> int | None:
    return part.shape[0] if len(getattr(part, "shape", ())) == 2 else None


def _degrees(graphs: GraphBatch) -> np.ndarray:
    matrix = graphs.incoming()
    counts = np.bincount(matrix.pattern.rows[matrix.values > 0].numpy(force=True), minlength=graphs.num_nodes)
    return np.column_stack([counts, np.eye(_DEGREE_CLASSES)[counts.clip(max=_DEGREE_CLASSES - 1)]])
