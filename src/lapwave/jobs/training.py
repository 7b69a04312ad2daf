"""From named data to a saved run, for any task."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lapwave.data.dataset import EDGE, Dataset
from lapwave.data.subjects import has_own_times, has_rich_edges, with_subjects
from lapwave.errors import InputError
from lapwave.io.database.schema import SCHEMA_FILE
from lapwave.io.datasets import holds_graphs
from lapwave.io.predictions import PREDICTIONS_FILE, input_files
from lapwave.io.source import Source
from lapwave.jobs import job_for
from lapwave.jobs.job import Say
from lapwave.jobs.reporting import REPORT_FILE, describe_scores, predict_command, report_page
from lapwave.jobs.rescue import rescuing
from lapwave.jobs.sources import named_files, source_of
from lapwave.learn.checkpoints import CHECKPOINT_FOLDER, discard_checkpoint
from lapwave.learn.distributed import cooperating, place_in
from lapwave.learn.evaluation.summary import Summary
from lapwave.learn.options import NetworkOptions, SamplingOptions, declarations
from lapwave.learn.recipes import RECIPES
from lapwave.notes import Note
from lapwave.storage.runs import RUN
from lapwave.tables.writing import in_pieces

_TIMES_UNUSED = (
    "This network does not read the edges' times, so edges that came after a label can make the scores too good. "
    "The default search does: leave out the options for networks and samples."
)


def train_run(
    given: Mapping[str, Any],
    task: str | None,
    settings: Mapping[str, Any],
    out: Path,
    overwrite: bool,
    command: Sequence[str],
    say: Say,
    announce: Callable[[str], None] = lambda step: None,
) -> dict[str, Any] | None:
    """Read what is `given`, fit with `settings`, and save. Gives the result as JSON, in the first process alone.

    `command` holds the arguments as they were typed, for the report. `announce` hears of each step as it begins.
    """
    announce("Reading the data")
    source = source_of(given)
    task = task or _task_of(source)
    if task != "node" and source.several:
        raise InputError(f"With --tables, the target is a column. Leave out --task {task}.")
    kind = job_for(task)
    kind.check_options(given)
    checkpoint = out / CHECKPOINT_FOLDER
    with cooperating(settings.get("device")) as group:
        if group and not kind.takes_samples:
            raise InputError(f"Only --task node is shared among processes. Run --task {task} without torchrun.")
        if is_first := not place_in(group)[0]:
            inputs = input_files(named_files(given).values(), source.dataset)
            written = [PREDICTIONS_FILE, REPORT_FILE, *([SCHEMA_FILE] if source.several else [])]
            RUN.check_destination(out, overwrite, written, inputs)
        wants_plain = bool(group) or asks_for_plain_graph(settings)
        if source.several or (task == "node" and not wants_plain):
            source = source.for_paths(settings.get("batch_size"))
        data = kind.read(source)
        if group and data.cases.subjects is not None:
            raise InputError("Only a plain graph's nodes are shared among processes. Run this without torchrun.")
        if task == "node" and needs_paths(data, wants_plain):
            kind = job_for("table")
            data = with_subjects(data)
        elif task == "node" and EDGE in data.relations and has_own_times(data):
            data = replace(data, notes=[*data.notes, Note(_TIMES_UNUSED, is_warning=True)])
        if kind.takes_samples:
            settings = {**settings, "checkpoint": checkpoint}
        notes = list(map(str, data.notes))
        if is_first:
            say(*notes)
            if overwrite and not settings.get("resume"):
                discard_checkpoint(checkpoint)
        announce("Training")
        job = kind.fit(data, source, settings)
        if not is_first and not data.graph.parts:
            return None

        announce("Writing the report and the predictions")
        next_command = predict_command(source, out)
        with rescuing("the fitted model", "run", job.estimator.save):
            # The report and the table both read predictions, of which each part holds some.
            page = report_page(job, source, command, next_command)
            pieces = job.predict_in_pieces()
            if not is_first:
                deque(pieces, 0)
                return None
            reports = {PREDICTIONS_FILE: in_pieces(pieces), REPORT_FILE: page, **job.files()}
            job.estimator.save(out, overwrite=overwrite, reports=reports)
    summary: Summary = job.estimator.summary_
    # A run on the whole graph wrote no checkpoint, so one that is there belongs to another training.
    if summary["sampling"] and not summary["interrupted"]:
        discard_checkpoint(checkpoint)

    say(*job.describe(), *describe_scores(summary))
    if summary["sampling"] and summary["interrupted"]:
        say("To go on training, run the same command with --resume --overwrite.")
    say(f"Saved the run in {out}. Predictions: {out / PREDICTIONS_FILE}. Report: {out / REPORT_FILE}")
    say(f"To predict on new data, put its files in: {next_command}")
    return {**summary, "run": str(out), "notes": notes}


def asks_for_plain_graph(settings: Mapping[str, Any]) -> bool:
    """Whoever asks for a plain graph's networks, or for their samples, gets those."""
    of_plain_graphs = {*declarations(NetworkOptions), *declarations(SamplingOptions), "learning_rate"} - {"batch_size"}
    return bool(settings.keys() & of_plain_graphs) or settings.get("model", "auto") in RECIPES


def needs_paths(data: Dataset, wants_plain: bool) -> bool:
    """Whether the data are more than a plain graph."""
    return data.cases.subjects is not None or (not wants_plain and EDGE in data.relations and has_rich_edges(data))


def _task_of(source: Source) -> str:
    is_of_graphs = source.graph_id or source.graphs or (source.dataset and holds_graphs(source.dataset))
    return "graph" if is_of_graphs else "node"
