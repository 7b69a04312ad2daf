"""Find what dates the rows of each table: a column of its own, or the row that it belongs to."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from lapwave.data.rules import Rules
from lapwave.data.times import as_numbers
from lapwave.errors import InputError
from lapwave.io.database.keys import key_cells
from lapwave.notes import note
from lapwave.tables.cells.dates import AmbiguousDateError
from lapwave.tables.cells.times import has_time_name, may_hold_times, read_moments
from lapwave.tables.frames import MOSTLY
from lapwave.tables.ids import locate
from lapwave.tables.table import Table, name_key

_YEAR = 365.25 * 86_400
# A date that nearly all of a row's events follow by so long is a birthday.
_CHILDHOOD = 10 * _YEAR
# A date that more than this share of a row's events precede was written after them.
_PRECEDING = 0.1


@dataclass
class DateFinder:
    """`named` has the user's choices by table, and `taken` the table and name of each column with another role."""

    tables: Mapping[str, Table]
    ids: Mapping[str, str]
    keys: Mapping[str, Mapping[str, str]]
    labels: str | None
    named: Mapping[str, str]
    taken: Collection[tuple[str, str]]
    rules: Rules
    _candidates: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)

    def find(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        """By table, the column or key that dates it, and the columns that give away what came later."""
        self._candidates = {name: dict(self._read_dates(name)) for name in self.tables}
        dated_by: dict[str, str] = {}
        rewritten: dict[str, list[str]] = {}
        for name in self.tables:
            for column in self._ranked(name):
                gaps = self._gaps(name, column)
                if column != self.named.get(name) and len(gaps) and np.quantile(gaps, 0.05) > _CHILDHOOD:
                    continue
                if len(gaps) and np.mean(gaps < 0) > _PRECEDING and not self._may_be_planned(name, column):
                    rewritten.setdefault(name, []).append(column)
                else:
                    dated_by.setdefault(name, column)
        for name, columns in rewritten.items():
            columns[:] = [column for column in columns if column != self.named.get(name)]
            for column in columns:
                note(
                    f"Left out {column!r} of {name!r}: it is later than rows that name it, so it would give them away."
                )
        times = {name: self._candidates[name][column] for name, column in dated_by.items()}
        # Each round dates the tables that are one key further from a date.
        while inherited := {name: found for name in self.tables if (found := self._inherited(name, times))}:
            for name, (key, moments) in inherited.items():
                dated_by[name] = key
                times[name] = moments
        return dated_by, rewritten

    def later_rows(self, name: str, column: str) -> float:
        """How many rows with dates of their own name a row of this table after its date, on average."""
        return float(np.count_nonzero(self._gaps(name, column) > 0) / len(self.tables[name]))

    def _read_dates(self, name: str) -> Iterator[tuple[str, np.ndarray]]:
        table = self.tables[name]
        for column in table.columns:
            is_named = column == self.named.get(name)
            has_role = (name, column) in self.taken or column in self.keys[name]
            if not is_named and (has_role or not may_hold_times(table, column)):
                continue
            try:
                times = read_moments(table, column, self.rules.date_order, self.rules.decimal)
            except InputError as error:
                if is_named or isinstance(error, AmbiguousDateError) or _mostly_dates(table, column):
                    raise
                continue
            if is_named or (times.dtype.kind == "M" and np.mean(~np.isnan(times)) >= MOSTLY):
                yield column, times

    def _ranked(self, name: str) -> list[str]:
        """The user's choice, and then the fullest, the plainest in name, and the earliest. None is a birthday."""
        candidates = self._candidates[name]

        def rank(column: str) -> tuple[object, ...]:
            times = candidates[column]
            gaps = round(float(np.isnan(times).mean()), 2)
            order = _are_years(times), gaps, not has_time_name(column, alone=True), np.nanmedian(as_numbers(times))
            return column != self.named.get(name), *order

        return sorted(filter(lambda column: self._may_date(name, column), candidates), key=rank)

    def _may_date(self, name: str, column: str) -> bool:
        if column == self.named.get(name) or has_time_name(column, alone=True):
            return True
        if (name != self.labels and _are_years(self._candidates[name][column])) or any(
            word in name_key(column) for word in ("birth", "born")
        ):
            return False
        if "dob" in name_key(column).split("_"):
            return False
        # Where it never changes for one customer, it is that customer's date and not the row's.
        cells = self.tables[name].cells
        recurring = [key for key in self.keys[name] if 2 * cells[key].n_unique() <= len(cells)]
        is_of_a_key = any(cells.n_unique([key, column]) == cells[key].n_unique() for key in recurring)
        return not is_of_a_key or len(self._candidates[name]) == 1

    def _may_be_planned(self, name: str, column: str) -> bool:
        """Whether rows may name this one before it happens, as bookings name a flight."""
        is_subject = self.labels is not None and name in self.keys[self.labels].values()
        return not is_subject and (
            has_time_name(column, alone=True) or (bool(self.keys[name]) and name not in self.named)
        )

    def _gaps(self, name: str, column: str) -> np.ndarray:
        """The time from a row's date to that of each row that names it and has a date of its own."""
        gaps = [np.zeros(0)]
        for child, keys in self.keys.items():
            for key in (key for key, parent in keys.items() if parent == name and child != name):
                for own in self._ranked(child)[:1]:
                    times = self._of_parents(child, key, self._candidates[name][column])
                    gaps.append(as_numbers(self._candidates[child][own]) - as_numbers(times))
        joined = np.concatenate(gaps)
        # A day's rows may have no time of day.
        joined[(joined < 0) & (joined > -86_400 * (self._candidates[name][column].dtype.kind == "M"))] = 0
        return joined[~np.isnan(joined)]

    def _inherited(self, name: str, times: Mapping[str, np.ndarray]) -> tuple[str, np.ndarray] | None:
        """The key that most often leads to the latest date, with the dates."""
        if name in times or name == self.labels:
            return None
        by_key = {
            key: self._of_parents(name, key, times[parent])
            for key, parent in self.keys[name].items()
            if parent in times
        }
        by_key = {key: moments for key, moments in by_key.items() if np.mean(~np.isnan(moments)) >= MOSTLY}
        if not by_key:
            return None
        latest = np.nan_to_num(list(map(as_numbers, by_key.values())), nan=-np.inf).argmax(axis=0)
        key = list(by_key)[np.bincount(latest).argmax()]
        return key, by_key[key]

    def _of_parents(self, name: str, key: str, times: np.ndarray) -> np.ndarray:
        parent = self.keys[name][key]
        return at_rows(times, locate(self.tables[name][key], key_cells(self.tables[parent][self.ids[parent]])))


def at_rows(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The times of these rows. The row −1 has none."""
    return np.append(times, np.array(["nat" if times.dtype.kind == "M" else "nan"], times.dtype))[rows]


def _are_years(times: np.ndarray) -> bool:
    known = times[~np.isnan(times)]
    return times.dtype.kind == "M" and bool((known.astype("datetime64[Y]") == known).all())


def _mostly_dates(table: Table, column: str) -> bool:
    """A stray cell must not leave a table of events undated, since all of it would then be seen."""
    cells = table.head[column].drop_nulls().cast(str)
    return cells.str.contains(r"\d[-/.]\w+[-/.]\d").sum() >= MOSTLY * len(cells)
