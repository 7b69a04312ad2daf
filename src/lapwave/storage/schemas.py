"""Check JSON against a schema, by which a manifest that has lost a part is known.

A reader cannot tell that by itself: an absent key would pass for one that is newer than the run, and get its default.

| Schema | Matches |
|---|---|
| A type | A value of it. `float` takes whole numbers too |
| A set | One of its members |
| Text | A value with this `outline` |
| `[S, T]` | A list of an S and a T |
| `{"key": S}` | A mapping with at least these keys |
| `{str: S}` | A mapping from any keys to S |
| A function | What the schema that it gives for the value matches |
"""

from typing import Any

_TYPES = {str: "text", bool: "true or false", int: "a number", float: "a number", type(None): "null"}


def nullable(schema: Any) -> Any:
    return lambda value: {None} if value is None else schema


def list_of(schema: Any, at_least: int = 0) -> Any:
    return lambda items: [schema] * max(len(items), at_least) if isinstance(items, list) else list


def outline(value: Any) -> Any:
    """The schema of this very value, as JSON: its keys, types and lengths.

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


def check_schema(value: Any, schema: Any, path: str = "") -> None:
    """Raise a ValueError that names the first place at which `value` does not match.

    >>> check_schema({"steps": [{"scale": None}, {}]}, {"steps": list_of({"scale": nullable(float)})})
    Traceback (most recent call last):
    ValueError: it lacks /steps/1/scale
    """
    match schema:
        case type():
            if type(value) not in ((int, float) if schema is float else (schema,)):
                raise ValueError(f"{path} is of the wrong type")
        case set():
            if value not in list(schema):
                raise ValueError(f"{path} is none of {sorted(map(str, schema))}")
        case str():
            if outline(value) != schema:
                raise ValueError(f"{path} is not of the type or length that was saved")
        case list():
            check_schema(value, list, path)
            if len(value) != len(schema):
                raise ValueError(f"{path} is of the wrong length")
            for index, part in enumerate(schema):
                check_schema(value[index], part, f"{path}/{index}")
        case dict():
            check_schema(value, dict, path)
            for key, part in (dict.fromkeys(value, schema[str]) if str in schema else schema).items():
                if key not in value:
                    raise ValueError(f"it lacks {path}/{key}")
                check_schema(value[key], part, f"{path}/{key}")
        case _:
            check_schema(value, schema(value), path)
