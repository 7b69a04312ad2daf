"""The section that says how each column of the user's tables was read."""

from collections.abc import Iterable

from lapwave.report.section import Section, Table


def describe_use(use: str) -> str:
    """For one of the `column_uses` of a table's rules."""
    return use if use.startswith("left out") else f"used: {use}"


def sections(uses: Iterable[tuple[str | None, str]]) -> list[Section]:
    """A row for each column that is named. Two tables may each have a column of one name."""
    by_column: dict[str, dict[str, None]] = {}
    for name, use in uses:
        if name:
            by_column.setdefault(name, {})[use] = None
    table = Table(["Column", "Use"], [(name, "; ".join(each)) for name, each in by_column.items()], layout="words")
    text = "How each column was read. To leave one out, train again with --ignore and its name."
    return [Section("Columns", text, tables=[table])] if by_column else []
