"""Say what graph a list of edges has made."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import polars as pl

from lapwave.graph import Graph
from lapwave.notes import note
from lapwave.storage.records import Record
from lapwave.tables.writing import is_formula
from lapwave.wording import count


@dataclass(frozen=True)
class Counts(Record):
    listed: Annotated[int, "listed"]  # the rows of the edge table that were kept
    loops: Annotated[int, "loops"]
    isolated: Annotated[int, "isolated"]

    @classmethod
    def of(cls, ends: np.ndarray, num_nodes: int) -> Self:
        source, target = ends
        isolated = int((np.bincount(ends.ravel(), minlength=num_nodes) == 0).sum())
        return cls(len(source), len(np.unique(source[source == target])), isolated)


def describe_graph(graph: Graph, counts: Counts, ids: pl.Series) -> None:
    texts = [f"The graph has {count(graph.num_nodes, 'node')} and {count_edges(graph)}."]
    if merged := counts.listed - graph.num_edges:
        texts.append(f"Merged {count(merged, 'repeated edge row')}.")
    if counts.loops:
        texts.append(f"Kept {count(counts.loops, 'self-loop')}.")
    if counts.isolated:
        texts.append(f"No edge touches {count(counts.isolated, 'node')}.")
    if len(formulas := ids.filter(is_formula(ids))):
        texts.append(
            f"A spreadsheet would run {count(len(formulas), 'id')}, such as {formulas[0]!r}, as a formula. "
            "In predictions they get an apostrophe in front, except in Parquet."
        )
    note(*texts, topic="graph")


def count_edges(graph: Graph) -> str:
    return count(graph.num_edges, "directed edge" if graph.directed else "undirected edge")
