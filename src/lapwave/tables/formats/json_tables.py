"""Read JSON as a table: an object on each line, a list of objects, or any of the layouts that pandas writes."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from lapwave.errors import InputError
from lapwave.tables.formats.typed import cell_text, typed_table
from lapwave.tables.table import Table

_INDEX = "__index_level_0__"


def parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    """Parse JSON, keeping numbers as they were typed. NaN and Infinity become None."""
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(f"{path}, line {line} is not valid JSON: {error.msg} at character {error.colno}.") from None


def read_json(path: Path, text: str, has_lines: bool) -> Table:
    """The table in a document or, if the text `has_lines`, in JSON Lines. Row labels become a column with no name."""
    # pandas and Spark write JSON Lines under the extension .json too. One document never has `}` before `{`.
    if has_lines or re.match(r"\s*\{.*\}[ \t]*\n\s*\{", text):
        lines = enumerate(text.split("\n"), 1)
        return _table(path, {number: parse_json(path, line, number) for number, line in lines if line.strip()}, "line")
    return _table(path, dict(enumerate(_records(path, parse_json(path, text)), 1)), "row")


def _table(path: Path, records: dict[int, Any], unit: str) -> Table:
    """The table of these objects, which are given by their line or row."""
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(f'{path}, {unit} {number} is not a JSON object, such as {{"id": 1, "label": "a"}}.')
    names = dict.fromkeys(name for record in records.values() for name in record)
    columns = {name: [cell_text(record.get(name)) for record in records.values()] for name in names}
    frame = pl.DataFrame(columns, dict.fromkeys(names, pl.String))
    return typed_table(str(path), frame, pl.Series(list(records), dtype=pl.Int64), unit)


def _records(path: Path, document: Any) -> list[Any]:
    match document:
        case [list(), *_] if _all_are(list, document):
            return [{f"column {place}": cell for place, cell in enumerate(row, 1)} for row in document]
        case list():
            return document
        case {"columns": list(names), "data": list(rows)} if _all_are(list, rows):
            records = [dict(zip(map(str, names), row, strict=False)) for row in rows]
            labels = document.get("index") or [None] * len(rows)
            return [
                record | {_INDEX: label} if label else record for label, record in zip(labels, records, strict=False)
            ]
        case {"data": [dict(), *_] as records}:
            return records
        case dict() if _all_are(dict, document.values()):
            return _from_objects(document)
        case dict() if _all_are(list, document.values()) and _are_columns(document):
            return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
    raise InputError(f'{path} holds no table. Save it as a list of objects, such as [{{"id": 1, "label": "a"}}].')


def _from_objects(document: dict[str, dict[str, Any]]) -> list[Any]:
    """Columns that map row labels to cells, or rows that map names to cells."""
    inner = dict.fromkeys(key for cells in document.values() for key in cells)
    outer_are_numbers, inner_are_numbers = (all(key.isdigit() for key in keys) for keys in (document, inner))
    # Numbers label rows rather than columns. Failing that, a table has more rows than columns.
    has_rows = outer_are_numbers if outer_are_numbers != inner_are_numbers else len(document) > len(inner)
    if has_rows:
        return [{_INDEX: label} | cells for label, cells in document.items()]
    return [{_INDEX: label} | {name: cells.get(label) for name, cells in document.items()} for label in inner]


def _are_columns(lists: dict[str, list[Any]]) -> bool:
    """Whether the lists are of one length, and not each node's neighbours."""
    has_keys = any(isinstance(cell, str) and cell in lists for cells in lists.values() for cell in cells)
    return len(set(map(len, lists.values()))) == 1 and not has_keys


def _all_are(kind: type, values: Any) -> bool:
    return all(isinstance(value, kind) for value in values)
