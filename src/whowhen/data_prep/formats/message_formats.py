"""One message, as each framework writes it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from whowhen.data_prep.formats.values import Fields, items, loose, pick, word
from whowhen.data_prep.records import text_of


class Call(NamedTuple):
    id: str
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


class Result(NamedTuple):
    id: str  # of its call
    name: str  # of the tool
    text: str


@dataclass
class Message:
    role: str = ""
    name: str = ""
    note: str = ""
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    id: str = ""  # only where the format gives each message its own
    source: str | None = None

    @property
    def content(self) -> str:
        lines = [*(result.text for result in self.results), *self.texts, *map(str, self.calls)]
        return "\n".join(filter(None, lines))


SPEAKER_KEYS = ("agent", "agentname", "sender", "speaker", "author", "from")
TEXT_KEYS = ("content", "text", "message", "parts")
CALL_KEYS = ("toolcalls", "functioncall", "toolresponses")
RECEIVER_KEYS = ("receiver", "recipient", "to")

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_ROLE_WITH_NOTE = re.compile(r"([^(]*[^(\s])\s*\((.*)\)")
_TEXT_PART = re.compile(r"(\w+_)?text|thinking|reasoning|refusal")
_CALL_PART = re.compile(r"(\w+_)?tool_(use|call)|function(_call)?")
_RESULT_PART = re.compile(r"(\w+_)?tool_(result|call_response)")
_MEDIA_PART = re.compile(r"(\w+_)?(image|image_url|audio|video|file|document|blob|uri)|redacted_thinking")
_LANGCHAIN_TYPE = re.compile(r"(human|ai|system|tool|function|chat)(message(chunk)?)?")


def role_of(message: Message) -> str:
    """user, assistant, system or tool, where the message has such a role."""
    role = message.role.lower()
    return _ROLES.get(role, role)


def _kind(fields: Fields) -> str:
    return word(fields, "type").lower()


def _call(value: Any) -> Call:
    outer = loose(value)
    inner = loose(pick(outer, "function", "custom")) or outer
    arguments = text_of(pick(inner, "arguments", "args", "input", "action") if outer else value)
    return Call(word(outer, "callid", "id"), word(inner, "name", "type") or "tool", arguments)


def _result(fields: Fields, *id_keys: str) -> Result:
    said = Message()
    _add_content(said, pick(fields, "content", "output", "response", "result", "text"))
    failed = fields.get("iserror") is True or word(fields, "status") == "error"
    call_id = word(fields, "toolcallid", "tooluseid", "callid", *id_keys)
    return Result(call_id, word(fields, "name", "toolname"), "[error] " * failed + said.content)


def _is_part(value: Any) -> bool:
    part = loose(value)
    kinds = (_TEXT_PART, _CALL_PART, _RESULT_PART, _MEDIA_PART)
    return part.keys() == {"text"} or any(kind.fullmatch(_kind(part)) for kind in kinds)


def _add_content(message: Message, content: Any) -> None:
    """A string, or any vendor's list of parts. Other values are data, and stay JSON."""
    if content == [] and message.role:
        return
    parts = [content] if _kind(loose(content)) == "text" else items(content)
    if not any(map(_is_part, parts)):
        message.texts.append(text_of(content))
        return
    for value in parts:
        part = loose(value)
        kind = _kind(part)
        if _CALL_PART.fullmatch(kind):
            message.calls.append(_call(value))
        elif _RESULT_PART.fullmatch(kind):
            message.results.append(_result(part, "id"))
        elif _MEDIA_PART.fullmatch(kind):
            message.texts.append(f"[{kind}]")
        elif _is_part(value):
            message.texts.append(text_of(pick(part, "text", "content", "thinking", "reasoning", "refusal")))
        else:
            message.texts.append(text_of(value))


def plain(fields: Fields) -> Message:
    """A speaker and a text, with nothing looked for inside the text."""
    role, name = word(fields, "role"), word(fields, *SPEAKER_KEYS, "name")
    note = word(fields, "note") or (f"-> {to}" if (to := word(fields, *RECEIVER_KEYS)) else "")
    if not name and (match := _ROLE_WITH_NOTE.fullmatch(role)):
        role, note = match.groups()
    if not role and name.lower() in ("user", "human") and "note" not in fields:
        role = "user"
    return Message(role, name, note, [text_of(pick(fields, *TEXT_KEYS, "value"))])


