"""A back end whose kernels must match the reference on a device before they are trusted there.

All back ends share one dropout hash and one form of saved state, and a trial compares those too. So a forward pass
by one of them and a backward pass by another still agree, and each kernel can give way on its own.

Outcomes are kept for the process only. A trial runs the very code that the call would compile anyway, so it is
cheap, while a pass on disk could outlive a change of driver or compiler.
"""

import functools
import importlib
import logging
from collections.abc import Callable, Hashable
from typing import Any

import torch

from lapwave.errors import InputError
from lapwave.kernels import reference
from lapwave.kernels.clock import paused
from lapwave.kernels.stepwise import stepwise
from lapwave.kernels.torch_internals import outside_dispatch_modes
from lapwave.kernels.trials import agree, small_case, variant_of

_log = logging.getLogger("lapwave")
# These say nothing about a kernel, and the reference would need still more memory.
_OUT_OF_MEMORY = (torch.OutOfMemoryError, MemoryError)


def first_line(error: BaseException | str) -> str:
    """An error's own words, short enough for a message of one line."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")


class Checked:
    """The kernels of the named module on one device, with the reference standing in for those that fail.

    The module also has `probe(device)`, which raises if nothing can be compiled and launched there. If `strict`,
    a failure is an error instead.
    """

    def __init__(self, module: str, device: torch.device, strict: bool = False) -> None:
        self._name = module
        self._device = device
        self._strict = strict
        self._verdicts: dict[Hashable, bool] = {}
        # The kernels of which no variant runs: those that miscalculate, and those that the module has no tuned form of.
        self._replaced: set[str] = set()
        self._reported: set[str] = set()
        for kernel in reference.__all__:
            setattr(self, kernel, functools.partial(self._call, kernel))
        self.recur = stepwise(functools.partial(self._call, "spmm"))

    def _call(self, kernel: str, *arguments: Any) -> Any:
        plain = getattr(reference, kernel)
        if kernel in self._replaced:
            return plain(*arguments)
        variant = kernel, variant_of(arguments)
        if variant not in self._verdicts:
            # A trial reads its results back, which a capture forbids.
            if self._device.type == "cuda" and torch.cuda.is_current_stream_capturing():
                return plain(*arguments)
            with paused(), torch.no_grad(), outside_dispatch_modes():
                self._verdicts[variant] = self._passes(kernel, arguments)
        if not self._verdicts[variant]:
            return plain(*arguments)
        try:
            return getattr(self._module, kernel)(*arguments)
        except _OUT_OF_MEMORY:
            raise
        except Exception as error:
            # Triton compiles again for other alignments and sizes, so a variant can fail after its trial.
            self._check_device(kernel, error)
            result = plain(*arguments)  # If this raises too, the operands were at fault.
            self._report(kernel, f"fails ({first_line(error)})")
            self._verdicts[variant] = False
            return result

    @functools.cached_property
    def _module(self) -> Any:
        """The module, or the reference if none of its kernels can run."""
        try:
            module = importlib.import_module(self._name)
            module.probe(self._device)
        except _OUT_OF_MEMORY:
            raise
        except Exception as error:
            self._check_device("probe", error)
            self._say(
                f"The GPU kernels need Triton, a C compiler and Python.h, and cannot run on {self._device} "
                f"({first_line(error)})."
            )
            return reference
        return module

    def _passes(self, kernel: str, arguments: tuple[Any, ...]) -> bool:
        tuned: Callable[..., Any] = getattr(self._module, kernel)
        plain = getattr(reference, kernel)
        if tuned is plain:
            self._replaced.add(kernel)
            return False
        if self._device.type == "meta":  # There are no numbers to get wrong.
            return True
        case = small_case(kernel, arguments, self._device)
        expected = plain(*case)
        try:
            is_right = agree(tuned(*case), expected)
        except _OUT_OF_MEMORY:
            raise
        except Exception as error:
            self._check_device(kernel, error)
            self._report(kernel, f"fails ({first_line(error)})")
            return False
        if not is_right:
            # Unlike an error, a wrong number can hide from a small case, so no variant is trusted any longer.
            self._report(kernel, "gives wrong numbers in a check")
            self._replaced.add(kernel)
        return is_right

    def _check_device(self, kernel: str, error: Exception) -> None:
        """Stop if the device no longer answers, as after an illegal address: then torch cannot stand in either."""
        try:
            torch.ones(1, device=self._device).tolist()
        except _OUT_OF_MEMORY:
            raise
        except RuntimeError:
            raise InputError(
                f"{self._device} stopped working at or before the kernel `{kernel}` ({first_line(error)}). Start "
                "again with LAPWAVE_BACKEND=reference in the environment, or on the CPU (--device cpu)."
            ) from error

    def _report(self, kernel: str, fault: str) -> None:
        if kernel not in self._reported:
            self._say(f"On {self._device}, the kernel `{kernel}` {fault}.")
            self._reported.add(kernel)

    def _say(self, fault: str) -> None:
        if self._strict:
            raise InputError(f'{fault} With the back end "auto", torch\'s own operations would stand in.')
        _log.warning("%s Using torch's own operations instead, which need more time and memory.", fault)
