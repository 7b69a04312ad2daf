"""Check the `y` that an estimator is given, and choose the kind of target."""

from dataclasses import dataclass, field
from itertools import compress
from numbers import Real
from typing import Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from lapwave.data.target_type import FEW_CLASSES, is_signed_scale, is_too_fine
from lapwave.data.targets import Classes, LabelSets, Quantities, Quantity, Target
from lapwave.errors import InputError
from lapwave.tables.cells.sentinels import sentinel_codes
from lapwave.tables.table import name_key
from lapwave.wording import either, listing

_MOST_OUTPUTS = 5000
_LARGEST = 1e100  # Sums of squares must not overflow.


class NoLabelsError(InputError):
    """Training cannot do without labels, and prediction can."""


@dataclass(frozen=True)
class Labels:
    """The user's `values`, a row for each case, and a mask of those that are `known`.

    `unit` is "node" or "graph", for messages. `names` are those of the columns, if a case has several targets.
    """

    values: np.ndarray
    known: np.ndarray
    kind: str
    unit: str
    names: list[Any]
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of_classes(cls, y: Any, count: int, unit: str = "node") -> Self:
        """One class for each case, or a row of 0 and 1 with a column for each label.

        None, NaN, "" and the number −1 are unknown. Where the only other label is 1, −1 is a class.
        """
        values = _as_array(y, count, unit)
        if values.ndim == 2:
            values = _as_numbers(values, "Several labels are given as columns of 0 and 1")
            if not (np.isin(values, (0, 1)) | np.isnan(values)).all():
                raise InputError("y has several columns, so each must be a label: 0, 1, or NaN for unknown.")
            return cls(values, ~np.isnan(values).all(axis=1), LabelSets.kind, unit, _column_names(y, values))
        if values.dtype.kind in "biuf":
            known = ~np.isnan(values) & (values != -1)
            is_minus_one = values == -1
        else:
            cells = values.tolist()
            known = np.array([cell is not None and _is_label(cell) for cell in cells], bool)
            is_minus_one = np.zeros(len(cells), bool)
            if 1 in values[known].tolist():
                is_minus_one = np.array([isinstance(cell, Real) and cell == -1 for cell in cells], bool)
            if len({isinstance(label, str) for label in values[known].tolist()}) > 1:
                raise InputError("The labels mix text and numbers. Use one or the other.")
        if set(values[known].tolist()) == {1}:
            known |= is_minus_one
        return cls(values, known, Classes.kind, unit, [])

    @classmethod
    def of_quantity(cls, y: Any, count: int, unit: str = "node", as_given: bool = False) -> Self:
        """A number for each case, or a row of them.

        None and NaN are unknown, as are codes such as −999 unless taken `as_given`.
        """
        values = _as_numbers(_as_array(y, count, unit), "A quantity is a number, or NaN for unknown")
        names = _column_names(y, values)
        rows = values.reshape(count, -1)
        if (is_huge := abs(rows) > _LARGEST).any():
            raise InputError(
                f"The target of {unit} {is_huge.any(axis=1).argmax()} is infinite or nearly so ({rows[is_huge][0]:g}). "
                "If that stands for unknown, leave it empty or NaN."
            )
        warnings = []
        for place, column in enumerate(rows.T):
            subject = f"The target {names[place]!r}" if names else "The target"
            for code in () if as_given else sentinel_codes(column):
                is_code = column == code
                column[is_code] = np.nan
                warnings.append(
                    f"{subject} holds {code:g}, which looks like a code for a missing value; "
                    f"such {unit}s count as unlabelled ({is_code.sum():,})."
                )
        return cls(values, ~np.isnan(rows).all(axis=1), Quantity.kind, unit, names, warnings)

    def __post_init__(self) -> None:
        if not self.known.any():
            raise NoLabelsError(f"No {self.unit} has a label. Fill in the target wherever it is known.")

    @property
    def strata(self) -> np.ndarray:
        """The groups that a split keeps in proportion: the classes, or else a single one."""
        return self.values if self.kind == Classes.kind else np.zeros(len(self.values))

    def encoded_by(self, target: Target) -> tuple[np.ndarray, np.ndarray]:
        """The labelled cases, and their truth as a fitted `target` encodes it. A class that is new to it is −1."""
        cases = np.flatnonzero(self.known)
        values = self.values[cases]
        if self.kind != target.kind:
            raise InputError(f"The model predicts {target.kind}, but y holds {self.kind}. Give it as in training.")
        if isinstance(target, LabelSets):
            return cases, self._columns_for(target, values)
        if isinstance(target, Quantity):
            return cases, self._quantities_for(target, values)
        truth = target.encode(values)
        if isinstance(target, Classes):
            places = {name: place for place, name in enumerate(_folded(target.names))}
            truth[truth < 0] = [places.get(name, -1) for name in _folded(values[truth < 0].tolist())]
        return cases, truth

    def _quantities_for(self, target: Quantity, values: np.ndarray) -> np.ndarray:
        """Columns go by their names where both sides have names, and otherwise by their places."""
        if isinstance(target, Quantities) and self.names and {type(self.names[0]), type(target.names[0])} == {str}:
            columns = dict(zip(map(name_key, self.names), values.T, strict=True))
            if absent := [name for name in target.names if name_key(name) not in columns]:
                raise InputError(f"y lacks the column {listing(absent)}. Give it, with gaps where it is unknown.")
            return np.column_stack([columns[name_key(name)] for name in target.names])
        if (width := len(self.names) or 1) != target.width:
            raise InputError(f"The model predicts {target.width:,} for each {self.unit}, but y gives {width:,}.")
        return target.encode(values)

    def _columns_for(self, target: LabelSets, values: np.ndarray) -> np.ndarray:
        """Columns go by their names where both sides have names, and otherwise by their places."""
        if isinstance(self.names[0], str) and isinstance(target.names[0], str):
            exact = dict(zip(self.names, values.T, strict=True))
            folded = dict(zip(_folded(self.names), values.T, strict=True))
            # Lists give no column to a label that no case has.
            alike = [folded.get(name, np.zeros(len(values))) for name in _folded(target.names)]
            kept = [exact.get(name, column) for name, column in zip(target.names, alike, strict=True)]
            return np.column_stack(kept).astype(np.float32)
        if len(self.names) == target.width:
            return values.astype(np.float32)
        if len(self.names) != target.width + len(target.left_out):
            raise InputError(f"y has {len(self.names):,} columns, but the model has {target.width:,} labels.")
        return target.encode(values)

    def absent_from(self, cases: np.ndarray) -> list[Any]:
        """The classes or labels that occur, but in none of these cases."""
        if self.kind == LabelSets.kind:
            is_set = self.values == 1
            return list(compress(self.names, is_set.any(axis=0) & ~is_set[cases].any(axis=0)))
        if self.kind == Classes.kind:
            return sorted(set(self.values[self.known].tolist()) - set(self.values[cases].tolist()))
        return []

    def target(self, cases: np.ndarray) -> Target:
        """The target that the labels of these cases imply."""
        values = self.values[cases]
        target: Target
        if self.kind == Quantity.kind:
            target = Quantities.fit(values, self.names) if self.names else Quantity.fit(values)
        else:
            target = Classes.fit(values) if self.kind == Classes.kind else LabelSets.fit(values, self.names)
        if isinstance(target, Classes):
            _check_classes(target.names, values, self.unit)
        if target.width > _MOST_OUTPUTS:
            what = "columns" if self.kind == Quantity.kind else self.kind
            raise InputError(f"The target has {target.width:,} {what}; the limit is {_MOST_OUTPUTS:,}. Group them.")
        return target


