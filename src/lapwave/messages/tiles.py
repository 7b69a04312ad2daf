"""Any computation on edges, run on a few thousand at a time. The backward pass runs each tile again."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lapwave.kernels.reference.products import aligned
from lapwave.messages.ends import Csr, End
from lapwave.messages.fused import Reducer, counted_ties
from lapwave.messages.saving import saving
from lapwave.messages.steps import Step, history, is_known
from lapwave.sparse.backends import kernels_for
from lapwave.sparse.dense import linear

# The numbers in a tile's widest tensor: 2 MB in float32 on a processor, and enough to fill a GPU.
TILE_SIZE = {"cpu": 1 << 19, "cuda": 1 << 25}


def edges_in_tile(steps: list[Step]) -> int:
    return max(TILE_SIZE.get(steps[0].device.type, TILE_SIZE["cuda"]) // max(step.width for step in steps), 2)


def run_step(step: Step, values: dict[Step, Tensor], shared: Any = None) -> Tensor:
    """The step's result, from those of its inputs."""
    with torch.set_grad_enabled(step.has_history and torch.is_grad_enabled()):
        if step.function is not functional.linear:
            return step.call(values.__getitem__, shared)
        weight, bias = (each if shared is None or each is None else shared(each) for each in step.args[1:])
        return linear(values[step.args[0]], weight, bias=bias)


class _Tiling:
    """The steps to run on each tile, and the tensors that they start from."""

    def __init__(self, step: Step, end: End | None) -> None:
        self.end = end
        self.step = step
        steps = history(step, is_known)
        for each in steps:
            if each.value is None:
                each.check_unchanged()
        self.starts = [each for each in steps if is_known(each)]
        self.calls = [each for each in steps if not is_known(each)]
        self.shared = list({id(tensor): tensor for each in self.calls for tensor in each.tensors}.values())
        self.size = edges_in_tile(steps)
        # Fixed now, since a step may get its value before the backward pass.
        self.ends = [each.end if each.value is None else None for each in self.starts]
        self.tensors = [each.args[0] if each.value is None else each.value for each in self.starts] + self.shared

    def tiles(self) -> Iterator[tuple[Tensor, Csr | None]]:
        """The numbers of each tile's edges and, if they are grouped by an end, its rows there. No row is cut."""
        count, device = self.step.num_edges, self.step.device
        if self.end is None:
            for start in range(0, count, self.size):
                yield torch.arange(start, min(start + self.size, count), device=device), None
            return
        offsets, edges, rows = self.end.grouped()
        cuts = torch.searchsorted(
            offsets, torch.arange(0, count + self.size, self.size, device=device).clamp(max=count)
        )
        cuts = cuts.unique()
        for (first, start), (last, stop) in pairwise(zip(cuts.tolist(), offsets[cuts].tolist(), strict=True)):
            yield edges[start:stop].long(), (offsets[first : last + 1] - start, edges[start:stop], rows[first:last])

    def places(self, edges: Tensor) -> list[Tensor]:
        """The rows of each start that these edges read."""
        return [edges if end is None else end.ids.index_select(0, edges).long() for end in self.ends]

    def inputs(self, tensors: tuple[Tensor, ...], places: list[Tensor]) -> list[Tensor]:
        rows = (x.index_select(s.axis, p) for x, s, p in zip(tensors, self.starts, places, strict=False))
        return [*rows, *tensors[len(places) :]]

    def run(self, inputs: list[Tensor]) -> Tensor:
        """The tile's result, with the edges on the first axis."""
        values = dict(zip(self.starts, inputs, strict=False))
        shared = {id(old): new for old, new in zip(self.shared, inputs[len(self.starts) :], strict=True)}
        for step in self.calls:
            values[step] = run_step(step, values, lambda tensor: shared[id(tensor)])
        return values[self.step].movedim(self.step.axis, 0)


def in_tiles(step: Step, end: End | None = None, reducer: Reducer = "sum") -> Tensor:
    """The step's rows reduced at an end, or with no end the rows themselves. They come on the first axis."""
    tiling = _Tiling(step, end)
    with saving():
        return _Tiled.apply(tiling, reducer, *tiling.tensors)


def _by_row(csr: Csr, messages: Tensor, is_maximum: bool) -> Tensor:
    """A row for each of a tile's, in its order."""
    offsets, edges, rows = csr
    own = offsets, edges, torch.arange(rows.shape[0], dtype=torch.int32, device=rows.device)
    return kernels_for(messages).reduce_entries(own, messages, None, is_maximum)


def _shares_of_maximum(csr: Csr, messages: Tensor, reducer: Reducer) -> Tensor:
    """Each message's share of its row's gradient: the largest ones divide it."""
    owners = torch.repeat_interleave(csr[0].diff(), output_size=messages.shape[0])
    largest = _by_row(csr, messages, True)
    wins = largest.index_select(0, owners).eq_(messages)
    return wins.div_(counted_ties(_by_row(csr, wins, False), largest, reducer).index_select(0, owners))


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tiling: _Tiling, reducer: Reducer, *tensors: Tensor) -> Tensor:
        step, end = tiling.step, tiling.end
        count = step.num_edges if end is None else end.count
        out = torch.zeros(count, *step.features, dtype=step.dtype, device=step.device)
        for edges, csr in tiling.tiles():
            messages = tiling.run(tiling.inputs(tensors, tiling.places(edges)))
            if csr is None:
                out.index_copy_(0, edges, messages)
            else:
                out.index_copy_(0, csr[2].long(), _by_row(csr, messages, reducer != "sum"))
        if end is not None and reducer != "sum":
            out.masked_fill_(aligned(end.degrees(torch.int64) == 0, out), 0)
        ctx.settings = tiling, reducer
        ctx.save_for_backward(*tensors)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        tiling, reducer = ctx.settings
        tensors = ctx.saved_tensors
        wanted = [place for place, wants in enumerate(ctx.needs_input_grad[2:]) if wants]
        found = {place: grad.new_zeros(tensors[place].shape, dtype=tensors[place].dtype) for place in wanted}
        is_repeated = torch.is_grad_enabled()
        for edges, csr in tiling.tiles():
            places = tiling.places(edges)
            inputs = tiling.inputs(tensors, places)
            for place in wanted:
                inputs[place] = inputs[place].clone() if is_repeated else inputs[place].detach().requires_grad_()
            with torch.enable_grad():
                messages = tiling.run(inputs)
            if not messages.requires_grad:
                break
            incoming = grad.index_select(0, edges if csr is None else tiling.end.ids.index_select(0, edges))
            if reducer != "sum":
                incoming = incoming * _shares_of_maximum(csr, messages.detach(), reducer)
            given = [inputs[place] for place in wanted]
            shares = torch.autograd.grad(messages, given, incoming, create_graph=is_repeated, allow_unused=True)
            for place, share in zip(wanted, shares, strict=True):
                if share is not None and place < len(places):
                    found[place].index_add_(tiling.starts[place].axis, places[place], share)
                elif share is not None:
                    found[place] += share
        return None, None, *(found.get(place) for place in range(len(tensors)))
