"""Pictures of spectra, responses and signals. Each draws on `ax` and returns it."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import CenteredNorm
from matplotlib.ticker import MaxNLocator

from lapwave.errors import InputError, check_choice
from lapwave.filters import Bank, Filter, FilterBank, Response
from lapwave.graph import Graph
from lapwave.graph.checks import check_graph
from lapwave.signal import Smoothness
from lapwave.sparse import as_signal
from lapwave.spectral import FourierBasis

_POINTS = 1000
_MOST_LAID_OUT = 3000
# Each measure of smoothness: its label, and the power of ‖H‖ that it grows with.
_MEASURES = {
    "energy": ("energy under D − A / ‖H‖²", 2),
    "normalized_energy": ("energy under I − P / ‖H‖²", 2),
    "cosine_distance": ("mean cosine distance", 0),
    "limit_distance": ("distance to the limit / ‖H‖", 1),
}


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _array(values: Any) -> np.ndarray:
    return as_signal(values)[0].cpu().double().numpy(force=True)


def _one_signal(x: Any, nodes: int) -> np.ndarray:
    values = _array(x)
    if values.shape != (nodes,):
        raise InputError(f"Plot one signal at a time, of shape ({nodes},), not {values.shape}.")
    return values


def spectrum(basis: FourierBasis, x: Any = None, *, ax: Axes | None = None) -> Axes:
    """The eigenvalues in rising order; or, given a `(nodes,)` signal, its Fourier coefficient at each."""
    if not isinstance(basis, FourierBasis):
        raise InputError(f"Expected `fourier_basis(L)` or `fourier_basis(L, k)`, not a {type(basis).__name__}.")
    lam = _array(basis.eigenvalues)
    size = 5 if len(lam) <= 100 else 2
    if x is None:
        ax = _axes(ax)
        ax.plot(lam, "o", markersize=size)
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(xlabel="index", ylabel="eigenvalue λ")
        return ax
    coefficients = basis.transform(_one_signal(x, len(basis.pairs.vectors)))
    ax = _axes(ax)
    (dots,) = ax.plot(lam, coefficients, "o", markersize=size)
    ax.vlines(lam, 0, coefficients, color=dots.get_color(), linewidth=0.7)
    ax.set(xlabel="eigenvalue λ", ylabel="Fourier coefficient")
    return ax


def response(
    subject: Callable[..., Any] | Bank | Filter | FilterBank,
    lambda_max: float = 2.0,
    *,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The gain at each λ, with a line for each band. `style`, such as a `label`, goes to Matplotlib's `plot`.

    A response, a function of λ or a bank is drawn from 0 to `lambda_max`. For the result of `.on(L)`, it is
    what is really applied on that graph: the polynomial, or a dot at each eigenvalue if the filter is exact.
    """
    if isinstance(subject, torch.nn.Module):
        raise InputError(f"A {type(subject).__name__} is no function of λ. Pass a layer's `response()`.")
    if isinstance(subject, Filter | FilterBank):
        lam = subject.method.frequencies()
        gains = subject.method.gains()
        if subject.degree is None:
            style = {"linestyle": "", "marker": "."} | style
    else:
        lam = torch.linspace(0, lambda_max, _POINTS, dtype=torch.float64)
        bands = subject.responses(lambda_max) if isinstance(subject, Bank) else [Response(subject)]
        gains = torch.stack([band(lam) for band in bands])
    ax = _axes(ax)
    ax.plot(_array(lam), _array(gains).T, **style)
    ax.set(xlabel="eigenvalue λ", ylabel="gain")
    return ax


def signal(graph: Graph, x: Any, positions: Any = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """A `(nodes,)` signal as the colour of each node. `style`, such as a `cmap`, goes to Matplotlib's `scatter`.

    `positions` is `(nodes, 2)`. Without it, a graph of up to 3,000 nodes gets a spring layout. A signal of both
    signs is drawn on a scale centred at 0, and NaN is dark grey.
    """
    check_graph(graph)
    values = _one_signal(x, graph.num_nodes)
    places = _layout(graph) if positions is None else _array(positions)
    if places.shape != (graph.num_nodes, 2):
        raise InputError(f"The positions must be ({graph.num_nodes}, 2), but are {places.shape}.")
    ends = torch.stack(graph.edges()[:2], 1).numpy(force=True)
    colours: dict[str, Any] = {"cmap": plt.colormaps["viridis"].with_extremes(bad="0.6")}
    # The ripple of an approximation does not make a positive signal a signed one.
    ripple = 1e-3 * np.abs(values[np.isfinite(values)]).max(initial=0)
    if (values < -ripple).any() and (values > ripple).any() and not style.keys() & {"vmin", "vmax"}:
        colours = {"cmap": plt.colormaps["coolwarm"].with_extremes(bad="0.4"), "norm": CenteredNorm()}
    dots: dict[str, Any] = {
        "s": float(np.clip(2e4 / max(graph.num_nodes, 1), 1, 200)),
        "linewidths": 0,
        "plotnonfinite": True,
    }
    ax = _axes(ax)
    ax.add_collection(LineCollection(places[ends], colors="0.75", linewidths=0.6, zorder=0))
    ax.figure.colorbar(ax.scatter(places[:, 0], places[:, 1], c=values, **(dots | colours | style)), ax=ax, shrink=0.8)
    ax.set_aspect("equal", "datalim")
    ax.set_axis_off()
    return ax


def smoothing(
    by_layer: Sequence[Smoothness], measure: str = "limit_distance", *, ax: Axes | None = None, **style: Any
) -> Axes:
    """One measure from `smoothness_by_layer` by depth, on a log scale. `style` goes to Matplotlib's `plot`.

    It is taken relative to the features' norm, so that shrinking does not pass for smoothing.
    """
    check_choice("measure", measure, _MEASURES)
    label, power = _MEASURES[measure]
    values = [getattr(each, measure) / each.norm**power if each.norm else np.nan for each in by_layer]
    ax = _axes(ax)
    style.setdefault("marker", ".")
    ax.plot(values, **style)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="layers", ylabel=label, yscale="log")
    return ax


def _layout(graph: Graph) -> np.ndarray:
    import networkx

    if graph.num_nodes > _MOST_LAID_OUT:
        raise InputError(
            f"A layout is found for up to {_MOST_LAID_OUT:,} nodes, and the graph has {graph.num_nodes:,}. Pass "
            "`positions`: coordinates, or `fourier_basis(L, 3).eigenvectors[:, 1:]` for a connected graph."
        )
    drawn = networkx.from_scipy_sparse_array(graph.to_undirected().to_scipy())
    return np.array(list(networkx.spring_layout(drawn, weight=None, seed=0).values()))
