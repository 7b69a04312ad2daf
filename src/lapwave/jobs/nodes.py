"""Predicting something of each node."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from lapwave import report
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.source import Source
from lapwave.jobs.job import FROM_POSITION
from lapwave.jobs.labelled import LabelledJob
from lapwave.learn.nodes.estimators import NodeClassifier, NodeEstimator, NodeRegressor
from lapwave.report.section import Section


class NodeJob(LabelledJob):
    unit = "node"
    options = (*LabelledJob.options, "time", "group")
    takes_samples = True
    classifier = NodeClassifier
    regressor = NodeRegressor
    without_features = FROM_POSITION

    @classmethod
    def later(cls, source: Source, estimator: NodeEstimator) -> Self:
        """Tables that have the run's target give their labels too."""
        target = estimator.source_["target"] if estimator.source_ else ()
        data = cls.read(source.with_any_labels(target, estimator.target_.kind))
        if source.dataset and data.rules and estimator.tables_:
            _check_store(source.dataset, data.rules, estimator.tables_)
        if not estimator.inputs_.blocks:
            # Like a table's further columns, features that the run was not trained on are left out.
            data = replace(data, nodes={kind: replace(nodes, features=None) for kind, nodes in data.nodes.items()})
        return cls(data, estimator, is_later=True)

    def sections(self) -> list[Section]:
        return report.nodes.sections(self.estimator, self.data)


def _check_store(store: str, rules: Rules, trained: Mapping[str, Any]) -> None:
    """What the encoded arrays cannot show: whether they mean what the run's inputs meant."""
    if bool(rules.weight) != bool(trained["weight"]) or rules.sparse_features != trained["sparse_features"]:
        raise InputError(
            f"The store {store} has other edge weights or sparse features than the run was trained on. "
            "Import the tables again with --run RUN, or predict from the tables."
        )
