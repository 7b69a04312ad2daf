"""What every back end must compute, against dense float64 formulas.

Numba compiles a kernel for each type and class of width, so the cases vary those together, not as a grid.
"""

import importlib
import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch.nn.functional import elu, leaky_relu
from torch.utils._pytree import tree_leaves, tree_map_only

from lapwave.kernels import reference
from lapwave.kernels.epilogue import ELU, IDENTITY, RELU
from lapwave.kernels.formulas import (
    EDGE,
    FULL,
    HEADS,
    SHARED,
    WIDTH,
    Program,
    Result,
    Rows,
    apply,
    choose,
    fold,
    number,
    read,
)

F64, F32, BF16, F16 = torch.float64, torch.float32, torch.bfloat16, torch.float16
TOLERANCE = {F64: 1e-12, F32: 2e-5, BF16: 1e-2, F16: 2e-3}
# Both halves have their top bits in use, and the low one wraps round within the first hundred indices.
SEED = torch.tensor(0x7EDCBA98_FFFFFFC0)
PLAIN = None, IDENTITY, 0.0, None
SLOPE = 0.2


class Backend:
    """A module of kernels, called with CPU tensors wherever it runs. It checks what all results share."""

    def __init__(self, module, device):
        self.module, self.device = module, device

    def __getattr__(self, name):
        def call(*arguments):
            given = tree_map_only(torch.Tensor, lambda tensor: tensor.to(self.device), arguments)
            tensors = [each for each in tree_leaves(given) if isinstance(each, torch.Tensor)]
            before = [each.clone() for each in tensors]
            results = getattr(self.module, name)(*given)
            torch.testing.assert_close(tensors, before, rtol=0, atol=0, equal_nan=True)
            return tree_map_only(torch.Tensor, self._received, results)

        return call

    def _received(self, result):
        assert result.is_contiguous()
        assert result.device.type == self.device
        return result.cpu()


@pytest.fixture(params=["reference", "cpu", pytest.param("gpu", marks=pytest.mark.triton)])
def kernels(request):
    device = request.getfixturevalue("triton_device") if request.param == "gpu" else "cpu"
    return Backend(importlib.import_module(f"lapwave.kernels.{request.param}"), device)


class Structure(NamedTuple):
    """Compressed rows, and each entry's row and column."""

    csr: tuple
    rows: torch.Tensor
    columns: torch.Tensor
    shape: tuple

    @classmethod
    def of(cls, present):
        """The entries of a boolean matrix, with the rows stored in a shuffled order."""
        order = torch.randperm(len(present))
        stored, columns = present[order].nonzero(as_tuple=True)
        offsets = torch.cat([torch.zeros(1, dtype=torch.int64), present[order].sum(1).cumsum(0)])
        return cls((offsets, columns.int(), order.int()), order[stored], columns, tuple(present.shape))

    def dense(self, values, empty=0.0):
        matrix = torch.full((*self.shape, *values.shape[1:]), empty, dtype=F64)
        return matrix.index_put((self.rows, self.columns), values.double())

    def transposed(self):
        """The transpose, and the position here of each of its entries."""
        positions = self.dense(torch.arange(len(self.rows)), -1).T
        other = Structure.of(positions >= 0)
        return other, positions[other.rows, other.columns].int()

    def weights(self, dtype, *heads):
        """Positive values, of which a fifth are zero."""
        values = torch.rand(len(self.rows), *heads, dtype=sum_type(dtype)) + 0.25
        return values * (torch.rand(values.shape) > 0.2)


def structure(name):
    """The GPU splits rows of more than 128 entries, so the hubs lie on both sides of that and of its double."""
    shape, lengths = {
        "square": ((13, 13), [0, 1, 13, 0, 2, 3, 4, 5, 9, 1, 0, 6, 2]),
        "hubs": ((9, 700), [700, 0, 128, 3, 129, 256, 1, 257, 0]),
        "one hub": ((1, 135), [135]),
        "tall": ((11, 5), [5, 0, 1, 2, 3, 0, 4, 1, 1, 2, 5]),
        "star": ((140, 141), [141] + [1] * 139),
        "no entries": ((3, 4), [0, 0, 0]),
        "no rows": ((0, 0), []),
    }[name]
    present = torch.zeros(shape, dtype=torch.bool)
    for row, length in enumerate(lengths):
        present[row, torch.randperm(shape[1])[:length]] = True
    if name == "star":
        present[:, 0] = True
    return Structure.of(present)


def sum_type(dtype):
    return F64 if dtype == F64 else F32


def normal(dtype, *shape):
    return torch.randn(shape, dtype=F64).to(dtype)


