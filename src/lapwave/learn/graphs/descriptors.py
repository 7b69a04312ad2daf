"""Trees on the descriptors of whole graphs, such as molecules. The boosted ones are also a baseline."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lapwave.data.dataset import Descriptors
from lapwave.learn.candidates import tabular
from lapwave.learn.candidates.baselines import Columns, TableModel
from lapwave.learn.candidates.candidate import Candidate, Member
from lapwave.learn.candidates.extra_trees import extra_trees
from lapwave.learn.graphs.collection import DESCRIPTORS, Collection
from lapwave.learn.problem import Problem

# Most columns are rare counts, so each split looks at few of them, and leaves may be small.
_SETTINGS: dict[str, Any] = {"max_features": 0.15, "min_samples_leaf": 5}
_EXTRA_SETTINGS: dict[str, Any] = {"n_estimators": 200, "max_features": "sqrt", "min_samples_leaf": 1}


def extra_trees_on(descriptors: Descriptors, seed: int) -> Candidate:
    return TableModel(
        partial(extra_trees, **_EXTRA_SETTINGS), partial(_columns, descriptors), seed, "extra trees", True
    )


def _columns(descriptors: Descriptors) -> Columns:
    return Columns(descriptors.rows, inputs={DESCRIPTORS: descriptors.rows.shape[1]})


@dataclass(frozen=True)
class DescriptorTrees(Candidate):
    """Boosted trees. They are both a candidate and a baseline, and are fitted only once to each split."""

    seed: int
    _fitted: dict[bytes, Member] = field(default_factory=dict, compare=False)
    name = "fingerprints and descriptors"
    is_random = False

    def fit(self, problem: Problem[Collection], deadline: float) -> Member:
        descriptors = problem.inputs.descriptors
        assert descriptors is not None
        if (key := problem.split.train.tobytes()) not in self._fitted:
            model = TableModel(partial(tabular.trees, **_SETTINGS), partial(_columns, descriptors), self.seed)
            self._fitted[key] = replace(model.fit(problem, deadline), candidate=self)
        return self._fitted[key]
