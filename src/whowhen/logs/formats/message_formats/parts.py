"""A message's content: a string, or any vendor's list of parts."""

import re
from collections.abc import Iterator
from typing import Any

from whowhen.logs.formats.message_formats import bedrock, gemini, pydantic_parts, vercel
from whowhen.logs.formats.message_formats.message import (
    Call,
    Message,
    Pieces,
    Result,
    Returned,
    role_of,
    type_of,
)
from whowhen.logs.formats.values import Fields, decoded, items, loose, loose_key, pick, word
from whowhen.logs.outcomes import verdict
from whowhen.logs.run_fields import text_of

_TEXT = re.compile(r"(\w+_)?text|refusal")
_THOUGHT = re.compile(r"thinking|reasoning(_content)?|[\w.]+\.textreasoningcontent")
_CALL = re.compile(r"(\w+_)?tool_?(use|call)|function(_call)?")
_RESULT = re.compile(r"(\w+_)?tool_(result|call_response)")
_OUTPUT = re.compile(r"(\w+_)?(output|result|response|return)|stdout|stderr")  # no vendor's own
_WRITTEN_CALL = re.compile(r"([\w.-]+)(?:\((.*)\)|\[(.*)\])?", re.DOTALL)
_MEDIA = re.compile(r"(\w+_)?(image|image_url|audio|video|file|document|blob|uri)|redacted_thinking|media")
_BESIDE_OUTPUT = {
    "type",
    "id",
    "toolcallid",
    "tooluseid",
    "callid",
    "name",
    "toolname",
    "iserror",
    "status",
    "exitcode",
}
_BESIDE_ARGUMENTS = re.compile(
    r"(tool|function|action)?(name|type)?|(tool)?(call)?id|index|status|success|(is)?error|result|output|response"
    r"|timestamp|duration\w*"
)
_OPAQUE = ("encrypted_content", "encrypted_index", "encrypted_stdout")


ARGUMENT_KEYS = ("arguments", "args", "toolinput", "toolargs", "actioninput", "parameters", "params", "input")


def call_in(value: Any) -> Call:
    """Read a call from an object, from that object's JSON, or from text such as NAME(ARGUMENTS)."""
    outer = loose(decoded(value))
    if not outer:
        written = _WRITTEN_CALL.fullmatch(value.strip()) if isinstance(value, str) else None
        return (
            Call("", written[1], written[2] or written[3] or "")
            if written
            else Call("", "tool", text_of(value))
        )
    inner = loose(decoded(pick(outer, "function", "custom", "servertoolcall"))) or outer
    given = pick(inner, *ARGUMENT_KEYS, "action", "payload")
    if given is None and "servertoolcall" in outer:
        given = {key: item for key, item in inner.items() if key != "type"}
    name = word(inner, "name", "toolname", "tool", "functionname", "function") or word(outer, "name")
    name = name or word(inner, "actiontype", "type") or "tool"
    return Call(word(outer, "callid", "toolcallid", "id"), name, text_of(given))


def flat_call_in(value: Any) -> Call:
    """Also read arguments that stand beside the tool's name, as in {"tool": "search", "query": "tins"}."""
    call, fields = call_in(value), loose(value)
    if call.arguments or not fields or fields.keys() & {*ARGUMENT_KEYS, "function", "custom"}:
        return call
    rest = {key: item for key, item in value.items() if not _BESIDE_ARGUMENTS.fullmatch(loose_key(key))}
    return call._replace(arguments=text_of(rest or None))


def _returned(fields: Fields, *id_keys: str) -> Returned:
    content = pick(fields, "content", "output", "response", "result", "text", "servertoolcallresponse")
    failed = verdict(fields.get("iserror")) or word(fields, "status") == "error"
    call_id = word(fields, "toolcallid", "tooluseid", "callid", *id_keys)
    return Returned(call_id, word(fields, "name", "toolname"), content, failed)


