import pytest
import torch
from torch.nn import functional

import lapwave as lw

GRAPH = lw.Graph.from_edges([0, 0, 0, 1, 2, 3, 5, 6], [1, 2, 3, 4, 3, 4, 4, 5], num_nodes=8)
MODELS = [lw.models.GCN, lw.models.SAGE, lw.models.GAT, lw.models.GIN, lw.models.GCNII]


@pytest.fixture
def x():
    return torch.randn(8, 3, dtype=torch.float64)


def pair_norm(h):
    centred = h - h.mean(0)
    return centred / (centred.square().sum(1).mean() + 1e-5).sqrt()


@pytest.mark.parametrize("norm", [None, "layer", "batch", "pair"])
@pytest.mark.parametrize("residual", [False, "linear", "identity"])
@pytest.mark.parametrize("joined", [None, "concat", "max", "sum"])
def test_blocks_match_their_formula(x, norm, residual, joined):
    model = lw.models.GCN(3, 4, 2, 3, 0.0, norm=norm, residual=residual, jumping_knowledge=joined).double()
    normalize = {
        None: lambda h: h,
        "layer": lambda h: functional.layer_norm(h, [4]),
        "batch": lambda h: (h - h.mean(0)) / (h.var(0, correction=0) + 1e-5).sqrt(),
        "pair": pair_norm,
    }[norm]
    p, states = GRAPH.gcn_operator().to_dense(), [x]
    for i, conv in enumerate(model.convs if joined else model.convs[:-1]):
        h = states[-1]
        skip = h @ model.skips[i].weight.T if residual == "linear" else h if residual and i else 0
        states.append(normalize(p @ h @ conv.weight.T + skip).relu())
    if joined:
        hidden = torch.stack(states[1:])
        h = {"concat": torch.cat(states[1:], 1), "max": hidden.amax(0), "sum": hidden.sum(0)}[joined]
        expected = h @ model.head.weight.T
    else:
        expected = p @ states[-1] @ model.convs[-1].weight.T
    torch.testing.assert_close(model(x, GRAPH), expected)


@pytest.mark.parametrize("option", ["dropout", "input_dropout", "drop_edge"])
def test_noise_acts_only_in_training_and_follows_the_seed(x, option):
    model = lw.models.GCN(3, 8, 2, **{"dropout": 0.0, option: 0.5}).double()
    plain = lw.models.GCN(3, 8, 2, dropout=0.0).double()
    plain.load_state_dict(model.state_dict())
    torch.manual_seed(1)
    noisy = model(x, GRAPH)
    torch.manual_seed(1)
    assert torch.equal(model(x, GRAPH), noisy)
    assert not torch.equal(noisy, plain(x, GRAPH))
    assert torch.equal(model.eval()(x, GRAPH), plain(x, GRAPH))


@pytest.mark.parametrize("build", MODELS)
def test_a_chain_of_blocks_gives_the_full_result(x, build):
    options = {} if build is lw.models.GCNII else {"residual": True, "jumping_knowledge": "concat"}
    model = build(3, 4, 2, layers=2, **options).double().eval()
    inner, nodes = lw.Block.around(GRAPH, [6, 7])
    outer, nodes = lw.Block.around(GRAPH, nodes)
    torch.testing.assert_close(model(x[nodes], [outer, inner]), model(x, GRAPH)[[6, 7]])


@pytest.mark.parametrize("build", MODELS)
def test_models_take_batches_and_sparse_features(x, build):
    model = build(3, 4, 2, layers=3).double().eval()
    torch.testing.assert_close(model(torch.stack([-x, x]), GRAPH)[1], model(x.to_sparse(), GRAPH))


def test_a_training_step_compiles_with_the_default_compiler(x, monkeypatch):
    # Else inductor spends most of this test on trial programs for each instruction set, and on a header's cache.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", True)
    monkeypatch.setattr("torch._inductor.config.cpp_cache_precompile_headers", False)
    model = lw.models.GCN(3, 4, 2, layers=2, dropout=0.0).double()
    compiled = torch.compile(model, fullgraph=True)
    results = [torch.autograd.grad(run(x, GRAPH).square().sum(), list(model.parameters())) for run in (model, compiled)]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("directed", [False, True])
def test_new_graphs_do_not_exhaust_the_compiler(directed):
    torch.compiler.reset()
    model = lw.models.GCN(3, 4, 2, layers=1).double()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for nodes in range(5, 17):
        graph = lw.Graph.from_edges(range(nodes - 1), range(1, nodes), directed=directed)
        x = torch.randn(nodes, 3, dtype=torch.float64)
        for _ in range(2):
            torch.testing.assert_close(compiled(x, graph), model(x, graph))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: lw.models.GCN(3, 4, 2, layers=0), "at least one layer"),
        (lambda: lw.models.GCN(3, 0, 2), "at least 1"),
        (lambda: lw.models.GCN(3, 4, 2, norm="group"), "`norm` must be one of"),
        (lambda: lw.models.SAGE(3, 4, 2, aggregator="median"), "`aggregator` must be one of"),
        (lambda: lw.models.GAT(3, 10, 2, heads=4), "4 heads must divide 10"),
        (lambda: lw.models.GCN(3, 4, 2)(torch.ones(8, 3), [GRAPH]), "2 layers, but got 1 blocks"),
    ],
)
def test_bad_options_are_named(build, message):
    with pytest.raises(lw.InputError, match=message):
        build()


def test_learned_weights_compile_on_a_fresh_graph(x):
    graph, weight = lw.Graph.from_edges([0, 1, 7], [1, 0, 7]), torch.rand(2, dtype=torch.float64, requires_grad=True)
    model = lw.models.GCN(3, 4, 2, layers=1).double()

    def run(weight):
        return model(x, graph.with_weights(weight)).square().sum()

    compiled = torch.compile(run, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(weight), weight) for f in (compiled, run)))


def test_sparse_features_keep_their_residual_and_their_diagonal():
    model = lw.models.GCN(8, 8, 2, dropout=0.0, input_dropout=1e-9, residual="identity").double()
    torch.testing.assert_close(model(GRAPH.laplacian(), GRAPH), model(GRAPH.laplacian().to_dense(), GRAPH))
