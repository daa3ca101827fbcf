"""AG2's events: an agent's history from version 1 on, and the events of a run before that."""

from collections.abc import Iterator, Sequence
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.message_formats import Call, Message, Result, chat
from whowhen.logs.formats.producer import Events, Placed, run_of
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import Remarks, Run, text_of

_PACKAGES = ("ag2.", "autogen.beta.")
_CHAT_EVENTS = ("text", "tool_call", "tool_response", "function_call", "function_response")
_ROLES = {
    "ModelRequest": "user",
    "HumanMessage": "user",
    "HumanInputRequest": "assistant",
    "ModelReasoning": "assistant",
}


def _is_event(fields: Fields) -> bool:
    return word(fields, "event", "type").startswith(_PACKAGES)


def _opened(value: Any) -> tuple[str, Fields]:
    """An event's class and fields. A log file has them under `type` and `data`."""
    fields = loose(value)
    inner = fields if "event" in fields else loose(fields.get("data"))
    return word(fields, "event", "type").rpartition(".")[2], inner


def _text(value: Any) -> str:
    kind, fields = _opened(value)
    if isinstance(fields.get("parts"), list):
        return "\n".join(map(_text, fields["parts"]))
    if kind.endswith("Input") and kind not in ("TextInput", "DataInput"):
        return "[file]"
    return text_of(pick(fields, "content", "data") if fields else value)


def _messages(value: Any, seen: set[tuple[str, str]]) -> Iterator[Message]:
    """Each call and result is an event by itself, and again inside others."""

    def is_new(what: str, own: str) -> bool:
        new = not own or (what, own) not in seen
        seen.add((what, own))
        return new

    def calls(values: list[Any]) -> list[Call]:
        found = (
            Call(word(own, "id"), word(own, "name"), text_of(own.get("arguments")))
            for own in map(loose, values)
        )
        return [call for call in found if is_new("call", call.id)]

    kind, fields = _opened(value)
    if kind in _ROLES:
        yield Message(_ROLES[kind], note="thought" if kind == "ModelReasoning" else "", texts=[_text(value)])
    elif kind == "ModelResponse":
        made = calls(items(loose(fields.get("toolcalls")).get("calls")))
        yield Message("assistant", texts=[_text(fields.get("message"))], calls=made)
    elif kind.endswith("ToolCallEvent") and (made := calls([fields])):
        yield Message("assistant", calls=made)
    elif kind == "ToolResultsEvent":
        for result in items(fields.get("results")):
            yield from _messages(result, seen)
    elif "Tool" in kind and "result" in fields and is_new("result", call_id := word(fields, "parentid")):
        error = loose(fields.get("error"))
        text = error_text(error | {"type": error.get("exception")}) if error else _text(fields["result"])
        yield Message("tool", results=[Result.of(call_id, word(fields, "name"), text, bool(error))])


def _run(found: list[tuple[int, Message]], place: str, **facts: Any) -> list[Run]:
    if not found:
        raise InputError(f"{place}: AG2's events, but no message is among them. Save the whole history.")
    for index, message in found:
        message.source = str(index)
    return [run_of((message for _, message in found), place, **facts)]


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    seen: set[tuple[str, str]] = set()
    found = [(index, own) for index, (value, _) in enumerate(entries) for own in _messages(value, seen)]
    return _run(found, place, started=_opened(entries[0][0])[1].get("createdat"))


def _is_chat_event(fields: Fields) -> bool:
    return bool(word(fields, "type")) and "uuid" in loose(fields.get("content"))


def _read_chat(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    found, error = [], ""
    for index, (value, _) in enumerate(entries):
        kind, fields = word(loose(value), "type"), loose(loose(value).get("content"))
        if kind in _CHAT_EVENTS:
            role = "function" if kind == "function_response" else "assistant"
            found.append((index, chat(fields | {"role": role})))
        elif kind == "error":
            error = error_text(fields.get("error"))
    return _run(found, place, error=error, task=found[0][1].content if found else "")


SHAPES = [Events(_is_event, _read), Events(_is_chat_event, _read_chat)]
