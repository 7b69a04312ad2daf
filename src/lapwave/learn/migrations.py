"""Bring a saved run of an earlier format to today's, one version at a time."""

from typing import Any

import numpy as np

from lapwave.learn.evaluation.summary import blank_summary

State = dict[str, Any]


def upgraded(state: State) -> State:
    for step in (_from_format_1, _from_format_2)[state["version"] - 1 :]:
        state = step(state)
    return state | {"summary": blank_summary(state["task"]) | state["summary"]}


def _mean_of(networks: list[State]) -> State:
    blend = {"weights": [1 / len(networks)] * len(networks), "temperatures": [1.0] * len(networks)}
    return {"networks": networks, "blend": blend, "familiar_blend": None}


def _from_format_1(state: State) -> State:
    """Format 1 held only node classifiers, whose networks read the features and counted equally."""
    classes = state["classes"]
    networks = [network | {"inputs": {}} for network in state["networks"]]
    shares = [1 / len(classes)] * len(classes)
    return state | {
        "source": None,
        "target": {"kind": "classes", "metric": "accuracy", "names": classes, "shares": shares},
        "ensemble": _mean_of(networks),
        "memory": None,
    }


def _from_format_2(state: State) -> State:
    """Format 2 kept no edges beside a position, nothing of each node's row, and no offset to a network.

    Its summaries had other keys for each task, and its networks for whole graphs counted equally.
    """
    encoders = [step["encoder"] for step in state["inputs"]["steps"]]
    positions = [encoder for encoder in encoders if encoder["kind"] == "position"]
    for position in positions:
        position |= {"edges": np.zeros((2, 0), np.int32), "degree_counts": np.zeros(0, np.int64)}
    summary = state["summary"] = blank_summary(state["task"]) | state["summary"]
    summary["leaderboard"] = [entry | {"network": None} for entry in summary["leaderboard"]]
    # A link run listed its one network twice: with the path counts, and alone.
    trained = summary["leaderboard"][:1] if summary["edges"] else summary["leaderboard"]
    summary["epochs"] = summary["epochs"] or sum(entry["epochs"] for entry in trained)
    state["known_sides"] = None
    if state["task"].startswith("graph"):
        state["ensemble"] = _mean_of(state["networks"])
    networks = state["ensemble"]["networks"] if "ensemble" in state else [state["network"]]
    for network in filter(None, networks):
        network["offset"] = None
    if memory := state.get("memory"):
        memory["edges"] = memory.pop("witnesses")
        memory["fingerprints"] = None if positions else np.zeros(0, np.float32)
        memory["labelled"] = sum(summary["nodes"].values())
    return state
