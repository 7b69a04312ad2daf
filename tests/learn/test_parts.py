"""Stores in parts give what the whole store gives.

The module starts this file once. It forks four processes, which work on four parts. Then two of them work on two parts,
while the other two try the heartbeat. Each has a folder with its own part alone, as another machine would.
"""

import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
import torch
import torch.distributed as dist
from polars.testing import assert_frame_equal

import lapwave as lw
from lapwave.cli import main
from lapwave.data.times import forward_in_time
from lapwave.graph import mapped
from lapwave.graph.rows import own_rows
from lapwave.io.store import adjacency
from lapwave.learn import heartbeat
from lapwave.learn.distributed import add_up, cooperating, place_in
from lapwave.learn.recipes import RECIPES
from lapwave.learn.training import train
from lapwave.tables import writing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and names the loopback interface")

STORED = Path(__file__).parents[1] / "cli" / "stored_stores" / "v2" / "parts"
NODES = 420  # Above 400, one process bounds the spectrum as parts do.
IMPORTS = {
    "dense": "--edges edges.csv --nodes nodes.csv --target team",
    "sparse": "--edges edges.csv --nodes words.csv --target team --directed --ignore weight",
    "dated": "--edges edges.csv --nodes dated.csv --target team --time day",
}
CASES = [("dense", 4), ("sparse", 4), ("dated", 2), ("dense", 2)]
FIT = "--model gcn --hidden 8 --batch-size 64 --fanout 3 --epochs 2 --device cpu"
# Each process draws its own dropout, and no option turns off that of the inputs.
without_dropout = mock.patch.dict(RECIPES["gcn"].architecture, dropout=0.0, input_dropout=0.0)


def write_tables():
    """Four communities, a hub, loops, weights of 0 and isolated nodes, in no order."""
    rng = np.random.default_rng(0)
    team = np.arange(NODES) % 4
    source = rng.integers(NODES - 5, size=2500)
    target = np.where(rng.random(2500) < 0.9, source + 4 * rng.integers(100, size=2500), rng.permutation(source)) % 412
    target[:150] = 7
    pl.DataFrame({"from": source, "to": target, "weight": rng.integers(9, size=2500) / 2}).write_csv("edges.csv")
    labels = pl.DataFrame({"id": range(NODES), "team": [None if i % 7 == 0 else "abcd"[t] for i, t in enumerate(team)]})
    rows = rng.permutation(NODES)
    nodes = labels.hstack(pl.DataFrame(np.eye(4)[team] + rng.normal(size=(NODES, 4))))[rows]
    nodes.write_csv("nodes.csv")
    nodes.with_columns(day=pl.Series(np.datetime64("2024-01-01") + rng.integers(50, size=NODES))).write_csv("dated.csv")
    labels.with_columns(word=pl.Series([f"w{t}{rng.integers(15)}" for t in team]))[rows].write_csv("words.csv")


def command(line):
    with pytest.raises(SystemExit, match="0"):
        main(line.split())


def networks(width):
    torch.manual_seed(0)
    plain = {"dropout": 0.0, "input_dropout": 0.0}
    return [lw.models.GCN(width, 8, 4, **plain), lw.models.GAT(width, 8, 4, jumping_knowledge="max", **plain)]


def gradients(network, graph, x, group):
    """Those of each step of an epoch. The last batch has three nodes, so one of four processes gets none."""
    rank, processes = place_in(group)
    optimizer = torch.optim.SGD(network.parameters(), 0.5)
    steps = []
    optimizer.register_step_pre_hook(lambda *_: steps.append([each.grad.clone() for each in network.parameters()]))
    sampler = lw.NeighborSampler(graph, [2, 3], weighted=True)
    loader = lw.NeighborLoader(sampler, range(67), 32, features=x, rank=rank, world_size=processes)

    def loss(batch):
        outputs = network(batch.features, batch.blocks)
        return batch.share * torch.nn.functional.cross_entropy(outputs, batch.receivers % 4)

    train(network, optimizer, loader, loss, None, epochs=1, group=group)
    return steps


def signal_on(nodes):
    return torch.stack([nodes.double().sin(), nodes.double().cos()], 1)


def filtered(graph, nodes):
    x = signal_on(nodes)
    results = {}
    for kind in "sym", "rw", "combinatorial":
        laplacian = graph.laplacian(kind)
        results[kind] = lw.filters.Heat(0.3).on(laplacian) @ x
        results[f"rough {kind}"] = lw.filters.Heat(0.3).on(laplacian, degree=2) @ x
    bank = lw.filters.Bank([lw.filters.Heat(1.0), lambda lam: lam]).on(graph.laplacian("sym"))
    results["bank"] = bank.analyze(x)[1]
    results["synthesis"] = bank.synthesize(bank.analyze(x))
    results["impulse"] = bank.localize(7)[0]
    return results


