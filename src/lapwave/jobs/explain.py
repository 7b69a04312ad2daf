"""Explain one node's prediction from a saved run, on the run's own tables or on others."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lapwave.data.column_types import describe_unlearnt
from lapwave.data.rules import Rules
from lapwave.errors import InputError
from lapwave.io.predictions import PREDICTIONS_FILE
from lapwave.io.source import ROLES, Source
from lapwave.jobs import job_for
from lapwave.jobs.explain_rows import explain_named_row, row_tables
from lapwave.jobs.links import LinkJob
from lapwave.jobs.sources import later_source
from lapwave.learn import load
from lapwave.learn.estimator import Estimator
from lapwave.learn.graphs.estimators import GraphEstimator
from lapwave.learn.graphs.explanation import MoleculeExplanation
from lapwave.learn.links.explanation import LinkExplanation
from lapwave.learn.links.predictor import LinkPredictor
from lapwave.learn.nodes.estimators import NodeEstimator
from lapwave.learn.nodes.explanation import Explanation
from lapwave.learn.tables.estimators import TableEstimator
from lapwave.learn.tables.explanation import RowExplanation
from lapwave.notes import collecting
from lapwave.tables.ids import id_keys
from lapwave.tables.readers import is_there
from lapwave.wording import count

AnyExplanation = Explanation | RowExplanation | MoleculeExplanation | LinkExplanation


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
        row = explain_named_row(estimator, data, node, **options)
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


def describe(explanation: AnyExplanation) -> Iterator[str]:
    """The explanation as lines of text."""
    if isinstance(explanation, LinkExplanation):
        yield from _describe_link(explanation)
        return
    is_one_of_several = isinstance(explanation.prediction, dict)
    is_quantity = explanation.explained is None or is_one_of_several
    name = _written(explanation.explained)
    value = _written if is_quantity else "{:.1%}".format
    label = None if isinstance(explanation, MoleculeExplanation) else explanation.label
    known = "" if label is None else f" Its known label is {_written(label)}."
    chance = "" if is_quantity else f" The probability of {name} is {value(explanation.value)}."
    gone = "as usual" if isinstance(explanation, RowExplanation) else "taken away"
    yield f"{_case(explanation)}: predicted {_written(explanation.prediction)}.{chance}{known}"
    if is_quantity:
        what = f"the prediction of {name}" if is_one_of_several else "the prediction"
        yield f"An effect is what a thing adds to {what}; 'without' is the prediction once it is {gone}."
    else:
        yield f"An effect above 0 speaks for {name}, in log-odds; 'without' is the probability once it is {gone}."

    def table(title: str, header: Sequence[str], rows: list[tuple[str, str, Any]]) -> Iterator[str]:
        yield ""
        yield title if rows else f"{title} none has an effect."
        width = max((len(row[0]) for row in [header, *rows]), default=0)
        if rows:
            yield f"  {'effect':>10}  {'without':>10}  {header[0]:{width}}  {header[1]}".rstrip()
        for first, second, finding in rows:
            effect = f"{finding.effect:+.4g}" if is_quantity else f"{finding.effect:+.3f}"
            yield f"  {effect:>10}  {value(finding.without):>10}  {first:{width}}  {second}".rstrip()

    if isinstance(explanation, MoleculeExplanation):
        atoms = [(f"{atom.element} {atom.number}", atom.where, atom) for atom in explanation.atoms]
        yield from table("Its atoms:", ["atom", "where"], atoms)
        return
    if isinstance(explanation, RowExplanation):
        for parts in row_tables(explanation):
            yield from table(*parts)
        return
    own = [(cause.column, cause.value, cause) for cause in explanation.columns]
    yield from table("Its own columns:", ["column", "value"], own)
    if not explanation.degree:
        yield from ("", "It has no neighbours.")
        return
    neighbors = [(each.id, _written(each.label), each) for each in explanation.neighbors]
    yield from table(f"Its {count(explanation.degree, 'neighbour')}:", ["id", "known label"], neighbors)
    around = [(cause.column, cause.value, cause) for cause in explanation.neighbor_columns]
    yield from table("Columns of the nodes around it:", ["column", "among its neighbours"], around)


def _describe_link(explanation: LinkExplanation) -> Iterator[str]:
    yield f"{explanation.suggested} for {explanation.node}: the probability of a link is {explanation.probability:.1%}."
    if explanation.is_exact:
        yield f"Shares of its score, from the {count(explanation.degree, 'item')} of the history; below 0 is against."
    else:
        yield f"Shares of the short walks to it, by their first step among {count(explanation.degree, 'neighbour')}."
    yield ""
    causes = [*explanation.neighbors, *explanation.others]
    yield from (f"  {cause.share:+7.1%}  {cause.id}" for cause in causes)
    if not causes:
        yield "No neighbour has a share."


def _case(explanation: Explanation | RowExplanation | MoleculeExplanation) -> str:
    if isinstance(explanation, MoleculeExplanation):
        return f"Molecule {explanation.smiles}"
    return f"Node {explanation.node}" if isinstance(explanation, Explanation) else f"Row {explanation.row}"


def _written(label: Any) -> str:
    if isinstance(label, dict):
        return ", ".join(f"{name} {_written(value)}" for name, value in label.items())
    if isinstance(label, list):
        return ", ".join(map(str, label)) or "no label"
    return "" if label is None else f"{label:.7g}" if isinstance(label, float) else str(label)
