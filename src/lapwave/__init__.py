"""Graph signal processing and graph convolutional networks."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from lapwave import filters as filters
    from lapwave import models as models
    from lapwave import nn as nn
    from lapwave import signal as signal
    from lapwave import sparse as sparse
    from lapwave import spectral as spectral
    from lapwave.errors import InputError as InputError
    from lapwave.graph import Block as Block
    from lapwave.graph import Graph as Graph
    from lapwave.graph import GraphBatch as GraphBatch
    from lapwave.graph import NeighborLoader as NeighborLoader
    from lapwave.graph import NeighborSampler as NeighborSampler
    from lapwave.graph import graclus as graclus
    from lapwave.io.graph_data import read_graph as read_graph
    from lapwave.io.store import open_store as open_store
    from lapwave.learn import GraphClassifier as GraphClassifier
    from lapwave.learn import GraphRegressor as GraphRegressor
    from lapwave.learn import LinkPredictor as LinkPredictor
    from lapwave.learn import NodeClassifier as NodeClassifier
    from lapwave.learn import NodeEmbedder as NodeEmbedder
    from lapwave.learn import NodeRegressor as NodeRegressor
    from lapwave.learn import load as load
    from lapwave.report import plots
    from lapwave.spectral import fourier_basis as fourier_basis
    from lapwave.spectral import lambda_max as lambda_max

    plot = plots

# Names load on first use, so that the command starts without torch and a layer without the table readers.
_PACKAGES = ["filters", "graph", "io", "learn", "models", "nn", "signal", "sparse", "spectral"]
_NAMES = {
    "Block": "graph",
    "Graph": "graph",
    "GraphBatch": "graph",
    "GraphClassifier": "learn",
    "GraphRegressor": "learn",
    "InputError": "errors",
    "NeighborLoader": "graph",
    "NeighborSampler": "graph",
    "LinkPredictor": "learn",
    "NodeClassifier": "learn",
    "NodeEmbedder": "learn",
    "NodeRegressor": "learn",
    "graclus": "graph",
    "fourier_basis": "spectral",
    "lambda_max": "spectral",
    "load": "learn",
    "open_store": "io.store",
    "read_graph": "io.graph_data",
}
__all__ = [*_PACKAGES, *_NAMES, "plot"]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"lapwave.{name}")
    if name == "plot":
        return importlib.import_module("lapwave.report.plots")
    if name not in _NAMES:
        raise AttributeError(f"module 'lapwave' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lapwave.{_NAMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
