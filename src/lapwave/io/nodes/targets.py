"""Read the target columns of a table of nodes or of graphs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import polars as pl

from lapwave.data.profiles import Profile
from lapwave.data.quantities import find_codes, learn_profile, read_as_learnt, without_codes
from lapwave.data.rules import Rules
from lapwave.data.target_type import is_quantity
from lapwave.errors import InputError, check_choice
from lapwave.io.nodes.label_sets import as_flags, holds_lists, list_items, read_flags, read_lists
from lapwave.notes import collecting, note
from lapwave.tables.cells.numbers import parse_flags, parse_numbers, parse_truths, read_numbers, without_gaps
from lapwave.tables.frames import MOSTLY
from lapwave.tables.ids import id_keys
from lapwave.tables.table import Table, name_key
from lapwave.wording import count, listing, option

TargetType = Literal["classes", "labels", "quantity"]

_CLASS_WORDS = ["none", "nil", "missing"]


def read_target(
    table: Table, columns: Sequence[str], kind: str | None, rules: Rules, unit: str = "node"
) -> tuple[pl.Series | pl.DataFrame, str, Rules]:
    """Each row's class, quantities, or flag for each label, and which of these it is: `kind`, if that is given.

    The rules keep a quantity's profile, since a later table's labels are inputs. `unit` is what a row stands for.
    """
    check_choice("target_type", kind, [None, *get_args(TargetType)])
    column = columns[0]
    if len(columns) > 1:
        return _read_several(table, columns, kind, rules, unit)
    if (learnt := rules.target_profiles.get(name_key(column))) and kind in (None, "quantity"):
        values, written = read_as_learnt(table, column, Profile.from_state(learnt), rules)
        _check_strays(table, column, written, unit)
        return values, "quantity", rules
    if table[column].dtype.is_nested() and kind not in (None, "labels"):
        raise InputError(
            f"{table.file}: column {column!r} holds lists. Leave out {option('target_type')}, or choose labels."
        )
    kind = kind or _find_type(table, column, rules)
    if kind == "labels":
        return _read_label_sets(table, column), kind, rules
    if kind == "quantity":
        values, rules = _read_quantity(table, column, rules, unit)
        return values, kind, rules
    return read_labels(table, column, rules, unit), kind, rules


def _read_several(
    table: Table, columns: Sequence[str], kind: str | None, rules: Rules, unit: str
) -> tuple[pl.DataFrame, str, Rules]:
    """They are quantities if one of them is, and any columns of yes and no are then 1 and 0."""
    if kind == "classes":
        raise InputError(f"With {option('target_type', kind)}, name one target column, not {listing(columns)}.")
    others = [column for column in columns if not _holds_flags(table[column])]
    with collecting():  # Its advice is for a single column.
        kind = kind or (
            "quantity" if any(_find_type(table, each, rules) == "quantity" for each in others) else "labels"
        )
    if kind == "labels":
        note(f"Read the target as {count(len(columns), 'label')}, of which a {unit} can have several.")
        return read_flags(table, columns), kind, rules
    values = []
    for column in columns:
        if column in others:
            cells, _, rules = read_target(table, [column], kind, rules, unit)
        else:
            cells = parse_flags(table[column])
        values.append(pl.Series(column, cells, pl.Float64))
    if others:
        note(f"Read the target as {len(columns):,} quantities. A {unit} may lack some of them.")
    if flags := [column for column in columns if column not in others and table[column].count()]:
        note(f"For {listing(flags)}, the quantity is the probability of yes.")
    return pl.DataFrame(values), kind, rules


def _holds_flags(cells: pl.Series) -> bool:
    return parse_flags(cells).count() == without_gaps(cells).count()


def _find_type(table: Table, column: str, rules: Rules) -> str:
    cells = table[column]
    if holds_lists(cells):
        advice = "" if cells.dtype.is_nested() else f" {_change('classes')}"
        note(f"Read the target {column!r} as lists of labels.{advice}")
        return "labels"
    # Classes such as 1.234 need no decimal mark, so none is asked for yet.
    numbers = parse_numbers(table, column, rules.decimal or ".").drop_nulls()
    are_codes = cells.cast(pl.String).str.contains(r"^0\d+$").any()
    if (distinct := numbers.n_unique()) < 3 or are_codes or len(numbers) < MOSTLY * without_gaps(cells).count():
        if cells.cast(pl.String).str.contains("[;|]").any():
            note(f"Read each whole cell of the target {column!r} as a class. {_change('labels')}")
        return "classes"
    if is_quantity((real := numbers.filter(~numbers.is_in(find_codes(numbers, rules.as_given)))).to_numpy()):
        distinct = real.n_unique()
        note(f"Read the target {column!r} as a quantity, with {distinct:,} distinct values. {_change('classes')}")
        return "quantity"
    note(f"Read the {distinct:,} distinct numbers in the target {column!r} as classes. {_change('quantity')}")
    return "classes"


def _change(kind: str) -> str:
    return f"To change that, pass {option('target_type', kind)}."


def _read_quantity(table: Table, column: str, rules: Rules, unit: str) -> tuple[pl.Series, Rules]:
    reading = read_numbers(table, column, rules.decimal)
    _check_strays(table, column, reading.values, unit)
    if reading.unit:
        note(f"The target {column!r} is predicted in {reading.unit}.")
    codes = find_codes(reading.values, rules.as_given)
    values = without_codes(table, column, reading.values, codes, f"such {unit}s count as unlabelled")
    if values.count():
        profile = learn_profile(values, reading.unit, codes, rules)
        rules = replace(rules, target_profiles={**rules.target_profiles, name_key(column): profile})
    return values, rules


def _check_strays(table: Table, column: str, numbers: pl.Series, unit: str) -> None:
    is_filled = without_gaps(table[column]).is_not_null()
    if (strays := numbers.is_null() & is_filled).any():
        fault = f"{table.first(column, strays)}, which is not a number"
        if numbers.count() < MOSTLY * int(is_filled.sum()):
            raise InputError(f"{fault}. Correct such cells, or pass {option('target_type', 'classes')}.")
        note(f"{fault}; such {unit}s count as unlabelled ({count(int(strays.sum()), unit)}).")


def _read_label_sets(table: Table, column: str) -> pl.DataFrame:
    if _holds_flags(table[column]):
        return read_flags(table, [column])
    lists = read_lists(table, column)
    return as_flags(lists, _one_spelling(list_items(lists), column), table.file)


def read_labels(table: Table, column: str, rules: Rules, unit: str = "node") -> pl.Series:
    """The class of each row as text, or null where it has none."""
    labels = id_keys(table[column])
    filled = without_gaps(labels)
    is_gap = filled.is_null() & labels.is_not_null()
    is_doubtful = labels.eq_missing("-1") & (filled.drop_nulls().n_unique() > 2)
    numbers = filled.cast(pl.Float64, strict=False)
    if numbers.fill_null(parse_truths(filled)).count() == filled.count():
        # A class may be coded 99 or −1, as "other" often is, but none is coded −999.
        is_gap |= numbers.is_in([code for code in find_codes(numbers, rules.as_given) if code < -1]).fill_null(False)
    else:
        # Among words, "none" may be a class; so may NA beside EU, and a minus beside a plus.
        are_codes = (filled.str.to_uppercase() == filled).all()
        is_doubtful = is_gap & (labels.str.to_lowercase().is_in(_CLASS_WORDS) | labels.is_in(["NA", "-"]) & are_codes)
    if (is_gap := is_gap & ~is_doubtful).any():
        note(f"{table.first(column, is_gap)}; such {unit}s count as unlabelled ({count(int(is_gap.sum()), unit)}).")
    if is_doubtful.any():
        first = table.first(column, is_doubtful)
        note(f"{first}, which counts as a class. Leave the cell empty if the label is unknown.")
    return _one_spelling(labels.set(is_gap, None), column)


def _one_spelling(labels: pl.Series, column: str) -> pl.Series:
    """Merge classes that differ only in letter case, under the commonest spelling. `A` and `a` stay apart."""
    usual: dict[str, str] = {}
    merged = {}
    counts = labels.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
    for label in counts["label"]:
        if len(label) > 1 and usual.setdefault(label.casefold(), label) != label:
            merged[label] = usual[label.casefold()]
    if merged:
        note(f"In {column!r}, read {listing(list(merged))} as {listing(list(merged.values()))}.")
    return labels.replace(merged) if merged else labels
