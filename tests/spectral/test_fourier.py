import numpy as np
import pytest
import scipy.fft
import scipy.sparse
import torch
from numpy.testing import assert_allclose

import lapwave as lw
from lapwave.spectral import subspace

KINDS = ["combinatorial", "sym", "rw"]


def union(*graphs):
    return lw.Graph.from_adjacency(scipy.sparse.block_diag([graph.to_scipy() for graph in graphs]))


def checked_basis(graph, kind, k=None):
    """The basis, after checking its residuals, its orthonormality and that it is the lowest."""
    laplacian = graph.laplacian(kind)
    basis = lw.fourier_basis(laplacian, k)
    values, vectors, high = basis.eigenvalues, basis.eigenvectors, lw.lambda_max(laplacian)
    assert (laplacian @ vectors - vectors * values).norm(dim=0).max() <= 2e-12 * high
    assert_allclose(basis.transform(vectors), np.eye(len(values)), atol=1e-11)
    if graph.num_nodes < 1000:
        dense = graph.laplacian(kind.replace("rw", "sym")).to_dense()
        assert_allclose(values, torch.linalg.eigvalsh(dense)[:k], atol=1e-11 * high)
    return basis


@pytest.mark.parametrize("kind", KINDS)
def test_full_basis_with_weights_loops_and_isolated_nodes(kind):
    graph = lw.Graph.from_edges([0, 0, 1, 2, 4, 6], [1, 2, 2, 2, 5, 6], [1, 2, 3, 4, 5, 6], num_nodes=8)
    basis = checked_basis(graph, kind)
    assert (basis.eigenvalues == 0).sum() == 5
    x = np.random.default_rng(0).normal(size=(2, 8, 3))
    assert_allclose(basis.inverse(basis.transform(x)), x, atol=1e-12)
    assert_allclose(basis.filter(lambda lam: lam, x), graph.laplacian(kind) @ x, atol=1e-12)


def test_components_are_numbered_by_their_first_nodes_and_cut_by_zero_weights():
    order = np.random.default_rng(0).permutation(9000)
    graph = lw.Graph.from_edges(order[:-1], order[1:], np.arange(1, 9000) % 3000 > 0)
    assert torch.equal(lw.fourier_basis(graph.laplacian(), 3).eigenvectors.argmax(1), graph.components())