def strided(x):
    """The same values, with a gap after each and an address that is not aligned."""
    return torch.stack([torch.full_like(x, torch.nan), x], -1)[..., 1]


def assert_matches(actual, expected, dtype, tolerance=None):
    assert actual.dtype == dtype
    tolerance = tolerance or TOLERANCE[dtype]
    finite = expected[expected.isfinite()].abs()
    size = max(float(finite.detach().max()), 1) if len(finite) else 1
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance * size, equal_nan=True)


def hashed(index):
    """The hash that `lapwave.kernels.epilogue` specifies."""
    high, low = (np.uint32(half) for half in divmod(int(SEED), 2**32))
    h = index.numpy().astype(np.uint32) + low
    h = (h ^ h >> 16) * np.uint32(0x21F0AAAD) ^ high
    return torch.from_numpy(((h ^ h >> 15) * np.uint32(0x735A2D97)).astype(np.int64))


def dropped(x, dropout, index=None):
    index = torch.arange(x.numel()).view(x.shape) if index is None else index
    return torch.where(hashed(index) >= dropout * 2**32, x / (1 - dropout), 0) if dropout else x


def epilogue(dtype, bias_shape, function, dropout):
    """The last four arguments of a kernel."""
    bias = None if bias_shape is None else normal(sum_type(dtype), *bias_shape)
    return bias, function, dropout, SEED if dropout else None


def finished(y, bias, function, dropout, seed):
    y = y if bias is None else y + bias.double()
    return dropped({IDENTITY: y, RELU: y.relu(), ELU: elu(y)}[function], dropout)


def cases(names, *rows):
    ids = ["-".join(str(value).removeprefix("torch.").replace(" ", "") for value in row) for row in rows]
    return pytest.mark.parametrize(names, rows, ids=ids)


def test_the_whole_interface_is_there(kernels):
    assert all(callable(getattr(kernels.module, name, None)) for name in reference.__all__)


@cases(
    "name, dtype, trailing",
    ("square", F32, ()),
    ("hubs", F32, (1,)),
    ("hubs", F32, (7,)),
    ("tall", F32, (40,)),
    ("square", F32, (130,)),
    ("one hub", F32, (300,)),
    ("square", F32, (2, 4, 5)),
    ("square", F32, (0,)),
    ("hubs", F64, (7,)),
    ("hubs", BF16, (40,)),
    ("square", F16, (7,)),
    ("no entries", F32, (7,)),
    ("no rows", F32, (7,)),
)
def test_spmm(kernels, name, dtype, trailing):
    s = structure(name)
    values, x = s.weights(dtype), normal(dtype, s.shape[1], *trailing)
    out = kernels.spmm(s.csr, values, None, x, 1.0, 0.0, [], [], *PLAIN)
    assert_matches(out, torch.einsum("ij,j...->i...", s.dense(values), x.double()), dtype)


@cases(
    "name, dtype, heads, diagonal, shift, factors, bias_shape, function, dropout",
    ("square", F32, False, True, 0.0, [], (7,), RELU, 0.5),
    ("hubs", F32, False, False, 0.3, [-0.7], (2, 7), ELU, 0.0),
    ("hubs", F64, False, True, 0.3, [-0.7, 1.1], None, ELU, 0.3),
    ("square", BF16, False, True, -1.0, [2.0], (7,), IDENTITY, 0.3),
    ("hubs", F32, True, True, 0.3, [-0.7, 1.1], (2, 7), ELU, 0.3),
    ("square", F16, True, False, 0.0, [], (7,), RELU, 0.0),
    ("no entries", F32, False, True, 0.3, [1.0], (7,), RELU, 0.3),
)
def test_spmm_terms(kernels, name, dtype, heads, diagonal, shift, factors, bias_shape, function, dropout):
    s = structure(name)
    values, x = s.weights(dtype, *[2] * heads), normal(dtype, s.shape[1], 2, 7)
    own = normal(sum_type(dtype), s.shape[0]) if diagonal else None
    addends = [normal(dtype, s.shape[0], 2, 7) for _ in factors]
    last = epilogue(dtype, bias_shape, function, dropout)
    out = kernels.spmm(s.csr, values, own, x, 0.1, shift, addends, factors, *last)

    eye = torch.eye(*s.shape, dtype=F64)[..., None]
    matrix = s.dense(values).view(*s.shape, -1) + (eye * own[:, None, None] if diagonal else 0)
    y = torch.einsum("ijh,jhf->ihf", (0.1 * matrix + shift * eye).expand(-1, -1, 2), x.double())
    y = y + sum(factor * addend.double() for factor, addend in zip(factors, addends, strict=True))
    assert_matches(out, finished(y, *last), dtype)


