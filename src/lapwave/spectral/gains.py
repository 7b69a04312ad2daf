"""Evaluating a user's function of λ."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lapwave.errors import InputError
from lapwave.kernels.torch_internals import tree_map_only
from lapwave.sparse.backends import widest_type
from lapwave.sparse.signals import as_tensor


def design_device(device: torch.device) -> torch.device:
    """Where responses are evaluated for a graph on `device`: there, if it holds numbers in float64, or on the CPU."""
    return device if widest_type(device) == torch.float64 and device.type != "meta" else torch.device("cpu")


class _OnHost(TorchFunctionMode):
    """Copies the operands of every operation to the CPU. Gradients flow back through the copies."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Tensor, Tensor.cpu, (args, kwargs or {}))
        return function(*args, **kwargs)


def response_for(device: torch.device, response: Callable[[Tensor], Any]) -> Callable[[Tensor], Any]:
    """The response as a function of λ on the `design_device`, though the tensors that it uses lie on `device`."""
    check_response(response)
    if design_device(device) == device:
        return response

    def on_host(lam: Tensor) -> Tensor:
        with _OnHost():
            gains = response(lam)
        return as_tensor(gains).cpu()

    return on_host


def check_response(response: object) -> None:
    """Refuse what is no function of λ, such as a bank, or a filter that is already on a graph."""
    if not callable(response):
        raise InputError(f"A response is a function of λ, such as `lambda lam: 1 / (1 + lam)`, not {response!r}.")


def real_gains(response: Callable[[Tensor], Any], lam: Tensor) -> Tensor:
    """h(λ) in the shape and type of λ. The function gets a copy, which it may overwrite."""
    check_response(response)
    gains = as_tensor(response(lam.clone()))
    if gains.is_complex() or gains.shape not in (lam.shape, ()):
        raise InputError(
            f"A response gives one real number for each λ, but this one took {tuple(lam.shape)} to "
            f"{tuple(gains.shape)} of {gains.dtype}. Several responses make a `Bank`."
        )
    return gains.to(lam).expand_as(lam)


def finite_gains(response: Callable[[Tensor], Any], lam: Tensor) -> Tensor:
    """`real_gains` that are fit to filter with."""
    gains = real_gains(response, lam)
    if not (finite := gains.isfinite()).all():
        raise InputError(
            f"The response is NaN or infinite at λ = {float(lam[~finite].min()):.4g}. It must give one finite "
            "number for each λ from 0, which is always an eigenvalue, up to λmax."
        )
    return gains
