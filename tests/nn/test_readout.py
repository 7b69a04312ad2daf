import pytest
import torch

from lapwave import Graph, GraphBatch, InputError
from lapwave.graph import path
from lapwave.nn import readout

SIZES = [3, 1, 0, 5]
FORMULAS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}


def batch_of(sizes):
    return GraphBatch.from_sizes(Graph.from_edges([], [], num_nodes=sum(sizes)), sizes)


@pytest.mark.parametrize("sizes", [SIZES, [1, 1, 1]])
@pytest.mark.parametrize("reduce", FORMULAS)
def test_values_and_gradients(reduce, sizes):
    x, batch = torch.randn(2, sum(sizes), 3, dtype=torch.float64, requires_grad=True), batch_of(sizes)
    rows = [FORMULAS[reduce](part, 1) if part.shape[1] else x.new_zeros(2, 3) for part in x.split(sizes, 1)]
    torch.testing.assert_close(readout(x, batch, reduce), torch.stack(rows, 1), rtol=1e-13, atol=1e-13)
    assert torch.autograd.gradcheck(lambda x: readout(x, batch, reduce), x, fast_mode=True)


def test_one_graph_gives_one_row():
    assert readout(torch.tensor([[1.0], [2.0], [6.0]]), path(3), "mean").tolist() == [[3.0]]


def test_a_mean_in_half_precision_does_not_overflow():
    assert readout(torch.full((100, 1), 1024.0).half(), batch_of([100]), "mean").item() == 1024


def test_refusals():
    with pytest.raises(InputError, match="'sum', 'mean', 'max', not 'add'"):
        readout(torch.ones(9, 1), batch_of(SIZES), "add")
    with pytest.raises(InputError, match="9 nodes, but the signal has 4 rows"):
        readout(torch.ones(4, 1), batch_of(SIZES))
    with pytest.raises(InputError, match=r"GraphBatch.from_sizes"):
        readout(torch.ones(3, 1), torch.tensor([0, 0, 1]))
