"""Test scores of link prediction and of embeddings, with defaults, on public graphs.

    python -m benchmarks.accuracy.links DATA {links,embeddings} [NAME ...] [--seeds 0 1 2]

DATA is a folder of the public data sets. Each seed gives its own split, and the means are printed.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import lapwave as lw
from lapwave.io.datasets import load_dataset
from lapwave.io.datasets.tabular import read_tables
from lapwave.learn.links.pairs import both_ways

TOP = 10


def read(data: Path, name: str) -> tuple[lw.Graph, sp.csr_array | None, np.ndarray | None]:
    if name == "wiki-vote":
        return numbered(np.loadtxt(data / "snap/wiki-Vote.txt", dtype=int), directed=True), None, None
    if name == "lastfm":
        files = [data / f"lastfm_asia/lastfm_asia_{part}.csv" for part in ("edges", "target")]
        found = read_tables(files, {"id": "id", "target": "target"}, 0)
    elif name.startswith("facebook"):
        files = [data / f"musae_facebook/facebook{part}" for part in ("_edges.csv", "_target.csv", ".json")]
        found = read_tables(files[: 2 if name == "facebook-edges" else 3], {"id": "id", "target": "page_type"}, 0)
    else:
        found = load_dataset(data / f"planetoid_{name}")
    return found.graph, found.features, found.labels


def numbered(edges: np.ndarray, directed: bool = False) -> lw.Graph:
    return lw.Graph.from_edges(*np.unique(edges, return_inverse=True)[1].reshape(edges.shape).T, directed=directed)


def links(g: lw.Graph, x: sp.csr_array | None, _: object, seed: int) -> dict[str, float]:
    """`found` is the share of test edges whose end is among their start's top ten, given the training graph."""
    model = lw.LinkPredictor(seed=seed).fit(g, x)
    summary, (train, _, test) = model.summary_, model.split_
    starts, ends = (test.positive if g.directed else np.vstack([test.positive, test.positive[:, ::-1]])).T
    top = model.predict(train, x, top=TOP).nodes
    return {
        **summary["scores"]["test"],
        "roc_auc, attached": summary["test_attached"],
        "found": (top[starts] == ends[:, None]).any(axis=1).mean(),
        "found by resource allocation": found_by_resource_allocation(train, starts, ends),
        **{
            f"{metric}, {name}": scores["scores"]["test"][metric]
            for name, scores in summary["baselines"].items()
            for metric in ("ndcg@20", "roc_auc")
        },
    }


def found_by_resource_allocation(g: lw.Graph, starts: np.ndarray, ends: np.ndarray) -> float:
    """Ties count in the baseline's favour."""
    edges = np.column_stack(g.edges()[:2])
    known = both_ways(edges[edges[:, 0] != edges[:, 1]], g.num_nodes).astype(float)
    scores = (known / np.maximum(known.sum(axis=1), 1)) @ known
    scores = (scores - scores * (known + sp.eye_array(g.num_nodes))).tocsr()
    rows = np.split(scores.data, scores.indptr[1:-1])
    own = scores[starts, ends]
    return np.mean([score > 0 and (rows[start] > score).sum() < TOP for start, score in zip(starts, own, strict=True)])


def embeddings(g: lw.Graph, x: sp.csr_array | None, y: np.ndarray, seed: int) -> dict[str, float]:
    """The accuracy of scikit-learn's default logistic regression, on the last fifth of a 60/20/20 split."""
    train, _, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) * 3 // 5, len(y) * 4 // 5])
    inputs = {method: lw.NodeEmbedder(method, seed=seed).fit_transform(g, x) for method in ("sage", "spectral")}
    return {
        name: LogisticRegression(max_iter=1000).fit(z[train], y[train]).score(z[test], y[test])
        for name, z in {"features": x, **inputs}.items()
        if z is not None
    }


TASKS = {
    "links": (links, ["cora", "citeseer", "lastfm", "wiki-vote", "facebook", "facebook-edges"]),
    "embeddings": (embeddings, ["cora", "facebook"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    measure, names = TASKS[options.task]
    for name in options.names or names:
        graph, started = read(options.data, name), time.process_time()
        runs = [measure(*graph, seed) for seed in options.seeds]
        means = {key: round(100 * np.mean([run[key] for run in runs]), 1) for key in runs[0]}
        sizes = {"data": name, "nodes": graph[0].num_nodes, "edges": graph[0].num_edges}
        print(json.dumps(sizes | means | {"processor seconds": round(time.process_time() - started)}), flush=True)


if __name__ == "__main__":
    main()
