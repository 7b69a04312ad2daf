"""Find a column that gives the target away: one that was filled in after the answer was known, or copied from it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.data.encoders import Terms, is_prose
from lapwave.data.frames import holds_ids
from lapwave.data.inputs import FeatureBlock, as_blocks, features_of
from lapwave.data.splits import Split
from lapwave.data.targets import Target

# Shares of the variance that one column must explain. The first is about 95% accuracy on two even classes.
_OF_ALL_CLASSES = 0.8
_OF_ONE_OUTPUT = 0.95
# With fewer cases than this that differ from the rest, one of many columns would match by chance.
_FEWEST = 10
_CELLS = 50_000_000
_MOST_NAMED = 5


def find_leaks(x: Any, truth: np.ndarray, split: Split, target: Target, unit: str = "node") -> list[str]:
    """A warning for each column of `x` that alone nearly determines the target, or one of its classes or labels.

    `x` is as the user gave it to `fit`, before any encoding, and `truth` is `target.encode(labels)`. Each training
    and validation node is predicted from the others that are nearest in that one column; no test node is read.

    >>> from lapwave.data.targets import Classes
    >>> truth = np.arange(60) % 2
    >>> x = pl.DataFrame({"age": np.arange(60), "left on": [None, "1 May"] * 30})
    >>> find_leaks(x, truth, Split(np.arange(40), np.arange(40, 60), np.arange(0)), Classes.fit(truth))[0][:70]
    "Whether column 'left on' is empty nearly determines the target, so it "
    """
    if not (blocks := [block for block in as_blocks(x) if block.shape[1]]):
        return []
    most = int(np.clip(_CELLS // (sum(block.shape[1] for block in blocks) * target.width), 5000, 50_000))
    rng = np.random.default_rng(0)
    train = rng.permutation(split.train)[:most]
    validation = rng.permutation(split.validation)[: most // 2]
    nodes = np.concatenate([train, validation])
    judge = _Judge(truth[nodes], len(train), target, unit)
    found = []
    for block in blocks:
        for name, values in _columns(block, nodes, judge, features_of(x).names):
            if what := judge.determined_by(values):
                by_gaps = judge.determined_by(np.isnan(values)) == what
                found.append((f"Whether column {name} is empty" if by_gaps else f"Column {name} alone", what))
    found.sort(key=lambda leak: leak[1] != "the target")
    warnings = [
        f"{subject} nearly determines {what}, so it may be a leak. If it would not be known when a prediction is "
        "needed, the scores are too good: leave it out and train again."
        for subject, what in found[:_MOST_NAMED]
    ]
    if len(found) > _MOST_NAMED:
        warnings.append(f"{len(found):,} columns in all look like leaks.")
    return warnings


class _Judge:
    """Holds the targets of `trained` training nodes and then of validation nodes, centred, a column an output."""

    def __init__(self, truth: np.ndarray, trained: int, target: Target, unit: str) -> None:
        self.target = target
        self.trained = trained
        self.unit = unit
        y = target.as_predictions(truth).astype(float)
        known = ~np.isnan(truth.reshape(len(truth), -1))
        self.known = known.astype(float)
        differing = np.count_nonzero((y != np.median(y, axis=0)) & known, axis=0)
        self.y = (y - target.prior(truth)) / target.units * known
        self.variations = self._by_part(self.y**2)
        self.judged = differing >= _FEWEST

    def _by_part(self, rows: np.ndarray) -> np.ndarray:
        return np.stack([rows[: self.trained].sum(axis=0), rows[self.trained :].sum(axis=0)])

    def determined_by(self, values: np.ndarray) -> str | None:
        """What a column of numbers and NaN explains, in the training nodes and in the validation nodes alike."""
        order = np.argsort(values, kind="stable")
        ranked = values[order]
        starts = np.searchsorted(ranked, ranked, "left")
        stops = np.searchsorted(ranked, ranked, "right")
        # A node is predicted by the others of its value or, if there are none, by those just below and above it.
        reach = np.where(stops - starts == 1, 1 + len(values) // 2000, 0)
        starts = np.maximum(starts - reach, 0)
        stops = np.minimum(stops + reach, len(values))

        def sum_of_others(rows: np.ndarray) -> np.ndarray:
            sums = np.vstack([np.zeros_like(rows[:1]), rows.cumsum(axis=0)])
            return sums[stops] - sums[starts] - rows

        y = self.y[order]
        known = self.known[order]
        errors = np.empty_like(y)
        errors[order] = known * (y - sum_of_others(y) / np.maximum(sum_of_others(known), 1)) ** 2
        left = self._by_part(errors)

        needed = _OF_ONE_OUTPUT if self.target.kind == "quantity" else _OF_ALL_CLASSES
        if self.judged.any() and (left.sum(axis=1) < (1 - needed) * self.variations.sum(axis=1)).all():
            return "the target"
        if (alone := self.judged & (left < (1 - _OF_ONE_OUTPUT) * self.variations).all(axis=0)).any():
            name = repr(str(self.target.state()["names"][alone.argmax()]))
            is_quantity = self.target.kind == "quantity"
            return f"the target {name}" if is_quantity else f"which {self.unit}s have the label {name}"
        return None

    def possible(self, x: sp.csc_array) -> np.ndarray:
        """The columns worth a look. A leak's zeros must agree on the target, and one product shows if they do."""
        filled = (x != 0).T.astype(float)
        zeros = np.maximum(self.known.sum(axis=0) - filled @ self.known, 1)
        total = self.variations.sum(axis=0)
        left = total - filled @ self.y**2 - (filled @ self.y) ** 2 / zeros
        return np.flatnonzero((left < (1 - _OF_ALL_CLASSES) * total).any(axis=1))


def _columns(
    block: FeatureBlock, nodes: np.ndarray, judge: _Judge, names: list[str] | None
) -> Iterator[tuple[str, np.ndarray]]:
    """The name of each column that could be a leak, and its cells at `nodes` as numbers, with NaN for a gap."""
    if isinstance(block, pl.DataFrame):
        ids = [cells.name for cells in block if holds_ids(cells)]  # They are no input.
        for cells in block.drop(pl.selectors.by_name(ids))[nodes]:
            if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
                yield repr(cells.name), _codes(cells.alias("").cast(pl.String), judge)
            elif not cells.dtype.is_nested():
                yield repr(cells.name), cells.alias("").to_physical().cast(pl.Float64, strict=False).to_numpy()
        return
    x = sp.csc_array(block[nodes])
    for column in judge.possible(x):
        name = repr(names[column]) if names else f"{column} of the feature matrix (counting from 0)"
        yield name, x[:, [column]].toarray()[:, 0]


def _codes(cells: pl.Series, judge: _Judge) -> np.ndarray:
    """A number for each category, and one for all that occur once. Prose counts as its most telling word."""
    if is_prose(cells) and (words := Terms.fit(cells)).terms:
        used = (words.transform(cells) != 0).astype(float)
        trained = used[: judge.trained]
        telling = np.square(trained.T @ judge.y[: judge.trained]).sum(axis=1) / np.maximum(trained.sum(axis=0), 1)
        codes = sp.csr_array(used * telling).max(axis=1).toarray()
    else:
        codes = np.where(cells.is_duplicated(), cells.rank("dense").to_numpy(), 0)
    return np.where(cells.is_null(), np.nan, codes)
