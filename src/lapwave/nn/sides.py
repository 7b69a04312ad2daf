"""What a layer reads on the two sides of its edges, and on the edges themselves."""

from typing import Any

import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.graph import Bipartite, Graph
from lapwave.messages import Edges
from lapwave.nn.features import Features, as_features, layer_input, node_rows
from lapwave.nn.layer import Layer

AnyGraph = Graph | Bipartite
# One number of features, or the senders' and the receivers'.
Widths = int | tuple[int, int]


def both_widths(in_features: Widths) -> tuple[int, int]:
    return (in_features[0], in_features[1]) if isinstance(in_features, tuple | list) else (in_features, in_features)


def two_sides(x: Any, graph: AnyGraph, in_features: Widths) -> tuple[Features, Features]:
    """The senders' and the receivers' checked features, with the nodes on the first axis.

    For a block, both have a row for each of its nodes.
    """
    sending, receiving = both_widths(in_features)
    is_pair = isinstance(x, tuple | list)
    if not isinstance(graph, Bipartite):
        if is_pair or sending != receiving:
            raise InputError("Features for two sides need a `lapwave.Bipartite`, which numbers the sides apart.")
        features = layer_input(x, graph, sending)
        return features, features
    if not is_pair or len(x) != 2:
        raise InputError("On a bipartite graph, pass the features as a pair: `layer((senders, receivers), graph)`.")
    return (
        node_rows(as_features(x[0]), graph.num_senders, sending, graph.device, "senders"),
        node_rows(as_features(x[1]), graph.num_receivers, receiving, graph.device, "receivers"),
    )


class EdgeLayer(Layer):
    """A layer whose messages are written on `graph.messages()`. `edge_features` is their width, or None."""

    edge_features: int | None = None

    def _edges(self, graph: AnyGraph) -> Edges:
        return graph.messages()

    def _checked(self, e: Any, width: int | None) -> Tensor | None:
        """Edge features as a matrix, if the layer takes any."""
        name = type(self).__name__
        if width is None and e is not None:
            raise InputError(f"This {name} takes no edge features. Make it with `edge_features=` set to their width.")
        if width is None:
            return None
        if e is None:
            raise InputError(f"This {name} needs `edge_features=`, by that keyword, with a row for each edge.")
        dtype = next(self.parameters()).dtype
        is_dense = isinstance(e, Tensor) and e.layout == torch.strided
        if not is_dense or (e.dtype != dtype and not torch.is_autocast_enabled(e.device.type)):
            raise InputError(
                f"Edge features must be a dense tensor of {dtype}: use `torch.as_tensor(e, dtype={dtype})`."
            )
        if e.shape[1:] != (width,) and (e.dim(), width) != (1, 1):
            raise InputError(f"This {name} takes edge features of shape (edges, {width}), but got {tuple(e.shape)}.")
        return e.reshape(e.shape[0], width)


def edge_term(edges: Edges, e: Tensor, linear: nn.Module | None, like: Tensor) -> Tensor:
    """Each edge's row of features after a linear map, ready to be added to rows of this many axes."""
    rows = edges.features(e) if linear is None else linear(edges.features(e))
    return rows.reshape(rows.shape[0], *[1] * (like.dim() - 2), rows.shape[1])
