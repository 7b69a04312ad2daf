import pytest
import torch

import lapwave as lw
from lapwave.kernels.epilogue import RELU
from lapwave.sparse.recurrences import apply_polynomial, clenshaw, term_blocks, terms
from lapwave.spectral import polynomials as p

GRAPH = lw.Graph.from_edges([0, 0, 0, 1, 2, 3], [1, 2, 3, 4, 3, 4], [1, 2, 3, 4, 5, 6.0])


def dense_terms(recurrence):
    values, vectors = torch.linalg.eigh(GRAPH.laplacian("sym").to_dense())
    return torch.einsum("il,lk,jl->kij", vectors, p.evaluate(recurrence, values), vectors)


@pytest.mark.parametrize("degree", [0, 1, 2, 5])
@pytest.mark.parametrize("basis", [p.monomial, p.chebyshev, p.jacobi])
def test_both_loops_match_dense_polynomials(basis, degree):
    recurrence, matrix = basis(degree), GRAPH.laplacian("sym")
    x, bias = torch.randn(degree + 1, 5, 3).double(), torch.randn(3).double()
    torch.testing.assert_close(torch.stack(list(terms(matrix, recurrence, x[0]))), dense_terms(recurrence) @ x[0])
    got = clenshaw(matrix, recurrence, lambda k: (k + 2.0, x[k]), epilogue=(bias, RELU, 0.0, None))
    factors = torch.arange(2.0, degree + 3)[:, None, None]
    torch.testing.assert_close(got, ((factors * dense_terms(recurrence) @ x).sum(0) + bias).relu())


@pytest.mark.parametrize("degree", [0, 1, 2, 5])
@pytest.mark.parametrize("basis", [p.monomial, p.chebyshev, p.jacobi])
def test_whole_loops_match_those_taken_step_by_step(basis, degree):
    recurrence, matrix, coefficients = basis(degree), GRAPH.laplacian("rw"), torch.randn(degree + 1).tolist()
    x = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    expected = torch.stack(list(terms(matrix, recurrence, x)))
    torch.testing.assert_close(torch.cat(list(term_blocks(matrix, recurrence, x.detach(), 2))), expected)

    def polynomial(x):
        return apply_polynomial(matrix, recurrence, coefficients, x).mul_(2)

    torch.testing.assert_close(polynomial(x), 2 * torch.tensordot(x.new_tensor(coefficients), expected, 1))
    assert torch.autograd.gradcheck(polynomial, x) and torch.autograd.gradgradcheck(polynomial, x)


def test_compiles_as_one_graph():
    matrix = GRAPH.laplacian("sym")

    def both(x):
        found = list(terms(matrix, p.chebyshev(2), x))
        return clenshaw(matrix, p.jacobi(2), lambda k: (1.0, found[k] * 2))

    x = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    torch.testing.assert_close(torch.compile(both, backend="eager", fullgraph=True)(x), both(x))
