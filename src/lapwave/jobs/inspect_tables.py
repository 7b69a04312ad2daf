"""The facts of several tables and their target, before any training."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Cases, Dataset
from lapwave.data.times import describe_time
from lapwave.io.database.schema import Schema

_SHOWN = 12


def find_table_facts(data: Dataset) -> dict[str, Any]:
    """As plain JSON. A relation is listed as a table of edges."""
    rules = data.rules.table_rules if data.rules else {}
    tables = {name: _of_rows(len(nodes.ids), nodes.times) for name, nodes in data.nodes.items()}
    for name, relation in data.relations.items():
        if relation.key is None and relation.ends is not None:
            tables[f"{name} ({relation.sender} to {relation.receiver})"] = _of_rows(
                relation.ends.shape[1], relation.times
            )
    for name, facts in tables.items():
        facts["columns"] = rules[name]["column_uses"] if name in rules else {}
    return {
        "notes": [str(note) for note in data.notes if note.topic not in ("columns", "graph")],
        "tables": tables,
        "schema": data.rules.schema if data.rules else None,
        "split": None if data.cases.split is None else dict(Counter(filter(None, data.cases.split.tolist()))),
        "target": None if data.cases.labels is None else _of_target(data.cases),
    }


def _of_rows(size: int, times: np.ndarray | None) -> dict[str, Any]:
    known = () if times is None else times[~np.isnan(times)]
    return {"rows": size, "times": [describe_time(np.min(known)), describe_time(np.max(known))] if len(known) else None}


def _of_target(cases: Cases) -> dict[str, Any]:
    facts: dict[str, Any] = {"type": cases.target_type, "rows": len(cases.labels)}
    if isinstance(cases.labels, pl.DataFrame):
        facts["labelled_rows"] = int((~np.isnan(cases.labels.to_numpy()).all(axis=1)).sum())
        if cases.target_type == "quantity":
            medians = {f"median of {cells.name}": cells.median() for cells in cases.labels if cells.count()}
            return facts | {"values": medians}
        return facts | {"classes": {cells.name: int(cells.sum()) for cells in cases.labels}}
    if cases.target_type == "quantity":
        known = cases.labels[~np.isnan(cases.labels)]
        values = np.quantile(known, [0, 0.5, 1]).tolist() if len(known) else []
        return facts | {
            "labelled_rows": len(known),
            "values": dict(zip(("min", "median", "max"), values, strict=False)),
        }
    classes = Counter(label for label in cases.labels.tolist() if label is not None)
    return facts | {"labelled_rows": classes.total(), "classes": dict(classes.most_common())}


def describe_tables(facts: Mapping[str, Any]) -> Iterator[str]:
    """The result of `find_table_facts`, as lines for a person."""
    yield from facts["notes"]
    for name, table in facts["tables"].items():
        span = ", from {} to {}".format(*table["times"]) if table["times"] else ""
        yield from ("", f"{name}: {table['rows']:,} rows{span}")
        yield from (f"  {column}: {use}" for column, use in table["columns"].items())
    if target := facts["target"]:
        yield from ("", f"Target: {target['type']}, known for {target['labelled_rows']:,} of {target['rows']:,} rows")
        yield from (f"  {name!r}: {size:,}" for name, size in list(target.get("classes", {}).items())[:_SHOWN])
        yield from (f"  {name}: {value:.6g}" for name, value in target.get("values", {}).items())
    if facts["split"]:
        yield "Split: " + ", ".join(f"{size:,} for {part}" for part, size in facts["split"].items())
    if facts["schema"]:
        yield from ("", *Schema.from_state(facts["schema"]).text().splitlines())