def chat(fields: Fields) -> Message:
    """OpenAI's, Anthropic's and AG2's messages differ only in keys that the others leave unused."""
    message = plain(fields)
    message.texts = [text_of(fields.get("reasoningcontent"))]
    if responses := items(fields.get("toolresponses")):
        # AG2 repeats their text in `content`, and `name` is whoever ran the tools.
        return Message("tool", results=[_result(loose(response)) for response in responses])
    if role_of(message) == "tool":
        said = Message()
        _add_content(said, content := pick(fields, *TEXT_KEYS))
        results = said.results or [_result(fields | {"content": content})]
        return Message("tool", word(fields, *SPEAKER_KEYS), results=results)
    _add_content(message, pick(fields, *TEXT_KEYS, "value"))
    message.texts.append(text_of(fields.get("refusal")))
    calls = [*items(fields.get("toolcalls")), *items(fields.get("invalidtoolcalls"))]
    if fields.get("functioncall"):
        calls.append(fields["functioncall"])
    # LangChain lists a call both here and among the parts.
    message.calls = [_call(call) for call in calls] or message.calls
    return message


def responses(fields: Fields) -> Message:
    kind = _kind(fields)
    if kind in ("", "message"):
        return chat(fields)
    if kind.endswith(("_call_output", "_call_result")):
        if _kind(loose(fields.get("output"))) == "computer_screenshot":
            fields = fields | {"output": "[image]"}
        return Message("tool", results=[_result(fields)])
    if kind.endswith("_call"):
        # A hosted tool's outcome is in the call's own item.
        outcome = [text_of(fields.get(key)) for key in ("output", "error")]
        return Message("assistant", texts=outcome, calls=[_call(fields)])
    message = Message("assistant", note="thought" if kind == "reasoning" else "")
    _add_content(message, fields.get("summary") or fields.get("content"))
    if not message.content:
        message.texts = [f"[{kind}]"]
    return message


def agentchat(fields: Fields) -> Message:
    kind, source, content = word(fields, "type"), word(fields, "source"), fields.get("content")
    is_user = source.lower() == "user"
    message = Message("user" if is_user else source and "assistant", source, id=word(fields, "id"))
    parts = [loose(part) for part in items(content)]
    if parts and all("callid" in part for part in parts):
        message.role, message.results = "tool", [_result(part) for part in parts]
    elif parts and all("arguments" in part for part in parts):
        message.calls = [_call(part) for part in parts]
    elif kind == "MultiModalMessage":
        message.texts = [text_of(part) if isinstance(part, str) else "[image]" for part in items(content)]
    else:
        _add_content(message, content)
    notes = {"ToolCallSummaryMessage": "summary of tools", "ThoughtEvent": "thought"}
    message.note = f"-> {target}" if (target := word(fields, "target")) else notes.get(kind, "")
    return message


def _langchain_role(fields: Fields) -> str:
    path = items(fields.get("id")) if "lc" in fields else []
    match = _LANGCHAIN_TYPE.fullmatch(text_of(path[-1]).lower() if path else _kind(fields))
    return _ROLES.get(match[1], match[1]) if match else ""


def langchain(fields: Fields) -> Message:
    inner = loose(pick(fields, "kwargs", "data")) or fields
    extra = loose(inner.get("additionalkwargs"))
    if not inner.get("toolcalls") and not inner.get("invalidtoolcalls"):
        inner = inner | {key: extra.get(key) for key in ("toolcalls", "functioncall")}
    message = chat(inner | {"role": word(inner, "role") or _langchain_role(fields)})
    message.id = word(inner, "id")
    return message


def _has_text(fields: Fields) -> bool:
    return any(key in fields for key in (*TEXT_KEYS, *CALL_KEYS)) or {"from", "value"} <= fields.keys()


def _is_chat(fields: Fields) -> bool:
    return _has_text(fields) and bool(word(fields, *SPEAKER_KEYS, "name", "role"))


def _is_langchain(fields: Fields) -> bool:
    return bool(_langchain_role(fields)) and "content" in (loose(pick(fields, "kwargs", "data")) or fields)


def _is_agentchat(fields: Fields) -> bool:
    return "content" in fields and bool(word(fields, "source")) and not word(fields, *SPEAKER_KEYS, "role")


def _is_responses(fields: Fields) -> bool:
    kind = _kind(fields)
    named = word(fields, *SPEAKER_KEYS, "role")
    return not named and (kind == "reasoning" or kind.endswith(("_call", "_call_output", "_call_result")))


class MessageFormat(NamedTuple):
    fits: Callable[[Fields], bool]
    read: Callable[[Fields], Message]


# Each message is read by the first format that fits it.
MESSAGE_FORMATS = {
    "agentchat": MessageFormat(_is_agentchat, agentchat),
    "langchain": MessageFormat(_is_langchain, langchain),
    "responses": MessageFormat(_is_responses, responses),
    "openai": MessageFormat(_is_chat, chat),
    "anthropic": MessageFormat(_is_chat, chat),
    "ag2": MessageFormat(_is_chat, chat),
    "plain": MessageFormat(_is_chat, plain),
    "who-and-when": MessageFormat(_is_chat, plain),
}


def format_of(fields: Fields) -> MessageFormat | None:
    return next((known for known in MESSAGE_FORMATS.values() if known.fits(fields)), None)
