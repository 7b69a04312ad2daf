"""The test's process is rank 0. It starts this file as rank 1, once, and the two then do the same things."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist

import lapwave as lw
from lapwave.learn.distributed import add_up, cooperating, name_attempt, place_in
from lapwave.learn.training import train

GRAPH = lw.graph.scale_free(80, 3)
X, Y = torch.randn(80, 4, generator=torch.Generator().manual_seed(0)), torch.arange(80) % 3


def gradients(count, group):
    """Those of each step of an epoch in batches of 8. The processes start from different weights."""
    rank, processes = place_in(group)
    torch.manual_seed(rank)
    model, steps = lw.models.GCN(4, 8, 3, dropout=0.0), []
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    optimizer.register_step_pre_hook(lambda *_: steps.append([each.grad.clone() for each in model.parameters()]))
    sampler = lw.NeighborSampler(GRAPH, [2, 3])
    loader = lw.NeighborLoader(sampler, range(count), 8, features=X, rank=rank, world_size=processes)

    def loss(batch):
        return batch.share * torch.nn.functional.cross_entropy(model(batch.features, batch.blocks), Y[batch.receivers])

    history = train(model, optimizer, loader, loss, None, epochs=1, group=group)
    return steps, history.losses, lw.models.layer_by_layer(model, X, GRAPH, chunk_bytes=9000, group=group)


def classifier(**options):
    model = lw.NodeClassifier("gcn", dropout=0.0, batch_size=15, fanout=2, epochs=3, baselines=False, device="cpu")
    return model.set_params(**options).fit(GRAPH, X, Y.numpy())


def work(group):
    # Last batches of 3 and of 1: the second process gets a smaller share, and then none.
    return [gradients(count, group) for count in (19, 17)]


def join(rank, folder):
    store = dist.FileStore(str(folder / "store"), 2)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=2, timeout=timedelta(minutes=3))


def together(group, folder):
    results = work(group)
    first, resumed = (classifier(checkpoint=folder / "checkpoint", resume=resume) for resume in (False, True))
    with pytest.raises(lw.InputError, match=r"Processes 0 and 1 differ in: epochs\."):
        classifier(epochs=1 + group.rank())
    return results, first, resumed


def test_two_processes_do_what_one_does_and_a_lost_one_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    expected = work(None)
    with subprocess.Popen([sys.executable, __file__, tmp_path]) as second:
        try:
            join(0, tmp_path)
            with cooperating() as group:
                results, first, resumed = together(group, tmp_path)
            second.wait()
            with pytest.raises(lw.InputError, match="Another process has stopped"), cooperating() as group:
                add_up([torch.ones(1)], group)
        finally:
            second.kill()
            dist.destroy_process_group()
    assert second.returncode == 0
    torch.testing.assert_close(results, expected)
    assert first.summary_["sampling"]["processes"] == 2 and first.summary_ == resumed.summary_
    np.testing.assert_allclose(first.predictions_, first.predict_proba(GRAPH, X), atol=1e-6)


@pytest.mark.parametrize("claimed", [[], [1], [1, 2, "agreed"]])
def test_restarted_processes_agree_on_a_new_name_whatever_the_last_ones_left(claimed, tmp_path):
    store = dist.FileStore(str(tmp_path / "store"))
    store.set_timeout(timedelta(seconds=60))
    store.set("attempt", "old")
    for key in claimed:
        store.add(f"old/{key}", 1)
    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(name_attempt, store, rank, 3) for rank in (1, 2)]
        store.wait(["old/1", "old/2"])
        assert name_attempt(store, 0, 3) == others[0].result() == others[1].result() != "old"


if __name__ == "__main__":
    join(1, Path(sys.argv[1]))
    with cooperating() as group:
        together(group, Path(sys.argv[1]))
    dist.destroy_process_group()
