"""Frequency responses, alone and in banks: functions of λ that know no graph."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import torch
from torch import Tensor

from lapwave.errors import InputError
from lapwave.filters.methods import Exact, Expansion, choose_method, highest_frequency
from lapwave.filters.operators import Filter, FilterBank
from lapwave.graph import Laplacian
from lapwave.sparse.cache import outside_inference_mode
from lapwave.sparse.signals import as_signal
from lapwave.spectral.gains import check_response, finite_gains, real_gains, response_for


class Response:
    """The filter h(L) = U h(Λ) Uᵀ, given by any real function h of a tensor of eigenvalues.

    Calling it evaluates h: NumPy for NumPy and a tensor for a tensor. Gradients reach whatever tensors h uses.

    >>> import lapwave as lw
    >>> halve = Response(lambda lam: 2**-lam)
    >>> halve([0.0, 1.0])
    array([1. , 0.5])
    >>> (halve.on(lw.graph.path(2).laplacian()) @ [1.0, 0.0]).round(6)
    array([0.625, 0.375])
    """

    jackson = False

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        check_response(function)
        self._function = function

    def _gain(self, lam: Tensor) -> Any:
        return self._function(lam)

    def __call__(self, eigenvalues: Any) -> Any:
        if not isinstance(eigenvalues, Tensor):
            return self(as_signal([eigenvalues])[0][0]).numpy(force=True)
        return real_gains(self._gain, as_signal(eigenvalues[None])[0][0])

    def __matmul__(self, x: Any) -> NoReturn:
        raise InputError("A response knows no graph. Put it on one first, as in `response.on(L) @ x`.")

    def _jumps_before(self, high: float) -> bool:
        """Whether h is known to have a step below `high`. Samples could miss a narrow band between two steps."""
        return False

    def on(
        self, laplacian: Laplacian, *, tol: float | None = None, degree: int | None = None, exact: bool = False
    ) -> Filter:
        """The filter on a graph, with the parameters' present values. Give at most one of the options.

        By default it is the Chebyshev expansion whose error is below `tol` (10⁻⁸) times the largest gain. If
        no degree up to 8,192 is enough, it is exact on up to 5,000 nodes, and refused on more. `degree` fixes
        the degree, whatever the error; `exact` uses the full Fourier basis.
        """
        return Filter(_method(laplacian, highest_frequency(laplacian), [self], 1e-8, tol, degree, exact))


class Bank:
    """Several responses, applied together.

    >>> import lapwave as lw
    >>> bank = Bank([lw.filters.Heat(1.0), lambda lam: lam]).on(lw.graph.path(3).laplacian())
    >>> bank.analyze([1.0, 0.0, 0.0])[:, :2].round(4)
    array([[ 0.5256,  0.3167],
           [ 1.    , -1.    ]])
    """

    tol = 1e-8

    def __init__(self, responses: Iterable[Callable[[Tensor], Any]]) -> None:
        if not isinstance(responses, Iterable):
            raise InputError(f"A bank takes a list of responses, as in `Bank([Heat(1), Heat(2)])`, not {responses!r}.")
        self._responses = [each if isinstance(each, Response) else Response(each) for each in responses]
        if not self._responses:
            raise InputError("A bank needs at least one response.")

    def responses(self, lambda_max: float) -> list[Response]:
        """Each band's response, on a graph whose eigenvalues end at `lambda_max`."""
        return list(self._responses)

    def on(
        self, laplacian: Laplacian, *, tol: float | None = None, degree: int | None = None, exact: bool = False
    ) -> FilterBank:
        """The bank on a graph. The options are those of `Response.on`; the class's `tol` is the default.

        A band with gains above 1 does not loosen the tolerance of the others.
        """
        high = highest_frequency(laplacian)
        return FilterBank(_method(laplacian, high, self.responses(high), self.tol, tol, degree, exact))


def _method(
    laplacian: Laplacian,
    high: float,
    responses: list[Response],
    default: float,
    tol: float | None,
    degree: int | None,
    exact: bool,
) -> Expansion | Exact:
    if (tol is not None) + (degree is not None) + exact > 1:
        raise InputError("Give only one of `tol`, `degree` and `exact`: each settles the other two.")

    def gains(lam: Tensor) -> Tensor:
        return torch.stack([finite_gains(response_for(laplacian.device, response), lam) for response in responses])

    damped = [response.jackson for response in responses]
    jumps = any(response._jumps_before(high) for response in responses)
    tol = default if tol is None else tol
    return outside_inference_mode(lambda: choose_method(laplacian, high, gains, tol, degree, exact, damped, jumps))
