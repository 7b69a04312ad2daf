import io

import polars as pl

from lapwave.tables.writing import to_bytes


def test_formulas_stay_text_in_csv_and_untouched_in_parquet():
    formulas = ["=1+1", "+A1", "-2+3", "-2-3", "-SUM(A1)", "-cmd|x", "@SUM(A1)"]
    plain = ["-5", "-1.5e3", "+", "-", "-Nx3_a-b", "@ann", "007", 'a,"b"', "<script>"]
    table = pl.DataFrame({"=id": formulas + plain})
    written = pl.read_csv(to_bytes(table), infer_schema=False)
    assert written["'=id"].to_list() == ["'" + cell for cell in formulas] + plain
    assert pl.read_parquet(io.BytesIO(to_bytes(table, ".parquet"))).equals(table)
