"""Compile the Triton kernels for two generations of GPU, with none present, and print a line of JSON for each.

This is a script, since a process that has imported Triton for its interpreter cannot compile.
"""

import json
import re
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from lapwave.kernels import gpu
from lapwave.kernels.epilogue import ELU, IDENTITY, RELU
from lapwave.kernels.formulas import EDGE, FULL, HEADS, SHARED, WIDTH, Program, Result, Rows, apply, fold, number, read

# The architecture, the signals' type, heads, width, and whether all options are on or off.
BUILDS = [
    (80, torch.float32, 4, 32, True),
    (80, torch.float16, 1, 1, False),
    (90, torch.float32, 1, 128, False),
    (90, torch.bfloat16, 3, 40, True),
    (90, torch.float64, 2, 7, True),
]


def call_everything(dtype, heads, width, options):
    csr = torch.zeros(3, dtype=torch.int64), torch.zeros(256, dtype=torch.int32), torch.zeros(2, dtype=torch.int32)
    csr_of_all = torch.tensor([0, 0, 256]), *csr[1:]
    x, wide = torch.zeros(2, heads, width, dtype=dtype), torch.promote_types(dtype, torch.float32)
    values, by_head, own, scores, vector = (
        torch.zeros(shape, dtype=wide) for shape in [(256,), (256, heads), (2,), (2, heads), (heads, width)]
    )
    dropout = (0.5, torch.tensor(1)) if options else (0.0, None)
    last = (vector, ELU, *dropout) if options else (None, RELU, *dropout)
    if options:
        gpu.spmm(csr, by_head, own, x, 2.0, 1.0, [x, x], [1.0, 1.0], *last)
    else:
        gpu.spmm(csr, values, None, x, 1.0, 0.0, [], [], None, IDENTITY, *dropout)
    gpu.sddmm(csr, x, x, options)
    gpu.reduce_entries(csr, by_head, None, True)
    gpu.row_max(csr, values, x, options)
    gpu.row_max_backward(csr, values, x, x.int())
    _, statistics = gpu.attend(csr, values, own, scores, scores, x, 0.2, *dropout, *last)
    gpu.attend_backward(csr, csr, csr[1], values, values, own, scores, scores, x, statistics, x, 0.2, *dropout)
    gpu.pair_scores(csr, x, x, vector, 0.2)
    gpu.pair_scores_backward(csr, by_head, x, x, 0.2)
    gpu.matmul(x, x.new_zeros(width, width), x if options else None, *last)
    gpu.activate_backward(x, x, *last[1:], 0)
    rows = Rows(0, FULL, 1, (heads, width))
    message = apply("tanh", read(0, FULL) * number(0) + read(1, HEADS, 1)) * apply("erf", read(2, WIDTH))
    kinds = rows._replace(at=1), Rows(EDGE, HEADS, 2, (2, heads)), Rows(SHARED, WIDTH, 1, (width,))
    results = (
        Result(rows, (message,), options),
        Result(kinds[1], (fold(message, WIDTH),) * 2),
        Result(kinds[2], (fold(message, HEADS),)),
    )
    operands = [x.to(wide), by_head, vector]
    gpu.pass_messages(Program(heads, width, 0, kinds, results, options), csr_of_all, [csr[1]] * 2, operands, [0.5])


def compile_for(architecture, dtype, *shape):
    """Calls go through Triton's own handling of arguments, and stop short of the launch."""

    def compile_only(function, grid):
        def build(*arguments, **named):
            kernel = function.warmup(*arguments, grid=grid, **named)
            instructions = re.findall(r"^\s*(?:@\S+ )?([a-z]\w*\.[\w.]+)", kernel.asm["ptx"], re.MULTILINE)
            found = {"name": kernel.name, "target": re.search(r"\.target (sm_\d+)", kernel.asm["ptx"])[1]}
            found |= {"dtype": str(dtype), "bytes": len(kernel.asm["cubin"])}
            print(json.dumps(found | {"instructions": sorted(set(instructions))}))

        return build

    JITFunction.__getitem__ = compile_only
    driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: architecture,
            get_current_stream=lambda _: 0,
            get_current_target=lambda: GPUTarget("cuda", architecture, 32),
        )
    )
    call_everything(dtype, *shape)


if __name__ == "__main__":
    for build in BUILDS:
        compile_for(*build)
