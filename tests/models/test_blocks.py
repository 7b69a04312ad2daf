"""A network gives the whole graph's result on blocks, or refuses them."""

import math

import pytest
import torch
from torch.testing import assert_close

import lapwave as lw
from lapwave.graph import repeats
from lapwave.models import Network, layer_by_layer
from lapwave.nn.reach import declared_hops, hops_of, needs_undirected
from lapwave.sparse import activate, sddmm, softmax, spmm

GRAPH = lw.graph.grid(5, 8)
X = torch.randn(40, 4, generator=torch.Generator().manual_seed(0))
WANTED = [7, 30]


class DotAttention(torch.nn.Module):
    """The manual's layer, which declares nothing here, and keeps a tensor with a history."""

    def __init__(self, in_features, out_features):
        super().__init__()
        self.project = lw.nn.Linear(in_features, 3 * out_features)

    def forward(self, x, graph, activation=None):
        query, key, value = self.project(x).chunk(3, dim=1)
        edges = graph.incoming()
        self.logits = sddmm(edges.pattern, query[: graph.num_receivers], key) / key.shape[1] ** 0.5
        return spmm(softmax(edges, self.logits), value, activation=activation)


class GlobalAttention(DotAttention):
    def forward(self, x, graph, activation=None):
        query, key, value = self.project(x).chunk(3, dim=1)
        return activate((query[: graph.num_receivers] @ key.T).softmax(1) @ value, activation)


class GatedMean(lw.nn.GCNConv):
    """It inherits no reach, and reads all nodes only once its gate has left 0."""

    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.gate = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x, graph, activation=None):
        return super().forward(x + self.gate * x.mean(0), graph, activation)


class BySize(lw.nn.GCNConv):
    def forward(self, x, graph, activation=None):
        return super().forward(x / graph.num_nodes, graph, activation)


class TwoHops(lw.nn.GCNConv):
    def forward(self, x, graph, activation=None):
        return super().forward(spmm(graph.mean_operator(), x), graph, activation)


def stack(layer, **options):
    return Network(lambda i, o, _: layer(i, o), 4, 6, 2, **options).eval()


def on_blocks(network):
    blocks, nodes = lw.NeighborSampler(GRAPH, [None, None]).sample(WANTED)
    return network(X[nodes], blocks)


@pytest.mark.parametrize("run", [on_blocks, lambda network: layer_by_layer(network, X, GRAPH)])
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: stack(GlobalAttention), "GlobalAttention declares no `hops`"),
        (lambda: stack(GatedMean), "GatedMean declares no `hops`"),
        (lambda: stack(BySize), "set `hops = 1`"),
        (lambda: stack(TwoHops), "TwoHops declares no `hops`"),
        (lambda: stack(lw.nn.ChebConv), "ChebConv reads more than one hop"),
        (lambda: lw.models.ChebNet(4, 6, 2, degree=1).eval(), "reads a Laplacian"),
        (lambda: stack(lw.nn.GCNConv, norm="pair"), "PairNorm reads all nodes"),
    ],
)
def test_what_reads_beyond_a_block_is_refused(build, message, run):
    with pytest.raises(lw.InputError, match=message):
        run(build())


@pytest.mark.parametrize(
    "build",
    [
        lambda: stack(DotAttention, residual=True),
        lambda: lw.models.MLP(4, 6, 2, residual=True).eval(),
        lambda: torch.nn.SyncBatchNorm.convert_sync_batchnorm(lw.models.GIN(4, 6, 2, norm="batch").eval()),
    ],
)
def test_what_reads_one_hop_is_exact(build):
    network = build()
    expected, state = network(X, GRAPH), torch.get_rng_state()
    assert_close(layer_by_layer(network, X, GRAPH, chunk_bytes=2000), expected)
    assert_close(on_blocks(network), expected[WANTED])
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.skipif(torch.__version__ < "2.13", reason="Its compiler cannot hand a module to a constant function")
def test_an_undeclared_layer_compiles_on_blocks():
    network = stack(DotAttention)
    assert_close(on_blocks(torch.compile(network, fullgraph=True, backend="eager")), network(X, GRAPH)[WANTED])


