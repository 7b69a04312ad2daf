"""Whether a caller's arrays, frames and lists still hold what they held. Only their contents can tell."""

import pickle
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
import torch
import xxhash

from lapwave.data.inputs import as_blocks


def digest(value: Any) -> bytes:
    """128 bits that differ if the contents do. Equal contents that are held in another way may differ too.

    >>> x = np.zeros(3)
    >>> before = digest(x)
    >>> x[1] = 1e-300
    >>> digest(x) == before, digest(np.zeros(3)) == before
    (False, True)
    """
    hasher = xxhash.xxh3_128()
    # Pickle walks through any container, and hands over each array's memory without a copy. Nothing is ever unpickled.
    pickler = _Pickler(SimpleNamespace(write=hasher.update), 5, buffer_callback=lambda part: hasher.update(part.raw()))
    pickler.fast = True
    pickler.dump(value)
    return hasher.digest()


class _Pickler(pickle.Pickler):
    """Turns into plain arrays what would otherwise be copied, or be described by its address."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, np.memmap):
            return tuple, ([np.asarray(value)],)
        if isinstance(value, torch.Tensor):
            if value.layout != torch.strided:
                return tuple, (as_blocks(value),)
            raw = value.detach().cpu().contiguous().flatten().view(torch.uint8)
            return tuple, ([str(value.dtype), tuple(value.shape), raw.numpy()],)
        if isinstance(value, pl.DataFrame):
            return tuple, (value.get_columns(),)
        if isinstance(value, pl.Series) and value.dtype == pl.String:
            return tuple, ([value.name, value.hash().to_numpy()],)
        if isinstance(value, pl.Series) and (
            value.dtype.is_float() or (value.dtype == pl.Int64 and not value.has_nulls())
        ):
            return tuple, ([value.name, value.to_numpy(), value.is_null().arg_true().to_numpy()],)
        return NotImplemented
