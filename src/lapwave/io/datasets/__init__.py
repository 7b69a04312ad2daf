"""Public data sets, by name or by path."""

from lapwave.io.datasets.catalog import fetch
from lapwave.io.datasets.images import GridImages, Mnist, load_bernnet_grid, load_mnist
from lapwave.io.datasets.loading import load_dataset
from lapwave.io.datasets.node_dataset import NodeDataset
from lapwave.io.datasets.tu import GraphDataset, load_graphs

__all__ = [
    "GraphDataset",
    "GridImages",
    "Mnist",
    "NodeDataset",
    "fetch",
    "load_bernnet_grid",
    "load_dataset",
    "load_graphs",
    "load_mnist",
]
