"""The time to predict a few nodes from a saved run, and to add one, beside that for the whole graph.

    python -m benchmarks.serving [--nodes 1000000] [--features 64] [--model gcn]

The graph is `social`, and a tenth of its nodes have one of 8 classes. Each row is checked against the whole graph's
predictions. Training is cut to two epochs, which does not change what predicting costs.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

import lapwave as lw
from benchmarks.graphs import social

CALLS = 25
TURNS = 2


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def report(name: str, seconds: Iterable[float], whole: float) -> None:
    times = np.array(list(seconds))
    median = np.median(times)
    print(f"| {name} | {1e3 * median:,.1f} | {1e3 * times.max():,.1f} | {whole / median:,.0f}× |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--features", type=int, default=64)
    parser.add_argument("--model", default="gcn")
    options = parser.parse_args()
    count = options.nodes
    rng = np.random.default_rng(0)
    edges = np.array(social(count))
    g = lw.Graph.from_edges(*edges)
    with_new = rng.standard_normal((count + 1, options.features), np.float32)
    x = with_new[:count]
    y = np.where(rng.random(count) < 0.1, x[:, :8].argmax(1), -1)
    fitted = lw.NodeClassifier(options.model, epochs=2, baselines=False, device="cpu").fit(g, x, y)
    with tempfile.TemporaryDirectory() as folder:
        fitted.save(folder)
        model = lw.load(folder, device="cpu")

    def serve(graph: lw.Graph, rows: np.ndarray, nodes: Any, expected: np.ndarray) -> float:
        seconds, found = timed(partial(model.predict_proba, graph, rows, nodes=nodes))
        np.testing.assert_allclose(found, expected[nodes], atol=1e-5)
        return seconds

    unlabelled = np.flatnonzero(y < 0)
    cases = {
        "One node": (unlabelled, 1),
        "Ten nodes": (unlabelled, 10),
        "One test node, in the data of training": (fitted.split_.test, 1),
    }
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for_all = []
    for _ in range(TURNS):
        for_all.append(timed(partial(model.predict_proba, g, x))[0])
        for name, (among, size) in cases.items():
            seconds[name] += [serve(g, x, rng.choice(among, size), fitted.predictions_) for _ in range(CALLS)]
    whole = min(for_all)
    print("| Call | Median, ms | Slowest, ms | Lead |\n|---|--:|--:|--:|")
    report("All nodes, at best", [whole], whole)
    for name, times in seconds.items():
        report(name, times, whole)

    new = np.stack([np.full(5, count), rng.choice(count, 5, replace=False)])
    building, rebuilt = timed(partial(lw.Graph.from_edges, *np.hstack([edges, new])))
    predicting, expected = timed(partial(model.predict_proba, rebuilt, with_new))
    adding, serving = [], []
    for _ in range(5):
        spent, grown = timed(partial(g.with_edges, *new))
        adding.append(spent)
        serving.append(serve(grown, with_new, [count], expected))
    report("`from_edges`, with a new node and its five edges", [building], building)
    report("`with_edges` in its place", adding, building)
    report("All nodes of the new graph", [predicting], predicting)
    report("The new node, as that graph's first call", serving, predicting)


if __name__ == "__main__":
    main()
