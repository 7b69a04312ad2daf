"""Read a table from a file in any supported format."""

import codecs
import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import polars as pl
import webencodings

from lapwave.errors import InputError
from lapwave.io.delimited import read_delimited, trim
from lapwave.io.layout import SAMPLE_ROWS, find_top, frame_table
from lapwave.io.table import Table, count
from lapwave.io.typed import cell_text, typed_table

_FORMATS = "CSV or other delimited text, gzip, Parquet, JSON Lines or xlsx"
PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_JSON_LINES = (".jsonl", ".ndjson")
_UNSUPPORTED = {".xls", ".ods", ".zip", ".npz", ".mat", ".mtx", ".graphml", ".gml", ".gexf"}


def read_table(path: Path | Table, encoding: str | None, notes: list[str]) -> Table:
    """Read the table at `path`, by its extension, and add what was skipped or repaired to `notes`."""
    if isinstance(path, Table):
        return path
    kind = extension(path)
    if kind in _UNSUPPORTED:
        raise InputError(f"{path}: {kind} files are not read as tables. Save it as {_FORMATS}.")
    if kind in PARQUET:
        table = _read_parquet(path)
    elif kind in _WORKBOOK:
        table = _read_workbook(path, notes)
    elif kind in _JSON_LINES:
        lines = enumerate(read_text(path, encoding).split("\n"), 1)
        records = {number: parse_json(path, line, number) for number, line in lines if line.strip()}
        table = _from_records(path, records)
    elif kind == ".json":
        raise InputError(f"{path}: a table in JSON needs one object a line, and the extension .jsonl.")
    else:
        table = read_delimited(str(path), read_text(path, encoding), notes)
    if not len(table):
        raise InputError(f"{path} has no rows of data.")
    return table


def is_delimited(path: Path) -> bool:
    return extension(path) not in {*PARQUET, *_WORKBOOK, *_JSON_LINES, ".json", *_UNSUPPORTED}


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None) -> str:
    """The text of a plain or gzipped file, in UTF-8 unless `encoding` or a byte-order mark says otherwise."""
    return "".join(filter(None, text_blocks(path, encoding, -1)))


def text_blocks(path: Path, encoding: str | None, size: int) -> Iterator[str]:
    """As `read_text`, `size` bytes at a time. Every line ends in a line feed."""
    encoding = encoding or "utf-8"
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    advice = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding nodes=gbk."
    line, newlines = 1, io.IncrementalNewlineDecoder(None, translate=True)
    with reading(path, "gzip"), opener(path, "rb") as stream:
        try:
            codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
            for block in webencodings.iter_decode(iter(lambda: stream.read(size), b""), codec, "strict")[0]:
                yield (block := newlines.decode(block))
                line += block.count("\n")
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(f"{path}, line {line} is not {encoding} text. {advice}") from None
        except UnicodeError:  # UTF-16 and UTF-32 say so of a file with no byte-order mark.
            raise InputError(f"{path} is not {encoding} text with a byte-order mark. Try {encoding}-le.") from None
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{encoding!r} is not a text encoding. Try utf-8, cp1252, utf-16 or gbk.") from None
    yield newlines.decode("", final=True)


def parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    """Parse JSON, keeping numbers as they were typed. NaN and Infinity become None."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line} is not valid JSON: {error.msg} at character {error.colno}.") from None


@contextmanager
def reading(path: Path, kind: str, *faults: type[Exception]) -> Iterator[None]:
    """Report a failure to open `path`, or any of `faults`, as a fault of the file, which should be of this `kind`."""
    damage: tuple[type[Exception], ...] = (gzip.BadGzipFile, EOFError, zlib.error, *faults)
    try:
        yield
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the name and the folder.") from None
    except damage as error:
        raise InputError(
            f"{path} is damaged or not {kind} ({' '.join(str(error).split())}). Export it again."
        ) from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def _read_parquet(path: Path) -> Table:
    with reading(path, "Parquet", pl.exceptions.PolarsError), path.open("rb") as stream:
        frame = pl.read_parquet(stream)
    return typed_table(str(path), frame)


def _from_records(path: Path, records: dict[int, Any]) -> Table:
    for line, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{path}, line {line} is not a JSON object, such as {{"id": 1, "label": "a"}}.')
    names = dict.fromkeys(name for record in records.values() for name in record)
    columns = {name: [cell_text(record.get(name)) for record in records.values()] for name in names}
    frame = pl.DataFrame(columns, dict.fromkeys(names, pl.String))
    return typed_table(str(path), frame, pl.Series(list(records), dtype=pl.Int64), "line")


def _read_workbook(path: Path, notes: list[str]) -> Table:
    import openpyxl  # Slow to import, and needed for this format alone.

    faults = (zipfile.BadZipFile, KeyError, ValueError, ParseError)
    with reading(path, "an xlsx workbook", *faults), path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # Some programs record a wrong size.
                sheets[sheet.title] = [list(map(cell_text, row)) for row in sheet.iter_rows(values_only=True)]
    sizes = {title: sum(map(any, rows)) for title, rows in sheets.items()}
    if not any(sizes.values()):
        raise InputError(f"{path} is empty.")
    title = max(sizes, key=sizes.__getitem__)
    if sum(map(bool, sizes.values())) > 1:
        notes.append(f"{path} has several sheets; read the longest, {title!r}.")
    rows = sheets[title]
    top = find_top(rows[:SAMPLE_ROWS])
    if titles := sum(map(any, rows[:top])):
        notes.append(f"{path}: skipped {count(titles, 'row')} above the table, which starts at row {top + 1}.")
    width = max(map(len, rows))
    schema = {str(position): pl.String for position in range(width)}
    grid = pl.DataFrame([row + [""] * (width - len(row)) for row in rows[top:]], schema, orient="row")
    return frame_table(str(path), *trim(grid, pl.int_range(top + 1, len(rows) + 1, eager=True)), "row", None)
