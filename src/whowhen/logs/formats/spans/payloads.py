"""What went into or came out of one model call or tool, as messages."""

import re
from collections import deque
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.message_formats import Call, Message, Result, chat, format_of, role_of
from whowhen.logs.formats.messages import recognised
from whowhen.logs.formats.spans.printed import flat_messages, repr_message
from whowhen.logs.formats.values import Fields, decoded, is_true, items, loose, pick, word
from whowhen.logs.in_memory import PAIR_ROLES
from whowhen.logs.run_fields import text_of

_AROUND_MESSAGES = (
    "messages",
    "contents",
    "newmessage",
    "message",
    "output",
    "input",
    "update",
    "kwargs",
    "request",
    "inputs",
)
_OF_A_DEFINITION = {"function", "parameters", "inputschema", "functiondeclarations", "name"}
_ROLES = {"tool-call": "assistant", "tool-response": "tool"}  # smolagents' own
_OPENS_MESSAGES = re.compile(r'\[?\{\s*"(role|messages|contents|choices|generations|parts)"\s*:')


def is_cut(payload: Any) -> bool:
    """Whether it is the start of messages as JSON, without their end."""
    return isinstance(payload, str) and bool(_OPENS_MESSAGES.match(payload)) and decoded(payload) is payload


def _fields(value: Any) -> Fields:
    """A message's fields, out of the shapes that only traces give it."""
    if isinstance(value, str):
        return repr_message(value)
    if isinstance(value, list) and len(value) == 2 and value[0] in PAIR_ROLES:
        return {"role": value[0], "content": value[1]}
    fields = loose(value)
    if "parts" in (content := loose(fields.get("content"))):
        return {"role": "model"} | content
    role = word(fields, "role").lower()
    if role and "content" not in fields and (blocks := items(fields.get("blocks"))):  # LlamaIndex's
        fields["content"] = [{"type": own.get("blocktype")} | own for own in map(loose, blocks)]
    if role == "tool":
        # Koog writes calls as the JSON text of a tool's message.
        calls = items(decoded(fields.get("content")))
        if calls and all("arguments" in loose(loose(call).get("function")) for call in calls):
            return {"role": "assistant", "toolcalls": calls}
    if isinstance(fields.get("toolcalls"), str):
        fields["toolcalls"] = decoded(fields["toolcalls"])
    if role == "tool-response":
        fields["iserror"] = "Error:" in text_of(fields.get("content"))[:80].partition("Observation:")[0]
    return fields | {"role": _ROLES[role]} if role in _ROLES else fields


def _is_message(fields: Fields) -> bool:
    """A model's structured answer may have a `name` and a `text` too."""
    return bool(format_of(fields)) and bool(fields.keys() & {"role", "type", "source", "parts", "lc"})


def _is_definition(fields: Fields) -> bool:
    """LangChain's callback appends the tools' definitions to the prompt."""
    defines = loose(fields.get("content")).keys() & _OF_A_DEFINITION
    return word(fields, "role") == "tool" and bool(defines) and not word(fields, "toolcallid", "name")


def messages_in(value: Any) -> list[Message]:
    if isinstance(value, list):
        listed = [_fields(item) for item in value]
        if not any(map(_is_message, listed)):
            return [message for item in value for message in messages_in(item)]
        read = (recognised(fields) for fields in listed if not _is_definition(fields))
        return [turn for message in read if message for turn in message.split()]
    if not isinstance(value, dict):
        return []
    if _is_message(_fields(value)):
        return messages_in([value])
    fields = loose(value)
    if alternatives := items(pick(fields, "generations", "choices", "candidates")):
        first = (items(alternatives[0]) or alternatives)[0]
        return messages_in(first) or [Message("assistant", texts=[text_of(loose(first).get("text"))])]
    if {"text", "additionalkwargs"} <= fields.keys():  # LlamaIndex's completion
        return [Message("assistant", texts=[text_of(fields["text"])])]
    if "content" in fields and fields.keys() & {"finishreason", "stopreason", "toolcalls"}:
        return chat(fields | {"role": "assistant"}).split()
    return next((found for key in _AROUND_MESSAGES if (found := messages_in(fields.get(key)))), [])


