"""The default search for nodes against what a practitioner gets from PyG and scikit-learn, given the same labels.

    python -m benchmarks.accuracy.nodes [NAME ...] [--seeds 0 1 2 3 4] [--log FILE]

LAPWAVE_DATA holds the public sets. With a log, each run is added to it, and those already there are not measured again.
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

import lapwave as lw
from benchmarks.accuracy.node_peers import PEERS, run_peer, score
from benchmarks.accuracy.node_sets import FAMILIES, NAMES, Trial, title, trial
from benchmarks.accuracy.output import Row, print_table, progress

# The plan was designed on these sets and on the synthetic families, with another seed.
DESIGNED_ON = ("cora", "cora, few labels", "photo", "chameleon", "texas", "actor", "twitch", "lastfm", "tolokers")
# Candidates by the first words of their names. A variant of the plan leaves one of them out of the blend.
KINDS = ("linear model on", "extra trees", "boosted trees on", "label propagation", "gcn", "sage", "gprgnn", "appnp")
Run = dict[str, Any]
"""All that is measured on one set with one seed: a line of the log."""


def measure(case: Trial, seed: int) -> dict[str, Any]:
    """The score with the defaults, that of each variant, and the model's own estimate and interval."""
    started = time.process_time()
    model = lw.NodeClassifier(seed=seed, progress=False).fit(case.graph, case.x, case.shown)
    seconds = time.process_time() - started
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
        "processor": seconds,
    }


def table(runs: list[Run]) -> Iterator[Row]:
    leads = {}
    for name in dict.fromkeys(run["name"] for run in runs):
        own = [run for run in runs if run["name"] == name]
        peers = {peer: 100 * np.mean([run["peers"][peer] for run in own]) for peer in PEERS}
        ours = {kind: 100 * np.mean([run["variants"][kind] for run in own]) for kind in ("all", *KINDS)}
        best = max(peers, key=peers.__getitem__)
        leads[name] = {kind: each - peers[best] for kind, each in ours.items()}
        yield {
            "Graph": f"{title(name)} †" if name in DESIGNED_ON or name in FAMILIES else title(name),
            "lapwave": f"{ours['all']:.1f}",
            "Best peer": f"{peers[best]:.1f}, {best}",
            "Lead": f"{leads[name]['all']:+.1f}",
        }
    yield from medians(leads)
    yield from coverages(runs)


def medians(leads: dict[str, dict[str, float]]) -> Iterator[Row]:
    """`leads` are by set, and then by variant."""

    def left_out(name: str) -> float:
        """The lead of the variant that does best on all other sets."""
        others = [each for other, each in leads.items() if other != name]
        return leads[name][max(leads[name], key=lambda kind: sum(each[kind] for each in others))]

    public = [name for name in leads if name not in FAMILIES]
    groups = {
        "graphs": [each["all"] for each in leads.values()],
        "public graphs": [leads[name]["all"] for name in public],
        "graphs without †": [leads[name]["all"] for name in public if name not in DESIGNED_ON],
        "graphs, each with the plan chosen on the others": list(map(left_out, leads)),
    }
    for group, found in groups.items():
        if found:
            yield {"Graph": f"**Median** of {len(found)} {group}", "Lead": f"**{np.median(found):+.1f}**"}


def coverages(runs: list[Run]) -> Iterator[Row]:
    """How often the test's interval holds the score on the hidden nodes."""
    for group, is_synthetic in (("public", False), ("synthetic", True)):
        if judged := [run for run in runs if run["interval"] and (run["name"] in FAMILIES) == is_synthetic]:
            covered = sum(run["interval"][0] <= run["fresh"] <= run["interval"][1] for run in judged)
            yield {"Graph": f"**Coverage** in {group} runs", "lapwave": f"{covered} / {len(judged)}"}


def logged_or_measured(name: str, seed: int, log: Path) -> Run:
    run: Run = {"name": name, "seed": seed}
    for logged in map(json.loads, log.read_text().splitlines()):
        if (logged["name"], logged["seed"]) == (name, seed):
            run |= logged
    if not {"peers", "variants"} <= run.keys():
        case = trial(name, seed)
        if "peers" not in run:
            run["peers"] = {peer: float(run_peer(method, case, seed)) for peer, method in PEERS.items()}
        if "variants" not in run:
            run |= measure(case, seed)
        with log.open("a") as file:
            print(json.dumps(run), file=file)
    progress(f"{name}, seed {seed}: {100 * run['variants']['all']:.1f} in {run['processor']:.0f} processor s")
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--log", type=Path, default=os.devnull)
    given = parser.parse_args()
    given.log.open("a").close()
    print_table(table([logged_or_measured(name, seed, given.log) for seed in given.seeds for name in given.names]))


if __name__ == "__main__":
    main()
