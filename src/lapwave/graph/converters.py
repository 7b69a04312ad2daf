"""The edges of other libraries' graphs, as `(source, target, weight, num_nodes)`."""

from typing import Any

import numpy as np

from lapwave.errors import InputError
from lapwave.sparse import SparseMatrix
from lapwave.sparse.conversion import entries_of

EdgeList = tuple[Any, Any, Any, int]


def edges_of_matrix(matrix: Any) -> EdgeList:
    """`matrix[i, j]` is the weight of i → j. A stored zero is no edge, unless it is being learned."""
    if hasattr(matrix, "iloc") and matrix.ndim == 2:
        matrix = _aligned(matrix)
    if isinstance(matrix, SparseMatrix):
        rows, columns, values = matrix.entries()
        shape = matrix.shape
    else:
        rows, columns, values, shape = entries_of(matrix)
    if shape[0] != shape[1]:
        raise InputError(f"An adjacency matrix is square, but this is {shape}. For a list of edges use `from_edges`.")
    if not values.requires_grad and not (present := values != 0).all():
        rows, columns, values = rows[present], columns[present], values[present]
    return rows, columns, values, shape[0]


def _aligned(frame: Any) -> np.ndarray:
    """The values of a pandas frame, with its columns in the order of its rows."""
    values = frame.to_numpy()
    rows, columns = list(frame.index), list(frame.columns)
    if set(rows) != set(columns):  # A CSV file's header stays text, while its first column becomes numbers.
        rows, columns = list(map(str, rows)), list(map(str, columns))
    if rows == columns:
        return values
    if len(rows) == len(columns) == len(set(rows)) and set(rows) == set(columns):
        place = {label: i for i, label in enumerate(columns)}
        return values[:, [place[label] for label in rows]]
    if _is_unlabelled(frame.index) or _is_unlabelled(frame.columns):
        return values
    # Labels may have been respelt, as R writes X1 for 1. Symmetry then shows that the two orders are the same.
    if np.array_equal(values, values.T) and _agree_where_shared(rows, columns):
        return values
    odd = set(rows) ^ set(columns)
    cause = f"{min(odd)!r} labels only a row or only a column" if odd else "a label is repeated"
    raise InputError(
        f"The frame's rows and columns must be the same nodes, but {cause}. Give both all nodes with "
        "`frame.reindex(index=nodes, columns=nodes, fill_value=0)`, or pass `frame.to_numpy()` to go by position."
    )


def _is_unlabelled(axis: Any) -> bool:
    """Whether pandas numbered it: from 0, or from 1 if a file's first column became the index."""
    return axis.name is None and list(axis) in (list(range(len(axis))), list(range(1, len(axis) + 1)))


def _agree_where_shared(rows: list[Any], columns: list[Any]) -> bool:
    shared = set(rows) & set(columns)
    return all(row == column for row, column in zip(rows, columns, strict=True) if row in shared)


def edges_of_networkx(graph: Any, weight: str | None) -> EdgeList:
    """Nodes are numbered in the graph's own order. Beside weighted edges, one without a weight has 1."""
    number = {node: i for i, node in enumerate(graph)}
    edges = list(graph.to_directed(as_view=True).edges(data=True))
    ends = np.array([(number[u], number[v]) for u, v, _ in edges], dtype=np.int64).reshape(-1, 2)
    weighted = any(weight in attributes for *_, attributes in edges)
    if edges and not weighted and weight not in (None, "weight"):
        raise InputError(f"No edge has an attribute {weight!r}. The first has: {list(edges[0][2])}.")
    weights = [attributes.get(weight, 1.0) for *_, attributes in edges] if weighted else None
    return ends[:, 0], ends[:, 1], weights, len(number)


def edges_of_pyg(data: Any, weight: str | None) -> EdgeList:
    """The `edge_index` and weights of a PyG `Data`, or its transposed `adj_t`."""
    edge_index, transposed = getattr(data, "edge_index", None), getattr(data, "adj_t", None)
    if edge_index is not None:
        if len(edge_index.shape) != 2 or edge_index.shape[0] != 2:
            raise InputError(f"`edge_index` must have shape (2, E), but has {tuple(edge_index.shape)}.")
        return edge_index[0], edge_index[1], None if weight is None else _pyg_weights(data, weight), data.num_nodes
    if transposed is None:
        raise InputError("Expected a PyG `Data` with `edge_index` or `adj_t`. For a bare index use `from_edges`.")
    target, source, values, count = edges_of_matrix(transposed)
    return source, target, None if weight is None else values, count


def _pyg_weights(data: Any, name: str) -> Any:
    values, attributes = getattr(data, name, None), getattr(data, "edge_attr", None)
    if values is None and name != "edge_weight":
        raise InputError(f"The data has no attribute {name!r} to take weights from.")
    if values is None and attributes is not None and len(attributes.shape) == 1:
        raise InputError('`edge_attr` is one number an edge. Pass weight="edge_attr" to use it, or weight=None not to.')
    return values
