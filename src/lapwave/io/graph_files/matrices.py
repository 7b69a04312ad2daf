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
from lapwave.io.graph_files.pickles import checked_matrix, read_pickle
from lapwave.wording import listing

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
# The names in the published benchmarks, and those of PyTorch Geometric.
_ADJACENCY_NAME = re.compile(r"a|w|adj(acency)?(_matrix)?|net|network|graph", re.IGNORECASE)
_FEATURES_NAME = re.compile(r"x|(node_)?(attr(ibute)?s?(_matrix)?|feat(ure)?s?)", re.IGNORECASE)
_LABELS_NAME = re.compile(r"y|gnd|groups?|(node_)?labels?|class(es)?", re.IGNORECASE)
_MASK_NAMES = [re.compile(f"{part}_masks?") for part in ("train", "val(?:id|idation)?", "test")]
_EDGES_NAME = re.compile(r"edges|edge_index")
_WEIGHTS_NAME = re.compile(r"(edge_)?weights?")
_CSR_PARTS = ("data", "indices", "indptr", "shape")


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
    names: dict[str, np.ndarray] = field(default_factory=dict)  # vectors by which a node table may know the nodes
    unused: list[str] = field(default_factory=list)  # the names of the file's other arrays
    is_triangle: bool = False  # whether `edges` are one half of a symmetric matrix

    def __post_init__(self) -> None:
        if self.edges.dtype.kind not in "iu" or ((self.edges < 0) | (self.edges >= self.num_nodes)).any():
            raise InputError(f"its edges should join nodes 0 to {self.num_nodes - 1}")

    @classmethod
    def from_adjacency(cls, matrix: Any) -> Self:
        """`matrix[i, j]` is the weight of i → j, and a stored zero is no edge."""
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1] or matrix.dtype.kind not in "biuf":
            raise InputError(f"an adjacency matrix is square and real, but this is {matrix.shape} of {matrix.dtype}")
        check_node_count(matrix.shape[0])
        entries = sp.coo_array(matrix)
        entries.eliminate_zeros()
        weights = None if (entries.data == 1).all() else entries.data.astype(np.float64)
        return cls(matrix.shape[0], np.stack([entries.row, entries.col]), weights)


def read_matrix_market(text: str) -> Arrays:
    return Arrays.from_adjacency(scipy.io.mmread(io.BytesIO(text.lstrip().encode()), spmatrix=False))


def read_npz(path: Path) -> Arrays:
    """SciPy's one matrix, or named arrays among which the graph is a square matrix or a list of edges."""
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
        if "format" in stored and "shape" in stored:
            return Arrays.from_adjacency(checked_matrix(sp.load_npz(path)))
        variables = _npz_variables(stored)
    if name := _named(_EDGES_NAME, variables):
        graph = _from_edge_list(variables, name)
    elif any(map(_is_square, variables.values())):
        graph = _take_adjacency(variables)
    else:
        raise InputError(f"it should hold a square matrix, or an array edges or edge_index, but holds {[*variables]}")
    for role, pattern in ("features", _FEATURES_NAME), ("labels", _LABELS_NAME), ("masks", _MASK_NAMES[0]):
        shapes = [np.shape(value) for name, value in variables.items() if pattern.fullmatch(name) and np.ndim(value)]
        if shapes and not any(graph.num_nodes in shape for shape in shapes):
            raise InputError(f"the graph has {graph.num_nodes} nodes but its {role} {shapes[0][0]} rows")
    graph = _with_node_arrays(graph, variables, features_name=_FEATURES_NAME)
    if graph.labels is None:
        return graph
    # In a benchmark, other vectors are bookkeeping, such as each paper's id, and would pass for features.
    others = {name: values for name, values in graph.columns.items() if name != graph.labels}
    names = {name: values for name, values in others.items() if values.dtype.kind == "U"}
    columns = {graph.labels: graph.columns[graph.labels]}
    return replace(graph, columns=columns, names=names, unused=[*others, *graph.unused])


def _npz_variables(stored: Any) -> dict[str, Any]:
    """The arrays by name, with None for one of objects. A matrix may be pickled, or be four arrays in CSR form."""
    variables = {}
    names = list(stored.files)
    for start in [name.removesuffix("indptr") for name in names if name.endswith(("_indptr", ".indptr"))]:
        parts = [start + part for part in _CSR_PARTS]
        data, indices, indptr, shape = (stored[part] for part in parts)
        variables[start[:-1]] = checked_matrix(sp.csr_array((data, indices, indptr), tuple(shape)))
        names = [name for name in names if name not in parts]
    for name in names:
        try:
            variables[name] = stored[name]
        except ValueError:  # NumPy does not unpickle.
            if _ADJACENCY_NAME.fullmatch(name) or _FEATURES_NAME.fullmatch(name):
                variables[name] = _pickled(stored.zip, name)
            elif any(role.fullmatch(name) for role in (_EDGES_NAME, _WEIGHTS_NAME, _LABELS_NAME, *_MASK_NAMES)):
                raise InputError(f"{name} is a pickle of objects; save it as an array of numbers or text") from None
            else:
                variables[name] = None
    return variables


