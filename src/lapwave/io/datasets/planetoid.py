"""Planetoid's `ind.NAME.*` files (Yang, Cohen and Salakhutdinov 2016)."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import Masks, NodeDataset, check_split
from lapwave.io.graph_files.pickles import read_pickle

VALIDATION_SIZE = 500
"""The files name no validation nodes. Since Kipf and Welling they are those after the training nodes."""


def read_planetoid(graph_file: Path, split: int) -> NodeDataset:
    """Read the data set that `graph_file`, named `ind.NAME.graph`, belongs to."""
    check_split(split, 1)

    def part(name: str) -> Any:
        with graph_file.with_suffix(f".{name}").open("rb") as file:
            return read_pickle(file)

    # The rows of `allx` are the first nodes, and those of `tx` the nodes listed in `test.index`.
    # Citeseer has nodes in neither, which get no features and no label.
    test = np.loadtxt(graph_file.with_suffix(".test.index"), dtype=np.int64, ndmin=1)
    rows = scipy.sparse.vstack([part("allx"), part("tx")], format="coo", dtype=np.float32)
    one_hot = np.vstack([part("ally"), part("ty")])
    first = len(one_hot) - len(test)
    nodes = np.concatenate([np.arange(first), test])
    ids = np.arange(nodes.max() + 1)
    features = scipy.sparse.csr_array((rows.data, (nodes[rows.row], rows.col)), (len(ids), rows.shape[1]))
    labels = np.full(len(ids), -1, np.int64)
    labels[nodes] = np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), -1)

    pairs = np.array([(node, other) for node, others in part("graph").items() for other in others])
    graph = Graph.from_edges(pairs[:, 0], pairs[:, 1], num_nodes=len(ids))
    num_train = len(part("y"))
    validation = (ids >= num_train) & (ids < min(num_train + VALIDATION_SIZE, first))
    return NodeDataset.of(graph, features, labels, Masks(ids < num_train, validation, np.isin(ids, test)))
