"""The items of Codex CLI's conversation with its model."""

import re
from typing import Any

from whowhen.logs.formats.coding.prompts import tagged, typed
from whowhen.logs.formats.coding.turns import answered, asked, is_bad_exit, notice, text_in
from whowhen.logs.formats.message_formats import Message, responses
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word
from whowhen.logs.run_fields import text_of

_UNSAID = ("ghost_snapshot", "compaction", "compaction_summary", "context_compaction", "other")
_EXIT = re.compile(r"(?:Exit code:|Process exited with code) (-?\d+)")
_HEADER = re.compile(
    r"(?:Command: (?s:.*?)\n(?=Chunk ID|Wall time))?"  # some releases repeat the call first
    r"((?:(?:Chunk ID|Wall time|Exit code|Process |Original token|Total output|Script ).*\n){1,6})Output:\n?"
)
_TIMING = ("Chunk ID", "Wall time", "Original token", "Exit code", "Process exited", "Script completed")
# Codex records no flag for these, only its own words.
_FAILURE = re.compile(
    r"(apply_patch verification|exec_command|write_stdin|Script) failed|failed (in sandbox|to parse function)"
    r"|(exec command|patch) rejected|execution error|unsupported (custom tool )?call|aborted( by user|$)"
    r"|command timed out"
)
_IMAGE_TAG = re.compile(r"</?image\b[^<>]*>")


def command_result(call_id: str, tool: str, output: str, code: Any, failed: bool = False) -> Message:
    if is_bad_exit(code):
        return answered(call_id, tool, f"Exit code {text_of(code)}\n{output}".strip(), True)
    return answered(call_id, tool, output, failed)


def reports_bad_exit(output: str) -> bool:
    header = _HEADER.match(output)
    return bool(header and (exited := _EXIT.search(header[1])) and is_bad_exit(exited[1]))


def _result(item: Fields, failed: bool) -> Message:
    output, code = pick(item, "output", "result", "tools"), None
    own = loose(decoded(output))
    if {"output", "metadata"} <= own.keys():
        output, code = own["output"], word(loose(own["metadata"]), "exitcode")
    elif {"content", "success"} >= own.keys() >= {"content"} and isinstance(output, dict):
        output, failed = own["content"], failed or own.get("success") is False
    text = text_in([output] if word(own, "type") == "input_text" and isinstance(output, dict) else output)
    if header := _HEADER.match(text):
        code = exited[1] if (exited := _EXIT.search(header[1])) else None
        kept = [line for line in header[1].splitlines() if not line.startswith(_TIMING)]
        text = "\n".join([*kept, text[header.end() :]])
    failed = failed or (code is None and bool(_FAILURE.match(text)))
    return command_result(word(item, "callid"), word(item, "name"), text, code, failed)


def _user(item: Fields) -> Message:
    parts = items(item.get("content")) or [{"type": "text", "text": item.get("content")}]
    texts = (typed(text_in([part])) for part in parts)
    text = "\n".join(own for own in texts if own and not _IMAGE_TAG.fullmatch(own))
    if text.startswith("<subagent_notification>"):
        return notice(tagged(text, "subagent_notification"))
    if text.startswith("<user_shell_command>"):
        return asked(tagged(text, "user_shell_command"), "shell")
    if text.startswith(
        ("<user_action>", "Warning: apply_patch was", "Warning: The maximum number of unified")
    ):
        return notice(text)
    return asked(text)


def item_turns(item: Fields, failed: bool = False) -> list[Message]:
    """`failed` is what an event said of this item's call."""
    kind, role = word(item, "type"), word(item, "role")
    if role in ("developer", "system") or kind in _UNSAID:
        return []
    if role == "user":
        return [_user(item)]
    if kind.endswith(("_output", "_result")):
        return [_result(item, failed)]
    if kind == "agent_message":  # from one agent to another
        return [notice(text_in(item.get("content")), f"from {word(item, 'author')}")]
    message = responses(item | {"role": role or "assistant"})
    return [] if message.content == "[reasoning]" else message.split()
