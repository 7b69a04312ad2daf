"""Turn numbers, categories and text into inputs of a similar size.

An encoder is fitted once and never changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Self

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.storage.records import Record
from lapwave.tables.cells.sentinels import sentinel_codes

_MAX_TERMS = 2000
# Chinese and Japanese have no spaces, so each character counts as a word.
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\w--\p{Han}--\p{Hiragana}--\p{Katakana}]+"


@dataclass(frozen=True)
class Numbers(Record):
    """z = asinh((x − center) / scale), with the column's median and its median non-zero distance from that.

    The result does not depend on the unit, a long tail becomes a logarithm, and a column of mostly zeros
    stays one. A gap becomes the median, and each column that had gaps in training gets a 0/1 flag for them.
    A code that cannot be real, such as −999, is a gap, unless the numbers are taken `as_given`.

    >>> x = np.array([[1.0], [2.0], [np.nan], [3.0]])
    >>> Numbers.fit(x).transform(x).astype(float).round(2).tolist()
    [[-0.88, 0.0], [0.0, 0.0], [0.0, 1.0], [0.88, 0.0]]
    """

    center: Annotated[np.ndarray, "center"]
    scale: Annotated[np.ndarray, "scale"]
    flagged: Annotated[np.ndarray, "flagged"]
    codes: Annotated[Sequence[Sequence[float]], "codes"] = field(default_factory=list)  # each a column and a code

    @classmethod
    def fit(cls, x: np.ndarray, as_given: bool = False) -> Self:
        center = np.zeros(x.shape[1])
        scale = np.ones(x.shape[1])
        flagged = []
        codes = []
        for j, column in enumerate(x.T):
            values = column[np.isfinite(column)].astype(np.float64)
            for code in [] if as_given else sentinel_codes(values).tolist():
                codes.append([j, code])
                values = values[values != code]
            if len(values) < len(column):
                flagged.append(j)
            center[j] = np.median(values) if values.size else 0
            distances = abs(values[values != center[j]] - center[j])
            scale[j] = np.median(distances) if distances.size else 1
        return cls(center, scale, np.array(flagged, np.int64), codes)

    @classmethod
    def joined(cls, columns: Sequence[Self]) -> Self:
        """The encoder of several columns, from those that were fitted to one each."""
        center, scale = (np.concatenate([getattr(one, name) for one in columns]) for name in ("center", "scale"))
        codes = [[j, code] for j, one in enumerate(columns) for _, code in one.codes]
        return cls(center, scale, np.flatnonzero([len(one.flagged) for one in columns]), codes)

    def transform(self, x: np.ndarray) -> np.ndarray:
        z = np.arcsinh((x - self.center) / self.scale)
        is_gap = ~np.isfinite(z)
        for column, code in self.codes:
            is_gap[:, int(column)] |= x[:, int(column)] == code
        z[is_gap] = 0
        return np.hstack([z, is_gap[:, self.flagged]], dtype=np.float32)


@dataclass(frozen=True)
class SparseNumbers(Record):
    """As `Numbers`, centred on zero. A value that is not finite becomes zero."""

    scale: Annotated[np.ndarray, "scale"]

    @classmethod
    def fit(cls, x: sp.csr_array) -> Self:
        used = np.isfinite(x.data) & (x.data != 0)
        entries = pl.DataFrame({"column": x.indices[used], "size": abs(x.data[used].astype(np.float64))})
        columns, sizes = entries.group_by("column").median()
        scale = np.ones(x.shape[1])
        scale[columns.to_numpy()] = sizes.to_numpy()
        return cls(scale)

    def transform(self, x: sp.csr_array) -> sp.csr_array:
        z = np.nan_to_num(np.arcsinh(x.data / self.scale[x.indices]), posinf=0, neginf=0)
        return sp.csr_array((z, x.indices, x.indptr), shape=x.shape)


@dataclass(frozen=True)
class Terms(Record):
    """A column for each category that occurs twice or, in prose, for each word that does.

    Letter case is ignored. A gap, or a term that training did not see, gives zeros. Rows have length 1.
    """

    terms: Annotated[list[str], "terms"]
    by_word: Annotated[bool, "by_word"]

    @classmethod
    def fit(cls, cells: pl.Series, by_word: bool | None = None) -> Self:
        by_word = is_prose(cells) if by_word is None else by_word
        counts = _occurrences(cells, by_word).group_by("term").len().filter(pl.col("len") > 1)
        commonest = counts.sort("len", "term", descending=[True, False]).head(_MAX_TERMS)
        return cls(commonest["term"].sort().to_list(), by_word)

    def transform(self, cells: pl.Series) -> sp.csr_array:
        index = pl.DataFrame({"term": self.terms}, {"term": pl.String}).with_row_index("column")
        found = _occurrences(cells, self.by_word).join(index, on="term")
        rows = found["row"].to_numpy()
        columns = found["column"].to_numpy()
        values = np.bincount(rows)[rows] ** -0.5
        return sp.csr_array((values, (rows, columns)), shape=(len(cells), len(self.terms)))

    def unknown(self, cells: pl.Series) -> list[str]:
        """The categories or words in `cells` that have no column."""
        return sorted(set(_occurrences(cells, self.by_word)["term"].unique()) - set(self.terms))


def is_prose(cells: pl.Series) -> bool:
    """Whether a column of text is better described by its words than by its whole values."""
    distinct = folded(cells).drop_nulls().unique()
    several_words = distinct.str.contains(r"[\s,;|]|[\p{Han}\p{Hiragana}\p{Katakana}]{2}")
    return 5 * len(distinct) > cells.count() and len(distinct) > 20 and 2 * several_words.sum() > len(distinct)


def folded(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.normalize("NFKC").str.to_lowercase().str.strip_chars(" .")


def _occurrences(cells: pl.Series, by_word: bool) -> pl.DataFrame:
    frame = folded(cells).to_frame("term").with_row_index("row")
    if by_word:
        frame = frame.with_columns(pl.col("term").str.extract_all(_WORD).list.unique()).explode("term")
    return frame.drop_nulls()
