"""What went into or came out of one model call or tool, as messages."""

from typing import Any

from whowhen.data_prep.formats.message_formats import Message, Result, chat, format_of
from whowhen.data_prep.formats.messages import recognised
from whowhen.data_prep.formats.values import decoded, items, loose, pick
from whowhen.data_prep.records import text_of


def _found(value: Any) -> list[Message]:
    if isinstance(value, list):
        if any(format_of(loose(item)) for item in value):
            return [message for item in value if (message := recognised(loose(item)))]
        return [message for item in value for message in _found(item)]
    fields = loose(value)
    if known := format_of(fields):
        return [known.read(fields)]
    if alternatives := items(pick(fields, "generations", "choices")):
        first = loose((items(alternatives[0]) or alternatives)[0])
        return _found(first.get("message")) or [Message("assistant", texts=[text_of(first.get("text"))])]
    inner = pick(fields, "messages", "message", "output", "input")
    return _found(inner) if isinstance(inner, dict | list) else []


def prompt_of(payload: Any) -> list[Message]:
    value = decoded(payload)
    if found := _found(value):
        return found
    text = pick(loose(value), "input", "prompt", "prompts") if isinstance(value, dict) else value
    return [Message("user", texts=[text_of(part) for part in items(text) or [text]])] if text else []


def reply_of(payload: Any) -> Message:
    """One message, however many items the reply came in."""
    value, reply = decoded(payload), Message("assistant")
    found = _found(value)
    if not found and value not in (None, {}, []):
        found = [chat({"role": "assistant", "content": value})]
    for message in found:
        if message.role == "user":  # an agent's output may open with the history
            reply = Message("assistant")
        elif message.role != "system":
            reply.name = message.name or reply.name
            reply.texts += [*(result.text for result in message.results), *message.texts]
            reply.calls += message.calls
    return reply


def result_of(payload: Any, call_id: str, tool: str) -> Result:
    """A tool's output, out of the message or envelope that a framework put around it."""
    if loose(payload).keys() == {"output"}:
        payload = loose(payload)["output"]
    fields = loose(decoded(payload))
    if (known := format_of(fields)) and (results := known.read(fields).results):
        return Result(call_id or results[0].id, tool, results[0].text)
    return Result(call_id, tool, chat({"role": "tool", "content": payload}).content)