@cases("dtype, trailing, count", (F32, (), 1), (F32, (7,), 2), (F64, (7,), 5), (F32, (2, 20), 1))
def test_recur(kernels, dtype, trailing, count):
    s = structure("square")
    values, diagonal = s.weights(dtype), normal(dtype, 13)
    x, previous = normal(dtype, 13, *trailing), normal(dtype, 13, *trailing)
    steps = [
        (0.2, -1.0, 0.5, 0.3),
        (0.1, 0.0, 0.0, 1.0),
        (0.3, 0.4, -1.0, 0.0),
        (0.1, 0.0, 0.0, 0.0),
        (0.2, 1.0, 2.0, 3.0),
    ]
    matrix, y = s.dense(values) + diagonal.diag(), [previous.double(), x.double()]
    for scale, shift, back, factor in steps:
        y.append(scale * torch.tensordot(matrix, y[-1], 1) + shift * y[-1] + back * y[-2] + factor * y[1])
    out = kernels.recur(s.csr, values, diagonal, x, previous, [number for step in steps for number in step], count)
    assert_matches(out, torch.stack(y[-count:]), dtype)


@pytest.mark.parametrize("dtype", [BF16, F16])
def test_narrow_types_are_summed_in_float32(kernels, dtype):
    # A running sum of ones stops at 256 in bfloat16 and at 2,048 in float16.
    s = Structure.of(torch.ones(1, 2560, dtype=torch.bool))
    out = kernels.spmm(s.csr, torch.ones(2560), None, torch.ones(2560, 7, dtype=dtype), 1.0, 0.0, [], [], *PLAIN)
    assert out.tolist() == [[2560] * 7]


@pytest.mark.parametrize("function", [IDENTITY, RELU, ELU])
def test_spmm_carries_nan_to_the_neighbours_and_no_further(kernels, function):
    s = structure("square")
    x = normal(F32, 13, 7)
    x[0, 2] = torch.nan
    out = kernels.spmm(s.csr, torch.ones(len(s.rows)), None, x, 1.0, 0.0, [], [], None, function, 0.0, None)
    assert out.isnan().nonzero().tolist() == [[row, 2] for row in sorted(s.rows[s.columns == 0].tolist())]


@cases(
    "name, dtype, trailing, heads",
    ("square", F32, (), False),
    ("square", F32, (3,), True),
    ("hubs", F32, (7,), False),
    ("tall", F32, (3, 7), True),
    ("square", F32, (3, 100), False),
    ("square", F32, (0,), False),
    ("hubs", F64, (2, 7), True),
    ("square", BF16, (7,), False),
    ("square", F16, (300,), False),
    ("no entries", F32, (3, 7), True),
    ("no rows", F32, (7,), False),
)
def test_sddmm(kernels, name, dtype, trailing, heads):
    s = structure(name)
    a, b = (normal(dtype, count, *trailing) for count in s.shape)
    expected = torch.einsum("ih...,jh...->ijh" if heads else "i...,j...->ij", a.double(), b.double())
    assert_matches(kernels.sddmm(s.csr, a, b, heads), expected[s.rows, s.columns], sum_type(dtype))


@pytest.mark.parametrize("maximum", [False, True])
@cases(
    "name, dtype, trailing, permuted",
    ("hubs", F32, (), False),
    ("hubs", F64, (3,), True),
    ("tall", F32, (2, 3), True),
    ("no entries", F32, (3,), True),
    ("no rows", F32, (), False),
)
def test_reduce_entries(kernels, name, dtype, trailing, permuted, maximum):
    s = structure(name)
    values = normal(dtype, len(s.rows), *trailing) - 5
    values.view(-1)[5::1000] = torch.nan
    origin = torch.randperm(len(values)).int() if permuted else None
    matrix = s.dense(values[origin] if permuted else values, -torch.inf if maximum else 0.0)
    expected = matrix.amax(1) if maximum and s.shape[1] else matrix.sum(1)
    assert_matches(kernels.reduce_entries(s.csr, values, origin, maximum), expected, dtype)


def dense_maximum(s, values, x):
    """Each row's largest message and the first column that sends it; columns rise within a row."""
    matrix = s.dense(values).view(*s.shape, *[1] * (x.dim() - 1))
    best, winners = torch.where(matrix != 0, matrix * x, -torch.inf).max(1)
    heard = (matrix != 0).any(1)
    return torch.where(heard, best, 0), torch.where(heard, winners, -1).int()


