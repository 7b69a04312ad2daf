"""The labels that are inputs to other cases, and what a model remembers of them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import polars as pl

from lapwave.data.targets import Classes, Quantities, Quantity, Target
from lapwave.learn.tables.database import CASES, Database
from lapwave.learn.tables.encoding import Field
from lapwave.storage.records import Record
from lapwave.tables.ids import locate

# Each class or label is an input along each path.
_MOST_COLUMNS = 48
_LAGS = 32


@dataclass(frozen=True)
class Known:
    """For each label, the rows that it is about by the cases' keys, its time, and its `truth`."""

    rows: Mapping[str, np.ndarray]
    times: np.ndarray | None
    truth: np.ndarray

    @classmethod
    def of(cls, database: Database, cases: np.ndarray, truth: np.ndarray) -> Self:
        """`truth` has a row for each of these `cases`."""
        rows = {key.column: link.rows[cases] for key, link in database.keys_of(CASES).items()}
        return cls(rows, database.moments[cases] if database.is_dated else None, truth)

    @classmethod
    def none(cls, database: Database, target: Target) -> Self:
        is_wide = target.kind == "labels" or isinstance(target, Quantities)
        return cls.of(database, np.zeros(0, np.int64), np.zeros((0, target.width) if is_wide else 0))

    def take(self, chosen: np.ndarray) -> Self:
        rows = {column: each[chosen] for column, each in self.rows.items()}
        return replace(
            self, rows=rows, times=None if self.times is None else self.times[chosen], truth=self.truth[chosen]
        )

    def updated(self, newer: "Known") -> "Known":
        """With `newer` labels, which replace those on the same rows at the same time."""
        rows = {column: np.concatenate([each, newer.rows[column]]) for column, each in self.rows.items()}
        times = None if self.times is None or newer.times is None else np.concatenate([self.times, newer.times])
        places = np.column_stack([*rows.values(), *([] if times is None else [times])])
        codes = np.unique(places, axis=0, return_inverse=True)[1]
        is_kept = ~np.isin(codes, codes[len(self.truth) :])
        is_kept[len(self.truth) :] = True
        return Known(rows, times, np.concatenate([self.truth, newer.truth])).take(is_kept)

    def fields(self, target: Target) -> list[Field]:
        """A quantity on the scale of a network's outputs, or a flag for each of the commonest classes or labels."""
        if isinstance(target, Quantities):
            columns = ((self.truth - target.center) / target.scale).T[:_MOST_COLUMNS]
            return [
                Field("target", str(name), "number", each) for name, each in zip(target.names, columns, strict=False)
            ]
        if isinstance(target, Quantity):
            scaled = (self.truth - target.center) / target.scale
            return [Field("target", "", "number", scaled), Field("target", "< 0", "flag", self.truth < 0)]
        names = target.state()["names"]
        values = target.as_predictions(self.truth) if isinstance(target, Classes) else self.truth
        order = np.argsort(target.shares, kind="stable")[::-1] if isinstance(target, Classes) else range(len(names))
        # Of two classes, one says all.
        first = int(isinstance(target, Classes) and len(names) == 2)
        return [Field("target", f"= {names[j]}", "flag", values[:, j]) for j in order[first:_MOST_COLUMNS]]


@dataclass(frozen=True)
class Memory(Record):
    """Labels by the ids of their rows, as UTF-8 JSON. With `fingerprints`, one lasts while its row is unchanged."""

    ids: Annotated[np.ndarray, "ids"]
    times: Annotated[np.ndarray | None, "times"]
    truth: Annotated[np.ndarray, "truth"]
    fingerprints: Annotated[np.ndarray | None, "fingerprints"]

    @classmethod
    def of(cls, database: Database, known: Known, fingerprints: np.ndarray | None) -> Self:
        ids = {
            key.column: database.ids(link.parent).extend_constant(None, 1)[known.rows[key.column]].to_list()
            for key, link in database.keys_of(CASES).items()
        }
        return cls(np.frombuffer(json.dumps(ids).encode(), np.uint8), known.times, known.truth, fingerprints)

    def recall(self, database: Database, fingerprints: np.ndarray | None) -> Known:
        """The labels whose rows the `database` has. `fingerprints` are those of its cases."""
        ids = json.loads(self.ids.tobytes())
        rows = {
            key.column: locate(pl.Series(ids[key.column], dtype=pl.String), database.ids(link.parent))
            for key, link in database.keys_of(CASES).items()
        }
        is_kept = np.all([each >= 0 for each in rows.values()], axis=0)
        if self.fingerprints is not None and fingerprints is not None:
            (found,) = rows.values()
            is_kept &= np.isclose(fingerprints[found], self.fingerprints, rtol=1e-4, atol=1e-4)
        return Known(rows, self.times, self.truth).take(is_kept)


@dataclass(frozen=True)
class Staleness(Record):
    """Cases that are predicted in one go lack each other's labels, so the latest labels that they see are old.

    A case up to the time `until` is given one of those ages, the `lags`, so that it stands where they stand.
    """

    lags: Annotated[np.ndarray, "lags"]
    until: Annotated[float, "until"]

    @classmethod
    def of(cls, known: np.ndarray, moments: np.ndarray) -> Self:
        """From the times of the `known` labels, and of all cases."""
        until = float(known.max() if len(known) else moments.max())
        ages = moments[moments > until] - until
        lags = np.quantile(ages, (np.arange(_LAGS) + 0.5) / _LAGS, method="lower") if len(ages) else np.zeros(1)
        return cls(lags, until)

    def cutoffs(self, moments: np.ndarray) -> np.ndarray:
        """The time from which on each case sees no label. It depends on nothing but the case's own time."""
        lags = self.lags[scattered(moments.view(np.int64), len(self.lags))]
        return np.where(moments <= self.until, np.minimum(np.nextafter(moments - lags, np.inf), moments), moments)


def scattered(numbers: np.ndarray, bins: int) -> np.ndarray:
    """A bin for each whole number, which looks random (Fibonacci hashing, in two rounds)."""
    mixed = numbers.astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(32)) % np.uint64(bins)).astype(np.int64)
