"""What a report is made of: sections, with their charts and tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Chart:
    """A figure with a caption and a legend of (colour, name) pairs.

    The browser sets both, so that is where users' text belongs: it wraps, and any script has a font.
    """

    figure: "Figure"
    caption: str = ""
    legend: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Shaded:
    """A table's cell whose background shows a `strength` from 0 to 1."""

    text: str
    strength: float


Cell: TypeAlias = str | int | float | Shaded | None


@dataclass(frozen=True)
class Table:
    """Rows of cells, of which the first names the row. The row numbered `marked` stands out.

    In the `layout` "words", cells are set to the left. A "matrix" has many narrow cells, and on a phone each row's
    name goes above them.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    marked: int | None = None
    layout: Literal["numbers", "words", "matrix"] = "numbers"


@dataclass(frozen=True)
class Section:
    """A heading, a sentence on how to read what follows, and then figures and tables. All text is plain text.

    `facts` and `commands` are pairs of a name and a text, which is never shortened. A section that `leads` shows the
    results themselves, and comes before the scores.
    """

    title: str
    text: str = ""
    figures: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    facts: Sequence[tuple[str, str]] = ()
    commands: Sequence[tuple[str, str]] = ()
    leads: bool = False
