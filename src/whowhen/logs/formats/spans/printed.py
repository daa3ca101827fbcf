"""Prompts that a tracer printed, where it should have kept their messages."""

import ast
import re
import warnings
from typing import cast

from whowhen.logs.formats.message_formats import Call
from whowhen.logs.formats.values import Fields
from whowhen.logs.run_fields import text_of

_ROLE_LINE = re.compile(r"^(system|developer|user|human|assistant|ai|tool): ", re.MULTILINE | re.IGNORECASE)
_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_REPR = re.compile(rf"(?:\w*Message\(|id='[\w-]*' )?role='(\w+)',? content=({_STRING}|None)")
_REPR_CALL = re.compile(
    rf"ResponseFunctionToolCall\(arguments=({_STRING}), call_id='([\w-]+)', name='([\w.-]+)'"
)
_CALL_ID = re.compile(r"\btool_call_id='([\w-]+)'")


def flat_messages(text: str) -> list[Fields]:
    """From lines of `role: text`. One line with a capital, as in "User: Ann", may be a prompt's own."""
    if not _ROLE_LINE.match(text):
        return []
    _, *pieces = _ROLE_LINE.split(text)
    if len(pieces) == 2 and pieces[0] not in ("user", "system", "Human"):
        return []
    return [
        {"role": role.lower(), "content": "" if said.strip() == "None" else said.strip()}
        for role, said in zip(pieces[::2], pieces[1::2], strict=True)
    ]


def _literal(text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return cast(str | None, ast.literal_eval(text))
    except (SyntaxError, ValueError):
        return text[1:-1]


def repr_call(text: str) -> Call | None:
    """From the `repr` of a call, as OpenTelemetry's instrumentor records those of OpenAI's Agents SDK."""
    match = _REPR_CALL.match(text)
    return Call(match[2], match[3], text_of(_literal(match[1]))) if match else None


def repr_message(text: str) -> Fields:
    """From the `repr` of a message, as Agno's are recorded. Only its string literal is parsed."""
    if not (match := _REPR.match(text)):
        return {}
    call = _CALL_ID.search(text, match.end())
    return {"role": match[1], "content": _literal(match[2]), "toolcallid": call and call[1]}
