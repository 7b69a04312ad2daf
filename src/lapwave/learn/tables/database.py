"""A `Dataset` as tables and keys alone: a relation is a table with two keys, and so are the cases and their labels."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice, permutations
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from lapwave import scratch
from lapwave.data.dataset import Dataset, Relation, Subjects
from lapwave.data.inputs import FeatureBlock, as_blocks
from lapwave.data.times import as_numbers
from lapwave.errors import InputError
from lapwave.tables.table import name_key

CASES = "(cases)"
LABELS = "(known labels)"
OUTCOMES = "(outcomes)"
DAY = 86_400.0
_MOST_PAIRS = 3


@dataclass(frozen=True)
class Kind:
    """The rows of one table. `times` are seconds or the user's numbers, and NaN where they are unknown.

    The `nature` of a table of edges is "relation", or "both ways" if it lists each edge in either direction. That of
    the distinct values of two keys is "pairs".
    """

    size: int
    blocks: tuple[FeatureBlock, ...] = ()
    times: np.ndarray | None = None
    ids: pl.Series | None = None
    nature: Literal["nodes", "relation", "both ways", "pairs"] = "nodes"

    @property
    def frames(self) -> list[pl.DataFrame]:
        return [block for block in self.blocks if isinstance(block, pl.DataFrame)]

    @property
    def holds_edges(self) -> bool:
        return self.nature in ("relation", "both ways")


class Key(NamedTuple):
    table: str
    column: str


@dataclass(frozen=True)
class Link:
    """The row of the `parent` table that each row names by a key, or −1. Up is to that row, and down is back.

    If it `gives_time`, the rows have no date but that of their parent, and so are part of it.
    """

    parent: str
    rows: np.ndarray
    goes_up: bool = True
    goes_down: bool = True
    gives_time: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "rows", scratch.kept(self.rows))

    def follow(self, rows: np.ndarray) -> np.ndarray:
        return np.append(self.rows, -1)[rows]


@dataclass(frozen=True)
class Database:
    """`is_calendar` says whether the times are dates."""

    kinds: Mapping[str, Kind]
    links: Mapping[Key, Link]
    subjects: Subjects
    is_calendar: bool

    @classmethod
    def of(cls, data: Dataset) -> Self:
        subjects = data.cases.subjects
        if subjects is None:
            raise InputError("These data name no rows to predict. Read them with `lapwave.read_tables`.")
        kinds = {}
        for name, nodes in data.nodes.items():
            ids = pl.Series(nodes.ids, dtype=pl.String)
            kinds[name] = Kind(len(ids), tuple(as_blocks(nodes.features)), _seconds(nodes.times), ids)
        links: dict[Key, Link] = {}
        for name, relation in data.relations.items():
            _add_relation(kinds, links, data, name, relation)
        blocks = () if subjects.features is None else (subjects.features,)
        kinds[CASES] = Kind(len(subjects.names), blocks, _seconds(data.cases.times))
        for column, (parent, rows) in subjects.keys.items():
            links[Key(CASES, column)] = Link(parent, rows, goes_down=False)
        times = [each.times for each in data.nodes.values()] + [each.times for each in data.relations.values()]
        is_calendar = any(each is not None and each.dtype.kind == "M" for each in (data.cases.times, *times))
        uses = data.rules.column_uses if data.rules else {}
        for name, kind in kinds.items():
            own = data.rules.table_rules.get(name) if data.rules else None
            kinds[name] = replace(kind, blocks=_as_written(kind.blocks, own["column_uses"] if own else uses))
        if subjects.is_own_column and subjects.outcomes:
            _set_outcomes_apart(kinds, links, subjects)
        return cls(kinds, links, subjects, is_calendar)

    @property
    def is_dated(self) -> bool:
        """Whether the cases have times."""
        return self.kinds[CASES].times is not None

    @property
    def delay(self) -> float:
        """The time that passes until a label is known, in the unit of `moments`."""
        return self.subjects.delay * (DAY if self.is_calendar else 1)

    @cached_property
    def moments(self) -> np.ndarray:
        """The time of each case. Cases without one stand just after the last row."""
        cases = self.kinds[CASES]
        if cases.times is not None:
            return cases.times
        times = [kind.times for kind in self.kinds.values() if kind.times is not None]
        last = max((np.nanmax(each, initial=-np.inf) for each in times), default=0.0)
        return np.full(cases.size, np.nextafter(last, np.inf))

    def keys_of(self, table: str) -> dict[Key, Link]:
        return {key: link for key, link in self.links.items() if key.table == table}

    def ids(self, table: str) -> pl.Series:
        """An edge is known by its ends, and by its place among the edges between them."""
        if (own := self.kinds[table].ids) is not None:
            return own
        start, end = [self.ids(link.parent)[link.rows] for link in islice(self.keys_of(table).values(), 2)]
        pair = pl.col("pair")
        ends = (start + "\t" + end).to_frame("pair")
        return ends.select(pl.format("{}\t{}", pair, pair.cum_count().over(pair))).to_series()

    def with_labels(self, rows: Mapping[str, np.ndarray], times: np.ndarray | None) -> Self:
        """With a table of known labels that has the cases' keys, and with the shortcuts that paths may take."""
        size = len(next(iter(rows.values())))
        kinds = {**self.kinds, LABELS: Kind(size, times=times)}
        links = dict(self.links)
        for key, link in self.keys_of(CASES).items():
            links[Key(LABELS, key.column)] = Link(link.parent, rows[key.column], goes_up=False)
        labelled = replace(self, kinds=kinds, links=links)
        if self.is_dated:
            links |= dict(labelled._to_grandparents())
        labelled._add_pairs(kinds, links)
        return labelled

    def _to_grandparents(self) -> Iterator[tuple[Key, Link]]:
        """Keys by which a customer's items are found at once, and not order by order."""
        for key, link in self.links.items():
            times = self.kinds[key.table].times
            if times is None or not link.goes_down or self.kinds[key.table].holds_edges:
                continue
            rows = link.rows
            if (parent_times := self.kinds[link.parent].times) is not None:
                rows = np.where(np.append(parent_times, np.nan)[rows] > times, -1, rows)
            for upper, above in self.keys_of(link.parent).items():
                gives_time = link.gives_time and above.gives_time
                yield shortcut(key, upper), Link(above.parent, above.follow(rows), goes_up=False, gives_time=gives_time)

    def _add_pairs(self, kinds: dict[str, Kind], links: dict[Key, Link]) -> None:
        """Tables of the pairs that a case names, which lead to all rows that name the same two, in either order."""
        table = next(iter(self.subjects.keys.values()))[0] if self.subjects.is_own_column else CASES
        own = {key: link for key, link in self.keys_of(table).items() if link.goes_up}
        plain = {other: self.keys_of(other) for other, kind in kinds.items() if kind.nature != "both ways"}
        for first, second in islice(combinations(own, 2), _MOST_PAIRS):
            name = f"(same {first.column} and {second.column})"
            size = kinds[own[second].parent].size
            pairs = np.unique(_pair_codes(own[first], own[second], size))
            kinds[name] = Kind(len(pairs), nature="pairs")
            for other, keys in plain.items():
                for one, two in permutations(keys, 2):
                    if (keys[one].parent, keys[two].parent) != (own[first].parent, own[second].parent):
                        continue
                    codes = _pair_codes(keys[one], keys[two], size)
                    rows = np.searchsorted(pairs, codes).clip(max=len(pairs) - 1)
                    rows[(pairs[rows] != codes) | (codes < 0)] = -1
                    link = Link(name, rows, goes_up=(one, two) == (first, second), goes_down=other != CASES)
                    links.setdefault(Key(other, f"{one.column} and {two.column}"), link)


