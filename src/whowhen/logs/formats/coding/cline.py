"""The messages of Cline and its forks, such as Roo Code, as `api_conversation_history.json` lists them.

Nearly all that has the role `user` there is the program's: tools' results, reminders and the editor's state.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.coding.cline_calls import TOOLS, batch_result, with_calls
from whowhen.logs.formats.coding.threads import Thread
from whowhen.logs.formats.coding.turns import (
    INTERRUPTED,
    OPENING_VOTES,
    answered,
    asked,
    coding_run,
    fitting,
    notice,
    said,
    text_in,
)
from whowhen.logs.formats.message_formats import Call, Message, chat
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.values import Fields, is_true, loose, pick, word
from whowhen.logs.run_fields import Remarks, Run

_EDITOR_STATE = "<environment_details>"
_HEADER = re.compile(r"\[(\w+)(?: (?:for|to|in) .*?)?\] Result:\s*", re.DOTALL)
_TYPED = re.compile(
    r'<(task|user_message|feedback|answer|user_input|user_command)(?: (?:mode|slash)="[^"]*")?>'
)
_RELAYED = re.compile(
    rf"{_TYPED.pattern}|New (instructions for task|message to respond)"
    r"|The user (has )?provided (the following )?feedback|You seem to be having trouble"
)
_REMINDER = re.compile(r"#+ (task_progress|TODO LIST|Todo List)")
_NOTICE = re.compile(r"\[(TASK RESUMPTION|ERROR|NOTE|SYSTEM)\]|Tool \[\w+\] was not executed|Skipping tool ")
_FAILED = re.compile(
    r"The tool execution failed|The user denied|Command failed with exit code|Missing value for required"
    r'|Error\b|\{"status": ?"(error|denied)"|.{0,400}Command execution was not successful'
    r"|(<files>\s*)?<file>\s*<path>.{0,400}</path>\s*<error>|<error_details>|Unable to apply diff"
)
# The result of these is what the person wrote back.
_TALK = ("attempt_completion", "ask_followup_question", "plan_mode_respond", "plan_mode_response")
_ENDINGS = {"[Response interrupted by user]": INTERRUPTED, "[Response interrupted by API Error]": "API error"}


@dataclass
class _Piece:
    """Neighbouring blocks of a user's message that make one step."""

    kind: str  # user, system or tool
    text: str
    call: Call | None = None
    failed: bool = False

    def message(self) -> Message:
        if self.kind == "system":
            return notice(self.text)
        if not self.call:
            return asked(self.text)
        failed = self.failed or bool(_FAILED.match(self.text))
        if self.call.name in _TALK and not failed and (typed := _typed(self.text)):
            return asked(typed)
        return answered(self.call.id, self.call.name, self.text, failed)


def _blocks(fields: Fields) -> list[Any]:
    content = fields.get("content")
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _text(block: Any) -> str:
    """A block's text, without the editor's state at its end."""
    fields = loose(block)
    text = text_in(fields.get("content") if word(fields, "type") == "tool_result" else [block]).strip()
    before, found, _ = text.rpartition(_EDITOR_STATE)
    return before.strip() if found and text.endswith("</environment_details>") else text


def _typed(text: str) -> str:
    """What the person wrote, inside the program's tags."""
    match = _TYPED.search(text)
    return text[match.end() :].rpartition(f"</{match[1]}>")[0].strip() if match else ""


def _take_call(waiting: list[Call], call_id: str, tool: str) -> Call:
    """Find the call that a result answers. A header may name the tool differently, so order comes last."""
    by_id = [call for call in waiting if call_id and call.id == call_id]
    calls = by_id or [call for call in waiting if call.name == tool] or waiting
    if not calls:
        return Call(call_id, tool, "")
    waiting.remove(call := calls[0])
    return call