def _from_edge_list(variables: dict[str, Any], name: str) -> Arrays:
    """Take the edges and their weights out of `variables`. The labels or the features say how many nodes there are."""
    edges = variables.pop(name)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise InputError(f"{name} should have two nodes for each edge, but its shape is {edges.shape}")
    # With two edges, only the name tells which way round the array is.
    if edges.shape[0] != 2 or (edges.shape[1] == 2 and name == "edges"):
        edges = edges.T
    if edges.dtype.kind == "f" and (edges % 1 == 0).all():
        edges = edges.astype(np.int64)
    weights = None
    if (weights_name := _named(_WEIGHTS_NAME, variables)) and variables[weights_name].size == edges.shape[1]:
        weights = variables.pop(weights_name).ravel().astype(np.float64)
    num_nodes = int(edges.max(initial=-1)) + 1
    if of_nodes := _named(_LABELS_NAME, variables) or _named(_FEATURES_NAME, variables):
        num_nodes = variables[of_nodes].shape[0]
    check_node_count(num_nodes)
    # Platonov et al. 2023 store an undirected graph so: each edge once, from its lower end.
    is_triangle = name == "edges" and "train_masks" in variables and bool((edges[0] <= edges[1]).all())
    return Arrays(num_nodes, edges, weights, is_triangle=is_triangle)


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
    variables = {name: checked_matrix(value) for name, value in stored.items() if getattr(value, "ndim", 0) in (1, 2)}
    return _with_node_arrays(_take_adjacency(variables), variables, features_name=re.compile(".*"))


def _take_adjacency(variables: dict[str, Any]) -> Arrays:
    square = [name for name, value in variables.items() if _is_square(value)]
    if len(chosen := list(filter(_ADJACENCY_NAME.fullmatch, square)) or square) != 1:
        found = listing(square) or "none"
        raise InputError(
            f"the graph should be its only square matrix, or the only one named like A or W, but it has {found}"
        )
    return Arrays.from_adjacency(variables.pop(chosen[0]))


def _with_node_arrays(graph: Arrays, variables: dict[str, Any], features_name: re.Pattern[str]) -> Arrays:
    """The graph with the split, columns and features among `variables`, which may have a row or a column a node."""
    by_node = {name: _by_node(value, graph.num_nodes) for name, value in variables.items()}
    masks = None
    mask_names = [_named(pattern, by_node) for pattern in _MASK_NAMES]
    if mask_names[0] and mask_names[2]:
        train = by_node[mask_names[0]]
        parts = [by_node.pop(name) if name else np.zeros_like(train) for name in mask_names]
        masks = np.stack([np.atleast_2d(part.T) != 0 for part in parts], axis=1)
    columns = {name: cells for name, value in by_node.items() if (cells := _as_column(name, value)) is not None}
    blocks = {}
    for name, value in by_node.items():
        is_numeric_matrix = value is not None and value.ndim == 2 and value.dtype.kind in "biuf"
        if is_numeric_matrix and features_name.fullmatch(name) and not _LABELS_NAME.fullmatch(name):
            blocks[name] = value
    features = None
    if any(map(sp.issparse, blocks.values())):
        features = sp.hstack(list(map(sp.csr_array, blocks.values())), "csr")
    elif blocks:
        features = np.hstack(list(blocks.values()))
    unused = [name for name in by_node if name not in columns and name not in blocks]
    target = _named(_LABELS_NAME, columns)
    return replace(graph, features=features, columns=columns, labels=target, masks=masks, unused=unused)


def _by_node(value: Any, num_nodes: int) -> Any:
    """The array with a row for each node, if it has that many rows or columns."""
    if getattr(value, "ndim", 0) not in (1, 2) or num_nodes not in value.shape:
        return None
    return value if value.shape[0] == num_nodes else value.T


def _as_column(name: str, value: Any) -> np.ndarray | None:
    """A vector as it is, and flags of labels as classes, with NaN for none, unless some node has several labels."""
    if value is None or value.ndim == 1:
        return value
    if not _LABELS_NAME.fullmatch(name):
        return None
    flags = value.toarray() if sp.issparse(value) else value
    if flags.shape[1] == 1:
        return flags[:, 0]
    if (flags % 1 > 0).any():  # These are measurements.
        return None
    flags = flags > 0
    if (flags.sum(axis=1) > 1).any():
        return flags
    classes = flags.argmax(axis=1)
    return classes if flags.any(axis=1).all() else np.where(flags.any(axis=1), classes, np.nan)


def _named(pattern: re.Pattern[str], variables: dict[str, Any]) -> str | None:
    return next((name for name, value in variables.items() if value is not None and pattern.fullmatch(name)), None)


def _is_square(value: Any) -> bool:
    return getattr(value, "ndim", 0) == 2 and value.shape[0] == value.shape[1]


def check_node_count(num_nodes: int) -> None:
    if num_nodes > MOST_NODES:
        raise InputError(f"its {num_nodes:,} nodes are more than the limit of {MOST_NODES:,}")