def _paired(messages: list[Message]) -> list[Message]:
    """A result without an id answers the first open call. Its role may be its tool's name."""
    waiting = deque[Call]()
    for index, message in enumerate(messages):
        if waiting and message.role == waiting[0].name and not message.results:
            message = messages[index] = Message("tool", results=[Result("", "", message.content)])
        for place, result in enumerate(message.results):
            if waiting and (call := waiting.popleft()) and not (result.id or result.name):
                message.results[place] = Result(call.id, call.name, result.text)
        if message.calls:
            waiting = deque(message.calls)
    return messages


def asked_in(value: Any) -> Any:
    """The text that a function was called with."""
    if not isinstance(value, dict):
        return value
    fields = loose(value)
    named = loose(fields.get("kwargs")) | fields
    given = pick(named, "input", "prompt", "prompts", "contents", "message", "userinput", "usermessage")
    arguments = items(fields.get("args"))
    return given or (arguments[0] if len(arguments) == 1 and isinstance(arguments[0], str) else None)


def prompt_of(payload: Any) -> list[Message]:
    value = decoded(payload)
    if found := messages_in(value) or messages_in(items(loose(value).get("args"))):
        return _paired(found)
    text = asked_in(value)
    texts = items(text) or [text] if text else []
    if len(texts) == 1 and isinstance(texts[0], str) and (flat := flat_messages(texts[0])):
        return messages_in(flat)
    return [Message("user", texts=[text_of(part) for part in texts])] if texts else []


def turns_of(messages: list[Message], of_agent: bool = False) -> list[Message]:
    """One turn, however many items it came in, until a tool answers or another agent speaks.

    An agent that goes on talking after a call has had its result, even if that wasn't recorded.
    """
    turns: list[Message] = []
    for message in messages:
        last = turns[-1] if turns and not turns[-1].results else None
        if message.results:
            turns.append(replace(message, role="tool"))
        elif role_of(message) == "user":  # an agent's output may open with the history
            turns = []
        elif role_of(message) != "system" and message.content:
            resumed = of_agent and last and last.calls and any(message.texts)
            if not last or resumed or (last.name and message.name and last.name != message.name):
                turns.append(last := Message("assistant"))
            last.name = message.name or last.name
            last.texts += message.texts
            last.calls += message.calls
    return turns


def reply_of(payload: Any, of_agent: bool = False) -> list[Message]:
    value = decoded(payload)
    found = messages_in(value)
    if not found and value not in (None, {}, []):
        found = chat({"role": "assistant", "content": value}).split()
    return turns_of(found, of_agent)


def result_of(payload: Any, call_id: str, tool: str) -> Result | None:
    """A tool's output, out of the message or envelope that a framework put around it. None if it has none."""
    if loose(payload).keys() == {"output"}:
        payload = loose(payload)["output"]
    value = decoded(payload)
    fields = loose(value)
    if payload is None or (isinstance(value, str) and value.startswith("Command(")):
        return None
    if "update" in fields and fields.keys() & {"goto", "graph"}:  # LangGraph's command holds the whole state
        results = [result for message in messages_in(fields["update"])[-1:] for result in message.results]
        return Result(call_id or results[0].id, tool, results[0].text) if results else None
    if {"toolname", "rawinput"} <= fields.keys():  # LlamaIndex's
        payload = pick(fields, "content", "blocks", "rawoutput")
    if "response" in fields and fields.keys() <= {"id", "name", "response"} and word(fields, "name") == tool:
        payload = [{"function_response": value}]
    elif (known := format_of(fields)) and (results := known.read(fields).results):
        return Result(call_id or results[0].id, tool, results[0].text)
    text = chat({"role": "tool", "content": payload}).content
    return Result.of(call_id, tool, text, is_true(fields.get("iserror")))
