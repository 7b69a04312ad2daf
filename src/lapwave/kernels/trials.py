"""A small case on which to compare a kernel with the reference, made in the image of a real call.

Triton compiles a kernel anew for each type, width and set of options, and any one of these variants may be the
faulty one. So the case keeps all three. It replaces only the graph and the numbers.
"""

import inspect
import math
from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor

from lapwave.kernels import reference
from lapwave.kernels.formulas import EDGE, SHARED, Program

# A hub that the GPU cuts into three pieces, an empty row, and rows longer and shorter than one step of a kernel.
_LENGTHS = (3, 270, 0, 1, 17, 2, 5, 1, 4)
_NODES = len(_LENGTHS)
_ENTRIES = sum(_LENGTHS)
# Wider rows are narrowed, so that the reference's vector for each entry takes at most 20 MB in float32.
_WIDEST = 1 << 14
# Stands for any number but 0: it is valid as a factor, a slope and a rate of dropout.
_NUMBER = 0.3
# Both halves of the seed have high bits set, and the low one wraps round within the first hundred elements.
_SEED = 0x7EDCBA98_FFFFFFC0
# Far above rounding in another order of sums, and far below the effect of one entry lost from a hub.
_TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 4e-2}


def variant_of(arguments: Sequence[Any]) -> Hashable:
    """What calls that can share one trial have in common: all but the graph and the numbers."""
    kinds: list[Any] = []
    for argument in arguments:
        if isinstance(argument, Program):
            kinds.append(argument)
        elif isinstance(argument, Tensor):
            kinds.append((argument.dtype, argument.shape[1:]))
        elif isinstance(argument, list | tuple):
            kinds.append(variant_of(argument))
        else:
            kinds.append(argument != 0 if isinstance(argument, float) else argument)
    return tuple(kinds)


def small_case(kernel: str, arguments: Sequence[Any], device: torch.device) -> list[Any]:
    """Arguments of the same variant, on a graph of nine nodes. Torch's own generators are left alone."""
    given = inspect.signature(getattr(reference, kernel)).bind(*arguments).arguments
    generator = torch.Generator().manual_seed(0)
    longest = _longest_axis([argument for argument in arguments if isinstance(argument, Tensor)])

    def integers(low: int, high: int, shape: Sequence[int]) -> Tensor:
        return low + torch.randint(high - low, shape, generator=generator, device="cpu")

    def shrunk(name: str, argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [shrunk(name, each) for each in argument]
        if not isinstance(argument, Tensor):
            return _NUMBER if isinstance(argument, float) and argument else argument
        if name.endswith("seed"):
            return torch.full_like(argument, _SEED)
        shape = [min(size, longest) for size in argument.shape]
        if name.endswith("values") or (kernel, name) == ("pair_scores_backward", "grad"):
            shape[0] = _ENTRIES
        elif name not in ("bias", "attention") and (kernel, name) != ("matmul", "b"):
            shape[:1] = [_NODES]
        if name == "winners":
            return integers(-1, _NODES, shape).to(argument)
        # Eighths are exact in every type, and few enough to bring ties and zeros. Weights are not negative.
        lowest = 0 if name in ("values", "diagonal") else -8
        return (integers(lowest, 9, shape) / 8).to(argument)

    # Node 0 sends two thirds of the entries, so the transpose has a hub too.
    columns = integers(-2 * _NODES, _NODES, [_ENTRIES]).clamp(min=0)
    offsets = torch.tensor([0, *_LENGTHS], device="cpu").cumsum(0)
    rows = torch.randperm(_NODES, generator=generator, device="cpu")
    csr = offsets.to(device), columns.int().to(device), rows.int().to(device)
    if kernel == "pass_messages":
        return _message_case(csr, generator, **{name: value for name, value in given.items() if name != "csr"})
    *transposed, origin = reference.transpose(csr, csr[2].argsort())
    structure = {"csr": csr, "transposed": (*transposed, csr[2]), "origin": origin}
    case: dict[str, Any] = {
        name: structure[name] if name in structure and argument is not None else shrunk(name, argument)
        for name, argument in given.items()
    }
    if "transposed_values" in case:
        case["transposed_values"] = case["values"][origin]
    if case.get("bias_size"):
        case["bias_size"] = case["grad"].shape[-1]
    return list(case.values())


def _message_case(
    structure: Sequence[Tensor],
    generator: torch.Generator,
    program: Program,
    ends: Sequence[Tensor],
    operands: Sequence[Tensor],
    numbers: Sequence[float],
) -> list[Any]:
    """Operands are from 1/8 to 1, so that most formulas stay finite. All but shared rows take both signs."""
    offsets, columns, rows = structure
    edges = torch.randperm(_ENTRIES, generator=generator, device="cpu").to(columns)
    tensors = []
    for kind, operand in zip(program.operands, operands, strict=True):
        shape = {EDGE: _ENTRIES, SHARED: 1}.get(kind.at, _NODES), *kind.shape
        sizes = torch.randint(1, 9, shape, generator=generator, device="cpu") / 8
        is_negative = torch.rand(shape, generator=generator, device="cpu") < 0.25
        tensors.append((sizes if kind.at == SHARED else sizes.where(~is_negative, -sizes)).to(operand))
    return [program, (offsets, edges, rows), [columns.roll(k) for k in range(len(ends))], tensors, numbers]


def _longest_axis(tensors: Sequence[Tensor]) -> int:
    """The length at which to cut every axis, so that no row is wider than `_WIDEST`."""
    longest = _WIDEST
    while any(math.prod(min(size, longest) for size in tensor.shape[1:]) > _WIDEST for tensor in tensors):
        longest //= 2
    return longest


def agree(found: Tensor | Sequence[Tensor], expected: Tensor | Sequence[Tensor]) -> bool:
    """Whether a kernel's results are the reference's, but for rounding."""
    pairs = list(zip(_as_sequence(found), _as_sequence(expected), strict=True))
    # Sums that are returned in float32 may have been taken over values of 16 bits.
    tolerance = max(_TOLERANCES.get(right.dtype, 0.0) for _, right in pairs)
    return all(_is_close(result, right, tolerance) for result, right in pairs)


def _as_sequence(results: Tensor | Sequence[Tensor]) -> Sequence[Tensor]:
    return [results] if isinstance(results, Tensor) else results


def _is_close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return False
    if not expected.is_floating_point() or not expected.numel():
        return torch.equal(found, expected)
    expected = expected.cpu().double()
    # Where terms cancel, the rounding error is that of a typical result, not of the small one.
    typical = float(expected.nan_to_num(neginf=0.0, posinf=0.0).square().mean().sqrt())
    return torch.allclose(found.cpu().double(), expected, rtol=tolerance, atol=tolerance * typical, equal_nan=True)
