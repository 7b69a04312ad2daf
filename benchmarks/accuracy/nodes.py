"""The default search for nodes against what a practitioner gets from PyG and scikit-learn, given the same labels.

    python -m benchmarks.accuracy.nodes DATA [NAME ...] [--seeds 0 1 2 3 4] [--log FILE]

DATA is a folder of the public data sets. Results that are in the log already are not measured again.
"""

import argparse
import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lapwave as lw
from benchmarks.accuracy.node_peers import PEERS, run, score
from benchmarks.accuracy.node_sets import FAMILIES, NAMES, Trial, trial

# The plan was designed on these sets and on the synthetic families, with another seed.
DESIGNED_ON = ("cora", "cora, few labels", "photo", "chameleon", "texas", "actor", "twitch", "lastfm", "tolokers")
# Candidates by the first words of their names. A variant of the plan leaves one of them out of the blend.
KINDS = ("linear model on", "extra trees", "boosted trees on", "label propagation", "gcn", "sage", "gprgnn", "appnp")


def measure(case: Trial, seed: int) -> dict[str, Any]:
    """The score with the defaults, that of each variant, and the model's own estimate and interval."""
    clock, processor = time.perf_counter(), time.process_time()
    model = lw.NodeClassifier(seed=seed, progress=False).fit(case.graph, case.x, case.shown)
    seconds = {"seconds": time.perf_counter() - clock, "processor": time.process_time() - processor}
    views = model.views(case.graph, case.x)
    blend = model.ensemble_.leading_blend
    with torch.no_grad():
        outputs = {place: views.outputs(each) for place, each in enumerate(model.ensemble_.networks)}

    def scored(predictions: np.ndarray) -> float:
        if case.y.ndim == 1:  # A class may be absent from the given labels.
            predictions = predictions @ np.eye(case.y.max() + 1)[model.classes_.astype(int)]
        return float(score(predictions[case.hidden], case.y[case.hidden]))

    def without(kind: str) -> float:
        dropped = [row["network"] for row in model.summary_["leaderboard"] if row["model"].startswith(kind)]
        weights = np.array([0 if place in dropped else weight for place, weight in enumerate(blend.weights)])
        kept = replace(blend, weights=list(weights / weights.sum())) if weights.any() else blend
        return scored(kept.apply(outputs.__getitem__, views).numpy())

    fresh = model.target_.score(model.predictions_[case.hidden], model.target_.encode(case.y)[case.hidden])
    return {
        "variants": {"all": scored(model.predictions_), **{kind: without(kind) for kind in KINDS}},
        "test": model.summary_["test"],
        "interval": model.summary_["interval"],
        "fresh": fresh,
        **seconds,
    }


def summarize(rows: list[dict[str, Any]]) -> None:
    sets = {name: [row for row in rows if row["name"] == name] for name in dict.fromkeys(row["name"] for row in rows)}
    leads = {}
    print("| Graph | lapwave | Best peer | Lead | Processor seconds |\n|---|--:|---|--:|--:|")
    for name, runs in sets.items():
        peers = {peer: 100 * np.mean([row["peers"][peer] for row in runs]) for peer in PEERS}
        ours = {kind: 100 * np.mean([row["variants"][kind] for row in runs]) for kind in ("all", *KINDS)}
        best = max(peers, key=peers.__getitem__)
        leads[name] = {kind: each - peers[best] for kind, each in ours.items()}
        seconds = np.mean([row["processor"] for row in runs])
        print(f"| {name} | {ours['all']:.1f} | {peers[best]:.1f}, {best} | {leads[name]['all']:+.1f} | {seconds:.0f} |")

    def left_out(name: str) -> float:
        """The lead of the variant that does best on all other sets."""
        others = [each for other, each in leads.items() if other != name]
        return leads[name][max(leads[name], key=lambda kind: sum(each[kind] for each in others))]

    public = [name for name in leads if name not in FAMILIES]
    groups = {"all": list(leads), "public": public, "not designed on": [n for n in public if n not in DESIGNED_ON]}
    for group, names in groups.items():
        if found := [leads[name]["all"] for name in names]:
            print(f"{group}, {len(names)} sets: median lead {np.median(found):.2f}, least {min(found):.2f}")
    print(f"leaving one set out: median lead {np.median(list(map(left_out, leads))):.2f}")
    for group, names in {"synthetic": FAMILIES, "public": public}.items():
        runs = [row for row in rows if row["name"] in names and row["interval"]]
        covered = sum(row["interval"][0] <= row["fresh"] <= row["interval"][1] for row in runs)
        print(f"{group}: the test's interval covers the score on the hidden nodes in {covered} of {len(runs)} runs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--log", type=Path, default=Path("nodes.jsonl"))
    arguments = parser.parse_args()
    arguments.log.touch()
    rows = []
    for seed in arguments.seeds:
        for name in arguments.names:
            row = {"name": name, "seed": seed}
            for logged in map(json.loads, arguments.log.read_text().splitlines()):
                row |= logged if (logged["name"], logged["seed"]) == (name, seed) else {}
            if not {"peers", "variants"} <= row.keys():
                case = trial(arguments.data, name, seed)
                row["peers"] = row.get("peers") or {peer: float(run(each, case, seed)) for peer, each in PEERS.items()}
                row |= {} if "variants" in row else measure(case, seed)
                with arguments.log.open("a") as log:
                    print(json.dumps(row), file=log)
            rows.append(row)
    summarize(rows)


if __name__ == "__main__":
    main()
