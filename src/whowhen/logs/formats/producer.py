"""The entry of a format whose runs are more than a list of messages."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.messages import Conversation, require_few
from whowhen.logs.formats.values import Fields
from whowhen.logs.run_fields import Remarks, Run

Placed = tuple[Any, str]  # a JSON value, and where it is in its file


@dataclass(frozen=True)
class Objects:
    """One object holds whole runs. `fits` gets its loose fields."""

    fits: Callable[[Fields], bool]
    read: Callable[[Any, str, Remarks], list[Run]]


@dataclass(frozen=True)
class Events:
    """A run is a file of lines, or a list. It is in this format if most of its entries fit."""

    fits: Callable[[Fields], int]  # votes: a few entries mark some formats among ordinary messages
    read: Callable[[Sequence[Placed], str, Remarks], list[Run]]
    # Files for which this gives one path hold parts of one run, and are read as one list.
    home: Callable[[Path], Path | None] = lambda path: None
    # Where the other parts may be when only this file is named: folders, each with a pattern.
    nearby: Callable[[Path], Iterable[tuple[Path, str]]] = lambda path: ()


@dataclass(frozen=True)
class Text:
    """A file of text holds whole runs. `fits` gets its start, and `read` all of it."""

    fits: Callable[[str], bool]
    read: Callable[[str, str, Remarks], list[Run]]


Producer = Sequence[Objects | Events | Text]  # the shapes that one program writes


def run_of(messages: Iterable[Message], place: str, wrapper: Fields | None = None, **facts: Any) -> Run:
    """`facts` are fields of `Run`. The task defaults to the user's first request."""
    conversation = Conversation()
    for message in messages:
        conversation.add(message)
    require_few(len(conversation.steps), place)
    facts["task"] = facts.get("task") or conversation.first_request()
    return Run(wrapper or {}, tuple(conversation.steps), place, **facts)
