"""Find what dates the rows of each table: a column of its own, or the row that it belongs to."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from lapwave import scratch
from lapwave.data.rules import Rules
from lapwave.data.times import as_numbers
from lapwave.errors import InputError
from lapwave.io.database.keys import is_like_an_id, key_cells
from lapwave.notes import note
from lapwave.tables.cells.dates import AmbiguousDateError
from lapwave.tables.cells.numbers import without_gaps
from lapwave.tables.cells.times import has_time_name, may_hold_times, may_hold_unix_times, read_moments
from lapwave.tables.frames import MOSTLY
from lapwave.tables.ids import locate_loosely
from lapwave.tables.table import Table, name_key

_DAY = 86_400
_YEAR = 365.25 * _DAY
# A date that nearly all of a row's events follow by so long is a birthday.
_CHILDHOOD = 10 * _YEAR
# A date that more than this share of a row's events precede was written after them.
_PRECEDING = 0.1
# A row that is named by so many later ones has a history, as a customer has, and its date may just be its start.
HISTORY = 2
# A wait is long if it is over a month, and over this share of the time that a table spans.
_LONG_WAIT = 0.1
# A column with fewer dates than this tells of something that befell some rows, such as a return.
_FILLED = 0.5


@dataclass
class DateFinder:
    """`named` has the user's choices by table, and `taken` the table and name of each column with another role.

    The table `home` has the target. The user has said that the `unchanging` tables have no time.
    """

    tables: Mapping[str, Table]
    ids: Mapping[str, str]
    keys: Mapping[str, Mapping[str, str]]
    labels: str | None
    home: str | None
    named: Mapping[str, str]
    unchanging: Collection[str]
    taken: Collection[tuple[str, str]]
    rules: Rules
    _candidates: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    _rows: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    _guessed: set[tuple[str, str]] = field(default_factory=set)  # Unix times under a name that does not say so

    def find(self) -> tuple[dict[str, str], dict[str, list[str]]]:
        """By table, the column or key that dates it, and the columns that give away what came later."""
        self._candidates = {name: dict(self._read_dates(name)) for name in self.tables}
        self._drop_unlikely_guesses()
        dated_by: dict[str, str] = {}
        rewritten: dict[str, list[str]] = {}
        for name in self.tables:
            for column in self._ranked(name):
                gaps = self._gaps(name, column)
                if column != self.named.get(name) and len(gaps) and np.quantile(gaps, 0.05) > _CHILDHOOD:
                    continue
                if len(gaps) and np.mean(gaps < 0) > _PRECEDING and not self._may_be_planned(name, column):
                    rewritten.setdefault(name, []).append(column)
                elif self._is_full_enough(name, column) and name not in self.unchanging:
                    dated_by.setdefault(name, column)
        for name, columns in rewritten.items():
            columns[:] = [column for column in columns if column != self.named.get(name)]
            for column in columns:
                note(
                    f"Left out {column!r} of {name!r}: it is later than rows that name it, so it would give them away."
                )
        times = {name: self._candidates[name][column] for name, column in dated_by.items()}
        undated = [name for name in self.tables if name not in (*dated_by, *self.unchanging, self.labels)]
        parents = {parent for name in undated for parent in self.keys[name].values()}
        times = {name: times[name] for name in parents & set(times) if not self._is_start(name, dated_by[name])}
        # Each round dates the tables that are one key further from an event.
        while inherited := {name: found for name in undated if (found := self._inherited(name, times))}:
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
            if not is_named and has_role:
                continue
            filled = _filled(table, column)
            if not is_named and not may_hold_times(filled, column):
                if column == self.ids.get(name) or is_like_an_id(column) or not may_hold_unix_times(filled[column]):
                    continue
                self._guessed.add((name, column))
            try:
                times = read_moments(table, column, self.rules.date_order, self.rules.decimal)
            except InputError as error:
                if is_named or isinstance(error, AmbiguousDateError) or _mostly_dates(filled, column):
                    raise
                continue
            if is_named or times.dtype.kind == "M":
                yield column, scratch.kept(times)

    def _drop_unlikely_guesses(self) -> None:
        """Numbers that pass for Unix times must come within a year of the other dates, if there are any."""
        spans = {
            (name, column): (np.nanmin(seconds := as_numbers(times)), np.nanmax(seconds))
            for name, candidates in self._candidates.items()
            for column, times in candidates.items()
            if self._guessed and times.dtype.kind == "M" and self._may_date(name, column)
        }
        if sure := [span for place, span in spans.items() if place not in self._guessed]:
            for (name, column), (first, last) in spans.items():
                if last < np.min(sure) - _YEAR or first > np.max(sure) + _YEAR:
                    del self._candidates[name][column]

    def _share_filled(self, name: str, column: str) -> float:
        return float(np.mean(~np.isnan(self._candidates[name][column])))

    def _is_full_enough(self, name: str, column: str) -> bool:
        """Events with no date are in no history, but a customer must not be lost for an empty cell."""
        share = self._share_filled(name, column)
        if column == self.named.get(name) or share >= MOSTLY:
            return True
        return share >= _FILLED and not self._is_start(name, column)

    def _is_start(self, name: str, column: str) -> bool:
        """Whether the date begins a row's history, as a signup does, so that it does not date what names the row."""
        return any(sum(signs) >= 2 for signs in self._signs_of_a_start(name, self._candidates[name][column]))

    def _signs_of_a_start(self, name: str, times: np.ndarray) -> Iterator[tuple[bool, bool, bool]]:
        """For each key of dated rows to this table, three signs that `times` are not those of events.

        The later rows are many; they come long after; and they are the cases, or the table names nothing.
        """
        day = _DAY * (times.dtype.kind == "M")
        known = as_numbers(times[~np.isnan(times)])
        long_wait = max(31 * day, _LONG_WAIT * np.ptp(known)) if len(known) else np.inf
        for child, gaps in self._gaps_by_key(name, times):
            are_many = np.count_nonzero(gaps > day) >= HISTORY * len(times)
            are_late = len(gaps) > 0 and np.median(gaps) > long_wait
            yield bool(are_many), bool(are_late), child == self.home or not self.keys[name]

    def _ranked(self, name: str) -> list[str]:
        """The user's choice, and then the fullest, the plainest in name, and the earliest. None is a birthday."""
        candidates = self._candidates[name]

        def rank(column: str) -> tuple[object, ...]:
            times = candidates[column]
            gaps = round(float(np.isnan(times).mean()), 2)
            doubts = _are_years(times), gaps > 1 - MOSTLY, (name, column) in self._guessed
            order = gaps, not has_time_name(column, alone=True), np.nanmedian(as_numbers(times))
            return column != self.named.get(name), *doubts, *order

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
        others = (other for other in self._candidates[name] if other != column)
        return not is_of_a_key or all(self._share_filled(name, other) < MOSTLY for other in others)

    def _may_be_planned(self, name: str, column: str) -> bool:
        """Whether rows may name this one before it happens, as bookings name a flight."""
        is_subject = self.labels is not None and name in self.keys[self.labels].values()
        if is_subject or self._share_filled(name, column) < MOSTLY:
            return False
        return has_time_name(column, alone=True) or (bool(self.keys[name]) and name not in self.named)

    def _gaps(self, name: str, column: str) -> np.ndarray:
        """The time from a row's date to that of each row that names it and has a date of its own."""
        by_key = self._gaps_by_key(name, self._candidates[name][column])
        return np.concatenate([np.zeros(0), *(gaps for _, gaps in by_key)])

    def _gaps_by_key(self, name: str, times: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        for child, keys in self.keys.items():
            for key in (key for key, parent in keys.items() if parent == name and child != name):
                for own in self._ranked(child)[:1]:
                    if own != self.named.get(child) and self._share_filled(child, own) < _FILLED:
                        continue
                    theirs = at_rows(times, self._parent_rows(child, key))
                    gaps = as_numbers(self._candidates[child][own]) - as_numbers(theirs)
                    # A day's rows may have no time of day.
                    gaps[(gaps < 0) & (gaps > -_DAY * (times.dtype.kind == "M"))] = 0
                    yield child, gaps[~np.isnan(gaps)]

    def _inherited(self, name: str, times: Mapping[str, np.ndarray]) -> tuple[str, np.ndarray] | None:
        """The key that most often leads to the latest of these events, with the dates."""
        if name in times:
            return None
        by_key = {
            key: at_rows(times[parent], rows)
            for key, parent in self.keys[name].items()
            if parent in times and np.mean((rows := self._parent_rows(name, key)) >= 0) >= MOSTLY
        }
        if not by_key:
            return None
        latest = np.nan_to_num(list(map(as_numbers, by_key.values())), nan=-np.inf).argmax(axis=0)
        key = list(by_key)[np.bincount(latest).argmax()]
        # Customers with long histories did not all begin when the employee who serves them was hired.
        is_shared = HISTORY * len(np.unique(self._parent_rows(name, key))) <= len(by_key[key])
        if is_shared and any(many and late for many, late, _ in self._signs_of_a_start(name, by_key[key])):
            return None
        return key, by_key[key]

    def _parent_rows(self, name: str, key: str) -> np.ndarray:
        if (name, key) not in self._rows:
            parent = self.keys[name][key]
            ids = key_cells(self.tables[parent][self.ids[parent]])
            self._rows[name, key] = scratch.kept(locate_loosely(self.tables[name][key], ids))
        return self._rows[name, key]


def at_rows(times: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The times of these rows. The row −1 has none."""
    return np.append(times, np.array(["nat" if times.dtype.kind == "M" else "nan"], times.dtype))[rows]


def _filled(table: Table, column: str) -> Table:
    """The column alone, with no gap among its first cells."""
    alone = replace(table, cells=table[column].to_frame())
    has_gaps = without_gaps(alone.head[column]).has_nulls()
    return alone.filter(without_gaps(table[column]).is_not_null()) if has_gaps else alone


def _are_years(times: np.ndarray) -> bool:
    known = times[~np.isnan(times)]
    return times.dtype.kind == "M" and bool((known.astype("datetime64[Y]") == known).all())


def _mostly_dates(table: Table, column: str) -> bool:
    """A stray cell must not leave a table of events undated, since all of it would then be seen."""
    cells = table.head[column].drop_nulls().cast(str)
    return cells.str.contains(r"\d[-/.]\w+[-/.]\d").sum() >= MOSTLY * len(cells)
