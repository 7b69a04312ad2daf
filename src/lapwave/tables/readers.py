"""Read a table from a file in any supported format."""

import codecs
import gzip
import io
from collections.abc import Callable, Iterator
from pathlib import Path

import webencodings

from lapwave.errors import InputError
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.delimited import read_delimited
from lapwave.tables.formats.json_tables import read_json
from lapwave.tables.formats.parquet import is_parquet, read_parquet
from lapwave.tables.formats.workbooks import is_workbook, read_workbook, split_sheet
from lapwave.tables.table import Table
from lapwave.wording import either, option

Reader = Callable[[Path, str | None], Table]  # takes the path and the encoding

_UNSUPPORTED = {".zip", ".npz", ".mat", ".mtx", ".graphml", ".gml", ".gexf"}
# How to know each format, and how to read it. Any other file is delimited text.
_FORMATS: dict[str, tuple[Callable[[Path], bool], Reader]] = {
    "Parquet": (is_parquet, lambda path, _: read_parquet(path)),
    "xlsx": (is_workbook, lambda path, _: read_workbook(path)),
    "JSON": (
        lambda path: extension(path) in (".json", ".jsonl", ".ndjson"),
        lambda path, encoding: read_json(path, read_text(path, encoding), has_lines=extension(path) != ".json"),
    ),
}


def read_table(path: Path | Table, encoding: str | None) -> Table:
    """Read the table at `path`, by its extension, with notes on what was skipped or repaired."""
    if isinstance(path, Table):
        return path
    if read := _reader(path):
        return read(path, encoding).nonempty()
    if (kind := extension(path)) in _UNSUPPORTED:
        raise InputError(f"{path}: {kind} files are not read as tables. Save it as {', '.join(_FORMATS)} or CSV.")
    return read_delimited(str(path), read_text(path, encoding)).nonempty()


def is_delimited(path: Path) -> bool:
    return _reader(path) is None and extension(path) not in _UNSUPPORTED


def _reader(path: Path) -> Reader | None:
    return next((read for has_format, read in _FORMATS.values() if has_format(path)), None)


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
    latest = ""  # Its lines are counted only if more follows.
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with reading(path, "gzip"), opener(path, "rb") as stream:
        try:
            codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
            for block in webencodings.iter_decode(iter(lambda: stream.read(size), b""), codec, "strict")[0]:
                if block := newlines.decode(block):
                    line += latest.count("\n")
                    latest = block
                yield block
        except UnicodeDecodeError as error:
            line += latest.count("\n") + error.object.count(b"\n", 0, error.start)
            raise InputError(f"{path}, line {line} is not {encoding} text. {advice}") from None
        except UnicodeError:  # UTF-16 and UTF-32 say so of a file with no byte-order mark.
            raise InputError(f"{path} is not {encoding} text with a byte-order mark. Try {encoding}-le.") from None
        except (LookupError, TypeError, ValueError):
            raise InputError(f"{encoding!r} is not a text encoding. Try utf-8, cp1252, utf-16 or gbk.") from None
    yield newlines.decode("", final=True)
