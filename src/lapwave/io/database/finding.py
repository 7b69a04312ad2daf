"""Work out the schema of several tables, or check the user's."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from lapwave.errors import InputError
from lapwave.io.database.dates import HISTORY, DateFinder
from lapwave.io.database.keys import find_keys
from lapwave.io.database.schema import Part, Schema, TableSchema, TargetSchema
from lapwave.io.dating import NO_TIME
from lapwave.io.source import Source
from lapwave.tables.several import DeclaredKey
from lapwave.tables.table import Table, name_key
from lapwave.wording import listing, option

# The name of the table of labels among the others.
LABELS = "the labels"


def find_columns(tables: Mapping[str, Table], name: str) -> dict[str, str]:
    """By table, the columns that a name means. It may start with a table's name and a full stop."""
    found = {title: column for title, table in tables.items() if (column := table.find(name))}
    for title, table in tables.items():
        if name.casefold().startswith(f"{title.casefold()}.") and (column := table.find(name[len(title) + 1 :])):
            return {title: column}
    return found


def require_columns(tables: Mapping[str, Table], name: str, role: str) -> dict[str, str]:
    if not (found := find_columns(tables, name)):
        raise InputError(f"No table has a column {name!r} ({role}). The tables are {listing(list(tables))}.")
    return found


def ignored_tables(tables: Mapping[str, Table], names: Sequence[str]) -> dict[str, str]:
    """By name to ignore, the table that it means. A column of that name comes first."""
    titles = {name_key(title): title for title in tables if title != LABELS}
    return {
        name: titles[name_key(name)] for name in names if name_key(name) in titles and not find_columns(tables, name)
    }


def _named_times(tables: Mapping[str, Table], names: Sequence[str]) -> dict[str, str]:
    """By table, the column that the user named as its time, or `NO_TIME` for a name such as `regions.none`."""
    unchanging = {f"{title}.{NO_TIME}".casefold(): title for title in tables if title != LABELS}
    named: dict[str, str] = {}
    for name in filter(NO_TIME.__ne__, names):
        title = unchanging.get(name.casefold())
        named |= {title: NO_TIME} if title else require_columns(tables, name, "the time")
    return named


def target_table(tables: Mapping[str, Table], target: Sequence[str]) -> str | None:
    """The table of labels, or else the one that has the target."""
    if LABELS in tables or not target:
        return LABELS if LABELS in tables else None
    first, *others = require_columns(tables, target[0], "the target")
    if others:
        raise InputError(
            f"The tables {listing([first, *others])} each have a column {target[0]!r}. Say which is meant, as in "
            f"{option('target', f'{first}.{target[0]}')}."
        )
    return first


def find_schema(
    tables: Mapping[str, Table],
    declared: Collection[DeclaredKey],
    home: str | None,
    roles: Collection[str],
    source: Source,
) -> Schema:
    """`home` is the table that has the target, and `roles` are its columns of the target and the split."""
    labels = LABELS if LABELS in tables else None
    ignored = [place for name in source.ignore for place in require_columns(tables, name, "to ignore").items()]
    named = _named_times(tables, source.time)
    unchanging = {name: named.pop(name) for name in tables if named.get(name) == NO_TIME}
    taken = {*ignored, *((home or "", column) for column in roles)}
    ids, keys = find_keys(tables, labels, {*taken, *named.items()}, declared)
    if labels and not keys[labels]:
        found = listing(list(map(".".join, ids.items()))) or "not found either"
        raise InputError(
            f"No column of {tables[labels].file} names the rows of a table. Call its key as that table's id is called, "
            f"or give it under [target] in {option('schema')}. The ids are {found}."
        )
    finder = DateFinder(tables, ids, keys, labels, home, named, unchanging, taken, source.rules)
    times, rewritten = finder.find()

    time = "" if NO_TIME in source.time or home is None else named.get(home) or times.get(home, "")
    if home and time and home not in named and time not in keys[home] and finder.later_rows(home, time) >= HISTORY:
        raise InputError(
            f"Other rows name those of {home!r} long after their {time!r}. If the target is to be predicted on that "
            f"date, from what came before, pass {option('time', time)}. If it is to be predicted from all rows, pass "
            f"{option('time', NO_TIME)}. For another date, name its column, or give dated {option('labels')}."
        )
    parts = {}
    for name in tables:
        ignore = [*(column for table, column in ignored if table == name), *rewritten.get(name, ())]
        parts[name] = TableSchema(ids.get(name, ""), (times | unchanging).get(name, ""), keys[name], ignore)
    if labels:
        own = parts.pop(labels)
        return Schema(
            parts, TargetSchema("", time, own.keys, [*own.ignore, *filter(time.__ne__, [own.time] if own.time else [])])
        )
    return Schema(parts, TargetSchema(home or "", time))


