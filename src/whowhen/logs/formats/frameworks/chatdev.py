"""The `.log` that ChatDev 1 leaves in a project's folder."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from whowhen.logs.formats.frameworks.entries import with_steps
from whowhen.logs.formats.message_formats import Message, Result
from whowhen.logs.formats.producer import Text, run_of
from whowhen.logs.run_fields import Remarks, Run
from whowhen.logs.system_prompts import joined_instructions

_STAMP = r"\[\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [A-Z]+\] "
_RECORD = re.compile(rf"^{_STAMP}", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_OPENING = re.compile(r"\*\*\[Preprocessing\]\*\*|(ChatDev|AgentTech) Starts \(")
_ENDING = re.compile(r"\*\*\[Post Info\]\*\*|(ChatDev|AgentTech) Ends \(")
_TASK = re.compile(r"^\*\*task_prompt\*\*: (.*?)(?=^\*\*project_name\*\*|\Z)", re.MULTILINE | re.DOTALL)
# The records' own dates have the day before the month.
_STARTED = re.compile(r"(?:ChatDev|AgentTech) Starts(?:\*\*)? \((\d{8})(\d{6})\)")
_ROLE = re.compile(r"^\| \*\*(?:assistant|user)_role_name\*\* \| (.*) \|$", re.MULTILINE)
_TURN = re.compile(
    r"([^:\n]{1,100}): \*\*(?:\[Start Chat\]|.{1,200} on : (.{1,100}), turn \d+)\*\*\s*",
)
_PROMPT_END = re.compile(r"\] *(\n *\n|\Z)")
_TESTS, _TESTS_PASSED = "**[Test Reports]**:", "The software run successfully"
_COMMENTS = "**[User Provided Comments]**"
# Until August 2023. At first it was called AgentTech, and only its requests to the API held the task.
_EARLY_TURN = re.compile(r"(\[\d+\] )?AI (?:Assistant|User) \((.{1,100})\)( sys message)?:\s*")
_EARLY_TASK = re.compile(r"^Task prompt:\n((?s:.*))|new customer\\?'s task: (.{1,2000}?)\.\\+n")


class _Record(NamedTuple):
    line: int
    text: str


def _records(text: str) -> Iterator[_Record]:
    before, *texts = _RECORD.split(_COLOUR.sub("", text))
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


def _task(records: Sequence[_Record]) -> str:
    if stated := _TASK.search(records[0].text):
        return stated[1].strip()
    early = [match for _, text in records if (match := _EARLY_TASK.search(text))]
    return next((match[group].strip() for group in (1, 2) for match in early if match[group]), "")


def _printed_prompt(text: str) -> str:
    """The content of a printed `SystemMessage(...)`."""
    literal = text.partition("role='system', content=")[2].removesuffix(")")
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError, TypeError):
        return str(ast.literal_eval(literal))
    return literal


def _said(speaker: str, note: str, text: str, source: str) -> Message:
    return Message("assistant", speaker, note, [text], source=source, kind="agent")


def _run(records: Sequence[_Record], place: str) -> Run:
    task = _task(records)
    messages: list[Message] = []
    prompts: list[tuple[str, str]] = []
    roles: list[str] = []  # the two who talk in this phase
    early_phase = ""
    for line, text in records:
        source = f"line {line}"
        if text.startswith("System: **["):
            roles = _ROLE.findall(text) or roles
        elif turn := _TURN.match(text):
            speaker, phase = turn.groups()
            prompt, said = _prompt_and_text(text[turn.end() :], task)
            # ChatDev prints the prompt of the agent who is spoken to.
            prompts.append((next((role for role in roles if role != speaker), speaker), prompt))
            messages.append(_said(speaker, phase or "opens the phase", said, source))
        elif (speaker := text.partition(": ")[0]) in roles:  # the reply that improves the task has no marker
            messages.append(_said(speaker, "", text.partition(": ")[2], source))
        elif text.startswith("PhaseType: "):
            early_phase = text.rpartition(".")[2]
        elif turn := _EARLY_TURN.match(text):
            (number, speaker, is_prompt), said = turn.groups(), text[turn.end() :]
            if is_prompt:
                prompts.append((speaker, _printed_prompt(said)))
            else:
                messages.append(_said(speaker, early_phase if number else "opens the phase", said, source))
        elif text.startswith(_TESTS):
            report = text.removeprefix(_TESTS).strip()
            result = Result.of("", "test", report, not report.startswith(_TESTS_PASSED))
            messages.append(Message("tool", results=[result], source=source))
        elif text.startswith(_COMMENTS):
            comments = text.removeprefix(_COMMENTS).strip()
            messages.append(Message("user", texts=[comments.partition("\n\n")[2] or comments], source=source))
    started = _STARTED.search(records[0].text)
    unfinished = started and not any(_ENDING.match(text) for _, text in records)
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
        if not parts or (_OPENING.match(record.text) and _OPENING.match(parts[-1][0].text)):
            parts.append([])
        elif _OPENING.match(record.text):  # a library logged something before it
            parts[-1] = []
        parts[-1].append(record)
    runs = (_run(part, place if len(parts) == 1 else f"{place}, line {part[0].line}") for part in parts)
    return with_steps(runs, remarks)


def _fits(head: str) -> bool:
    return bool(_RECORD.match(_COLOUR.sub("", head).lstrip())) and any(
        _OPENING.match(own.text) for own in _records(head)
    )


SHAPES = (Text(_fits, _read),)
