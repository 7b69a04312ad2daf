import pandas as pd
import polars as pl
import pytest

from lapwave.errors import InputError
from lapwave.tables.frames import as_polars, check_frame


def test_pandas_cells_keep_their_values():
    columns = {
        "long": pd.array([1234567890123456789, None], "Int64"),
        "flag": [True, None],
        "mixed": [7, "a"],
        "kind": pd.Categorical(["a", None]),
        "size": [0.5, float("nan")],
        "tags": [["a", 1], None],
    }
    assert as_polars(pd.DataFrame(columns)).rows() == [
        (1234567890123456789, True, "7", "a", 0.5, ["a", "1"]),
        (None, None, "a", None, None, None),
    ]
    with pytest.raises(InputError, match="the same name"):
        as_polars(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_ids_are_left_out_and_stray_cells_named():
    rows = range(10)
    columns = {
        "userId": [row**3 for row in rows],
        "row": list(rows),
        "zip": [75001, 69002] * 5,
        "city": ["Lyon", "7"] * 5,
        "age": [str(row**2) for row in rows[:-1]] + ["old"],
        "paid": [True, False] * 5,
    }
    ids, warnings = check_frame(pl.DataFrame(columns))
    assert (ids, len(warnings)) == (["userId", "row"], 3)
    assert "'age' is mostly numbers, but row 9 holds 'old'" in warnings[2]
