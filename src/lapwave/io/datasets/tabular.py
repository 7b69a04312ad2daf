"""Data sets that are published as tables, read like a user's own."""

from pathlib import Path

import numpy as np
import scipy.sparse

from lapwave.data.rules import Files, Rules
from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import NodeDataset, check_split
from lapwave.io.graph_tables import read_graph_tables


def read_tables(paths: list[Path], columns: dict[str, str], split: int) -> NodeDataset:
    """Classes are numbered in the order of their names. Only the sparse features belong to the benchmark."""
    check_split(split, 0)
    edges, nodes, *sparse = paths
    files = Files(edges, nodes, sparse[0] if sparse else None, id=columns["id"])
    tables = read_graph_tables(files, Rules(), target=columns["target"], target_type="classes")
    assert isinstance(tables.labels, np.ndarray)
    labels = np.unique(tables.labels, return_inverse=True)[1]
    features = next(
        (block.astype(np.float32) for block in tables.features if isinstance(block, scipy.sparse.csr_array)), None
    )
    return NodeDataset(Graph.from_edges(tables.edges[0], tables.edges[1], num_nodes=len(labels)), features, labels)
