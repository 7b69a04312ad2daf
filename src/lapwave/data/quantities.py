"""Read a column of numbers as a quantity: without codes for missing values, and later as it was in training."""

import math
import shlex
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.profiles import Profile
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.notes import note
from lapwave.tables.cells.affixes import MULTIPLES
from lapwave.tables.cells.numbers import Reading, ask_for_mark, converted, possible_readings, read_numbers
from lapwave.tables.cells.sentinels import sentinel_codes
from lapwave.tables.cells.units import conversion, is_known, relatives
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, either, option

# A unit that is not written is inferred only from a close match, since a mile is 1.6 km and a yard 0.9 m.
_CLOSE = 1.25
_ENOUGH_ROWS = 20


def find_codes(values: pl.Series, as_given: bool = False) -> list[float]:
    """The numbers that stand for a missing value, such as −999."""
    return [] if as_given else sentinel_codes(values.drop_nulls().to_numpy()).tolist()


def learn_profile(values: pl.Series, unit: str, codes: list[float], rules: Rules) -> dict[str, Any]:
    """The state of a column's profile. Where numbers are taken as given, so are those of later tables."""
    return Profile.fit(values.to_numpy(), unit, None if rules.as_given else codes).state()


def without_codes(table: Table, column: str, values: pl.Series, codes: list[float], fate: str) -> pl.Series:
    """The values with nulls for the codes. `fate` says in the note what becomes of such a cell."""
    if not codes or not (is_code := values.is_in(codes).fill_null(False)).any():
        return values
    cells = count(is_code.sum(), "such cell")
    note(
        f"{table.first(column, is_code)}, which looks like a code for a missing value; {fate} ({cells}). "
        f"To take such numbers as they are, train with {option('as_given', True)}."
    )
    return values.set(is_code, None)


def read_values(table: Table, column: str, role: str, rules: Rules) -> tuple[pl.Series, Rules]:
    """The weights of the "edges" or the values of sparse "features", and the rules with their profile."""
    if role in rules.value_profiles:
        return read_as_learnt(table, column, Profile.from_state(rules.value_profiles[role]), rules, role)[0], rules
    reading = read_numbers(table, column, rules.decimal)
    profile = Profile.fit(reading.values.to_numpy(), reading.unit).state()
    return reading.values, replace(rules, value_profiles={**rules.value_profiles, role: profile})


def read_as_learnt(
    table: Table, column: str, profile: Profile, rules: Rules, name: str | None = None
) -> tuple[pl.Series, pl.Series]:
    """The column in the unit that it had in training, and its numbers as written, codes included.

    Where that unit cannot be restored, the user is asked for a factor, under `name` or the column's own.
    """
    key = name_key(name or column)
    scale = rules.scales.get(key)
    reading = _by_likelier_mark(table, column, profile, rules.decimals.get(key), rules.decimal)
    reading = _with_letters_as_learnt(reading, profile)
    codes = _later_codes(reading, profile, is_as_learnt=scale is None and reading.unit == profile.unit)
    values = without_codes(table, column, reading.values, codes, "treated as a gap")
    place = f"{table.file}: column {column!r}"
    is_suspect = bool(reading.unit) != bool(profile.unit)
    if reading.unit and profile.unit and reading.unit != profile.unit:
        if found := conversion(reading.unit, profile.unit):
            values = converted(values, *found)
            note(f"{place} was converted from {reading.unit} to {profile.unit}, as in training.")
        elif scale is None and is_known(reading.unit) and is_known(profile.unit):
            raise InputError(
                f"{place} is in {reading.unit}, but was in {profile.unit} in training. "
                f"Convert it, or give the factor with {_scale(name or column, 'FACTOR')}."
            )
    if scale is not None:
        return converted(values, scale), reading.values
    if (factor := _implied_factor(values.to_numpy(), reading, profile)) is None:
        raise _ask_for_factor(table, column, values, profile, name or column, "as a share or as a percentage")
    if factor != 1:
        values = converted(values, factor)
        note(f"{place} was multiplied by {factor:g}, which gives it the unit that it had in training.")
    if profile.is_far_from(values.to_numpy(), is_suspect):
        raise _ask_for_factor(table, column, values, profile, name or column, "in another unit")
    return values, reading.values


