import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, gradcheck, gradgradcheck

import lapwave as lw
from lapwave import sparse
from lapwave.sparse import Activation, SparseMatrix
from lapwave.sparse.convolution import convolve_polynomial
from lapwave.spectral.polynomials import chebyshev


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def random_pattern(rows, columns):
    return SparseMatrix.from_matrix(torch.rand(rows, columns) < 0.5).pattern


def assert_differentiable_twice(function, *inputs):
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("shape", [(5, 5), (3, 5)])
@pytest.mark.parametrize("heads", [(), (2,)])
def test_spmm_with_its_whole_epilogue(shape, heads):
    pattern, rows = random_pattern(*shape), shape[0]

    def product(values, diagonal, x, y, bias):
        options = {"scale": 2.0, "shift": -0.5, "addends": [(1.0, y), (3.0, y)], "bias": bias}
        return sparse.spmm(SparseMatrix(pattern, values, diagonal), x, activation=Activation("elu"), **options)

    inputs = normal(pattern.num_entries, *heads), normal(rows), normal(5, 2, 3), normal(rows, 2, 3), normal(2, 3)
    values, diagonal, x, y, bias = inputs
    matrix = SparseMatrix(pattern, values, diagonal).to_dense().view(*shape, -1, 1)
    torch.testing.assert_close(
        product(*inputs), torch.nn.functional.elu(2 * (matrix * x).sum(1) - x[:rows] / 2 + 4 * y + bias)
    )
    assert_differentiable_twice(product, *inputs)


@pytest.mark.parametrize("heads", [False, True])
def test_sddmm(heads):
    pattern, a, b = random_pattern(4, 6), normal(4, 2, 3), normal(6, 2, 3)
    expected = (a[pattern.rows] * b[pattern.columns]).sum(-1 if heads else (1, 2))
    torch.testing.assert_close(sparse.sddmm(pattern, a, b, heads=heads), expected)
    assert_differentiable_twice(lambda a, b: sparse.sddmm(pattern, a, b, heads=heads), a, b)


def test_softmax_of_gathered_scores():
    mask = torch.rand(4, 6) < 0.6
    mask[:, 0], mask[2] = True, False
    matrix, a, b = SparseMatrix.from_matrix(mask), normal(4), normal(6)

    def attention(a, b):
        return sparse.softmax(
            matrix, sparse.at_rows(matrix.pattern, a) * sparse.at_columns(matrix.pattern, b)
        ).to_dense()

    torch.testing.assert_close(attention(a, b), (a[:, None] * b + mask.log()).softmax(1).nan_to_num())
    assert_differentiable_twice(attention, a, b)


@pytest.mark.parametrize(
    ("nodes", "degree", "widths"),
    [(600, 4, (40, 40)), (700, 4, (7, 40)), (4200, 30, (130, 7)), (33_000, 2, (128, 128))],
)
@pytest.mark.parametrize("constant_input", [False, True])
@pytest.mark.parametrize("polynomial", [False, True])
def test_convolve_on_the_paths_that_large_inputs_take(nodes, degree, widths, constant_input, polynomial):
    """Both orders of the products, prefetching and streamed stores, against torch's float64 product."""
    source, target = torch.randint(nodes, (2, nodes * degree))
    operator = lw.Graph.from_edges(source, target, num_nodes=nodes, directed=True).gcn_operator()
    rows, columns, values = operator.entries()
    matrix = torch.sparse_coo_tensor(torch.stack([rows, columns]), values, check_invariants=True)
    x, weight, bias = normal(nodes, widths[0]), normal(3, *widths[::-1]), normal(widths[1])
    x.requires_grad_(not constant_input)
    inputs, upstream = [weight, bias, x][: 3 - constant_input], torch.randn(nodes, widths[1]).double()
    once, elu = torch.sparse.mm(matrix, x), Activation("elu")
    if polynomial:
        terms = torch.stack([x, once - x, 2 * (torch.sparse.mm(matrix, once - x) - once + x) - x])
        expected = torch.nn.functional.elu((terms @ weight.mT).sum(0) + bias)
        out = convolve_polynomial(operator, chebyshev(2), x.float(), weight.float().unbind(), bias.float(), elu)
    else:
        expected = torch.nn.functional.elu(once @ weight[0].T + bias)
        out = sparse.convolve(operator, x.float(), weight[0].float(), bias=bias.float(), activation=elu)
    for ours, exact in zip(
        *([y, *torch.autograd.grad(y, inputs, upstream)] for y in (out.double(), expected)), strict=True
    ):
        assert (ours - exact).abs().max() < 1e-4 * exact.abs().max()
    torch.testing.assert_close(operator @ x.float(), torch.sparse.mm(matrix, x).float())


