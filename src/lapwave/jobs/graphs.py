"""Predicting something of each of many graphs."""

from lapwave import report
from lapwave.jobs.labelled import LabelledJob
from lapwave.learn.graphs.estimators import GraphClassifier, GraphRegressor
from lapwave.report.section import Section


class GraphJob(LabelledJob):
    unit = "graph"
    options = (*LabelledJob.options, "graph_id", "graphs", "smiles", "group")
    classifier = GraphClassifier
    regressor = GraphRegressor
    without_features = "With no features, each node's input is its degree."

    def sections(self) -> list[Section]:
        return report.graphs.sections(self.estimator, self.data)
