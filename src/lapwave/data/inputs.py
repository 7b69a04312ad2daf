"""The fitted preprocessing that turns a user's features into a network's input."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl
import scipy.sparse as sp
import torch

from lapwave.data.encoders import Numbers, SparseNumbers, Terms
from lapwave.data.features import Features, join_blocks
from lapwave.data.frames import check_frame, find_spelling, holds_ids, read_spelt
from lapwave.data.position import Position
from lapwave.data.rules import Rules
from lapwave.data.times import forward_in_time
from lapwave.errors import InputError
from lapwave.graph import Graph
from lapwave.graph.mapped import shared
from lapwave.sparse import SparseMatrix
from lapwave.tables.frames import as_polars
from lapwave.wording import option

FeatureBlock: TypeAlias = Features | pl.DataFrame
Encoder = Numbers | SparseNumbers | Terms | Position

# The keys are part of the saved run's format.
_ENCODERS: dict[str, type[Encoder]] = {
    "numbers": Numbers,
    "sparse_numbers": SparseNumbers,
    "terms": Terms,
    "position": Position,
}


@dataclass(frozen=True)
class Encoding:
    """An encoder and what it reads: a block of `x` (None for the graph) and, in a frame, some columns.

    `spellings` has the rules for those of the columns whose numbers or dates came as text.
    """

    encoder: Encoder
    block: int | None = None
    columns: list[str] | None = None
    spellings: Mapping[str, Rules] = field(default_factory=dict)

    def state(self) -> dict[str, Any]:
        kind = next(kind for kind, encoder in _ENCODERS.items() if isinstance(self.encoder, encoder))
        return {
            "encoder": {"kind": kind} | self.encoder.state(),
            "block": self.block,
            "columns": self.columns,
            "spellings": {name: rules.state() for name, rules in self.spellings.items()},
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        fields = dict(state["encoder"])
        encoder = _ENCODERS[fields.pop("kind")].from_state(fields)
        spellings = {name: Rules.from_state(rules) for name, rules in state.get("spellings", {}).items()}
        return cls(encoder, state["block"], state["columns"], spellings)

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
    how much a node's own features count, since layers add self-loops of weight 1. With `is_forward`, the nodes are
    dated and hear from no later ones.
    """

    steps: list[Encoding]
    blocks: int
    directed: bool
    weight_unit: float
    is_forward: bool = False

    @classmethod
    def fit(cls, g: Graph, x: Any, ids: Sequence[str], as_given: bool = False, nodes: np.ndarray | None = None) -> Self:
        """Learn from these `nodes`, or from all. With `as_given`, codes such as −999 are numbers like any other."""
        blocks = checked_blocks(features := features_of(x), g.num_nodes)
        if learnt := features.inputs:
            unit = learnt.weight_unit if g is features.graph else _weight_unit(g)
            return cls(learnt.steps, learnt.blocks, g.directed, unit)
        if nodes is not None:
            edges = g.to_scipy()[nodes][:, nodes].tocoo()
            g = Graph.from_edges(edges.row, edges.col, edges.data, len(nodes), g.directed)
            blocks = [block[nodes] for block in blocks]
            ids = [ids[node] for node in nodes]
        steps = [step for index, block in enumerate(blocks) for step in fit_block(index, block, as_given)]
        return cls(steps or [Encoding(Position.fit(g.to_scipy(), ids))], len(blocks), g.directed, _weight_unit(g))

    @classmethod
    def at(cls, position: Position) -> Self:
        """Nothing but the nodes' place in an undirected graph."""
        return cls([Encoding(position)], 0, False, 1.0)

    @property
    def position(self) -> Position | None:
        """What stands in for features, if there were none."""
        encoder = self.steps[0].encoder if self.steps else None
        return encoder if isinstance(encoder, Position) else None

    @property
    def from_graph(self) -> bool:
        return self.position is not None

    def transform(
        self, g: Graph, x: Any, ids: Sequence[str], device: torch.device, times: np.ndarray | None = None
    ) -> tuple[Graph, torch.Tensor | SparseMatrix]:
        """The graph and the float32 features that the network sees."""
        checked_blocks(features := features_of(x), g.num_nodes)
        features.check_suit(self)
        if self.directed and not g.directed:
            raise InputError("The model was fitted on a directed graph. Build this one with `directed=True`.")
        g = g if self.directed else g.to_undirected()
        if self.is_forward and times is None:
            raise InputError("The model was fitted on dated nodes, which hear from no later ones. Pass `times`.")
        g = features.scaled(self, g)
        if self.is_forward and times is not None:
            g = forward_in_time(g, times)
        values = features.transform(self, g, ids)
        return g.to(device), values if device.type == "cpu" else values.to(device)

    def scaled(self, g: Graph) -> Graph:
        if self.weight_unit == 1 and not g.requires_grad:
            return g
        return g.with_weights(g.edges()[2].detach() / self.weight_unit)

    def encode(self, blocks: Sequence[FeatureBlock]) -> Features:
        """The float32 inputs of any rows of the features."""
        return join_blocks([_apply(step, blocks) for step in self.steps])

    def unknown_categories(self, x: Any) -> dict[str, list[str]]:
        """By column, the categories in `x` that give no input, because training saw them once or never."""
        blocks = as_blocks(x)
        found = {}
        for step in self.steps:
            if isinstance(step.encoder, Terms) and not step.encoder.by_word and step.columns and step.block is not None:
                frame = blocks[step.block]
                name = step.columns[0]
                if isinstance(frame, pl.DataFrame) and name in frame and (unknown := step.encoder.unknown(frame[name])):
                    found[name] = unknown
        return found

    def state(self) -> dict[str, Any]:
        steps = [step.state() for step in self.steps]
        graph = {"directed": self.directed, "weight_unit": self.weight_unit, "forward": self.is_forward}
        return {"steps": steps, "blocks": self.blocks, **graph}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        steps = list(map(Encoding.from_state, state["steps"]))
        return cls(steps, state["blocks"], state["directed"], state["weight_unit"], state.get("forward", False))


