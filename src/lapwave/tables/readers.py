"""Read a table from a file in any supported format."""

import codecs
import gzip
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webencodings

from lapwave.errors import InputError
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.delimited import read_delimited
from lapwave.tables.formats.json_tables import json_table, records_table
from lapwave.tables.formats.parquet import is_parquet, read_parquet
from lapwave.tables.formats.workbooks import is_workbook, read_workbook, split_sheet
from lapwave.tables.table import Table
from lapwave.wording import either, option

_FORMATS = "CSV or other delimited text, gzip, Parquet, JSON or xlsx"
_JSON_LINES = (".jsonl", ".ndjson")
_UNSUPPORTED = {".zip", ".npz", ".mat", ".mtx", ".graphml", ".gml", ".gexf"}


def read_table(path: Path | Table, encoding: str | None) -> Table:
    """Read the table at `path`, by its extension, with notes on what was skipped or repaired."""
    if isinstance(path, Table):
        return path
    kind = extension(path)
    if is_parquet(path):
        table = read_parquet(path)
    elif is_workbook(path):
        table = read_workbook(path)
    elif kind in _UNSUPPORTED:
        raise InputError(f"{path}: {kind} files are not read as tables. Save it as {_FORMATS}.")
    elif kind in _JSON_LINES:
        table = _read_json_lines(path, read_text(path, encoding))
    elif kind == ".json":
        table = _read_json(path, read_text(path, encoding))
    else:
        table = read_delimited(str(path), read_text(path, encoding))
    return table.nonempty()


def is_delimited(path: Path) -> bool:
    return not (is_parquet(path) or is_workbook(path) or extension(path) in {*_JSON_LINES, ".json", *_UNSUPPORTED})


def is_there(path: Path) -> bool:
    """Whether the file or folder exists, or the workbook of which the path names a sheet."""
    return (split_sheet(path)[0] if is_workbook(path) else path).exists()


def extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None) -> str:
    """The text of a plain or gzipped file, in UTF-8 unless `encoding` or a byte-order mark says otherwise."""
    return "".join(filter(None, text_blocks(path, encoding, -1)))


def text_blocks(path: Path, encoding: str | None, size: int) -> Iterator[str]:
    """As `read_text`, `size` bytes at a time. Every line ends in a line feed."""
    encoding = encoding or "utf-8"
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    example = either("--encoding cp1252 or --encoding nodes=gbk", option("encoding", "cp1252"))
    advice = f"Save it as UTF-8, or name its encoding, as in {example}."
    line = 1
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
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


def _read_json(path: Path, text: str) -> Table:
    # pandas and Spark write JSON Lines under this extension too. One document never has `}` before `{`.
    if re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        return _read_json_lines(path, text)
    return json_table(path, parse_json(path, text))


def _read_json_lines(path: Path, text: str) -> Table:
    lines = enumerate(text.split("\n"), 1)
    records = {number: parse_json(path, line, number) for number, line in lines if line.strip()}
    return records_table(path, records, "line")
