"""The kinds of turn that all coding agents have, and the run that they make."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from whowhen.errors import listed
from whowhen.logs.formats.coding.prompts import templated
from whowhen.logs.formats.message_formats import Call, Message, Result, chat
from whowhen.logs.formats.producer import Placed, run_of
from whowhen.logs.formats.values import Fields, loose, loose_key, word
from whowhen.logs.run_fields import Remarks, Run

REWOUND = "after a rewind"
INTERRUPTED = "Interrupted by the user."
OPENING_VOTES = 1000  # for an entry with which only this program begins a file
_ENDINGS = ("error", "interruption")
_GREETING = re.compile(
    r"(hi|hey|hello|hallo|hola|yo|good (morning|evening)|你好)(,? (there|claude|codex|gemini))?\W*",
    re.IGNORECASE,
)


def text_in(content: Any) -> str:
    """A string, or a list of parts."""
    return chat({"role": "user", "content": content}).content


def said(*texts: str, calls: Iterable[Call] = (), note: str = "") -> Message:
    # The kind is stated, because a sub-agent may well be called `developer`.
    return Message("assistant", note=note, texts=list(texts), calls=list(calls), kind="agent")


def asked(text: str, note: str = "") -> Message:
    return Message("user", note=note, texts=[text])


def notice(text: str, note: str = "") -> Message:
    return Message("system", note=note, texts=[text])


def answered(call_id: str, tool: str, text: str, failed: bool = False) -> Message:
    return Message("tool", results=[Result.of(call_id, tool, text, failed)])


def is_bad_exit(code: Any) -> bool:
    if isinstance(code, float):  # as a table of runs stores it
        return abs(code) > 0
    return word({"code": code}, "code") not in ("", "0")


def position(place: str) -> str:
    """Such as `line 7`."""
    return place.rpartition(", ")[2]


def marked(messages: Iterable[Message], source: str, agent: str = "") -> list[Message]:
    """Those that hold something, each with its source, and under the agent's name if they are its own."""
    kept = [message for message in messages if message.results or message.content.strip()]
    for message in kept:
        message.source = message.source or source
        if message.role in ("assistant", "tool"):
            message.name = message.name or agent
    return kept


def fitting(
    entries: Sequence[Placed], fits: Callable[[Fields], bool], place: str, remarks: Remarks
) -> Iterator[tuple[Fields, str]]:
    """Each entry's fields and position. Those of another format are named in a warning."""
    strays = []
    for value, own_place in entries:
        if fits(fields := loose(value)):
            yield fields, position(own_place)
        else:
            strays.append(position(own_place))
    if strays:
        remarks.notes.append(f"{place}: passed over entries of an unknown kind: {listed(strays)}.")


def _ending(messages: Sequence[Message]) -> str:
    last = next((own for own in reversed(messages) if own.role != "system" or own.note in _ENDINGS), None)
    return last.content if last and last.note in _ENDINGS else ""


def coding_run(
    messages: Sequence[Message], place: str, wrapper: Fields | None = None, **facts: Any
) -> list[Run]:
    """No run if nothing was said. An error or an interruption ended the run if no turn follows it."""
    if not messages:
        return []
    requests = [own.content.strip() for own in messages if own.role == "user" and own.note in ("", REWOUND)]
    request = min(requests, key=lambda text: bool(_GREETING.fullmatch(text)), default="")
    task = templated(request or messages[0].content) or request
    facts["error"] = facts.get("error") or _ending(messages)
    return [replace(run_of(messages, place, wrapper, **facts), task=task)]


def own_keys(value: Fields, *unwanted: str) -> Fields:
    """The keys of a run, such as a label, without the data set's row, which can hold the solution."""
    wrapper = {
        key: item
        for key, item in value.items()
        if (not isinstance(item, dict | list) or key.lower() == "label") and loose_key(key) not in unwanted
    }
    instance = word(loose(value), "instanceid")
    return {"task_id": instance} | wrapper if instance else wrapper