def shortcut(lower: Key, upper: Key) -> Key:
    """The key that goes along two others."""
    return Key(lower.table, f"{lower.column} → {upper.column}")


def _as_written(blocks: Iterable[FeatureBlock], names: Iterable[str]) -> tuple[FeatureBlock, ...]:
    """With the columns called as the user called them in training. Readers give them by their keys."""
    written = {name_key(name): name for name in names}
    return tuple(each.rename(written, strict=False) if isinstance(each, pl.DataFrame) else each for each in blocks)


def _set_outcomes_apart(kinds: dict[str, Kind], links: dict[Key, Link], subjects: Subjects) -> None:
    """Move them to a table that no key leads to, with a row for each case. They are shown only beside its label."""
    ((table, rows),) = subjects.keys.values()
    blocks = []
    columns = []
    for block in kinds[table].blocks:
        if isinstance(block, pl.DataFrame):
            columns += [cells for cells in block if cells.name in subjects.outcomes]
            block = block.drop(subjects.outcomes, strict=False)
        if block.shape[1]:
            blocks.append(block)
    for column in subjects.outcomes:
        if (link := links.pop(Key(table, column), None)) and (ids := kinds[link.parent].ids) is not None:
            columns.append(ids.extend_constant(None, 1)[link.rows].alias(column))
    kinds[table] = replace(kinds[table], blocks=tuple(blocks))
    kinds[OUTCOMES] = Kind(len(rows), (pl.DataFrame(columns),) if columns else ())


def _pair_codes(first: Link, second: Link, size: int) -> np.ndarray:
    return np.where((first.rows < 0) | (second.rows < 0), -1, first.rows * size + second.rows)


def _seconds(times: np.ndarray | None) -> np.ndarray | None:
    return None if times is None else scratch.kept(as_numbers(times))


def _add_relation(kinds: dict[str, Kind], links: dict[Key, Link], data: Dataset, name: str, relation: Relation) -> None:
    assert relation.ends is not None
    senders = relation.ends[0].astype(np.int64) - data.span(relation.sender).start
    receivers = relation.ends[1].astype(np.int64) - data.span(relation.receiver).start
    if relation.key:
        rows = np.full(kinds[relation.sender].size, -1)
        rows[senders] = receivers
        links[Key(relation.sender, relation.key)] = Link(relation.receiver, rows, gives_time=relation.gives_time)
        return
    frame = pl.DataFrame() if relation.columns is None else relation.columns
    if relation.weights is not None:
        frame = pl.DataFrame([*frame, pl.Series((data.rules and data.rules.weight) or "weight", relation.weights)])
    blocks = (frame,) if frame.width else ()
    times = _seconds(relation.times)
    start, end = (data.rules and data.rules.endpoints) or ("from", "to")
    kinds[name] = Kind(len(senders), blocks, times, nature="relation")
    links[Key(name, start)] = Link(relation.sender, senders)
    links[Key(name, end)] = Link(relation.receiver, receivers)
    if relation.sender != relation.receiver or (data.rules and data.rules.directed):
        return
    both = f"{name} (either way)"
    twice = tuple(pl.concat([frame, frame]) for frame in blocks)
    kinds[both] = Kind(
        2 * len(senders), twice, None if times is None else scratch.kept(np.tile(times, 2)), nature="both ways"
    )
    links[Key(both, "one end")] = Link(relation.sender, np.concatenate([senders, receivers]), goes_up=False)
    links[Key(both, "other end")] = Link(relation.sender, np.concatenate([receivers, senders]), goes_down=False)
