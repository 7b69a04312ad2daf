"""The work behind the commands. A `Job` is one task's part in it."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lapwave.jobs.job import Job

# For each `--task`, and each task of a saved run.
_JOBS = {
    ("node", "node_classification", "node_regression"): "nodes:NodeJob",
    ("graph", "graph_classification", "graph_regression"): "graphs:GraphJob",
    ("table", "table_classification", "table_regression"): "tables:TableJob",
    ("link", "link_prediction"): "links:LinkJob",
    ("node_embedding",): "embeddings:EmbeddingJob",
}


def job_for(task: str) -> "type[Job]":
    """The job that serves a task. Only its own module is loaded."""
    return next(resolve_name(f"{__name__}.{place}") for tasks, place in _JOBS.items() if task in tasks)
