"""One of Inspect AI's messages."""

from typing import Any

from whowhen.logs.formats.message_formats.chats import chat
from whowhen.logs.formats.message_formats.message import Call, Message, Result
from whowhen.logs.formats.values import Fields, is_true, items, loose, pick, word
from whowhen.logs.run_fields import text_of


def _call_of(result: Fields) -> Fields:
    """Return the fields that name a result's tool. AgentDojo repeats the whole call under `tool_call`."""
    return loose(result.get("toolcall")) or result


def fits(fields: Fields) -> bool:
    """Only its calls and results differ from OpenAI's: `function` is the tool's name."""
    calls = [own for own in map(loose, items(fields.get("toolcalls"))) if own.keys() & {"arguments", "args"}]
    named = [_call_of(fields)] if "toolcallid" in fields else calls
    return "role" in fields and any(isinstance(own.get("function"), str) for own in named)


def _parts(value: Any) -> list[Any]:
    """A part as the other vendors write it."""
    part = loose(value)
    match word(part, "type"):
        case "reasoning":
            # Redacted reasoning is encrypted.
            text = None if is_true(part.get("redacted")) else part.get("reasoning")
            return [{"type": "text", "text": text or part.get("summary") or ""}]
        case "tool_use" if "result" in part:
            error = word(part, "error")
            result = {"id": part.get("id"), "content": error or part["result"], "is_error": bool(error)}
            return [value, {"type": "tool_result", **result}]
        case "data":  # a vendor's own state
            return []
    return [value]


def _content(content: Any) -> Any:
    return [own for part in content for own in _parts(part)] or "" if isinstance(content, list) else content


def result_of(fields: Fields, call_id: str, content: Any) -> Message:
    """For a tool's message or event. Early logs have `tool_error`."""
    error = fields.get("error") or fields.get("toolerror")
    failed = bool(error) or is_true(fields.get("failed"))  # an exception that ended the sample
    said = chat({"role": "user", "content": _content(content)}).content
    cause = word(loose(error), "message", "type") if isinstance(error, dict) else text_of(error or None)
    text = said if cause in said else "\n".join(filter(None, (cause, said)))
    return Message("tool", results=[Result.of(call_id, word(_call_of(fields), "function"), text, failed)])


def message_of(fields: Fields) -> Message:
    role = word(fields, "role") or "assistant"
    if role.lower() == "tool":
        return result_of(fields, word(fields, "toolcallid"), fields.get("content"))
    message = chat({"role": role, "content": _content(fields.get("content"))})
    calls = [
        Call(word(call, "id"), word(call, "function") or "tool", text_of(pick(call, "arguments", "args")))
        for call in map(loose, items(fields.get("toolcalls")))
    ]
    if message.turns and calls:
        message.turns.append(Message(role, calls=calls))
    message.calls += calls
    return message
