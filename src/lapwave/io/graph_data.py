"""Read files or frames in Python, as the command does."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from lapwave.data.dataset import EDGE, ReadIds
from lapwave.io.reading import read
from lapwave.io.source import Source
from lapwave.io.views import View, shown


class GraphData(View):
    """What an estimator takes. Every part has a row for each node, in the order of `ids`, which are sorted.

    Two kinds of node come one after the other, and their `ids` are such as "user:1" and "item:1".

    Attributes:
        graph, x, y, split, times, groups, ids: the arguments of a node estimator's `fit`. The `ids` bring the times
            and groups with them, and any times and columns of the edges.
        target_type: "classes" and "labels" suit a classifier, and "quantity" a regressor.
        notes: what was read and cleaned, a sentence each.
    """

    graph = shown("graph")
    x = shown("features")
    y = shown("cases.labels")
    times = shown("cases.times")
    groups = shown("cases.groups")

    @cached_property
    def ids(self) -> list[str]:
        ids = ReadIds(self.dataset.ids)
        ids.times = self.times
        ids.groups = self.groups
        relation = self.dataset.relations[EDGE]
        ids.listed_edges = None if relation.times is None and relation.columns is None else relation
        return ids

    @property
    def rules(self) -> dict[str, Any]:
        """By which to read later tables, as plain JSON."""
        assert self.dataset.rules is not None
        return self.dataset.rules.state()


def read_graph(
    edges: Any,
    nodes: Any = None,
    *,
    target: str | Sequence[str] | None = None,
    target_type: str | None = None,
    features: Any = None,
    split: str | None = None,
    time: str | Sequence[str] | None = None,
    group: str | None = None,
    kinds: tuple[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    id: str | None = None,
    endpoints: tuple[str, str] | None = None,
    weight: str | None = None,
    directed: bool | None = None,
    unknown_ids: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    scale: Mapping[str, float] | None = None,
    as_given: bool | None = None,
    rules: Mapping[str, Any] | None = None,
) -> GraphData:
    """A graph with its features and labels, from paths or from pandas or Polars frames.

    The arguments are the options of `lapwave train`, and an estimator fitted to the result is the command's.
    To read new data for a fitted model, pass the `rules` of the data that it was fitted to, or a saved run's
    `tables_`; `scale` then maps columns to the factors that restore their units.
    With `as_given`, codes such as −999 are numbers and not gaps; give the estimator that option too.
    A pandas index counts as a column, unless it holds numbers and has no name.

    >>> import polars as pl
    >>> edges = pl.DataFrame({"from": ["ann", "bob"], "to": ["bob", "eve"]})
    >>> nodes = pl.DataFrame({"user": ["eve", "ann", "bob"], "age": [31, 45, 22], "plan": ["pro", "free", None]})
    >>> data = read_graph(edges, nodes, target="plan")
    >>> data.graph, data.ids, data.y.tolist()
    (Graph(nodes=3, edges=2, directed=False), ['ann', 'bob', 'eve'], ['free', None, 'pro'])
    """
    return GraphData(read(Source.of(**locals())))
