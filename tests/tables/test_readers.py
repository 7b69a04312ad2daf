import gzip
import json

import openpyxl
import polars as pl
import pytest

from lapwave.errors import InputError
from lapwave.tables.readers import read_table

pytestmark = pytest.mark.usefixtures("command_words")

CLEAN = "id,city,size\n007,Lyon,1.5\nNA,,2\n张三,New York,3\n"
ROWS = [("007", "Lyon", "1.5"), ("NA", None, "2"), ("张三", "New York", "3")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", encoding=None):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, encoding)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n\n", "\n  \n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(top + CLEAN for top in ("Our people\n\n", "Made,2024-01-01\nBy,Ann\n", "sep=,\n", "# a, b, c\n")),
        CLEAN + ",,\n,,\n",
        CLEAN.replace("\nNA", "\n# a remark\nNA"),
        f"```csv\n{CLEAN}```\n",
        '"id","city","size"\n"007","Lyon","1.5"\n"NA","","2"\n"张三","New York","3"\n',
        'id, "city", size\n007, "Lyon" , 1.5\nNA, , 2\n张三, "New York", 3\n',
        'id   city  size\n 007 Lyon\t1.5 \nNA "" 2\n张三 "New York" 3\n',
        "id,city,size\n007,Lyon,1.5,\nNA,,2,\n张三,New York,3,\n",
    ],
)
def test_text_as_people_save_it_gives_the_clean_table(read, text):
    table = read(text)
    assert table.columns == ["id", "city", "size"]
    assert table.cells.rows() == ROWS


def test_other_formats_give_the_clean_table(read, tmp_path, notes):
    frame = pl.DataFrame(ROWS, ["id", "city", "size"], orient="row")
    assert read(gzip.compress(CLEAN.encode()), "t.CSV.gz").cells.equals(frame)
    assert read("\n".join(map(json.dumps, frame.to_dicts())), "t.jsonl").cells.equals(frame)
    frame.write_parquet(tmp_path / "t[1].parquet")
    assert read_table(tmp_path / "t[1].parquet", None).cells.equals(frame)

    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("People")
    for row in (
        ["Our people"],
        [],
        [None, *frame.columns],
        *([None, *row[:2], float(row[2])] for row in ROWS),
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    notes()
    table = read_table(tmp_path / "t.xlsx", None)
    assert table.cells.equals(frame)
    assert table.lines.to_list() == [4, 5, 6]
    assert "'People'" in notes()[0]


def test_json_numbers_keep_their_digits(read):
    assert read('{"id": 1234567890123456789012, "x": NaN}', "t.jsonl").cells.rows() == [
        ("1234567890123456789012", None)
    ]


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("# Graph\n# FromNodeId\tToNodeId\n1\t2\n1\t3\n", ["column 1", "column 2"], 2),
        ("a1,0,1,x\n22,1,0,y\n33,1,1,x\n", ["column 1", "column 2", "column 3", "column 4"], 3),
        ("1,,\n2,5,x\n3,6,y\n", ["column 1", "column 2", "column 3"], 3),
        ("id,0,1\na,5,6\nb,7,8\n", ["id", "0", "1"], 2),
        (",x,y\n0,5,6\n1,7,8\n", ["column 1", "x", "y"], 2),
        (",0,1\n0,5,6\n1,7,8\n", ["column 1", "0", "1"], 2),
        ("gene,2019,2020\na,5,6\n", ["gene", "2019", "2020"], 1),
        ("^a.*$,*\n1,2\n", ["[^a.*$]", "[*]"], 1),
        ("node,node\n1,2\n", ["node", "node (2)"], 1),
        ("Made:,today\nBy:,Ann\n\nfrom,to\n1,2\n2,3\n", ["from", "to"], 2),
        ("from,to\nann,bob\n\ncy,dee\n", ["from", "to"], 2),
        ("id\n1\n2\n", ["id"], 2),
        ("id,label\n1,\n2,\n3,\n4,a\n", ["id", "label"], 4),
        ("Title\nid,label\n1,\n2,\n3,\n4,a\n", ["id", "label"], 4),
        ("id,x,,label\n1,5,7,a\n2,6,8,b\n", ["id", "x", "column 3", "label"], 2),
        ("#a,#b\n#a,#c\n", ["column 1", "column 2"], 2),
    ],
)
def test_the_header_is_told_from_titles_and_data(read, text, columns, rows):
    table = read(text)
    assert (table.columns, len(table)) == (columns, rows)


def test_rows_know_their_lines(read):
    assert read("Title\n\na,b\n1,2\n\n3,4\n").lines.to_list() == [4, 6]
    table = read('a,b\n1,"x\ny"\n\n3,5" disk\n')
    assert table.lines.to_list() == [2, 5]
    assert table["b"].to_list() == ["x\ny", '5" disk']


def test_short_rows_are_named(read, notes):
    assert read("a,b,c\n1,2,3\n4,5\n6,7,8\n").cells.row(1) == ("4", "5", None)
    assert "line 3 has too few cells" in notes()[0]


def test_cells_of_several_lines_mislead_neither_the_separator_nor_the_header(read):
    for text in ("hi there\nI am here\nso long\nbye now", "hi\na, b, c, d\ne, f, g, h\ni, j, k, l"):
        table = read("id,bio,y\n" + "".join(f'{row},"{text}",a\n' for row in range(60)))
        assert (table.columns, table["bio"].to_list()) == (["id", "bio", "y"], [text] * 60)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("named", [None, "cp1252"])
def test_a_byte_order_mark_gives_the_encoding(read, encoding, named):
    text = "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n")
    assert read(text.encode(encoding), encoding=named).cells.rows() == ROWS


def test_an_encoding_is_asked_for_and_then_used(read):
    with pytest.raises(InputError, match=r"t\.csv, line \d is not utf-8 text.*--encoding"):
        read(CLEAN.encode("gbk"))
    assert read(CLEAN.encode("gbk"), encoding="gbk").cells.rows() == ROWS


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "t.csv", "is empty"),
        ("a,b\n", "t.csv", "has no rows"),
        ("a,b\n1,2\n1,2,3\n4,5\n", "t.csv", "line 3 has 3 cells, but line 1 has 2"),
        ('a,b\n1,"x\n2,y\n', "t.csv", "line 2 opens a quote"),
        ('{"a": 1}\n\n{"a": }\n', "t.jsonl", "line 3 is not valid JSON"),
        ("[1, 2]\n", "t.jsonl", "line 1 is not a JSON object"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "t.csv.gz", "damaged or not gzip"),
        ("a,b\n1,2\n", "t.parquet", "damaged or not Parquet"),
        ("a,b\n1,2\n", "t.xlsx", "damaged or not an xlsx"),
        ("a,b\n1,2\n", "t.xls", "Save it as CSV"),
    ],
)
def test_faults_are_named(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def test_a_missing_file_a_folder_and_an_unknown_encoding_are_named(read, tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.csv does not exist"):
        read_table(tmp_path / "nowhere.csv", None)
    with pytest.raises(InputError, match="cannot be read"):
        read_table(tmp_path, None)
    with pytest.raises(InputError, match="'klingon' is not a text encoding"):
        read(CLEAN, encoding="klingon")


def test_columns_are_found_by_any_spelling_or_by_number(read):
    table = read("ID,Page Type \n1,a\n")
    assert [table.require(name, "") for name in ("page_type", "1", "-1")] == ["Page Type", "ID", "Page Type"]
    with pytest.raises(InputError, match=r"no column 'kind' \(the target\). Its columns are 'ID', 'Page Type'"):
        table.require("kind", "the target")
