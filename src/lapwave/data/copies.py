"""Find cases that stand in the data more than once, under different ids.

A copy in training gives its test case's label away, and the cases to be predicted have no such copy.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from lapwave.data.features import Features
from lapwave.data.splits import Split
from lapwave.deferred import connected_components
from lapwave.graph import GraphBatch

# Equal rows are copies if, were the columns independent, the table would hold fewer such rows than this. Rows that
# are only alike have many ways to be so, and must be rarer.
_EQUAL_BY_CHANCE = 0.05
_ALIKE_BY_CHANCE = 1e-3
# Rows that are alike agree in this share of their inputs that are not zero. Customers of one town share fewer.
_AGREEING = 0.75
# A column hardly ever repeats if it has this many distinct values for each row.
_NEARLY_UNIQUE = 0.95
# A row that more cases have is a common value, such as a form's defaults, and no entity.
_COMMON_SHARE = 0.02
_FEWEST_COMMON = 10
# The zeros of a column that is fuller than this say something; a missing rare word does not.
_FULL = 0.1
_CELLS_AT_ONCE = 2_000_000
# Each column that copies may differ in costs a sort of the rows.
_MOST_VARIED = 50


def find_copies(x: Features, cases: np.ndarray, *, exactly: bool = False) -> np.ndarray:
    """For each row of the float32 inputs `x`, the first of the `cases` of which it is a copy, or else itself.

    Rows are copies if they agree where they are too distinctive to do so by chance. Unless the table is large or they
    must agree `exactly`, they may differ in columns that hardly ever repeat, such as a time stamp, and in one more,
    such as a visit's number.

    >>> people = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    >>> find_copies(np.vstack([people, people[:2]]), np.arange(302))[-3:].tolist()
    [299, 0, 1]
    """
    step = max(_CELLS_AT_ONCE * x.shape[0] // max(x.size, 1), 1)
    sample = _bits(x[cases[:: 1 + len(cases) // step]])
    salts = _salts(x.shape[1])
    hashes = np.concatenate([_bits(x[part]) @ salts for part in np.split(cases, range(step, len(cases), step))])
    frequencies = _Frequencies(sample, salts)

    pairs = []
    for left_out, chance in _ways_to_agree(frequencies, may_differ=not exactly and sample.shape[0] == len(cases)):
        keys = hashes - sample[:, left_out] @ salts[left_out] if len(left_out) else hashes
        _, firsts, groups, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        repeated = np.flatnonzero(sizes > 1)
        is_copied = np.zeros(len(sizes), bool)
        for part in np.split(repeated, range(step, len(repeated), step)):
            is_copied[part] = len(cases) * frequencies.chance(_bits(x[cases[firsts[part]]]), left_out) < chance
        rows = np.flatnonzero(is_copied[groups])
        pairs.append([rows, firsts[groups[rows]]])

    ends = np.hstack(pairs)
    groups = connected_components(sp.coo_array((np.ones(ends.shape[1]), ends), shape=(len(cases),) * 2))[1]
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    is_common = sizes[groups] > max(_COMMON_SHARE * len(cases), _FEWEST_COMMON)
    originals = np.arange(x.shape[0])
    originals[cases] = np.where(is_common, cases, cases[firsts[groups]])
    return originals


def find_graph_copies(graphs: GraphBatch, x: Features, cases: np.ndarray) -> np.ndarray:
    """`find_copies` for whole graphs, in any order of their nodes.

    A graph's row counts its nodes by what lies within two hops of each (Weisfeiler and Leman 1968). So a small or
    regular graph, all of whose parts are common, is not distinctive.
    """
    links = sp.csr_array(graphs.to_scipy() != 0).astype(np.uint64)
    colours = _bits(x) @ _salts(x.shape[1])
    for salt in _salts(2):
        colours = (colours ^ (colours >> np.uint64(32))) * salt
        colours += links @ (colours ^ (colours >> np.uint64(29)))
    columns = np.unique(colours, return_inverse=True)[1]
    rows = np.repeat(np.arange(graphs.num_graphs), graphs.sizes.numpy(force=True))
    shape = graphs.num_graphs, columns.max(initial=0) + 1
    return find_copies(
        sp.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape), cases, exactly=True
    )


def without_copies(originals: np.ndarray, split: Split) -> Split:
    """Only the first case of each set of copies."""
    cases = np.concatenate(split)
    firsts = cases[np.unique(originals[cases], return_index=True)[1]]
    return Split(*(np.intersect1d(part, firsts) for part in split))


def describe_copies(originals: np.ndarray, split: Split, unit: str = "node") -> list[str]:
    """A warning if cases are copies: that they were kept together or, in a given split, that they were not."""
    seen = originals[np.concatenate([split.train, split.validation])]
    if leaked := np.isin(originals[split.test], seen).sum():
        return [
            f"{leaked:,} of the {len(split.test):,} test {unit}s have a copy, under another id, among the {unit}s to "
            f"learn from, so the score is too good for {unit}s that have none. Put copies in one part of the split."
        ]
    if copies := np.count_nonzero(originals != np.arange(len(originals))):
        if copies == 1:
            return [f"One labelled {unit} is a copy of another. The two are in the same part of the split."]
        return [f"{copies:,} labelled {unit}s are copies of others. Each is in the same part of the split as those."]
    return []


def _salts(count: int) -> np.ndarray:
    """Odd multipliers, with which a sum of whole numbers is a hash."""
    return np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64) | np.uint64(1)


def _bits(rows: Features) -> sp.csr_array:
    """Whole numbers, of which sums are exact."""
    rows = sp.csr_array(rows, dtype=np.float32, copy=True)
    rows.eliminate_zeros()
    return sp.csr_array((rows.data.view(np.uint32).astype(np.uint64), rows.indices, rows.indptr), shape=rows.shape)


class _Frequencies:
    """How often each column of a sample of rows holds each value."""

    def __init__(self, sample: sp.csr_array, salts: np.ndarray) -> None:
        self.rows, width = sample.shape
        self.salts = salts
        self.values, firsts, self.counts = np.unique(self._values(sample), return_index=True, return_counts=True)
        self.distinct = np.bincount(sample.indices[firsts], minlength=width)
        self.filled = np.bincount(sample.indices, minlength=width) / self.rows

    def chance(self, rows: sp.csr_array, left_out: np.ndarray) -> np.ndarray:
        """That another row agrees with each of these outside the columns `left_out`; 1 if those are too many."""
        is_kept = ~np.isin(np.arange(rows.shape[1]), left_out)
        values = self._values(rows)
        places = np.searchsorted(self.values, values)
        # A value that the sample lacks is as rare as one that it has once.
        counts = np.where(np.append(self.values, 0)[places] == values, np.append(self.counts, 1)[places], 1)
        of_zero = np.log(np.maximum(1 - self.filled, 1 / self.rows)) * (self.filled > _FULL) * is_kept

        def row_sums(cells: np.ndarray) -> np.ndarray:
            return sp.csr_array((cells, rows.indices, rows.indptr), shape=rows.shape) @ is_kept.astype(float)

        logarithm = of_zero.sum() + row_sums(np.log(counts / self.rows) - of_zero[rows.indices])
        agrees = row_sums(np.ones(rows.nnz)) >= _AGREEING * np.diff(rows.indptr)
        return np.where(agrees, np.exp(logarithm), 1.0)

    def _values(self, rows: sp.csr_array) -> np.ndarray:
        return rows.data * self.salts[rows.indices]


def _ways_to_agree(frequencies: _Frequencies, may_differ: bool) -> Iterator[tuple[np.ndarray, float]]:
    """The columns in which copies may differ, and how rare the rest of their row must be."""
    unique = np.flatnonzero(frequencies.distinct > _NEARLY_UNIQUE * frequencies.rows)
    yield unique[:0], _EQUAL_BY_CHANCE
    full = np.setdiff1d(np.flatnonzero(frequencies.filled > _FULL), unique)
    if not may_differ or len(unique) > len(full):
        return
    if len(unique):
        yield unique, _ALIKE_BY_CHANCE
    if len(full) <= _MOST_VARIED:
        for column in full:
            yield np.append(unique, column), _ALIKE_BY_CHANCE
