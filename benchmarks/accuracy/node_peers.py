"""What a practitioner gets from PyG and scikit-learn.

Each method is tuned on a quarter of the given labels, and then fitted to all of them. It returns a score for each node
and class. Networks have two layers of 64, and up to 200 epochs.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize, scale
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv, LabelPropagation, SimpleConv

import lapwave as lw
from benchmarks.accuracy.node_sets import Trial
from lapwave.sparse import SparseMatrix

_WIDTH = 64
_EPOCHS = 200
_PATIENCE = 50
_MOST_RAW_CELLS = 500_000
# From the nodes to learn from, the nodes to tune on, and a setting or None: scores for all nodes, and the setting.
Method = Callable[[Trial, np.ndarray, np.ndarray, Any], tuple[np.ndarray, Any]]


def score(scores: np.ndarray, y: np.ndarray) -> float:
    """Accuracy; ROC AUC for two classes; for several labels, micro F1 given each node's number of labels."""
    if y.ndim == 2:
        return f1_score(y, (-scores).argsort(axis=1).argsort(axis=1) < y.sum(axis=1, keepdims=True), average="micro")
    return roc_auc_score(y, scores[:, 1]) if scores.shape[1] == 2 else (scores.argmax(axis=1) == y).mean()


def run_peer(method: Method, trial: Trial, seed: int) -> float:
    torch.manual_seed(seed)
    given = np.random.default_rng(seed).permutation(np.flatnonzero(trial.given))
    validation, train = np.split(given, [len(given) // 4])
    setting = method(trial, train, validation, None)[1]
    return score(method(trial, given, validation[:0], setting)[0][trial.hidden], trial.y[trial.hidden])


class _Network(nn.Module):
    """Each layer maps its inputs before it aggregates them. That gives the same numbers, and keeps features sparse."""

    def __init__(self, widths: list[int], is_sage: bool) -> None:
        super().__init__()
        pairs = list(pairwise(widths))
        self.convs = nn.ModuleList(SimpleConv("mean") if is_sage else GCNConv(*pair, cached=True) for pair in pairs)
        self.maps = nn.ModuleList(
            nn.Linear(*pair, False) if is_sage else conv.lin for pair, conv in zip(pairs, self.convs, strict=True)
        )
        self.roots = nn.ModuleList(nn.Linear(*pair) for pair in pairs if is_sage)
        for conv in self.convs:
            conv.lin = nn.Identity()

    def forward(self, x: Any, edge_index: Tensor) -> Tensor:
        for layer, conv in enumerate(self.convs):
            h = conv(x @ self.maps[layer].weight.T, edge_index)
            if self.roots:
                h = h + x @ self.roots[layer].weight.T + self.roots[layer].bias
            x = functional.dropout(h.relu(), 0.5, self.training) if layer == 0 else h
        return x


def _network(is_sage: bool) -> Method:
    def method(trial: Trial, train: np.ndarray, validation: np.ndarray, epochs: int | None) -> tuple[np.ndarray, int]:
        features = _features(trial)
        x = SparseMatrix.from_matrix(features) if sp.issparse(features) else torch.from_numpy(features)
        edge_index = _edge_index(trial)
        y = torch.from_numpy(trial.y)
        model = lw.accelerate(_Network([x.shape[1], _WIDTH, _outputs(trial)], is_sage))
        optimizer = torch.optim.Adam(model.parameters(), 0.01, weight_decay=5e-4 * (y.dim() == 1), fused=True)
        loss = functional.cross_entropy if y.dim() == 1 else functional.binary_cross_entropy_with_logits
        curve = []
        for epoch in range(1, (epochs or _EPOCHS) + 1):
            optimizer.zero_grad()
            loss(model.train()(x, edge_index)[train], y[train] if y.dim() == 1 else y[train].float()).backward()
            optimizer.step()
            if epoch == epochs or (epochs is None and epoch % 5 == 0):
                with torch.no_grad():
                    scores = model.eval()(x, edge_index).softmax(1).numpy()
                if epochs is None:
                    curve.append(score(scores[validation], trial.y[validation]))
                    if epoch - 5 * (np.argmax(curve) + 1) >= _PATIENCE:
                        break
        return scores, epochs or 5 * (int(np.argmax(curve)) + 1)

    return method


def propagation(trial: Trial, train: np.ndarray, validation: np.ndarray, setting: Any) -> tuple[np.ndarray, Any]:
    labels = torch.zeros(len(trial.y), _outputs(trial))
    labels[train] = torch.from_numpy(trial.y if trial.y.ndim == 2 else np.eye(labels.shape[1])[trial.y])[train].float()
    edge_index = torch.from_numpy(np.stack(_both_ways(trial).nonzero())).long()

    def spread(layers: int, alpha: float) -> np.ndarray:
        with torch.no_grad():
            totals = lw.accelerate(LabelPropagation(layers, alpha))(labels, edge_index).numpy()
        return normalize(totals + 1e-12 * labels.mean(0).numpy(), "l1")

    settings = [(layers, alpha) for layers in (3, 30) for alpha in (0.5, 0.8, 0.95)]
    setting = setting or max(settings, key=lambda each: score(spread(*each)[validation], trial.y[validation]))
    return spread(*setting), setting


def trees(trial: Trial, train: np.ndarray, validation: np.ndarray, rounds: Any) -> tuple[np.ndarray, Any]:
    """On the features, their means over one hop and two, and the degree. Wide features give 64 singular vectors."""
    x = _features(trial)
    if x.shape[1] > _WIDTH and x.shape[0] * x.shape[1] > _MOST_RAW_CELLS:
        x = x @ randomized_svd(x, _WIDTH, random_state=0)[2].T
    x = x.toarray() if sp.issparse(x) else x
    incoming = sp.csr_array(trial.graph.to_scipy().T)
    mean = normalize(incoming, "l1")
    x = np.column_stack([x, mean @ x, mean @ (mean @ x), incoming.sum(axis=1)])
    scores = np.zeros((len(x), _outputs(trial)))
    chosen = []
    for place, y in enumerate(trial.y.reshape(len(x), -1).T):
        model = HistGradientBoostingClassifier(
            max_iter=rounds[place] if rounds else 200,
            min_samples_leaf=int(np.clip(len(train) // 20, 2, 20)),
            l2_regularization=1.0,
            max_features=0.3,
            max_bins=63,
            early_stopping=not rounds,
            random_state=0,
        )
        judged = validation[np.isin(y[validation], y[train])]
        model.fit(x[train], y[train], **({} if rounds else {"X_val": x[judged], "y_val": y[judged]}))
        chosen.append(rounds[place] if rounds else max(int(np.argmax(model.validation_score_)), 5))
        if trial.y.ndim == 2:
            scores[:, place] = model.predict_proba(x)[:, 1] if len(model.classes_) > 1 else model.classes_[0]
        else:
            scores[:, model.classes_] = model.predict_proba(x)
    return scores, chosen


PEERS = {"GCN": _network(False), "GraphSAGE": _network(True), "label propagation": propagation, "boosted trees": trees}


def _features(trial: Trial) -> Any:
    """Words stay as they are, and numbers are standardised. Without features, the adjacency's singular vectors."""
    if trial.x is None:
        x = sp.csr_array(randomized_svd(_both_ways(trial), min(_WIDTH, len(trial.y) // 4), random_state=0)[0])
    else:
        x = sp.csr_array(trial.x, dtype=np.float32)
    if x.shape[1] <= _WIDTH:
        return scale(x.toarray().astype(float)).astype(np.float32)
    return x.toarray() if 10 * x.nnz > x.shape[0] * x.shape[1] else x


def _both_ways(trial: Trial) -> sp.csr_array:
    return trial.graph.to_undirected().to_scipy()


def _edge_index(trial: Trial) -> Tensor:
    return torch.from_numpy(np.stack(trial.graph.to_scipy().nonzero())).long()


def _outputs(trial: Trial) -> int:
    return trial.y.shape[1] if trial.y.ndim == 2 else int(trial.y.max()) + 1
