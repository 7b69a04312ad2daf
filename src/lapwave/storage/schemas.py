"""Check JSON against a schema that is written as Python values.

| Schema | Matches |
|---|---|
| A type | A value of it. `float` takes whole numbers too |
| A set | One of its members |
| `[S]` | A list of S |
| `(S, T)` | A list of an S and a T |
| `{"key": S}` | A mapping with at least these keys |
| `{str: S}` | A mapping from any keys to S |
| `Nullable(S)` | Null, or S |
| A function | What the schema that it gives for the value matches |
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Nullable:
    schema: Any


def check_schema(value: Any, schema: Any, path: str = "") -> None:
    """Raise a ValueError that names the first place at which `value` does not match.

    >>> check_schema({"steps": [{"scale": None}, {}]}, {"steps": [{"scale": Nullable(float)}]})
    Traceback (most recent call last):
    ValueError: it lacks /steps/1/scale
    """
    if isinstance(schema, Nullable):
        if value is not None:
            check_schema(value, schema.schema, path)
    elif isinstance(schema, type):
        if type(value) not in ((int, float) if schema is float else (schema,)):
            raise ValueError(f"{path} is of the wrong type")
    elif isinstance(schema, set):
        if value not in list(schema):
            raise ValueError(f"{path} is none of {sorted(map(str, schema))}")
    elif isinstance(schema, list | tuple):
        check_schema(value, list, path)
        parts = schema * len(value) if isinstance(schema, list) else schema
        if len(parts) != len(value):
            raise ValueError(f"{path} is of the wrong length")
        for index, part in enumerate(parts):
            check_schema(value[index], part, f"{path}/{index}")
    elif isinstance(schema, dict):
        check_schema(value, dict, path)
        for key, part in (dict.fromkeys(value, schema[str]) if str in schema else schema).items():
            if key not in value:
                raise ValueError(f"it lacks {path}/{key}")
            check_schema(value[key], part, f"{path}/{key}")
    else:
        check_schema(value, schema(value), path)
