"""Read sparse node features: `node,feature,value` rows, or a JSON object of index lists."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.quantities import read_values
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source
from lapwave.notes import note
from lapwave.tables.formats.json_tables import parse_json
from lapwave.tables.ids import canonical_order, id_keys, locate
from lapwave.tables.readers import extension, read_table, read_text
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

_ROLES = {
    "node": r"(node_?)?(id)?",
    "feature": r"(feature|word|term|tag|attribute|col(?!umn_\d)).*",
    "value": r"val(ue)?|count|weight|score",
}


def check_features_file(source: Source) -> None:
    is_given = source.files is not None and source.files.features is not None
    if source.rules.sparse_features is not None and not is_given:
        raise InputError(f"This run was trained with a file of sparse features. Pass one with {option('features')}.")
    if source.rules.settled and source.rules.sparse_features is None and is_given:
        raise InputError(
            f"This run was trained without sparse features. Leave out {option('features')}, or train again."
        )


def sparse_features(source: Source, keys: pl.Series, rules: Rules) -> tuple[tuple[sp.csr_array, ...], Rules]:
    """Any file's matrix, with a row for each of `keys`, and the rules that name its columns: as they did, or all."""
    if source.files is None or (file := source.files.features) is None:
        return (), rules
    encoding = source.files.encodings.get("features")
    if isinstance(file, Table) or extension(file) != ".json":
        table = read_table(file, encoding)
        path = table.file
        entries, rules = _read_rows(table, rules)
    else:
        path = str(file)
        entries = _read_lists(file, encoding)
    features = id_keys(entries["feature"])
    if (names := rules.sparse_features) is None:
        distinct = features.unique()
        names = distinct.gather(canonical_order(distinct)).to_list()
    rows = locate(entries["node"], keys)
    columns = locate(features, pl.Series(names, dtype=pl.String))
    if (rows < 0).all():
        examples = listing(entries["node"].unique(maintain_order=True).head(3).to_list())
        raise InputError(f"{path} describes none of the nodes: its ids are such as {examples}. Check the file.")
    if len(strangers := entries["node"].filter(rows < 0).unique(maintain_order=True)):
        note(f"{path}: skipped {count(len(strangers), 'id')} with no node, such as {strangers[0]!r}.")
    if unseen := features.filter(columns < 0).n_unique():
        note(f"{path}: skipped {count(unseen, 'feature')} that training did not see.")
    cells = pl.DataFrame({"row": rows, "column": columns, "value": entries["value"]})
    cells = cells.filter((rows >= 0) & (columns >= 0))
    merged = cells.group_by("row", "column").agg(pl.col("value").max())
    if repeats := len(cells) - len(merged):
        note(f"{path}: merged {count(repeats, 'repeated value')}, keeping the largest.")
    row, column, value = (series.to_numpy() for series in merged)
    matrix = sp.csr_array((value, (row, column)), shape=(len(keys), len(names)))
    bare = np.count_nonzero(np.diff(matrix.indptr) == 0)
    rest = f"; none for {count(bare, 'node')}" if bare else ""
    note(f"Read {count(matrix.nnz, 'value')} of {count(len(names), 'feature')} from {path}{rest}.")
    return (matrix,), replace(rules, sparse_features=list(names))


def _read_lists(path: Path, encoding: str | None) -> pl.DataFrame:
    lists = parse_json(path, read_text(path, encoding))
    example = 'The file must map each node id to a list of its features, as in {"12": [0, 7], "13": [4]}.'
    if not isinstance(lists, dict):
        raise InputError(f"{path} is not a JSON object. {example}")
    for node, features in lists.items():
        if not isinstance(features, list) or not all(isinstance(feature, str) for feature in features):
            raise InputError(f"{path}: node {node!r} has no plain list. {example}")
    nodes = [node.strip() for node, features in lists.items() for _ in features]
    columns = {"node": nodes, "feature": [feature.strip() for row in lists.values() for feature in row]}
    entries = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    # Read as index lists, vectors would give each value a feature of its own and lose its position.
    lengths = set(map(len, lists.values()))
    if len(lengths) == 1 and (
        2 * entries.n_unique() < len(entries) or id_keys(entries["feature"]).str.contains(r"^-?\d*\.\d").any()
    ):
        raise InputError(f"{path} seems to hold vectors, not index lists. Put them in the node table as columns.")
    return entries.with_columns(value=1.0)


def _read_rows(table: Table, rules: Rules) -> tuple[pl.DataFrame, Rules]:
    roles = {}
    for role, pattern in _ROLES.items() if table.has_names else ():
        if len(named := [column for column in table.columns if re.fullmatch(pattern, name_key(column))]) == 1:
            roles[role] = named[0]
    columns = table.columns
    # Row labels are the nodes only if no other column can be.
    if (
        (index := table.index_column)
        and len(set(columns) - {roles.get("value")}) > 2
        and table[index].is_unique().all()
    ):
        columns = [column for column in columns if column != index]
    others = [column for column in columns if column not in roles.values()]
    # A header that names no feature column, above one row for each node, is that of a dense table.
    is_dense = table.has_names and "feature" not in roles and table[columns[0]].is_unique().all()
    is_unclear = is_dense or len(columns) > len(_ROLES) > len(roles)
    roles |= zip([role for role in _ROLES if role not in roles], others, strict=False)
    if is_unclear or not {"node", "feature"} <= roles.keys():
        raise InputError(
            f"{table.file} has the columns {listing(table.columns)}, but sparse features need node, feature and "
            "(optionally) value. Name them so; features with a column each belong in the node table."
        )
    if guessed := [f"{column!r} as the {role}" for role, column in roles.items() if column in others]:
        note(f"{table.file}: read {', '.join(guessed)}.")
    entries = {role: table[column].cast(pl.String) for role, column in roles.items()}
    if "value" in roles:
        entries["value"], rules = read_values(table, roles["value"], "features", rules)
    else:
        entries["value"] = pl.ones(len(table), eager=True)
    for role, column in roles.items():
        if entries[role].has_nulls():
            needed = "a number" if role == "value" else f"a {role}"
            raise InputError(f"{table.first(column, entries[role].is_null())}, not {needed}. Correct the row.")
    return pl.DataFrame(entries), rules
