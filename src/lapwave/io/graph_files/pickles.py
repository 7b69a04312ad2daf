"""Reads pickled arrays and CSR matrices without calling anything that the pickle names.

Each allowed name is replaced by a record of its state, and the arrays are built from that afterwards.
So a forged state never reaches NumPy's own unpickling code either.
"""

import pickle
from typing import IO, Any

import numpy as np
import scipy.sparse


class _Record:
    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Record):
    pass


class _Matrix(_Record):
    pass


_ALLOWED: dict[str, Any] = {
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy.ndarray": _Record,
    "numpy.dtype": _Record,
    "scipy.sparse.csr.csr_matrix": _Matrix,
    "scipy.sparse._csr.csr_matrix": _Matrix,
    "scipy.sparse._csr.csr_array": _Matrix,
    "collections.defaultdict": lambda factory: {},
    "__builtin__.list": _Record,
    "builtins.list": _Record,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise pickle.UnpicklingError(
                f"its pickle asks to run {module}.{name}, and only arrays and CSR matrices are read"
            )
        return _ALLOWED[f"{module}.{name}"]


def read_pickle(file: IO[bytes]) -> Any:
    """The array, CSR matrix or plain Python data in a pickle written by Python 2 or 3."""
    return _built(_Unpickler(file, encoding="latin1").load())


def checked_matrix(matrix: Any) -> Any:
    """Any array from a file. SciPy trusts the indices of a compressed matrix, and would read out of bounds."""
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return matrix


def _built(value: Any) -> Any:
    if isinstance(value, _Matrix):
        data, indices, indptr = (_built(value.state[key]) for key in ("data", "indices", "indptr"))
        return checked_matrix(scipy.sparse.csr_array((data, indices, indptr), tuple(value.state["_shape"])))
    if not isinstance(value, _Array):
        return value
    _, shape, dtype, fortran, content = value.state
    if isinstance(content, list):  # np.save wraps a matrix in an array of one object.
        (item,) = content
        return _built(item)
    # Python 2 stored the bytes as a string.
    buffer = bytearray(content, "latin1") if isinstance(content, str) else bytearray(memoryview(content))
    flat = np.frombuffer(buffer, np.dtype(dtype.arguments[0]).newbyteorder(dtype.state[1]))
    return flat.reshape(shape, order="F" if fortran else "C")
