"""From several tables and their labels to a `Dataset`. Rows are sorted, so no result depends on their order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from lapwave import scratch
from lapwave.data.column_types import node_features
from lapwave.data.dataset import Dataset, Nodes, Relation, Rows, Subjects, numbered, without_edges
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.database.cases import read_row_cases, with_all_times
from lapwave.io.database.dates import at_rows
from lapwave.io.database.finding import (
    LABELS,
    checked,
    find_columns,
    find_schema,
    ignored_tables,
    target_table,
    with_options,
)
from lapwave.io.database.keys import key_cells
from lapwave.io.database.schema import Schema, TableSchema, TargetSchema, describe_roles
from lapwave.io.database.undated import UndatedTables
from lapwave.io.dating import with_date_order
from lapwave.io.source import Several, Source
from lapwave.notes import collecting, keep, note, warn
from lapwave.tables.cells.parts import holds_split
from lapwave.tables.cells.times import read_moments
from lapwave.tables.ids import canonical_order, locate, locate_loosely, loose_keys, number_ids, row_order
from lapwave.tables.pieces import read_whole
from lapwave.tables.readers import is_there
from lapwave.tables.several import Tables, read_collection
from lapwave.tables.stray_rows import skip, without_stray_rows, without_units
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

# So few ids may all be new.
_FEWEST_LOST = 5


def read_database(source: Source) -> Dataset:
    """By open rules for training, or by a run's settled rules for prediction."""
    assert source.several
    schema = _given_schema(source.several, source.rules)
    tables, declared = _open(source.several, schema)
    if not source.rules.settled and (left_out := ignored_tables(tables, source.ignore)):
        tables = {name: table for name, table in tables.items() if name not in left_out.values()}
        source = replace(source, ignore=[name for name in source.ignore if name not in left_out])
        if schema is not None:
            schema = replace(schema, tables={name: part for name, part in schema.tables.items() if name in tables})
    if schema is not None and source.rules.settled:
        home: str | None = schema.target.table or LABELS
        if home not in tables:
            raise InputError(f"Name the table of the rows to predict with {option('labels')}.")
    else:
        home = target_table(tables, source.target)
    target, split, group = _roles(tables, home, source)
    roles = [*target, *filter(None, [split])]
    if schema is None:
        schema = find_schema(tables, declared, home, roles, source)
    elif not source.rules.settled:
        schema = with_options(schema, tables, home, source)
    schema = checked(schema, tables, source.rules.settled)

    reader = _Reader(tables, schema.with_plain_times(), home, {*roles, *filter(None, [group])}, source.rules)
    nodes, relations = reader.read_tables()
    data = Dataset(without_edges(nodes), nodes, relations)
    if home is not None:
        table = reader.tables[home]
        cases, reader.rules[home] = read_row_cases(table, target, split, group, source, reader.rules[home])
        subjects = reader.subjects(home)
        if not source.rules.settled and (unused := _unreached(reader.schema, home)):
            warn(f"No keys lead from the target to {listing(unused)}. To use such a table, add its key to the schema.")
        cases = replace(cases, subjects=subjects, times=reader.case_times(home))
        cases = with_all_times(cases, [each.times for each in nodes.values()])
        if cases.times is not None and not source.rules.settled:
            times = {name: each.times for name, each in nodes.items()} | {home: cases.times}
            UndatedTables(schema, reader.tables, home, reader.named, times).check()
        data = replace(data, cases=cases, rows=Rows(subjects.names[:, 0], np.argsort(reader.orders[home])))
    states = {name: rules.state() for name, rules in reader.rules.items()}
    rules = replace(source.rules, columns={}, schema=schema.state(), table_rules=states)
    if not source.rules.settled:
        rules = replace(rules, target=target, target_type=data.cases.target_type)
    return replace(data, rules=rules)


def _unreached(schema: Schema, home: str) -> list[str]:
    keys = {name: part.keys for name, part in schema.tables.items()}
    keys.setdefault(home, schema.target.keys)
    links = [{name, parent} for name, own in keys.items() for parent in own.values()]
    reached = {home}
    while found := [link for link in links if len(link - reached) == 1 and link & reached]:
        reached = reached.union(*found)
    return [name for name in schema.tables if name not in reached]


