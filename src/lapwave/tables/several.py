"""Read several tables at once: the files of a folder, the sheets of a workbook, or a SQLite or DuckDB database."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.formats.damage import reading
from lapwave.tables.formats.parquet import is_parquet
from lapwave.tables.formats.typed import typed_table
from lapwave.tables.formats.workbooks import is_workbook, read_sheets, sheet_path, sheet_table
from lapwave.tables.pieces import PIECE_BYTES, joined, read_whole
from lapwave.tables.readers import extension
from lapwave.tables.table import Table
from lapwave.wording import listing

_EXTENSIONS = (".csv", ".tsv", ".parquet", ".pq", ".json", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods")


class DeclaredKey(NamedTuple):
    """A database's own statement that `table`.`column` names rows of `parent`, by any `parent_column`."""

    table: str
    column: str
    parent: str
    parent_column: str | None


class Tables(NamedTuple):
    by_name: Mapping[str, Table]
    declared: Collection[DeclaredKey] = ()


def read_collection(path: Path, encoding: str | None, wanted: Collection[str] | None = None) -> Tables:
    """All tables that have rows, by name. In a folder, only the `wanted` ones are opened, if those are known."""
    if path.is_dir():
        files = table_files(path)
        if others := [file.name for file in _visible(path) if file.is_file() and file not in files.values()]:
            note(f"Not read as tables: {listing(others, 5)}.")
        found = Tables(dict(_read_files(files, encoding, wanted)))
    elif is_workbook(path):
        found = Tables({name: sheet_table(sheet_path(path, name), rows) for name, rows in read_sheets(path).items()})
    else:
        with reading(path, "a database"), path.open("rb") as stream:
            start = stream.read(16)
        if start.startswith(b"SQLite format 3"):
            found = _read_sqlite(path)
        elif start[8:12] == b"DUCK":
            found = _read_duckdb(path)
        else:
            raise InputError(f"{path} is no folder, workbook, SQLite or DuckDB file. Name the folder of the tables.")
    if not (filled := {name: table for name, table in sorted(found.by_name.items()) if len(table)}):
        raise InputError(f"{path} holds no table with any rows. In a folder, tables end in {', '.join(_EXTENSIONS)}.")
    return Tables(filled, found.declared)


def table_files(folder: Path) -> dict[str, Path]:
    """By the table's name, the files of a folder that are tables, and its folders of Parquet files."""
    files: dict[str, Path] = {}
    for file in _visible(folder):
        if is_parquet(file) if file.is_dir() else extension(file) in _EXTENSIONS:
            name = file.name if file.is_dir() else Path(file.stem if file.suffix.lower() == ".gz" else file.name).stem
            if files.setdefault(name, file) != file:
                raise InputError(f"{files[name]} and {file} would both be the table {name!r}. Keep only one there.")
    return files


def _visible(folder: Path) -> list[Path]:
    # Excel keeps a lock file beside an open workbook.
    with reading(folder, "a folder"):
        return sorted(file for file in folder.iterdir() if not file.name.startswith((".", "~$")))


def _read_files(
    files: Mapping[str, Path], encoding: str | None, wanted: Collection[str] | None
) -> Iterator[tuple[str, Table]]:
    for name, file in files.items():
        if wanted is None or name in wanted:
            yield name, read_whole(file, encoding)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _rows_at_once(columns: Sequence[str]) -> int:
    """As Python's text, a cell takes about 64 bytes."""
    return max(PIECE_BYTES // (64 * len(columns)), 1)


def _pieces(file: str, columns: Sequence[str], frames: Iterable[pl.DataFrame]) -> Iterator[Table]:
    """The first has no rows, so that an empty table has a piece too."""
    start = 1
    for frame in chain([pl.DataFrame(schema=dict.fromkeys(columns, pl.String))], frames):
        yield typed_table(file, frame, pl.int_range(start, start + len(frame), eager=True))
        start += len(frame)


def _read_sqlite(path: Path) -> Tables:
    """Views are left out: they are code, and mostly repeat the tables."""
    tables = {}
    declared = []
    address = f"{path.absolute().as_uri()}?mode=ro"
    with reading(path, "a SQLite database", sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        database.execute("PRAGMA trusted_schema = OFF")
        listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'"
        for (name,) in database.execute(listed).fetchall():
            columns = [column for (column,) in database.execute("SELECT name FROM pragma_table_info(?)", [name])]
            # A column may mix types. As text, its cells are read as those of any file are.
            cells = (
                f"iif(typeof({each}) = 'blob', hex({each}), CAST({each} AS TEXT))" for each in map(_quoted, columns)
            )
            cursor = database.execute(f"SELECT {', '.join(cells)} FROM {_quoted(name)}")
            batches = iter(partial(cursor.fetchmany, _rows_at_once(columns)), [])
            frames = (pl.DataFrame(rows, dict.fromkeys(columns, pl.String), orient="row") for rows in batches)
            tables[name] = joined(_pieces(f"{path}, table {name}", columns, frames))
            keys = 'SELECT "from", "table", "to" FROM pragma_foreign_key_list(?) GROUP BY id HAVING count(*) = 1'
            declared += [DeclaredKey(name, *key) for key in database.execute(keys, [name])]
    return Tables(tables, declared)


def _read_duckdb(path: Path) -> Tables:
    import duckdb  # It takes a tenth of a second, and few runs need it.

    tables = {}
    closed: dict[str, Any] = dict.fromkeys(
        ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions"), False
    )
    with reading(path, "a DuckDB database", duckdb.Error), duckdb.connect(path, True, closed) as database:
        for schema, name in database.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall():
            query = f"SELECT COLUMNS(*)::VARCHAR FROM {_quoted(schema)}.{_quoted(name)}"
            title = name if schema == "main" else f"{schema}.{name}"
            rows = database.sql(query)
            frames = map(pl.DataFrame, rows.to_arrow_reader(_rows_at_once(rows.columns)))
            tables[title] = joined(_pieces(f"{path}, table {title}", rows.columns, frames))
        keys = database.execute(
            "SELECT table_name, constraint_column_names[1], referenced_table, referenced_column_names[1] "
            "FROM duckdb_constraints() WHERE constraint_type = 'FOREIGN KEY' AND len(constraint_column_names) = 1"
        ).fetchall()
    return Tables(tables, [DeclaredKey(*key) for key in keys])