class Given:
    """Features as the user gave them. What only `Encoded` ones have is None."""

    inputs = graph = matrix = names = None

    def __init__(self, x: Any) -> None:
        self._parts = () if x is None else x if isinstance(x, tuple) else (x,)

    @cached_property
    def blocks(self) -> list[FeatureBlock]:
        return list(map(_as_block, self._parts))

    def check_suit(self, inputs: Inputs) -> None:
        if len(self.blocks) != inputs.blocks:
            fitted, given = map(describe_blocks, (inputs.blocks, len(self.blocks)))
            raise InputError(f"The model was fitted on {fitted}, but got {given}.")

    def scaled(self, inputs: Inputs, g: Graph) -> Graph:
        return inputs.scaled(g)

    def transform(self, inputs: Inputs, g: Graph, ids: Sequence[str]) -> torch.Tensor | SparseMatrix:
        if position := inputs.position:
            joined = join_blocks([position.transform(g.to_scipy(), ids, inputs.is_forward)])
        else:
            joined = inputs.encode(self.blocks)
        return torch.from_numpy(joined) if isinstance(joined, np.ndarray) else SparseMatrix.from_matrix(joined)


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

    @property
    def blocks(self) -> list[FeatureBlock]:
        return [self.matrix]

    def check_suit(self, inputs: Inputs) -> None:
        own, other = (
            json.dumps(each.state()["steps"], default=np.ndarray.tolist, sort_keys=True) if not each.from_graph else ""
            for each in (self.inputs, inputs)
        )
        if own != other:
            raise InputError(
                "The store's features are scaled and encoded otherwise than those that the model was trained on. "
                f"Import the tables again with {option('run', 'RUN')}, or predict from the tables."
            )

    def scaled(self, inputs: Inputs, g: Graph) -> Graph:
        is_scaled = g is self.graph and inputs.weight_unit == self.inputs.weight_unit
        return self.scaled_graph if is_scaled else inputs.scaled(g)

    def transform(self, inputs: Inputs, g: Graph, ids: Sequence[str]) -> torch.Tensor | SparseMatrix:
        return shared(self.values) if isinstance(self.values, np.ndarray) else self.values


