import io

import numpy as np
import polars as pl
import pytest

from lapwave.data.targets import Classes
from lapwave.errors import InputError
from lapwave.io.predictions import check_output, prediction_table, to_bytes


def test_columns_and_their_order():
    table = prediction_table(
        pl.Series("prediction", ["a", "b"]), Classes.fit(np.array(["10", "2"])), np.array([[0.75, 0.25], [0, 1]])
    )
    assert table.columns == ["id", "prediction", "probability_2", "probability_10"]
    assert table.rows() == [("a", "10", 0.25, 0.75), ("b", "2", 1, 0)]


def test_formulas_stay_text_in_csv_and_untouched_in_parquet():
    formulas = ["=1+1", "+A1", "-2+3", "-2-3", "-SUM(A1)", "-cmd|x", "@SUM(A1)"]
    plain = ["-5", "-1.5e3", "+", "-", "-Nx3_a-b", "@ann", "007", 'a,"b"', "<script>"]
    table = pl.DataFrame({"=id": formulas + plain})
    written = pl.read_csv(to_bytes(table), infer_schema=False)
    assert written["'=id"].to_list() == ["'" + cell for cell in formulas] + plain
    assert pl.read_parquet(io.BytesIO(to_bytes(table, ".parquet"))).equals(table)


def test_nothing_is_replaced_unasked(tmp_path):
    path = tmp_path / "nodes.csv"
    path.touch()
    check_output(path, True, [None])
    with pytest.raises(InputError, match="already exists"):
        check_output(path, False, [])
    with pytest.raises(InputError, match="one of the input tables"):
        check_output(path, True, [path])
    with pytest.raises(InputError, match=r"Name a \.csv"):
        check_output(tmp_path / "p.xlsx", True, [])
