"""Running a step as it would have run when it was recorded, whatever is switched on where it is first needed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from lapwave.kernels.torch_internals import saved_tensor_hooks, without_torch_functions
from lapwave.messages.saving import saving_here
from lapwave.messages.steps import Step


def is_autocast() -> bool:
    return torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")


def is_current(step: Step) -> bool:
    """Whether autograd is as it was at the step. It is not within a later `autograd.Function` or checkpoint."""
    return step.has_history == torch.is_grad_enabled() and step.hooks == saved_tensor_hooks()


@contextmanager
def as_recorded(step: Step) -> Iterator[None]:
    """The context for whatever is worked out from a step and kept with it."""
    with ExitStack() as stack:
        stack.enter_context(without_torch_functions())
        if is_autocast():
            stack.enter_context(torch.autocast(step.device.type, enabled=False))
        if step.has_history and torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        if step.has_history != torch.is_grad_enabled():
            stack.enter_context(torch.set_grad_enabled(step.has_history))
        # A checkpoint must save the same tensors in its second pass, by when this work has been done.
        if saved_tensor_hooks() not in (None, step.hooks):
            stack.enter_context(saving_here())
        yield
