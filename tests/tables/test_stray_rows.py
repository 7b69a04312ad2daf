"""Repeated headers and totals go, and rows that merely resemble them stay."""

import polars as pl
import pytest

from lapwave import InputError
from lapwave.tables.formats.delimited import read_delimited
from lapwave.tables.stray_rows import repeated_headers, without_stray_rows


def kept(text, *ids):
    table = read_delimited("t.csv", text)
    return without_stray_rows(table, "id", pl.Series(ids, dtype=pl.String))["id"].to_list()


@pytest.mark.parametrize("last", ["Total,3", "grand total:,3", "Mean,1.5", "ID,Size"])
def test_a_stray_last_row_is_skipped_and_said(last, notes):
    assert kept(f"id,size\na,1\nb,2\n{last}\n") == ["a", "b"]
    (said,) = notes()
    assert said.startswith("t.csv, line 4: skipped")


def test_a_header_with_an_empty_corner_is_known_again():
    assert kept(",id,size\n0,a,1\n,id,size\n0,b,2\n") == ["a", "b"]


def test_rows_about_known_ids_stay():
    assert kept("id,size\na,1\nID,size\nmean,2\n", "ID", "mean") == ["a", "ID", "mean"]
    assert kept("id,size\nid,1\nb,2\n") == ["id", "b"]


def test_a_second_header_in_another_order_is_refused():
    with pytest.raises(InputError, match="line 3 is a second header"):
        kept("id,label,age\na,1,2\nid,age,label\nb,2,1\n")


def test_figures_repeat_the_header_only_in_its_order():
    table = read_delimited("t.csv", "1,2\n2,1\n1,1\n1,2\n").with_first_row_as_header()
    assert repeated_headers(table, table.columns).to_list() == [False, False, True]
