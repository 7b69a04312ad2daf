"""An LSTM over each node's neighbours, for GraphSAGE."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.graph import Graph
from lapwave.kernels.torch_internals import cannot_read_values
from lapwave.nn.features import Features
from lapwave.nn.layer import Layer, glorot
from lapwave.sparse import linear
from lapwave.sparse.backends import widest_type

# About the most memory for an edge and a unit of the state, in float32: the gates, their products and gradients.
GATE_BYTES = 64


class NeighborLSTM(Layer):
    """The last state of an LSTM that reads each node's messages w h, or 0 for a node with none.

    The paper reads them in random order. Here they are sorted by a fixed projection of their contents, so
    that results repeat and do not depend on the nodes' numbers. Gates are in torch's order: input, forget,
    cell, output. Time grows with the number of edges and with the largest degree.
    """

    def __init__(self, in_features: int, hidden: int) -> None:
        super().__init__()
        self.input_weight = glorot(4 * hidden, in_features)
        self.state_weight = glorot(4 * hidden, hidden)
        self.bias = nn.Parameter(torch.zeros(4 * hidden))

    @property
    def edge_bytes(self) -> int:
        """The working memory for each edge."""
        return GATE_BYTES * self.state_weight.shape[1]

    def forward(self, x: Features, graph: Graph) -> Tensor:
        """`x` has the nodes first, and so has the result."""
        matrix = graph.incoming().unscaled()
        dtype = widest_type(graph.device)
        direction = torch.arange(1, x.shape[-1] + 1, dtype=dtype, device=graph.device).square().sin()
        with torch.no_grad():
            keys = linear(x.to(dtype), direction[None]).flatten(1)
        gates = linear(x, self.input_weight).to(self.bias.dtype)
        # Sequence lengths depend on the data, which traced code can hold only inside an opaque operator.
        read = _read_opaquely if cannot_read_values() else _read
        tensors = [gates.unsqueeze(1).flatten(1, -2), matrix.values, self.state_weight, self.bias]
        states = read(tensors, keys, matrix.pattern.rows, matrix.pattern.columns, graph.num_receivers)
        return states.view(graph.num_receivers, *x.shape[1:-1], self.state_weight.shape[1])


def _read(tensors: list[Tensor], keys: Tensor, rows: Tensor, columns: Tensor, receivers: int) -> Tensor:
    """The final states `(receivers × signals, hidden)`. Sequences run longest first, so each step is a prefix."""
    gates, weights, state_weight, bias = tensors
    signals = keys.shape[1]
    live = weights.nonzero()[:, 0]
    signal = torch.arange(signals, device=keys.device)
    readers, senders = ((ends[live, None].long() * signals + signal).flatten() for ends in (rows, columns))
    weights = weights[live].repeat_interleave(signals)
    lengths = torch.bincount(readers, minlength=receivers * signals)
    rank = lengths.argsort(descending=True, stable=True).argsort()
    order = (keys.flatten()[senders] * weights.detach()).argsort(stable=True)
    order = order[readers[order].argsort(stable=True)]
    step = torch.arange(len(order), device=keys.device) - (lengths.cumsum(0) - lengths)[readers[order]]
    order = order[(step * len(rank) + rank[readers[order]]).argsort()]
    inputs = weights[order, None].to(gates.dtype) * gates.flatten(0, 1).index_select(0, senders[order]) + bias
    state = cell = gates.new_zeros(len(rank), state_weight.shape[1])
    finished = []
    for current in inputs.split(torch.bincount(step, minlength=1).tolist()):
        finished.append(state[len(current) :])
        admit, forget, candidate, emit = torch.addmm(current, state[: len(current)], state_weight.T).chunk(4, 1)
        cell = forget.sigmoid() * cell[: len(current)] + admit.sigmoid() * candidate.tanh()
        state = emit.sigmoid() * cell.tanh()
    return torch.cat([state, *reversed(finished)]).index_select(0, rank)


_read_opaquely = torch.library.custom_op("lapwave::neighbor_lstm", _read, mutates_args=())


@_read_opaquely.register_fake
def _(tensors: list[Tensor], keys: Tensor, rows: Tensor, columns: Tensor, receivers: int) -> Tensor:
    return tensors[0].new_empty(receivers * keys.shape[1], tensors[2].shape[1])


@torch.library.custom_op("lapwave::neighbor_lstm_backward", mutates_args=())
def _read_backward(
    grad: Tensor, tensors: list[Tensor], keys: Tensor, rows: Tensor, columns: Tensor, receivers: int
) -> list[Tensor]:
    pull = torch.func.vjp(lambda given: _read(given, keys, rows, columns, receivers), tensors)[1]
    return [gradient.contiguous() for gradient in pull(grad)[0]]


@_read_backward.register_fake
def _(grad: Tensor, tensors: list[Tensor], keys: Tensor, rows: Tensor, columns: Tensor, receivers: int) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[0], *inputs[1:4])
    ctx.receivers = inputs[4]


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    *tensors, keys, rows, columns = ctx.saved_tensors
    return _read_backward(grad, tensors, keys, rows, columns, ctx.receivers), None, None, None, None


_read_opaquely.register_autograd(_backward, setup_context=_save)
