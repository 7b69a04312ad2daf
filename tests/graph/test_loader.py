import threading

import numpy as np
import pytest
import scipy.sparse
import torch

import lapwave as lw
from lapwave import InputError, NeighborLoader, NeighborSampler

SAMPLER = NeighborSampler(lw.graph.scale_free(200, 4), [3, 2])
X = np.random.default_rng(0).random((200, 19), np.float32).round(1)


def contents(loader):
    return [(batch.receivers.tolist(), batch.nodes.tolist()) for batch in loader]


def test_each_epoch_has_every_node_once_in_an_order_that_the_seed_sets():
    loader, again = (NeighborLoader(SAMPLER, range(50, 120), 32, seed=3) for _ in range(2))
    first, second = contents(loader), contents(loader)
    assert len(loader) == 3 and sorted(node for nodes, _ in first for node in nodes) == list(range(50, 120))
    again.set_epoch(1)
    assert first != second == contents(again)


@pytest.mark.parametrize("form", [np.asarray, torch.as_tensor])
def test_nodes_may_be_a_mask(form):
    mask = form(np.arange(200) % 7 == 0)
    assert contents(NeighborLoader(SAMPLER, mask)) == contents(NeighborLoader(SAMPLER, form(range(0, 200, 7))))


def test_without_shuffling_epochs_repeat():
    loader = NeighborLoader(SAMPLER, [7, 3, 5], 2, shuffle=False)
    assert [receivers for receivers, _ in contents(loader)] == [[7, 3], [5]]
    assert contents(loader) == contents(loader)
    assert contents(NeighborLoader(SAMPLER, [])) == []
    assert len(contents(NeighborLoader(SAMPLER, [7, 3, 5], 2, drop_last=True))) == 1


@pytest.mark.parametrize(
    "form", [torch.tensor, np.asfortranarray, scipy.sparse.csr_array, lambda x: torch.tensor(x).double(), "mapped"]
)
def test_a_batch_has_the_features_of_its_nodes(form, tmp_path):
    np.save(tmp_path / "x.npy", X)
    features = np.load(tmp_path / "x.npy", mmap_mode="r") if form == "mapped" else form(X)
    for batch in NeighborLoader(SAMPLER, range(40), 32, features=features):
        np.testing.assert_array_equal(batch.features.to_dense(), X[batch.nodes])


def test_the_processes_parts_make_up_the_batch():
    network = lw.models.SAGE(19, 8, 2).eval()
    parts = [NeighborLoader(SAMPLER, range(10), 8, features=X, rank=rank, world_size=3) for rank in range(3)]
    for whole, *shares in zip(NeighborLoader(SAMPLER, range(10), 8, features=X), *parts, strict=True):
        assert sum(batch.share for batch in shares) == pytest.approx(1)
        outputs = torch.cat([network(batch.features, batch.blocks) for batch in shares if batch.share])
        torch.testing.assert_close(outputs, network(whole.features, whole.blocks))
    assert [(len(batch.receivers), batch.share) for batch in shares] == [(1, 0.5), (1, 0.5), (1, 0)]


def test_leaving_early_leaves_no_thread():
    before = threading.active_count()
    for _ in NeighborLoader(SAMPLER, range(200), 4):
        break
    assert threading.active_count() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": SAMPLER.graph}, "Expected a `NeighborSampler"),
        ({"batch_size": 0}, "`batch_size` must be a whole number from 1"),
        ({"features": X[:5]}, r"200 nodes, so features are \(200, features\), not \(5, 19\)"),
        ({"features": torch.ones(200, 2, requires_grad=True)}, "index them by `batch.nodes`"),
        ({"features": {"x": X}}, "must be numbers, and this dict is not"),
        ({"nodes": [[0], [1]]}, r"a vector of node ids or a mask, but have shape \(2, 1\)"),
        ({"rank": 2, "world_size": 2}, "`rank` must be"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        NeighborLoader(**{"sampler": SAMPLER, "nodes": [0]} | options)
