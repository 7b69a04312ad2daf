"""Write a table as Parquet, or as text that is safe to open in a spreadsheet."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from lapwave.storage.files import write_file

PIECE_CELLS = 1 << 20

# A spreadsheet evaluates a cell that starts like this. But a bare sign, a signed number, an @handle and a key such
# as -Nx3_a-b call nothing, and an apostrophe would break joins on them.
_FORMULA = r"^[=+\-@\t\r]"
_HARMLESS = r"^([-+]+|[-+]?\d*\.?\d+([eE][-+]?\d+)?|@\w+|-[\w-]*[A-Za-z_][\w-]*)$"


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: Path, overwrite: bool) -> None:
    write_file(path, in_pieces(table, path.suffix), overwrite)


def in_pieces(table: pl.DataFrame | Iterable[pl.DataFrame], suffix: str = ".csv") -> Iterator[bytes]:
    """As `to_bytes`, some rows at a time, since text takes several times the memory of the numbers.

    The table may itself come in pieces, of which there is at least one.
    """
    pieces = [table] if isinstance(table, pl.DataFrame) else table
    if suffix.lower() == ".parquet":
        yield from _as_parquet(pieces)
        return
    for index, piece in enumerate(pieces):
        rows = max(PIECE_CELLS // piece.width, 1)
        for start in range(0, max(len(piece), 1), rows):
            yield to_bytes(piece.slice(start, rows), suffix, header=index == start == 0)


def _as_parquet(pieces: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    """Polars cannot add to a Parquet file, but it joins files in bounded memory."""
    with tempfile.TemporaryDirectory() as folder:
        paths: list[Path] = []
        for piece in pieces:
            paths.append(Path(folder, f"{len(paths)}.parquet"))
            piece.write_parquet(paths[-1])
        joined = paths[0]
        if len(paths) > 1:
            joined = Path(folder, "joined.parquet")
            pl.scan_parquet(paths, glob=False, hive_partitioning=False).sink_parquet(joined)
        with joined.open("rb") as stream:
            yield from iter(lambda: stream.read(1 << 20), b"")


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