def _by_likelier_mark(table: Table, column: str, profile: Profile, learnt: str | None, given: str | None) -> Reading:
    """`learnt` is the column's decimal mark in training. Only without one is the `given` mark meant for this table."""
    readings = possible_readings(table[column])
    if len(readings) == 1:
        return readings[0]
    point, comma = readings
    if given and not learnt:
        return point if given == "." else comma
    factor, offset = conversion(point.unit, profile.unit or "") or (1, 0)
    differs = (point.values != comma.values).fill_null(False)
    likelier = profile.choose([reading.values.filter(differs).to_numpy() * factor + offset for reading in readings])
    if not learnt:
        return read_numbers(table, column, None) if likelier is None else readings[likelier]
    usual, other = readings if learnt == "." else readings[::-1]
    if likelier is not None and readings[likelier] is usual:
        return usual
    if likelier is not None and profile.is_far_from(usual.values.to_numpy() * factor + offset, True):
        return other
    # The sizes leave it open, so the learnt mark holds, unless it takes this kind of file's own mark for thousands.
    is_other_kind = table.separator in ((";",) if learnt == "." else (",", None))
    if is_other_kind and (usual.values.abs() > other.values.abs()).any():
        raise ask_for_mark(table, column, point, comma)
    return usual


def _with_letters_as_learnt(reading: Reading, profile: Profile) -> Reading:
    """A few cells such as `293K` cannot show whether their letter is a unit or a multiple, but training can."""
    if profile.unit is None:
        return reading
    if not reading.unit and MULTIPLES.get(profile.unit) == reading.multiple:
        return Reading(converted(reading.values, 1 / reading.multiple), reading.mark, profile.unit)
    if reading.unit in MULTIPLES and not conversion(reading.unit, profile.unit):
        multiplied = converted(reading.values, MULTIPLES[reading.unit])
        if profile.choose([reading.values.to_numpy(), multiplied.to_numpy()]) != 0:
            return Reading(multiplied, reading.mark)
    return reading


def _later_codes(reading: Reading, profile: Profile, is_as_learnt: bool) -> list[float]:
    """The codes of training, and new ones. A run that recorded none took them for numbers, and must go on so."""
    if profile.extremes is None:
        return []
    if not is_as_learnt:
        found = find_codes(reading.values)
        return [*found, *(code for code in profile.codes if code < 0)]
    least, most = profile.extremes
    values = reading.values.filter(~reading.values.is_between(least, most)).drop_nulls()
    if values.is_in(list(profile.codes)).all():
        return list(profile.codes)
    # The range of training stands in for the other values, of which a few rows show too little.
    found = find_codes(pl.Series(np.concatenate([values.to_numpy(), np.linspace(least, most, 50)])))
    return [*profile.codes, *(code for code in found if not least <= code <= most)]


def _implied_factor(values: np.ndarray, reading: Reading, profile: Profile) -> float | None:
    """What a unit that only one of the tables writes implies. None if it leaves two answers."""
    is_recorded = profile.unit is not None
    if not is_recorded and reading.multiple != 1:
        # Such a run may have taken the K of every cell for a unit.
        return 1 if profile.choose([values, values / reading.multiple]) == 0 else 1 / reading.multiple
    if bool(reading.unit) == bool(profile.unit) or not np.nan_to_num(values).any():
        return 1
    if not is_recorded and not profile.is_far_from(values, True):
        return 1
    if "%" in (reading.unit, profile.unit):
        factors = [1, 0.01 if reading.unit else 100]
        likelier = profile.choose([values * factor for factor in factors])
        return None if likelier is None else factors[likelier]
    if np.count_nonzero(np.nan_to_num(values)) >= _ENOUGH_ROWS and profile.is_far_from(values, True):
        for _, size in relatives(reading.unit or profile.unit or ""):
            factor = size if reading.unit else 1 / size
            if math.isclose(factor, _power_of_ten(factor)) and 1 / _CLOSE < profile.ratio(values) * factor < _CLOSE:
                return _power_of_ten(factor)
    return 1


def _scale(name: str, factor: str) -> str:
    return either(f"--scale {shlex.quote(name)}={factor}", f'`scale={{"{name}": {factor}}}`')


def _power_of_ten(number: float) -> float:
    return 10.0 ** round(math.log10(number))


def _ask_for_factor(
    table: Table, column: str, values: pl.Series, profile: Profile, name: str, doubt: str
) -> InputError:
    ratio = profile.ratio(values.to_numpy())
    example = table.first(column, (values != 0).fill_null(False))
    usual = f"{profile.typical:,.4g} {profile.unit or ''}".strip()
    guess = _power_of_ten(1 / ratio)
    times = f"{float(f'{max(ratio, 1 / ratio):.2g}'):,g} times {'larger' if ratio > 1 else 'smaller'}"
    return InputError(
        f"{example}, and its numbers are typically {times} than in training, where they lay near {usual}. "
        f"It may be written {doubt}. Give the factor that restores it, such as {_scale(name, f'{guess:g}')}, "
        f"or {_scale(name, '1')} if the numbers are right."
    )
