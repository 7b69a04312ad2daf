"""Test scores of link prediction and of embeddings, with defaults, on public graphs.

    python -m benchmarks.accuracy.links {links,embeddings} [NAME ...] [--seeds 0 1 2]

LAPWAVE_DATA holds the public sets. Each seed gives its own split, and the means are printed.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression

import lapwave as lw
from benchmarks.accuracy.folder import data_folder
from benchmarks.accuracy.output import Row, print_table
from lapwave.io.datasets import load_dataset
from lapwave.io.datasets.tabular import read_tables
from lapwave.learn.links.pairs import both_ways

TOP = 10
TITLES = {
    "cora": "Cora",
    "citeseer": "Citeseer",
    "facebook": "Facebook pages",
    "facebook-edges": "Facebook pages, no features",
    "lastfm": "LastFM Asia, no features",
    "wiki-vote": "wiki-Vote, directed",
}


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
    """`Found` is the share of test edges whose end is among their start's top ten, given the training graph."""
    model = lw.LinkPredictor(seed=seed).fit(g, x)
    train, _, test = model.split_
    scores = model.summary_["scores"]["test"]
    baselines = {name: each["scores"]["test"] for name, each in model.summary_["baselines"].items()}
    starts, ends = (test.positive if g.directed else np.vstack([test.positive, test.positive[:, ::-1]])).T
    top = model.predict(train, x, top=TOP).nodes
    return {
        "NDCG@20": scores["ndcg@20"],
        **{f"NDCG@20, {name}": each["ndcg@20"] for name, each in baselines.items()},
        "ROC AUC": scores["roc_auc"],
        **{f"ROC AUC, {name}": each["roc_auc"] for name, each in baselines.items()},
        "Hits@50": scores["hits@50"],
        "Found": (top[starts] == ends[:, None]).any(axis=1).mean(),
        "Found by resource allocation": found_by_resource_allocation(train, starts, ends),
    }


def link_cells(means: dict[str, float]) -> Row:
    def best_baseline(metric: str) -> str:
        best = max((key for key in means if key.startswith(f"{metric}, ")), key=means.__getitem__)
        return f"{shown[best]}{best.removeprefix(metric)}"

    shown = percentages(means)
    return {
        "NDCG@20": shown["NDCG@20"],
        "Best baseline's NDCG": best_baseline("NDCG@20"),
        "ROC AUC": shown["ROC AUC"],
        "Best baseline's AUC": best_baseline("ROC AUC"),
        **{key: shown[key] for key in ("Hits@50", "Found", "Found by resource allocation")},
    }


def percentages(means: dict[str, float]) -> Row:
    return {key: f"{100 * mean:.1f}" for key, mean in means.items()}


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
    inputs = {f"`{method}`": lw.NodeEmbedder(method, seed=seed).fit_transform(g, x) for method in ("sage", "spectral")}
    return {
        name: LogisticRegression(max_iter=1000).fit(z[train], y[train]).score(z[test], y[test])
        for name, z in {"Raw features": x, **inputs}.items()
        if z is not None
    }


# The scores of one seed, the cells that their means give, and the default data sets.
TASKS = {
    "links": (links, link_cells, list(TITLES)),
    "embeddings": (embeddings, percentages, ["cora", "facebook"]),
}


def row(task: str, name: str, seeds: list[int]) -> Row:
    measure, cells, _ = TASKS[task]
    data = read(data_folder(), name)
    started = time.process_time()
    runs = [measure(*data, seed) for seed in seeds]
    seconds = (time.process_time() - started) / len(seeds)
    means = {key: np.mean([run[key] for run in runs]) for key in runs[0]}
    return {"Data": TITLES.get(name, name), **cells(means), "Processor seconds": f"{seconds:.0f}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    *_, names = TASKS[options.task]
    print_table(row(options.task, name, options.seeds) for name in options.names or names)


if __name__ == "__main__":
    main()
