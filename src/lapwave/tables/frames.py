"""Take in a pandas or Polars frame, and find the columns that are not what their type says."""

import re
from typing import Any

import numpy as np
import polars as pl

from lapwave.errors import InputError

# A column of which this share reads as numbers or dates holds numbers or dates; the other cells are strays.
MOSTLY = 0.8
_ID_NAME = re.compile(r"(.*[\s_.-])?(id|uuid|guid|zip|zipcode|postcode)|key|index", re.IGNORECASE)


def as_polars(frame: Any) -> pl.DataFrame:
    """A Polars frame as it is, or a pandas frame without its index. Whole numbers keep all their digits.

    Polars' own converter needs PyArrow for text and for integers with gaps.
    """
    if isinstance(frame, pl.DataFrame):
        return frame
    columns = {str(name): _from_pandas(cells) for name, cells in frame.items()}
    if len(columns) < frame.shape[1]:
        raise InputError("Two columns of a frame have the same name. Give each a name of its own.")
    return pl.DataFrame(columns)


def _from_pandas(cells: Any) -> pl.Series:
    cells = cells.convert_dtypes() if cells.dtype == object else cells
    if (kind := cells.dtype.kind) in "biu":
        values = cells.to_numpy({"b": bool, "i": np.int64, "u": np.uint64}[kind], na_value=0)
        return pl.Series(values).set(pl.Series(cells.isna().to_numpy()), None)
    if kind == "f":
        return pl.Series(cells.to_numpy(float, na_value=np.nan), nan_to_null=True)
    if kind in "mM":
        return pl.Series(cells.to_numpy(f"{kind}8[us]"))
    if cells.dtype == object and cells.dropna().map(type).isin([list, tuple, set, np.ndarray]).all():
        rows = cells.to_numpy(object, na_value=None)
        return pl.Series([None if row is None else list(map(str, row)) for row in rows], dtype=pl.List(pl.String))
    return pl.Series(cells.astype("string").to_numpy(object, na_value=None).tolist(), dtype=pl.String)


def has_id_name(column: str) -> bool:
    """Whether the name is that of an id or a code, such as `user_id`, `cityId` or `zip`."""
    return bool(_ID_NAME.fullmatch(re.sub(r"(?<=[a-z])(?=I[dD]$)", "_", column.strip())))


def is_nearly_unique(cells: pl.Series) -> bool:
    return cells.n_unique() - cells.has_nulls() > 0.9 * cells.count()


def counts_rows(numbers: pl.Series) -> bool:
    """Whether the numbers are a row counter. In a tiny table that could be chance."""
    # The first cell spares most columns the sort.
    is_possible = len(numbers) >= 10 and not numbers.has_nulls() and numbers[0] % 1 == 0
    return is_possible and bool((numbers.sort().diff() == 1).all())
