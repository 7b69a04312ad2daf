import io

import polars as pl
import pytest

from lapwave.tables.writing import to_bytes, write_table


def test_formulas_stay_text_in_csv_and_untouched_in_parquet():
    formulas = ["=1+1", "+A1", "-2+3", "-2-3", "-SUM(A1)", "-cmd|x", "@SUM(A1)"]
    plain = ["-5", "-1.5e3", "+", "-", "-Nx3_a-b", "@ann", "007", 'a,"b"', "<script>"]
    table = pl.DataFrame({"=id": formulas + plain})
    written = pl.read_csv(to_bytes(table), infer_schema=False)
    assert written["'=id"].to_list() == ["'" + cell for cell in formulas] + plain
    assert pl.read_parquet(io.BytesIO(to_bytes(table, ".parquet"))).equals(table)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_in_pieces_is_written_as_one(suffix, tmp_path):
    table = pl.DataFrame({"id": list("abcde"), "value": [0.5, None, 2.0, 3.0, 4.0]})
    write_table(table.iter_slices(2), path := tmp_path / f"table{suffix}", overwrite=False)
    assert (pl.read_csv if suffix == ".csv" else pl.read_parquet)(path).equals(table)
