"""Starting a kernel on the device that holds its tensors."""

from subprocess import CalledProcessError
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

# Triton would otherwise compile again whenever one of these becomes 1 or a multiple of 16.
kernel = triton.jit(do_not_specialize=["num_rows", "num_pieces", "num_receivers", "threshold", "attention_threshold"])


def packed(*arguments: Any) -> tuple[Any, ...]:
    """The arguments with every tensor contiguous, since kernels take no strides."""
    return tuple(part.contiguous() if isinstance(part, Tensor) else part for part in arguments)


def launch(function: Any, programs: int, first: Tensor, *arguments: Any, **named: Any) -> None:
    """Run `programs` copies of a kernel. Triton itself would use the current device, whichever that is."""
    if programs:
        with torch.cuda.device_of(first):
            function[(programs,)](first, *arguments, **named)


@triton.jit
def _count(out: tl.tensor) -> None:
    tl.store(out + tl.program_id(0), tl.program_id(0) + 1)


def probe(device: torch.device) -> None:
    """Raise unless Triton can compile and launch anything at all on this device."""
    out = torch.zeros(2, dtype=torch.int32, device=device)
    try:
        launch(_count, 2, out)
    except CalledProcessError as error:  # Its own words are a long command line.
        raise RuntimeError("the C compiler could not build Triton's launcher") from error
    if not out.is_meta and out.tolist() != [1, 2]:
        raise RuntimeError("the simplest kernel gives wrong numbers")


def sum_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)
