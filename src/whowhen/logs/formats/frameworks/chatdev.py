"""The `.log` that ChatDev 1 leaves in a project's folder."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from whowhen.logs.formats.frameworks.entries import with_steps
from whowhen.logs.formats.instructions import joined_instructions
from whowhen.logs.formats.message_formats import Message, Result
from whowhen.logs.formats.producer import Text, run_of
from whowhen.logs.run_fields import Remarks, Run

_STAMP = r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [A-Z]+\] "
_RECORD = re.compile(rf"^{_STAMP}", re.MULTILINE)
_OPENING = "**[Preprocessing]**"
_TASK = re.compile(r"^\*\*task_prompt\*\*: (.*?)(?=^\*\*project_name\*\*|\Z)", re.MULTILINE | re.DOTALL)
# The records' own dates have the day before the month.
_STARTED = re.compile(r"\*\*ChatDev Starts\*\* \((\d{8})(\d{6})\)")
_ROLE = re.compile(r"^\| \*\*(?:assistant|user)_role_name\*\* \| (.*) \|$", re.MULTILINE)
_TURN = re.compile(
    r"([^:\n]{1,100}): \*\*(?:\[Start Chat\]|.{1,200} on : (.{1,100}), turn \d+)\*\*\s*",
)
_PROMPT_END = re.compile(r"\] *(\n *\n|\Z)")
_TESTS, _TESTS_PASSED = "**[Test Reports]**:", "The software run successfully"
_COMMENTS = "**[User Provided Comments]**"


class _Record(NamedTuple):
    line: int
    text: str


def _records(text: str) -> Iterator[_Record]:
    before, *texts = _RECORD.split(text)
    line = 1 + before.count("\n")
    for own in texts:
        yield _Record(line, own.strip())
        line += own.count("\n")


def _prompt_and_text(body: str, task: str) -> tuple[str, str]:
    """A turn opens with a system prompt in brackets. That quotes the task, which may hold brackets too."""
    end = _PROMPT_END.search(body)
    if end and 0 <= (quoted := body.find(task)) <= end.start():
        end = _PROMPT_END.search(body, quoted + len(task))
    return (body[1 : end.start()], body[end.end() :].strip()) if end and body.startswith("[") else ("", body)


def _run(records: Sequence[_Record], place: str) -> Run:
    task = stated[1].strip() if (stated := _TASK.search(records[0].text)) else ""
    messages: list[Message] = []
    prompts: list[tuple[str, str]] = []
    roles: list[str] = []  # the two who talk in this phase
    for line, text in records:
        source = f"line {line}"
        if text.startswith("System: **["):
            roles = _ROLE.findall(text) or roles
        elif turn := _TURN.match(text):
            speaker, phase = turn.groups()
            prompt, said = _prompt_and_text(text[turn.end() :], task)
            # ChatDev prints the prompt of the agent who is spoken to.
            prompts.append((next((role for role in roles if role != speaker), speaker), prompt))
            note = phase or "opens the phase"
            messages.append(Message("assistant", speaker, note, [said], source=source, kind="agent"))
        elif text.startswith(_TESTS):
            report = text.removeprefix(_TESTS).strip()
            result = Result.of("", "test", report, not report.startswith(_TESTS_PASSED))
            messages.append(Message("tool", results=[result], source=source))
        elif text.startswith(_COMMENTS):
            comments = text.removeprefix(_COMMENTS).strip()
            messages.append(Message("user", texts=[comments.partition("\n\n")[2] or comments], source=source))
    started = _STARTED.search(records[0].text)
    unfinished = started and not any(text.startswith("**[Post Info]**") for _, text in records)
    return run_of(
        messages,
        place,
        task=task,
        instructions=joined_instructions(prompts),
        error="The log ends before ChatDev finished." if unfinished else "",
        started=started and f"{started[1]}T{started[2]}",
    )


def _read(text: str, place: str, remarks: Remarks) -> list[Run]:
    """Records that repeat a turn, such as a phase's conclusion and the files' changes, are no steps."""
    parts: list[list[_Record]] = []
    for record in _records(text):
        if not parts or (record.text.startswith(_OPENING) and parts[-1][0].text.startswith(_OPENING)):
            parts.append([])
        elif record.text.startswith(_OPENING):  # a library logged something before it
            parts[-1] = []
        parts[-1].append(record)
    runs = (_run(part, place if len(parts) == 1 else f"{place}, line {part[0].line}") for part in parts)
    return with_steps(runs, remarks)


def _fits(head: str) -> bool:
    return bool(_RECORD.match(head.lstrip())) and any(own.text.startswith(_OPENING) for own in _records(head))


SHAPES = (Text(_fits, _read),)
