"""What users have taken, and what is known of each user, item and pair."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp

from lapwave.deferred import rankdata

# An item's mean rating counts as if this many more users had given it the usual one.
_PRIOR_RATINGS = 10


@dataclass(frozen=True)
class Interactions:
    """The `(users, items)` `matrix` R, which holds a 1 for each pair.

    Attributes:
        values, times: for each entry of the matrix, its numbers by name, such as a rating, and when it was last seen.
        activity: `(items, memories)`, how often each item was taken lately.
        user_features, item_features: rows of length 1.
        is_offered: whether each item may be suggested. By default all may.
    """

    matrix: sp.csr_array
    values: Mapping[str, np.ndarray] = field(default_factory=dict)
    times: np.ndarray | None = None
    activity: np.ndarray | None = None
    user_features: sp.csr_array | None = None
    item_features: sp.csr_array | None = None
    is_offered: np.ndarray | None = None

    @cached_property
    def sizes(self) -> np.ndarray:
        """The length of each user's history."""
        return np.diff(self.matrix.indptr)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of users of each item."""
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])

    @cached_property
    def shares(self) -> np.ndarray:
        """Each item's share of the pairs or, if they are dated, of the recent ones."""
        taken = self.counts if self.activity is None else self.activity[:, 1]
        return taken / max(taken.sum(), 1)

    @cached_property
    def traits(self) -> np.ndarray:
        """`(items, traits)`: log popularity, log recent activity, the first squared, and mean ratings."""
        amounts = [self.counts + 1.0, *([] if self.activity is None else self.activity.T + 0.3)]
        columns = [np.log(amount / amount.mean()) for amount in amounts]
        columns.append(columns[0] ** 2 / 3)
        for values in self.values.values():
            totals = np.bincount(self.matrix.indices, centered_ranks(values), len(self.counts))
            columns.append(4 * totals / (self.counts + _PRIOR_RATINGS))
        return np.column_stack(columns).astype(np.float32)

    def with_entries(self, entries: np.ndarray) -> sp.csr_array:
        """The matrix with other numbers in place of its ones."""
        return sp.csr_array((entries, self.matrix.indices, self.matrix.indptr), self.matrix.shape)

    def of_users(self, users: np.ndarray) -> Self:
        places = self.with_entries(np.arange(self.matrix.nnz))[users].data
        return replace(
            self,
            matrix=self.matrix[users],
            values={name: values[places] for name, values in self.values.items()},
            times=None if self.times is None else self.times[places],
            user_features=None if self.user_features is None else self.user_features[users],
        )


def centered_ranks(values: np.ndarray) -> np.ndarray:
    """From −½ for the lowest to ½ for the highest, and 0 for a gap. So stars and counts of plays are read alike.

    >>> centered_ranks(np.array([1.0, 900.0, np.nan, 1.0, 5.0])).tolist()
    [-0.25, 0.375, 0.0, -0.25, 0.125]
    """
    ranks = rankdata(values, nan_policy="omit")
    return np.nan_to_num((ranks - 0.5) / max(np.count_nonzero(~np.isnan(values)), 1) - 0.5)
