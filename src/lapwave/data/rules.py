"""What the user says about their tables, and what a saved run remembers of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lapwave.errors import InputError
from lapwave.wording import option

if TYPE_CHECKING:
    from lapwave.tables.table import Table


@dataclass(frozen=True)
class Files:
    """Where the tables are. Columns that are not named here are found.

    `edges` may be a graph file. With no node table, the nodes are that file's, or those that the edges name.
    """

    edges: "Path | Table"
    nodes: "Path | Table | None" = None
    features: "Path | Table | None" = None
    id: str | None = None
    endpoints: Sequence[str] | None = None
    encodings: Mapping[str, str] = field(default_factory=dict)  # by "edges", "nodes" and "features"


@dataclass(frozen=True)
class Rules:
    """How tables become a graph. The field names are part of the saved run's format.

    Reading for training settles the fields from `id` on; reading by settled rules repeats its choices.
    """

    directed: bool = False
    weight: str | None = None
    unknown_ids: str = "error"  # or "add", "drop"
    decimal: str | None = None  # "." or ",", for columns that leave it open
    date_order: str | None = None  # "day-first" or "month-first", likewise
    id: str | None = None
    endpoints: Sequence[str] | None = None
    columns: Mapping[str, str] | None = None  # the kind of each feature column
    decimals: Mapping[str, str] = field(default_factory=dict)  # by column; these go before `decimal`
    date_orders: Mapping[str, str] = field(default_factory=dict)  # likewise
    sparse_features: Sequence[str] | None = None
    graph_id: str | None = None  # For whole graphs: the column that names each,
    graph_columns: Mapping[str, str] | None = None  # and the kind of each feature column in the table of graphs.
    profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # a `Profile` of each column of numbers
    graph_profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # likewise, in the table of graphs
    value_profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # of "edges" and sparse "features"
    target_profiles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # of the nodes' quantity
    column_uses: Mapping[str, str] = field(default_factory=dict)  # in words, by each column's name as it was written
    scales: Mapping[str, float] = field(default_factory=dict)  # the user's factors for columns of a later table

    @property
    def settled(self) -> bool:
        return self.columns is not None

    def changed(self, changes: Mapping[str, Any]) -> "Rules":
        """These rules with the user's changes, which override what was learnt of each column's spelling."""
        learnt = {"decimal": "decimals", "date_order": "date_orders"}
        forgotten: dict[str, Any] = {learnt[name]: {} for name in changes if name in learnt}
        # Factors are for one table, even if they came into a run by way of a store.
        scales = self._checked_scales(changes.get("scales", {}))
        return replace(self, **{**changes, **forgotten, "scales": scales})

    def _checked_scales(self, scales: Mapping[str, float]) -> dict[str, float]:
        from lapwave.tables.table import listing, name_key  # The command starts without Polars.

        kinds = [*(self.columns or {}).items(), *(self.graph_columns or {}).items()]
        numbers = [key for key, kind in kinds if kind == "number"] + [*self.value_profiles, *self.target_profiles]
        for name, factor in scales.items():
            if name_key(name) not in numbers:
                way_out = f"Those are {listing(numbers)}" if numbers else "Leave it out"
                raise InputError(
                    f"With {option('scale')}, name a column of numbers that a run learnt, not {name!r}. {way_out}."
                )
            if not math.isfinite(factor) or not factor:
                raise InputError(f"With {option('scale')}, {name!r} needs a finite factor other than 0, not {factor}.")
        return {name_key(name): float(factor) for name, factor in scales.items()}
