"""Where a producer's steps part from the list of messages that its file also is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.message_formats import format_of
from whowhen.logs.formats.messages import recognised
from whowhen.logs.formats.values import Fields, items, loose
from whowhen.logs.run_fields import Run
from whowhen.records import Step


def _is_step(step: Step, number: int, messages: Sequence[Fields]) -> bool:
    if step.source == str(number):
        return True
    known = format_of(messages[number]) if number < len(messages) else None
    text = known.read(messages[number]).content.strip() if known else ""
    return bool(text) and (text in step.content or step.content.strip() in text)


def _first_moved(steps: Sequence[Step], messages: Sequence[Fields]) -> int | None:
    """Only agents' turns are compared, because producers wrap and shorten the others."""
    agreed = 0
    for number, step in enumerate(steps):
        if step.kind == "agent":
            if not _is_step(step, number, messages):
                return agreed
            agreed = number + 1
    return None if len(steps) == len(messages) else agreed


def _reads_as_messages(values: Sequence[Any]) -> bool:
    """Other events may stand among them, but a transcript that is only events has one numbering."""
    if all(format_of(loose(value)) for value in values):
        return True
    return any("role" in loose(value) for value in values) and all(
        recognised(loose(value)) for value in values
    )


def numbered(runs: list[Run], values: Any) -> list[Run]:
    """Set `moved` on a run whose steps are numbered differently from its file's messages."""
    if len(runs) != 1 or not items(values) or not _reads_as_messages(values):
        return runs
    return [replace(runs[0], moved=_first_moved(runs[0].steps, list(map(loose, values))))]