def work(store, group):
    """What every process has, and what has a row for each of its own nodes."""
    graph = store.features.scaled_graph
    if store.times is not None:
        graph = forward_in_time(graph, store.times)
    nodes = graph.parts.nodes.long() if group else torch.arange(NODES)
    steps = []
    rows = {} if graph.directed else filtered(graph, nodes)
    for network in networks(store.features.values.shape[1]):
        steps += gradients(network, graph, store.features.values, group)
        logits = lw.models.layer_by_layer(network, store.features.values, graph, chunk_bytes=40_000)
        rows[type(network).__name__] = own_rows(logits)
    model = lw.NodeClassifier("gcn", batch_size=64, epochs=1, baselines=False)
    model.set_params(device="cpu").fit(store.graph, store.features, store.labels, times=store.times)
    everywhere = {
        "gradients": steps,
        "probabilities": model.predict_proba(store.graph, store.features, times=store.times),
        "chosen": model.predict_proba(store.graph, store.features, nodes=[7, 3], times=store.times),
    }
    if not graph.directed:
        refitted = "../refitted" if group else "refitted"
        # Trained on the whole graph, it gives its held-out nodes the predictions that were scored.
        everywhere["refitted"] = lw.load(refitted, device="cpu").predict_proba(store.graph, store.features)
    return everywhere, rows, nodes


def refusals(store):
    graph = store.graph
    heat = lw.filters.Heat(1.0).on(graph.laplacian("sym"))
    attempts = {
        "whole": graph.gcn_operator,
        "basis": lambda: lw.fourier_basis(graph.laplacian("sym")),
        "signal": lambda: heat @ torch.ones(NODES),
        "gradient": lambda: heat @ torch.ones(len(graph.parts.nodes), requires_grad=True),
        "loader": lambda: lw.NeighborLoader(lw.NeighborSampler(graph, [2]), [0]),
        "rows": lambda: store.features.values[[NODES]],
        "features": lambda: lw.NodeClassifier("gcn").fit(graph, None, store.labels),
        "count": lambda: lw.open_store("../dense-4"),
        "missing": lambda: lw.open_store("../host-0/dense-2"),
        "mixed": lambda: lw.open_store(["dense-2", STORED][graph.parts.rank]),
    }
    messages = {}
    for name, attempt in attempts.items():
        with pytest.raises(lw.InputError) as caught:
            attempt()
        messages[name] = str(caught.value)
    return messages


@contextmanager
def joined(name, rank, size):
    dist.init_process_group("gloo", store=dist.FileStore(f"../{name}", size), rank=rank, world_size=size)
    with cooperating() as group:
        yield group
    dist.destroy_process_group()


def run_worker(rank):
    os.chdir(f"host-{rank}")
    os.dup2(os.open("errors.txt", os.O_WRONLY | os.O_CREAT), 2)
    results = {}
    with joined("four", rank, 4) as group:
        for name in "dense", "sparse":
            results[name, 4] = work(lw.open_store(f"{name}-4"), group)
    if rank < 2:
        writing.PIECE_CELLS = 700
        with joined("two", rank, 2) as group, Path("said.txt").open("w") as said, redirect_stdout(said):
            results["dense", 2] = work(store := lw.open_store("dense-2"), group)
            results["dated", 2] = work(lw.open_store("dated-2"), group)
            results["refusals"] = refusals(store)
            stored = lw.open_store(STORED)
            results["stored"] = stored.features.values[np.arange(30)], stored.graph.degrees
            command(f"train --dataset dense-2 --out run {FIT}")
            command("predict ../host-0/run --dataset dense-2 --out again.parquet --device cpu")
    Path("results.pickle").write_bytes(pickle.dumps(results))
    if rank >= 2:
        outlast_the_slow_and_lose_the_frozen(is_other=rank == 3)


def outlast_the_slow_and_lose_the_frozen(is_other):
    heartbeat._SILENCE = 5.0
    heartbeat._GRACE = 0.1
    with joined("heartbeat", int(is_other), 2) as group:
        time.sleep(7 * is_other)
        add_up([total := torch.ones(1)], group)
        Path("total.txt").write_text(str(int(total)))
        if is_other:
            os.kill(os.getpid(), signal.SIGSTOP)
        add_up([total], group)


