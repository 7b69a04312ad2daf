"""Write predictions as a table that is safe to open in a spreadsheet."""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.targets import Classes, LabelSets, Target
from lapwave.errors import InputError
from lapwave.storage.files import check_file, write_file
from lapwave.storage.stores import data_files
from lapwave.tables.ids import canonical_order

PREDICTIONS_FILE = "predictions.csv"
_PIECE_CELLS = 1 << 22

# A spreadsheet evaluates a cell that starts like this. But a bare sign, a signed number, an @handle and a key such
# as -Nx3_a-b call nothing, and an apostrophe would break joins on them.
_FORMULA = r"^[=+\-@\t\r]"
_HARMLESS = r"^([-+]+|[-+]?\d*\.?\d+([eE][-+]?\d+)?|@\w+|-[\w-]*[A-Za-z_][\w-]*)$"


def prediction_table(ids: pl.Series, target: Target, predictions: np.ndarray) -> pl.DataFrame:
    """A row for each id: the id, `prediction`, and `probability_<class>` for each class or label.

    Several labels are joined by semicolons.
    """
    if not isinstance(target, Classes | LabelSets):
        columns = [pl.Series("prediction", target.decide(predictions))]
    else:
        names = pl.Series("prediction", [str(label) for label in target.names])
        columns = [pl.Series(f"probability_{name}", column) for name, column in zip(names, predictions.T, strict=True)]
        if names.str.contains(r"^\d+$").all():
            columns = [columns[index] for index in canonical_order(names)]
        if isinstance(target, Classes):
            columns.insert(0, names.gather(target.choose(predictions)))
        else:
            chosen = [";".join(map(str, compress(target.names, row))) for row in target.decide(predictions).tolist()]
            columns.insert(0, pl.Series("prediction", chosen))
    is_taken = any(ids.name == column.name for column in columns)
    return pl.DataFrame([ids.alias("id" if is_taken else ids.name), *columns])


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path | None], dataset: str | None = None) -> None:
    """Refuse, before any work is done, a path at which a table cannot be written or would replace something unasked."""
    if os.path.isdir(path) or path.suffix.lower() not in (".csv", ".tsv", ".parquet"):  # noqa: PTH112 (never raises)
        raise InputError(f"Cannot write a table to {path}. Name a .csv, .tsv or .parquet file.")
    check_file(path, overwrite, input_files(inputs, dataset))


def input_files(tables: Iterable[Path | None], dataset: str | None = None) -> list[Path]:
    """The files behind what the user named, of which a table may be a folder of Parquet files."""
    files = list(filter(None, tables))
    files += [part for path in filter(os.path.isdir, files) for part in path.rglob("*.parquet")]
    if dataset and os.path.isdir(dataset):  # noqa: PTH112 (never raises)
        # Of the data sets, only stores and those in OGB's layout have files that an output could be named like.
        files += [*data_files(Path(dataset)), *Path(dataset).glob("raw/*"), *Path(dataset).glob("split/*/*")]
    return files


def write_predictions(table: pl.DataFrame, path: Path, overwrite: bool) -> None:
    write_file(path, in_pieces(table, path.suffix), overwrite)


def in_pieces(table: pl.DataFrame, suffix: str = ".csv") -> Iterator[bytes]:
    """As `to_bytes`, some rows at a time, since text takes several times the memory of the numbers."""
    rows = max(len(table) if suffix.lower() == ".parquet" else _PIECE_CELLS // table.width, 1)
    for start in range(0, max(len(table), 1), rows):
        yield to_bytes(table.slice(start, rows), suffix, header=start == 0)


def to_bytes(table: pl.DataFrame, suffix: str = ".csv", header: bool = True) -> bytes:
    """The table as Parquet or TSV if `suffix` says so, and otherwise as CSV.

    In text files, a cell that a spreadsheet would run as a formula gets an apostrophe in front.

    >>> to_bytes(pl.DataFrame({"id": ["=1+1", "-5", "007"]}))
    b"id\\n'=1+1\\n-5\\n007\\n"
    """
    stream = io.BytesIO()
    if suffix.lower() == ".parquet":
        table.write_parquet(stream)
    else:
        table = pl.DataFrame([_as_text(cells) if cells.dtype == pl.String else cells for cells in table])
        table.columns = _as_text(pl.Series(table.columns)).to_list()
        table.write_csv(stream, include_header=header, separator="\t" if suffix.lower() == ".tsv" else ",")
    return stream.getvalue()


def is_formula(cells: pl.Series) -> pl.Series:
    return cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)


def _as_text(cells: pl.Series) -> pl.Series:
    return ("'" + cells).zip_with(is_formula(cells), cells).alias(cells.name)
