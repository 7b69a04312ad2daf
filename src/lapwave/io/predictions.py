"""Make a table of predictions, and check where it is to be written."""

import os
from collections.abc import Iterable
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from lapwave.data.targets import Classes, LabelSets, Quantities, Target
from lapwave.errors import InputError
from lapwave.storage.files import check_file
from lapwave.tables.formats.parquet import parquet_parts
from lapwave.tables.ids import canonical_order

PREDICTIONS_FILE = "predictions.csv"


def prediction_table(
    ids: pl.Series, target: Target, predictions: np.ndarray, parts: np.ndarray | None = None
) -> pl.DataFrame:
    """A row for each id: the id, `prediction`, `probability_<class>` for each class or label, and any `split`.

    Several labels are joined by semicolons, and several quantities get a `prediction_<name>` each.
    """
    if isinstance(target, Quantities):
        columns = [
            pl.Series(f"prediction_{name}", each) for name, each in zip(target.names, predictions.T, strict=True)
        ]
    elif not isinstance(target, Classes | LabelSets):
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
    if parts is not None:
        columns.append(pl.Series("split", parts.tolist(), pl.String))
    is_taken = any(ids.name == column.name for column in columns)
    return pl.DataFrame([ids.alias("id" if is_taken else ids.name), *columns])


def check_output(path: Path, overwrite: bool, inputs: Iterable[Path | None], dataset: str | None = None) -> None:
    """Refuse, before any work is done, a path at which a table cannot be written or would replace something unasked."""
    if os.path.isdir(path) or path.suffix.lower() not in (".csv", ".tsv", ".parquet"):  # noqa: PTH112 (never raises)
        raise InputError(f"Cannot write a table to {path}. Name a .csv, .tsv or .parquet file.")
    check_file(path, overwrite, input_files(inputs, dataset))


def input_files(tables: Iterable[Path | None], dataset: str | None = None) -> list[Path]:
    """The files behind what the user named, which may be a folder of tables or of Parquet files."""
    files = list(filter(None, tables))
    folders = list(filter(os.path.isdir, files))
    files += [file for path in folders for file in (*parquet_parts(path), *path.glob("*")) if file.is_file()]
    files = list(dict.fromkeys(files))
    if dataset and os.path.isdir(dataset):  # noqa: PTH112 (never raises)
        # Of the data sets, only stores and those in OGB's layout have files that an output could be named like.
        files += [file for place in ("data-*/*", "raw/*", "split/*/*") for file in Path(dataset).glob(place)]
    return files
