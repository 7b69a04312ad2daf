"""Public data sets, by name or by path."""

from lapwave.io.datasets.catalog import fetch
from lapwave.io.datasets.graph_dataset import GraphDataset
from lapwave.io.datasets.images import GridImages, Mnist, load_bernnet_grid, load_mnist
from lapwave.io.datasets.loading import holds_graphs, load_dataset, load_graphs
from lapwave.io.datasets.node_dataset import NodeDataset

__all__ = [
    "GraphDataset",
    "GridImages",
    "Mnist",
    "NodeDataset",
    "fetch",
    "holds_graphs",
    "load_bernnet_grid",
    "load_dataset",
    "load_graphs",
    "load_mnist",
]
