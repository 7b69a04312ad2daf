"""A user's graphs and features as the networks read them: packed once, and handed out in batches."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from lapwave.data.features import Features, join_blocks
from lapwave.data.inputs import FeatureBlock, Inputs, as_blocks, checked_blocks, describe_blocks
from lapwave.errors import InputError
from lapwave.graph import GraphBatch
from lapwave.sparse import SparseMatrix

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
        if part.shape[1] != parts[0].shape[1] or set(getattr(part, "columns", ())) != set(
            getattr(parts[0], "columns", ())
        ):
            raise InputError(f"The features of graphs 0 and {number} have different columns. Give all the same ones.")
    if isinstance(parts[0], pl.DataFrame):
        return [pl.concat(parts, how="diagonal_relaxed")]
    return [
        sp.csr_array(sp.vstack(list(map(sp.csr_array, parts)))) if any(map(sp.issparse, parts)) else np.vstack(parts)
    ]


def fit_inputs(graphs: GraphBatch, blocks: list[FeatureBlock], chosen: np.ndarray) -> Inputs:
    """The preprocessing of the features and the degrees, from the chosen graphs alone."""
    part, nodes = graphs.select(chosen)
    return Inputs.fit(part, (*(block[nodes.numpy(force=True)] for block in blocks), _degrees(part)), ())


@dataclass(frozen=True)
class Collection:
    """Graphs on a device, and their nodes' inputs. Wide, sparse inputs stay in SciPy until a batch needs them."""

    graphs: GraphBatch
    inputs: Tensor | sp.csr_array

    @classmethod
    def encode(cls, graphs: GraphBatch, blocks: list[FeatureBlock], inputs: Inputs, device: torch.device) -> Self:
        if len(blocks) + 1 != inputs.blocks:
            raise InputError(
                f"The model was fitted on {describe_blocks(inputs.blocks - 1)}, but got {describe_blocks(len(blocks))}."
            )
        graphs = graphs if inputs.directed else graphs.to_undirected()
        scaled, x = inputs.transform(graphs, (*blocks, _degrees(graphs)), (), torch.device("cpu"))
        assert isinstance(scaled, GraphBatch)
        if isinstance(x, SparseMatrix) and x.shape[1] > _DENSE_WIDTH:
            return cls(scaled.to(device), x.to_scipy())
        return cls(scaled.to(device), (x if isinstance(x, Tensor) else x.to_dense()).contiguous().to(device))

    def outputs(self, module: nn.Module, chosen: np.ndarray) -> Tensor:
        """A network's outputs for the chosen graphs as one batch."""
        batch, nodes = self.graphs.select(chosen)
        if isinstance(self.inputs, Tensor):
            return module(self.inputs.index_select(0, nodes), batch)
        return module(SparseMatrix.from_matrix(self.inputs[nodes.numpy(force=True)]).to(batch.device), batch)

    def evaluate(self, module: nn.Module, chosen: np.ndarray) -> Tensor:
        """The same without gradients, a few thousand nodes at a time, which stay in the processor's cache."""
        ends = self.graphs.sizes.numpy(force=True)[chosen].cumsum() // _NODES_AT_ONCE
        with torch.no_grad():
            return torch.cat(
                [self.outputs(module, part) for part in np.split(chosen, np.flatnonzero(np.diff(ends)) + 1)]
            )

    def without_edges(self) -> Features:
        """For each graph, what is known without its edges: its size, and the sums and means of its nodes' features."""
        x = self.inputs.numpy(force=True) if isinstance(self.inputs, Tensor) else self.inputs
        sums = self.graphs.members().to_scipy() @ x[:, : -_DEGREE_CLASSES - 1]
        sizes = self.graphs.sizes.numpy(force=True)[:, None]
        means = sp.diags_array(1 / np.maximum(sizes[:, 0], 1)) @ sums
        return join_blocks([np.log1p(sizes), sizes / sizes.mean(), sums / sizes.mean(), means])


def _rows(part: Any) -> int | None:
    return part.shape[0] if len(getattr(part, "shape", ())) == 2 else None


def _degrees(graphs: GraphBatch) -> np.ndarray:
    matrix = graphs.incoming()
    counts = np.bincount(matrix.pattern.rows[matrix.values > 0].numpy(force=True), minlength=graphs.num_nodes)
    return np.column_stack([counts, np.eye(_DEGREE_CLASSES)[counts.clip(max=_DEGREE_CLASSES - 1)]])
