"""An explanation as lines of text."""

from collections.abc import Iterator, Sequence
from typing import Any

from lapwave.learn.graphs.explanation import MoleculeExplanation
from lapwave.learn.links.explanation import LinkExplanation
from lapwave.learn.nodes.explanation import Explanation
from lapwave.learn.tables.explanation import RowExplanation
from lapwave.wording import count

AnyExplanation = Explanation | RowExplanation | MoleculeExplanation | LinkExplanation


def describe(explanation: AnyExplanation) -> Iterator[str]:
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
        for parts in _row_tables(explanation):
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


def _row_tables(explanation: RowExplanation) -> Iterator[tuple[str, list[str], list[tuple[str, str, Any]]]]:
    """The title, header and rows of each table of effects."""
    yield "The rows that it leads to:", ["path", ""], [(each.path, "", each) for each in explanation.paths]
    columns = [(f"{each.path}: {each.column}", each.value, each) for each in explanation.columns]
    yield "Their columns:", ["column", "its most unusual figure"], columns
