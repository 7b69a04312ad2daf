"""Parquet, workbooks and JSON. The fixtures were written by pandas 3.1 with PyArrow, which the tests do not need."""

import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import lapwave as lw
from lapwave.errors import InputError
from lapwave.tables.formats.pandas_types import from_extension
from lapwave.tables.formats.parquet import parquet_pieces
from lapwave.tables.readers import is_there, read_table

FIXTURES = Path(__file__).parent / "fixtures"
NODES = [["id", "age", "plan"], *([node, 20 + node % 7, "ab"[node % 2]] for node in range(30))]
EDGES = [["from", "to"], *([node, (node + 1) % 30] for node in range(25))]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_types_that_pandas_writes_to_parquet():
    path = FIXTURES / "pandas_types.parquet"
    table = read_table(path, None)
    first = table.cells.row(0, named=True)
    assert (first["month"], first["week"], first["fiscal"]) == ("2024-01-01", "2024-01-29", "2024-01-01")
    assert (first["india"], first["paris"]) == ("2024-01-31 14:30:00.000000+05:30", "2024-01-31 14:30:00.000000+01:00")
    assert (first["wait"], first["band"], first["price"], first["cat"]) == (1.5, "(0.0, 10.0]", 1.5, "a")
    assert set(table.cells.row(1)) == {2, None}
    assert pl.concat(piece.cells for piece in parquet_pieces(path, 1)).equals(table.cells)
    ranged = read_table(FIXTURES / "pandas_range_index.parquet", None)
    assert ranged.cells.to_dict(as_series=False) == {"x": [1, 2, 3], "node": [5, 6, 7]}


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-JAN", "M", "2M", "W", "W-WED", "W-SAT", "D", "h", "min"])
def test_a_period_is_its_first_moment(frequency):
    periods = pd.to_datetime(["1965-05-17 03:10", "2024-02-29 14:30"]).to_period(frequency)
    dtype = pl.Extension("pandas.period", pl.Int64, f'{{"freq": "{periods.freqstr}"}}')
    starts = from_extension(pl.Series(periods.asi8).ext.to(dtype))
    assert starts.cast(pl.Datetime).to_list() == periods.start_time.to_list()


def test_a_folder_of_parquet_files_is_one_table(tmp_path):
    parts = {"city=New%20York/part-0": [1, 2], "city=007/part-0": [3], "city=__HIVE_DEFAULT_PARTITION__/part-0": [4]}
    for name, ids in (parts | {"_temporary/part-0": [9], "city=007/.part-0": [9], "city=007/part-1": []}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pl.DataFrame({"id": ids}, {"id": pl.Int64}).write_parquet(tmp_path / f"{name}.snappy.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = read_table(tmp_path, None)
    assert table.cells.rows() == [(3, "007"), (1, "New York"), (2, "New York"), (4, None)]
    assert pl.concat(piece.cells for piece in parquet_pieces(tmp_path, 1)).equals(table.cells)
    pl.DataFrame({"from": [1], "to": [2]}).write_parquet(tmp_path / "edges.parquet")
    with pytest.raises(InputError, match="have different columns"):
        read_table(tmp_path, None)


def test_the_styles_of_a_workbook_do_not_matter(tmp_path):
    with (
        zipfile.ZipFile(workbook(tmp_path / "plain.xlsx", nodes=NODES)) as plain,
        zipfile.ZipFile(tmp_path / "odd.xlsx", "w") as odd,
    ):
        assert b"<fills" in plain.read("xl/styles.xml")
        for name in plain.namelist():
            odd.writestr(name, plain.read(name).replace(b"</fills>", b"<fill/></fills>"))
    assert read_table(tmp_path / "odd.xlsx", None).cells.row(1) == ("1", "21", "b")


@pytest.mark.parametrize("numbered", [False, True])
def test_one_workbook_gives_edges_and_nodes(tmp_path, numbered):
    edges = [[number, *row] for number, row in zip(["row", *range(25)], EDGES, strict=True)] if numbered else EDGES
    book = workbook(tmp_path / "b.xlsx", About=[["Made by Ann"]], People=NODES, Calls=edges)
    data = lw.read_graph(book, book, target="plan", endpoints=("from", "to"))
    assert (data.graph.num_nodes, data.graph.num_edges, data.y[:2].tolist()) == (30, 25, ["a", "b"])


def test_sheets_are_asked_for_where_several_fit(tmp_path):
    book = workbook(tmp_path / "b.xlsx", People=NODES, Calls=EDGES + EDGES[1:], Mails=EDGES[:-2] + EDGES[1:9])
    with pytest.raises(InputError, match=r"'People', 'Calls', 'Mails'.*b\.xlsx#Calls"):
        lw.read_graph(book, book)
    assert lw.read_graph(f"{book}#mails", book).graph.num_edges == 23
    assert is_there(Path(f"{book}#Mails")) and not is_there(tmp_path / "c.xlsx#Mails")
    with pytest.raises(InputError, match="no sheet 'Visits'"):
        lw.read_graph(f"{book}#Visits")


def test_one_sheet_can_be_both(tmp_path):
    staff = [["name", "boss"], *([f"p{node}", f"p{node // 3}"] for node in range(30))]
    book = workbook(tmp_path / "b.xlsx", About=[["Made by Ann"]], Staff=staff)
    assert lw.read_graph(book, book, id="name").graph.num_nodes == 30


@pytest.mark.parametrize("orient", ["columns", "records", "index", "split", "table", "lines"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    frame = pd.DataFrame({"id": ["007", "b", "c"], "size": [1.5, np.nan, 3.25]})
    frame.to_json(tmp_path / "t.json", orient=orient.replace("lines", "records"), lines=orient == "lines")
    table = read_table(tmp_path / "t.json", None)
    assert table.cells.select("id", "size").rows() == [("007", "1.5"), ("b", None), ("c", "3.25")]
