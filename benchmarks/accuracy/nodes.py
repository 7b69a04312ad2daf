"""Test scores of `lapwave train` on public node tasks.

    python -m benchmarks.accuracy.nodes DATA [NAME ...] [--seeds 0 1 2] [--time-limit SECONDS]

DATA is a folder of the public data sets. Each uses its own first split. If it has none, the nodes are sorted by id,
permuted by `numpy.random.default_rng(0)`, and cut 60/20/20.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp

from lapwave.io.datasets import load_dataset

TABLES = {
    "facebook": ("musae_facebook", "id", "page_type"),
    "twitch": ("musae_twitch_engb", "new_id", "mature"),
    "lastfm": ("lastfm_asia", "id", "target"),
}
DATASETS = {
    "minesweeper": "heterophilous/minesweeper.npz",
    "tolokers": "heterophilous/tolokers.npz",
    "chameleon": "heterophilous/chameleon_filtered.npz",
    "squirrel": "heterophilous/squirrel_filtered.npz",
    "cora": "planetoid_cora",
    "citeseer": "planetoid_citeseer",
    "photo": "graphdata_npz/amazon_photo.npz",
}


def fixed_split(count: int) -> np.ndarray:
    places = np.random.default_rng(0).permutation(count).argsort()
    return np.array(["train", "validation", "test"])[np.digitize(places, [int(0.6 * count), int(0.8 * count)])]


def data_options(data: Path, name: str, scratch: Path) -> list[object]:
    if name in DATASETS:
        dataset = load_dataset(data / DATASETS[name])
        if dataset.split:
            return ["--dataset", data / DATASETS[name]]
        parts = fixed_split(dataset.graph.num_nodes)[None]
        np.savez(
            scratch / "data.npz",
            node_features=sp.csr_array(dataset.features).toarray(),
            node_labels=dataset.labels,
            edges=np.stack(dataset.graph.edges()[:2], 1),
            train_masks=parts == "train",
            val_masks=parts == "validation",
            test_masks=parts == "test",
        )
        return ["--dataset", scratch / "data.npz"]
    folder, id_column, target = data / TABLES[name][0], *TABLES[name][1:]
    nodes = pl.read_csv(next(folder.glob("*target.csv"))).sort(id_column)
    nodes.with_columns(part=fixed_split(len(nodes))).write_csv(scratch / "nodes.csv")
    features = [part for path in folder.glob("*.json") for part in ("--features", path)]
    edges = next(folder.glob("*edges.csv"))
    return ["--edges", edges, "--nodes", scratch / "nodes.csv", *features, "--target", target, "--split", "part"]


def processor_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=[*TABLES, "minesweeper", "tolokers", "chameleon"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--time-limit")
    arguments = parser.parse_args()
    limit = ["--time-limit", arguments.time_limit] if arguments.time_limit else []
    for name in arguments.names:
        for seed in arguments.seeds:
            with tempfile.TemporaryDirectory() as folder:
                options = [*data_options(arguments.data, name, Path(folder)), *limit, "--seed", seed, "--json"]
                command = [sys.executable, "-m", "lapwave", "train", *options, "--out", Path(folder, "run")]
                clock, processor = time.perf_counter(), processor_seconds()
                result = json.loads(subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout)
            rivals = ", ".join(f"{rival} {100 * scores['test']:.1f}" for rival, scores in result["baselines"].items())
            print(
                f"{name}, seed {seed}: {result['metric']} {100 * result['test']:.2f} "
                f"(validation {100 * result['validation']:.2f}; {rivals}); {result['model']}; "
                f"{time.perf_counter() - clock:.0f} s, {processor_seconds() - processor:.0f} s of processor time",
                flush=True,
            )


if __name__ == "__main__":
    main()
