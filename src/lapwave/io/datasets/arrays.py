"""Node classification benchmarks that come as one `.npz` or `.mat` file."""

from pathlib import Path

import numpy as np

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import Masks, NodeDataset, check_split
from lapwave.io.matrices import Arrays, read_mat, read_npz


def read_arrays(path: Path, split: int) -> NodeDataset:
    arrays = read_mat(path) if path.suffix == ".mat" else read_npz(path)
    check_split(split, 0 if arrays.masks is None else len(arrays.masks))
    return NodeDataset(
        Graph.from_edges(arrays.edges[0], arrays.edges[1], arrays.weights, arrays.num_nodes),
        None if arrays.features is None else arrays.features.astype(np.float32),
        _labels(arrays),
        None if arrays.masks is None else Masks(*arrays.masks[split]),
    )


def _labels(arrays: Arrays) -> np.ndarray:
    if arrays.labels is None:
        raise InputError("it holds no labels; pass it with --edges instead")
    labels = arrays.columns[arrays.labels]
    # MATLAB keeps whole numbers as floats.
    are_whole = labels.dtype.kind in "biuf" and (labels % 1 == 0).all()
    if not are_whole or (labels.ndim > 1 and not np.isin(labels, (0, 1)).all()):
        raise InputError(
            f"its labels should be one integer a node, or flags, but are {labels.dtype} of shape {labels.shape}"
        )
    return labels.astype(np.int64)
