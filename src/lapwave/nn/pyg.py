"""Layers trained in PyTorch Geometric, read by their attributes so that it is never imported."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.nn.pyg_layers import PyGChebConv, PyGGATConv, PyGGCNConv, PyGSAGEConv
from lapwave.nn.sage import Aggregator

# Our layer, and PyG's tensor for each of its parameters.
_Converted = tuple[nn.Module, dict[str, Tensor | None]]

# By PyG's `aggr` and `project`.
_AGGREGATORS: dict[tuple[str, bool], Aggregator] = {
    ("mean", False): "mean",
    ("sum", False): "sum",
    ("add", False): "sum",
    ("max", False): "max",
    ("mean", True): "mean_pool",
    ("max", True): "max_pool",
}


def from_pyg(layer: Any) -> nn.Module:
    """Our layer with the options and a copy of the weights of a PyG `GCNConv`, `ChebConv`, `SAGEConv` or `GATConv`.

    Type, device, mode and frozen parameters carry over. An option with no equal here is refused by name.
    On `Graph.from_pyg(data)`, outputs and gradients are PyG's: the layer keeps its rules for direction, loops, repeated
    edges and weights. PyG's `ChebConv` takes λmax at each call; the copy uses 2, which is PyG's default.
    """
    name = type(layer).__name__
    # A subclass, or a layer of the same name, may compute anything.
    if name not in _CONVERTERS or not type(layer).__module__.startswith("torch_geometric."):
        raise InputError(
            f"`from_pyg` takes one PyG layer ({', '.join(_CONVERTERS)}), not {type(layer).__module__}.{name}. "
            "Convert a network layer by layer."
        )
    if any(map(nn.parameter.is_lazy, layer.parameters())):
        raise InputError(f"This {name} has no weights yet. Call it once, or load its state, before converting it.")
    _require(layer, "flow", "source_to_target")
    # Making a layer draws weights, which must not move the caller's random state; `no_grad` would hide what is frozen.
    with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.inference_mode(False), torch.enable_grad():
        ours, tensors = _CONVERTERS[name](layer)
    sources = {key: tensor for key, tensor in tensors.items() if tensor is not None}
    ours.load_state_dict({key: tensor.detach().clone() for key, tensor in sources.items()}, assign=True)
    for key, parameter in ours.named_parameters():
        parameter.requires_grad_(sources[key].requires_grad)
    return ours.train(layer.training)


def _require(layer: Any, option: str, *supported: object) -> None:
    if (value := getattr(layer, option)) not in supported:
        raise InputError(
            f"This {type(layer).__name__} has `{option}={value!r}`, and ours can match only "
            f"{' or '.join(map(repr, supported))}. Write the layer from the primitives in `lapwave.sparse`."
        )


def _gcn(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    _require(layer, "normalize", True)
    if layer.improved and layer.add_self_loops:
        raise InputError(
            "This GCNConv has `improved=True`, which PyG ignores when it is given no edge weights. If it was trained "
            "without them, set `layer.improved = False` and convert it. If with them, also set `self_loop = 2.0` "
            "on the result."
        )
    out_features, in_features = layer.lin.weight.shape
    ours = PyGGCNConv(in_features, out_features, layer.bias is not None, self_loop=float(layer.add_self_loops))
    return ours, {"weight": layer.lin.weight, "bias": layer.bias}


def _chebyshev(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    # PyG multiplies by the transpose of the `rw` Laplacian, and scales D − A by whichever graphs share the batch.
    _require(layer, "normalization", "sym")
    weight = torch.stack([term.weight for term in layer.lins])
    terms, out_features, in_features = weight.shape
    return PyGChebConv(in_features, out_features, terms - 1, layer.bias is not None), {
        "weight": weight,
        "bias": layer.bias,
    }


def _sage(layer: Any) -> _Converted:
    _require(layer, "aggr", *(aggr for aggr, project in _AGGREGATORS if project == layer.project))
    _require(layer, "root_weight", True)
    neighbors, root = layer.lin_l, layer.lin_r
    out_features, in_features = neighbors.weight.shape
    if root.weight.shape[1] != in_features:
        _require(layer, "in_channels", in_features)
    aggregator = _AGGREGATORS[layer.aggr, layer.project]
    ours = PyGSAGEConv(
        in_features, out_features, aggregator, normalize=layer.normalize, bias=neighbors.bias is not None
    )
    pool = {"pool.weight": layer.lin.weight, "pool.bias": layer.lin.bias} if layer.project else {}
    return ours, {"weight": neighbors.weight, "bias": neighbors.bias, "root_weight": root.weight, **pool}


def _gat(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    _require(layer, "edge_dim", None)
    _require(layer, "residual", False)
    if layer.lin is None:  # A pair of sizes gives senders and receivers separate weights.
        _require(layer, "in_channels", layer.lin_src.weight.shape[1])
    ours = PyGGATConv(
        layer.lin.weight.shape[1],
        layer.out_channels,
        layer.heads,
        concat=layer.concat,
        slope=layer.negative_slope,
        attention_dropout=layer.dropout,
        self_loops=layer.add_self_loops,
        bias=layer.bias is not None,
    )
    attention = {"sender_attention": layer.att_src[0], "receiver_attention": layer.att_dst[0]}
    return ours, {"weight": layer.lin.weight, "bias": layer.bias, **attention}


_CONVERTERS: dict[str, Callable[[Any], _Converted]] = {
    "GCNConv": _gcn,
    "ChebConv": _chebyshev,
    "SAGEConv": _sage,
    "GATConv": _gat,
}
