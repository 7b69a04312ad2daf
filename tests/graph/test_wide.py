"""Graphs of more than 2³¹ − 1 entries. A small graph's rows lie at the end of files that are otherwise a hole."""

import sys

import numpy as np
import pytest
import torch

import lapwave as lw
from lapwave.graph.mapped import mapped_graph, shared
from lapwave.graph.rows import read_rows
from lapwave.io.store.arrays import GrowingRows
from lapwave.sparse import Pattern

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs files with holes")

RANDOM = np.random.default_rng(0)
SMALL = lw.Graph.from_edges(*RANDOM.integers(30, size=(2, 200)), RANDOM.random(200), 30, directed=True)
X = torch.from_numpy(RANDOM.random((30, 4), np.float32))


def after_a_hole(path, length, values):
    with path.open("wb") as stream:
        stream.seek(length * values.itemsize)
        stream.write(values.numpy().data)
    return np.asarray(np.memmap(path, values.numpy().dtype, "r"))


@pytest.fixture(params=[2**31 - 50, 2**32 - 50])
def wide(request, tmp_path):
    """No row holds the hole, and nothing here may read it."""
    matrix = SMALL.incoming()
    offsets, columns, order = matrix.pattern.csr
    senders = shared(after_a_hole(tmp_path / "columns", request.param, columns))
    pattern = Pattern((offsets + request.param, senders, order), matrix.shape, None, matrix.pattern.num_loops)
    graph = mapped_graph(pattern, after_a_hole(tmp_path / "weights", request.param, matrix.values))
    graph.cached("shared weight", lambda: None)
    return graph


@pytest.mark.parametrize("weighted", [False, True])
def test_samples_are_those_of_the_small_graph(wide, weighted):
    found, expected = (lw.NeighborSampler(g, [2, 3], weighted=weighted).sample(range(30)) for g in (wide, SMALL))
    for block, other in zip(found.blocks, expected.blocks, strict=True):
        assert torch.equal(block.gcn_operator().to_dense(), other.gcn_operator().to_dense())
        assert block.edge_ids.max() > 2**31
    assert torch.equal(found.nodes, expected.nodes)


def test_inference_and_sparse_features_reach_the_last_entries(wide):
    network = lw.models.GCN(4, 8, 3).eval()
    torch.testing.assert_close(lw.models.layer_by_layer(network, X, wide, chunk_bytes=2**40), network(X, SMALL))
    rows = torch.tensor([29, 0, 17], dtype=torch.int32)
    assert torch.equal(read_rows(wide.incoming(), rows, X.device).to_dense(), SMALL.incoming().to_dense()[rows])


def test_what_has_32_bit_positions_refuses(wide):
    for attempt in wide.adjacency, wide.messages, lambda: wide.incoming().pattern.to("cpu"):
        with pytest.raises(lw.InputError, match="more than the limit of 2,147,483,647"):
            attempt()


def test_a_store_counts_its_entries_in_64_bits(tmp_path):
    rows = GrowingRows(tmp_path, "edge")
    rows.columns.length = 2**32
    rows.append(np.array([0, 2], np.int32), np.array([5, 6]))
    assert np.load(rows.offsets.path).tolist() == [0, 2**32 + 2]
