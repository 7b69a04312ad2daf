import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import lapwave as lw

GRAPH = lw.graph.ring(6)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_spectrum(ax):
    basis, x = lw.fourier_basis(GRAPH.laplacian()), np.arange(6.0)
    values, coefficients = lw.plot.spectrum(basis, x, ax=lw.plot.spectrum(basis, ax=ax)).lines
    assert_allclose(values.get_ydata(), [0, 1, 1, 3, 3, 4], atol=1e-12)
    assert_allclose(coefficients.get_ydata(), basis.transform(x))


def test_responses_before_and_after_they_meet_a_graph(ax):
    heat, laplacian = lw.filters.Heat(1.0), GRAPH.laplacian()
    for subject in (heat, lambda lam: (-lam).exp(), heat.on(laplacian), heat.on(laplacian, exact=True)):
        lam, gain = lw.plot.response(subject, 4.0, ax=ax).lines[-1].get_data()
        assert_allclose([lam.min(), lam.max()], [0, 4], atol=1e-9)
        assert_allclose(gain, np.exp(-lam), atol=1e-7)
    assert len(lw.plot.response(lw.filters.Meyer(3), ax=ax).lines) == 4 + 3


def test_signal(ax):
    edges, nodes = lw.plot.signal(GRAPH, [-1, 0, 1, 2, 3, np.nan], ax=ax).collections
    assert len(edges.get_segments()) == len(nodes.get_offsets()) == 6
    assert nodes.norm(0) == 0.5


def test_refusals():
    with pytest.raises(lw.InputError, match="one signal at a time"):
        lw.plot.signal(GRAPH, np.ones((6, 2)))
    with pytest.raises(lw.InputError, match=r"must be \(6, 2\)"):
        lw.plot.signal(GRAPH, np.ones(6), np.ones((6, 3)))
    with pytest.raises(lw.InputError, match="Pass `positions`"):
        lw.plot.signal(lw.graph.path(3001), np.ones(3001))
    with pytest.raises(lw.InputError, match=r"response\(\)"):
        lw.plot.response(lw.nn.FilterConv())
    with pytest.raises(lw.InputError, match="fourier_basis"):
        lw.plot.spectrum(GRAPH.laplacian())


def test_smoothing_is_relative_to_the_norm(ax):
    x = np.array([1.0, 0, 0, 0, 0, 0])
    by_layer = [lw.signal.smoothness(GRAPH, scale * x) for scale in (1, 1e-3, 0)]
    expected = {"energy": 2, "normalized_energy": 2 / 3, "cosine_distance": 1 / 6, "limit_distance": (5 / 6) ** 0.5}
    for measure, value in expected.items():
        assert_allclose(lw.plot.smoothing(by_layer, measure, ax=ax).lines[-1].get_ydata()[:2], value)
    assert np.isnan(ax.lines[-1].get_ydata()[2])
    with pytest.raises(lw.InputError, match="`measure` must be one of"):
        lw.plot.smoothing(by_layer, "norm", ax=ax)
