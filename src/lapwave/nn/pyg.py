"""Layers trained in PyTorch Geometric, read by their attributes so that it is never imported."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lapwave.errors import InputError
from lapwave.nn.pyg_layers import (
    PyGChebConv,
    PyGEdgeConv,
    PyGGATConv,
    PyGGatedGCNConv,
    PyGGATv2Conv,
    PyGGCNConv,
    PyGGINEConv,
    PyGRGCNConv,
    PyGSAGEConv,
    PyGTransformerConv,
)
from lapwave.nn.sage import Aggregator
from lapwave.nn.sides import Widths, both_widths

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
    """Our layer with the options and a copy of the weights of a PyG layer.

    It takes `GCNConv`, `ChebConv`, `SAGEConv`, `GATConv`, `GATv2Conv`, `GINEConv`, `EdgeConv`, `ResGatedGraphConv`,
    `TransformerConv` and `RGCNConv`.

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
    ours.load_state_dict(
        {key: tensor.detach().clone(memory_format=torch.contiguous_format) for key, tensor in sources.items()},
        assign=True,
    )
    for key, parameter in ours.named_parameters():
        parameter.requires_grad_(sources[key].requires_grad)
    return ours.train(layer.training)


def _require(layer: Any, option: str, *supported: object) -> None:
    if (value := getattr(layer, option)) not in supported:
        raise InputError(
            f"This {type(layer).__name__} has `{option}={value!r}`, and ours can match only "
            f"{' or '.join(map(repr, supported))}. Keep it, and use `lapwave.accelerate`."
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
    out_features = neighbors.weight.shape[0]
    in_features = _widths(neighbors.weight, root.weight, False)
    aggregator = _AGGREGATORS[layer.aggr, layer.project]
    ours = PyGSAGEConv(
        in_features, out_features, aggregator, normalize=layer.normalize, bias=neighbors.bias is not None
    )
    pool = {"pool.weight": layer.lin.weight, "pool.bias": layer.lin.bias} if layer.project else {}
    return ours, {"weight": neighbors.weight, "bias": neighbors.bias, "root_weight": root.weight, **pool}


def _widths(sending: Tensor, receiving: Tensor, is_pair: bool, edge_features: int | None = None) -> Widths:
    """From the two weights, which may also take the edge's features."""
    widths = sending.shape[1] - (edge_features or 0), receiving.shape[1] - (edge_features or 0)
    return widths if is_pair or widths[0] != widths[1] else widths[0]


def _of_linear(name: str, linear: Any) -> dict[str, Tensor | None]:
    return {} if linear is None else {f"{name}.weight": linear.weight, f"{name}.bias": linear.bias}


def _attention_options(layer: Any) -> dict[str, Any]:
    _require(layer, "aggr", "add", "sum")
    _require(layer, "residual", False)
    if layer.edge_dim is not None and layer.add_self_loops:
        _require(layer, "fill_value", "mean")
    return {
        "out_features": layer.out_channels,
        "heads": layer.heads,
        "edge_features": layer.edge_dim,
        "concat": layer.concat,
        "slope": layer.negative_slope,
        "attention_dropout": layer.dropout,
        "self_loops": layer.add_self_loops,
        "bias": layer.bias is not None,
    }


def _gat(layer: Any) -> _Converted:
    is_pair = layer.lin is None
    sending, receiving = (layer.lin_src.weight, layer.lin_dst.weight) if is_pair else (layer.lin.weight,) * 2
    return PyGGATConv(_widths(sending, receiving, is_pair), **_attention_options(layer)), {
        "weight": sending,
        "receiver_weight": receiving if is_pair else None,
        "bias": layer.bias,
        "sender_attention": layer.att_src[0],
        "receiver_attention": layer.att_dst[0],
        "edge_attention": None if layer.att_edge is None else layer.att_edge[0],
        **_of_linear("edge", layer.lin_edge),
    }


def _gatv2(layer: Any) -> _Converted:
    _require(layer, "share_weights", False)
    sending, receiving = layer.lin_l, layer.lin_r
    return PyGGATv2Conv(_widths(sending.weight, receiving.weight, False), **_attention_options(layer)), {
        "weight": sending.weight,
        "message_bias": sending.bias,
        "receiver_weight": receiving.weight,
        "score_bias": _or_zeros(receiving.bias, receiving.weight),
        "attention": layer.att[0],
        "bias": layer.bias,
        **_of_linear("edge", layer.lin_edge),
    }


def _or_zeros(bias: Tensor | None, weight: Tensor) -> Tensor:
    """A bias that PyG lacks is frozen at 0."""
    return weight.new_zeros(weight.shape[0]) if bias is None else bias


def _of_network(network: nn.Module) -> dict[str, Tensor | None]:
    return {f"network.{key}": tensor for key, tensor in network.state_dict(keep_vars=True).items()}


def _input_width(layer: Any) -> int:
    weight = next((each for each in layer.nn.parameters() if each.dim() == 2), None)
    if weight is None:
        raise InputError(f"The `nn` of this {type(layer).__name__} has no weight matrix that shows its input's width.")
    return weight.shape[1]


def _gine(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    edge_features = None if layer.lin is None else layer.lin.weight.shape[1]
    ours = PyGGINEConv(copy.deepcopy(layer.nn), _input_width(layer), edge_features)
    return ours, {"epsilon": layer.eps[0], **_of_linear("edge", layer.lin), **_of_network(layer.nn)}


def _edge_conv(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum", "mean", "max")
    ours = PyGEdgeConv(_input_width(layer) // 2, 1, aggregator="sum" if layer.aggr == "add" else layer.aggr)
    ours.network = copy.deepcopy(layer.nn)
    return ours, _of_network(layer.nn)


def _gated(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    _require(layer, "root_weight", True)
    if type(layer.act) is not nn.Sigmoid:
        _require(layer, "act", "Sigmoid()")
    key = layer.lin_key
    query = layer.lin_query
    value = layer.lin_value
    widths = _widths(query.weight, key.weight, False, layer.edge_dim)
    sending, receiving = both_widths(widths)
    tensors = {
        "root.weight": layer.lin_skip.weight,
        "root.bias": _or_zeros(layer.bias, key.weight),
        "receiver_gate.weight": key.weight[:, :receiving],
        "receiver_gate.bias": key.bias + query.bias,
        "sender_gate.weight": query.weight[:, :sending],
        "value.weight": value.weight[:, :sending],
        "value.bias": value.bias,
    }
    if layer.edge_dim is not None:
        tensors["edge_gate.weight"] = key.weight[:, receiving:] + query.weight[:, sending:]
        tensors["edge_value.weight"] = value.weight[:, sending:]
    return PyGGatedGCNConv(widths, layer.out_channels, edge_features=layer.edge_dim, normalize=False), tensors


def _transformer(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum")
    _require(layer, "root_weight", True)
    _require(layer, "beta", False)
    ours = PyGTransformerConv(
        _widths(layer.lin_key.weight, layer.lin_query.weight, False),
        layer.out_channels,
        layer.heads,
        edge_features=layer.edge_dim,
        concat=layer.concat,
        attention_dropout=layer.dropout,
        bias=layer.lin_key.bias is not None,
    )
    tensors = _of_linear("root", layer.lin_skip)
    for name in ("query", "key", "value", "edge"):
        tensors |= _of_linear(name, getattr(layer, f"lin_{name}"))
    return ours, tensors


def _rgcn(layer: Any) -> _Converted:
    _require(layer, "aggr", "add", "sum", "mean")
    _require(layer, "num_blocks", None)
    if layer.root is None:
        raise InputError("This RGCNConv has `root_weight=False`, and ours always has that weight.")
    ours = PyGRGCNConv(
        _widths(layer.weight[0].T, layer.root.T, False),
        layer.out_channels,
        layer.num_relations,
        bases=layer.num_bases,
        aggregator="mean" if layer.aggr == "mean" else "sum",
        bias=layer.bias is not None,
    )
    return ours, {"weight": layer.weight.mT, "mixture": layer.comp, "root_weight": layer.root.T, "bias": layer.bias}


_CONVERTERS: dict[str, Callable[[Any], _Converted]] = {
    "GCNConv": _gcn,
    "ChebConv": _chebyshev,
    "SAGEConv": _sage,
    "GATConv": _gat,
    "GATv2Conv": _gatv2,
    "GINEConv": _gine,
    "EdgeConv": _edge_conv,
    "ResGatedGraphConv": _gated,
    "TransformerConv": _transformer,
    "RGCNConv": _rgcn,
}
