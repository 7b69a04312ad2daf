"""Read several tables in Python, as the command does."""

from collections.abc import Mapping, Sequence
from typing import Any

from lapwave.io.reading import read
from lapwave.io.source import Source
from lapwave.io.views import View


class TableData(View):
    """What `TableClassifier` and `TableRegressor` take.

    Attributes:
        target_type: "classes" and "labels" suit a classifier, and "quantity" a regressor.
        notes: what was read and found, a sentence each.
    """

    @property
    def rules(self) -> dict[str, Any]:
        """By which to read later tables, as plain JSON."""
        assert self.dataset.rules is not None
        return self.dataset.rules.state()

    @property
    def schema(self) -> dict[str, Any]:
        """The ids, keys and dates, to be edited and passed back."""
        return self.rules["schema"]

    @property
    def split(self) -> Any:
        """The given part of each row, in the order of the target's table, or None."""
        split = self.dataset.cases.split
        return None if split is None else split[self.dataset.rows.numbers]


def read_tables(
    tables: Any,
    labels: Any = None,
    *,
    target: str | Sequence[str] | None = None,
    target_type: str | None = None,
    time: str | Sequence[str] | None = None,
    split: str | None = None,
    group: str | None = None,
    schema: Any = None,
    ignore: str | Sequence[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    scale: Mapping[str, float] | None = None,
    as_given: bool | None = None,
    rules: Mapping[str, Any] | None = None,
) -> TableData:
    """Tables that are joined by keys, with the rows to predict.

    `tables` is a folder, a workbook, a SQLite or DuckDB file, or a dict of pandas or Polars frames by name. `labels` is
    a path or a frame; without it, the `target` is a column of one of the tables. The other arguments are the options
    of `lapwave train`. To read new data for a fitted model, pass its `tables_` as `rules`.

    >>> import polars as pl
    >>> customers = pl.DataFrame({"id": ["ann", "bob"], "plan": ["pro", "free"]})
    >>> orders = pl.DataFrame({"customer": ["ann", "ann", "bob"], "day": ["2024-01-05", "2024-02-01", "2024-01-20"]})
    >>> read_tables({"customers": customers, "orders": orders}).schema["tables"]["orders"]
    {'id': '', 'time': 'day', 'keys': {'customer': 'customers'}, 'ignore': []}
    """
    return TableData(read(Source.of(**locals()).for_paths(None)))
