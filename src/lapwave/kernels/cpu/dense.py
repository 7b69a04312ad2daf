"""Products of a tall matrix, a row for each node, with a small one: the choice of kernel.

With AVX2 or AVX-512 they skip zeros where a sample shows enough of them, and else run in blocks of registers. Other
processors and short matrices go to torch.
"""

import numpy as np
import torch
from torch import Tensor

from lapwave.kernels import reference
from lapwave.kernels.cpu.blocked import VECTORS, blocked_product, blocked_transposed
from lapwave.kernels.cpu.buffers import Array, add_up, aligned, copied, copy_into, empty, view, zeros
from lapwave.kernels.cpu.elementwise import activate, activate_in_place
from lapwave.kernels.cpu.epilogue import Epilogue, pack_epilogue
from lapwave.kernels.cpu.launch import parts_for
from lapwave.kernels.cpu.skipping import BLOCK, skipping_product, skipping_transposed
from lapwave.kernels.cpu.strips import count_strips, cut
from lapwave.kernels.cpu.tape import perform
from lapwave.kernels.cpu.tiles import AVX2, tile_for
from lapwave.kernels.epilogue import IDENTITY

_FEWEST_ROWS, _TALL = 64, 512
# A smaller product takes hardly longer than the look at its zeros.
_FEWEST_MULTIPLICATIONS = 1 << 23
_SAMPLED_ROWS = 16
_FEWEST_LANES = 12
_MOST_PARTIAL_SUMS = 32
_MOST_BLOCKS = 64
_TYPES = (torch.float32, torch.float64)


def _suits(a: Tensor, k: int, n: int) -> bool:
    """Whether `a`, of `k` columns, has enough rows to pay for a copy of the small matrix."""
    return AVX2 and a.dtype in _TYPES and k * n > 0 and a.numel() >= min(max(k, n, _FEWEST_ROWS), _TALL) * k


def _cost_of_skipping(a: Array, n: int) -> float:
    """The time that `a` takes against `n` columns without its zeros, as a share of the time with them."""
    sample = a[:: len(a) // _SAMPLED_ROWS] != 0
    vectors = tile_for(a.dtype, n).vectors
    # Fewer than four sums wait for each other, and a word of bits has its own cost.
    return (np.count_nonzero(sample) / sample.size + 0.05) * (max(vectors, 4) + 1) / (0.78 * vectors)


def matmul(
    a: Tensor,
    b: Tensor,
    addend: Tensor | None,
    bias: Tensor | None,
    function: int,
    dropout: float,
    seed: Tensor | None,
) -> Tensor:
    k, n = b.shape
    if a.dtype not in _TYPES:
        product = a @ b if addend is None else a @ b + addend
        plain = bias is None and function == IDENTITY and seed is None
        return product if plain else activate(product, bias, function, dropout, seed)
    left = view(a)
    result, out = empty((*left.shape[:-1], n), left.dtype)
    if not _suits(a, k, n) or (bias is not None and bias.dim() > 1):
        torch.matmul(torch.from_numpy(left), b, out=result)
        if addend is not None:
            result += addend
        activate_in_place(out, bias, function, dropout, seed)
        return result
    if left.ndim != 2:
        left = left.reshape(-1, k)
        out = out.reshape(-1, n)
    added = out[:0] if addend is None else view(addend).reshape(out.shape)
    operands = left, b.numpy(force=True), added, pack_epilogue(out, 1, bias, function, dropout, seed), out
    if left.size * n < _FEWEST_MULTIPLICATIONS:
        _blocked_product(*operands)
    else:
        perform(_cheaper_product, *operands)
    return result


def _cheaper_product(a: Array, b: Array, addend: Array, epilogue: Epilogue, out: Array) -> None:
    if _cost_of_skipping(a, b.shape[1]) >= 1 or not np.isfinite(b).all():
        _blocked_product(a, b, addend, epilogue, out)
        return
    tile = tile_for(out.dtype, b.shape[1])
    strips = cut(b, tile)
    shares = min(parts_for(a.nbytes + out.nbytes), 1 << (len(a) // (4 * BLOCK)).bit_length(), _MOST_BLOCKS)
    parts = -(-shares // len(strips)) * len(strips)
    skipping_product(tile)(parts, a, strips, addend, epilogue, aligned((parts, BLOCK, tile.count), out.dtype), out)


def _blocked_product(a: Array, b: Array, addend: Array, epilogue: Epilogue, out: Array) -> None:
    tile = tile_for(out.dtype, b.shape[1], VECTORS)
    strips = cut(b, tile)
    parts = -(-parts_for(a.nbytes + out.nbytes) // len(strips)) * len(strips)
    blocked_product(tile)(parts, a, strips, addend, epilogue, out)


def matmul_transposed(a: Tensor, b: Tensor) -> Tensor:
    m, n = a.shape[-1], b.shape[-1]
    if not _suits(a, m, n):
        return reference.matmul_transposed(a, b)
    left = view(a).reshape(-1, m)
    right = view(b).reshape(-1, n)
    if left.size * n < _FEWEST_MULTIPLICATIONS:
        return torch.from_numpy(_blocked_sums(left, right))
    result, out = empty((m, n), left.dtype)
    perform(_cheaper_sums, left, right, out)
    return result


def _cheaper_sums(a: Array, b: Array, out: Array) -> None:
    by_a = _cost_of_skipping(a, b.shape[1])
    by_b = _cost_of_skipping(b, a.shape[1])
    if min(by_a, by_b) < 1:
        sums = _skipping_sums(b, a) if by_b < by_a else _skipping_sums(a, b)
        if np.isfinite(sums[-1]).all():
            copy_into(out, sums[:-1].T if by_b < by_a else sums[:-1])
            return
    copy_into(out, _blocked_sums(a, b))


def _blocked_sums(a: Array, b: Array) -> Array:
    m = a.shape[1]
    # Vectors lie along the second operand, so a narrow one would leave most of their lanes idle.
    if b.shape[1] < min(m, _FEWEST_LANES):
        return copied(_blocked_sums(b, a).T)
    tile = tile_for(a.dtype, b.shape[1], VECTORS)
    strips = count_strips(tile, m, b.shape[1], a.dtype)
    sums = _partial_sums(a, b, m, strips)
    blocked_transposed(tile)(len(sums) * strips, a, b, sums)
    return add_up(sums)


def _skipping_sums(a: Array, b: Array) -> Array:
    """aᵀb, above a row that is finite only if all of `b` is."""
    m, tile = a.shape[1], tile_for(a.dtype, b.shape[1])
    strips = count_strips(tile, m, b.shape[1], a.dtype)
    sums = _partial_sums(a, b, m + 1, strips)
    skipping_transposed(tile)(len(sums) * strips, a, b, np.empty((len(sums) * strips, m), np.uint64), sums)
    return add_up(sums)


def _partial_sums(a: Array, b: Array, rows: int, strips: int) -> Array:
    """Zeros for each share of the rows. How many follows from the shapes alone, so that results repeat."""
    affordable = (a.size + b.size) // (8 * rows * b.shape[1])
    shares = max(min(affordable, parts_for(a.nbytes + b.nbytes), _MOST_PARTIAL_SUMS // strips), 1)
    return zeros((1 << shares.bit_length() - 1, rows, b.shape[1]), a.dtype)
