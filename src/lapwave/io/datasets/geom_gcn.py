"""Geom-GCN's two text files and its split files (Pei et al. 2020)."""

from pathlib import Path

import numpy as np
import scipy.sparse

from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import Masks, NodeDataset, check_split


def read_geom_gcn(edges_file: Path, split: int) -> NodeDataset:
    """Read the data set that `edges_file`, named `out1_graph_edges.txt`, belongs to."""
    header, *lines = edges_file.with_name("out1_node_feature_label.txt").read_text("ascii").splitlines()
    rows = sorted((line.split("\t") for line in lines), key=lambda row: int(row[0]))
    ids, cells, labels = zip(*rows, strict=True)
    if list(map(int, ids)) != list(range(len(ids))):
        raise InputError(f"its {len(ids)} nodes should be numbered from 0 to {len(ids) - 1}")
    numbers = [np.array(cell.split(","), dtype=np.float32) for cell in cells]
    features = _from_index_lists(numbers) if "feature_amount" in header else np.stack(numbers)
    source, target = np.loadtxt(edges_file, dtype=np.int64, skiprows=1, ndmin=2).T
    return NodeDataset.of(
        Graph.from_edges(source, target, num_nodes=len(ids)),
        scipy.sparse.csr_array(features),
        np.array(labels, dtype=np.int64),
        _read_split(edges_file.parent, split),
    )


def _from_index_lists(lists: list[np.ndarray]) -> np.ndarray:
    # The width comes from the indices, because the header of `film` states one too few.
    columns = np.concatenate(lists).astype(np.int64)
    features = np.zeros((len(lists), columns.max() + 1), np.float32)
    features[np.repeat(np.arange(len(lists)), [len(each) for each in lists]), columns] = 1
    return features


def _read_split(folder: Path, index: int) -> Masks | None:
    files = sorted(folder.glob("*_split_*.npz"), key=lambda path: int(path.stem.rpartition("_")[2]))
    check_split(index, len(files))
    if not files:
        return None
    with np.load(files[index]) as masks:
        return Masks(*(masks[f"{part}_mask"].astype(bool) for part in ("train", "val", "test")))
