"""Images, as signals on a grid of pixels."""

import gzip
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
import scipy.sparse

from lapwave.graph import Graph
from lapwave.io.datasets.catalog import fetch


class Mnist(NamedTuple):
    """Images (count, 28, 28) in uint8 and their digits (count,) in int64."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray


class GridImages(NamedTuple):
    """`signals` (nodes, images) on `graph`, and a mask (nodes,) of the nodes away from the border."""

    graph: Graph
    signals: np.ndarray
    interior: np.ndarray


def load_mnist() -> Mnist:
    """The 60,000 training and 10,000 test digits of LeCun, Cortes and Burges."""
    train_images, train_labels, test_images, test_labels = map(_read_idx, fetch("mnist"))
    return Mnist(train_images, train_labels.astype(np.int64), test_images, test_labels.astype(np.int64))


def load_bernnet_grid() -> GridImages:
    """The 50 images on a 100 × 100 grid from which He et al. (2021) learn filters, with values up to 1."""
    arrays = scipy.io.loadmat(fetch("bernnet-grid")[0])
    graph = Graph.from_adjacency(scipy.sparse.csr_array(arrays["A"], dtype=np.float64))
    return GridImages(graph, np.ascontiguousarray(arrays["F"]), arrays["mask"].ravel().astype(bool))


def _read_idx(path: Path) -> np.ndarray:
    content = bytearray(gzip.decompress(path.read_bytes()))
    num_axes = content[3]
    shape = struct.unpack_from(f">{num_axes}I", content, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * num_axes).reshape(shape)
