"""What a report says of the run itself: what was predicted, from which columns, and what to do next."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from lapwave import __version__
from lapwave.report.section import Section, Table


@dataclass(frozen=True)
class Run:
    """Each field is plain text. `goal` and `split` are sentences, and `columns` says how each column was used."""

    goal: str
    split: str
    command: str
    results: str
    next_command: str
    columns: Mapping[str, str]

    def facts(self) -> Section:
        facts = [("Split", self.split), ("Results", self.results), ("Version", f"lapwave {__version__}")]
        commands = [("Command", self.command)] if self.command else []
        commands.append(("Next step: predict on new data", self.next_command))
        return Section("This run", facts=facts, commands=commands)

    def column_sections(self) -> Iterator[Section]:
        if self.columns:
            text = "How each column was read. To leave one out, train again with --ignore and its name."
            yield Section(
                "Columns", text, tables=[Table(["Column", "Use"], list(self.columns.items()), layout="words")]
            )
