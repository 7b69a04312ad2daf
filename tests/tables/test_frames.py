import pandas as pd
import pytest

from lapwave.errors import InputError
from lapwave.tables.frames import as_polars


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
