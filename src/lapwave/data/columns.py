"""The way back from a network's inputs to the user's columns and their cells."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.encoders import Numbers, Terms
from lapwave.data.inputs import Encoding, FeatureBlock, Inputs, features_of
from lapwave.data.position import Position

_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Column:
    """A column of the user's, or one word of it, and the `places` of the inputs that it became.

    `describe` puts its cells at some nodes into words. An `is_number` column has a typical value, its mean; any
    other says nothing where its inputs are zero. For a word, `text` holds the places of all its column's words.
    """

    name: str
    places: Sequence[int]
    is_number: bool
    describe: Callable[[np.ndarray], str]
    text: Sequence[int] = ()


def user_columns(inputs: Inputs, x: Any, names: Sequence[str] | None = None) -> list[Column]:
    """The columns behind `inputs.transform(..., x, ...)`. A matrix's go by `names`, or else by their number."""
    features = features_of(x)
    if features.names is not None:  # A store keeps the inputs, and not the cells that they came from.
        is_number = [isinstance(step.encoder, Numbers) for step in inputs.steps for _ in step.names]
        return [Column(name, [j], is_number[j], lambda _: "") for j, name in enumerate(features.names)]
    columns = []
    start = 0
    for step in inputs.steps:
        found = list(_step_columns(step, None if step.block is None else features.blocks[step.block], start, names))
        start += sum(len(column.places) for column in found)
        columns += found
    return columns


def _step_columns(
    step: Encoding, block: FeatureBlock | None, start: int, names: Sequence[str] | None
) -> Iterator[Column]:
    encoder = step.encoder
    if isinstance(encoder, Position):
        end = start + encoder.coordinates.shape[1]
        yield Column("position in the graph", range(start, end), False, lambda _: "")
        yield Column("number of neighbours", [end], True, lambda _: "")
    elif isinstance(encoder, Terms):
        assert isinstance(block, pl.DataFrame) and step.columns
        cells = block[step.columns[0]]
        places = range(start, start + len(encoder.terms))
        if encoder.by_word:
            for j, word in enumerate(encoder.terms):
                yield Column(cells.name, [start + j], False, partial(_word, word, cells), places)
        else:
            yield Column(cells.name, places, False, partial(_cells, cells))
    else:
        assert block is not None
        width = len(encoder.scale)
        is_number = isinstance(encoder, Numbers)
        flagged = encoder.flagged.tolist() if isinstance(encoder, Numbers) else []
        flags = {j: [start + width + flag] for flag, j in enumerate(flagged)}
        # With several matrices, the names are for the one that they fit.
        features = names if names is not None and len(names) == width else range(width)
        for j in range(width):
            if isinstance(block, pl.DataFrame):
                name = (step.columns or block.columns)[j]
                describe = partial(_cells, block[name])
            else:
                name = f"feature {features[j]}"
                describe = partial(_entries, block, j)
            yield Column(name, [start + j, *flags.get(j, ())], is_number, describe)


def _cells(column: pl.Series, nodes: np.ndarray) -> str:
    cells = column.gather(nodes)
    cells = (cells.drop_nans() if cells.dtype.is_float() else cells).drop_nulls()
    if cells.is_empty():
        return "empty"
    if cells.dtype.is_numeric():
        mean = cells.to_numpy().mean(dtype=float)
        return f"{mean:.8g}" if len(nodes) == 1 else f"mean {mean:,.0f}" if abs(mean) >= 1000 else f"mean {mean:.3g}"
    if cells.dtype in (pl.Date, pl.Datetime) and len(nodes) > 1:
        return f"median {str(cells.median())[:10]}"
    commonest = cells.mode().sort()[0]
    text = str(commonest).removesuffix(" 00:00:00") or "empty"
    text = text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 1] + "…"
    return text + _how_many(int((cells == commonest).sum()), nodes)


def _word(word: str, column: pl.Series, nodes: np.ndarray) -> str:
    return f"the word {word!r}" + _how_many(Terms([word], True).transform(column.gather(nodes)).nnz, nodes)


def _entries(matrix: Any, column: int, nodes: np.ndarray) -> str:
    values = matrix[nodes, column] if isinstance(matrix, np.ndarray) else matrix[nodes][:, [column]].toarray()[:, 0]
    if len(nodes) > 1 and np.isin(values, (0, 1)).all():
        return "set" + _how_many(int(values.sum()), nodes)
    return _cells(pl.Series(values), np.arange(len(nodes)))


def _how_many(count: int, nodes: np.ndarray) -> str:
    return "" if count == len(nodes) == 1 else f" in {count:,} of {len(nodes):,}"
