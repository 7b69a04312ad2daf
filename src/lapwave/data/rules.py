"""What the user says about their tables, and what a saved run remembers of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from lapwave.errors import InputError
from lapwave.storage.records import Record
from lapwave.tables.table import name_key
from lapwave.wording import listing, option

Names = Mapping[str, str]
Profiles = Mapping[str, Mapping[str, Any]]  # the state of a `Profile`, by name

UNUSED_EDGE_COLUMN = "left out: a column of the edges"


@dataclass(frozen=True)
class Rules(Record):
    """How tables become a graph. A run saves them as `tables`, and a store as `rules`.

    Reading for training settles the fields from `id` on; reading by settled rules repeats its choices.

    Attributes:
        unknown_ids: "error", "add" or "drop".
        decimal, date_order: "." or ",", and "day-first" or "month-first", for columns that leave it open.
        as_given: whether codes such as −999 are numbers like any other, and not gaps.
        columns, graph_columns: the type of each feature column, in the tables of nodes and of whole graphs.
        decimals, date_orders: by column. They go before `decimal` and `date_order`.
        node_columns: how many the node table had. In one with no header, only that shows whether the target is there.
        graph_id, smiles: the columns that name each whole graph, and that hold molecules.
        profiles, graph_profiles: of each column of numbers in those two tables.
        value_profiles, target_profiles: of the "edges" and the sparse "features", and of the nodes' quantity.
        column_uses: in words, by each column's name as it was written.
        scales: the user's factors for columns of a later table.
        kinds, node_kind: of the two ends, which may be one; and which of two the node table lists.
        node_time, edge_time: the columns that date each table's rows.
        edge_columns, edge_profiles: as `columns` and `profiles`, for the edge table.
        schema, table_rules: for several tables, their keys and dates, and the state of each one's own rules.
        target, target_type, is_of_edges: where cases are rows, the target's columns, and whether the edges have them.
    """

    directed: Annotated[bool, "directed"] = False
    weight: Annotated[str | None, "weight"] = None
    unknown_ids: Annotated[str, "unknown_ids"] = "error"
    decimal: Annotated[str | None, "decimal"] = None
    date_order: Annotated[str | None, "date_order"] = None
    as_given: Annotated[bool, "as_given"] = False
    id: Annotated[str | None, "id"] = None
    endpoints: Annotated[Sequence[str] | None, "endpoints"] = None
    columns: Annotated[Names | None, "columns"] = None
    decimals: Annotated[Names, "decimals"] = field(default_factory=dict)
    date_orders: Annotated[Names, "date_orders"] = field(default_factory=dict)
    node_columns: Annotated[int | None, "node_columns"] = None
    sparse_features: Annotated[Sequence[str] | None, "sparse_features"] = None
    graph_id: Annotated[str | None, "graph_id"] = None
    graph_columns: Annotated[Names | None, "graph_columns"] = None
    profiles: Annotated[Profiles, "profiles"] = field(default_factory=dict)
    graph_profiles: Annotated[Profiles, "graph_profiles"] = field(default_factory=dict)
    value_profiles: Annotated[Profiles, "value_profiles"] = field(default_factory=dict)
    target_profiles: Annotated[Profiles, "target_profiles"] = field(default_factory=dict)
    column_uses: Annotated[Names, "column_uses"] = field(default_factory=dict)
    scales: Annotated[Mapping[str, float], "scales"] = field(default_factory=dict)
    smiles: Annotated[str | None, "smiles"] = None
    kinds: Annotated[Sequence[str] | None, "kinds"] = None
    node_kind: Annotated[str | None, "node_kind"] = None
    node_time: Annotated[str | None, "node_time"] = None
    edge_time: Annotated[str | None, "edge_time"] = None
    edge_columns: Annotated[Names | None, "edge_columns"] = None
    edge_profiles: Annotated[Profiles, "edge_profiles"] = field(default_factory=dict)
    schema: Annotated[Mapping[str, Any] | None, "schema"] = None
    table_rules: Annotated[Mapping[str, Mapping[str, Any]], "table_rules"] = field(default_factory=dict)
    target: Annotated[Sequence[str], "target"] = ()
    target_type: Annotated[str | None, "target_type"] = None
    is_of_edges: Annotated[bool, "is_of_edges"] = False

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
        kinds = [*(self.columns or {}).items(), *(self.graph_columns or {}).items()]
        kinds += [*(self.edge_columns or {}).items()]
        kinds += [item for rules in self.table_rules.values() for item in (rules["columns"] or {}).items()]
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