def _given_schema(several: Several, rules: Rules) -> Schema | None:
    if isinstance(several.schema, Path):
        return Schema.read(several.schema)
    state = rules.schema or several.schema
    return None if state is None else Schema.from_state(state)


def _open(several: Several, schema: Schema | None) -> Tables:
    """The tables with that of the labels, which may be one of them."""
    given = several.labels
    if isinstance(several.tables, Path):
        wanted = [*schema.tables, str(given)] if schema else None
        found = read_collection(several.tables, several.encoding, wanted)
    else:
        found = Tables(dict(sorted(several.tables.items())))
    tables = {name: _without_stray_rows(table) for name, table in found.by_name.items()}
    labels = None
    if isinstance(given, Path) and str(given) in tables and not is_there(given):
        labels = tables.pop(str(given))
    elif given is not None:
        labels = _without_stray_rows(read_whole(given, several.encoding))
    if schema is not None:
        if missing := [name for name in schema.tables if name not in tables]:
            raise InputError(f"The schema has the table {missing[0]!r}, but the tables are {listing(list(tables))}.")
        tables = {name: tables[name] for name in schema.tables}
    elif labels is not None:
        columns = set(map(name_key, labels.columns))
        # Any other file of these labels would give the answers away.
        if copies := [name for name, table in tables.items() if set(map(name_key, table.columns)) == columns]:
            note(f"Left out, as having the columns of the labels: {listing(copies)}.")
        tables = {name: table for name, table in tables.items() if name not in copies}
    tables = {
        name: _without_repeats(table, schema.tables[name].id if schema else None) for name, table in tables.items()
    }
    return Tables(tables if labels is None else {**tables, LABELS: labels}, found.declared)


def _without_stray_rows(table: Table) -> Table:
    if table.cells.dtypes[0].is_nested():
        return table
    return without_stray_rows(without_units(table), table.columns[0]).nonempty()


def _without_repeats(table: Table, id: str | None) -> Table:
    """Rows that repeat are copies if, without them, the id or else the first column would name each row."""
    column = table.find(id) if id else None if id == "" else table.columns[0]
    if (
        column is None
        or table[column].dtype.is_nested()
        or not 0.9 * len(table) < table[column].n_unique() < len(table)
    ):
        return table
    is_first = table.cells.select(pl.struct(pl.all()).is_first_distinct()).to_series()
    return skip(table, ~is_first, "repeated row") if is_first.sum() == table[column].n_unique() else table


def _roles(tables: Mapping[str, Table], home: str | None, source: Source) -> tuple[list[str], str | None, str | None]:
    """The columns of the target, the split and the group."""
    if home is None:
        return [], None, None
    table = tables[home]

    def column(name: str, role: str) -> str:
        return find_columns({home: table}, name).get(home) or table.require(name, role)

    if not source.needs_target:
        found = [name for each in source.target if (name := table.find(each))]
        return found if len(found) == len(source.target) else [], None, None
    target = list(dict.fromkeys(column(name, "the target") for name in source.target))
    split = column(source.split, "the split") if source.split else None
    if split is None and home == LABELS:
        ignored = [*target, *map(table.find, source.ignore)]
        words = (cells for cells in table.cells if cells.dtype == pl.String and cells.name not in ignored)
        if split := next((cells.name for cells in words if holds_split(cells)), None):
            note(f"Took the split from {split!r}. To draw a new one, pass {option('ignore', split)}.")
    return target, split, column(source.group, "the group") if source.group else None


