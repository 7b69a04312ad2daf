"""A list of edges along which to pass messages of any form."""

from collections.abc import Callable
from typing import Literal, get_args

import torch
from torch import Tensor, nn

from lapwave.errors import InputError, check_choice
from lapwave.kernels.reference.attention import LARGEST_EXPONENT
from lapwave.kernels.reference.products import aligned
from lapwave.messages.ends import End
from lapwave.messages.evaluation import TYPES, reduced
from lapwave.messages.rules import rowwise, sample_of
from lapwave.messages.steps import Step, gather
from lapwave.messages.tensors import EdgeTensor, deferred, real
from lapwave.sparse.backends import check_device, converted, runs_plain

Reduce = Literal["sum", "mean", "max"]


class Edges:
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
                raise InputError(f"The graph has {count:,} {what}, but their tensor has {x.shape[0]:,} rows.")
            x = x[:count]
        if not self._is_fused(x):
            return x if end is None else x.index_select(0, end.ids)
        return deferred(gather(x, end))

    def _is_fused(self, x: Tensor) -> bool:
        """A single edge could not be told from an axis that is broadcast."""
        if torch.compiler.is_compiling() or runs_plain(x):
            return False
        return x.dtype in TYPES and self.num_edges > 1 and 0 not in x.shape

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

    def _step(self, rows: Tensor) -> Step:
        if rows.dim() == 0 or rows.shape[0] != self.num_edges:
            raise InputError(
                f"Expected a row for each of the {self.num_edges:,} edges, but got {tuple(rows.shape)}. "
                "Pass edge features through `edges.features`."
            )
        check_device(self._target.ids.device, rows)
        return (
            rows.step
            if isinstance(rows, EdgeTensor) and not rows.step.axis
            else gather(real(rows, "a transpose"), None)
        )

    def _reduced(self, rows: Tensor, is_maximum: bool = False) -> Tensor:
        if self._is_fused(rows):
            return reduced(self._step(rows), self._target, "max" if is_maximum else "sum")
        rows = real(rows, "the type")
        if not torch.compiler.is_compiling():
            self._step(rows)
        wide = rows.to(torch.promote_types(rows.dtype, torch.float32))
        shape, index = (self._target.count, *rows.shape[1:]), aligned(self.target, rows).expand_as(rows)
        if not is_maximum:
            return wide.new_zeros(shape).scatter_add(0, index, wide).to(rows.dtype)
        largest = wide.new_full(shape, -torch.inf).scatter_reduce(0, index, wide, "amax")
        has_edges = wide.new_zeros(shape[0]).scatter_add(0, self.target, wide.new_ones(rows.shape[0])) > 0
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
        total = self._reduced(messages.new_ones(self.num_edges) if weights is None else weights.flatten())
        inverse = self.receivers(aligned(1 / total.where(total > 0, 1), messages))
        return self._reduced(messages * inverse if weights is None else messages * weights * inverse)

    def _maximum(self, messages: Tensor, weights: Tensor | None) -> Tensor:
        if weights is None:
            return self._reduced(messages, True)
        weights = converted(weights, messages.dtype)
        factor = aligned(weights, messages)
        largest = self._reduced((messages * factor).masked_fill(factor == 0, -torch.inf), True)
        return largest.where(aligned(self._reduced(weights.detach()) > 0, largest), 0)

    def softmax(self, logits: Tensor) -> Tensor:
        """w exp(logit) for each edge, scaled so that those into each receiver add up to 1. Sum with `weighted=False`."""
        weights = self._summed_weights(logits)
        live = logits.detach() if weights is None else logits.detach().masked_fill(weights == 0, -torch.inf)
        shifted = logits - self.receivers(self._reduced(live, True).nan_to_num(neginf=0.0))
        shares = shifted.exp() if weights is None else shifted.clamp(max=LARGEST_EXPONENT).exp() * weights
        total = self._reduced(shares)
        return shares * self.receivers(1 / total.where(total > 0, 1))

    def unweighted(self) -> "Edges":
        """The same edges, each of weight 1."""
        return Edges(self._source, self._target, self._listed, None, self._factors)

    def __repr__(self) -> str:
        return f"Edges(senders={self._source.count}, receivers={self._target.count}, edges={self.num_edges})"
