"""Data sets that are published as tables, read like a user's own."""

from pathlib import Path

import numpy as np

from lapwave.io.datasets.node_dataset import NodeDataset, check_split
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.source import Files, Source


def read_tables(paths: list[Path], columns: dict[str, str], split: int) -> NodeDataset:
    """Classes are numbered in the order of their names. Only the sparse features belong to the benchmark."""
    check_split(split, 0)
    edges, nodes, *sparse = paths
    files = Files(edges, nodes, sparse[0] if sparse else None, id=columns["id"])
    data = read_graph_tables(Source(files, target=[columns["target"]], target_type="classes"))
    labels = np.unique(data.cases.labels, return_inverse=True)[1]
    features = data.features[-1].astype(np.float32) if sparse else None
    return NodeDataset.of(data.graph, features, labels)
