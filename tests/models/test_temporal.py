import numpy as np
import pytest
import torch

import lapwave as lw

GRAPH = lw.Graph.from_edges([0, 0, 1, 2], [1, 2, 2, 3], [1.0, 2.0, 0.5, 1.0])
A = GRAPH.to_scipy().toarray().astype(float)
X = np.random.default_rng(0).normal(size=(2, 9, 4, 3))


def array(tensor):
    return tensor.detach().double().numpy()


def test_the_reservoir_is_its_formula():
    model = lw.models.GraphReservoir(3, 5, hops=2, radius=0.8)
    leaks = np.logspace(0, -1, 5)
    h = np.zeros((2, 4, 5))
    for step in range(9):
        h = (1 - leaks) * h + leaks * np.tanh(
            X[:, step] @ array(model.reservoir.weight).T / 2 + 0.8 * np.roll(h, 1, -1)
        )
    mean = A / A.sum(1, keepdims=True)
    expected = np.concatenate([h, mean @ h, mean @ mean @ h], -1)
    np.testing.assert_allclose(array(model(torch.tensor(X).float(), GRAPH)), expected, atol=1e-5)


def test_stgcn_is_its_formula():
    model = lw.models.STGCN(3, 6, 2, layers=1)

    def gated(layer, x):
        taps = np.stack([np.concatenate(x[:, t : t + 3].swapaxes(0, 1), -1) for t in range(0, x.shape[1] - 2, 2)], 1)
        values, gates = np.split(taps @ array(layer.weight).T + array(layer.bias), 2, -1)
        return values / (1 + np.exp(-gates))

    h = gated(model.temporal[0], X[:, -7:])
    shifted = -A / np.sqrt(np.outer(A.sum(1), A.sum(1)))
    terms = np.eye(4), shifted, 2 * shifted @ shifted - np.eye(4)
    filtered = sum(term @ h @ weight.T for term, weight in zip(terms, array(model.spatial[0].weight), strict=True))
    expected = gated(model.temporal[1], h + filtered.clip(0))[:, 0]
    np.testing.assert_allclose(array(model(torch.tensor(X).float(), GRAPH)), expected, atol=1e-5)
    with pytest.raises(lw.InputError, match="7 or more times"):
        model(torch.zeros(6, 4, 3), GRAPH)
