import numpy as np
import pytest
import scipy.sparse
import torch

import lapwave as lw
from lapwave.models import GAT, GCN, GIN, MLP, SAGE, layer_by_layer, layerwise

RANDOM = np.random.default_rng(0)
# Node 0 is a hub, and the last two nodes have no edges.
EDGES = np.hstack([RANDOM.integers(0, 58, (2, 150)), [np.arange(58), np.zeros(58, int)]])
GRAPH = lw.Graph.from_edges(*EDGES, RANDOM.random(208), 60, directed=True)
X = RANDOM.random((60, 5), np.float32).round(0)


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (GCN, {}),
        (GCN, {"norm": "batch", "residual": True, "head": True}),
        (SAGE, {"aggregator": "max", "jumping_knowledge": "concat"}),
        (SAGE, {"jumping_knowledge": "max", "layers": 1}),
        (GAT, {"residual": "identity"}),
        (GIN, {}),
        (MLP, {"residual": True}),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [3000, 10**9])
def test_the_result_is_that_of_the_whole_graph(build, options, chunk_bytes):
    network = build(5, 8, 3, **{"layers": 3} | options).eval()
    result = layer_by_layer(network, X, GRAPH, chunk_bytes=chunk_bytes)
    torch.testing.assert_close(result, network(torch.tensor(X), GRAPH))


@pytest.mark.parametrize("form", ["mapped", "sparse"])
def test_features_and_outputs_may_stay_on_disk(form, tmp_path):
    np.save(tmp_path / "x.npy", X)
    x = np.load(tmp_path / "x.npy", mmap_mode="r") if form == "mapped" else scipy.sparse.csr_array(X)
    network = SAGE(5, 8, 3).eval()
    result = layer_by_layer(network, x, GRAPH, chunk_bytes=3000, folder=tmp_path)
    torch.testing.assert_close(result, network(torch.tensor(X), GRAPH))
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_a_chunk_reads_no_more_rows_than_its_memory_holds(monkeypatch):
    read, sizes = layerwise.read_rows, []
    monkeypatch.setattr(
        layerwise, "read_rows", lambda x, rows, device: sizes.append(len(rows)) or read(x, rows, device)
    )
    layer_by_layer(GCN(5, 8, 3).eval(), torch.ones(5000, 5), lw.graph.ring(5000), chunk_bytes=50_000)
    assert max(sizes) * 4 * (5 + 8) < 50_000


def test_a_chunk_has_room_for_the_gates_of_an_lstm():
    network, edges = SAGE(16, 16, 3, aggregator="lstm").eval(), []
    network.convs[0].register_forward_pre_hook(lambda _, inputs: edges.append(inputs[1].num_edges))
    layer_by_layer(network, torch.ones(200, 16), lw.graph.ring(200), chunk_bytes=50_000)
    assert max(edges) * 2 * 4 * 16 * 4 < 50_000


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(lw.InputError, match=r"no folder .*absent"):
        layer_by_layer(GCN(5, 8, 3).eval(), X, GRAPH, folder=tmp_path / "absent")


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (lw.models.APPNP(5, 8, 3).eval(), "APPNP reads more than one hop"),
        (lw.models.ChebNet(5, 8, 3).eval(), "needs the whole graph"),
        (GCN(5, 8, 3, norm="pair").eval(), "pair norm"),
        (GCN(5, 8, 3), r"Call `.eval\(\)`"),
    ],
)
def test_what_cannot_be_exact_is_refused(network, message):
    with pytest.raises(lw.InputError, match=message):
        layer_by_layer(network, X, GRAPH)


@pytest.mark.parametrize("layer", [lw.nn.GINEConv, lw.nn.GATConv, lw.nn.TransformerConv])
def test_edge_features_may_stay_on_disk(layer, tmp_path):
    np.save(tmp_path / "e.npy", e := np.random.default_rng(0).random((208, 2), np.float32))
    network = lw.models.Network(lambda a, b, _: layer(a, b, edge_features=2), 5, 8, 3).eval()
    result = layer_by_layer(network, X, GRAPH, np.load(tmp_path / "e.npy", mmap_mode="r"), chunk_bytes=3000)
    torch.testing.assert_close(result, network(torch.tensor(X), GRAPH, torch.tensor(e)))