@cases(
    "name, dtype, trailing",
    ("hubs", F32, (7,)),
    ("star", F32, (2, 3)),
    ("square", F32, (130,)),
    ("tall", F64, ()),
    ("square", BF16, (7,)),
    ("tall", F16, (7,)),
    ("no entries", F32, (7,)),
)
def test_row_max_and_its_gradient(kernels, name, dtype, trailing):
    s = structure(name)
    # Small whole numbers make exact ties, and rows whose messages are all negative.
    values = torch.randint(-1, 3, s.rows.shape).to(sum_type(dtype))
    x = torch.randint(-40, 10, (s.shape[1], *trailing)).double().requires_grad_()
    expected, expected_winners = dense_maximum(s, values, x)
    out, winners = kernels.row_max(s.csr, values, x.detach().to(dtype), True)
    assert_matches(out, expected, dtype)
    torch.testing.assert_close(winners, expected_winners)

    (other, origin), grad = s.transposed(), normal(dtype, *out.shape)
    if name != "hubs":  # The star has a hub among its senders, in far fewer rows.
        d_x = kernels.row_max_backward(other.csr, values[origin], grad, winners)
        assert_matches(d_x, torch.autograd.grad(expected, x, grad.double())[0], dtype)


def test_row_max_keeps_nan_and_infinity_but_not_through_a_zero_weight(kernels):
    s = structure("hubs")
    values, x = s.weights(F32), normal(F32, 700, 7)
    x[::97, 0], x[650, 1], x[:, 2], x[300, 3] = torch.nan, torch.nan, -torch.inf, torch.inf
    out, winners = kernels.row_max(s.csr, values, x, False)
    assert_matches(out, dense_maximum(s, values, x.double())[0], F32)
    assert winners.shape == (0, 7)


def dense_attention(s, values, diagonal, receiving, sending, x, dropout):
    """The output and statistics of `attend`. Loops are a second matrix, as they may repeat an entry."""
    weights = torch.stack([s.dense(values), torch.eye(*s.shape) * diagonal.double()[:, None]]).sum(0)[..., None]
    logits = leaky_relu(receiving[:, None] + sending, SLOPE)
    heard = (weights > 0).any(1)
    top = torch.where(heard, torch.where(weights > 0, logits, -torch.inf).amax(1), 0).detach()
    shares = weights * torch.where(weights > 0, logits - top[:, None], 0).exp()
    inverse = heard / torch.where(heard, shares.sum(1), 1)
    pairs = hashed(torch.arange(s.shape[0]))[:, None, None] + torch.arange(sending.numel()).view(sending.shape)
    alpha = dropped(shares * inverse[:, None], dropout, pairs)
    return torch.einsum("ijh,jhf->ihf", alpha, x), torch.stack([top, inverse], 1)


@cases(
    "name, dtype, heads, width, offset, attention_dropout, bias_shape, function, dropout",
    ("square", F32, 3, 7, 0, 0.0, None, IDENTITY, 0.0),
    ("star", F32, 1, 1, 0, 0.4, (1, 1), ELU, 0.3),
    ("star", F32, 1, 1, 3e4, 0.0, None, IDENTITY, 0.0),
    ("square", F32, 3, 7, -3e4, 0.0, (7,), RELU, 0.0),
    ("square", F32, 2, 130, 0, 0.4, (2, 130), ELU, 0.3),
    ("square", F64, 3, 7, 3e4, 0.4, (3, 7), ELU, 0.3),
    ("square", BF16, 3, 7, 0, 0.4, None, RELU, 0.0),
    ("square", F16, 3, 7, 0, 0.0, (3, 7), IDENTITY, 0.3),
    ("no entries", F32, 3, 7, 0, 0.0, None, IDENTITY, 0.0),
)
def test_attend_and_its_gradients(
    kernels, name, dtype, heads, width, offset, attention_dropout, bias_shape, function, dropout
):
    s, wide = structure(name), sum_type(dtype)
    values, diagonal = s.weights(dtype), (torch.arange(s.shape[0]) % 3).to(wide)
    # Multiples of 1/64 add exactly in float32, even near 3e4. Scaling by the slope rounds there, though.
    receiving, sending = ((normal(wide, count, heads) * 128).round() / 64 + offset / 2 for count in s.shape)
    tolerance = 2e-3 if offset < 0 else None
    x, grad = normal(dtype, s.shape[1], heads, width), normal(dtype, s.shape[0], heads, width)
    shared, last = (diagonal, receiving, sending, x), epilogue(dtype, bias_shape, function, dropout)
    settings = SLOPE, attention_dropout, SEED if attention_dropout else None

    leaves = [tensor.to(F64, copy=True).requires_grad_() for tensor in (receiving, sending, x)]
    y, expected_statistics = dense_attention(s, values, diagonal, *leaves, attention_dropout)
    out, statistics = kernels.attend(s.csr, values, *shared, *settings, *last)
    assert_matches(out, finished(y, *last), dtype, tolerance)
    for field in range(2):
        assert_matches(statistics[:, field], expected_statistics[:, field], wide, tolerance)

    other, origin = s.transposed()
    gradients = kernels.attend_backward(
        s.csr, other.csr, origin, values, values[origin], *shared, statistics, grad, *settings
    )
    expected = torch.autograd.grad(y, leaves, grad.double())
    for actual, wanted, kind in zip(gradients, expected, (wide, wide, dtype), strict=True):
        assert_matches(actual, wanted, kind, tolerance)


