"""Open a saved run of any task and any format version."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from lapwave.errors import InputError
from lapwave.learn.migrations import upgraded
from lapwave.storage.runs import read_run, understanding

# The public name of the estimator for each task of a saved run.
_ESTIMATORS = {
    "node_classification": "NodeClassifier",
    "node_regression": "NodeRegressor",
    "graph_classification": "GraphClassifier",
    "graph_regression": "GraphRegressor",
    "table_classification": "TableClassifier",
    "table_regression": "TableRegressor",
    "link_prediction": "LinkPredictor",
    "forecasting": "Forecaster",
    "node_embedding": "NodeEmbedder",
}


def load(path: str | os.PathLike[str], *, device: str | torch.device | None = None, model: Any = None) -> Any:
    """The estimator that `save` or `lapwave train` saved in the folder `path`, on any device.

    A run holds no code, so one of a module of your own needs that `model` again, as it was given to the estimator.
    """
    folder = Path(path)
    state = read_run(folder)
    with understanding(folder):
        if state["task"] not in _ESTIMATORS:
            raise InputError(f"{folder} holds a model for {state['task']!r}, which is new to this lapwave. Upgrade it.")
        estimator = getattr(import_module("lapwave.learn"), _ESTIMATORS[state["task"]])
        return estimator.from_state(upgraded(state), device, model)