def _flat(returned: Returned) -> Result:
    said = Message()
    add_content(said, returned.content)
    return Result.of(returned.id, returned.name, said.content, returned.failed)


def result_in(fields: Fields) -> Result:
    return _flat(_returned(fields))


def _legible(value: Any) -> Any:
    if isinstance(value, list):
        return [_legible(item) for item in value]
    if not isinstance(value, dict):
        return value
    if type_of(loose(value)) == "base64":
        return "[file]"
    return {key: _legible(item) for key, item in value.items() if key not in _OPAQUE}


def _served(fields: Fields) -> Returned:
    """The result of a tool that the vendor ran, which says inside its content whether it failed."""
    returned = _returned(fields, "id")
    own = loose(returned.content)
    failed = returned.failed or type_of(own).endswith("_error") or word(own, "returncode") not in ("", "0")
    return returned._replace(content=_legible(returned.content), failed=failed)


def _thought(fields: Fields) -> Pieces:
    """Without the signature or the encrypted copy."""
    said = pick(fields, "text", "content", "thinking", "reasoning", "summary", "reasoningcontent")
    return [text_of(loose(own).get("text") if isinstance(own, dict) else own) for own in _listed(said)]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _output(fields: Fields) -> Pieces | None:
    """A part that an application made up for a result. One with other keys is data, and stays JSON."""
    returned = _returned(fields)
    if returned.content is None or len(fields.keys() - _BESIDE_OUTPUT) != 1:
        return None
    if word(fields, "exitcode") not in ("", "0"):
        returned = returned._replace(failed=True)
    return [returned] if returned.id or returned.name else [_flat(returned).text]


def _typed(fields: Fields) -> Pieces | None:
    kind = type_of(fields)
    if _TEXT.fullmatch(kind):
        text = pick(fields, "text", "content", "refusal")
        return [text_of(loose(text).get("value", text))]
    if _THOUGHT.fullmatch(kind):
        return _thought(fields)
    if _CALL.fullmatch(kind):
        return [call_in(fields)]
    if match := _RESULT.fullmatch(kind):
        return [_served(fields) if match[1] else _returned(fields, "id")]
    if _MEDIA.fullmatch(kind):
        return [f"[{kind}]"]
    if _OUTPUT.fullmatch(kind):
        return _output(fields)
    return [] if kind == "redacted-reasoning" else None


def pieces_of(value: Any) -> Pieces | None:
    """None for what is no part."""
    fields = loose(value)
    readers = (pydantic_parts.part, _typed, vercel.part, gemini.part, bedrock.part) if fields else ()
    return next((found for read in readers if (found := read(fields)) is not None), None)


def _pieces(content: Any) -> Iterator[str | Call | Result]:
    own = loose(content)
    parts = [content] if type_of(own) == "text" else items(own.get("parts") if own else content)
    read = [pieces_of(value) for value in parts]
    if all(found is None for found in read):
        yield text_of(content)
        return
    for value, found in zip(parts, read, strict=True):
        for piece in [text_of(value)] if found is None else found:
            yield _flat(piece) if isinstance(piece, Returned) else piece


def _put(message: Message, piece: str | Call | Result) -> None:
    if isinstance(piece, Call):
        message.calls.append(piece)
    elif isinstance(piece, Result):
        message.results.append(piece)
    else:
        message.texts.append(piece)


def add_content(message: Message, content: Any) -> None:
    """Values that are neither text nor parts are data, and stay JSON."""
    if content == [] and message.role:
        return
    pieces = list(_pieces(content))
    if role_of(message) == "assistant" and any(isinstance(piece, Result) for piece in pieces):
        # The reply went on after each tool had answered.
        turns = [Message(message.role, texts=list(message.texts))]
        for piece in filter(None, pieces):
            if isinstance(piece, Result) or turns[-1].results:
                turns.append(Message("tool" if isinstance(piece, Result) else message.role))
            _put(turns[-1], piece)
        message.turns = [turn for turn in turns if turn.results or turn.content]
    for piece in pieces:
        _put(message, piece)
