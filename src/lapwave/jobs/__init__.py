"""The work behind the commands: each task joins readers, an estimator and a report."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lapwave.jobs.job import Job

# The module and class for each `--task`, and for each task of a saved run.
_JOBS = {
    ("node", "node_classification", "node_regression"): ("nodes", "NodeJob"),
    ("graph", "graph_classification", "graph_regression"): ("graphs", "GraphJob"),
    ("link", "link_prediction"): ("links", "LinkJob"),
    ("node_embedding",): ("embeddings", "EmbeddingJob"),
}


def job_for(task: str) -> "type[Job]":
    """The job that serves a task. Only its own module is loaded."""
    module, name = next(place for tasks, place in _JOBS.items() if task in tasks)
    return getattr(import_module(f"lapwave.jobs.{module}"), name)
