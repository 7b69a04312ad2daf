"""Every layer of PyG that needs no compiled add-on, before and after `accelerate`."""

import copy
import functools
import inspect
from typing import NamedTuple

import pytest
import torch
from torch import nn

import lapwave as lw

pyg = pytest.importorskip("torch_geometric.nn")

# Wider than a tensor that may be held whole, so that the report shows whatever is not fused.
W, NODES, RECEIVERS, EDGES = 20, 13, 9, 60


def mlp(*widths):
    return nn.Sequential(nn.Linear(widths[0], widths[1]), nn.ReLU(), nn.Linear(widths[1], widths[-1]))


class Case(NamedTuple):
    name: str
    args: tuple
    options: dict
    inputs: str
    verdict: str


def case(name, *args, inputs="x index", verdict="fused", **options):
    return Case(name, args, options, inputs, verdict)


DEGREES = torch.tensor([1, 2, 3, 2, 1])
KINDS = (["a", "b"], [("a", "to", "b"), ("b", "from", "a"), ("a", "near", "a")])
TILED = "on tiles"
CASES = [
    case("AGNNConv"),
    case("AntiSymmetricConv", W),
    case("APPNP", 2, 0.1, inputs="x index weight"),
    case("ARMAConv", W, W, 2, 2, inputs="x index weight"),
    case("CGConv", W, 3, inputs="pair across attr"),
    case("ChebConv", W, W, 3, inputs="x index weight"),
    case("ClusterGCNConv", W, W, 0.5),
    case("DirGNNConv", lambda: pyg.SAGEConv(W, W)),
    case("DNAConv", W, 2, inputs="stack index", verdict="partly"),
    case("EdgeConv", lambda: nn.Sequential(nn.Linear(2 * W, W), nn.ReLU()), inputs="pair across"),
    case("EdgeConv", lambda: mlp(2 * W, W), verdict=TILED),
    case("EdgeConv", lambda: mlp(2 * W, W), aggr="mean"),
    case("EGConv", W, 2 * W, ["symnorm", "max", "std"], 2),
    case("FAConv", W, inputs="x x index"),
    case("FastRGCNConv", W, W, 3, inputs="x index types", verdict="partly"),
    case("FeaStConv", W, W, 3),
    case("FiLMConv", W, W, 3, inputs="x index types"),
    case("GATConv", W, W, 3),
    case("GATConv", (W, W), W, 2, edge_dim=3, concat=False, add_self_loops=False, inputs="pair across attr"),
    case("GatedGraphConv", W, 2, inputs="x index weight"),
    case("GATv2Conv", W, W, 3, edge_dim=3, inputs="x index attr"),
    case("GATv2Conv", (W, W), W, inputs="pair across"),
    case("GCN2Conv", W, 0.1, inputs="x x index weight"),
    case("GCNConv", W, W),
    case("GCNConv", W, W, improved=True, flow="target_to_source", inputs="x index weight"),
    case("GCNConv", W, W, inputs="batch index"),
    case("GENConv", W, W, learn_t=True, edge_dim=3, norm="layer", inputs="pair across attr"),
    case("GeneralConv", W, W, 3, heads=2, attention=True, directed_msg=False, inputs="x index attr"),
    case("GINConv", lambda: mlp(W, W), train_eps=True, inputs="pair across"),
    case("GINEConv", lambda: mlp(W, W), inputs="pair across wide"),
    case("GINEConv", lambda: mlp(W, W), edge_dim=3, inputs="x index attr"),
    case("GMMConv", W, W, 3, 2, inputs="pair across attr"),
    case("GPSConv", W, lambda: pyg.GCNConv(W, W), 2, norm=None),
    case("GraphConv", W, W, aggr="min", inputs="pair across weight"),
    case("HANConv", W, W, KINDS, 2, inputs="kinds relations"),
    case("HEATConv", W, W, 2, 3, 4, 3, 4, 2, inputs="x index node_types types attr", verdict="partly"),
    case("HeteroConv", lambda: {kind: pyg.SAGEConv((W, W), W) for kind in KINDS[1]}, inputs="kinds relations"),
    case("HGTConv", W, W, KINDS, 2, inputs="kinds relations"),
    case("HypergraphConv", W, W),
    case("LEConv", W, W, inputs="pair across weight"),
    case("LGConv", inputs="x index weight"),
    case("MeshCNNConv", W, W, inputs="x mesh", verdict="partly"),
    case("MFConv", W, W, inputs="pair across"),
    case("MixHopConv", W, W, inputs="x index weight"),
    case("NNConv", W, W, lambda: mlp(3, W, W * W), inputs="pair across attr", verdict=TILED),
    case("PDNConv", W, W, 3, 4, inputs="x index attr"),
    case("PNAConv", W, 2 * W, ["mean", "min", "max", "std"], ["identity", "amplification"], DEGREES, towers=2),
    case(
        "PointGNNConv", lambda: mlp(W, 3), lambda: mlp(W + 3, W), lambda: mlp(W, W), inputs="x pos index", verdict=TILED
    ),
    case("PointNetConv", lambda: nn.Linear(W + 3, W), inputs="x pos index"),
    case("PointTransformerConv", W, W, inputs="x pos index"),
    case("PPFConv", lambda: nn.Linear(W + 4, W), add_self_loops=False, inputs="x pos pos loopless"),
    case("ResGatedGraphConv", W, W, inputs="pair across"),
    case("ResGatedGraphConv", W, W, edge_dim=3, inputs="x index attr"),
    case("RGATConv", W, W, 3, inputs="x index types", verdict="partly"),
    case("RGCNConv", W, W, 3, num_bases=2, inputs="pair across types"),
    case("SAGEConv", W, W, inputs="pair across"),
    case("SAGEConv", W, W, ["max", "var", "softmax", "powermean"], project=True),
    case("SAGEConv", W, W, "median", verdict="holds"),
    case("SGConv", W, W, 2, inputs="x index weight"),
    case("SignedConv", W, W, True, inputs="x index loopless"),
    case("SimpleConv", "mean", "self_loop", inputs="x index weight"),
    case("SSGConv", W, W, 0.1, 2, inputs="x index weight"),
    case("SuperGATConv", W, W, 2),
    case("TAGConv", W, W, inputs="x index weight"),
    case("TransformerConv", W, W, 2, beta=True, inputs="pair across"),
    case("TransformerConv", W, W, 2, edge_dim=3, inputs="x index attr"),
    case("WLConvContinuous", inputs="pair across weight"),
    *(case(name, W, W, inputs="x csr") for name in ("GCNConv", "SAGEConv", "GATConv", "GATv2Conv", "TransformerConv")),
    case("SAGEConv", W, W, "max", inputs="x csr"),
    case("GraphConv", W, W, inputs="x coo"),
    case("GATConv", W, W, add_self_loops=False, inputs="x sorted"),
]
NEED_ADD_ONS = {"DynamicEdgeConv", "FusedGATConv", "GravNetConv", "PANConv", "SplineConv", "XConv"}


