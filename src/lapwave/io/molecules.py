"""From a table with a column of SMILES to whole graphs."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.dataset import Cases, Dataset, Rows, noted
from lapwave.data.molecules.graphs import as_dataset, fault_of, has_parts, parse
from lapwave.errors import InputError
from lapwave.io.nodes.targets import read_target
from lapwave.io.source import Source
from lapwave.notes import note, warn
from lapwave.tables.cells.parts import read_parts
from lapwave.tables.ids import group_numbers
from lapwave.tables.readers import read_table
from lapwave.tables.table import Table
from lapwave.wording import count, listing, option

_SAMPLED_ROWS = 200
_ROWS_NAMED = 100
_LETTERS_SHOWN = 60
# Codes such as "N", "B" or "CO" parse too, but a column of molecules holds larger ones.
_LEAST_TYPICAL_ATOMS = 2.5


@noted
def read_molecules(source: Source) -> Dataset:
    """Only the structures are inputs. A row that does not parse is named, and gets no prediction."""
    assert source.molecules is not None
    table = read_table(source.molecules.table, source.molecules.encoding)
    column = _smiles_column(table, source)
    is_named = column in (source.molecules.smiles, source.rules.smiles)
    if not is_named and parse(column) is not None:  # The file has no header.
        place = table.columns.index(column)
        table = table.with_header_as_data()
        column = table.columns[place]
    molecules = [parse(smiles) for smiles in table[column].cast(pl.String)]
    is_read = np.array([molecule is not None for molecule in molecules])
    if not is_read.any():
        raise InputError(
            f"{table.file}: column {column!r} holds no SMILES. Name the right one with {option('smiles')}."
        )
    _name_faults(table, column, np.flatnonzero(~is_read))
    cases = _read_cases(table.filter(pl.Series(is_read)), source)
    note(f"Read {count(int(is_read.sum()), 'molecule')} from column {column!r} of {table.file}.")
    if salts := sum(has_parts(molecule) for molecule in molecules if molecule is not None):
        note(f"Salts and mixtures are read with all their parts ({count(salts, 'molecule')}).")
    ids = _id_column(table, source) or column
    taken = {column, ids, *cases.target, cases.split_column, cases.group_column, table.index_column}
    if not source.rules.settled and (unused := [name for name in table.columns if name not in taken]):
        note(f"Not used, since a molecule's inputs come from its structure: {listing(unused)}.")
    data = as_dataset([molecule for molecule in molecules if molecule is not None], cases)
    if data.cases.groups is not None and cases.groups is None:
        _describe_scaffolds([molecule for molecule in molecules if molecule is not None], data.cases.groups)
    rows = Rows(table[ids].cast(pl.String), np.where(is_read, is_read.cumsum() - 1, -1))
    return replace(data, rows=rows, rules=replace(source.rules, columns={}, smiles=column, graph_id=ids))


def _describe_scaffolds(molecules: list[Any], groups: np.ndarray) -> None:
    has_rings = np.array([molecule.GetRingInfo().NumRings() > 0 for molecule in molecules])
    note(f"Found {count(len(np.unique(groups[has_rings])), 'scaffold')}. The split keeps each in one part.")
    if chains := np.count_nonzero(~has_rings):
        note(f"With no ring and so no scaffold, and split at random: {count(chains, 'molecule')}.")


def _smiles_column(table: Table, source: Source) -> str:
    assert source.molecules is not None
    if source.molecules.smiles:
        return table.require(source.molecules.smiles, "the SMILES")
    if learnt := source.rules.smiles and table.find(source.rules.smiles):
        return learnt
    parsed = {cells.name: _parsed_sample(cells) for cells in table.cells if cells.dtype == pl.String}
    found = [name for name, sizes in parsed.items() if sizes and np.mean(sizes) >= _LEAST_TYPICAL_ATOMS]
    found = found or [name for name, sizes in parsed.items() if sizes]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{table.file}: {listing(found)} all hold SMILES. Name the one to use with {option('smiles')}."
        )
    raise InputError(
        f"{table.file} has no column of SMILES. Name it with {option('smiles')} or, for graphs of another kind, "
        f"give their {option('edges')}."
    )


def _parsed_sample(cells: pl.Series) -> list[int]:
    """The sizes of the molecules in a sample of the cells, or nothing unless most are molecules."""
    sample = cells.drop_nulls().gather_every(len(cells) // _SAMPLED_ROWS + 1)
    sizes = [molecule.GetNumAtoms() for molecule in map(parse, sample) if molecule is not None]
    return sizes if 2 * len(sizes) > len(sample) else []


def _id_column(table: Table, source: Source) -> str | None:
    if source.graph_id:
        return table.require(source.graph_id, "the molecule's id")
    return table.find(source.rules.graph_id) if source.rules.graph_id else None


def _name_faults(table: Table, column: str, rows: np.ndarray) -> None:
    for row in rows[:_ROWS_NAMED].tolist():
        smiles = table[column].cast(pl.String)[row] or ""
        shown = smiles if len(smiles) <= _LETTERS_SHOWN else smiles[:_LETTERS_SHOWN] + "…"
        warn(f"{table.where(row)}: {shown!r} is left out, since {fault_of(smiles)}.")
    if len(rows) > _ROWS_NAMED:
        warn(f"{count(len(rows) - _ROWS_NAMED, 'more row')} did not parse. All such rows have an empty prediction.")


def _read_cases(table: Table, source: Source) -> Cases:
    cases = Cases("graph")
    if source.target:
        target = list(dict.fromkeys(table.require(name, "the target") for name in source.target))
        labels, target_type, _ = read_target(table, target, source.target_type, source.rules, "molecule")
        values = labels if isinstance(labels, pl.DataFrame) else labels.to_numpy()
        cases = Cases("graph", values, target_type, target=target)
    if source.split:
        column = table.require(source.split, "the split")
        cases = replace(cases, split=read_parts(table, column).to_numpy(), split_column=column)
    if source.group:
        column = table.require(source.group, "the group")
        table.check_filled(column, "each molecule needs its group")
        cases = replace(cases, groups=group_numbers(table[column]), group_column=column)
    return cases