class _Reader:
    """`tables` are sorted, and `orders` has the user's row for each of theirs. `roles` are no inputs of `home`."""

    def __init__(
        self, tables: Mapping[str, Table], schema: Schema, home: str | None, roles: set[str], rules: Rules
    ) -> None:
        self.schema = schema
        self.home = home
        self.roles = roles
        self.given = tables
        self._read_times: dict[tuple[str, str], np.ndarray] = {}
        self.parts: dict[str, TableSchema | TargetSchema] = {**schema.tables, LABELS: schema.target}
        self.orders = {name: scratch.kept(self._order(name)) for name in tables}
        self.tables = {name: table.take(self.orders[name]) for name, table in tables.items()}
        self.rules = {name: _own_rules(name, rules) for name in tables}
        self.ids = {name: scratch.kept(self._ids(name)) for name in (*schema.tables, *schema.value_kinds)}
        self.named = {
            name: {key: scratch.kept(self._named_rows(name, key)) for key in self.parts[name].keys} for name in tables
        }

    def read_tables(self) -> tuple[dict[str, Nodes], dict[str, Relation]]:
        nodes = {}
        for name, part in self.schema.tables.items():
            note(
                f"Table {name}: {count(len(self.tables[name]), 'row')}; {'; '.join(describe_roles(part))}.",
                topic="columns",
            )
            taken = {*self.roles, self.schema.target.time} if name == self.home else set()
            frame = self._features(name, {part.id, *taken})
            nodes[name] = Nodes(self.ids[name], (frame,) if frame.width else (), self._times(name, part.time, ()))
        for kind in self.schema.value_kinds:
            note(f"No table lists {kind!r}, so each of its {count(len(self.ids[kind]), 'value')} is a node.")
            nodes[kind] = Nodes(self.ids[kind], ())
        starts = dict(zip(nodes, np.cumsum([0, *(len(each.ids) for each in nodes.values())]), strict=False))
        relations = {}
        for name, part in self.schema.tables.items():
            for key, parent in part.keys.items():
                senders = np.flatnonzero((rows := self.named[name][key]) >= 0)
                ends = scratch.kept(np.stack([senders + starts[name], rows[senders] + starts[parent]]))
                relations[f"{name}.{key}"] = Relation(name, parent, ends, key=key, gives_time=key == part.time)
        return nodes, relations

    def subjects(self, home: str) -> Subjects:
        target = self.schema.target
        given = self.given[home]
        uses = {name_key(column): column for column in self.rules[home].column_uses}
        outcomes = [uses.get(name_key(column), column) for column in target.outcomes]
        if home == LABELS:
            note(f"Labels: {count(len(given), 'row')}; {'; '.join(describe_roles(target))}.")
            keys = {key: (parent, self.named[home][key]) for key, parent in target.keys.items()}
            names = given.cells[[column for column in given.columns if column in (*keys, target.time)]]
            frame = self._features(home, {*self.roles, *target.outcomes})
            return Subjects(keys, names, frame if frame.width else None, delay=target.delay)
        part = self.schema.tables[home]
        shown = [part.id] if part.id else [column for column in given.columns if column in (*part.keys, part.time)]
        return Subjects(
            {"row": (home, np.arange(len(given)))},
            given.cells[shown] if shown else numbered(len(given), 1, "row").to_frame(),
            is_own_column=True,
            are_events=bool(target.time) and target.time == part.time,
            outcomes=outcomes,
            delay=target.delay,
        )

    def case_times(self, home: str) -> np.ndarray | None:
        return self._times(home, self.schema.target.time, ())

    def _order(self, name: str) -> np.ndarray:
        table = self.given[name]
        part = self.parts[name]
        if isinstance(part, TableSchema) and part.id:
            return canonical_order(key_cells(table[part.id]).fill_null(""))
        # The target has no say, or the order among rows of one time would give it away.
        others = sorted(set(table.columns) - {*part.keys, part.time, *(self.roles if name == self.home else ())})
        columns = [table[column] for column in (*part.keys, part.time, *others) if column]
        plain = [cells.cast(pl.String) for cells in columns if not cells.dtype.is_nested()]
        return row_order(plain) if plain else np.arange(len(table))

    def _ids(self, name: str) -> pl.Series:
        if name not in self.schema.tables:
            columns = [
                key_cells(table[key])
                for title, table in self.tables.items()
                for key, parent in self.parts[title].keys.items()
                if parent == name
            ]
            return _listed_ids(columns)
        table = self.tables[name]
        if not (id := self.schema.tables[name].id):
            return numbered(len(table))
        keys = key_cells(table[id])
        if (repeats := ~keys.is_first_distinct() & keys.is_not_null()).any():
            raise InputError(f"{table.first(id, repeats)}, as another row does. Give each row an id of its own.")
        return keys

    def _named_rows(self, name: str, key: str) -> np.ndarray:
        table = self.tables[name]
        parent = self.parts[name].keys[key]
        ids = self.ids[parent]
        rows = locate(table[key], ids)
        if (rows >= 0).all():
            return rows
        cells = key_cells(table[key])
        is_missed = rows < 0
        rows[is_missed] = locate_loosely(cells.filter(is_missed), ids)
        if (is_respelt := pl.Series(is_missed & (rows >= 0))).any():
            id = ids[int(rows[is_respelt.arg_true()[0]])]
            such = count(int(is_respelt.sum()), "such row")
            note(f"{table.first(key, is_respelt)}, which was taken for {id!r} of {parent!r} ({such}).")
        if (is_lost := pl.Series(rows < 0) & cells.is_not_null()).any():
            if name != LABELS and (rows < 0).all() and cells.drop_nulls().n_unique() >= _FEWEST_LOST:
                raise InputError(
                    f"{table.first(key, is_lost)}, and no row of {name!r} names one of {parent!r}, whose ids are "
                    f"{listing(ids.drop_nulls().head(3).to_list())} and so on. Export both tables with the same ids."
                )
            say = warn if name == LABELS else note
            say(f"{table.first(key, is_lost)}, which is not in {parent!r} ({count(int(is_lost.sum()), 'such row')}).")
        return rows

    def _times(self, name: str, column: str, visited: Sequence[str]) -> np.ndarray | None:
        if not column:
            return None
        if parent := self.parts[name].keys.get(column):
            above = self.schema.tables.get(parent)
            if above is None or not above.time or name in visited:
                raise InputError(
                    f"In the schema, {name!r} takes its time from {parent!r}. Give that a column of times."
                )
            times = self._times(parent, above.time, [*visited, name])
            assert times is not None
            return scratch.kept(at_rows(times, self.named[name][column]))
        if (name, column) not in self._read_times:
            rules = self.rules[name]
            order = rules.date_orders.get(name_key(column), rules.date_order)
            times = read_moments(self.tables[name], column, order, rules.decimal)
            self._read_times[name, column] = scratch.kept(times)
            if name_key(column) not in rules.date_orders:
                self.rules[name] = with_date_order(rules, self.tables[name], column)
            if name != self.home and (undated := np.count_nonzero(np.isnan(times))):
                note(f"In {name!r}, no history has the {count(undated, 'row')} with no {column!r}.")
        return self._read_times[name, column]

    def _features(self, name: str, taken: set[str]) -> pl.DataFrame:
        part = self.parts[name]
        table = self.tables[name]
        columns = set(table.columns) - {*taken, *part.keys, *part.ignore, part.time}
        with collecting() as notes:
            frame, self.rules[name] = node_features(table, columns, self.rules[name])
        # Gaps are not imputed here, and the report has a row for each column.
        keep(*(each for each in notes if each.topic not in ("columns", "gaps")))
        return frame


def _listed_ids(columns: Sequence[pl.Series]) -> pl.Series:
    """The ids that some keys name. Spellings of one id are merged, unless a column has two of them."""
    distinct = [cells.drop_nulls().unique() for cells in columns]
    ids = number_ids(pl.concat(distinct))[0]
    is_first = loose_keys(ids).is_first_distinct()
    if is_first.all() or any(loose_keys(cells).n_unique() < len(cells) for cells in distinct):
        return ids
    return ids.filter(is_first)


def _own_rules(name: str, rules: Rules) -> Rules:
    """One table's: open ones, or those of training with what the user now says otherwise."""
    if not rules.settled:
        return Rules(decimal=rules.decimal, date_order=rules.date_order, as_given=rules.as_given)
    own = Rules.from_state(rules.table_rules[name])
    changes = {
        each: getattr(rules, each) for each in ("decimal", "date_order") if getattr(rules, each) != getattr(own, each)
    }
    return replace(own.changed(changes), scales=rules.scales)
