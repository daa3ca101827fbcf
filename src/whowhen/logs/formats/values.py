"""Looking into JSON of any shape. A value of the wrong type reads as a missing one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from whowhen.logs.outcomes import verdict
from whowhen.logs.run_fields import text_of
from whowhen.runtime.files import DECODER, too_deep

Fields = dict[str, Any]


@lru_cache(4096)
def loose_key(key: str) -> str:
    return key.strip().lower().replace("_", "")


def loose(value: Any) -> Fields:
    """An object's fields, with `tool_calls`, `toolCalls` and `Tool_Calls` all under `toolcalls`."""
    if not isinstance(value, dict):
        return {}
    return {loose_key(key): item for key, item in value.items()}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def pick(fields: Fields, *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def word(fields: Fields, *keys: str) -> str:
    """The first of these keys that holds a name or an id."""
    names = (text_of(fields[key]).strip() for key in keys if isinstance(fields.get(key), str | int))
    return next(filter(None, names), "")


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON, or else the value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", '"')):
        return value
    try:
        inner = DECODER.decode(value)
    except (RecursionError, ValueError):
        return value
    return value if too_deep(inner) else inner


def spread(values: Sequence[Any], most: int) -> Sequence[Any]:
    """Pick a limited number of values, evenly spaced."""
    return values if len(values) <= most else [values[index * len(values) // most] for index in range(most)]


def leaves(value: Any, most: int = 200, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The scalars, each with the keys above it. Of a list, at most `most` items count."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, most, (*path, key))
    elif isinstance(value, list):
        for item in spread(value, most):
            yield from leaves(item, most, path)
    else:
        yield path, value


def is_true(value: Any) -> bool:
    """A flag, also as a table's cell holds it."""
    return verdict(value) is True
