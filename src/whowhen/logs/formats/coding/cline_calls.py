"""Cline's own kinds of tool use: calls as XML within a reply's text, and batches of operations."""

import re
from collections.abc import Set
from dataclasses import replace
from typing import Any, NamedTuple

from whowhen.logs.formats.coding.turns import text_in
from whowhen.logs.formats.message_formats import Call, Message
from whowhen.logs.formats.values import decoded, is_true, items, loose
from whowhen.logs.run_fields import text_of

# A log's own results name any others. These are for a last call, which has no result.
_NAMES = (
    "execute_command read_file write_to_file replace_in_file apply_diff insert_content search_and_replace "
    "search_files list_files list_code_definition_names codebase_search browser_action web_fetch "
    "use_mcp_tool access_mcp_resource ask_followup_question attempt_completion plan_mode_respond "
    "plan_mode_response new_task switch_mode update_todo_list"
)
TOOLS = frozenset(_NAMES.split())

_CALL = re.compile(r"<(\w+)>(?=\s*<)")
_PARAMETER = re.compile(r"\s*<(\w+)>")


def _arguments(body: str) -> str:
    """The parameters as JSON, or the text as it is if the model wrote them wrongly."""
    parameters, start = {}, 0
    while match := _PARAMETER.match(body, start):
        closing = f"</{match[1]}>"
        # A file's content may hold the closing tag itself.
        end = (body.rfind if match[1] == "content" else body.find)(closing, match.end())
        if end < 0 or match[1] in parameters:
            break
        parameters[match[1]], start = body[match.end() : end].strip(), end + len(closing)
    return body.strip() if body[start:].strip() else text_of(parameters)


def with_calls(reply: Message, tools: Set[str]) -> Message:
    """Move the calls out of a reply's text. One that was cut off stays there."""
    texts, calls = [], []
    for text in reply.texts:
        start = 0
        for match in _CALL.finditer(text):
            if match.start() < start or match[1] not in tools:
                continue
            closing = f"</{match[1]}>"
            if (end := text.find(closing, match.end())) < 0:
                break
            texts.append(text[start : match.start()].strip())
            calls.append(Call("", match[1], _arguments(text[match.end() : end])))
            start = end + len(closing)
        texts.append(text[start:].strip())
    return replace(reply, texts=texts, calls=[*reply.calls, *calls])


class Batch(NamedTuple):
    text: str
    failed: bool


def batch_result(content: Any) -> Batch | None:
    """The CLI's tools run several commands or read several files in one call, and report on each."""
    operations = [loose(own) for own in items(decoded(content)) or [decoded(content)]]
    if operations[0].keys() == {"error"}:  # the call itself was refused
        return Batch(text_of(operations[0]["error"]), True)
    if not all({"query", "success"} <= own.keys() for own in operations):
        return None
    lines = []
    for own in operations:
        result, error = text_in(own.get("result")), text_of(own.get("error"))
        lines += [
            text_of(own["query"]) if len(operations) > 1 else "",
            "" if error in result else error,
            result,
        ]
    return Batch("\n".join(filter(None, lines)), not all(is_true(own["success"]) for own in operations))
