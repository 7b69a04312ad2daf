"""The columns of whole graphs' edges as a network's input."""

import numpy as np

from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.inputs import FeatureBlock, Inputs, as_blocks, fit_block
from lapwave.errors import InputError
from lapwave.graph.batch import as_batch


def _edge_block(data: Dataset) -> FeatureBlock | None:
    if (columns := data.relations[EDGE].columns) is None:
        return None
    (block,) = as_blocks(columns)
    if len(block.shape) != 2 or block.shape[0] != data.graph.num_listed:
        raise InputError(f"The graphs list {data.graph.num_listed:,} edges, but their features are {block.shape}.")
    return block


def fit_edge_inputs(data: Dataset, chosen: np.ndarray, as_given: bool) -> Inputs | None:
    """The preprocessing, from the chosen graphs alone. None if the edges have no column that gives an input."""
    if (block := _edge_block(data)) is None:
        return None
    rows = block[as_batch(data.graph).select(chosen)[0].edge_ids.numpy()]
    inputs = Inputs(fit_block(0, rows, as_given) if rows.shape[0] else [], 1, data.graph.directed, 1.0)
    return inputs if inputs.steps and inputs.encode([rows[:1]]).shape[1] else None


def encode_edges(data: Dataset, inputs: Inputs | None) -> np.ndarray | None:
    if inputs is None:
        return None
    if (block := _edge_block(data)) is None:
        raise InputError("The model was fitted with features on the edges, and these edges have none.")
    if data.graph.directed and not inputs.directed:
        raise InputError("The model was fitted on undirected graphs with edge features. Build these undirected too.")
    encoded = inputs.encode([block])
    return encoded if isinstance(encoded, np.ndarray) else encoded.toarray()
