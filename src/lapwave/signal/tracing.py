"""Look at what a network's modules are called with."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from torch import nn

T = TypeVar("T")


@contextmanager
def tracing(
    modules: Iterable[nn.Module], measure: Callable[[list[Any]], T | None], *, innermost: bool = True
) -> Iterator[list[T]]:
    """What `measure` makes of the arguments of each call of these modules within the block, unless that is None.

    With `innermost`, a call is passed over if one inside it was measured.

    >>> import torch
    >>> model = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 2))
    >>> with tracing(model.modules(), lambda arguments: len(arguments[0])) as widths:
    ...     y = model(torch.ones(3))
    >>> widths
    [3, 5]
    """
    results: list[T] = []
    last: nn.Module | None = None

    def record(module: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any], output: Any) -> None:
        nonlocal last
        if innermost and last is not None and last is not module and last in module.modules():
            return
        if (result := measure([*arguments, *keywords.values()])) is not None:
            results.append(result)
            last = module

    with ExitStack() as hooks:
        for module in dict.fromkeys(modules):
            hooks.enter_context(module.register_forward_hook(record, with_kwargs=True))
        yield results
