"""How far chance moves a mean. A choice on validation cases must beat that."""

from typing import Any


def standard_error(values: Any) -> Any:
    """Of the mean over the first axis of an array or a tensor."""
    return values.std(0) / len(values) ** 0.5