def test_attend_ignores_a_huge_logit_of_zero_weight_and_keeps_nan(kernels):
    s = structure("hubs")
    values, diagonal = s.weights(F32) * (s.columns != 600), torch.zeros(9)
    receiving, sending, x = normal(F32, 9, 3), normal(F32, 700, 3), normal(F32, 700, 3, 7)
    sending[600] = 3e4
    expected, _ = dense_attention(s, values, diagonal, receiving.double(), sending.double(), x.double(), 0)
    sending[650, 1] = torch.nan
    expected[s.rows[s.columns == 650], 1] = torch.nan
    out, _ = kernels.attend(s.csr, values, diagonal, receiving, sending, x, SLOPE, 0.0, None, *PLAIN)
    assert_matches(out, expected, F32)


@cases(
    "name, dtype, heads, width",
    ("hubs", F32, 3, 7),
    ("square", F32, 2, 130),
    ("tall", F64, 1, 1),
    ("square", BF16, 3, 7),
    ("tall", F16, 3, 7),
    ("no entries", F32, 3, 7),
)
def test_pair_scores_and_their_gradient(kernels, name, dtype, heads, width):
    s, wide = structure(name), sum_type(dtype)
    a, b = (normal(dtype, count, heads, width) for count in s.shape)
    attention, grad = normal(wide, heads, width), normal(wide, len(s.rows), heads)
    leaf = a.to(F64, copy=True).requires_grad_()
    pairs = leaky_relu(leaf[:, None] + b.double(), SLOPE)[s.rows, s.columns]
    assert_matches(kernels.pair_scores(s.csr, a, b, attention, SLOPE), (pairs * attention).sum(-1), wide)
    (expected,) = torch.autograd.grad(pairs.sum(-1), leaf, grad.double())
    assert_matches(kernels.pair_scores_backward(s.csr, grad, a, b, SLOPE), expected, wide)


@pytest.mark.parametrize("function", [IDENTITY, RELU, ELU])
@cases(
    "dtype, shape, bias_shape, dropout",
    (F32, (33,), None, 0.5),
    (F32, (9, 300), (300,), 0.0),
    (F64, (5, 3, 7), (3, 7), 0.3),
    (BF16, (5, 3, 40), (40,), 0.5),
    (F16, (9, 1), (1,), 0.3),
    (F32, (0, 7), (7,), 0.5),
)
def test_activate_and_its_gradient(kernels, dtype, shape, bias_shape, dropout, function):
    x, grad, last = normal(dtype, *shape), normal(dtype, *shape), epilogue(dtype, bias_shape, function, dropout)
    leaf = x.to(F64, copy=True).requires_grad_()
    expected, out = finished(leaf, *last), kernels.activate(x, *last)
    assert_matches(out, expected, dtype)
    (d_x,) = torch.autograd.grad(expected, leaf, grad.double())
    gradients = kernels.activate_backward(grad, out, *last[1:], 0)
    assert_matches(gradients[0], d_x, dtype)
    assert gradients[1].shape == (0,)
    size = shape[-1]
    gradients = kernels.activate_backward(grad, out, *last[1:], size)
    assert_matches(gradients[0], d_x, dtype)
    assert_matches(gradients[1].to(dtype), d_x.reshape(-1, size).sum(0), dtype)


@pytest.mark.parametrize("dropout", [1e-9, 0.1, 0.5, 0.9, 1.0])
def test_dropout_masks_are_the_specified_ones(kernels, dropout):
    kept = kernels.activate(torch.ones(20_000), None, IDENTITY, dropout, SEED) != 0
    assert torch.equal(kept, hashed(torch.arange(20_000)) >= dropout * 2**32)
    assert kept.float().mean() == pytest.approx(1 - dropout, abs=0.015)


