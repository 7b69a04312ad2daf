"""Node embeddings with scikit-learn's habits."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch

from lapwave.data.dataset import Dataset, node_keys
from lapwave.data.inputs import Inputs, as_blocks, frame_warnings
from lapwave.data.position import Position
from lapwave.deferred import TransformerTags, normalize
from lapwave.devices import choose_device, explaining_memory
from lapwave.errors import InputError, check_choice
from lapwave.graph import Graph
from lapwave.learn.candidates.contrast import Contrast, unit_rows
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.conventions import check_is_fitted
from lapwave.learn.embeddings.spectral import spectral_coordinates
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import EmbeddingOptions, with_options
from lapwave.learn.recipes import RECIPES
from lapwave.notes import warn
from lapwave.wording import option

MOST_DIMENSIONS = 2048
_DIMENSIONS = 128
_CONTRAST = Contrast(walks=1, steps=5, negatives=20, power=0.75, inverse_temperature=8.0)
_ARCHITECTURE = {"hidden": _DIMENSIONS, "layers": 2, "dropout": 0.0, "input_dropout": 0.5}
_RECIPE = replace(RECIPES["sage"], architecture=_ARCHITECTURE, learning_rate=0.003, weight_decay=0.0, epochs=50)


@with_options
class NodeEmbedder(EmbeddingOptions, Estimator):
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

    def fit(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> Self:
        """Learn from the edges and the features. `x` and `ids` are as in `NodeClassifier.fit`."""
        return self.fit_dataset(Dataset.of(g, x, ids))

    def transform(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`(nodes, dimensions)` in float32. The graph may have new nodes, which are embedded in the same space."""
        check_is_fitted(self)
        keys = node_keys(g, ids)
        device = choose_device(self.device)
        if self.network_ is None:
            position = self.inputs_.position
            assert position
            # The last column is the degree.
            return normalize(position.transform(g.to_scipy(), keys)[:, :-1]).astype(np.float32)
        with explaining_memory(device):
            return unit_rows(self.network_, *self.inputs_.transform(g, x, keys, device))

    def fit_transform(self, g: Graph, x: Any = None, *, ids: Iterable[Any] | None = None) -> np.ndarray:
        """`fit`, and then `transform` on the same graph."""
        keys = node_keys(g, ids)
        return self.fit(g, x, ids=keys).transform(g, x, ids=keys)

    def _dimensions(self, nodes: int) -> int:
        if self.dimensions is None:
            return min(_DIMENSIONS, max(2, nodes // 8))
        most = min(MOST_DIMENSIONS, nodes) if self.method == "spectral" else MOST_DIMENSIONS
        if not isinstance(self.dimensions, int | np.integer) or not 0 < self.dimensions <= most:
            raise InputError(
                f"{option('dimensions')} must be a whole number from 1 to {most:,}, but is {self.dimensions!r}."
            )
        return int(self.dimensions)

    def _fit(self, data: Dataset, device: torch.device, summary: Summary) -> None:
        check_choice("method", self.method, ["sage", "spectral"])
        g = data.graph.to_undirected()
        dimensions = self._dimensions(g.num_nodes)
        source, target, weight = g.edges()
        if not weight[source != target].any():
            raise InputError("No edge joins two nodes, so there is nothing to learn from. Add edges.")
        if self.method == "spectral":
            if as_blocks(data.features):
                warn("The spectral method uses only the edges, and leaves out the features.")
            position = Position.at(spectral_coordinates(g, dimensions), g.to_scipy(), data.ids)
            self.inputs_ = Inputs.at(position)
            self.network_: NamedNetwork | None = None
            self.histories_ = {}
        else:
            warn(*frame_warnings(data.features))
            self.inputs_ = Inputs.fit(g, data.features, data.ids, self.as_given)
            graph, features = self.inputs_.transform(g, data.features, data.ids, device)
            recipe = replace(_RECIPE, epochs=self.epochs or _RECIPE.epochs)
            self.network_ = NamedNetwork.build(recipe, features.shape[1], dimensions)
            rng = np.random.default_rng(self.seed)
            history = _CONTRAST.fit(self.network_, recipe, graph, features, rng, progress=self.progress)
            self.histories_ = {"sage": history}
            summary["epochs"] = len(history.losses)
            summary["interrupted"] = history.is_interrupted
        summary["model"] = self.method
        summary["dimensions"] = dimensions
        summary["inputs_from_graph"] = self.inputs_.from_graph

    def _state(self) -> dict[str, Any]:
        return {"network": self.network_ and self.network_.state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.network_ = state["network"] and NamedNetwork.from_state(state["network"], RECIPES)

    def __sklearn_tags__(self) -> Any:
        return replace(super().__sklearn_tags__(), transformer_tags=TransformerTags(preserves_dtype=["float32"]))