def listing(receivers):
    """Directed and unsorted, with repeats and loops. The last two nodes of each side have no edge."""
    index = torch.stack([torch.randint(NODES - 2, (EDGES,)), torch.randint(receivers - 2, (EDGES,))])
    index[:, -3:] = index[:, :3]
    index[1, 3:6] = index[0, 3:6] = torch.tensor([1, 1, 2])
    return index


def inputs_for(names):
    from torch_geometric import EdgeIndex

    def learned(*shape):
        return torch.randn(*shape, dtype=torch.float64, requires_grad=True)

    def matrix():
        return torch.sparse_coo_tensor(listing(NODES), torch.ones(EDGES).double(), (NODES, NODES)).coalesce()

    makers = {
        "x": lambda: learned(NODES, W),
        "pair": lambda: (learned(NODES, W), learned(RECEIVERS, W)),
        "batch": lambda: learned(2, NODES, W),
        "stack": lambda: learned(NODES, 2, W),
        "pos": lambda: learned(NODES, 3),
        "index": lambda: listing(NODES),
        "across": lambda: listing(RECEIVERS),
        "loopless": lambda: (index := listing(NODES))[:, index[0] != index[1]],
        "sorted": lambda: EdgeIndex(listing(NODES), sparse_size=(NODES, NODES)).sort_by("col")[0],
        "mesh": lambda: torch.stack([torch.randint(NODES, (4 * NODES,)), torch.arange(4 * NODES) // 4]),
        "csr": lambda: matrix().to_sparse_csr(),
        "coo": matrix,
        "weight": lambda: (torch.rand(EDGES, dtype=torch.float64) + 0.1).requires_grad_(),
        "attr": lambda: learned(EDGES, 3),
        "wide": lambda: learned(EDGES, W),
        "types": lambda: torch.randint(3, (EDGES,)),
        "node_types": lambda: torch.randint(2, (NODES,)),
        "kinds": lambda: {"a": learned(NODES, W), "b": learned(RECEIVERS, W)},
        "relations": lambda: dict(zip(KINDS[1], (listing(9), listing(9).flip(0), listing(NODES)), strict=True)),
    }
    return [makers[name]() for name in names.split()]


def outputs_and_gradients(layer, inputs):
    leaves = torch.utils._pytree.tree_leaves
    outputs = leaves(layer(*inputs))
    torch.manual_seed(1)
    loss = sum((out * torch.randn_like(out)).sum() for out in outputs)
    learned = [each for each in (*leaves(inputs), *layer.parameters()) if each.requires_grad]
    return outputs, torch.autograd.grad(loss, learned, allow_unused=True, materialize_grads=True)


@functools.cache
def run(place):
    name, args, options, inputs, _ = CASES[place]
    torch.manual_seed(place)
    layer = getattr(pyg, name)(*(each() if inspect.isfunction(each) else each for each in args), **options)
    layer, given = layer.double().eval(), inputs_for(inputs)
    torch.set_default_dtype(torch.float64)
    try:
        expected = outputs_and_gradients(copy.deepcopy(layer), given)
        found = outputs_and_gradients(lw.accelerate(layer), given)
    finally:
        torch.set_default_dtype(torch.float32)
    return found, expected, lw.acceleration_report(layer)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("place", range(len(CASES)), ids=[f"{each.name}-{each.inputs}" for each in CASES])
def test_outputs_and_gradients_are_pygs(place):
    found, expected, report = run(place)
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-9)
    assert all(type(out) is torch.Tensor for out in found[0])
    verdicts = [line.split(")  ")[1].strip() for line in report.splitlines()[1:]]
    assert verdicts
    wanted = CASES[place].verdict
    assert all(verdict == wanted if wanted == "fused" else wanted in verdict for verdict in verdicts), report


def test_every_layer_that_passes_messages_has_a_case():
    layers = {getattr(pyg.conv, name).__name__ for name in pyg.conv.__all__ if not name.startswith("CuGraph")}
    assert layers - {each.name for each in CASES} - NEED_ADD_ONS == {"MessagePassing", "WLConv"}
