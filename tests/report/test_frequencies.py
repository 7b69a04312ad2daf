import numpy as np
import pytest

import lapwave as lw
from lapwave.report.frequencies import BAND_EDGES, Bands


@pytest.fixture(scope="module")
def g():
    return lw.graph.ring(400)


def test_energy_lies_in_the_band_of_each_eigenvector(g):
    values, vectors = np.linalg.eigh(g.laplacian("sym").to_dense().numpy())
    low, high = (abs(values - centre).argmin() for centre in (0.125, 1.625))
    shares = Bands(g).energy_shares((3**0.5 * vectors[:, [low]] + vectors[:, [high]]).astype(np.float32))
    expected = np.histogram(values[[low, high]], BAND_EDGES, weights=[0.75, 0.25])[0]
    np.testing.assert_allclose(shares, expected, atol=0.04)


def test_the_measured_gain_of_a_linear_filter_is_its_response(g):
    frequencies, gains = Bands(g).gains(lambda z: z - 0.4 * (g.laplacian("sym") @ z), 4)
    assert len(frequencies) == 8
    np.testing.assert_allclose(gains, 1 - 0.4 * frequencies, atol=0.01)
