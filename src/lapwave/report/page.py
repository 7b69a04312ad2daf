"""The report: one HTML page that needs no network and no scripts."""

from base64 import b64encode
from collections.abc import Iterable

import jinja2
from matplotlib.figure import Figure

from lapwave.learn.evaluation.summary import Summary
from lapwave.report.drawing import to_svg
from lapwave.report.section import Cell, Section, Shaded
from lapwave.report.summary import headline, summary_sections
from lapwave.report.terms import terms

_LONGEST_CELL = 120


def render(
    summary: Summary,
    notes: Iterable[str] = (),
    sections: Iterable[Section] = (),
    goal: str = "",
    results: str = "",
) -> bytes:
    """The page, in UTF-8, for an estimator's `summary_`, the `notes` on what was read, and a task's own `sections`.

    It shows the summary's score, interval, verdict, warnings, baselines and leaderboard by itself, and leaves out
    whichever is empty. `lapwave.report.diagnostics` has sections that suit any task. The `goal`, and where the
    `results` are, only the command knows.

    >>> from lapwave.learn.evaluation.summary import blank_summary
    >>> b"91.0%" in render(blank_summary("node_classification") | {"metric": "accuracy", "test": 0.91})
    True
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("lapwave.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(address=_address, cell=_cell_text)
    templates.tests["shaded"] = lambda cell: isinstance(cell, Shaded)
    sections = list(sections)
    ordered = [
        *(section for section in sections if section.leads),
        *summary_sections(summary),
        *(section for section in sections if not section.leads),
        Section("Terms", facts=terms(summary)),
    ]
    page = templates.get_template("page.html").render(
        headline=headline(summary),
        goal=goal,
        results=results,
        summary=summary,
        notes=list(notes),
        sections=ordered,
    )
    # A file's name may hold bytes that are not UTF-8.
    return page.encode(errors="backslashreplace")


def _address(figure: Figure) -> str:
    # Inside an image, one figure's ids and styles cannot reach another's.
    return "data:image/svg+xml;base64," + b64encode(to_svg(figure)).decode()


def _cell_text(cell: Cell) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, Shaded):
        return cell.text
    if isinstance(cell, str):
        return cell if len(cell) <= _LONGEST_CELL else cell[: _LONGEST_CELL - 1] + "…"
    return f"{cell:,.4g}" if isinstance(cell, float) else f"{cell:,}"
