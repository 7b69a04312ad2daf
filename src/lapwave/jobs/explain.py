"""Explain one prediction from a saved run, on the run's own tables or on others."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.column_types import describe_unlearnt
from lapwave.data.dataset import Dataset
from lapwave.data.rules import Rules
from lapwave.devices import choose_device
from lapwave.errors import InputError
from lapwave.io.predictions import PREDICTIONS_FILE
from lapwave.io.source import ROLES, Source
from lapwave.jobs import job_for
from lapwave.jobs.explanation_text import AnyExplanation
from lapwave.jobs.links import LinkJob
from lapwave.jobs.sources import later_source
from lapwave.learn import load
from lapwave.learn.estimator import Estimator
from lapwave.learn.evaluation.effects import as_answer
from lapwave.learn.graphs.estimators import GraphEstimator
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.nodes.estimators import NodeEstimator
from lapwave.learn.tables.estimators import TableEstimator
from lapwave.learn.tables.explanation import RowExplanation, explain_row
from lapwave.notes import collecting
from lapwave.tables.ids import id_keys
from lapwave.tables.readers import is_there
from lapwave.wording import listing


def explain_run(
    run: Path, node: str, given: Mapping[str, Any], device: str | None, **options: Any
) -> tuple[AnyExplanation, list[str]]:
    """The explanation and any warnings. `given` holds a data set, or tables by role, in place of those of training."""
    estimator = load(run, device=device)
    if isinstance(estimator, GraphEstimator) and estimator.reads_molecules_:
        return estimator.explain(node, **options), []
    if not isinstance(estimator, NodeEstimator | TableEstimator | LinkPredictor):
        task = estimator.task.replace("_", " ")
        raise InputError(f"{run} holds a model for {task}. Only nodes, rows, links and SMILES can be explained.")
    source = later_source(_with_trained(given, estimator, run), estimator, run)
    job = job_for(estimator.task).later(source, estimator)
    data = job.data
    if isinstance(estimator, LinkPredictor):
        assert isinstance(job, LinkJob)
        with collecting() as notes:
            return job.explain(node, **options), [note.text for note in notes if note.is_warning]
    if isinstance(estimator, TableEstimator):
        row = _explain_named_row(estimator, data, node, **options)
        return row, _describe_held_out(estimator, row.label)
    explanation = estimator.explain(
        data.graph,
        data.features,
        id_keys(pl.Series([node.strip()]))[0],
        y=data.cases.labels,
        times=data.cases.times,
        ids=data.ids,
        feature_names=data.rules.sparse_features if data.rules else None,
        **options,
    )
    warnings = describe_unlearnt(estimator.inputs_.unknown_categories(data.features))
    warnings += _describe_held_out(estimator, explanation.label)
    if not given and _has_changed(job.predict(), run / PREDICTIONS_FILE):
        warnings.append(
            f"The data have changed since training: they no longer give {run / PREDICTIONS_FILE}. "
            "This explains the prediction from the data as they are now."
        )
    return explanation, warnings


def _describe_held_out(estimator: NodeEstimator | TableEstimator, label: Any) -> list[str]:
    """Why a case with a `label` may have another prediction in the run's file."""
    if label is None or not estimator.held_out_:
        return []
    parts = " or ".join(estimator.summary_["fitted_on"][1:])
    return [
        f"This explains the saved model. For a {parts} {estimator.unit}, {PREDICTIONS_FILE} has the prediction from "
        "before the model learnt its label."
    ]


def _with_trained(given: Mapping[str, Any], estimator: Estimator, run: Path) -> Mapping[str, Any]:
    """The options that name the data of training, but for those that are `given`."""
    if estimator.tables_ and estimator.tables_.get("schema"):
        several = (estimator.source_ or {}).get("several") or {}
        places = {role: Path(several[role]) for role in ("tables", "labels") if role in several}
        encoding = {"encoding": several["encoding"]} if several.get("encoding") else {}
        return {**places, **encoding, **given}
    trained = Source.from_state(estimator.source_, Rules()) if estimator.source_ else Source()
    files = trained.files
    if trained.dataset and not given:
        return {"dataset": trained.dataset}
    if "dataset" in given or (files is None and "edges" in given):
        return given
    if files is None:
        raise InputError(f"{run} does not say where its tables are. Give --edges and --nodes, or --dataset.")
    paths = {role: path for role in ROLES if role not in given and (path := getattr(files, role))}
    for role, path in paths.items():
        if not is_there(path):
            raise InputError(f"{run} was trained on {path}, which is no longer there. Say where it is with --{role}.")
    return {**paths, "id": files.id, "endpoints": files.endpoints, "encoding": files.encodings, **given}


def _has_changed(now: pl.DataFrame, saved: Path) -> bool:
    """Whether the numbers in the saved predictions differ by more than rounding. The order of rows may differ."""
    numbers = now.select(pl.selectors.float())
    try:
        before = pl.read_csv(saved, infer_schema=False, glob=False).select(numbers.columns).cast(pl.Float64)
    except (OSError, pl.exceptions.PolarsError):
        return False
    old, new = (np.sort(table.to_numpy(), axis=0) for table in (before, numbers))
    return old.shape != new.shape or not np.allclose(old, new, rtol=1e-4, atol=1e-3 * new.std())


def _explain_named_row(estimator: TableEstimator, data: Dataset, name: str, label: Any, top: int) -> RowExplanation:
    """`name` is a row's id, or its first cells with commas between. Of several such rows, the latest is explained."""
    assert data.cases.subjects
    names = data.cases.subjects.names
    cells = pl.DataFrame([id_keys(column).fill_null("") for column in names])
    starts = cells.select(
        pl.concat_str(cells.columns[:width], separator=",").alias(str(width)) for width in range(1, cells.width + 1)
    )
    wanted = id_keys(pl.Series([name.strip()]))[0]
    if not len(rows := np.flatnonzero(starts.select(pl.any_horizontal(pl.all() == wanted)).to_series())):
        raise InputError(f"No row is called {name!r}. Give its {listing(names.columns)}, as in {starts[0, -1]!r}.")
    cases = data.rows.numbers[rows]
    place = len(cases) - 1 if data.cases.times is None else int(data.cases.times[cases].argmax())
    case = int(cases[place])
    inputs = estimator.encode(data, choose_device(estimator.device))
    known = _known_label(data.cases.labels, data.cases.target_type, case)
    return explain_row(inputs, estimator.ensemble_, case, starts[int(rows[place]), -1], known, label, top)


def _known_label(labels: Any, kind: str | None, case: int) -> Any:
    if labels is None:
        return None
    if isinstance(labels, pl.DataFrame):
        row = labels[case].to_numpy()[0]
        return None if np.isnan(row).all() else as_answer(row, kind, labels.columns)
    (label,) = labels[case : case + 1].tolist()
    return label if label == label else None
