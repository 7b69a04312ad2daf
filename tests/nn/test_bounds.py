import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.nn import ChebConv, FilterConv, bounds

HEAVY = lw.Graph.from_edges([0, 1], [1, 2], [10, 10])  # The eigenvalues of D − A are 0, 10 and 30.
X = torch.ones(3, 2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ChebConv(2, 2, laplacian="combinatorial", lambda_max=3),
        lambda: ChebConv(2, 2, laplacian="combinatorial", lambda_max=2),
        lambda: ChebConv(2, 2, 10, laplacian="combinatorial", lambda_max=29.9),
        lambda: ChebConv(2, 2, laplacian="rw", lambda_max=1.5),
        lambda: FilterConv(laplacian="combinatorial", lambda_max=25),
        lambda: FilterConv(laplacian="gcn", lambda_max=1.5),
        lambda: lw.models.ChebNet(2, 4, 2, lambda_max=1.5),
    ],
)
def test_a_false_bound_is_refused_every_time(build):
    for _ in range(2):
        with pytest.raises(lw.InputError, match=r"`lambda_max` is .* eigenvalue of at least"):
            build()(X, HEAVY)


@pytest.mark.parametrize("kind", ["combinatorial", "sym", "rw"])
@pytest.mark.parametrize("nodes", [2, 5, 31, 300])
def test_the_true_bound_passes_and_a_tenth_less_does_not(kind, nodes):
    source = torch.randint(nodes, (3 * nodes,))
    graph = lw.Graph.from_edges(source, torch.randint(nodes, (3 * nodes,)), torch.rand(3 * nodes) ** 3, nodes + 1)
    true = np.linalg.eigvals(graph.laplacian(kind).to_dense().numpy()).real.max()
    x = torch.ones(nodes + 1, 1)
    ChebConv(1, 1, 50, laplacian=kind, lambda_max=true)(x, graph)
    with pytest.raises(lw.InputError, match="lambda_max"):
        ChebConv(1, 1, laplacian=kind, lambda_max=0.9 * true)(x, graph)


def test_a_graph_is_checked_once_with_all_that_is_cut_from_it(monkeypatch):
    calls, lanczos = [], bounds.lanczos
    monkeypatch.setattr(bounds, "lanczos", lambda *arguments: calls.append(1) or lanczos(*arguments))
    learned = HEAVY.with_weights(torch.full((2,), 10.0, requires_grad=True))
    batch = lw.GraphBatch.from_graphs([learned, lw.graph.path(3)])
    network = lw.models.ChebNet(2, 4, 2, laplacian="combinatorial", lambda_max=30)
    for chosen in 0, 1, 0:
        network(X, batch.select([chosen])[0])
    assert len(calls) == 1


def test_a_selection_answers_only_for_its_own_graphs():
    batch = lw.GraphBatch.from_graphs([HEAVY, lw.graph.path(3)])
    layer = ChebConv(2, 2, laplacian="combinatorial", lambda_max=3)
    assert layer(X, batch.select([1])[0]).isfinite().all()
    with pytest.raises(lw.InputError, match="at least 30"):
        layer(X, batch.select([0])[0])


def test_compiled_code_refuses_too():
    layer = torch.compile(ChebConv(2, 2, laplacian="combinatorial", lambda_max=21), fullgraph=True, backend="eager")
    with pytest.raises(RuntimeError, match="`lambda_max` is less than"):
        layer(X, HEAVY.with_weights([10, 10]))
