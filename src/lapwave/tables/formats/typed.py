"""Make a table of cells that have types of their own, as in Parquet, JSON and frames."""

import json
from typing import Any

import polars as pl
import polars.selectors as cs

from lapwave.errors import InputError
from lapwave.tables.formats.delimited import trim
from lapwave.tables.formats.pandas_types import from_extension
from lapwave.tables.table import Table, named_frame


def typed_table(file: str, frame: pl.DataFrame, lines: pl.Series | None = None, unit: str = "row") -> Table:
    """Numbers and lists stay as they are, and all else becomes text. Rows count from 1 unless `lines` is given."""
    if not frame.width:
        raise InputError(f"{file} has no rows of data.")
    frame = named_frame(frame.columns, map(from_extension, frame))
    frame = frame.with_columns(cs.binary().bin.encode("hex"), cs.duration().dt.total_seconds(fractional=True))
    frame = frame.with_columns((~(cs.numeric() | cs.nested())).cast(pl.String)).fill_nan(None)
    lines = pl.int_range(1, frame.height + 1, eager=True) if lines is None else lines
    return Table(file, *trim(frame, lines), unit, has_names=True, all_lines=lines)


def cell_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).strip()
