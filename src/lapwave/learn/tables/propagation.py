"""Exact means along a path, for cases without a date: one sparse product for each hop (Yang et al. 2023)."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.sparse as sp

from lapwave import scratch
from lapwave.learn.tables.database import CASES, Database, Key
from lapwave.learn.tables.encoding import EncodedRows, Field
from lapwave.learn.tables.known import Known, scattered
from lapwave.learn.tables.paths import Path, Step, end_of
from lapwave.learn.tables.walking import COUNT

_FOLDS = 10


class Propagator:
    """A case whose own label is `known` is shown only the labels of other folds, which keep any `groups` whole.

    Leaving out its own label alone would give it away: among cases with the same neighbours, those with a lower mean
    would be the ones that have the class.
    """

    def __init__(
        self,
        database: Database,
        encoded: Mapping[str, EncodedRows],
        known: Known,
        labels: Sequence[Field],
        groups: np.ndarray | None,
    ) -> None:
        self.database = database
        self.encoded = encoded
        self.labels = labels
        self._operators: dict[Step, sp.csr_array] = {}
        cases = _codes([database.links[Key(CASES, column)].rows for column in known.rows])
        labelled = _codes(list(known.rows.values()))
        self._label_folds = scattered(labelled, _FOLDS)
        self._case_folds = np.where(np.isin(cases, labelled), scattered(cases, _FOLDS), -1)
        if groups is not None:
            order = np.argsort(cases)
            places = order[np.searchsorted(cases[order], labelled).clip(max=len(cases) - 1)]
            folds = scattered(np.unique(groups, return_inverse=True)[1], _FOLDS)
            self._label_folds = folds[places]
            self._case_folds = np.where(self._case_folds < 0, -1, folds)

    def means(self, path: Path) -> Iterator[Field]:
        """The mean of each column at the end of a random walk along the path. A gap counts as the median."""
        encoded = self.encoded[end_of(path, self.database)]
        if fields := [*encoded.fields, *encoded.components]:
            hops = self._hops(path)
            (reached,) = _along(hops, np.ones((hops[-1].shape[1], 1), np.float32)).T
            for run in scratch.runs(len(fields), _longest(hops)):
                values = np.column_stack([each.values for each in fields[run]]).astype(np.float32)
                yield from _divided(fields[run], _along(hops, np.nan_to_num(values)).T.copy(), reached)

    def label_means(self, path: Path) -> Iterator[Field]:
        """The chance that such a walk ends at a known label, and the mean of those labels."""
        hops = self._hops(path)
        is_shown = self._case_folds[:, None] != np.arange(_FOLDS)

        def shown_sums(values: np.ndarray) -> np.ndarray:
            by_fold = np.zeros((len(values), _FOLDS, values.shape[1]), np.float32)
            by_fold[np.arange(len(values)), self._label_folds] = np.nan_to_num(values)
            sums = _along(hops, by_fold.reshape(len(values), _FOLDS * values.shape[1]))
            return np.einsum("cf,cfj->jc", is_shown, sums.reshape(len(sums), _FOLDS, -1))

        (reached,) = shown_sums(np.ones((len(self._label_folds), 1)))
        yield Field(COUNT, "share", "number", np.sqrt(reached * _FOLDS / is_shown.sum(axis=1)))
        for run in scratch.runs(len(self.labels), _FOLDS * _longest(hops)):
            if labels := self.labels[run]:
                yield from _divided(labels, shown_sums(np.column_stack([each.values for each in labels])), reached)

    def _hops(self, path: Path) -> list[sp.csr_array]:
        hops: list[sp.csr_array] = []
        for step in path:
            operator = self._operator(step)
            # A step up adds no entries, and joined to the step before it spares an array with a row for each edge.
            if hops and not step.is_down:
                hops[-1] = hops[-1] @ operator
            else:
                hops.append(operator)
        return hops

    def _operator(self, step: Step) -> sp.csr_array:
        if step not in self._operators:
            link = self.database.links[step.key]
            is_linked = link.rows >= 0
            if step.where:
                is_linked &= self.encoded[step.table].flag(*step.where)
            children = np.flatnonzero(is_linked)
            parents = link.rows[children]
            shape = len(link.rows), self.database.kinds[link.parent].size
            weights = 1 / np.bincount(parents)[parents] if step.is_down else np.ones(len(children))
            up = sp.csr_array((weights.astype(np.float32), (children, parents)), shape)
            self._operators[step] = scratch.kept(up.T.tocsr() if step.is_down else up)
        return self._operators[step]


def _along(hops: Sequence[sp.csr_array], values: np.ndarray) -> np.ndarray:
    for operator in reversed(hops):
        values = operator @ values
    return values


def _longest(hops: Sequence[sp.csr_array]) -> int:
    return max(size for operator in hops for size in operator.shape)


def _divided(fields: Sequence[Field], totals: np.ndarray, reached: np.ndarray) -> Iterator[Field]:
    for field, total in zip(fields, totals, strict=True):
        with np.errstate(invalid="ignore"):
            mean = total / reached
        yield field._replace(detail=f"{field.detail} mean".strip(), values=mean)


def _codes(rows: Sequence[np.ndarray]) -> np.ndarray:
    """One number for the rows that a case or a label is about."""
    codes = np.zeros(len(rows[0]), np.int64)
    for each in rows:
        codes = codes * (2**31 - 1) + each
    return codes
