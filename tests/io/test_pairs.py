import polars as pl

from lapwave.io.pairs import with_known_kinds
from lapwave.io.reading import read
from lapwave.io.source import Source


def edges(*rows):
    return read(Source.of(pl.DataFrame([row.split() for row in rows], ["user", "item"], orient="row")), "edge")


def test_later_ids_keep_the_kind_that_they_had_in_training():
    trained = edges("ann tea", "bob tea", "bob jam")
    data = with_known_kinds(edges("ann tea", "jam ann", "ann bob", "eve tea"), trained.ids)
    found = {(data.ids[start], data.ids[end]) for start, end in zip(*data.graph.edges()[:2], strict=True)}
    assert found == {("user:ann", "item:tea"), ("user:ann", "item:jam"), ("user:eve", "item:tea")}
    assert data.rows.ids.to_list() == ["ann", "bob", "eve", "jam", "tea"]
    assert "Left out 1 edge within a side, such as 'ann' to 'bob'" in data.notes[-2].text
    assert "Turned round 1 edge written in reverse, such as 'jam' to 'ann'" in data.notes[-1].text
