"""Rows that hold one model call, with its prompt and its reply."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.histories import REPLY_KEYS
from whowhen.logs.formats.homemade.rows import (
    ACTIONS,
    AGENTS,
    ERRORS,
    Prompts,
    counter,
    reader,
    result_in,
)
from whowhen.logs.formats.message_formats import Call, Message, chat, format_of, role_of
from whowhen.logs.formats.message_formats.parts import call_in
from whowhen.logs.formats.producer import Events
from whowhen.logs.formats.values import Fields, items, loose, loose_key, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import text_of
from whowhen.records import conventional_kind

_PROMPTS = ("modelinput", "llminput", "input", "prompt", "messages", "request")
_GRADES = {
    "reward",
    "score",
    "correct",
    "iscorrect",
    "resolved",
    "passed",
    "succeeded",
    "mistakestep",
    "label",
}
_OF_A_CALL = (*_PROMPTS, *REPLY_KEYS, *ERRORS, "name", "toolcalls", "status")


def _is_call(row: Fields) -> bool:
    if row.keys().isdisjoint(_PROMPTS) or row.keys() & {"content", "text", "spanid", *ACTIONS, "thought"}:
        return False
    return bool(word(row, *AGENTS, "name"))


def fits_call(fields: Fields) -> bool:
    """A row is a whole run if it has no number, is graded, or has messages that end with a reply."""
    if not _is_call(fields) or math.isnan(counter(fields)) or fields.keys() & _GRADES:
        return False
    history = _messages_in(items(fields.get("messages"))[-1:])
    is_answered = any(role_of(own) == "assistant" for own in history)
    return isinstance(pick(fields, *REPLY_KEYS), str | list | dict) and not is_answered


def _messages_in(value: Any) -> list[Message]:
    """Return the messages of a prompt or a reply, or none if it is text or data."""
    fields = loose(value)
    choices = [loose(own).get("message") for own in items(fields.get("choices"))[:1]]
    listed = items(value) or choices or items(fields.get("messages")) or [fields.get("lastmessage", value)]
    found = [(format_of(own), own) for own in map(loose, listed) if own.keys() & {"role", "type", "lc"}]
    read = [known.read(own) for known, own in found if known]
    return [turn for message in read for turn in message.split()] if len(read) == len(listed) else []


def _asked(prompt: Any, agent: str, is_first: bool, is_alone: bool, prompts: Prompts) -> list[Message]:
    """Return what is new in a prompt. As in a trace, a program's request to a later agent is no step."""
    messages = _messages_in(prompt) or [Message("user", texts=[text_of(prompt or None)])]
    prompts += [(agent, own.content) for own in messages if role_of(own) == "system"]
    messages = [own for own in messages if role_of(own) != "system" and own.content]
    replies = [at for at, own in enumerate(messages) if role_of(own) == "assistant"]
    if is_first:
        return messages
    if replies:
        return messages[replies[-1] + 1 :]
    return messages if is_alone else []


def _is_tool_row(row: Fields) -> bool:
    speaker = word(row, *AGENTS, "name")
    return loose_key(speaker) in ("tools", "toolnode") or conventional_kind(speaker) == "tool"


def _call_messages(rows: Sequence[Fields], prompts: Prompts) -> Iterator[list[Message]]:
    is_alone = len({word(row, *AGENTS, "name") for row in rows}) == 1
    latest = Message()
    for number, row in enumerate(rows):
        if not _is_call(row) and (known := format_of(row)):
            yield known.read(row).split()
            continue
        agent, prompt, reply = word(row, *AGENTS, "name"), pick(row, *_PROMPTS), pick(row, *REPLY_KEYS)
        if _is_tool_row(row):
            if latest.calls and not any(call.arguments for call in latest.calls) and "{" in text_of(prompt):
                latest.texts.append(text_of(prompt))  # only the tool's row has the arguments
            names = dict.fromkeys(call.name for call in map(call_in, items(row.get("toolcalls"))))
            call = Call("", ", ".join(names or dict.fromkeys(own.name for own in latest.calls)), "")
            yield _messages_in(reply) or [Message("tool", results=[result_in(row, call, reply)])]
            continue
        asked = _asked(prompt, agent, number == 0, is_alone, prompts)
        if number and _is_tool_row(rows[number - 1]):
            asked = [own for own in asked if not own.results]
        text, calls = text_of(reply) or error_text(pick(row, *ERRORS)), row.get("toolcalls")
        if not any(map(_is_tool_row, rows[number + 1 : number + 2])):
            calls = [own for own in items(calls) if not str(own).isidentifier()]  # the tools used so far
        said = _messages_in(reply) or [chat({"role": "assistant", "content": text, "toolcalls": calls})]
        said = [replace(own, name=own.name or agent) if role_of(own) == "assistant" else own for own in said]
        latest = said[-1]
        yield asked + said


SHAPES = (Events(fits_call, reader(_is_call, _call_messages, _OF_A_CALL)),)
