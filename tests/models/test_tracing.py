"""The networks under torch's tracers and converters."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import lapwave as lw
from lapwave import models

MODELS = {
    "gcn": lambda: models.GCN(4, 8, 3),
    "sage": lambda: models.SAGE(4, 8, 3, aggregator="max_pool", residual=True),
    "gat": lambda: models.GAT(4, 8, 3, layers=1),
    "chebnet": lambda: models.ChebNet(4, 8, 3),
    "gprgnn": lambda: models.GPRGNN(4, 8, 3, degree=2),
}


def problem(nodes):
    return torch.randn(nodes, 4), lw.graph.grid(2, nodes // 2)


@pytest.mark.parametrize("name", ["gcn", "sage", "chebnet"])
def test_a_training_step_compiles_with_dynamic_shapes(name):
    torch.compiler.reset()
    model = MODELS[name]()
    compiled = torch.compile(model, dynamic=True, fullgraph=True, backend="eager")
    for inputs in problem(14), problem(22):
        results = []
        for run in compiled, model:
            torch.manual_seed(1)
            out = run(*inputs)
            results.append([out, *torch.autograd.grad(out.square().sum(), list(model.parameters()))])
        assert_close(*results)


def test_blocks_compile_with_dynamic_shapes():
    torch.compiler.reset()
    model, (x, graph) = models.SAGE(4, 8, 3, dropout=0.0), problem(40)
    blocks, nodes = lw.NeighborSampler(graph, [2, 2]).sample(range(7))
    compiled = torch.compile(model, dynamic=True, fullgraph=True, backend="eager")
    assert_close(compiled(x[nodes], blocks), model(x[nodes], blocks))


@pytest.mark.parametrize(
    ("name", "mode"), [("gcn", "symbolic"), ("sage", "real"), ("gat", "fake"), ("chebnet", "real"), ("gprgnn", "fake")]
)
def test_make_fx_follows_its_inputs(name, mode):
    model = MODELS[name]().eval()
    parameters = dict(model.named_parameters())

    def run(parameters, x, graph):
        return torch.func.functional_call(model, parameters, (x, graph))

    x, graph = problem(22 if mode == "symbolic" else 14)
    graph = graph.with_weights(torch.rand(graph.num_edges))
    example = problem(14)
    model(*example)  # The example now holds operators, which must not become constants.
    traced = make_fx(run, tracing_mode=mode)(parameters, *example)
    assert_close(traced(parameters, x, graph), model(x, graph))


def test_make_fx_follows_a_batch_of_graphs():
    model, x = models.GraphNetwork(models.GCN, 4, 8, 3, layers=1).eval(), torch.randn(9, 4)
    packed = lw.GraphBatch.from_graphs([lw.graph.ring(3), lw.graph.path(6), lw.graph.ring(5), lw.graph.path(4)])
    first, second = packed.select([0, 1])[0], packed.select([2, 3])[0]
    model(x, first)
    assert_close(make_fx(lambda x, graphs: model(x, graphs))(x, first)(x, second), model(x, second))


def test_make_fx_does_not_keep_one_graphs_spectrum_for_all():
    model = models.ChebNet(4, 8, 3, laplacian="combinatorial")
    with pytest.raises(lw.InputError, match="cannot compute `lambda_max`"):
        make_fx(lambda x, graph: model(x, graph))(*problem(14))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    "build", [lambda: models.GIN(4, 8, 3, dropout=0.0, norm="batch"), lambda: models.GraphNetwork(models.GIN, 4, 8, 3)]
)
def test_synchronised_batch_norms_change_nothing_in_one_process(build, training):
    model, x = build().train(training), torch.randn(2, 8, 4)
    graph = lw.GraphBatch.from_graphs([lw.graph.path(3), lw.graph.ring(5)])
    expected = model(x, graph)
    assert_close(torch.nn.SyncBatchNorm.convert_sync_batchnorm(model)(x, graph), expected)


def test_a_loader_with_a_sampler_has_a_batch_sampler_as_lightning_assumes():
    loader = lw.NeighborLoader(lw.NeighborSampler(lw.graph.ring(5), [2]), range(5))
    assert loader.batch_sampler is None
