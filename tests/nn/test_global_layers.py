"""The reservoir and global attention, against dense float64 formulas."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge

import lapwave as lw
from lapwave.models.echo_state import ridge_path


@pytest.mark.parametrize("directed", [False, True])
def test_the_reservoir_iterates_its_formula(directed):
    torch.manual_seed(0)
    graph = lw.Graph.from_edges(*torch.randint(9, (2, 40)), torch.rand(40), 10, directed)
    layer = lw.nn.EchoStateConv(3, 5, radius=2.0, input_scaling=0.5, iterations=4).double()
    x, a = torch.randn(10, 3, dtype=torch.float64), graph.incoming().to_dense()
    ring = torch.eye(5, dtype=torch.float64).roll(1, 0) * 2 / torch.linalg.matrix_norm(a, 2)
    h = torch.zeros(10, 5, dtype=torch.float64)
    for _ in range(4):
        h = (x @ layer.weight.T * 0.5 + a @ h @ ring.T).tanh()
    torch.testing.assert_close(layer(x, graph), h, rtol=1e-4, atol=1e-4)
    assert not list(layer.parameters())
    assert torch.autograd.gradcheck(lambda x: layer(x, graph), x.requires_grad_())


@pytest.mark.parametrize("rows", [6, 40])
def test_the_read_out_is_ridge_regression(rows):
    torch.manual_seed(0)
    states, targets = torch.randn(rows, 12, dtype=torch.float64) + 1, torch.randn(rows, 2, dtype=torch.float64)
    for penalty, found in zip([0.01, 3.0], ridge_path(states, targets, [0.01, 3.0]), strict=True):
        expected = Ridge(penalty * rows).fit(states.numpy(), targets.numpy())
        np.testing.assert_allclose(found["weight"], expected.coef_, atol=1e-9)
        np.testing.assert_allclose(found["bias"], expected.intercept_, atol=1e-9)


def test_global_attention_is_that_of_the_whole_matrix():
    torch.manual_seed(0)
    layer, x = lw.nn.GlobalAttention(3, 4).double(), torch.randn(2, 7, 3, dtype=torch.float64)
    for signal, found in zip(x, layer(x), strict=True):
        queries, keys = layer.query(signal), layer.key(signal)
        attention = torch.eye(7) + queries @ keys.T / queries.norm() / keys.norm() / 7
        torch.testing.assert_close(found, attention / attention.sum(1, keepdim=True) @ layer.value(signal))
    assert torch.autograd.gradcheck(layer, x.requires_grad_())


@pytest.mark.parametrize("kind", ["classes", "quantity"])
def test_the_echo_state_network_learns_from_the_edges_and_is_saved(kind, tmp_path):
    torch.manual_seed(0)
    graph = lw.graph.block_model([100, 100], [[0.1, 0.005], [0.005, 0.1]])
    y = np.repeat([0, 1], 100)
    x = torch.randn(200, 4).numpy() + 0.5 * y[:, None]
    estimator = lw.NodeClassifier if kind == "classes" else lw.NodeRegressor
    fitted = estimator("gesn", hidden=64, baselines=False).fit(graph, x, y if kind == "classes" else 1000 + 50.0 * y)
    # The features alone allow an accuracy of 0.69, and an R² of 0.2.
    assert fitted.summary_["test"] > (0.85 if kind == "classes" else 0.5)
    fitted.save(tmp_path / "run")
    np.testing.assert_allclose(lw.load(tmp_path / "run").estimate(graph, x), fitted.estimate(graph, x), rtol=1e-5)
