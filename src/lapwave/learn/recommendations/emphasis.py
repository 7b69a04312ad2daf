"""How much each item of a history counts: by its rating, and by how recent it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.learn.recommendations.interactions import Interactions, centered_ranks
from lapwave.storage.records import Record

# An item fades while its user takes so many more.
_MEMORIES = (2.0, 10.0, 50.0)
_MOST_KNOTS = 256


@dataclass(frozen=True)
class Rating(Record):
    """A column's values by their `ranks` in training, which are kept at some `knots`. A gap counts as usual."""

    name: Annotated[str, "name"]
    knots: Annotated[np.ndarray, "knots"]
    ranks: Annotated[np.ndarray, "ranks"]

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        values = np.sort(values[~np.isnan(values)]) if np.isfinite(values).any() else np.zeros(1)
        places = np.linspace(0, len(values) - 1, _MOST_KNOTS).astype(int)
        knots, firsts = np.unique(values[places], return_index=True)
        return cls(name, knots, centered_ranks(values)[places[firsts]])

    def of(self, histories: Interactions) -> np.ndarray:
        values = histories.values.get(self.name, np.full(histories.matrix.nnz, np.nan))
        return np.nan_to_num(np.interp(values, self.knots, self.ranks))


@dataclass(frozen=True)
class Emphasis:
    """A weighted sum of signals on each pair: 1, the `ratings`, and exp(−later items / memory) for the `memories`."""

    weights: Sequence[float] = (1.0,)
    ratings: Sequence[Rating] = ()
    memories: Sequence[float] = ()

    @classmethod
    def possible(cls, known: Interactions) -> Self:
        """With all signals that these interactions have, and no weights yet."""
        ratings = [Rating.fit(name, values) for name, values in known.values.items()]
        return cls((), ratings, () if known.times is None else _MEMORIES)

    @property
    def names(self) -> list[str]:
        return [*(repr(rating.name) for rating in self.ratings), *(["how recent they are"] if self.memories else [])]

    def signals(self, histories: Interactions) -> list[sp.csr_array]:
        found = [histories.matrix.data, *(rating.of(histories) for rating in self.ratings)]
        if self.memories:
            later = _later_items(histories)
            found += [np.exp(-later / memory) for memory in self.memories]
        return [histories.with_entries(signal.astype(np.float32)) for signal in found]

    def of(self, histories: Interactions) -> sp.csr_array:
        entries = np.array(self.weights) @ [signal.data for signal in self.signals(histories)]
        return histories.with_entries(entries.astype(np.float32))

    def state(self) -> dict[str, Any]:
        ratings = [rating.state() for rating in self.ratings]
        return {"weights": list(self.weights), "ratings": ratings, "memories": list(self.memories)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return cls(state["weights"], [Rating.from_state(each) for each in state["ratings"]], state["memories"])


def _later_items(histories: Interactions) -> np.ndarray:
    """For each pair, how many of its user's pairs are later. With no times, none is."""
    if histories.times is None:
        return np.zeros(histories.matrix.nnz)
    pairs = pl.DataFrame({"user": histories.matrix.tocoo().row, "time": histories.times})
    return pairs.select(pl.col("time").rank("min", descending=True).over("user")).to_series().to_numpy() - 1.0
