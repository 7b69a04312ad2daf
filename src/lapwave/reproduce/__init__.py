"""Published experiments, run again.

An experiment is a module of this package that defines an `EXPERIMENT`, and a line in `EXPERIMENTS`.
"""

import importlib

from lapwave.errors import InputError
from lapwave.reproduce.experiment import Experiment

# By name, with a summary. A module is imported only when it is run, so that listing them is instant.
EXPERIMENTS = {
    "gcn": "Kipf and Welling's GCN on Cora and Citeseer",
    "propagation": "Kipf and Welling's seven propagation rules",
    "sgc": "The simplified graph convolution on Cora and Citeseer",
    "appnp": "Personalised PageRank after an MLP on Cora and Citeseer",
    "chebnet": "The pooled ChebNet on MNIST",
    "chebnet-filters": "Free, spline and Chebyshev filters on MNIST",
    "bernnet": "Five filters learned from images on a grid",
    "gat": "The graph attention network on Cora and Citeseer",
    "gesn": "The graph echo-state network on Actor",
    "sgformer": "A graph transformer with linear attention on Cora",
    "depth": "2 to 64 layers on Cora: the GCN, DropEdge and GCNII",
    "minesweeper": "A deep residual GCN where neighbours differ in class",
    "nci1": "Classifying molecules, in ten folds",
}


def load_experiment(name: str) -> Experiment:
    """The experiment registered under `name`."""
    if name not in EXPERIMENTS:
        raise InputError(f"There is no experiment named {name!r}. The names are: {', '.join(EXPERIMENTS)}.")
    return importlib.import_module(f"{__name__}.{name.replace('-', '_')}").EXPERIMENT
