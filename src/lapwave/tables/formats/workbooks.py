"""Read the sheets of a workbook. The path `book.xlsx#People` names one."""

import datetime
import re
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.delimited import trim
from lapwave.tables.layout import find_top, frame_table, note_titles
from lapwave.tables.table import HEAD_ROWS, Table, name_key
from lapwave.wording import listing

_PATH = re.compile(r"(.*?\.(?:xlsx|xlsm|xlsb|xls|ods))(?:#(.+))?", re.IGNORECASE)

Rows = list[list[str]]


def is_workbook(path: Path) -> bool:
    return bool(_PATH.fullmatch(path.name))


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The workbook, and the sheet that the path names."""
    match = _PATH.fullmatch(path.name)
    assert match
    return path.with_name(match[1]), match[2]


def sheet_path(book: Path, title: str) -> Path:
    return book.with_name(f"{book.name}#{title}")


def read_workbook(path: Path) -> Table:
    """The sheet that the path names, or else the longest that is visible."""
    sheets = read_sheets(path)
    title = max(sheets, key=lambda title: sum(map(any, sheets[title])))
    if len(sheets) > 1:
        other = sheet_path(path, next(other for other in sheets if other != title))
        note(f"{path} has several sheets; read the longest, {title!r}. Name another as in {other}.")
    return sheet_table(path, sheets[title])


def read_sheets(path: Path) -> dict[str, Rows]:
    """The rows of the sheet that the path names, or of each visible one that is not empty."""
    file, wanted = split_sheet(path)
    advice = "Save it as CSV, or export it again."
    with reading(file, "an xlsx workbook", CalamineError, advice=advice), file.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
        listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is None:
            titles = [sheet.name for sheet in listed if sheet.visible == SheetVisibleEnum.Visible]
        else:
            titles = [_find_sheet(file, [sheet.name for sheet in listed], wanted)]
        opened = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    sheets = {
        title: [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
        for title, sheet in opened.items()
    }
    if not (sheets := {title: rows for title, rows in sheets.items() if any(map(any, rows))}):
        raise InputError(f"{path} is empty.")
    return sheets


def sheet_table(path: Path, rows: Rows) -> Table:
    top = find_top(rows[:HEAD_ROWS])
    note_titles(str(path), rows[:top], top, "row")
    schema = {str(position): pl.String for position in range(len(rows[0]))}
    grid = pl.DataFrame(rows[top:], schema, orient="row")
    return frame_table(str(path), *trim(grid, pl.int_range(top + 1, len(rows) + 1, eager=True)), "row", None)


def _find_sheet(file: Path, titles: list[str], wanted: str) -> str:
    if wanted in titles:
        return wanted
    if found := [title for title in titles if name_key(title) == name_key(wanted)]:
        return found[0]
    raise InputError(f"{file} has no sheet {wanted!r}. Its sheets are {listing(titles)}.")


def _cell_text(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    # A sheet holds every number as a float, and ids must not gain a decimal.
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e20:
        return str(int(value))
    return str(value).strip()
