"""The data that the user named on the command line."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lapwave.data.rules import Files, Rules


@dataclass(frozen=True)
class Source:
    """Either `files` or a `dataset`, and what to read there. For prediction, `rules` are the saved run's."""

    files: Files | None = None
    dataset: str | None = None
    rules: Rules = field(default_factory=Rules)
    target: Sequence[str] = ()
    target_type: str | None = None
    split: str | None = None
    ignore: Sequence[str] = ()
    graph_id: str | None = None  # For whole graphs: the column that names each row's graph,
    graphs: Path | None = None  # and a table with a row for each graph.
    pairs: Path | None = None  # For links: the pairs to score,
    top: int | None = None  # or how many new neighbours to name for each node.
    command: Sequence[str] = ()  # the arguments as they were typed, for the report

    @property
    def columns(self) -> dict[str, Any]:
        """What the user said of the node table's columns, as the readers' keyword arguments."""
        return {"target": self.target, "target_type": self.target_type, "split": self.split, "ignore": self.ignore}

    def state(self) -> dict[str, Any]:
        """Where the data lie, for a saved run."""
        files = self.files and {
            name: str(value.absolute()) if isinstance(value, Path) else value
            for name, value in asdict(self.files).items()
        }
        is_path = self.dataset and Path(self.dataset).exists()
        dataset = str(Path(self.dataset).absolute()) if self.dataset and is_path else self.dataset
        return {"files": files, "dataset": dataset, "target": list(self.target), "target_type": self.target_type}

    @staticmethod
    def from_state(state: Mapping[str, Any], rules: Rules) -> "Source":
        named: dict[str, Any] = {
            name: Path(value) if value and name in ("edges", "nodes", "features") else value
            for name, value in (state["files"] or {}).items()
        }
        files = Files(**named) if named else None
        return Source(files, state["dataset"], rules, state["target"], state["target_type"])
