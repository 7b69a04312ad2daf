"""Node embeddings with scikit-learn's habits."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from lapwave.data.inputs import Inputs, frame_warnings
from lapwave.data.keys import node_keys
from lapwave.data.position import Position
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.learn.candidates.contrast import Contrast, unit_rows
from lapwave.learn.candidates.network import NamedNetwork, seeded
from lapwave.learn.embeddings.spectral import spectral_coordinates
from lapwave.learn.estimator import Estimator
from lapwave.learn.recipes import changed_recipe

MOST_DIMENSIONS = 2048
_DIMENSIONS = 128
_CONTRAST = Contrast(walks=1, steps=5, negatives=20, power=0.75, sharpness=8.0)
_ARCHITECTURE = {"layers": 2, "dropout": 0.0, "input_dropout": 0.5}
_TRAINING = {"epochs": 50, "learning_rate": 0.003}
_UNUSED = "The spectral method uses only the edges, and leaves out the features."


class NodeEmbedder(Estimator):
    """Gives each node a vector of length 1, such that nodes close together in the graph get similar ones.

    Args:
        method: "sage" trains GraphSAGE without labels (Hamilton et al. 2017), on walks of 5 steps against 20
            negatives drawn by degree^0.75, and embeds a new node from its features and its neighbours'. "spectral"
            takes the graph's lowest Fourier modes, uses no features, and puts a new node among its neighbours.
            Both ignore the direction of edges.
        dimensions: the length of a vector. By default 128, or an eighth of the nodes if that is less.
        epochs, seed, device, progress: for "sage", as in `NodeClassifier`.

    >>> from lapwave.graph import block_model
    >>> z = NodeEmbedder(dimensions=8).fit_transform(block_model([20, 20], [[0.5, 0.02], [0.02, 0.5]]))
    >>> z.shape, bool(z[0] @ z[1] > z[0] @ z[39])
    ((40, 8), True)
    """

    task = "node_embedding"

    def __init__(
        self,
        method: str = "sage",
        *,
        dimensions: int | None = None,
        epochs: int | None = None,
        seed: int = 0,
        device: str | torch.device | None = None,
        progress: bool = False,
    ) -> None:
        self.method = method
        self.dimensions = dimensions
        self.epochs = epochs
        self.seed = seed
        self.device = device
        self.progress = progress

    def fit(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> Self:
        """Learn from the edges and the features. `x` and `ids` are as in `NodeClassifier.fit`."""
        check_choice("method", self.method, ["sage", "spectral"])
        self._check_parameters("epochs")
        keys, g = node_keys(g, ids), g.to_undirected()
        dimensions, (source, target, weight) = self._dimensions(g.num_nodes), g.edges()
        if not weight[source != target].any():
            raise InputError("No edge joins two nodes, so there is nothing to learn from. Add edges.")
        self.network_: NamedNetwork | None = None
        if self.method == "spectral":
            position = Position.at(spectral_coordinates(g, dimensions), g.to_scipy(), keys)
            self.inputs_ = Inputs.at(position)
            self.histories_ = {}
        else:
            self._fit_sage(g, x, keys, dimensions)
        is_unused = self.method == "spectral" and not (x is None or (isinstance(x, tuple) and not x))
        self.tables_ = self.source_ = None
        self.summary_ = {
            "task": self.task,
            "model": self.method,
            **dict.fromkeys(["metric", "validation", "test", "interval"]),
            "scores": {},
            "baselines": {},
            "leaderboard": [],
            "verdict": "",
            "warnings": [_UNUSED] if is_unused else frame_warnings(x),
            "dimensions": dimensions,
            "inputs_from_graph": self.inputs_.from_graph,
        }
        return self

    def transform(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`(nodes, dimensions)` in float32. The graph may have new nodes, which are embedded in the same space."""
        check_is_fitted(self, "summary_")
        keys, device = node_keys(g, ids), choose_device(self.device)
        if self.network_ is None:
            position = self.inputs_.steps[0].encoder
            assert isinstance(position, Position)
            # The last column is the degree.
            return normalize(position.transform(g.to_scipy(), keys)[:, :-1]).astype(np.float32)
        with explaining_memory(device):
            return unit_rows(self.network_.module, *self.inputs_.transform(g, x, keys, device))

    def fit_transform(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`fit`, and then `transform` on the same graph."""
        keys = node_keys(g, ids)
        return self.fit(g, x, ids=keys).transform(g, x, ids=keys)

    def _dimensions(self, nodes: int) -> int:
        if self.dimensions is None:
            return min(_DIMENSIONS, max(2, nodes // 8))
        most = min(MOST_DIMENSIONS, nodes) if self.method == "spectral" else MOST_DIMENSIONS
        if not isinstance(self.dimensions, int | np.integer) or not 0 < self.dimensions <= most:
            raise InputError(f"`dimensions` must be a whole number from 1 to {most:,}, but is {self.dimensions!r}.")
        return int(self.dimensions)

    def _fit_sage(self, g: Graph, x: Any, keys: list[str], dimensions: int) -> None:
        recipe = changed_recipe("sage", {}, _TRAINING | self._given(["epochs"]))
        self.inputs_, device = Inputs.fit(g, x, keys), choose_device(self.device)
        with explaining_memory(device), seeded(self.seed, device):
            graph, features = self.inputs_.transform(g, x, keys, device)
            sizes = {"in_features": features.shape[1], "hidden": _DIMENSIONS, "out_features": dimensions}
            self.network_ = NamedNetwork.build("sage", {**sizes, **_ARCHITECTURE})
            module, rng = self.network_.module.to(device), np.random.default_rng(self.seed)
            self.histories_ = {"sage": _CONTRAST.fit(module, recipe, graph, features, rng, progress=self.progress)}

    def _state(self) -> dict[str, Any]:
        return {"inputs": self.inputs_.state(), "network": self.network_ and self.network_.state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.inputs_ = Inputs.from_state(state["inputs"])
        self.network_ = state["network"] and NamedNetwork.from_state(state["network"])
