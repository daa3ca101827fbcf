"""Looking into JSON of any shape. A value of the wrong type reads as a missing one."""

import json
from typing import Any

from whowhen.data_prep.records import text_of
from whowhen.files import too_deep

Fields = dict[str, Any]


def loose(value: Any) -> Fields:
    """An object's fields, with `tool_calls`, `toolCalls` and `Tool_Calls` all under `toolcalls`."""
    if not isinstance(value, dict):
        return {}
    return {key.strip().lower().replace("_", ""): item for key, item in value.items()}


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
        inner = json.loads(value)
    except (RecursionError, ValueError):
        return value
    return value if too_deep(inner) else inner