def _pieces(blocks: Sequence[Any], waiting: list[Call]) -> list[_Piece]:
    pieces: list[_Piece] = []
    body_follows = False  # older versions give a result's header a block of its own
    for block in blocks:
        fields, text = loose(block), _text(block)
        header = _HEADER.match(text)
        if word(fields, "type") == "tool_result" and (batch := batch_result(fields.get("content"))):
            call = _take_call(waiting, word(fields, "tooluseid"), word(fields, "name"))
            pieces.append(_Piece("tool", batch.text, call, batch.failed or is_true(fields.get("iserror"))))
        elif header or word(fields, "type") == "tool_result":
            call = _take_call(waiting, word(fields, "tooluseid"), header[1] if header else "")
            body = text[header.end() :] if header else text
            pieces.append(_Piece("tool", body, call, is_true(fields.get("iserror"))))
            body_follows = bool(header) and not body
        elif _REMINDER.match(text):
            continue
        elif body_follows:
            pieces[-1].text, body_follows = text, False
        elif _NOTICE.match(text):
            # A resumed task has the person's new message in the same block, or in the next.
            pieces.append(_Piece("system", text.partition("<user_message>")[0].strip()))
            if "<user_message>" in text:
                pieces.append(_Piece("user", _typed(text)))
        elif _RELAYED.match(text) and (typed := _typed(text)):
            pieces.append(_Piece("user", typed))
        elif text and pieces:
            pieces[-1].text += f"\n{text}"
        elif text:  # a result with an image has no header
            pieces.append(
                _Piece("tool", text, _take_call(waiting, "", "")) if waiting else _Piece("user", text)
            )
    return pieces


def _headers(fields: Fields) -> Iterator[str]:
    """The tools whose results a message holds."""
    if word(fields, "role") == "user":
        yield from (header[1] for block in _blocks(fields) if (header := _HEADER.match(_text(block))))


def _votes(fields: Fields) -> int:
    """Other programs use `<task>` too, so the editor's state must come with it."""
    if word(fields, "role") != "user":
        return 0
    text = text_in(fields.get("content")).strip()
    if _TYPED.match(text) and (_EDITOR_STATE in text or text.startswith('<user_input mode="')):
        return OPENING_VOTES
    return 2 * (text.endswith("</environment_details>") or any(tool in TOOLS for tool in _headers(fields)))


def _is_entry(fields: Fields) -> bool:
    return bool(word(fields, "role")) or word(fields, "type") == "reasoning"


def thread_of(entries: Sequence[Placed], place: str, remarks: Remarks) -> Thread:
    lines = list(fitting(entries, _is_entry, place, remarks))
    tools = TOOLS | {tool for fields, _ in lines for tool in _headers(fields)}
    thread = Thread()
    waiting: list[Call] = []
    for fields, where in lines:
        role, shown_as = word(fields, "role"), word(loose(fields.get("metadata")), "displayrole")
        if is_true(fields.get("issummary")):
            turns = [notice(text_in(fields.get("content")), "summary")]
        elif shown_as in ("error", "system", "status"):
            turns = [notice(text_in(fields.get("content")), "error" if shown_as == "error" else "")]
        elif role == "user":
            turns = [piece.message() for piece in _pieces(_blocks(fields), waiting)]
        elif role == "assistant":
            turns = [with_calls(chat(fields), tools)]
            waiting = list(turns[0].calls)
        else:
            turns = [chat(fields) if role else said(text_in([fields]), note="thought")]
        thread.add(turns, where, word(fields, "ts"))  # milliseconds, which sort as text too
    return thread


def _read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    messages, lines = thread_of(entries, place, remarks).messages, [loose(value) for value, _ in entries]
    requests = (_blocks(fields)[:1] for fields in lines if word(fields, "role") == "user")
    task = next(filter(None, (_typed(_text(block)) for blocks in requests for block in blocks)), "")
    last = messages[-1].content if messages and messages[-1].role == "assistant" else ""
    runs = coding_run(
        messages,
        place,
        error=next((error for mark, error in _ENDINGS.items() if mark in last), ""),
        started=next((fields.get("ts") for fields in lines), None),
    )
    # The first request's step also holds the files that came with it.
    return [replace(run, task=task) if task and run.task.startswith(task) else run for run in runs]


def _is_display(fields: Fields) -> bool:
    return "ts" in fields and word(fields, "type") in ("say", "ask") and bool(pick(fields, "say", "ask"))


def _refuse_display(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    raise InputError(
        f"{place}: holds what Cline showed in its panel, which is not read. "
        "Pass the task's api_conversation_history.json."
    )


SHAPES = (Events(_votes, _read), Events(_is_display, _refuse_display))
