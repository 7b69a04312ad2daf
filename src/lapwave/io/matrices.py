"""Graphs that are stored as arrays: MatrixMarket, NumPy's npz and MATLAB's mat."""

import io
import pickle
import re
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.io
import scipy.sparse as sp

from lapwave.errors import InputError
from lapwave.io.pickles import checked_csr, read_pickle
from lapwave.io.table import listing

# A matrix states its size in a few bytes, and each of its rows becomes a node with an id.
MOST_NODES = 100_000_000
# What the libraries raise for a file that is not as it should be.
DAMAGE = (
    pickle.UnpicklingError,
    scipy.io.matlab.MatReadError,
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    OverflowError,
    TypeError,
    ValueError,
)
_ADJACENCY_NAME = re.compile(r"a|w|adj|adjacency|net|network|graph", re.IGNORECASE)
_LABELS_NAME = re.compile(r"y|gnd|groups?|labels?|class(es)?", re.IGNORECASE)


@dataclass(frozen=True)
class Arrays:
    """Nodes are the rows of the arrays, counted from 0."""

    num_nodes: int
    edges: np.ndarray  # (2, edges)
    weights: np.ndarray | None = None
    features: np.ndarray | sp.csr_array | None = None
    # By their names in the file: a value for each node or, for several labels, (nodes, labels) flags.
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    labels: str | None = None  # which of `columns` is the file's own target
    masks: np.ndarray | None = None  # (splits, 3, nodes), for train, validation and test

    def __post_init__(self) -> None:
        masks = None if self.masks is None else self.masks.T
        for name, part in {"features": self.features, "masks": masks, **self.columns}.items():
            if part is not None and part.shape[0] != self.num_nodes:
                raise InputError(f"the graph has {self.num_nodes} nodes but its {name} {part.shape[0]} rows")
        if self.edges.dtype.kind not in "iu" or ((self.edges < 0) | (self.edges >= self.num_nodes)).any():
            raise InputError(f"its edges should join nodes 0 to {self.num_nodes - 1}")

    @classmethod
    def from_adjacency(cls, matrix: Any) -> Self:
        """`matrix[i, j]` is the weight of i → j, and a stored zero is no edge."""
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
            raise InputError(f"an adjacency matrix is square and real, but this is {matrix.shape} of {matrix.dtype}")
        if matrix.shape[0] > MOST_NODES:
            raise InputError(f"its {matrix.shape[0]:,} nodes are more than the limit of {MOST_NODES:,}")
        entries = sp.coo_array(matrix)
        entries.eliminate_zeros()
        weights = None if (entries.data == 1).all() else entries.data.astype(np.float64)
        return cls(matrix.shape[0], np.stack([entries.row, entries.col]), weights)


def read_matrix_market(text: str) -> Arrays:
    return Arrays.from_adjacency(scipy.io.mmread(io.BytesIO(text.lstrip().encode()), spmatrix=False))


def read_npz(path: Path) -> Arrays:
    """Read whichever layout the names of the file's arrays announce."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        if "edges" in arrays:
            return _from_edge_list(arrays)
        if "adj_indptr" in arrays:
            return _from_csr_arrays(arrays)
        if "adj_matrix" in arrays:
            return _from_pickled_matrices(arrays)
        if "format" in arrays:
            return Arrays.from_adjacency(_checked(sp.load_npz(path)))
        raise InputError(
            f"it should be SciPy's, or hold an array edges, adj_indptr or adj_matrix, but holds {arrays.files}"
        )


def _from_edge_list(arrays: Any) -> Arrays:
    """Platonov et al. 2023: edges as rows, dense features, and one row of each mask per split."""
    source, target = arrays["edges"].T
    masks = np.stack([arrays[f"{part}_masks"].astype(bool) for part in ("train", "val", "test")], axis=1)
    edges, labels, features = np.stack([source, target]), arrays["node_labels"], arrays["node_features"]
    return Arrays(len(labels), edges, None, features, {"node_labels": labels}, "node_labels", masks)


def _from_csr_arrays(arrays: Any) -> Arrays:
    """Shchur et al. 2018: each matrix as its four CSR arrays."""

    def matrix(prefix: str) -> Any:
        return checked_csr(*(arrays[f"{prefix}_{part}"] for part in ("data", "indices", "indptr", "shape")))

    graph, features = Arrays.from_adjacency(matrix("adj")), matrix("attr") if "attr_indptr" in arrays else None
    return replace(graph, features=features, columns={"labels": arrays["labels"]}, labels="labels")


def _from_pickled_matrices(arrays: Any) -> Arrays:
    """GraphData's repacking: each matrix pickled whole."""
    graph, features = Arrays.from_adjacency(_pickled(arrays.zip, "adj_matrix")), _pickled(arrays.zip, "node_attr")
    return replace(graph, features=features, columns={"node_label": arrays["node_label"]}, labels="node_label")


def _pickled(archive: zipfile.ZipFile, name: str) -> Any:
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        np.lib.format.read_array_header_1_0(member)
        return read_pickle(member)


def read_mat(path: Path) -> Arrays:
    """The square matrix is the graph. Other variables with a row for each node are its labels and features."""
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            raise InputError("it is in MATLAB's format 7.3; save it with the option -v7")
        stored = scipy.io.loadmat(file, simplify_cells=True, spmatrix=False)
    # The SuiteSparse collection, and many people, keep their variables in a struct.
    for struct in [value for value in stored.values() if isinstance(value, dict)]:
        stored = struct | stored
    variables = {name: _checked(value) for name, value in stored.items() if getattr(value, "ndim", 0) in (1, 2)}
    square = [name for name, value in variables.items() if value.ndim == 2 and len(set(value.shape)) == 1]
    if len(chosen := list(filter(_ADJACENCY_NAME.fullmatch, square)) or square) != 1:
        found = listing(square) or "none"
        raise InputError(f"the graph should be its only square matrix, or the one named A, but it has {found}")
    graph = Arrays.from_adjacency(variables[chosen[0]])
    columns, blocks = {}, []
    for name, value in variables.items():
        if name in chosen or value.shape[0] != graph.num_nodes:
            continue
        if value.ndim == 1:
            columns[name] = value
        elif _LABELS_NAME.fullmatch(name):
            columns[name] = _from_flags(sp.csr_array(value).toarray())
        elif value.dtype.kind in "biuf":
            blocks.append(value)
    features = None
    if blocks:
        features = (
            sp.hstack(list(map(sp.csr_array, blocks)), "csr") if any(map(sp.issparse, blocks)) else np.hstack(blocks)
        )
    labels = next(filter(_LABELS_NAME.fullmatch, columns), None)
    return replace(graph, features=features, columns=columns, labels=labels)


def _from_flags(flags: np.ndarray) -> np.ndarray:
    """Classes, with −1 for none, unless some node has several labels."""
    if flags.shape[1] == 1:
        return flags[:, 0]
    flags = flags > 0
    return flags if (flags.sum(axis=1) > 1).any() else np.where(flags.any(axis=1), flags.argmax(axis=1), -1)


def _checked(matrix: Any) -> Any:
    """SciPy trusts the indices of a compressed matrix, and would read out of bounds."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix
