"""Messages with a speaker and a content: plain ones, OpenAI's, Anthropic's, Gemini's and their like."""

import re
from typing import Any

from whowhen.logs.formats.message_formats.message import (
    CALL_KEYS,
    RECEIVER_KEYS,
    RESULT_KEYS,
    SPEAKER_KEYS,
    TEXT_KEYS,
    Call,
    Message,
    Result,
    role_of,
)
from whowhen.logs.formats.message_formats.parts import (
    add_content,
    call_in,
    flat_call_in,
    pieces_of,
    result_in,
)
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word
from whowhen.logs.run_fields import text_of

_ROLE_WITH_NOTE = re.compile(r"([^(]*[^(\s])\s*\((.*)\)")


def fits(fields: Fields) -> bool:
    has_text = any(key in fields for key in (*TEXT_KEYS, *CALL_KEYS)) or {"from", "value"} <= fields.keys()
    return has_text and bool(word(fields, *SPEAKER_KEYS, "name", "role"))


def _speaker(fields: Fields) -> Message:
    role, name = word(fields, "role"), word(fields, *SPEAKER_KEYS, "name")
    note = word(fields, "note") or (f"-> {to}" if (to := word(fields, *RECEIVER_KEYS)) else "")
    if not name and (match := _ROLE_WITH_NOTE.fullmatch(role)):
        role, note = match.groups()
    if not role and name.lower() in ("user", "human") and "note" not in fields:
        role = "user"
    return Message(role, name, note)


def plain(fields: Fields) -> Message:
    """A speaker and a text, with nothing looked for inside the text."""
    message = _speaker(fields)
    message.texts = [text_of(pick(fields, *TEXT_KEYS, "value"))]
    return message


def _content(fields: Fields) -> Any:
    """Version 4 of Vercel's messages repeats the text of `parts` in `content`, but not the calls."""
    content, parts = pick(fields, *TEXT_KEYS, "value"), items(fields.get("parts"))
    if parts and (content is parts or not content):
        return [{"text": part} if isinstance(part, str) else part for part in parts]
    if any(not isinstance(piece, str) for part in parts for piece in pieces_of(part) or ()):
        return parts
    if used := items(fields.get("toolinvocations")):
        return [*used, {"text": content}]
    return content


def _calls(fields: Fields) -> list[Any]:
    """Tables store the list, or each call in it, as a string."""
    listed = decoded(fields.get("toolcalls") or fields.get("toolcall"))
    is_one = isinstance(listed, dict) or (isinstance(listed, str) and "(" in listed)
    calls = [*([listed] if is_one else items(listed)), *items(fields.get("invalidtoolcalls"))]
    return [decoded(call) for call in (*calls, fields.get("functioncall")) if call]


def _observed(fields: Fields, calls: list[Call]) -> list[Result]:
    """Some applications write what the tools returned beside the calls."""
    seen = pick(fields, *RESULT_KEYS)
    if not calls or seen in (None, "", [], {}):
        return []
    if isinstance(seen, list) and len(seen) == len(calls) and (len(calls) > 1 or _is_result(seen[0])):
        return [_result_of(call, own) for call, own in zip(calls, seen, strict=True)]
    names = ", ".join(dict.fromkeys(call.name for call in calls))
    return [_result_of(calls[0] if len(calls) == 1 else Call("", names, ""), seen)]


def _is_result(value: Any) -> bool:
    """Whether this names its call, and so is no bare value."""
    own = loose(value).keys()
    return bool(own & {"toolcallid", "callid", "toolname", "name"} and own & {"content", "output", "result"})


def _result_of(call: Call, seen: Any) -> Result:
    result = result_in(loose(seen) if _is_result(seen) else {"content": seen})
    return result if result.id else result._replace(id=call.id, name=result.name or call.name)


def _kept_result(value: Any) -> Result | None:
    """Some applications write what a tool returned into its call."""
    fields = loose(value)
    returned, error = pick(fields, "result", "output", "response"), fields.get("error")
    if returned is None and not error:
        return None
    call, said = call_in(value), error if error and error is not True else returned
    own = {"callid": call.id, "name": call.name, "content": said, "status": fields.get("status")}
    return result_in(own | {"iserror": bool(error) or fields.get("iserror")})


def chat(fields: Fields) -> Message:
    """The vendors' messages differ only in keys and parts that the others leave unused."""
    inner = loose(fields.get("message"))
    if "content" not in fields and "content" in inner and ("role" in inner or len(inner) == 1):
        # An envelope, whose speaker outranks the role inside it.
        fields = fields | inner | {"message": None}
    message = _speaker(fields)
    if responses := items(fields.get("toolresponses")):
        # AG2 repeats their text in `content`, and `name` is whoever ran the tools.
        return Message("tool", results=[result_in(loose(response)) for response in responses])
    if role_of(message) == "tool":
        said = Message()
        add_content(said, content := _content(fields))
        results = said.results or [result_in(fields | {"content": content})]
        return Message("tool", word(fields, *SPEAKER_KEYS), results=results)
    message.texts = [text_of(fields.get("reasoningcontent"))]
    add_content(message, _content(fields))
    message.texts.append(text_of(fields.get("refusal")))
    # LangChain lists a call both here and among the parts.
    given = _calls(fields) or _calls(loose(fields.get("additionalkwargs")))
    if calls := [flat_call_in(call) for call in given]:
        if message.turns:
            among = {call.id for call in message.calls}
            if rest := [call for call in calls if call.id not in among]:
                message.turns.append(Message(message.role, calls=rest))
            calls = [*message.calls, *rest]
        message.calls = calls
    message.kept = [own for own in map(_kept_result, given) if own] or _observed(fields, message.calls)
    return message
