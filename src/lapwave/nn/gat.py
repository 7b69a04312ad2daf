"""Graph attention: GAT and GATv2."""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from lapwave.graph import Graph
from lapwave.messages import Edges
from lapwave.messages.tensors import real
from lapwave.nn.features import Features, drop_features
from lapwave.nn.layer import glorot, zero_bias
from lapwave.nn.linear import Linear, receivers_linear
from lapwave.nn.sides import AnyGraph, EdgeLayer, Widths, both_widths, edge_term, two_sides
from lapwave.sparse import Activation, SparseMatrix, activate, attend, linear, nodes_last, pair_scores
from lapwave.sparse.activation import draw_seed
from lapwave.sparse.attention import attention_weights, looped_softmax, weigh
from lapwave.sparse.replay import replayable
from lapwave.sparse.scores import head_scores


class Attention(NamedTuple):
    """Attention on each edge `source → target`, before dropout. `weight` is `(..., edges, heads)`.

    Edges come in the order that they were listed, then their unlisted reverses, then the added loops.
    """

    source: Tensor
    target: Tensor
    weight: Tensor


class _Attentive(EdgeLayer, ABC):
    """What the two layers share. A batch of signals is worked on as so many more heads.

    With edge features or two kinds of node, attention runs along the edges one by one, and else on the matrix.
    """

    hops = 1

    def __init__(
        self,
        in_features: Widths,
        out_features: int,
        heads: int = 1,
        *,
        edge_features: int | None = None,
        concat: bool = True,
        slope: float = 0.2,
        input_dropout: float = 0.0,
        attention_dropout: float = 0.0,
        message_dropout: float = 0.0,
        self_loops: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.heads = heads
        self.concat = concat
        self.slope = slope
        self.self_loops = self_loops
        self.input_dropout = input_dropout
        self.attention_dropout = attention_dropout
        self.message_dropout = message_dropout
        self.edge_features = edge_features
        self.weight = glorot(heads * out_features, both_widths(in_features)[0])
        self._add_scoring()
        self.edge = None if edge_features is None else Linear(edge_features, heads * out_features, bias=False)
        self.bias = zero_bias(out_features * (heads if concat else 1), bias)

    @abstractmethod
    def _add_scoring(self) -> None:
        """Make the parameters that score a pair."""

    @abstractmethod
    def _score(self, matrix: SparseMatrix, x: Features) -> tuple[Tensor, Tensor, Tensor]:
        """The messages, `(nodes, signals × heads, width)`, and attention on the entries and on the loops."""

    @abstractmethod
    def _logits(self, edges: Edges, messages: Tensor, own: Features, e: Tensor | None) -> Tensor:
        """Each edge's, from the senders' messages, `(nodes, ..., heads, width)`, and the receivers' features."""

    def _operator(self, graph: Graph) -> SparseMatrix:
        return graph.attention_operator(self.self_loops)

    def _aggregate(self, matrix: SparseMatrix, x: Features, **epilogue: Any) -> Tensor:
        return self._weigh(matrix, *self._score(matrix, x), **epilogue)

    def _weigh(self, matrix: SparseMatrix, messages: Tensor, alpha: Tensor, own: Tensor, **epilogue: Any) -> Tensor:
        messages = self._dropped(messages)
        dropout = self._rate(self.attention_dropout)
        return weigh(matrix.pattern, alpha, own, messages, dropout, draw_seed(dropout, matrix.device), **epilogue)

    def _rate(self, dropout: float) -> float:
        return dropout if self.training else 0.0

    def _dropped(self, messages: Tensor) -> Tensor:
        return activate(messages, Activation(dropout=self._rate(self.message_dropout)))

    def _by_head(self, projected: Tensor) -> Tensor:
        return projected.reshape(projected.shape[0], math.prod(projected.shape[1:-1]) * self.heads, self.out_features)

    def _each_signal(self, by_head: Tensor, heads: int) -> Tensor:
        """A row for each of the layer's heads, repeated for those of a whole batch."""
        return by_head if heads == self.heads else by_head.repeat(heads // self.heads, 1)

    def _messages(self, x: Features) -> Tensor:
        return linear(x, self.weight)

    def _split(self, rows: Tensor) -> Tensor:
        return rows.unflatten(-1, (self.heads, self.out_features))

    def _looped(self, graph: Graph) -> tuple[Edges, Edges]:
        """The edges whose mean features an added loop takes, and the edges with those loops."""
        edges = self._edges(graph)
        missing = self._operator(graph).diagonal
        assert missing is not None
        return edges, edges.cached("looped", lambda: edges.with_loops(missing.nonzero()[:, 0]))

    def forward(
        self,
        x: Any,
        graph: AnyGraph,
        activation: Activation | None = None,
        return_attention: bool = False,
        *,
        edge_features: Any = None,
    ) -> Any:
        senders, receivers = two_sides(x, graph, self.in_features)
        e = self._checked(edge_features, self.edge_features)
        rate = self._rate(self.input_dropout)
        x = drop_features(senders, rate)
        if isinstance(graph, Graph) and e is None and isinstance(self.in_features, int):
            return self._on_matrix(x, graph, activation, return_attention)
        edges = self._edges(graph)
        if isinstance(graph, Graph) and self.self_loops:
            others, edges = self._looped(graph)
            e = None if e is None else torch.cat([e, others.aggregate(others.features(e), "mean")])
        messages = self._split(self._messages(x))
        own = x if isinstance(graph, Graph) else drop_features(receivers, rate)
        alpha = edges.softmax(self._logits(edges, messages, own, e))
        kept = edges.dropout(alpha, self._rate(self.attention_dropout))
        aggregated = edges.aggregate(kept.unsqueeze(-1) * edges.senders(self._dropped(messages)), weighted=False)
        joined = aggregated.flatten(-2) if self.concat else aggregated.mean(-2)
        out = nodes_last(activate(joined, activation, self.bias))
        if not return_attention:
            return out
        return out, Attention(edges.source, edges.target, nodes_last(real(alpha, "attention")))

    def _on_matrix(self, x: Features, graph: Graph, activation: Activation | None, return_attention: bool) -> Any:
        matrix = self._operator(graph)
        batch = tuple(x.shape[1:-1])
        joined = self.concat or self.heads == 1
        epilogue = {}
        if joined:
            heads = math.prod(batch) * self.heads
            bias = None if self.bias is None else self._each_signal(self.bias.view(self.heads, -1), heads)
            epilogue = {"bias": bias, "activation": activation}
        if return_attention:
            messages, alpha, own = self._score(matrix, x)
            out = self._weigh(matrix, messages, alpha, own, **epilogue)
        else:
            out = self._aggregate(matrix, x, **epilogue)
        if joined:
            out = nodes_last(out.reshape(out.shape[0], *batch, self.heads * self.out_features))
        else:
            out = nodes_last(activate(out.unflatten(1, (*batch, self.heads)).mean(-2), activation, self.bias))
        if not return_attention:
            return out
        order = graph.message_order()
        added = torch.arange(0, device=graph.device) if matrix.diagonal is None else matrix.diagonal.nonzero()[:, 0]
        source, target = (torch.cat([ends[order], added]) for ends in (matrix.pattern.columns, matrix.pattern.rows))
        weight = torch.cat([alpha[order], own[added]]).unflatten(1, (*batch, self.heads))
        return out, Attention(source, target, nodes_last(weight))

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, heads={self.heads}"


@replayable
class GATConv(_Attentive):
    """h′ᵥ = Σᵤ αᵥᵤ W hᵤ + b, αᵥᵤ ∝ wᵤᵥ exp(leaky_relu(aᵀ[W hᵥ ‖ W hᵤ])) (Veličković et al. 2018).

    Takes `(..., nodes, in_features)` or a sparse matrix. The heads are joined to `heads × out_features`, or
    averaged without `concat`. A node without a self-loop attends to itself with weight 1. The paper's three
    dropouts are on the input, on the attention, and on the messages W h after they are scored. With
    `return_attention=True` a call gives the output and an `Attention`.

    `edge_features` is the width of e, whose term W′ eᵤᵥ is joined to the two that are scored. An added loop has the
    mean of its node's incoming features. A `Bipartite` gets no loops, and a pair of `in_features` a W for each side.

    >>> out, attention = GATConv(4, 8, heads=2)(torch.ones(3, 4), Graph.from_edges([0], [2]), return_attention=True)
    >>> out.shape, attention.source, attention.target
    (torch.Size([3, 16]), tensor([0, 2, 0, 1, 2]), tensor([2, 0, 0, 1, 2]))
    """

    def _add_scoring(self) -> None:
        self.sender_attention = glorot(self.heads, self.out_features)
        self.receiver_attention = glorot(self.heads, self.out_features)
        self.edge_attention = None if self.edge_features is None else glorot(self.heads, self.out_features)
        receiving = both_widths(self.in_features)[1]
        self.receiver_weight = None if isinstance(self.in_features, int) else glorot(len(self.weight), receiving)

    def _logits(self, edges: Edges, messages: Tensor, own: Features, e: Tensor | None) -> Tensor:
        def scoring(weight: Tensor, attention: Tensor) -> Tensor:
            """⟨a, W h⟩ is (aᵀW) h, which needs no wide row."""
            return (weight.unflatten(0, (self.heads, -1)) * attention[..., None]).sum(1)

        weight = self.weight if self.receiver_weight is None else self.receiver_weight
        receiving = linear(own, scoring(weight, self.receiver_attention))
        scores = edges.receivers(receiving) + edges.senders((messages * self.sender_attention).sum(-1))
        if e is not None and self.edge is not None and self.edge_attention is not None:
            scores = scores + edge_term(edges, linear(e, scoring(self.edge.weight, self.edge_attention)), None, scores)
        return leaky_relu(scores, self.slope)

    def _project(self, x: Features, receivers: int) -> tuple[Tensor, Tensor, Tensor]:
        """The receivers' and senders' scores, and the messages."""
        messages = self._by_head(self._messages(x))
        vectors = (
            self._each_signal(each, messages.shape[1]) for each in (self.receiver_attention, self.sender_attention)
        )
        receiving, sending, messages = head_scores(messages, *vectors)
        return receiving if receivers == x.shape[0] else receiving[:receivers], sending, messages

    def _score(self, matrix: SparseMatrix, x: Features) -> tuple[Tensor, Tensor, Tensor]:
        receiving, sending, messages = self._project(x, matrix.shape[0])
        return messages, *attention_weights(matrix, receiving, sending, self.slope)

    def _aggregate(self, matrix: SparseMatrix, x: Features, **epilogue: Any) -> Tensor:
        receiving, sending, messages = self._project(x, matrix.shape[0])
        dropout = self._rate(self.attention_dropout)
        return attend(
            matrix, receiving, sending, self._dropped(messages), slope=self.slope, dropout=dropout, **epilogue
        )


@replayable
class GATv2Conv(_Attentive):
    """h′ᵥ = Σᵤ αᵥᵤ W hᵤ + b, αᵥᵤ ∝ wᵤᵥ exp(aᵀ leaky_relu(W′ hᵥ + W hᵤ + c)) (Brody et al. 2022).

    Unlike in `GATConv`, whose options it takes, each node can rank the same senders differently.

    >>> GATv2Conv(4, 8, heads=2, concat=False)(torch.ones(3, 4), Graph.from_edges([0, 1], [1, 2])).shape
    torch.Size([3, 8])
    """

    @property
    def scores_per_edge(self) -> int:
        """Its softmax is not fused, so a tape would keep some forty arrays with so many numbers for each edge."""
        return self.heads

    def _add_scoring(self) -> None:
        self.receiver_weight = glorot(len(self.weight), both_widths(self.in_features)[1])
        self.score_bias = nn.Parameter(torch.zeros(len(self.weight)))
        self.attention = glorot(self.heads, self.out_features)

    def _logits(self, edges: Edges, messages: Tensor, own: Features, e: Tensor | None) -> Tensor:
        queries = linear(own, self.receiver_weight, bias=self.score_bias)
        pairs = edges.receivers(queries) + edges.senders(messages.flatten(-2))
        if e is not None:
            pairs = pairs + edge_term(edges, e, self.edge, pairs)
        return (leaky_relu(self._split(pairs), self.slope) * self.attention).sum(-1)

    def _score(self, matrix: SparseMatrix, x: Features) -> tuple[Tensor, Tensor, Tensor]:
        messages = self._by_head(self._messages(x))
        queries = self._by_head(receivers_linear(x, self.receiver_weight, matrix.shape[0], bias=self.score_bias))
        vectors = self._each_signal(self.attention, messages.shape[1])
        own = pair_scores(matrix.pattern.loops(), queries, messages, vectors, self.slope)
        logits = pair_scores(matrix.pattern, queries, messages, vectors, self.slope)
        return messages, *looped_softmax(matrix, logits, own)