def features_of(x: Any) -> Given | Encoded:
    """An estimator's `x`, with one interface for the user's features and a store's."""
    return x if isinstance(x, Given | Encoded) else Given(x)


def as_array(x: torch.Tensor | SparseMatrix) -> Features:
    """An input as NumPy or SciPy holds it."""
    return x.numpy(force=True) if isinstance(x, torch.Tensor) else x.to_scipy()


def frame_warnings(x: Any) -> list[str]:
    """A sentence for each column of `x` that is left out as an id, or has stray cells."""
    return [warning for block in as_blocks(x) if isinstance(block, pl.DataFrame) for warning in check_frame(block)[1]]


def _weight_unit(g: Graph) -> float:
    weights = g.incoming().values.detach()
    return weights[weights > 0].median().item() if weights.any() else 1.0


def describe_blocks(blocks: int) -> str:
    return {0: "no features", 1: "one matrix or frame"}.get(blocks, f"a tuple of {blocks} matrices or frames")


def as_blocks(x: Any) -> list[FeatureBlock]:
    return features_of(x).blocks


def checked_blocks(x: Any, num_nodes: int) -> list[FeatureBlock]:
    blocks = as_blocks(x)
    for block in blocks:
        if len(block.shape) != 2 or block.shape[0] != num_nodes:
            raise InputError(f"x has shape {block.shape}, but must be ({num_nodes}, features): a row for each node.")
    return blocks


def _as_block(block: Any) -> FeatureBlock:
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


def fit_block(index: int, block: FeatureBlock, as_given: bool = False) -> list[Encoding]:
    if not block.shape[1]:
        return []
    if isinstance(block, np.ndarray):
        return [Encoding(Numbers.fit(block, as_given), index)]
    if not isinstance(block, pl.DataFrame):
        return [Encoding(SparseNumbers.fit(block), index)]
    columns = {cells.name: cells for cells in block if not holds_ids(cells)}
    spellings = {}
    for name, cells in columns.items():
        if spelt := find_spelling(cells):
            columns[name], spellings[name] = spelt
    return fit_columns(index, map(columns.__getitem__, sorted(columns)), as_given, spellings)


def fit_columns(
    index: int, columns: Iterable[pl.Series], as_given: bool = False, spellings: Mapping[str, Rules] | None = None
) -> list[Encoding]:
    """The steps for typed columns, in order of name. Each is looked at once, and not kept."""
    numbers = {}
    steps = []
    for cells in columns:
        if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
            numbers[cells.name] = Numbers.fit(_as_numbers([cells]), as_given)
        elif (encoder := Terms.fit(cells)).terms:
            steps.append(Encoding(encoder, index, [cells.name]))
    if numbers:
        steps.insert(0, Encoding(Numbers.joined(list(numbers.values())), index, list(numbers), spellings or {}))
    return steps


def _apply(step: Encoding, blocks: Sequence[FeatureBlock]) -> Features:
    encoder = step.encoder
    assert step.block is not None and not isinstance(encoder, Position)
    block = blocks[step.block]
    if step.columns is not None:
        if not isinstance(block, pl.DataFrame) or not set(step.columns) <= set(block.columns):
            raise InputError(f"x must be a frame with the columns {step.columns}, as in training.")
        if isinstance(encoder, Terms):
            return encoder.transform(block[step.columns[0]])
        block = pl.DataFrame([_typed(block[column], step.spellings.get(column)) for column in step.columns])
    assert not isinstance(encoder, Terms)
    if block.shape[1] != len(encoder.scale):
        raise InputError(f"x has {block.shape[1]:,} features, but the model was fitted on {len(encoder.scale):,}.")
    block = _as_numbers(block) if isinstance(block, pl.DataFrame) else block
    if isinstance(encoder, SparseNumbers):
        return encoder.transform(sp.csr_array(block))
    return encoder.transform(block if isinstance(block, np.ndarray) else block.toarray())


def _typed(cells: pl.Series, spelling: Rules | None) -> pl.Series:
    return read_spelt(cells, spelling)[0] if spelling and cells.dtype == pl.String else cells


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
