"""The scripts' output: one Markdown table on stdout, and progress on stderr."""

import sys
from collections.abc import Iterable, Sequence

Row = dict[str, str]
"""Cells by the heading of their column. A column that a row lacks stays empty there."""


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_table(rows: Iterable[Row]) -> None:
    """Each row is also shown as progress, so that a run that fails late loses no figure."""
    finished = []
    for row in rows:
        progress("; ".join(f"{heading}: {cell}" for heading, cell in row.items()))
        finished.append(row)
    print(markdown(finished), end="")


def markdown(rows: Sequence[Row]) -> str:
    """Columns without words are aligned right."""
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    body = [[row.get(heading, "") for heading in headings] for row in rows]
    rules = ["---" if any(map(str.isalpha, "".join(column))) else "--:" for column in zip(*body, strict=True)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (headings, rules, *body))
