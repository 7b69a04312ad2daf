"""Read some nodes' rows of a table, wherever that lies: in memory, in a file, or divided among processes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave.devices import CPU
from lapwave.errors import InputError
from lapwave.graph.entries import stored_places
from lapwave.graph.parts import Parts, Request, from_owners
from lapwave.graph.sampling import matrix_of_rows
from lapwave.kernels.cpu.sampling import gather, sample_rows
from lapwave.sparse import SparseMatrix
from lapwave.sparse.conversion import is_sparse
from lapwave.sparse.pattern import LIMIT
from lapwave.sparse.signals import as_tensor


@dataclass(frozen=True, eq=False)
class NodeRows:
    """A table with a row for each node of a graph, of which this process holds its `own`: those of `parts.nodes`.

    `table[nodes]` gives any nodes' rows: a tensor, an array, or for a `SparseMatrix` a SciPy array. All processes must
    ask at once, each for the nodes that it wants. `entries` counts a sparse table's in all parts.
    """

    own: Any
    parts: Parts | None
    entries: int | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.own.shape[1]

    @property
    def size(self) -> int:
        return len(self) * self.own.shape[1] if self.entries is None else self.entries

    def __len__(self) -> int:
        return self.own.shape[0] if self.parts is None else len(self.parts.owners)

    def __getitem__(self, nodes: Any) -> Any:
        numbers = np.asarray(nodes)
        if numbers.ndim != 1 or (
            numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= len(self))
        ):
            raise InputError(f"Ask for the rows of a divided table by a vector of nodes from 0 to {len(self) - 1}.")
        rows = read_rows(self, torch.from_numpy(numbers.astype(np.int32)), CPU)
        if isinstance(rows, SparseMatrix):
            return rows.to_scipy()
        return rows if isinstance(self.own, Tensor) else rows.numpy()

    def __setitem__(self, nodes: np.ndarray, rows: np.ndarray) -> None:
        """Of an array. Each process is given all the rows, and keeps those of its own nodes."""
        assert self.parts is not None
        is_own = self.parts.owners.numpy()[nodes] == self.parts.rank
        self.own[self.parts.places.numpy()[nodes[is_own]]] = rows[is_own]

    def copy(self) -> "NodeRows":
        """Of an array."""
        return replace(self, own=self.own.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """The whole of a dense table, in every process."""
        return np.asarray(self[np.arange(len(self))], dtype)


def own_rows(x: Any) -> Any:
    """The rows that this process holds."""
    return x.own if isinstance(x, NodeRows) else x


def divided_like(own: Any, parts: Parts | None) -> Any:
    """The dense table of which these are this process's rows."""
    return own if parts is None else NodeRows(own, parts)


def checked_rows(x: Any, count: int) -> Any:
    """Features in a form that `read_rows` takes. Dense ones are not copied."""
    if isinstance(x, SparseMatrix) and x.diagonal is not None:
        x = x.to_scipy()
    if is_sparse(x):
        x = SparseMatrix.from_matrix(x)
    elif not isinstance(x, Tensor | SparseMatrix | NodeRows):
        kind = type(x).__name__
        x = np.asarray(x)
        if x.dtype.kind not in "biuf":
            raise InputError(f"Features must be numbers, and this {kind} is not. Of a store, pass `features.values`.")
    if len(x.shape) != 2 or x.shape[0] != count:
        raise InputError(f"The graph has {count} nodes, so features are ({count}, features), not {tuple(x.shape)}.")
    return x.to("cpu") if isinstance(x, SparseMatrix) and x.device.type != "cpu" else x


def read_rows(x: Any, rows: Tensor, device: torch.device) -> Tensor | SparseMatrix:
    """`x[rows]` on `device`, for int32 rows that are in range. No gradient flows back."""
    parts = x.parts if isinstance(x, NodeRows) else None
    own = own_rows(x)
    if isinstance(own, SparseMatrix):
        return _sparse_rows(own, parts, rows).to(device)
    if parts is None:
        return _dense_rows(own, rows).to(device)
    request = Request(parts, rows, only_others=True)
    received = request.answer(_dense_rows(own, parts.places.index_select(0, request.asked)))
    return _dense_rows(own, parts.places.index_select(0, rows)).index_copy_(0, request.order, received).to(device)


def _sparse_rows(own: SparseMatrix, parts: Parts | None, rows: Tensor) -> SparseMatrix:
    places = stored_places(own.pattern) if parts is None else parts.places

    def read(held: Tensor) -> list[Tensor]:
        offsets, columns, entries, _ = sample_rows(own.pattern.csr, places, held, LIMIT)
        return [offsets, columns, own.values.detach().index_select(0, entries)]

    offsets, columns, values = from_owners(parts, rows, read)
    return matrix_of_rows(offsets, columns, values, own.shape[1])


def _dense_rows(x: Any, rows: Tensor) -> Tensor:
    if isinstance(x, Tensor):
        if not x.is_cpu or x.dtype != torch.float32:
            return x.detach().index_select(0, rows.to(x.device))
        x = x.numpy(force=True)
    is_plain = x.dtype == np.float32 and x.flags.c_contiguous
    return gather(x, rows) if is_plain else as_tensor(x[rows.numpy()])
