"""The tool calls that Cline's models write as XML within their text."""

import re
from collections.abc import Set
from dataclasses import replace

from whowhen.logs.formats.message_formats import Call, Message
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