@cases(
    "dtype, leading, k, n, addend, bias_shape, function, dropout",
    (F32, (9,), 7, 40, False, None, IDENTITY, 0.0),
    (F32, (9,), 7, 40, True, None, IDENTITY, 0.0),
    (F32, (9, 2), 130, 1, True, (2, 1), ELU, 0.3),
    (F32, (4099,), 7, 40, True, (40,), RELU, 0.5),
    (F32, (2051, 2), 50, 130, False, None, IDENTITY, 0.0),
    (F64, (4099,), 1, 7, True, (7,), ELU, 0.3),
    (BF16, (9,), 7, 40, True, (40,), RELU, 0.5),
    (F16, (9,), 40, 7, False, (7,), IDENTITY, 0.0),
    (F32, (0,), 7, 40, True, (40,), RELU, 0.5),
    (F32, (9,), 0, 7, False, (7,), RELU, 0.0),
    (F32, (515,), 1030, 130, True, (130,), RELU, 0.5),
)
def test_dense_products(kernels, dtype, leading, k, n, addend, bias_shape, function, dropout):
    a, b, other = normal(dtype, *leading, k), normal(dtype, n, k).T, normal(dtype, *leading, n)
    last = epilogue(dtype, bias_shape, function, dropout)
    expected = finished(a.double() @ b.double() + addend * other.double(), *last)
    assert_matches(kernels.matmul(a, b, other if addend else None, *last), expected, dtype)
    count = math.prod(leading)
    expected = a.double().reshape(count, k).T @ other.double().reshape(count, n)
    assert_matches(kernels.matmul_transposed(a, other), expected, dtype)


@cases("dtype, rows, k, n", (F32, 2051, 70, 40), (F32, 515, 1030, 130), (F64, 4099, 27, 40))
def test_dense_products_of_mostly_zeros(kernels, dtype, rows, k, n):
    a, b, other = normal(dtype, rows, k) * (torch.rand(rows, k) < 0.2), normal(dtype, n, k).T, normal(dtype, rows, n)
    a[5], a[:, 3], last = 0, 0, epilogue(dtype, (n,), ELU, 0.3)
    for spoiled in (False, True):
        if spoiled:  # Each of these meets only zeros of `a`, or is alone in its row.
            b[3, 1], other[5, 2], a[7, 0] = torch.inf, torch.nan, torch.nan
        expected = finished(a.double() @ b.double() + other.double(), *last)
        assert_matches(kernels.matmul(a, b, other, *last), expected, dtype)
        assert_matches(kernels.matmul_transposed(a, other), a.double().T @ other.double(), dtype)
        assert_matches(kernels.matmul_transposed(other, a), other.double().T @ a.double(), dtype)


@cases("dtype, nodes, heads, width", (F32, 13, 3, 7), (F32, 2500, 2, 130), (F64, 13, 3, 7), (BF16, 13, 3, 7))
def test_head_scores_and_their_gradients(kernels, dtype, nodes, heads, width):
    wide = sum_type(dtype)
    inputs = normal(dtype, nodes, heads, width), normal(wide, heads, width), normal(wide, heads, width)
    grads = normal(wide, nodes, heads), normal(wide, nodes, heads), normal(dtype, nodes, heads, width)
    x, a, b = leaves = [tensor.to(F64, copy=True).requires_grad_() for tensor in inputs]
    scores = [torch.einsum("nhf,hf->nh", x, vector) for vector in (a, b)]
    expected = *scores, *torch.autograd.grad([*scores, x], leaves, [grad.double() for grad in grads])
    actual = *kernels.head_scores(*inputs), *kernels.head_scores_backward(*inputs, *grads)
    for found, wanted, kind in zip(actual, expected, (wide, wide, dtype, wide, wide), strict=True):
        assert_matches(found, wanted, kind)


@pytest.mark.parametrize("axis", [0, 1])
@cases("dtype, shape, mean", (F32, (13, 7), 0), (F32, (1100, 130), 100), (F64, (13, 7), 0), (BF16, (13, 7), 0))
def test_normalize_and_its_gradients(kernels, dtype, shape, mean, axis):
    wide, last = sum_type(dtype), epilogue(dtype, shape[1:], ELU, 0.3)
    x, weight, grad = normal(dtype, *shape) + mean, normal(wide, shape[1]), normal(dtype, *shape)
    exact, gains = leaves = [tensor.to(F64, copy=True).requires_grad_() for tensor in (x, weight)]
    centre, inverse = exact.mean(axis, True), (exact.var(axis, correction=0, keepdim=True) + 0.1).rsqrt()
    y = (exact - centre) * inverse * gains
    out, statistics = kernels.normalize(x, axis, weight, 0.1, *last)
    assert_matches(out, finished(y, *last), dtype)
    assert_matches(statistics[0], centre.flatten(), wide)
    assert_matches(statistics[1], inverse.flatten(), wide)
    actual = kernels.normalize_backward(grad, x, axis, weight, statistics)
    for found, wanted, kind in zip(actual, torch.autograd.grad(y, leaves, grad.double()), (dtype, wide), strict=True):
        assert_matches(found, wanted, kind)


