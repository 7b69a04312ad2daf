"""The switch, and every public layer, model, filter and task on devices without tuned kernels."""

import copy
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from simulated import DEVICE, simulated_device

import lapwave as lw
from lapwave.kernels import cpu, reference
from lapwave.sparse import backends, use_backend

NODES, WIDTH = 14, 4


def test_the_switch_holds_for_a_block_or_from_then_on():
    x = torch.ones(1)
    with use_backend("reference"):
        assert backends.kernels_for(x) is reference
        use_backend("tuned")
        assert backends.kernels_for(x) is cpu
        use_backend("reference")
        assert backends.kernels_for(x) is reference
    assert backends.kernels_for(x) is cpu
    with pytest.raises(lw.InputError, match="'auto', 'reference', 'tuned', not 'numpy'"):
        use_backend("numpy")


ENVIRONMENT = """
import os, torch, lapwave as lw
try:
    lw.Graph
except lw.InputError as error:
    print(error)
os.environ["LAPWAVE_BACKEND"] = "reference"
from lapwave.sparse.backends import kernels_for
print(kernels_for(torch.ones(1)).__name__)
"""


def test_the_environment_makes_the_first_choice():
    environment = os.environ | {"LAPWAVE_BACKEND": "refrence"}
    done = subprocess.run([sys.executable, "-c", ENVIRONMENT], env=environment, capture_output=True, text=True)
    refusal, chosen = done.stdout.splitlines()
    assert refusal == "`LAPWAVE_BACKEND` must be one of 'auto', 'reference', 'tuned', not 'refrence'."
    assert chosen == "lapwave.kernels.reference"


def learning(make):
    """A case for a module that is called as `module(x, graph)`."""
    return make, lambda module, x, graph: module(x, graph)


def filtering(apply):
    """A case for `apply(t, L, x)`, with a parameter t."""
    return (
        lambda: torch.nn.ParameterList([torch.tensor(0.7)]),
        lambda module, x, graph: apply(module[0], graph.laplacian("sym"), x),
    )


def listed_senders(graph):
    return graph.messages().source[: graph.num_listed]


def there_and_back(bank, t, laplacian, x):
    on = bank.on(laplacian, degree=8)
    return on.synthesize(on.analyze(x).sin())


nn, models, filters = lw.nn, lw.models, lw.filters
SIZES = WIDTH, WIDTH, WIDTH
CASES = {
    **{
        name: learning(partial(getattr(nn, name), WIDTH, WIDTH))
        for name in ["ChebConv", "FirstOrderConv", "GATConv", "GATv2Conv", "GCNConv", "GINConv", "SAGEConv"]
    },
    **{
        name: (
            partial(getattr(nn, name), WIDTH, WIDTH, edge_features=2),
            lambda layer, x, graph: layer(x, graph, edge_features=x[listed_senders(graph), :2]),
        )
        for name in ["GINEConv", "GatedGCNConv", "TransformerConv"]
    },
    "EchoStateConv": learning(partial(nn.EchoStateConv, WIDTH, WIDTH, iterations=3)),
    "GlobalAttention": (partial(nn.GlobalAttention, WIDTH, WIDTH), lambda layer, x, graph: layer(x)),
    "GINE": (
        partial(models.GINE, *SIZES, edge_features=2),
        lambda net, x, graph: net(x, graph, x[listed_senders(graph), :2]),
    ),
    "GESN": learning(partial(models.GESN, *SIZES, iterations=3)),
    "SGFormer": learning(partial(models.SGFormer, *SIZES)),
    **{
        name: (partial(getattr(models, name), *sizes), lambda net, x, g: net(torch.stack([x, x * x, -x] * 5), g))
        for name, sizes in {"STGCN": SIZES, "GraphReservoir": SIZES[:2]}.items()
    },
    "EdgeConv": learning(partial(nn.EdgeConv, WIDTH, WIDTH, WIDTH)),
    "RGCNConv": (
        partial(nn.RGCNConv, WIDTH, WIDTH, 2),
        lambda layer, x, graph: layer(x, graph, listed_senders(graph) % 2),
    ),
    **{
        f"SAGEConv {kind}": learning(partial(nn.SAGEConv, WIDTH, WIDTH, aggregator=kind))
        for kind in ["max_pool", "lstm"]
    },
    "FilterConv": learning(partial(nn.FilterConv, 7, start=lambda lam: (-lam).exp())),
    "FilterConv by channel": learning(partial(nn.FilterConv, 3, channels=WIDTH)),
    "PageRankConv": learning(nn.PageRankConv),
    "SpectralConv": learning(partial(nn.SpectralConv, WIDTH, WIDTH, spline=4)),
    "GCNIIConv": (partial(nn.GCNIIConv, WIDTH), lambda layer, x, graph: layer(x, graph, initial=x * x)),
    "Linear": (partial(nn.Linear, WIDTH, WIDTH), lambda layer, x, graph: layer(x)),
    "BatchNorm": (partial(nn.BatchNorm, WIDTH), lambda layer, x, graph: layer(x)),
    "LayerNorm": (partial(nn.LayerNorm, WIDTH), lambda layer, x, graph: layer(x)),
    "PairNorm": (nn.PairNorm, lambda layer, x, graph: layer(x)),
    "cluster_pool": (torch.nn.Module, lambda _, x, graph: nn.cluster_pool(x, lw.graclus(graph))),
    "readout": (torch.nn.Module, lambda _, x, graph: nn.readout(x, lw.GraphBatch.from_sizes(graph, [NODES]), "max")),
    **{
        name: learning(partial(getattr(models, name), *SIZES))
        for name in ["APPNP", "BernNet", "ChebNet", "ChebNetII", "GCN", "GCNII", "GIN", "GPRGNN", "MLP", "SAGE"]
    },
    "GAT": learning(partial(models.GAT, *SIZES, heads=2, attention_dropout=0.3)),
    "SGC": learning(partial(models.SGC, WIDTH, WIDTH)),
    "Network": learning(partial(models.Network, lambda a, b, _: nn.GCNConv(a, b), *SIZES, norm="layer")),
    "Decoupled": learning(lambda: models.Decoupled(nn.FilterConv(3), *SIZES)),
    "Joined": (lambda: models.Joined([WIDTH] * 2, WIDTH, models.GCN(*SIZES)), lambda net, x, g: net([x, x * x], g)),
    "GraphNetwork": (
        partial(models.GraphNetwork, models.GIN, *SIZES),
        lambda net, x, graph: net(torch.cat([x, x * x, -x]), lw.GraphBatch.from_graphs([graph] * 3)),
    ),
    **{
        name: filtering(lambda t, L, x, name=name: getattr(filters, name)(t).on(L) @ x)
        for name in ["Heat", "Tikhonov", "PageRank", "Wave"]
    },
    "Heat, fixed": filtering(lambda t, L, x: filters.Heat(0.7).on(L) @ x),
    "Heat, exact": filtering(lambda t, L, x: filters.Heat(t).on(L, exact=True) @ x),
    "Response": filtering(lambda t, L, x: filters.Response(lambda lam: (t * lam).sin()).on(L, degree=9) @ x),
    "LowPass": filtering(lambda t, L, x: filters.LowPass(0.9).on(L) @ x),
    "HighPass": filtering(lambda t, L, x: filters.HighPass(0.9).on(L, degree=9) @ x),
    "BandPass": filtering(lambda t, L, x: filters.BandPass(0.5, 1.2).on(L) @ x),
    "Bank": filtering(lambda t, L, x: there_and_back(filters.Bank([filters.Heat(t), filters.Tikhonov(t)]), t, L, x)),
    **{
        name: filtering(partial(there_and_back, getattr(filters, name)(3)))
        for name in ["SplineWavelets", "MexicanHat", "Meyer", "Itersine"]
    },
    "fourier_basis": filtering(lambda t, L, x: lw.fourier_basis(L, 5).filter(filters.Heat(t), x)),
    "dirichlet_energy": (torch.nn.Module, lambda _, x, graph: lw.spectral.dirichlet_energy(graph, x)),
}
# Eigenvectors and clusters have no gradient in the weights.
FIXED_WEIGHTS = {"SpectralConv", "fourier_basis", "cluster_pool"}


