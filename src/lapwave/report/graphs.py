"""The report's sections on an estimator of whole graphs."""

from lapwave.data.dataset import Dataset
from lapwave.graph import GraphBatch
from lapwave.learn.graphs.estimators import GraphEstimator
from lapwave.report import held_out
from lapwave.report.section import Section

_GROUPS = 4
_FEWEST_IN_A_GROUP = 20


def sections(estimator: GraphEstimator, data: Dataset) -> list[Section]:
    """The sections on an estimator that has just been fitted to these data."""
    assert isinstance(data.graph, GraphBatch)
    cases = held_out.held_out_cases(estimator)
    sizes = data.graph.sizes.numpy(force=True)[cases]
    groups = min(_GROUPS, len(cases) // _FEWEST_IN_A_GROUP)
    found = list(held_out.sections(estimator))
    if table := held_out.scores_by_range(estimator, cases, sizes, groups, ["Nodes", "Graphs"], "{:,}".format):
        text = "Whether the model serves small and large graphs alike. Each score rests on few graphs, so it is noisy."
        found.append(Section("By size of graph", text, tables=[table]))
    return found
