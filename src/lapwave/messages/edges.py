"""A list of edges along which to pass messages of any form."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, get_args

import torch
from torch import Tensor, nn

from lapwave.errors import InputError, check_choice
from lapwave.kernels.reference.attention import LARGEST_EXPONENT
from lapwave.kernels.reference.products import aligned
from lapwave.kernels.torch_internals import assert_async, cannot_read_values
from lapwave.messages.ends import End
from lapwave.messages.evaluation import TYPES, reduced
from lapwave.messages.rules import rowwise, sample_of
from lapwave.messages.steps import Step, gather
from lapwave.messages.tensors import EdgeTensor, deferred, real
from lapwave.sparse.activation import Activation, activate
from lapwave.sparse.backends import check_device, converted, is_symbolic, runs_plain, sum_type
from lapwave.sparse.cache import Derived, outside_inference_mode
from lapwave.sparse.signals import as_tensor

Reduce = Literal["sum", "mean", "max"]

# On fewer, torch's own operations take less time than recording them, and their tensors are small. It is at least 2,
# since a single edge could not be told from an axis that is broadcast.
FEWEST_EDGES = 6000


class Edges(Derived):
    """The edges of a graph one by one, parallel ones apart. Get them from `graph.messages()`.

    The tensors that it gives have a row for each edge, but hold no memory: write the message on them in plain torch,
    and `aggregate` runs it in one kernel.

    >>> import lapwave as lw
    >>> edges = lw.Graph.from_edges([0, 1], [2, 2], directed=True).messages()
    >>> x, e = torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor([[10.0], [-10.0]])
    >>> edges.aggregate((edges.senders(x) + edges.features(e)).relu())
    tensor([[ 0.],
            [ 0.],
            [11.]])
    """

    def __init__(
        self,
        source: End,
        target: End,
        listed: End | None = None,
        weights: Tensor | None = None,
        factors: Tensor | None = None,
    ) -> None:
        """`listed` gives each edge's row of features, if that is not its own number. Without `weights`, all are 1.

        In a sample, `factors` are what makes a sum unbiased.
        """
        super().__init__()
        self._source = source
        self._target = target
        self._listed = listed
        self._weights = weights
        self._factors = factors

    @property
    def source(self) -> Tensor:
        """Each edge's sender."""
        return self._source.ids.long()

    @property
    def target(self) -> Tensor:
        """Each edge's receiver."""
        return self._target.ids.long()

    @property
    def is_weighted(self) -> bool:
        return self._weights is not None

    @property
    def weights(self) -> Tensor:
        """Each edge's weight."""
        return (
            torch.ones_like(self._target.ids, dtype=torch.float32) if self._weights is None else self._weights.clone()
        )

    @property
    def is_constant(self) -> bool:
        return self._weights is None or not self._weights.requires_grad

    @property
    def num_edges(self) -> int:
        return self._target.ids.shape[0]

    @property
    def num_listed(self) -> int:
        """The number of rows that edge features have."""
        return self.num_edges if self._listed is None else self._listed.count

    def senders(self, x: Tensor) -> Tensor:
        """The row of `x` at each edge's sender."""
        return self._rows(x, self._source, self._source.count, "senders")

    def receivers(self, x: Tensor) -> Tensor:
        """The row of `x` at each edge's receiver. For a block, `x` may also have the rows of its other nodes."""
        return self._rows(x, self._target, self._target.count, "receivers", self._source.count)

    def features(self, e: Tensor) -> Tensor:
        """Each edge's row of `e`, which has one for each edge as it was listed."""
        return self._rows(e, self._listed, self.num_listed, "listed edges")

    def _rows(self, x: Tensor, end: End | None, count: int, what: str, longer: int = 0) -> Tensor:
        if not isinstance(x, Tensor) or x.layout != torch.strided or x.dim() == 0:
            raise InputError(f"Expected a dense tensor with a row for each of the {what}, not a {type(x).__name__}.")
        check_device(self._target.ids.device, x)
        x = real(x, "gathering")
        if x.shape[0] != count:
            if not count < x.shape[0] == longer:
                hint = " A block, or a batch from `select`, takes `e[graph.edge_ids]`." if "edges" in what else ""
                raise InputError(f"The graph has {count:,} {what}, but their tensor has {x.shape[0]:,} rows.{hint}")
            x = x[:count]
        if not self._is_fused(x):
            return x if end is None else x.index_select(0, end.cached("int64", end.ids.long))
        return deferred(gather(x, end))

    def _is_fused(self, x: Tensor) -> bool:
        if torch.compiler.is_compiling() or is_symbolic() or self.num_edges < FEWEST_EDGES:
            return False
        return x.dtype in TYPES and 0 not in x.shape and not runs_plain(x)

    def map(self, function: Callable[..., Tensor], *rows: Tensor) -> Tensor:
        """`function(*rows)`, with the promise that it works on each edge alone and gives the same each time.

        It can then run on tiles of edges, whatever it calls. What it learns must be a parameter of `function`, which
        is then a module.
        """
        if not all(self._is_fused(each) for each in rows):
            return function(*rows)
        learned = dict(function.named_parameters()) if isinstance(function, nn.Module) else {}

        def mapped(inputs: list[Tensor], parameters: list[Tensor]) -> Tensor:
            if isinstance(function, nn.Module):
                return torch.func.functional_call(function, dict(zip(learned, parameters, strict=True)), (*inputs,))
            return function(*inputs)

        inputs = [self._step(each) for each in rows]
        step = rowwise(mapped, (inputs, [*learned.values()]), {})
        if step is None:
            return function(*rows)
        constant = Step(step.kind, mapped, (inputs, [p.detach() for p in learned.values()]), {}, step.shape, step.dtype)
        if sample_of(constant).requires_grad:
            raise InputError("The function learns a tensor that is not its parameter. Make it a module that holds it.")
        return deferred(step)

    def _check_rows(self, rows: Tensor) -> None:
        if rows.dim() == 0 or rows.shape[0] != self.num_edges:
            raise InputError(
                f"Expected a row for each of the {self.num_edges:,} edges, but got {tuple(rows.shape)}. "
                "Pass edge features through `edges.features`."
            )
        check_device(self._target.ids.device, rows)

    def _step(self, rows: Tensor) -> Step:
        self._check_rows(rows)
        return (
            rows.step
            if isinstance(rows, EdgeTensor) and not rows.step.axis
            else gather(real(rows, "a transpose"), None)
        )

    def _reduced(self, rows: Tensor, is_maximum: bool = False) -> Tensor:
        self._check_rows(rows)
        if self._is_fused(rows):
            return reduced(self._step(rows), self._target, "max" if is_maximum else "sum")
        rows = real(rows, "the type")
        wide = converted(rows, sum_type(rows.dtype))
        target = self._target.cached("int64", self._target.ids.long)
        shape = self._target.count, *rows.shape[1:]
        index = aligned(target, rows).expand_as(rows)
        if not is_maximum:
            return converted(wide.new_zeros(shape).scatter_add_(0, index, wide), rows.dtype)
        largest = wide.new_full(shape, -torch.inf).scatter_reduce(0, index, wide, "amax")
        has_edges = wide.new_zeros(shape[0]).scatter_add(0, target, wide.new_ones(rows.shape[0])) > 0
        return largest.where(aligned(has_edges, largest), 0).to(rows.dtype)

    def _summed_weights(self, like: Tensor) -> Tensor | None:
        """Each edge's weight in a sum, as a factor of these rows."""
        weights = self._weights
        if self._factors is not None:
            weights = self._factors if weights is None else weights * self._factors
        return None if weights is None else aligned(converted(weights, like.dtype), like)

    def aggregate(self, messages: Tensor, reduce: Reduce = "sum", *, weighted: bool = True) -> Tensor:
        """For each receiver, Σ w m, Σ w m / Σ w, or the maximum of w m over the edges of weight w > 0.

        A node without such edges gets 0. Messages that tie for a maximum share its gradient. Without `weighted`, as
        after `softmax`, every w is 1.
        """
        check_choice("reduce", reduce, get_args(Reduce))
        if reduce == "max":
            return self._maximum(messages, self._weights if weighted else None)
        weights = self._summed_weights(messages) if weighted else None
        if reduce == "sum":
            return self._reduced(messages if weights is None else messages * weights)
        inverse = self.cached(("inverse", messages.dtype, weighted), lambda: self._inverse_total(messages, weights))
        inverse = self.receivers(aligned(inverse, messages))
        return self._reduced(messages * inverse if weights is None else messages * weights * inverse)

    def _inverse_total(self, like: Tensor, weights: Tensor | None) -> Tensor:
        total = self._reduced(like.new_ones(self.num_edges) if weights is None else weights.flatten())
        return 1 / total.where(total > 0, 1)

    def _maximum(self, messages: Tensor, weights: Tensor | None) -> Tensor:
        if weights is None:
            return self._reduced(messages, True)
        weights = converted(weights, messages.dtype)
        factor = aligned(weights, messages)
        largest = self._reduced((messages * factor).masked_fill(factor == 0, -torch.inf), True)
        return largest.where(aligned(self._reduced(weights.detach()) > 0, largest), 0)

    def softmax(self, logits: Tensor) -> Tensor:
        """w exp(logit), scaled so that each receiver's edges add up to 1. Aggregate with `weighted=False`."""
        weights = self._summed_weights(logits)
        live = logits.detach() if weights is None else logits.detach().masked_fill(weights == 0, -torch.inf)
        shifted = logits - self.receivers(self._reduced(live, True).nan_to_num(neginf=0.0))
        shares = shifted.exp() if weights is None else shifted.clamp(max=LARGEST_EXPONENT).exp() * weights
        total = self._reduced(shares)
        return shares * self.receivers(1 / total.where(total > 0, 1))

    def dropout(self, rows: Tensor, rate: float) -> Tensor:
        """Dropout of a few numbers for each edge, such as its attention."""
        return activate(real(rows, "dropout"), Activation(dropout=rate)) if rate else rows

    def with_weights(self, weights: Tensor | None) -> "Edges":
        """The same edges with a weight for each, or with none."""
        return Edges(self._source, self._target, self._listed, weights, self._factors)

    def without_loops(self) -> "Edges":
        """The edges that join two nodes."""

        def build() -> Edges:
            kept = (self._source.ids != self._target.ids).nonzero()[:, 0]
            source, target, rows = (
                End(e.ids[kept], e.count) for e in (self._source, self._target, self._feature_rows())
            )
            weights, factors = (None if each is None else each[kept] for each in (self._weights, self._factors))
            return Edges(source, target, rows, weights, factors)

        return self.cached("without loops", build)

    def with_loops(self, nodes: Tensor) -> "Edges":
        """These edges, and then a loop of weight 1 at each of these receivers.

        Its features have one more row for every receiver, after those of the listed edges.
        """
        rows = self._feature_rows()
        nodes = nodes.int()
        source, target = (End(torch.cat([end.ids, nodes]), end.count) for end in (self._source, self._target))
        rows = End(torch.cat([rows.ids, nodes + rows.count]), rows.count + self._target.count)
        weights, factors = (
            None if each is None else torch.cat([each, each.new_ones(nodes.shape)])
            for each in (self._weights, self._factors)
        )
        return Edges(source, target, rows, weights, factors)

    def _feature_rows(self) -> End:
        own = torch.arange(self.num_edges, dtype=torch.int32, device=self._target.ids.device)
        return self._listed or End(own, self.num_edges)

    def by_type(self, types: Any, count: int) -> "Relations":
        """The edges grouped by receiver and type, given one of `count` types for each listed edge."""
        types = as_tensor(types).to(self._target.ids.device)
        last: list[Any] = self.cached("types", list)
        if last and last[1] == count and last[0].shape == types.shape and not types.is_floating_point():
            if is_symbolic() and cannot_read_values():
                assert_async((types == last[0]).all(), "The types of edges are not those with which this was traced.")
                return last[2]
            if torch.equal(last[0], types):
                return last[2]
        if types.shape != (self.num_listed,) or types.is_floating_point():
            raise InputError(
                f"Expected a whole number for each of the {self.num_listed:,} listed edges, but the types are "
                f"{types.dtype} of shape {tuple(types.shape)}."
            )
        if len(strays := types[(types < 0) | (types >= count)]):
            raise InputError(f"The types of edges count from 0 to {count - 1}, but one is {int(strays[0])}.")
        if is_symbolic():  # A transform's tensors must not outlive it.
            return self._relations(types.long(), count)
        last[:] = outside_inference_mode(lambda: (types.clone(), count, self._relations(types.long(), count)))
        return last[2]

    def _relations(self, types: Tensor, count: int) -> "Relations":
        receivers = max(self._target.count, 1)
        keys, pair = (types[self._feature_rows().ids] * receivers + self._target.ids).unique(return_inverse=True)
        into_pairs = Edges(self._source, End(pair.int(), len(keys)), self._listed, self._weights, self._factors)
        owners = End((keys % receivers).int(), self._target.count)
        return Relations(into_pairs, Edges(owners, owners), torch.bincount(keys // receivers, minlength=count).tolist())

    def __repr__(self) -> str:
        return f"Edges(senders={self._source.count}, receivers={self._target.count}, edges={self.num_edges})"


class Relations(NamedTuple):
    """Two steps from senders to receivers, through each pair of a receiver and a type that occurs.

    The pairs are sorted by type, and `sizes` counts those of each.
    """

    into_pairs: Edges
    pairs: Edges
    sizes: list[int]