def test_a_declaration_is_believed_without_a_trial():
    network = stack(DotAttention)
    network.convs[1].hops = 3
    assert network.hops == 4
    with pytest.raises(lw.InputError, match="DotAttention reads more than one hop"):
        on_blocks(network)


def test_every_public_layer_declares_its_reach():
    layers = [each for each in vars(lw.nn).values() if isinstance(each, type) and issubclass(each, torch.nn.Module)]
    sizes = {"BatchNorm": [4], "LayerNorm": [4], "GCNIIConv": [4], "RGCNConv": [4, 4, 2], "SpectralConv": [4, 4, 2]}
    sizes |= {"PairNorm": [], "FilterConv": [], "PageRankConv": []}
    assert len(layers) > 20
    assert not [layer for layer in layers if declared_hops(layer(*sizes.get(layer.__name__, [4, 4]))) is None]


def test_gated_layers_with_edge_features_take_blocks():
    network = Network(lambda i, o, _: lw.nn.GatedGCNConv(i, o, edge_features=3), 4, 6, 2).eval()
    e = torch.randn(GRAPH.num_listed, 3)
    assert network.hops == 2
    assert_close(layer_by_layer(network, X, GRAPH, e, chunk_bytes=4000), network(X, GRAPH, e))


def test_a_forward_of_its_own_is_not_passed_over():
    class Probabilities(lw.models.GCN):
        def forward(self, x, graph):
            return super().forward(x, graph).softmax(1)

    with pytest.raises(lw.InputError, match="`forward` of its own"):
        layer_by_layer(Probabilities(4, 6, 2).eval(), X, GRAPH)


def test_a_decoupled_filter_is_held_to_the_same_rule():
    block, nodes = lw.Block.around(GRAPH, WANTED)
    network = lw.models.Decoupled(DotAttention(2, 2), 4, 6, 2).eval()
    assert_close(network(X[nodes], block), network(X, GRAPH)[WANTED])
    with pytest.raises(lw.InputError, match="GlobalAttention"):
        lw.models.Decoupled(GlobalAttention(2, 2), 4, 6, 2)(X[nodes], block)


@pytest.mark.parametrize(
    ("build", "hops", "undirected"),
    [
        (lambda: lw.models.MLP(4, 6, 2), 0, False),
        (lambda: lw.models.GAT(4, 8, 2, layers=3, norm="batch"), 3, False),
        (lambda: lw.models.GCNII(4, 6, 2, layers=3), 3, False),
        (lambda: lw.models.SGC(4, 2, degree=3), 3, False),
        (lambda: lw.models.ChebNet(4, 6, 2, degree=2), 4, True),
        (lambda: lw.models.GPRGNN(4, 6, 2, degree=5), 5, True),
        (lambda: lw.models.GCN(4, 6, 2, norm="pair"), math.inf, False),
    ],
)
def test_models_derive_the_reach_that_they_have(build, hops, undirected):
    model, x = build().double().eval(), X.double().requires_grad_()
    assert (hops_of(model), needs_undirected(model)) == (hops, undirected)
    (gradient,) = torch.autograd.grad(model(x, lw.graph.path(40))[0].sum(), x)
    assert gradient.any(1).nonzero().max() == min(hops, 39)


@pytest.mark.parametrize("directed", [False, True])
def test_a_loop_that_was_not_drawn_is_not_replaced(directed, monkeypatch):
    monkeypatch.setattr(repeats, "_ENTRIES_AT_ONCE", 3)
    # Node 2 has a light loop among its six edges, and node 0 has none.
    graph = lw.Graph.from_edges([0, 1, 2, 3, 4, 5, 1], [2] * 6 + [0], [1, 1, 0.01, 1, 1, 1, 1], directed=directed)
    sampler, drawn = lw.NeighborSampler(graph, [2]), set()
    for seed in range(12):
        (block,), _ = sampler.sample([2, 0], seed)
        drawn.add(bool(block.incoming().to_dense()[0, 0]))
        assert (block.attention_operator().diagonal > 0).tolist() == [False, True]
    assert drawn == {False, True}
    assert lw.Block.from_sample(graph, [2], [0], [2])[0].attention_operator().diagonal.tolist() == [0]
