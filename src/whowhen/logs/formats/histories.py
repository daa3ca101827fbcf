"""The lists inside an object, and which of them is a run's history."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from whowhen.logs.formats.message_formats import format_of
from whowhen.logs.formats.values import Fields, decoded, items, loose, loose_key, pick, word
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import ANSWER_KEYS
from whowhen.logs.system_prompts import stated_prompts

# Where a state holds several lists, the earliest of these is the run.
HISTORY_KEYS = ("messagethread", "messages", "history", "steps", "chathistory", "conversation")
_RUN_KEYS = (*HISTORY_KEYS, "input", "prompt", "conversations", "contents")
REPLY_KEYS = ("modeloutput", "llmoutput", "llmresponse", "response", "output", "completion", "reply")
NOT_THE_RUN = {*map(loose_key, ANSWER_KEYS), "reference", "referenceoutputs", "label", "tools", "toolcalls"}
NOT_THE_RUN |= {"instructions", "systemprompt", "systemmessage", "systeminstruction"}


class Inner(NamedTuple):
    """A list, or an object, somewhere inside an object."""

    path: tuple[str, ...]
    key: str
    values: Any

    @property
    def name(self) -> str:
        return ".".join(self.path)

    def precedence(self) -> tuple[int, ...]:
        rank = _RUN_KEYS.index(self.key) if self.key in _RUN_KEYS else len(_RUN_KEYS)
        return rank > 0, rank == len(_RUN_KEYS), len(self.path), rank, -len(self.values)


def holds_run(fields: Fields) -> bool:
    return any(format_of(loose(item)) for key in _RUN_KEYS for item in items(fields.get(key)))


def broke_off(value: Any) -> bool:
    """Whether this is a run that has an error, and no messages yet."""
    fields = loose(value)
    histories = [fields[key] for key in (*HISTORY_KEYS, "conversations", "trajectory") if key in fields]
    return (
        bool(histories)
        and not any(histories)
        and bool(error_text(pick(fields, "error", "exception", "errormessage")))
    )


def is_message(value: Any) -> bool:
    fields = loose(value)
    return bool(format_of(fields)) and not holds_run(fields)


def inside(value: Fields, path: tuple[str, ...] = ()) -> Iterator[Inner]:
    """Outer ones first, and nothing from inside a list."""
    for name, item in value.items():
        if (key := loose_key(name)) in NOT_THE_RUN:
            continue
        # Tables and databases store a list as a string.
        if (
            key in (*HISTORY_KEYS, "conversations")
            and isinstance(item, str)
            and holds_run({key: (inner := decoded(item))})
        ):
            item = inner
        elif key in _RUN_KEYS and items(item) and all(isinstance(own, str) for own in item):
            each = [decoded(own) for own in item]
            item = each if all(format_of(loose(own)) for own in each) else item
        if item and isinstance(item, list | dict):
            yield Inner((*path, name[:40]), key, item)
        if isinstance(item, dict):
            yield from inside(item, (*path, name[:40]))


def lists_in(value: Fields) -> list[Inner]:
    return [found for found in inside(value) if isinstance(found.values, list)]


def with_roles(value: Fields) -> Fields:
    """A request to Gemini may leave out the user's role, or be a string."""
    key = "contents" if "contents" in value else "context"  # as in Gemini CLI's error reports
    contents = value.get(key)
    if key == "contents" and isinstance(contents, str) and _reply(loose(value)):
        contents = [{"parts": [contents]}]
    if not any("parts" in loose(own) for own in items(contents)):
        return value
    return value | {key: [_content(own) for own in items(contents)]}


def _content(value: Any) -> Fields:
    """Gemini's libraries take a string, a part or a list of parts for a message of the user."""
    fields = loose(value)
    if not fields.keys() & {"parts", "role"}:
        fields = {
            "parts": [{"text": own} if isinstance(own, str) else own for own in items(value) or [value]]
        }
    return fields | {"role": word(fields, "role") or "user"}


def _reply(fields: Fields) -> list[Any]:
    """What a recorded request got back."""
    logged = loose(fields.get("output")).get("outputbodyjson")  # by Bedrock's invocation logging
    whole = pick(fields, "response") or logged
    response = loose(whole) or fields
    choices = [
        pick(loose(own), "message", "content") for own in items(pick(response, "choices", "candidates"))[:1]
    ]
    single = loose(response.get("output")).get("message") or whole
    reply = choices or items(pick(response, "output", "completion")) or [single]
    return reply if any(map(is_message, reply)) else []


def _written_reply(fields: Fields, values: list[Any]) -> list[Any]:
    """A reply that was saved as bare text, beside messages that end by asking for one."""
    text, last = pick(fields, *REPLY_KEYS), loose(values[-1])
    role = word(last, "role", "type", "from").lower()
    asks = role == "tool" or (role in ("user", "human") and not word(last, "name"))
    if not (asks and isinstance(text, str) and text.strip()):
        return []
    return [{"role": "assistant", "name": word(fields, "agent", "agentname"), "content": text}]


def prompts_beside(wrapper: Fields, history: Inner) -> list[tuple[str, str]]:
    """Return the system prompts of a request that lies deeper in a run's object, or has a `config`."""
    holder = wrapper
    for name in history.path[:-1]:
        holder = next((item for key, item in holder.items() if key[:40] == name and loose(item)), {})
    around = (holder, loose(loose(holder).get("config")), loose(loose(wrapper).get("response")))
    stated = next(filter(None, (stated_prompts(own) for own in around if own is not wrapper)), {})
    return [pair for pairs in stated.values() for pair in pairs]


def with_reply(fields: Fields, values: list[Any]) -> tuple[list[Any], list[Any]]:
    """The whole history of a recorded request, and its reply alone."""
    reply = _reply(fields) or _written_reply(fields, values)
    if reply is values and isinstance(asked := fields.get("input"), str):
        return [{"role": "user", "content": asked}, *reply], reply
    if reply and reply is not values and reply != values[-len(reply) :]:
        return (reply if reply[: len(values)] == values else [*values, *reply]), reply
    return values, reply
