"""The one builder behind every stack of graph layers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from lapwave.errors import InputError, check_choice
from lapwave.graph import Block, Graph
from lapwave.kernels.cpu.tape import spoil
from lapwave.models.blocks import check_takes_blocks, layer_hops, norm_hops, takes_blocks
from lapwave.nn import Linear
from lapwave.nn.features import Features, as_dense, as_features, drop_features
from lapwave.nn.linear import receivers_linear
from lapwave.nn.norms import BatchNorm, LayerNorm, PairNorm, apply_norm
from lapwave.sparse import Activation, nodes_first, nodes_last
from lapwave.sparse.replay import replay, replayable

_NORMS: dict[str, Callable[[int], nn.Module]] = {
    "layer": LayerNorm,
    "batch": BatchNorm,
    "pair": lambda _: PairNorm(),
}


def graph_of_each_layer(graph: Any, layers: int, drop_edge: float = 0.0) -> list[Graph]:
    """One graph for all layers, or one block for each, with a share of the edges dropped."""
    if drop_edge:
        spoil()
    if not isinstance(graph, list | tuple):
        return [graph.drop_edges(drop_edge) if drop_edge else graph] * layers
    if len(graph) != layers:
        raise InputError(f"The network has {layers} layers, but got {len(graph)} blocks.")
    return [block.drop_edges(drop_edge) if drop_edge else block for block in graph]


@replayable
class Network(nn.Module):
    """A stack of `layers` graph layers. A hidden one is followed by its residual, norm, activation and dropout.

    Args:
        conv: makes a layer from `(in_features, out_features, is_output)`. The layer is called as
            `layer(x, graph, activation=...)`.
        dropout: the rate after each hidden layer; `input_dropout` is the rate on the features.
        norm: "layer", "batch" or "pair".
        residual: "linear" adds a learned map of each layer's input, as does `True`; "identity" adds the
            input itself wherever its width allows.
        drop_edge: the share of edges dropped at each training step (Rong et al. 2020).
        jumping_knowledge: join all layers' outputs by "concat", "max" or "sum" (Xu et al. 2018).
        head: make all `layers` hidden, and end in a linear layer. Jumping knowledge implies it.

    The graph may be a sequence of one `Block` for each layer, outermost first, if no layer reads more than one hop.
    A layer declares its `hops`; one that does not is tried on a small graph.
    """

    def __init__(
        self,
        conv: Callable[[int, int, bool], nn.Module],
        in_features: int,
        hidden: int,
        out_features: int,
        layers: int = 2,
        dropout: float = 0.5,
        *,
        input_dropout: float = 0.0,
        activation: Literal["relu", "elu", "identity"] = "relu",
        norm: Literal["layer", "batch", "pair"] | None = None,
        residual: Literal["linear", "identity"] | bool = False,
        drop_edge: float = 0.0,
        jumping_knowledge: Literal["concat", "max", "sum"] | None = None,
        head: bool = False,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, [None, *_NORMS])
        check_choice("residual", residual, [False, True, "linear", "identity"])
        check_choice("jumping_knowledge", jumping_knowledge, [None, "concat", "max", "sum"])
        if layers < 1:
            raise InputError(f"A network needs at least one layer, not {layers}.")
        self.dropout = dropout
        self.input_dropout = input_dropout
        self.drop_edge = drop_edge
        self.activation = activation
        self.residual = residual
        self.jumping_knowledge = jumping_knowledge
        head = head or jumping_knowledge is not None
        self._hidden_layers = layers if head else layers - 1
        inputs = [in_features, *[hidden] * self._hidden_layers]
        self._widths = [in_features, *[hidden] * layers]
        self.convs = nn.ModuleList(conv(width, hidden, False) for width in inputs[:-1])
        if not head:
            self.convs.append(conv(inputs[-1], out_features, True))
        self.norms = nn.ModuleList(_NORMS[norm](hidden) for _ in inputs[:-1]) if norm else None
        learned = residual in (True, "linear")
        self.skips = nn.ModuleList(Linear(width, hidden, bias=False) for width in inputs[:-1]) if learned else None
        joined = hidden * layers if jumping_knowledge == "concat" else hidden
        self.head = Linear(joined, out_features) if head else None

    @property
    def hops(self) -> float:
        """How many edges away a node's output reads features, in evaluation mode. Infinite if it reads all nodes."""
        layers = sum(layer_hops(conv, width) for conv, width in zip(self.convs, self._widths, strict=False))
        return layers + sum(norm_hops(norm, self._widths[-1]) for norm in self.norms or ())

    def takes_blocks(self) -> bool:
        """Whether blocks give the result of the whole graph."""
        return all(takes_blocks(*self._layer_and_norm(i)) for i in range(len(self.convs)))

    def check_takes_blocks(self) -> None:
        """Refuse, with the reason, if they do not."""
        for i in range(len(self.convs)):
            check_takes_blocks(*self._layer_and_norm(i))

    def _layer_and_norm(self, i: int) -> tuple[nn.Module, int, nn.Module | None, int]:
        """Layer `i` and its norm, each with its input's width."""
        norm = self.norms[i] if i < self._hidden_layers and self.norms is not None else None
        return self.convs[i], self._widths[i], norm, self._widths[i + 1]

    def forward(self, x: Any, graph: Graph | Sequence[Graph], edge_features: Tensor | None = None) -> Tensor:
        """Any `edge_features` go to each layer. With blocks they are the whole graph's, and each takes its rows."""
        if edge_features is None:
            return replay(self, self._pass, x, graph)
        return self._pass(x, graph, edge_features)

    def _pass(self, x: Any, graph: Graph | Sequence[Graph], edge_features: Tensor | None = None) -> Tensor:
        graphs = graph_of_each_layer(graph, len(self.convs), self.drop_edge if self.training else 0.0)
        h: Any = drop_features(as_features(x), self.input_dropout if self.training else 0.0)
        outputs = []
        for i, edges in enumerate(graphs):
            h = self.layer(i, h, edges, edge_features)
            if self.jumping_knowledge:
                outputs.append(h[..., : graphs[-1].num_receivers, :])
        return self.finish(outputs or [h])

    def layer(self, i: int, x: Features, graph: Graph, edge_features: Tensor | None = None) -> Tensor:
        """Graph layer `i` alone, with its residual, norm, activation and dropout if it is hidden."""
        conv, width, norm, hidden = self._layer_and_norm(i)
        if isinstance(graph, Block):
            check_takes_blocks(conv, width, norm, hidden)
        call: Callable[..., Tensor] = conv
        if edge_features is not None:
            call = partial(
                conv, edge_features=graph.edge_rows(edge_features) if isinstance(graph, Block) else edge_features
            )
        if i == self._hidden_layers:
            return call(x, graph)
        activation = Activation(self.activation, self.dropout if self.training else 0.0)
        return self._hidden_layer(i, call, norm, x, graph, activation)

    def finish(self, outputs: list[Tensor]) -> Tensor:
        """The result, from the last layer's output or, with jumping knowledge, from every layer's."""
        h = self._join(outputs) if self.jumping_knowledge else outputs[-1]
        return h if self.head is None else self.head(h)

    def _hidden_layer(
        self,
        i: int,
        conv: Callable[..., Tensor],
        norm: nn.Module | None,
        x: Features,
        graph: Graph,
        activation: Activation,
    ) -> Tensor:
        if norm is None and not self.residual:
            return conv(x, graph, activation=activation)
        h = conv(x, graph)
        if self.skips is not None:
            own = nodes_first(x) if isinstance(x, Tensor) else x
            weight = cast(Linear, self.skips[i]).weight
            h = nodes_last(receivers_linear(own, weight, graph.num_receivers, addend=nodes_first(h)))
        elif self.residual and x.shape[-1] == h.shape[-1]:
            h = h + as_dense(x, h.dtype)[..., : graph.num_receivers, :]
        return apply_norm(norm, h, activation)

    def _join(self, outputs: list[Tensor]) -> Tensor:
        if self.jumping_knowledge == "concat":
            return torch.cat(outputs, -1)
        stacked = torch.stack(outputs)
        return stacked.amax(0) if self.jumping_knowledge == "max" else stacked.sum(0)
