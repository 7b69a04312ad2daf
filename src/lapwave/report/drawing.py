"""The look that the report's figures share, and their way into the page."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which most colour-blind readers can tell apart, and then three of Paul Tol's.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#999933", "#882255")
ACCENT = COLOURS[0]
GREY = "#9aa3ad"
INK = "#424a53"

_WIDTH = 4.4
_SVG: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "lapwave",
    "svg.image_inline": True,
    "font.sans-serif": ["Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "savefig.bbox": "standard",
}


def new_axes(xlabel: str, ylabel: str, *, height: float = 3.0, left: float = 0.72) -> tuple[Figure, Axes]:
    """A figure that is legible across a phone or half a page. `height` and the margin `left` are in inches.

    The margins are fixed because a layout engine doubles the time to draw.
    """
    figure = Figure((_WIDTH, height))
    ax = figure.add_axes((left / _WIDTH, 0.5 / height, (_WIDTH - left - 0.2) / _WIDTH, 1 - 0.6 / height))
    ax.set_xlabel(xlabel, color=INK, fontsize=10, parse_math=False)
    ax.set_ylabel(ylabel, color=INK, fontsize=10, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    ax.locator_params(nbins=5)
    ax.grid(color="#e9ecef", linewidth=0.8)
    ax.set_axisbelow(True)
    return figure, ax


def to_svg(figure: Figure) -> bytes:
    """The same bytes for the same figure. Text stays text, so the browser supplies the fonts."""
    file = io.BytesIO()
    with matplotlib.rc_context(_SVG):
        figure.savefig(file, format="svg", dpi=200, metadata={"Date": None})
    return file.getvalue()