def test_every_public_layer_model_and_filter_has_a_case():
    public = {name for package in (nn, models, filters) for name in package.__all__}
    assert public - CASES.keys() <= {"Attention", "Filter", "FilterBank", "from_pyg", "layer_by_layer"}


def outcome(name, module, device, learns_weights):
    """The output, and the gradients at the signal, the parameters and the edge weights."""
    torch.manual_seed(1)
    graph = lw.graph.scale_free(NODES, 2).to(device)
    x = torch.randn(NODES, WIDTH).to(device).requires_grad_()
    weights = (torch.rand(graph.num_edges) + 0.5).to(device).requires_grad_(learns_weights)
    module = copy.deepcopy(module).to(device)
    out = CASES[name][1](module, x, graph.with_weights(weights))
    inputs = [x, *module.parameters(), *([weights] if learns_weights else [])]
    gradients = torch.autograd.grad(out, inputs, torch.randn(out.shape).to(device), materialize_grads=True)
    return [part.detach().cpu() for part in (out, *gradients)]


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_the_tuned_ones_on_the_reference_and_without_float64(name):
    module = CASES[name][0]()
    for learns_weights in [False] if name in FIXED_WEIGHTS else [False, True]:
        expected = outcome(name, module, "cpu", learns_weights)
        with use_backend("reference"):
            torch.testing.assert_close(outcome(name, module, "cpu", learns_weights), expected, rtol=1e-3, atol=1e-4)
    with simulated_device(float64=False):
        found = outcome(name, module, DEVICE, learns_weights)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-4)


def test_numpy_signals_keep_their_type_on_a_device_without_float64():
    x = np.random.default_rng(0).normal(size=16)

    def results(graph):
        laplacian = graph.laplacian("sym")
        # The grid has the eigenvalue 1 four times, and rounding must not put some of them above the cutoff.
        sharp = filters.LowPass(1.0).on(laplacian)
        bank = filters.MexicanHat(3).on(laplacian, degree=20)
        return [laplacian @ x, filters.Heat(1.0).on(laplacian) @ x, sharp @ x, bank.inverse(bank.analyze(x))]

    expected = results(lw.graph.grid(4))
    with simulated_device(float64=False):
        found = results(lw.graph.grid(4).to(DEVICE))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", ["Heat, fixed", "Meyer", "GPRGNN", "PageRankConv"])
def test_filters_give_shapes_and_gradients_on_tensors_without_data(name):
    make, apply = CASES[name]
    x = torch.empty(NODES, WIDTH, device="meta", requires_grad=True)
    out = apply(make().to("meta"), x, lw.graph.ring(NODES).to("meta"))
    assert out.shape == torch.autograd.grad(out.sum(), x)[0].shape == x.shape
