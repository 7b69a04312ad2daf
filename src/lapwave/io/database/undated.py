"""Refuse a table with no date whose rows may have come after the dated cases that would see them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lapwave.data.times import as_numbers
from lapwave.errors import InputError
from lapwave.io.database.schema import Schema
from lapwave.io.dating import NO_TIME
from lapwave.notes import warn
from lapwave.tables.table import Table
from lapwave.wording import option

# A table with one row for this share of another's rows just holds more of its columns.
_COMPLETE = 0.99
# A row lasts if the times of the rows that name it have this share of the variance of all those times.
_LASTING = 0.1
_FEWEST_REPEATS = 5


@dataclass(frozen=True)
class UndatedTables:
    """`home` has the cases. `named` has, by table and key, the row that each row names, or −1."""

    schema: Schema
    tables: Mapping[str, Table]
    home: str
    named: Mapping[str, Mapping[str, np.ndarray]]
    times: Mapping[str, np.ndarray | None]

    def check(self) -> None:
        for name, part in self.schema.tables.items():
            if part.time or name in self._reached:
                continue
            keys = [key for key, parent in part.keys.items() if parent in self._reached]
            if not keys or self._adds_columns(name) or self._is_of_links(name):
                continue
            doubt = (
                f"{name!r} names rows of {part.keys[keys[0]]!r} and has no date, so each case sees all of its rows, "
                f"even later ones. If a column dates them, pass {option('time', f'{name}.COLUMN')}. If it never "
                f"changes, pass {option('time', f'{name}.{NO_TIME}')}, or give it "
                f'time = "{NO_TIME}" in the schema. To leave it out, pass {option("ignore", self._spelt(name))}.'
            )
            if not self._lasts(name):
                raise InputError(doubt)
            if set(part.keys.values()) & set(self._keys(self.home).values()):
                warn(doubt)

    def _spelt(self, name: str) -> str:
        """What to ignore. Where a column has the table's name, the table's key serves."""
        is_taken = any(table.find(name) for table in self.tables.values())
        keys = (key for key, parent in self._keys(name).items() if parent in self._reached)
        return f"{name}.{next(keys)}" if is_taken else name

    def _keys(self, name: str) -> Mapping[str, str]:
        if name in self.schema.tables:
            return self.schema.tables[name].keys
        return self.schema.target.keys if name == self.home else {}

    @cached_property
    def _reached(self) -> set[str]:
        """The tables that the cases name, those that they name in turn, and so on."""
        reached = {self.home}
        while further := {parent for name in reached for parent in self._keys(name).values()} - reached:
            reached |= further
        return reached

    def _adds_columns(self, name: str) -> bool:
        """Whether it has one row for each row of a table, so that having a row tells nothing."""
        for key, parent in self._keys(name).items():
            rows = self.named[name][key]
            rows = rows[rows >= 0]
            size = len(self.tables[parent]) if parent in self.tables else rows.max(initial=0) + 1
            if parent in self._reached and len(np.unique(rows)) == len(rows) >= _COMPLETE * size:
                return True
        return False

    def _is_of_links(self, name: str) -> bool:
        """Whether it only pairs rows, as playlists with tracks, and none of them is what the cases are about."""
        keys = self._keys(name)
        subjects = {self.home} if self.home in self.schema.tables else set(self._keys(self.home).values())
        others = set(self.tables[name].columns) - {*keys, self.schema.tables[name].id}
        return len(keys) > 1 and not others and not subjects & set(keys.values())

    def _lasts(self, name: str) -> bool:
        """Whether dated rows name each of its rows over a long time, as they do a product or an account."""
        for child in self.named:
            for key, parent in self._keys(child).items():
                if parent == name and (times := self.times[child]) is not None:
                    rows = self.named[child][key]
                    known = (rows >= 0) & ~np.isnan(times)
                    if _are_spread(rows[known], as_numbers(times[known])):
                        return True
        return False


def _are_spread(rows: np.ndarray, times: np.ndarray) -> bool:
    sizes = np.bincount(rows)
    if (repeats := len(rows) - np.count_nonzero(sizes)) < _FEWEST_REPEATS:
        return False
    means = np.bincount(rows, times)[rows] / sizes[rows]
    return bool(np.square(times - means).sum() / repeats > _LASTING * times.var())
