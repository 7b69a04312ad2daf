import numpy as np
import pytest
import torch

import lapwave as lw

GRAPH = lw.Graph.from_edges([0, 0, 0, 1, 2, 3], [1, 2, 3, 4, 3, 4], [1, 2, 3, 1, 2, 3], num_nodes=6)


@pytest.fixture
def x():
    return torch.randn(6, 4)


def test_sgc_is_a_linear_model_of_propagated_features(x):
    model, step = lw.models.SGC(4, 3, degree=3), GRAPH.gcn_operator().to_dense().float()
    torch.nn.init.normal_(model.bias)
    torch.testing.assert_close(model(x, GRAPH), step.matrix_power(3) @ x @ model.linear.weight.T + model.bias)


def test_the_mlp_ignores_the_edges(x):
    model = lw.models.MLP(4, 8, 3).eval()
    first, second = model.convs
    torch.testing.assert_close(model(x, GRAPH), (x @ first.weight.T).relu() @ second.weight.T)


def test_gprgnn_starts_as_appnp(x):
    learned, fixed = (model(4, 8, 3, degree=5, alpha=0.2).eval() for model in (lw.models.GPRGNN, lw.models.APPNP))
    fixed.mlp = learned.mlp
    torch.testing.assert_close(learned(x, GRAPH), fixed(x, GRAPH))
    torch.testing.assert_close(learned.filter.weight[:, 0], torch.tensor([*(0.2 * 0.8**k for k in range(5)), 0.8**5]))


def test_gprgnn_starts_as_appnp_at_a_high_degree():
    torch.testing.assert_close(
        lw.models.GPRGNN(4, 8, 3, degree=64).filter.weight[:-1, 0], 0.1 * 0.9 ** torch.arange(64)
    )


@pytest.mark.parametrize("build", [lw.models.ChebNetII, lw.models.BernNet])
def test_a_learned_filter_starts_by_passing_everything(build, x):
    model = build(4, 8, 3).eval()
    torch.testing.assert_close(model.filter.weight, torch.ones(11, 1))
    torch.testing.assert_close(model(x, GRAPH), model.mlp(x, GRAPH))


@pytest.mark.parametrize("option", ["filter_dropout", "drop_edge"])
def test_noise_is_added_only_in_training(option, x):
    model = lw.models.APPNP(4, 8, 3, dropout=0.0, **{option: 0.5})
    clean = model.filter(model.mlp(x, GRAPH), GRAPH)
    assert not torch.allclose(model(x, GRAPH), clean)
    assert torch.equal(model.eval()(x, GRAPH), clean)


def test_chebnet_reaches_its_layers_times_its_degree():
    path, x = lw.Graph.from_edges(range(9), range(1, 10)), torch.randn(10, 4, requires_grad=True)
    lw.models.ChebNet(4, 8, 3, layers=2, degree=3).eval()(x, path)[0].sum().backward()
    assert x.grad.any(1).tolist() == [True] * 7 + [False] * 3


@pytest.mark.parametrize("name", ["chebnet", "sgc", "appnp", "gprgnn", "chebnet2", "bernnet"])
def test_the_classifier_learns_from_the_graph_and_loads_again(name, tmp_path):
    rng, nodes = np.random.default_rng(0), np.arange(300)
    source, labels = nodes.repeat(5), nodes % 2
    graph = lw.Graph.from_edges(source, (source + 2 * rng.integers(150, size=len(source))) % 300)
    features = np.eye(2)[labels] + rng.normal(0, 1, (300, 2))  # Alone, these allow 76% at best.
    model = lw.NodeClassifier(model=name, epochs=60, device="cpu").fit(graph, features, labels)
    assert model.summary_["test"] > 0.85
    model.save(tmp_path)
    assert np.array_equal(lw.load(tmp_path).predict_proba(graph, features), model.predict_proba(graph, features))


def test_a_reset_takes_gprgnn_back_to_pagerank():
    learned = lw.models.GPRGNN(3, 4, 2, degree=2, alpha=0.5).filter
    learned.weight.data.zero_()
    learned.reset_parameters()
    assert learned.weight[:, 0].tolist() == [0.5, 0.25, 0.25]
