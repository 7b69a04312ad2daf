"""Node classification benchmarks that come as one `.npz` or `.mat` file."""

from pathlib import Path

import numpy as np

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import Masks, NodeDataset, as_labels, check_split
from lapwave.io.graph_files.matrices import read_mat, read_npz
from lapwave.wording import option


def read_arrays(path: Path, split: int) -> NodeDataset:
    arrays = read_mat(path) if path.suffix == ".mat" else read_npz(path)
    check_split(split, 0 if arrays.masks is None else len(arrays.masks))
    if arrays.labels is None:
        raise InputError(f"it holds no labels; pass it with {option('edges')} instead")
    return NodeDataset.of(
        Graph.from_edges(arrays.edges[0], arrays.edges[1], arrays.weights, arrays.num_nodes),
        None if arrays.features is None else arrays.features.astype(np.float32),
        as_labels(arrays.columns[arrays.labels]),
        None if arrays.masks is None else Masks(*arrays.masks[split]),
        [name for name in (*arrays.columns, *arrays.unused) if name != arrays.labels],
    )