@without_dropout
def run_workers():
    import lapwave.jobs.nodes
    import lapwave.jobs.training  # noqa: F401 (once, for all)

    # This loads torch's compiler and Numba's. Polars' threads would not survive the fork, and are not started.
    network = lw.models.GCN(2, 8, 4)
    torch.optim.SGD(network.parameters())
    lw.models.layer_by_layer(network.eval(), torch.ones(9, 2), lw.graph.ring(9))
    workers = [multiprocessing.get_context("fork").Process(target=run_worker, args=[rank]) for rank in range(4)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers[:3]:
            worker.join(600)
        print(*(worker.exitcode for worker in workers[:3]))
    finally:
        for worker in workers:
            worker.kill()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    with pytest.MonkeyPatch.context() as patch, without_dropout:
        patch.chdir(folder)
        patch.setattr(adjacency, "BUCKET_EDGES", 900)
        patch.setattr(mapped, "ENTRIES_AT_ONCE", 900)
        write_tables()
        for name, parts in [*CASES, *((name, 1) for name in IMPORTS)]:
            store = f"{name}-{parts}"
            command(f"import {IMPORTS[name]} --parts {parts} --out {store}")
            for rank in range(parts if parts > 1 else 0):
                others = shutil.ignore_patterns(f"*-part-[!{rank}]")
                shutil.copytree(store, f"host-{rank}/{store}", ignore=others)
        # First, so that the kernels are compiled once.
        command(f"train --dataset dense-1 --out run {FIT}")
        whole = lw.open_store("dense-1")
        model = lw.NodeClassifier("gcn", epochs=3, baselines=False, device="cpu")
        model.fit(whole.graph, whole.features, whole.labels).save("refitted")
        assert model.held_out_ is not None
        expected = {name: work(lw.open_store(f"{name}-1"), None) for name in IMPORTS}
        Path("expected.pickle").write_bytes(pickle.dumps(expected))
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        codes = subprocess.run([sys.executable, __file__], env=environment, stdout=subprocess.PIPE, text=True).stdout
        assert codes == "0 0 1\n", [path.read_text() for path in sorted(folder.glob("*/errors.txt"))]
    return folder


def results_of(folder, rank):
    return pickle.loads((folder / f"host-{rank}/results.pickle").read_bytes())


def check_equal(folder, name, parts):
    expected, expected_rows, _ = pickle.loads((folder / "expected.pickle").read_bytes())[name]
    held = []
    for rank in range(parts):
        everywhere, rows, nodes = results_of(folder, rank)[name, parts]
        torch.testing.assert_close(everywhere, expected)
        torch.testing.assert_close(rows, {key: each[nodes] for key, each in expected_rows.items()})
        held.append(nodes)
    assert torch.cat(held).sort()[0].tolist() == list(range(NODES))
    return expected_rows


def check_commands(folder):
    expected = pl.read_csv(folder / "run/predictions.csv")
    assert_frame_equal(pl.read_csv(folder / "host-0/run/predictions.csv"), expected, abs_tol=1e-5)
    again = pl.read_parquet(folder / "host-0/again.parquet").cast({"id": int})
    assert_frame_equal(again, expected.drop("split"), abs_tol=1e-5, check_dtypes=False)
    one, two = (lw.load(folder / run).summary_ for run in ("run", "host-0/run"))
    assert two["sampling"]["processes"] == 2 and two["test"] == pytest.approx(one["test"])
    assert two["baselines"].keys() == one["baselines"].keys() == {"no graph"}
    assert "Confusion matrix" in (folder / "host-0/run/report.html").read_text()
    assert "Wrote 420 rows" in (folder / "host-0/said.txt").read_text()
    assert not (folder / "host-1/said.txt").read_text() and not (folder / "host-1/run").exists()


def check_refusals(folder):
    expected = {
        "whole": "needs the whole graph in one process",
        "basis": "needs the whole graph in one process",
        "signal": "a row for each of `graph.parts.nodes`",
        "gradient": "No gradient flows between the parts",
        "loader": "Give the loader these as `rank`",
        "rows": "nodes from 0 to 419",
        "features": "takes the features of its store",
        "count": "needs 4 processes, not 2",
        "missing": "Process 1 lacks the folder data-",
        "mixed": "parts of different imports",
    }
    for rank in range(2):
        found = results_of(folder, rank)["refusals"]
        assert {name: found[name] for name, words in expected.items() if words not in found[name]} == {}


def test_parts_give_what_the_whole_store_gives_and_only_a_silent_process_is_lost(folder):
    """One test, since each worker of pytest that got another would start the processes again."""
    for name, parts in CASES:
        rows = check_equal(folder, name, parts)
    laplacian = lw.open_store(folder / "dense-1").features.scaled_graph.laplacian("sym").to_dense()
    torch.testing.assert_close(rows["sym"], torch.matrix_exp(-0.3 * laplacian) @ signal_on(torch.arange(NODES)))
    assert isinstance(lw.open_store(folder / "sparse-1").features.values, lw.sparse.SparseMatrix)
    check_commands(folder)
    check_refusals(folder)

    features, degrees = results_of(folder, 1)["stored"]
    stored = np.load(STORED.parents[1] / "v1/dense.npz")
    np.testing.assert_array_equal(features, stored["features"])
    np.testing.assert_allclose(degrees, stored["adjacency"].sum(axis=0))

    assert (folder / "host-2/total.txt").read_text() == "2"
    assert "Start them all again with --resume" in (folder / "host-2/errors.txt").read_text()


if __name__ == "__main__":
    run_workers()
