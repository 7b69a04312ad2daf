"""What the jobs that learn from the edges alone, with no target, have in common."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lapwave.data.column_types import describe_unlearnt
from lapwave.io.graph_tables import read_graph_tables
from lapwave.io.pairs import with_kinds_apart
from lapwave.io.source import Source
from lapwave.jobs.job import Job
from lapwave.jobs.nodes import NodeJob
from lapwave.learn.footprint import check_tables


@dataclass
class UnlabelledJob(Job):
    """A graph and its features, in which users and items may be numbered separately."""

    data: NodeJob
    kinds: Sequence[str]  # "user" and "item" in the order of the edges' ends, if they are numbered separately

    def __post_init__(self) -> None:
        self.notes, self.rules = self.data.notes, self.data.rules

    @classmethod
    def read(cls, source: Source) -> Self:
        if (files := source.files) is None:
            return cls(NodeJob.read(source), [])
        check_tables([files.edges, files.nodes, files.features])
        tables, kinds = with_kinds_apart(read_graph_tables(files, source.rules, ignore=source.ignore))
        return cls(NodeJob.from_tables(tables), kinds)

    def cautions(self, estimator: Any) -> Iterator[str]:
        yield from describe_unlearnt(estimator.inputs_.unknown_categories(self.data.features))

    def _is_user(self) -> np.ndarray:
        """For each node, where the kinds are numbered separately."""
        return np.array([key.startswith("user:") for key in self.data.keys])

    def _user_and_item_columns(self) -> list[str]:
        assert self.rules and self.rules.endpoints
        return [self.rules.endpoints[self.kinds.index(kind)] for kind in ("user", "item")]
