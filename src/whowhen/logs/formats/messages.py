"""Lists of messages."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.conversation import Conversation, require_few
from whowhen.logs.formats.message_formats import (
    CALL_KEYS,
    MESSAGE_FORMATS,
    RECEIVER_KEYS,
    RESULT_KEYS,
    SPEAKER_KEYS,
    TEXT_KEYS,
    Message,
    Result,
    chat,
    format_of,
    plain,
    pydantic_ai,
    responses,
)
from whowhen.logs.formats.refusals import CONVERT, appearance, printed, tool_keys
from whowhen.logs.formats.strays import strays_among
from whowhen.logs.formats.values import Fields, loose, loose_key, spread, word
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_fields import Remarks, text_of
from whowhen.masking.messages import masked_start
from whowhen.records import KINDS

__all__ = ["Conversation", "read_messages", "recognised", "require_few"]

_KNOWN_KEYS = {
    *SPEAKER_KEYS,
    *TEXT_KEYS,
    *CALL_KEYS,
    *RECEIVER_KEYS,
    "name",
    "role",
    "note",
    "source",
    "trace",
    "value",
    "toolcallid",
    "refusal",
    "reasoningcontent",
    "annotations",
    "type",
    "status",
    "model",
    "usage",
    "id",
    "index",
    "step",
    "time",
    "timestamp",
    "runid",
    "conversationid",
    "sessionid",
    "threadid",
    "additionalkwargs",
    "createdat",
    "provideroptions",
    "providermetadata",
    "trackingid",
    "revisionid",
    "toolname",
    "iserror",
}
_READ_CALLS = ("tool_calls", "tool_call_id")


def recognised(fields: Fields) -> Message | None:
    if known := format_of(fields):
        return known.read(fields)
    # The Responses API keeps gaining kinds of item.
    if word(fields, "type").lower() not in ("", "message") and not word(fields, *SPEAKER_KEYS, "role"):
        return None if "content" in fields else responses(fields)
    return None


def _take_own_keys(message: Message, fields: Fields) -> set[str]:
    """Those of `kind`, `tool` and `failed` that mean what they do in `show --json`."""
    taken = set()
    if (kind := word(fields, "kind").lower()) in KINDS:
        message.kind = kind
        taken.add("kind")
    if isinstance(fields.get("tool"), str) and message.kind in ("", "tool"):
        message.tool = word(fields, "tool")
        taken.add("tool")
    if (failed := verdict(fields.get("failed"))) is not None:
        message.failed = failed
        taken.add("failed")
    return taken


def _refusal(value: Any, place: str, beside: Sequence[Any]) -> InputError:
    """Make the error for an unreadable message. It advises no renaming that would lose tool calls."""
    if not isinstance(value, dict):
        cure = "Write each step as an object with `name` and `content`."
        known = printed(value)
        return InputError(
            f"{place}: these are {known}"
            if known
            else f"{place}: found {masked_start(text_of(value))!r}. {cure}"
        )
    named = word(loose(value), *SPEAKER_KEYS, "name", "role", "source")
    cause = "no `content`" if named else "no speaker"
    unread = [
        own for own in (value, *spread(beside, 200)) if isinstance(own, dict) and not format_of(loose(own))
    ]
    if keys := tool_keys([{key: own[key] for key in own if key not in _READ_CALLS} for own in unread]):
        return InputError(
            f"{place}: {cause}, and {keys[0][:40]!r} holds tool use in an unknown format. {CONVERT}"
        )
    if not named and not loose(value).keys() & {*TEXT_KEYS, "toolcalls"}:
        return InputError(f"{place}: no speaker and no `content`. This looks like {appearance([value])}")
    cure = "Put the step's text under that key." if named else "Give it a `name` or a `role`."
    return InputError(f"{place}: {cause}. {cure}")


def _message(value: Any, beside: Sequence[Any], place: str, forced: str | None, remarks: Remarks) -> Message:
    fields = loose(value)
    known = format_of(fields)
    message = known.read(fields) if known else recognised(fields)
    if not message:
        raise _refusal(value, place, beside)
    # A format reads the messages of its runs that are plain chat, too.
    if forced and not (known and known.read is chat and forced in ("sharegpt", "pydantic-ai")):
        known = MESSAGE_FORMATS[forced]
        message = known.read(fields)
    if not (message.name or message.role):
        raise (
            InputError(f"{place}: no speaker. Leave out --format {forced}.")
            if forced
            else _refusal(value, place, beside)
        )
    taken = _take_own_keys(message, fields)
    if known and known.read in (chat, plain):
        read = taken | (_KNOWN_KEYS if known.read is chat else _KNOWN_KEYS - set(CALL_KEYS))
        read |= set(RESULT_KEYS if message.kept else ())
        remarks.unread_keys |= {key for key, item in value.items() if item and loose_key(key) not in read}
    return message


def _only_in_calls(message: Message, values: Sequence[Any], index: int) -> list[Result]:
    """The results inside its calls that the next messages don't repeat."""
    if not message.kept:
        return []
    later = (recognised(loose(values[at])) or Message() for at in range(index + 1, len(values)))
    ids = {result.id for own in takewhile(lambda own: own.results, later) for result in own.results}
    return [own for own in message.kept if not ids or (own.id and not ids & {own.id, ""})]


def read_messages(
    values: Sequence[Any], place: str, forced: str | None, remarks: Remarks, lines: Sequence[str] = ()
) -> Conversation:
    """`lines` gives each message's place, where it has one of its own in the file."""
    require_few(len(values), place)
    strays = strays_among(values, place, remarks, lines)
    conversation, seen, repeats, misnumbered = Conversation(), set(), 0, False
    numbers: list[int] = []  # of each step's message
    for index, value in enumerate(values):
        if index in strays:
            continue
        message = _message(
            value, values, f"{lines[index] if lines else place}, step {index}", forced, remarks
        )
        if message.id and (message.id, message.content) in seen:
            repeats += 1
            continue
        seen.add((message.id, message.content))
        fields = loose(value)
        converted = {"agent", "note", "source"} <= fields.keys()
        message.source = (word(fields, "source") or None) if converted else str(index)
        if message.kind == "user" and not converted:
            message.role = message.role or "user"
        misnumbered |= word(fields, "step") not in ("", str(index), f"{index}.0")
        before = len(conversation.steps)
        conversation.add(message)
        for result in _only_in_calls(message, values, index):
            conversation.add(Message("tool", message.name, results=[result], source=message.source))
        numbers += [index - repeats] * (len(conversation.steps) - before)
        if converted and message.kind and "tool" in fields:
            conversation.steps[-1] = replace(conversation.steps[-1], tool=message.tool or None)
        if converted and (trace := word(fields, "trace")):
            conversation.steps[-1] = replace(conversation.steps[-1], trace=trace)
    require_few(len(conversation.steps), place)
    moved = next((step for step, number in enumerate(numbers) if step != number), None)
    # A list that can't be read as one step a message has only ever had one numbering.
    if moved is not None and all(recognised(own) and not pydantic_ai.fits(own) for own in map(loose, values)):
        conversation.moved = moved
    if repeats:
        remarks.notes.append(f"{place}: left out {repeats} messages that repeat an earlier one and its id.")
    if misnumbered:
        remarks.notes.append(
            f"{place}: `step` in its messages is not read. Labels and answers count messages from 0."
        )
    return conversation