def with_options(schema: Schema, tables: Mapping[str, Table], home: str | None, source: Source) -> Schema:
    """The user's schema with any options that were given beside it."""
    parts = dict(schema.tables)
    target = schema.target
    if home and home != LABELS:
        time = schema.with_plain_times().tables[home].time
        if not target.table and not target.keys:
            target = replace(target, table=home, time=target.time or time)
        elif target.table != home:
            target = TargetSchema(home, time)
    for name in source.ignore:
        for table, column in require_columns(tables, name, "to ignore").items():
            if table == LABELS:
                target = replace(target, ignore=[*target.ignore, column])
            else:
                parts[table] = replace(parts[table], ignore=[*parts[table].ignore, column])
    for name in source.time:
        if name == NO_TIME:
            target = replace(target, time="")
        elif home and (own := find_columns({home: tables[home]}, name).get(home) or tables[home].at(name)):
            target = replace(target, time=own)
        else:
            parts |= {table: replace(parts[table], time=time) for table, time in _named_times(tables, [name]).items()}
    return Schema(parts, replace(target, table="") if home == LABELS else target)


def checked(schema: Schema, tables: Mapping[str, Table], is_later: bool) -> Schema:
    """The schema with its columns spelt as the tables spell them.

    A table or a column that is missing is an error, but later tables need not have those that are ignored.
    """
    if (name := schema.target.table) in schema.tables:
        own = replace(schema.tables[name], ignore=[*schema.tables[name].ignore, *schema.target.ignore])
        schema = Schema({**schema.tables, name: own}, replace(schema.target, ignore=[]))
    for part in schema.parts:
        for column, parent in part.keys.items():
            if parent in schema.tables and not schema.tables[parent].id:
                raise InputError(f"In the schema, the key {column!r} names rows of {parent!r}. Give that table an id.")
    parts = {name: _spelt(part, tables[name], is_later) for name, part in schema.tables.items()}
    parts = {
        name: replace(part, id=part.id and tables[name].require(part.id, "its id")) for name, part in parts.items()
    }
    target = schema.target
    if LABELS in tables and not target.keys:
        raise InputError(
            'In the schema, give the keys of the labels under [target], as in keys = {"id" = "customers"}.'
        )
    if (home := tables.get(target.table or LABELS)) is not None:
        outcomes = [column for name in target.outcomes if (column := home.require(name, "an outcome"))]
        target = replace(_spelt(target, home, is_later), outcomes=outcomes)
    return Schema(parts, target)


def _spelt(part: Part, table: Table, is_later: bool) -> Part:
    ignore = [table.require(name, "to ignore") for name in part.ignore if not is_later or table.find(name)]
    keys = {table.require(column, f"a key to {parent}"): parent for column, parent in part.keys.items()}
    is_unchanging = isinstance(part, TableSchema) and part.time == NO_TIME
    return replace(
        part,
        time=NO_TIME if is_unchanging else part.time and table.require(part.time, "its time"),
        keys={column: parent for column, parent in keys.items() if is_later or column not in ignore},
        ignore=list(dict.fromkeys(ignore)),
    )
