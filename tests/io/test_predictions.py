import numpy as np
import polars as pl
import pytest

from lapwave.data.targets import Classes
from lapwave.errors import InputError
from lapwave.io.predictions import check_output, prediction_table


def test_columns_and_their_order():
    table = prediction_table(
        pl.Series("prediction", ["a", "b"]), Classes.fit(np.array(["10", "2"])), np.array([[0.75, 0.25], [0, 1]])
    )
    assert table.columns == ["id", "prediction", "probability_2", "probability_10"]
    assert table.rows() == [("a", "10", 0.25, 0.75), ("b", "2", 1, 0)]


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


@pytest.mark.parametrize("name", ["part.parquet", "part.PARQUET"])
def test_a_part_of_an_input_folder_is_not_replaced(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(InputError, match="one of the input tables"):
        check_output(tmp_path / name, True, [tmp_path])
