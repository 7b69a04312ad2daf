"""PyGSP and SciPy as second opinions, on two real graphs with several components."""

import numpy as np
import pytest
import scipy.io
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.sparse.linalg import eigsh, expm_multiply, spsolve

import lapwave as lw

pygsp = pytest.importorskip("pygsp")


@pytest.fixture(scope="module", params=["minnesota", "netscience"])
def adjacency(request, data_dir):
    if request.param == "minnesota":
        return scipy.sparse.csr_matrix(scipy.io.loadmat(data_dir / "minnesota/minnesota.mat")["A"], dtype=float)
    return scipy.sparse.csr_matrix(scipy.io.mmread(data_dir / "matrix_market/netscience.mtx"))


@pytest.fixture(params=[("combinatorial", "combinatorial"), ("sym", "normalized")], ids=lambda pair: pair[0])
def both(request, adjacency):
    """Our graph and Laplacian, PyGSP's graph with the same λmax, and two signals."""
    graph, theirs = lw.Graph.from_adjacency(adjacency), pygsp.graphs.Graph(adjacency, lap_type=request.param[1])
    laplacian = graph.laplacian(request.param[0])
    theirs._lmax = lw.lambda_max(laplacian)
    return graph, laplacian, theirs, np.random.default_rng(0).normal(size=(graph.num_nodes, 2))


def test_lowest_eigenvalues(both):
    graph, laplacian, theirs, _ = both
    labels, matrix, expected = graph.components().numpy(), theirs.L.tocsr(), []
    # One component at a time, because ARPACK misses repeated zeros.
    for label in range(labels.max() + 1):
        block = matrix[labels == label][:, labels == label]
        large = block.shape[0] > 500
        expected.extend(eigsh(block, 30, sigma=-1e-3)[0] if large else np.linalg.eigvalsh(block.toarray()))
    count = int(labels.max()) + 21
    assert_allclose(lw.fourier_basis(laplacian, count).eigenvalues, sorted(expected)[:count], atol=1e-11)
    largest = eigsh(matrix, 1)[0][0]
    assert largest - 1e-12 <= lw.lambda_max(laplacian) <= 1.0102 * largest


def test_filters(both):
    _, laplacian, theirs, x = both
    heat, matrix = lw.filters.Heat(0.5).on(laplacian, tol=1e-11) @ x, theirs.L.tocsc()
    assert_allclose(heat, expm_multiply(-0.5 * matrix, x), atol=1e-9)
    assert_allclose(heat, pygsp.filters.Heat(theirs, 0.5 * theirs.lmax).filter(x), atol=1e-9)
    solved = spsolve(scipy.sparse.identity(len(x), format="csc") + 2 * matrix, x)
    assert_allclose(lw.filters.Tikhonov(2).on(laplacian, tol=1e-11) @ x, solved, atol=1e-9)


def test_a_bank(both):
    _, laplacian, theirs, x = both
    ours, peer = lw.filters.MexicanHat(4).on(laplacian, degree=200), pygsp.filters.MexicanHat(theirs, 4)
    coefficients = peer.analyze(x, order=200)
    assert_allclose(ours.analyze(x), np.moveaxis(coefficients, -1, 0), atol=1e-7)
    assert_allclose(
        ours.synthesize(np.moveaxis(coefficients, -1, 0)), peer.synthesize(coefficients, order=200), atol=1e-7
    )


@pytest.fixture
def on_a_grid():
    """Our Laplacian, and PyGSP's graph with its basis."""
    graph = lw.graph.grid(3, 4)
    theirs = pygsp.graphs.Graph(scipy.sparse.csr_matrix(graph.to_scipy()))
    theirs.compute_fourier_basis()
    return graph.laplacian(), theirs


def test_pygsp_scales_a_localized_kernel_by_the_root_of_the_nodes(on_a_grid):
    laplacian, theirs = on_a_grid
    ours = lw.filters.Heat(0.5).on(laplacian, exact=True).localize(5)
    assert_allclose(ours, scipy.linalg.expm(-0.5 * theirs.L.toarray())[5], atol=1e-12)
    assert_allclose(pygsp.filters.Heat(theirs, 0.5 * theirs.lmax).localize(5, method="exact"), 12**0.5 * ours.numpy())


def test_pygsp_takes_a_wave_in_steps_of_time_which_tend_to_ours(on_a_grid):
    _, theirs = on_a_grid
    lam = np.linspace(0, theirs.lmax, 50)

    def gap(time, speed):
        (stepped,) = pygsp.filters.Wave(theirs, time, speed).evaluate(lam)
        assert_allclose(stepped, np.cos(time * np.arccos(1 - speed**2 * lam / (2 * theirs.lmax))), atol=1e-12)
        return np.abs(stepped - lw.filters.Wave(time * speed / theirs.lmax**0.5)(lam)).max()

    assert gap(time=10, speed=1) > 0.1
    assert gap(time=1000, speed=0.01) < 1e-4


def test_pygsp_has_the_nodes_before_the_signals_and_the_bands_last(on_a_grid):
    laplacian, theirs = on_a_grid
    bank = lw.filters.Bank([lw.filters.Heat(t / theirs.lmax) for t in (1, 2, 3)]).on(laplacian, exact=True)
    x = np.random.default_rng(0).normal(size=(12, 12, 1))
    expected = pygsp.filters.Heat(theirs, [1, 2, 3]).analyze(x, method="exact")
    assert_allclose(bank.analyze(x[..., 0]), expected.transpose(2, 0, 1), atol=1e-12)
    assert_allclose(bank.analyze(x.swapaxes(0, 1))[..., 0], expected.transpose(2, 1, 0), atol=1e-12)


def test_energy(both):
    graph, laplacian, theirs, x = both
    assert_allclose(lw.spectral.dirichlet_energy(graph, x[:, 0], laplacian.kind), theirs.dirichlet_energy(x[:, 0]))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("SplineWavelets", "Abspline"), *[(name, name) for name in ("MexicanHat", "Meyer", "Itersine")]],
)
def test_wavelet_responses(ours, theirs):
    ring = pygsp.graphs.Ring(8)
    ring.compute_fourier_basis()
    lam = np.linspace(0, ring.lmax, 300)
    got = [band(lam) for band in getattr(lw.filters, ours)(5).responses(ring.lmax)]
    assert_allclose(got, getattr(pygsp.filters, theirs)(ring, 5).evaluate(lam), atol=1e-9)
