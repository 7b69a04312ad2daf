"""The keys and types of a manifest, by which one that has lost a part is known.

A reader cannot tell that by itself: an absent key would pass for one that is newer than the run, and get its default.
"""

from typing import Any

_TYPES = {str: "text", bool: "true or false", int: "a number", float: "a number", type(None): "null"}


def outline(value: Any) -> Any:
    """JSON with a description in place of each plain value, and of each list of them.

    >>> outline({"seed": 0, "names": ["a", "b"], "steps": [{"scale": None}]})
    {'seed': 'a number', 'names': 'a list of 2: text', 'steps': [{'scale': 'null'}]}
    """
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if not isinstance(value, list):
        return _TYPES[type(value)]
    types = set(map(type, value))
    if types <= _TYPES.keys():
        return f"a list of {len(value)}: {', '.join(sorted({_TYPES[each] for each in types})) or 'nothing'}"
    return [outline(item) for item in value]


def check_outline(found: Any, expected: Any, path: str = "") -> None:
    """Raise a ValueError that names the first place at which `found` falls short. It may have more keys.

    >>> check_outline(outline({"tables": {}}), outline({"tables": {"directed": True}}))
    Traceback (most recent call last):
    ValueError: it lacks /tables/directed
    """
    if isinstance(expected, dict) and isinstance(found, dict):
        for key, part in expected.items():
            if key not in found:
                raise ValueError(f"it lacks {path}/{key}")
            check_outline(found[key], part, f"{path}/{key}")
    elif isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        for index, part in enumerate(expected):
            check_outline(found[index], part, f"{path}/{index}")
    elif found != expected:
        raise ValueError(f"{path} is not of the type or length that was saved")