def test_strides_change_nothing(kernels):
    s = structure("square")
    (other, origin), values, diagonal = s.transposed(), s.weights(F32), torch.rand(13)
    x, y, scores, per_entry = normal(F32, 13, 3, 7), normal(F32, 13, 3, 7), normal(F32, 13, 3), s.weights(F32, 3)
    last, attention = epilogue(F32, (3, 7), ELU, 0.3), (diagonal, scores, -scores, x)
    _, statistics = reference.attend(s.csr, values, *attention, SLOPE, 0.0, None, *PLAIN)
    backward = s.csr, other.csr, origin, values, values[origin], *attention, statistics, y, SLOPE, 0.0, None
    calls = {
        "spmm": (s.csr, per_entry, diagonal, x, 2.0, 1.0, [y, x], [0.5, 0.25], *last),
        "head_scores": (x, x[0], y[0]),
        "head_scores_backward": (x, x[0], y[0], scores, -scores, y),
        "normalize": (x[:, 0], 0, y[0, 0], 1e-5, x[0, 0], *last[1:]),
        "normalize_backward": (y[:, 0], x[:, 0], 0, y[0, 0], y[0, :2]),
        "recur": (s.csr, values, diagonal, x, y, [0.1, 1.0, 0.5, 0.25] * 2, 1),
        "sddmm": (s.csr, x, y, True),
        "reduce_entries": (s.csr, per_entry, origin, False),
        "row_max": (s.csr, values, x[:, 0], True),
        "row_max_backward": (other.csr, values, y[:, 0], reference.row_max(s.csr, values, x[:, 0], True)[1]),
        "attend": (s.csr, values, *attention, SLOPE, 0.0, None, *last),
        "attend_backward": backward,
        "pair_scores": (s.csr, x, y, x[0], SLOPE),
        "pair_scores_backward": (s.csr, per_entry, x, y, SLOPE),
        "activate": (x, *last),
        "activate_backward": (x, y, *last[1:], x.shape[-1]),
        "matmul": (x, y[0].T @ y[0], y, *last),
        "matmul_transposed": (x, y),
    }
    for name, arguments in calls.items():
        # Moving a tensor to a GPU closes its gaps, so they are made there.
        moved = tree_map_only(torch.Tensor, lambda tensor: tensor.to(kernels.device), arguments)
        gapped = tree_map_only(torch.Tensor, lambda t: strided(t) if t.is_floating_point() else t, moved)
        actual, expected = getattr(kernels, name)(*gapped), getattr(reference, name)(*arguments)
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, msg=f"{name} differs")


@cases("shape, count", ((7, 300), 3000), ((40, 9), 60), ((3, 4), 0), ((0, 0), 0))
def test_compress(kernels, shape, count):
    rows, columns = (torch.randint(max(size, 1), (count,), dtype=torch.int32) for size in shape)
    offsets, distinct, entries = kernels.compress(rows, columns, *shape)
    present = torch.zeros(shape, dtype=torch.bool).index_put((rows, columns), torch.tensor(True))
    expected_rows, expected_columns = present.nonzero(as_tuple=True)
    assert (offsets.dtype, distinct.dtype, entries.dtype) == (torch.int64, torch.int32, torch.int32)
    assert offsets.tolist() == [0, *present.sum(1).cumsum(0).tolist()]
    assert distinct.tolist() == expected_columns.tolist()
    assert (expected_rows[entries].tolist(), distinct[entries].tolist()) == (rows.tolist(), columns.tolist())


@pytest.mark.parametrize("name", ["square", "hubs", "tall", "no entries", "no rows"])
def test_transpose(kernels, name):
    s = structure(name)
    rank = torch.randperm(s.shape[1]).int()
    offsets, columns, origin = kernels.transpose(s.csr, rank)
    assert (offsets.dtype, columns.dtype, origin.dtype) == (torch.int64, torch.int32, torch.int32)
    assert origin.tolist() == rank[s.columns].argsort(stable=True).tolist()
    assert columns.tolist() == s.rows[origin].tolist()
    assert offsets.tolist() == [0, *rank[s.columns].bincount(minlength=len(rank)).cumsum(0).tolist()]


@pytest.mark.parametrize("nodes", [0, 13, 70_000])
def test_locality_order_is_a_permutation_or_none(kernels, nodes):
    rows = torch.arange(nodes, dtype=torch.int32).repeat(4)
    offsets, columns, _ = reference.compress(rows, rows[torch.randperm(len(rows))], nodes, nodes)
    order = kernels.locality_order(offsets, columns)
    assert order is None or (order.dtype == torch.int32 and order.sort().values.tolist() == list(range(nodes)))


