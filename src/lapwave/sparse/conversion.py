"""Reading the entries of a dense, SciPy or torch matrix."""

from typing import Any

import scipy.sparse
import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.sparse.pattern import Pattern, check_size
from lapwave.sparse.signals import as_tensor


def is_sparse(matrix: Any) -> bool:
    """Whether this is one of SciPy's or torch's sparse matrices."""
    return matrix.layout != torch.strided if isinstance(matrix, Tensor) else scipy.sparse.issparse(matrix)


def entries_of(matrix: Any) -> tuple[Tensor, Tensor, Tensor, tuple[int, int]]:
    """The rows, columns and values of a matrix's stored entries, and its shape. Repeats add up."""
    if not is_sparse(matrix):
        matrix = as_tensor(matrix)
    shape = _checked_shape(matrix)
    if not isinstance(matrix, Tensor):
        stored = matrix.tocoo()
        rows = as_tensor(stored.row)
        columns = as_tensor(stored.col)
        values = as_tensor(stored.data)
    elif is_sparse(matrix):
        stored = matrix.to_sparse_coo().coalesce()
        rows, columns = stored.indices()
        values = stored.values()
    else:
        rows, columns = matrix.nonzero(as_tuple=True)
        values = matrix[rows, columns]
    _check_range(rows, shape[0])
    _check_range(columns, shape[1])
    return rows, columns, values, shape


def pattern_and_values(matrix: Any) -> tuple[Pattern, Tensor]:
    """A copy of the matrix in compressed rows."""
    if isinstance(matrix, Tensor) and matrix.layout == torch.sparse_csr:
        return _from_compressed_rows(matrix)
    rows, columns, values, shape = entries_of(matrix)
    pattern, entries = Pattern.from_pairs(rows, columns, shape)
    values = _real(values)
    return pattern, values.new_zeros(pattern.num_entries).index_add(0, entries, values)


def _from_compressed_rows(matrix: Tensor) -> tuple[Pattern, Tensor]:
    """Features that come in this layout at every step need no sorting."""
    shape = _checked_shape(matrix)
    offsets = matrix.crow_indices()
    columns = matrix.col_indices()
    check_size(max(*shape, len(columns)), "rows, columns or entries")
    _check_range(columns, shape[1])
    sized = len(offsets) == shape[0] + 1 and len(matrix.values()) == len(columns)
    if not sized or offsets[0] != 0 or offsets[-1] != len(columns) or (offsets[1:] < offsets[:-1]).any():
        raise InputError("The sparse matrix is damaged: its row offsets do not fit its shape and entries.")
    order = torch.arange(shape[0], dtype=torch.int32, device=matrix.device)
    csr = offsets.to(torch.int64, copy=True), columns.to(torch.int32, copy=True), order
    return Pattern(csr, shape), _real(matrix.values()).clone()


def _checked_shape(matrix: Any) -> tuple[int, int]:
    if len(matrix.shape) != 2:
        raise InputError(f"Expected a matrix, but got an array of shape {tuple(matrix.shape)}.")
    return matrix.shape[0], matrix.shape[1]


def _check_range(indices: Tensor, size: int) -> None:
    # torch builds sparse tensors without checking their indices, and the kernels trust them.
    if len(indices):
        lowest, highest = indices.aminmax()
        if lowest < 0 or highest >= size:
            raise InputError(f"The sparse matrix is damaged: it has an index outside 0 to {size - 1}.")


def _real(values: Tensor) -> Tensor:
    return values if values.is_floating_point() or values.is_complex() else values.to(torch.get_default_dtype())
