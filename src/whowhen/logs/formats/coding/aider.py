"""Aider's `.aider.chat.history.md`. Each session in it is a run."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from whowhen.logs.formats.coding.aider_lines import Block, blocks_in, is_trimmed
from whowhen.logs.formats.coding.turns import answered, asked, coding_run, marked, notice, said
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.producer import Text
from whowhen.logs.run_fields import Remarks, Run

_START = re.compile(r"# aider chat started at (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)")
_COMMAND = re.compile(r"!|/[a-z-]+(\s|$)")
_NO_REQUEST = ("<blank>", "/exit", "/quit")
# Costs, settings and Ctrl-C, which is also the usual way to leave.
_CHATTER = re.compile(
    r"Tokens: |Cost: |\^C |Aider v\d|((Main|Weak|Editor) m|M)odel: |Git repo: |Repo-map: |Restored previous "
    r"|You can use /undo|Multiline mode: "
)
_MODEL = re.compile(r"^(?:Main m|M)odels?: (\S+)", re.MULTILINE)
_ENDED = re.compile(
    r"Only \d+ reflections allowed|litellm\.\w*(Error|Timeout)|Model .* has hit a token limit"
    r"|Empty response received|Unexpected error"
)
_BAD_EDIT = "The LLM did not conform|Exception while updating files|Malformed response|Failed to apply edit"
_FAILED = re.compile(rf"^({_BAD_EDIT}|Attempt to fix (lint|test) errors\?)", re.MULTILINE)
_TOOLS = {
    "lint": re.compile(r"^Attempt to fix lint errors", re.MULTILINE),
    "test": re.compile(r"^Attempt to fix test errors", re.MULTILINE),
    "edit": re.compile(rf"^(Applied edit to |Did not apply edit|{_BAD_EDIT})", re.MULTILINE),
    "shell": re.compile(r"^Running ", re.MULTILINE),
}


def _output(block: Block, after_reply: bool) -> Iterator[Message]:
    """What Aider did with a reply is a tool's result. The rest of what it prints is a notice."""
    lines = [line for line in block.lines if not _CHATTER.match(line)]
    end = next((index for index, line in enumerate(lines) if _ENDED.match(line)), len(lines))
    text = "\n".join(lines[:end]).strip()
    tool = next((name for name, sign in _TOOLS.items() if after_reply and sign.search(text)), "")
    yield answered("", tool, text, bool(_FAILED.search(text))) if tool else notice(text)
    yield notice("\n".join(lines[end:]).strip(), "error")


def _repeats(request: str, text: str) -> bool:
    """Whether Aider wrote a text again as the request that it passed on, without the model's thoughts."""
    return request.split() == re.split(r"</thinking-content-\w+>", text)[-1].split()


def _messages(blocks: Sequence[Block]) -> list[Message]:
    messages: list[Message] = []
    agent = writer = ""
    reply: Message | None = None  # the last one since the person spoke
    for block in blocks:
        text, turns = block.text, list[Message]()
        if block.writer == "model":
            turns = [reply := said(text)]
        elif block.writer == "aider":
            # Before the first request it prints its settings, and its command line, which may hold a key.
            turns = list(_output(block, writer == "model")) if messages else []
        elif reply and _repeats(text, reply.content):
            reply.name, agent = "architect", "editor"
        elif text not in _NO_REQUEST:
            last = messages[-1] if messages else Message()
            if last.note == "command" and last.content.split()[1:] == text.split():  # as after `/ask TEXT`
                messages.pop()
            turns, agent, reply = [asked(text, "command" if _COMMAND.match(text) else "")], "", None
        messages += marked(turns, f"line {block.number}", agent)
        writer = block.writer
    return messages


def _read(text: str, place: str, remarks: Remarks) -> list[Run]:
    lines = text.split("\n")
    starts = {index: match[1] for index, line in enumerate(lines) if (match := _START.match(line))}
    runs: list[Run] = []
    unanswered = 0
    for start, end in pairwise([-1, *starts, len(lines)]):
        blocks = blocks_in(lines[start + 1 : end], start + 2)
        messages = _messages(blocks)
        if (
            any(own.role == "assistant" or own.note == "error" for own in messages)
            and messages[0].role == "user"
        ):
            model = _MODEL.search(blocks[0].text)
            own = f"{place}, line {max(start, 0) + 1}"
            runs += coding_run(messages, own, started=starts.get(start), meta={"model": model and model[1]})
        elif start in starts:
            unanswered += 1
    if runs and is_trimmed(lines):
        remarks.notes.append(
            f"{place}: the spaces at the ends of its lines were removed, so Aider's long messages may be "
            "read as the model's. Check the steps with `whowhen show`."
        )
    if unanswered:
        remarks.notes.append(f"{place}: passed over sessions with no reply and no error: {unanswered}.")
    return runs


SHAPES = (Text(lambda head: bool(_START.match(head.lstrip())), _read),)