def message_case(shape_name, heads, width, dtype):
    """Rows at both ends, on the edges in a shuffled order, by head, and shared; and the same on each entry."""
    graph = structure(shape_name)
    count = len(graph.rows)
    edges = torch.randperm(count)
    kinds = [
        Rows(0, FULL, 1, (heads, width)),
        Rows(1, FULL, 1, (heads, width)),
        Rows(EDGE, HEADS, 2, (2, heads, 1)),
        Rows(SHARED, WIDTH, 1, (1, width)),
    ]
    lengths, picked = [*graph.shape, count, 1], [graph.rows, graph.columns, edges, torch.zeros(count).long()]
    operands = [torch.randn(n, *kind.shape, dtype=dtype) for n, kind in zip(lengths, kinds, strict=True)]
    csr = graph.csr[0], edges.int(), graph.csr[2]
    entries = [operand.double()[rows] for operand, rows in zip(operands, picked, strict=True)]
    return graph, tuple(kinds), (csr, [csr[1], graph.columns.int()], operands), entries


@pytest.mark.parametrize(
    "shape_name, heads, width, dtype",
    [
        ("square", 1, 1, F32),
        ("square", 3, 5, F64),
        ("hubs", 4, 16, F32),
        ("square", 2, 150, F32),
        ("square", 19, 3, F32),
    ],
)
def test_generated_messages(kernels, shape_name, heads, width, dtype):
    graph, kinds, given, (own, sent, by_head, shared) = message_case(shape_name, heads, width, dtype)
    gate = apply("sigmoid", read(0, FULL) * number(0) + read(2, HEADS, 1))
    message = gate * choose(read(1, FULL), ">", read(3, WIDTH), read(1, FULL), read(2, HEADS, 0))
    results = (
        Result(Rows(0, FULL, 1, (heads, width)), (message,)),
        Result(Rows(0, FULL, 1, (heads, width)), (message,), maximum=True),
        Result(Rows(0, 0, 1, ()), (fold(message, FULL),)),
        Result(Rows(EDGE, HEADS, 2, (2, heads)), (fold(message, WIDTH), fold(read(2, HEADS, 0), WIDTH))),
        Result(Rows(SHARED, WIDTH, 1, (width,)), (fold(message, HEADS),)),
    )
    found = kernels.pass_messages(Program(heads, width, 0, kinds, results), *given, [0.3])
    messages = (own * 0.3 + by_head[:, 1]).sigmoid() * torch.where(sent > shared, sent, by_head[:, 0])
    by_row = [messages[graph.rows == row] for row in range(graph.shape[0])]
    sums = torch.stack([each.sum(0) for each in by_row])
    expected = [
        sums,
        torch.stack([each.amax(0) if len(each) else sums[0] * 0 for each in by_row]),
        sums.sum((1, 2)),
        torch.stack([messages.sum(2), by_head[:, 0, :, 0] * width], 1)[given[0][1].argsort()],
        messages.sum((0, 1)),
    ]
    for result, right in zip(found, expected, strict=True):
        assert result.dtype == dtype
        torch.testing.assert_close(result.double(), right, rtol=0, atol=TOLERANCE[dtype] * (1 + right.abs().max()))


@pytest.mark.parametrize("dtype", [F32, F64])
def test_generated_functions_are_exact_to_rounding_over_their_whole_range(kernels, dtype):
    sizes = torch.cat([torch.logspace(-30, 30, 61), torch.linspace(0.01, 3, 40), torch.tensor([20, 86, 88.5, 100])])
    x = torch.cat([sizes, -sizes, torch.tensor([0, torch.inf, -torch.inf, torch.nan])]).to(dtype)[None]
    names = "exp", "expm1", "log", "log1p", "sqrt", "sigmoid", "tanh", "erf"
    rows = Rows(EDGE, WIDTH, 1, x.shape[1:])
    results = tuple(Result(rows, (apply(name, read(0, WIDTH)),)) for name in names)
    csr = torch.tensor([0, 1]), torch.zeros(1, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    found = kernels.pass_messages(Program(1, x.shape[1], 0, (rows,), results), csr, [csr[1]], [x], [])
    for name, result in zip(names, found, strict=True):
        # The inline erf is exact only beside 1, which is how GELU uses it.
        floor = 4e-7 if (name, dtype) == ("erf", F32) else 1e-37
        expected = getattr(torch, name)(x.double()).to(dtype)
        rtol = 2e-6 if dtype == F32 else 1e-14
        torch.testing.assert_close(result, expected, rtol=rtol, atol=floor, equal_nan=True, msg=name)
