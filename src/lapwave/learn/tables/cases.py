"""The encoded inputs of all cases, on which any fitted predictor is run."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lapwave import scratch
from lapwave.data.targets import Target
from lapwave.learn.candidates.baselines import Columns
from lapwave.learn.candidates.network import NamedNetwork
from lapwave.learn.candidates.pipeline import Selection
from lapwave.learn.problem import CaseInputs
from lapwave.learn.tables.preprocessing import Encoded, Preprocessing
from lapwave.sparse import SparseMatrix

# The input of a model that sees only the target's own table. A saved run holds this name.
OWN_TABLE = "own_table"
_CASES_AT_ONCE = 4096


class TableInputs(CaseInputs):
    """They stay in main memory or on disk, and go to the device a batch at a time."""

    def __init__(self, encoded: Encoded, preprocessing: Preprocessing, target: Target, device: torch.device) -> None:
        self.features, self.own = encoded
        self.preprocessing = preprocessing
        self.target = target
        self._device = device

    @property
    def device(self) -> torch.device:
        return self._device

    def take(self, cases: np.ndarray) -> "TableInputs":
        return TableInputs(Encoded(self.features[cases], self.own[cases]), self.preprocessing, self.target, self.device)

    def batch_outputs(self, network: NamedNetwork, cases: np.ndarray) -> Tensor:
        name = OWN_TABLE if OWN_TABLE in network.inputs else "features"
        rows = (self.own if name == OWN_TABLE else self.features)[cases]
        x = torch.from_numpy(rows) if isinstance(rows, np.ndarray) else SparseMatrix.from_matrix(rows)
        no_graph: Any = None
        return network({name: x.to(self.device)}, no_graph)

    @torch.no_grad()
    def outputs(self, predictor: NamedNetwork, cases: np.ndarray | None = None) -> Tensor:
        predictor.module.to(self.device)
        cases = np.arange(len(self.features)) if cases is None else cases
        parts = np.split(cases, range(_CASES_AT_ONCE, len(cases), _CASES_AT_ONCE))
        return torch.cat([self.batch_outputs(predictor, part) for part in parts])

    def for_trees(self, chosen: np.ndarray | None = None) -> Columns:
        """The `chosen` inputs, by default all but the later singular vectors."""
        if chosen is None:
            chosen = np.flatnonzero(np.concatenate([columns.is_boosted for columns in self.preprocessing.paths]))
        if len(chosen) == self.features.shape[1]:
            return Columns(self.features)
        rows = scratch.by_rows(self.features.shape, lambda cases: self.features[cases][:, chosen])
        return Columns(rows, [Selection(columns=chosen)])

    def own_table(self) -> Columns:
        return Columns(self.own, inputs={OWN_TABLE: self.own.shape[1]})