def test_a_path_has_the_cosine_transform():
    x = np.random.default_rng(0).normal(size=9)
    spectrum = lw.fourier_basis(lw.graph.path(9).laplacian()).transform(x)
    assert_allclose(abs(spectrum), abs(scipy.fft.dct(x, norm="ortho")), atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_zero_eigenvalues_count_the_components(kind):
    lonely = lw.Graph.from_edges(range(29), range(1, 30), num_nodes=32)
    assert checked_basis(lonely, kind, 3).eigenvalues.tolist() == [0] * 3
    assert checked_basis(union(*map(lw.graph.path, range(10, 16))), kind, 6).eigenvalues.tolist() == [0] * 6


@pytest.mark.parametrize("krylov", [True, False])
def test_repeated_eigenvalues_of_a_large_ring_and_grid(krylov, monkeypatch):
    if not krylov:
        monkeypatch.setattr(subspace, "krylov_vectors", lambda *_: None)
    ring = np.sort(4 * np.sin(np.pi * np.arange(3000) / 3000) ** 2)
    assert_allclose(checked_basis(lw.graph.ring(3000), "combinatorial", 8).eigenvalues, ring[:8], atol=1e-13)
    side = 4 * np.sin(np.pi * np.arange(50) / 100) ** 2
    grid = np.sort(side + side[:, None], axis=None)
    assert_allclose(checked_basis(lw.graph.grid(50), "combinatorial", 9).eigenvalues, grid[:9], atol=1e-13)


@pytest.mark.parametrize("kind", KINDS)
def test_more_repeats_than_a_krylov_block_holds(kind):
    legs = np.arange(1, 601)
    checked_basis(lw.Graph.from_edges(np.where(legs % 50 == 1, 0, legs - 1), legs), kind, 20)
    checked_basis(lw.Graph.from_edges([0] * 600, legs), kind, 5)
    checked_basis(union(lw.graph.scale_free(600), lw.graph.path(40), lw.graph.path(1)), kind, 9)


def test_weights_over_twelve_orders_of_magnitude():
    grid = lw.graph.grid(25)
    weights = 10 ** np.random.default_rng(0).uniform(-6, 6, grid.num_edges)
    checked_basis(grid.with_weights(weights), "combinatorial", 4)


def faint_beside_ordinary():
    return union(lw.graph.grid(20).with_weights(np.full(760, 1e-9)), lw.graph.grid(20))


def test_a_component_whose_weights_are_all_tiny():
    checked_basis(faint_beside_ordinary(), "combinatorial", 10)


def test_a_search_that_makes_no_progress_is_given_up(monkeypatch):
    monkeypatch.setattr(subspace, "_inverse_iteration", lambda *_: None)
    monkeypatch.setattr(subspace, "_LONGEST_SWEEP", 50)
    monkeypatch.setattr(subspace, "_SWEEPS", 10**9)
    with pytest.raises(lw.InputError, match=r"did not converge.*'sym'"):
        lw.fourier_basis(faint_beside_ordinary().laplacian(), 10)


def test_changing_a_basis_in_place_changes_nothing_else():
    laplacian = lw.graph.path(3).laplacian()
    basis = lw.fourier_basis(laplacian)
    basis.eigenvalues.numpy()[:] /= 3
    basis.eigenvectors.zero_()
    assert_allclose(lw.fourier_basis(laplacian).eigenvalues, [0, 1, 3])
    assert_allclose(basis.filter(lambda lam: lam, [1, 2, 4]), laplacian @ [1, 2, 4])


def test_nan_is_refused_before_it_spreads():
    basis, gap = lw.fourier_basis(lw.graph.path(3).laplacian()), np.array([1, 2, np.nan])
    for message, action in {
        "at node 2": lambda: basis.transform(gap),
        r"at node 2.*signal\.fill": lambda: basis.convolve(np.ones(3), gap[None, :, None]),
        "at frequency 2": lambda: basis.inverse(gap),
        "infinite at λ = 0": lambda: basis.filter(lambda lam: 1 / lam, np.ones(3)),
        "one real number": lambda: basis.filter(lambda lam: lam[:, None], np.ones(3)),
    }.items():
        with pytest.raises(lw.InputError, match=message):
            action()


def test_rough_krylov_vectors_are_refined(monkeypatch):
    found = subspace.krylov_vectors
    monkeypatch.setattr(subspace, "krylov_vectors", lambda *arguments: found(*arguments).float().double())
    checked_basis(lw.graph.scale_free(600), "sym", 9)


def test_the_basis_is_the_same_however_it_is_found():
    first, again = (lw.fourier_basis(lw.graph.grid(24).laplacian(), 8).eigenvectors for _ in range(2))
    assert torch.equal(first, again)
    assert_allclose(first, lw.fourier_basis(lw.graph.grid(24).laplacian()).eigenvectors[:, :8], atol=1e-8)


def test_float32_weights_of_1000():
    checked_basis(lw.graph.ring(20).with_weights(torch.full((20,), 1000.0)), "combinatorial")


def test_a_partial_basis_projects():
    laplacian, x = lw.graph.path(12).laplacian(), torch.randn(12)
    low, basis = torch.linalg.eigh(laplacian.to_dense())[1][:, :4].float(), lw.fourier_basis(laplacian, 4)
    torch.testing.assert_close(basis.inverse(basis.transform(x)), low @ low.T @ x)


def test_convolution_multiplies_spectra():
    basis, (f, g) = lw.fourier_basis(lw.graph.ring(6).laplacian()), torch.randn(2, 6, 6).double()
    u = basis.eigenvectors
    torch.testing.assert_close(basis.convolve(f, g), u @ ((u.T @ f) * (u.T @ g)))
    torch.testing.assert_close(basis.convolve(f[:, 0], g), u @ ((u.T @ f[:, :1]) * (u.T @ g)))
    assert torch.autograd.gradcheck(basis.convolve, (f.requires_grad_(), g.requires_grad_()), fast_mode=True)


def test_a_basis_must_fit_in_the_container(monkeypatch):
    monkeypatch.setattr("lapwave.capacity.container_limits", lambda root: [10**6])
    with pytest.raises(lw.InputError, match=r"There are 0\.0 GB free"):
        lw.fourier_basis(lw.graph.path(1000).laplacian())


def test_refusals():
    with pytest.raises(lw.InputError, match="to_undirected"):
        lw.fourier_basis(lw.Graph.from_edges([0, 1, 2, 3], [1, 2, 3, 0], directed=True).laplacian())
    with pytest.raises(lw.InputError, match=r"320\.0 GB.*k=64.*Heat"):
        lw.fourier_basis(lw.graph.path(100_000).laplacian())
    laplacian = lw.graph.path(4).laplacian()
    for k in (0, 5, 2.5):
        with pytest.raises(lw.InputError, match="from 1 to 4"):
            lw.fourier_basis(laplacian, k)
    with pytest.raises(lw.InputError, match="4 nodes, but the signal has 3"):
        lw.fourier_basis(laplacian).transform(np.ones(3))
    with pytest.raises(lw.InputError, match="2 frequencies, but the spectrum has 4"):
        lw.fourier_basis(laplacian, 2).inverse(np.ones(4))
