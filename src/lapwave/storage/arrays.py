"""Between JSON and values that have NumPy arrays in them. Each format says what stands for an array."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def without_arrays(value: Any, stand_in: Callable[[np.ndarray, str], Any], path: str = "") -> Any:
    """`value` as JSON, with `stand_in(array, path)` for each array.

    >>> without_arrays({"a": (np.int64(1), np.zeros(2))}, lambda array, path: path)
    {'a': [1, '/a/1']}
    """
    if isinstance(value, np.ndarray):
        return stand_in(value, path)
    if isinstance(value, Mapping):
        return {key: without_arrays(item, stand_in, f"{path}/{key}") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_arrays(item, stand_in, f"{path}/{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def with_arrays(value: Any, array_for: Callable[[dict[str, Any]], np.ndarray | None]) -> Any:
    """The reverse. `array_for` gives the array that a mapping stands for, or None if it is an ordinary one."""
    if isinstance(value, dict):
        if (array := array_for(value)) is not None:
            return array
        return {key: with_arrays(item, array_for) for key, item in value.items()}
    if isinstance(value, list):
        return [with_arrays(item, array_for) for item in value]
    return value
