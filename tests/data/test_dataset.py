import polars as pl

from lapwave.data.dataset import Dataset, Nodes
from lapwave.graph import ring


def test_kinds_have_ids_and_columns_of_their_own():
    users = Nodes(["1", "2"], (pl.DataFrame({"age": [30, 40]}),))
    items = Nodes(["1", "5", "6"], (pl.DataFrame({"price": [7, 8, 9]}),))
    data = Dataset(ring(5), {"user": users, "item": items})
    assert data.ids == ["user:1", "user:2", "item:1", "item:5", "item:6"]
    assert data.locate(pl.Series(["2", "1.0", "6"]), "item").tolist() == [-1, 2, 4]
    ages, prices = (frame.to_series().to_list() for frame in data.features)
    assert (ages, prices) == ([30, 40, None, None, None], [None, None, 7, 8, 9])


def test_one_kind_is_the_estimators_arguments():
    x = object()
    data = Dataset.of(ring(3), x)
    assert (data.kinds, data.ids, data.features) == ([], ["0", "1", "2"], x)
    assert data.locate(pl.Series(["2", "3"])).tolist() == [2, -1]
