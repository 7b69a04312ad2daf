"""The fitted preprocessing that turns a user's features into a network's input."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from lapwave.data.encoders import Numbers, SparseNumbers, Terms
from lapwave.data.features import Features, join_blocks
from lapwave.data.position import Position
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.mapped import shared
from lapwave.sparse import SparseMatrix
from lapwave.tables.frames import as_polars, check_frame
from lapwave.wording import option

Block: TypeAlias = Features | pl.DataFrame
Encoder = Numbers | SparseNumbers | Terms | Position

# The keys are part of the saved run's format.
_ENCODERS: dict[str, type[Encoder]] = {
    "numbers": Numbers,
    "sparse_numbers": SparseNumbers,
    "terms": Terms,
    "position": Position,
}


@dataclass(frozen=True)
class Step:
    """An encoder and what it reads: a block of `x` (None for the graph) and, in a frame, some columns."""

    encoder: Encoder
    block: int | None = None
    columns: list[str] | None = None

    @property
    def names(self) -> list[str]:
        """What each input stands for that this step makes of the features."""
        encoder = self.encoder
        assert not isinstance(encoder, Position)
        if isinstance(encoder, Terms):
            return [f"{column}: {term}" for column in self.columns or () for term in encoder.terms]
        columns = self.columns or [f"feature {j}" for j in range(len(encoder.scale))]
        return [*columns, *(f"{columns[j]} is empty" for j in getattr(encoder, "flagged", ()))]


@dataclass(frozen=True)
class Inputs:
    """The steps that encode `blocks` blocks of features, and the rules for the graph.

    Edge weights are divided by `weight_unit`, their median in training. Otherwise their unit would decide
    how much a node's own features count, since layers add self-loops of weight 1.
    """

    steps: list[Step]
    blocks: int
    directed: bool
    weight_unit: float

    @classmethod
    def fit(cls, g: Graph, x: Any, ids: Sequence[str]) -> Self:
        blocks = checked_blocks(x, g.num_nodes)
        if isinstance(x, Encoded):
            unit = x.inputs.weight_unit if g is x.graph else _weight_unit(g)
            return cls(x.inputs.steps, x.inputs.blocks, g.directed, unit)
        steps, unit = [step for index, block in enumerate(blocks) for step in fit_block(index, block)], _weight_unit(g)
        return cls(steps or [Step(Position.fit(g.to_scipy(), ids))], len(blocks), g.directed, unit)

    @property
    def from_graph(self) -> bool:
        return isinstance(self.steps[0].encoder, Position)

    def transform(
        self, g: Graph, x: Any, ids: Sequence[str], device: torch.device
    ) -> tuple[Graph, torch.Tensor | SparseMatrix]:
        """The graph and the float32 features that the network sees."""
        blocks = checked_blocks(x, g.num_nodes)
        if isinstance(x, Encoded):
            x.check_encoded_by(self)
        elif len(blocks) != self.blocks:
            raise InputError(
                f"The model was fitted on {describe_blocks(self.blocks)}, but got {describe_blocks(len(blocks))}."
            )
        if self.directed and not g.directed:
            raise InputError("The model was fitted on a directed graph. Build this one with `directed=True`.")
        g = g if self.directed else g.to_undirected()
        if isinstance(x, Encoded) and g is x.graph and self.weight_unit == x.inputs.weight_unit:
            g = x.scaled_graph
        elif self.weight_unit != 1 or g.requires_grad:
            g = g.with_weights(g.edges()[2].detach() / self.weight_unit)
        if isinstance(x, Encoded):
            values = shared(x.values) if isinstance(x.values, np.ndarray) else x.values
            return g.to(device), values if device.type == "cpu" else values.to(device)
        position = self.steps[0].encoder
        if isinstance(position, Position):
            joined = join_blocks([position.transform(g.to_scipy(), ids)])
        else:
            joined = self.encode(blocks)
        features = torch.from_numpy(joined) if isinstance(joined, np.ndarray) else SparseMatrix.from_matrix(joined)
        return g.to(device), features.to(device)

    def encode(self, blocks: Sequence[Block]) -> Features:
        """The float32 inputs of any rows of the features."""
        return join_blocks([_apply(step, blocks) for step in self.steps])

    def unknown_categories(self, x: Any) -> dict[str, list[str]]:
        """By column, the categories in `x` that give no input, because training saw them once or never."""
        blocks, found = as_blocks(x), {}
        for step in self.steps:
            if isinstance(step.encoder, Terms) and not step.encoder.by_word and step.columns and step.block is not None:
                frame, name = blocks[step.block], step.columns[0]
                if isinstance(frame, pl.DataFrame) and name in frame and (unknown := step.encoder.unknown(frame[name])):
                    found[name] = unknown
        return found

    def state(self) -> dict[str, Any]:
        kinds = {encoder: kind for kind, encoder in _ENCODERS.items()}
        steps = [
            vars(step) | {"encoder": {"kind": kinds[type(step.encoder)]} | vars(step.encoder)} for step in self.steps
        ]
        return vars(self) | {"steps": steps}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        steps = []
        for step in state["steps"]:
            fields = dict(step["encoder"])
            steps.append(Step(_ENCODERS[fields.pop("kind")](**fields), step["block"], step["columns"]))
        return cls(steps, state["blocks"], state["directed"], state["weight_unit"])


@dataclass(frozen=True)
class Encoded:
    """Features that `inputs` has encoded already, as a store holds them. Estimators take them as `x`.

    `values` and `matrix` are the same numbers, for a loader and for NumPy or SciPy. Dense ones are an array and no
    tensor, since torch would not refuse a write to a read-only file but end the process. `scaled_graph` is `graph`
    with its weights divided by the unit, so that using the two together copies nothing.
    """

    inputs: Inputs
    values: np.ndarray | SparseMatrix
    matrix: Features
    graph: Graph
    scaled_graph: Graph

    @property
    def names(self) -> list[str]:
        """What each column stands for."""
        return [name for step in self.inputs.steps for name in step.names]

    def check_encoded_by(self, inputs: Inputs) -> None:
        own, other = (
            json.dumps(each.state()["steps"], default=np.ndarray.tolist, sort_keys=True) if not each.from_graph else ""
            for each in (self.inputs, inputs)
        )
        if own != other:
            raise InputError(
                "The store's features are scaled and encoded otherwise than those that the model was trained on. "
                f"Import the tables again with {option('run', 'RUN')}, or predict from the tables."
            )


def as_array(x: torch.Tensor | SparseMatrix) -> Features:
    """An input as NumPy or SciPy holds it."""
    return x.numpy(force=True) if isinstance(x, torch.Tensor) else x.to_scipy()


def frame_warnings(x: Any) -> list[str]:
    """A sentence for each column of `x` that is left out as an id, or holds numbers as text."""
    return [warning for block in as_blocks(x) if isinstance(block, pl.DataFrame) for warning in check_frame(block)[1]]


def _weight_unit(g: Graph) -> float:
    weights = g.incoming().values.detach()
    return weights[weights > 0].median().item() if weights.any() else 1.0


def describe_blocks(blocks: int) -> str:
    return {0: "no features", 1: "one matrix or frame"}.get(blocks, f"a tuple of {blocks} matrices or frames")


def as_blocks(x: Any) -> list[Block]:
    if isinstance(x, Encoded):
        return [x.matrix]
    return [] if x is None else [_as_block(block) for block in (x if isinstance(x, tuple) else (x,))]


def checked_blocks(x: Any, num_nodes: int) -> list[Block]:
    blocks = as_blocks(x)
    for block in blocks:
        if len(block.shape) != 2 or block.shape[0] != num_nodes:
            raise InputError(f"x has shape {block.shape}, but must be ({num_nodes}, features): a row for each node.")
    return blocks


def _as_block(block: Any) -> Block:
    if isinstance(block, pl.DataFrame):
        return block
    if hasattr(block, "iloc") and block.ndim == 2:
        return as_polars(block)
    if isinstance(block, torch.Tensor):
        block = block.detach().cpu().double()
        if block.layout == torch.strided:
            return block.numpy()
        block = block.to_sparse_coo().coalesce()
        return sp.csr_array((block.values().numpy(), tuple(block.indices().numpy())), shape=block.shape)
    if sp.issparse(block):
        block = sp.csr_array(block, dtype=np.float64, copy=True)
        block.sum_duplicates()
        return block
    try:
        return np.asarray(block, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"x is not all numbers ({error}). Pass categories and text in a pandas or Polars frame."
        ) from None


def fit_block(index: int, block: Block) -> Iterator[Step]:
    if not block.shape[1]:
        return
    if isinstance(block, np.ndarray):
        yield Step(Numbers.fit(block), index)
    elif isinstance(block, pl.DataFrame):
        ids = check_frame(block)[0]
        yield from fit_columns(index, sorted((c for c in block if c.name not in ids), key=lambda cells: cells.name))
    else:
        yield Step(SparseNumbers.fit(block), index)


def fit_columns(index: int, columns: Iterable[pl.Series]) -> list[Step]:
    """The steps for the columns of a frame, in order of name. Each is looked at once, and not kept."""
    numbers, steps = {}, []
    for cells in columns:
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            numbers[cells.name] = Numbers.fit(_as_numbers([cells]))
        elif (encoder := Terms.fit(cells)).terms:
            steps.append(Step(encoder, index, [cells.name]))
    return [Step(Numbers.joined(list(numbers.values())), index, list(numbers)), *steps] if numbers else steps


def _apply(step: Step, blocks: Sequence[Block]) -> Features:
    encoder = step.encoder
    assert step.block is not None and not isinstance(encoder, Position)
    block = blocks[step.block]
    if step.columns is not None:
        if not isinstance(block, pl.DataFrame) or not set(step.columns) <= set(block.columns):
            raise InputError(f"x must be a frame with the columns {step.columns}, as in training.")
        if isinstance(encoder, Terms):
            return encoder.transform(block[step.columns[0]])
        block = pl.DataFrame([block[column] for column in step.columns])
    assert not isinstance(encoder, Terms)
    if block.shape[1] != len(encoder.scale):
        raise InputError(f"x has {block.shape[1]:,} features, but the model was fitted on {len(encoder.scale):,}.")
    block = _as_numbers(block) if isinstance(block, pl.DataFrame) else block
    if isinstance(encoder, SparseNumbers):
        return encoder.transform(sp.csr_array(block))
    return encoder.transform(block if isinstance(block, np.ndarray) else block.toarray())


def _as_numbers(frame: Iterable[pl.Series]) -> np.ndarray:
    """Dates become days since 1970, and nulls NaN."""
    columns = []
    for cells in frame:
        if cells.dtype in (pl.Date, pl.Datetime):
            cells = cells.dt.epoch("ms") / 86_400_000
        if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
            raise InputError(f"Column {cells.name!r} holds {cells.dtype}, not numbers, truth values or dates.")
        columns.append(cells.cast(pl.Float64).to_numpy())
    return np.stack(columns).T