def test_an_output_can_be_changed_in_place():
    layer, graph, x = lw.nn.GCNConv(3, 3).double(), lw.Graph.from_edges([0, 1], [1, 2]), normal(3, 3)
    assert gradcheck(lambda x: layer(x, graph).relu_().mul(2), x)


def test_a_bias_learns_beside_frozen_weights():
    layer = lw.nn.GCNConv(2, 2)
    layer.weight.requires_grad_(False)
    layer(torch.ones(3, 2), lw.Graph.from_edges([0, 1], [1, 2])).sum().backward()
    assert layer.bias.grad.tolist() == [3, 3]


def test_forward_mode_and_vmap_are_right():
    laplacian, x, tangent = lw.Graph.from_edges([0, 1], [1, 2]).laplacian(), torch.randn(3), torch.randn(3)
    with torch.no_grad(), forward_ad.dual_level():
        derivative = forward_ad.unpack_dual(laplacian @ forward_ad.make_dual(x, tangent)).tangent
    torch.testing.assert_close(derivative, laplacian @ tangent)
    torch.testing.assert_close(torch.func.jacrev(lambda x: laplacian @ x)(x), laplacian.to_dense().float())


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 3), (3, 3, 3), (2, 1, 3, 4), (3, 0)])
@pytest.mark.parametrize(("given", "returned"), [("f2", "f2"), ("f4", "f4"), ("f8", "f8"), ("i8", "f8"), ("?", "f8")])
def test_a_product_keeps_the_signals_shape_and_type(shape, given, returned):
    laplacian = lw.Graph.from_edges([0, 1], [1, 2]).laplacian()
    x = np.random.default_rng(0).integers(0, 5, shape).astype(given)
    x.flags.writeable = False
    y = laplacian @ x
    assert isinstance(y, np.ndarray) and y.dtype == returned
    np.testing.assert_array_equal(y, laplacian.to_dense().numpy() @ x)


def test_values_of_the_caller_are_never_cached():
    matrix = SparseMatrix.from_matrix(np.eye(2))
    values = torch.ones(2, dtype=torch.float64)
    mine = matrix.with_values(values)
    assert (mine @ torch.ones(2)).tolist() == [1, 1]
    values.numpy()[:] = 2
    assert (mine @ torch.ones(2)).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:Sparse CSR")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m @ np.ones(3), "2 nodes, but the signal has 3 rows"),
        (lambda m: m @ np.ones(2, complex), "complex"),
        (lambda m: sparse.spmm(m, torch.ones(2, 3), bias=torch.ones(2)), "bias of shape"),
        (lambda m: sparse.spmm(m, torch.ones(2, 3), addends=[(1, torch.ones(2))]), "addends"),
        (lambda m: sparse.spmm(m.with_values(torch.ones(2, 4)), torch.ones(2, 3)), "4 heads"),
        (lambda m: m.with_values(torch.ones(5)), "2 entries"),
        (lambda m: sparse.sddmm(m.pattern, torch.ones(2, 3), torch.ones(2, 4)), "no dot product"),
        (lambda m: sparse.attend(m, torch.ones(2, 1), torch.ones(1, 1), torch.ones(2, 1, 3)), "Expected"),
        (lambda m: sparse.activate(torch.ones(2), Activation("tanh")), "'relu'"),
        (lambda m: sparse.activate(torch.ones(2), Activation(dropout=1.5)), "between 0 and 1"),
        (
            lambda m: m.from_matrix(torch.sparse_csr_tensor([0, 1], [7], [1.0], (1, 2), check_invariants=False)),
            "damaged",
        ),
        (
            lambda m: m.from_matrix(torch.sparse_csr_tensor([0, 1], [1], [1.0], (3, 2), check_invariants=False)),
            "damaged",
        ),
    ],
)
def test_what_a_kernel_would_misread_is_refused(call, message):
    with pytest.raises(lw.InputError, match=message):
        call(SparseMatrix.from_matrix(np.eye(2)))


@pytest.mark.parametrize("use", [sparse.spmm, sparse.row_max, lambda m, x: sparse.convolve(m, x, torch.ones(1, 1))])
def test_values_changed_before_the_backward_pass_are_noticed(use):
    values = torch.ones(2)
    y = use(SparseMatrix.from_matrix(np.eye(2)).with_values(values), torch.ones(2, 1, requires_grad=True))
    values.mul_(5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