def _column_names(y: Any, values: np.ndarray) -> list[Any]:
    if values.ndim == 1:
        return []
    return [str(name) for name in y.columns] if hasattr(y, "columns") else list(range(values.shape[1]))


def _folded(names: list[Any]) -> list[str]:
    """What spellings of a class have in common. As in tables, single letters keep their case."""
    return [name.casefold() if len(name) > 1 else name for name in map(str, names)]


def _as_array(y: Any, count: int, unit: str) -> np.ndarray:
    if isinstance(y, torch.Tensor):
        y = y.numpy(force=True)
    values = y.toarray() if sp.issparse(y) else np.asarray(y, None if hasattr(y, "shape") else object)
    if values.ndim not in (1, 2) or len(values) != count or not values.size:
        raise InputError(f"y has shape {values.shape}, but needs a row for each of the {count:,} {unit}s.")
    return values[:, 0] if values.shape[1:] == (1,) else values


def _as_numbers(values: np.ndarray, rule: str) -> np.ndarray:
    try:
        if values.dtype == object:
            # pandas marks a gap with a value of its own.
            values = np.where(
                np.frompyfunc(lambda cell: isinstance(cell, str | Real | np.bool_), 1, 1)(values), values, np.nan
            )
        return values.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{rule}, but y holds something else ({error}).") from None


def _is_label(value: Any) -> bool:
    # NumPy turns a NaN among text into "nan".
    return isinstance(value, str | Real | np.bool_) and value == value and value not in ("", "nan", -1)


def _check_classes(classes: list[Any], labels: np.ndarray, unit: str) -> None:
    names = [str(label).removesuffix(".0") for label in classes]
    examples = ", ".join(map(repr, names[:3]))
    if len(classes) < 2:
        raise InputError(
            f"The {unit}s to learn from all have the label {examples}. Label several {unit}s of each class: "
            "some are held back for validation and for the test."
        )
    numbers = labels.astype(float) if not isinstance(classes[0], str) else _numbers_among(labels)
    # Whoever wants classes of numbers that could be learnt as such gives them as text, as the command does.
    is_quantity = len(numbers) > 0.9 * len(labels) and (
        is_too_fine(numbers) or (not isinstance(classes[0], str) and is_signed_scale(numbers))
    )
    if is_quantity or len(classes) > max(FEW_CLASSES, len(labels) / 2):
        kind, way_out = (
            ("a quantity", "Predict it with " + either("--target-type quantity", f"`{unit.title()}Regressor`"))
            if is_quantity
            else ("a name or an id", "Choose another target")
        )
        raise InputError(
            f"The target has {len(classes):,} distinct values, such as {examples}, so it looks like {kind}. "
            f"{way_out}, or group the values into a few classes."
        )


def _numbers_among(text: np.ndarray) -> np.ndarray:
    cells = pl.Series(text.tolist(), dtype=pl.String).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False).drop_nulls().drop_nans().to_numpy()
