"""The facts of a graph and its target, before any training."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Cases
from lapwave.data.inputs import features_of
from lapwave.data.labels import Labels
from lapwave.devices import stay_on_cpu
from lapwave.graph import Graph
from lapwave.io.datasets.node_dataset import Masks
from lapwave.io.reading import read
from lapwave.jobs.inspect_tables import describe_tables, find_table_facts
from lapwave.jobs.sources import source_of
from lapwave.signal.homophily import assortativity, homophily, neighbors_of
from lapwave.wording import count

# With fewer, the standard error of a correlation, about 1/√n, is as wide as the bands below.
_FEWEST_EDGES = 30
_SHOWN = 12
# For likeness of neighbours from each value on, what it suggests.
_SUGGESTIONS = {
    0.4: "Neighbours are much alike, so the graph should help, and a model that averages over them suits it.",
    0.1: "Neighbours are somewhat alike, so the graph may help, most of all a model that keeps a node's own features.",
    -0.1: "Neighbours are hardly more alike than any two nodes, so plain averaging gains little. Their features or the "
    "wider shape of the graph may still help: compare with the baselines that training reports.",
    -np.inf: "Neighbours tend to differ. Averaging over them would blur that, but a learned filter can use it.",
}


def find_facts(given: Mapping[str, Any], device: str | None) -> dict[str, Any]:
    """What was read, the graph's facts and the target's, as plain JSON. An undefined figure is None."""
    unused = stay_on_cpu("inspect", device)
    source = source_of(given)
    data = read(source.for_paths(None) if source.several else source)
    cases = data.cases
    if cases.subjects or (data.rules and data.rules.schema):
        return find_table_facts(data)
    target = None if cases.labels is None else _target_facts(data.graph, cases)
    return {
        "notes": [*(str(note) for note in data.notes if note.topic != "graph"), *unused],
        "graph": _graph_facts(data.graph),
        "kinds": {kind: len(data.nodes[kind].ids) for kind in data.kinds},
        "columns": (data.rules and data.rules.columns) or {},
        "features": sum(block.shape[1] for block in features_of(data.features).blocks),
        "split": None if cases.split is None else _part_sizes(cases.split),
        "target": target,
        "suggestion": target and _suggestion(target),
    }


def _part_sizes(split: Any) -> dict[str, int]:
    """From a data set's masks, or a table's column."""
    parts = np.select(list(split), list(split._fields), "") if isinstance(split, Masks) else split
    return dict(Counter(filter(None, parts.tolist())).most_common())


def _graph_facts(graph: Graph) -> dict[str, Any]:
    degrees = np.diff(neighbors_of(graph).indptr)
    sizes = np.bincount(graph.components().numpy())
    entries = graph.to_scipy().tocoo()
    weights = entries.data if graph.directed else entries.data[entries.row <= entries.col]
    return {
        "nodes": graph.num_nodes,
        "edges": graph.num_edges,
        "directed": graph.directed,
        "self_loops": int(np.count_nonzero(entries.row == entries.col)),
        "isolated_nodes": int(np.count_nonzero(degrees == 0)),
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "degrees": _spread(degrees),
        "weights": None if (weights == 1).all() else _spread(weights),
    }


def _target_facts(graph: Graph, cases: Cases) -> dict[str, Any]:
    if cases.target_type == "quantity" and isinstance(cases.labels, pl.DataFrame):
        known = ~np.isnan(cases.labels.to_numpy()).all(axis=1)
        each = {cells.name: _quantity_facts(graph, cells.to_numpy()) for cells in cases.labels}
        defined = [facts["assortativity"] for facts in each.values() if facts["assortativity"] is not None]
        facts: dict[str, Any] = {"quantities": each, "assortativity": float(np.mean(defined)) if defined else None}
    elif cases.target_type == "quantity":
        known = ~np.isnan(cases.labels)
        facts = _quantity_facts(graph, cases.labels)
    else:
        labels = Labels.of_classes(cases.labels, graph.num_nodes)
        known = labels.known
        facts = _label_facts(graph, labels) if labels.kind == "labels" else _class_facts(graph, labels)
    edges = neighbors_of(graph)[known][:, known].nnz // 2
    return {"type": cases.target_type, "labelled_nodes": int(known.sum()), "labelled_edges": edges, **facts}


def _quantity_facts(graph: Graph, values: np.ndarray) -> dict[str, Any]:
    known = values[~np.isnan(values)]
    return {"values": _spread(known) if len(known) else None, "assortativity": _defined(assortativity(graph, values))}


def _label_facts(graph: Graph, labels: Labels) -> dict[str, Any]:
    each = assortativity(graph, labels.values)
    sizes = np.nansum(labels.values, axis=0)
    return {
        "labels": {
            str(labels.names[j]): {"nodes": int(sizes[j]), "adjusted_homophily": _defined(each[j])}
            for j in np.argsort(-sizes, kind="stable").tolist()
        },
        "adjusted_homophily": None if np.isnan(each).all() else float(np.nanmean(each)),
    }


def _class_facts(graph: Graph, labels: Labels) -> dict[str, Any]:
    classes = np.full(graph.num_nodes, -1)
    names, classes[labels.known], sizes = np.unique(
        labels.values[labels.known], return_inverse=True, return_counts=True
    )
    edge, chance, adjusted = map(_defined, homophily(graph, classes))
    return {
        "classes": {str(names[j]): int(sizes[j]) for j in np.argsort(-sizes, kind="stable")},
        "edge_homophily": edge,
        "chance_homophily": chance,
        "adjusted_homophily": adjusted,
    }


def _suggestion(target: Mapping[str, Any]) -> str:
    likeness = target.get("adjusted_homophily", target.get("assortativity"))
    if target["labelled_edges"] < _FEWEST_EDGES:
        return "Too few edges join two labelled nodes to tell whether neighbours are alike."
    if likeness is None:
        return "All labelled neighbours have the same target, so there is nothing to tell apart."
    return next(sentence for least, sentence in _SUGGESTIONS.items() if likeness >= least)


def _spread(values: np.ndarray) -> dict[str, float]:
    figures = values.min(), np.median(values), values.mean(), values.max()
    return dict(zip(("min", "median", "mean", "max"), map(float, figures), strict=True))


def _defined(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def describe(facts: Mapping[str, Any]) -> Iterator[str]:
    """The result of `find_facts`, as lines for a person."""
    if "tables" in facts:
        yield from describe_tables(facts)
        return
    graph = facts["graph"]
    largest = graph["largest_component"] / graph["nodes"]
    rows = {
        "Nodes": f"{graph['nodes']:,}, of which {graph['isolated_nodes']:,} isolated",
        "Edges": f"{graph['edges']:,} {'' if graph['directed'] else 'un'}directed, "
        f"of which {count(graph['self_loops'], 'self-loop')}",
        "Components": f"{graph['components']:,}; the largest has {largest:.1%} of the nodes",
        "Neighbours": _spread_text(graph["degrees"]),
        "Weights": _spread_text(graph["weights"]),
        "Features": f"{facts['features']:,}" if facts["features"] else "none",
    }
    if facts["kinds"]:
        rows["Kinds"] = ", ".join(f"{kind} {size:,}" for kind, size in facts["kinds"].items())
    if facts["split"]:
        rows["Split"] = ", ".join(f"{size:,} for {part}" for part, size in facts["split"].items())
    if target := facts["target"]:
        rows |= _target_rows(target, graph["nodes"])
    yield from [*facts["notes"], ""]
    for name, text in rows.items():
        yield f"{name:15}" + text.replace("\n", "\n" + " " * 15)
    if facts["suggestion"]:
        yield from ["", facts["suggestion"]]


def _target_rows(target: Mapping[str, Any], nodes: int) -> dict[str, str]:
    labelled = target["labelled_nodes"]
    edges = count(target["labelled_edges"], "edge")
    rows = {"Labelled": f"{count(labelled, 'node')} ({labelled / nodes:.1%}), joined by {edges}"}
    scale = "(0 is chance, 1 is all alike)"
    if not labelled:
        return rows
    if target["type"] == "quantity":
        lines = [f"{name!r}: {_spread_text(each['values'])}" for name, each in target.get("quantities", {}).items()]
        return rows | {
            "Values": _first(lines) if lines else _spread_text(target["values"]),
            "Assortativity": f"{_text(target['assortativity'])}{' on average' if lines else ''} {scale}",
        }
    adjusted = f"{_text(target['adjusted_homophily'])} adjusted"
    if target["type"] == "labels":
        lines = [
            f"{name!r}: {label['nodes']:,} ({label['nodes'] / labelled:.1%}), "
            f"homophily {_text(label['adjusted_homophily'])}"
            for name, label in target["labels"].items()
        ]
        return rows | {"Labels": _first(lines), "Homophily": f"{adjusted}, on average over the labels {scale}"}
    lines = [f"{name!r}: {size:,} ({size / labelled:.1%})" for name, size in target["classes"].items()]
    within, chance = (_text(target[f"{name}_homophily"], ".1%") for name in ("edge", "chance"))
    return rows | {
        "Classes": _first(lines),
        "Homophily": f"{within} of those edges stay within a class, against {chance} by chance\n{adjusted} {scale}",
    }


def _first(lines: list[str]) -> str:
    return "\n".join(lines if len(lines) <= _SHOWN + 1 else [*lines[:_SHOWN], f"and {len(lines) - _SHOWN:,} more"])


def _spread_text(spread: Mapping[str, float] | None) -> str:
    if spread is None:
        return "none"
    shown = {name: f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}" for name, value in spread.items()}
    return "{min} to {max}; median {median}, mean {mean}".format(**shown)


def _text(value: float | None, form: str = ".2f") -> str:
    return "undefined" if value is None else format(value, f"z{form}")
