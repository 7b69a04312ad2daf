"""The paths of keys that lead from a case to other rows, the shortest first."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from lapwave.learn.tables.database import CASES, LABELS, Database, Key, shortcut

# In hops, as in SeHGNN. Among dated rows a path goes down at most twice, since each case must walk it anew.
_LONGEST = 4
_MOST_DATED_DESCENTS = 2
_MOST_TYPES = 16
# What a step along one type or direction of edge adds to the length, so that plain paths come first.
_PARTIAL = 0.6


class Step(NamedTuple):
    """Along the key `table`.`column`: up to the row that it names, or down to the rows that name this one.

    A step down may take only the rows that have a flag: `where` is its column and its detail.
    """

    table: str
    column: str
    is_down: bool
    where: Sequence[str] = ()

    @property
    def key(self) -> Key:
        return Key(self.table, self.column)


Path: TypeAlias = tuple[Step, ...]


def end_of(path: Path, database: Database) -> str:
    if not path:
        return CASES
    return path[-1].table if path[-1].is_down else database.links[path[-1].key].parent


def descents(path: Path) -> int:
    return sum(step.is_down for step in path)


def all_paths(database: Database, types: Mapping[str, Sequence[tuple[str, str]]]) -> Iterator[Path]:
    """Every path, lazily. `types` has the flags by which each table's rows may be taken apart."""
    order = count()
    queue: list[tuple[float, int, Path]] = [(0.0, next(order), ())]
    while queue:
        length, _, path = heapq.heappop(queue)
        yield path
        for step, added in _next_steps(path, database, types):
            if length + added <= _LONGEST:
                heapq.heappush(queue, (length + added, next(order), (*path, step)))


def _next_steps(
    path: Path, database: Database, types: Mapping[str, Sequence[tuple[str, str]]]
) -> Iterator[tuple[Step, float]]:
    end = end_of(path, database)
    kind = database.kinds[end]
    came_down = path[-1].key if path and path[-1].is_down else None
    if end == LABELS:
        return
    if database.is_dated and descents(path) == _MOST_DATED_DESCENTS:
        return
    is_among_pairs = came_down is not None and database.kinds[database.links[came_down].parent].nature == "pairs"
    for key, link in database.links.items():
        is_late_pair = database.kinds[link.parent].nature == "pairs" and descents(path)
        if key.table == end and link.goes_up and key != came_down and not (is_among_pairs or is_late_pair):
            yield Step(*key, is_down=False), 0 if kind.holds_edges or end == CASES else 1
        if link.parent != end or not link.goes_down or (came_down and shortcut(key, came_down) in database.links):
            continue
        if key.table == LABELS:
            # A row's own label is what is asked for.
            if len(path) > 1 or not database.subjects.is_own_column:
                yield Step(*key, is_down=True), 0
        elif not is_among_pairs:
            has_plain_twin = f"{key.table} (either way)" in database.kinds and kind.nature != "pairs"
            yield Step(*key, is_down=True), 1 + _PARTIAL * has_plain_twin
            if descents(path) < (1 if database.is_dated else 2) and kind.nature != "pairs":
                for where in types.get(key.table, ())[:_MOST_TYPES]:
                    yield Step(*key, is_down=True, where=where), 1 + _PARTIAL * (1 + has_plain_twin)


def describe_path(path: Path, database: Database) -> str:
    """In the user's names, such as "customers → orders where status = late → products"."""
    words = []
    for step in path:
        parent = database.links[step.key].parent
        siblings = [link for link in database.keys_of(step.table).values() if link.parent == parent]
        is_ambiguous = len(siblings) > 1 and database.kinds[step.table].nature != "both ways"
        if step.is_down:
            role = f" as {step.column.rpartition(' → ')[2] if step.table == LABELS else step.column}"
            if database.kinds[parent].nature == "pairs":
                role = " as " + " and ".join(part.rpartition(" → ")[2] for part in step.column.split(" and "))
            where = f" where {' '.join(step.where)}" if step.where else ""
            words.append(
                ("known labels" if step.table == LABELS else step.table) + (role if is_ambiguous else "") + where
            )
        else:
            words.append(step.column if is_ambiguous and database.kinds[parent].nature != "pairs" else parent)
    return " → ".join(words) or "the case"
