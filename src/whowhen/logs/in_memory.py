"""Messages and runs in memory, as the JSON that saving them would give. No framework is imported."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from enum import Enum
from types import SimpleNamespace
from typing import Any

from whowhen.errors import InputError
from whowhen.runtime.files import MAX_DEPTH

PLACE = "the logs in memory"

# A result's messages come first: the rest of it may hold clients, and so keys.
_METHODS = (
    "to_input_list",
    "all_messages",
    "to_list",
    "tolist",
    "to_dict",
    "_asdict",
    "dict",
    "get_full_steps",
)
PAIR_ROLES = ("user", "human", "assistant", "ai", "system")  # of a message that is written as (role, text)


@dataclass(frozen=True)
class InMemory:
    value: Any

    def __str__(self) -> str:
        return PLACE

    def documents(self) -> list[tuple[Any, str]]:
        if not isinstance(value := as_json(self.value), dict | list):
            raise TypeError(f"source should be a path, messages or runs, not a {type(self.value).__name__}")
        if not value:
            raise InputError(f"{PLACE}: there are none. Pass a list of messages, a run or a list of runs.")
        return [(value, PLACE)]


def _dumped(model: Any) -> Any:
    """pydantic writes a list of messages as the type that it was declared with, which drops their calls."""
    dump = model.model_dump()
    for name in dump if isinstance(dump, dict) else ():
        own = getattr(model, str(name), None)
        if isinstance(own, list) and own and all(hasattr(type(item), "model_dump") for item in own):
            dump[name] = own
    return dump


def _agents_result(result: Any) -> dict[str, Any]:
    """The Agents SDK's result as a saved state, because `to_input_list()` names no agent."""
    made = [
        {"type": own.type, "agent": {"name": own.agent.name}, "raw_item": own.raw_item}
        for own in result.new_items
    ]
    return {"original_input": result.input, "generated_items": made}


def _opened(value: Any) -> Any:
    """One level of an object, as a dict or a list. None if it has no such form."""
    if isinstance(value, tuple) and len(value) == 2 and all(isinstance(item, str) for item in value):
        return (
            {"role": value[0], "content": value[1]} if value[0] in PAIR_ROLES else list(value)
        )  # LangChain's
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "iterrows"):  # a DataFrame's default is by columns
        return value.to_dict("records")
    if hasattr(type(value), "model_dump"):
        return _dumped(value)
    if hasattr(value, "new_items") and hasattr(value, "input"):
        return _agents_result(value)
    if hasattr(type(value), "get_interruptions"):  # the Agents SDK's RunState
        return value.to_json()
    for name in _METHODS:
        if callable(getattr(type(value), name, None)):
            return getattr(value, name)()
    if is_dataclass(value) and not isinstance(value, type):
        return {own.name: getattr(value, own.name, None) for own in fields(value) if own.name[0] != "_"}
    if isinstance(value, SimpleNamespace):
        return dict(vars(value))
    return list(value) if isinstance(value, Sequence | Set | Iterator | ValuesView) else None


def as_json(value: Any, depth: int = 0) -> Any:
    """A copy, so that reading never changes the caller's data."""
    if depth > MAX_DEPTH:
        raise InputError(
            f"{PLACE}: nested over {MAX_DEPTH} levels deep, or in a cycle. Pass only the messages."
        )
    if isinstance(value, Enum):
        return as_json(value.value, depth + 1)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return None if math.isnan(value) else value  # a table's empty cell
    if isinstance(value, dict):
        return {str(as_json(key, depth + 1)): as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item, depth + 1) for item in value]
    if isinstance(value, bytes | bytearray | memoryview):
        return "[bytes]"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}".removesuffix(": ")
    if (opened := _opened(value)) is None:
        return str(value)
    return as_json(opened, depth if isinstance(opened, dict | list) else depth + 1)
