"""Message lists: one step a message."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from whowhen.data_prep.formats.message_formats import (
    CALL_KEYS,
    MESSAGE_FORMATS,
    RECEIVER_KEYS,
    SPEAKER_KEYS,
    TEXT_KEYS,
    Call,
    Message,
    Result,
    chat,
    format_of,
    plain,
    responses,
    role_of,
)
from whowhen.data_prep.formats.values import Fields, loose, word
from whowhen.data_prep.records import Remarks, text_of
from whowhen.errors import InputError
from whowhen.trajectory import Step

MAX_STEPS = 100_000

# By its result and not by its name: `transfer_to_human_agents` may be an ordinary tool.
_HAND_OFF = re.compile(
    r"""\{\s*["']assistant["']\s*:\s*["'](.+)["']\s*\}"""
    r"|(?:successfully )?transferred (?:back )?to ([\w -]+)",
    re.IGNORECASE,
)
_KNOWN_KEYS = {
    *(*SPEAKER_KEYS, *TEXT_KEYS, *CALL_KEYS, *RECEIVER_KEYS, "name", "role", "note", "source", "value"),
    *("toolcallid", "refusal", "reasoningcontent", "annotations", "type", "status", "model", "usage"),
    *("id", "index", "step", "time", "timestamp", "runid", "conversationid", "sessionid", "threadid"),
}


@dataclass
class _Made:
    call: Call
    agent: str
    answered: bool = False


class Conversation:
    """Turns messages into steps, keeping track of who called which tool and who was handed the work."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._spoken: list[Message] = []
        self._spellings: dict[str, str] = {}
        self._assistant = self._latest = ""
        self._by_id: dict[str, _Made] = {}
        self._waiting: dict[tuple[str, str], deque[_Made]] = defaultdict(deque)  # agent, tool; "" for any

    def _call_of(self, result: Result, agent: str = "") -> _Made | None:
        if result.id in self._by_id:
            return self._by_id[result.id]
        for key in ((agent, result.name), ("", result.name)):
            queue = self._waiting[key]
            while queue and queue[0].answered:
                queue.popleft()
            if queue and not (result.id and queue[0].call.id):
                return queue[0]
        return None

    def awaits(self, result: Result) -> bool:
        """Whether this answers a call that has no result yet."""
        made = self._call_of(result) if result.id or result.name else None
        return made is not None and not made.answered

    def _answer(self, message: Message) -> tuple[str, str]:
        """The agent and the note of a step that holds results."""
        agent, tools = "", dict[str, None]()
        for result in message.results:
            if made := self._call_of(result, message.name):
                made.answered, agent = True, agent or made.agent
            tool = made.call.name if made else result.name
            tools[tool] = None
            if tool.startswith("transfer_") and (to := _HAND_OFF.fullmatch(result.text[:300].strip())):
                self._assistant = (to[1] or to[2]).strip()
        agent = agent or (role_of(message) == "tool" and message.name) or self._latest or "assistant"
        return agent, f"tool {', '.join(filter(None, tools))}".strip()

    def add(self, message: Message) -> None:
        role = role_of(message)
        if message.results and role != "assistant":
            agent, note = self._answer(message)
        else:
            agent = message.name or (role == "assistant" and self._assistant) or message.role
            note = message.note
            if role != "system" and message.content.strip():
                self._spoken.append(message)
            if message.calls or role == "assistant":
                self._latest = agent
        agent = self._spellings.setdefault(agent.casefold(), agent)
        for call in message.calls:
            made = _Made(call, agent)
            if call.id:
                self._by_id[call.id] = made
            for key in ((agent, call.name), ("", call.name), ("", "")):
                self._waiting[key].append(made)
        self.steps.append(Step(agent, message.content, note, message.source))

    def first_request(self) -> str:
        asked = next((message for message in self._spoken if role_of(message) == "user"), None)
        if asked is None:
            return ""
        # In an AG2 agent's own history its opening message has the role `assistant`, and the reply `user`.
        if asked.name.lower() not in ("", "user", "human") and self._spoken[0].name:
            asked = self._spoken[0]
        return asked.content.strip()


def require_few(count: int, place: str) -> None:
    if count > MAX_STEPS:
        raise InputError(f"{place}: {count:,} steps in one run, over the limit of {MAX_STEPS:,}. Split it.")


def recognised(fields: Fields) -> Message | None:
    if known := format_of(fields):
        return known.read(fields)
    # The Responses API keeps gaining kinds of item.
    if word(fields, "type").lower() not in ("", "message") and not word(fields, *SPEAKER_KEYS, "role"):
        return None if "content" in fields else responses(fields)
    return None


def _message(value: Any, place: str, forced: str | None, remarks: Remarks) -> Message:
    if not isinstance(value, dict):
        raise InputError(
            f"{place}: found {text_of(value)[:40]!r}. Write each step as an object with `name` and `content`."
        )
    fields = loose(value)
    known, message = format_of(fields), recognised(fields)
    if message and forced:
        known = MESSAGE_FORMATS[forced]
        message = known.read(fields)
    if not message and word(fields, *SPEAKER_KEYS, "name", "role", "source"):
        raise InputError(f"{place}: no `content`. Put the step's text under that key.")
    if not message or not (message.name or message.role):
        cure = f"Leave out --format {forced}." if message and forced else "Give it a `name` or a `role`."
        raise InputError(f"{place}: no speaker. {cure}")
    if known and known.read in (chat, plain):
        read = _KNOWN_KEYS if known.read is chat else _KNOWN_KEYS - set(CALL_KEYS)
        remarks.unread_keys |= {key for key, item in value.items() if item and loose({key: 0}).keys() - read}
    return message


def read_messages(
    values: Sequence[Any], place: str, forced: str | None, remarks: Remarks, lines: Sequence[str] = ()
) -> Conversation:
    """`lines` gives each message's place, where it has one of its own in the file."""
    require_few(len(values), place)
    conversation, seen, misnumbered = Conversation(), set(), False
    for index, value in enumerate(values):
        message = _message(value, f"{lines[index] if lines else place}, step {index}", forced, remarks)
        if message.id and (message.id, message.content) in seen:
            continue
        seen.add((message.id, message.content))
        fields = loose(value)
        converted = {"agent", "note", "source"} <= fields.keys()
        message.source = (word(fields, "source") or None) if converted else str(index)
        misnumbered |= word(fields, "step") not in ("", str(index), f"{index}.0")
        conversation.add(message)
    if repeats := len(values) - len(conversation.steps):
        remarks.notes.append(f"{place}: left out {repeats} messages that repeat an earlier one and its id.")
    if misnumbered:
        remarks.notes.append(
            f"{place}: `step` in its messages is not read. Labels and answers count messages from 0."
        )
    return conversation
