"""One log as a JSON object: Who&When's shape, or the one that `show --json` prints."""

import hashlib
import json
import re
import unicodedata
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from typing import Any

from whowhen.data_prep.who_and_when import ERRATA
from whowhen.errors import InputError
from whowhen.trajectory import Injection, Label, Step, Trajectory, same_agent

_SPEAKER_KEYS = ("agent", "name", "role")
_STEP_KEYS = {*_SPEAKER_KEYS, "content", "note", "source"}
_LOG_KEYS = {
    *("id", "history", "steps", "question", "task", "question_id", "task_id", "subset", "synthetic", "label"),
    *("mistake_step", "mistake_agent", "mistake_reason", "ground_truth", "groundtruth", "correct_answer"),
}
_ROLE_WITH_NOTE = re.compile(r"([^(]*[^(\s])\s*\((.*)\)")


@dataclass
class Origin:
    """Where a record was found."""

    place: str  # for messages
    name: str  # the id of a log that has none
    subset: str | None = None
    file: str | None = None  # of a log that has a file to itself


@dataclass
class Remarks:
    """What reading changed or passed over."""

    notes: list[str] = field(default_factory=list)
    unread_keys: set[str] = field(default_factory=set)


def fields_of(value: Any, place: str, what: str) -> dict[str, Any]:
    """An object's fields under lower-case keys, without the nulls that tables pad rows with."""
    if not isinstance(value, dict):
        raise InputError(f"{place}: found {json.dumps(value, default=str)[:40]}. Write {what}.")
    fields: dict[str, Any] = {}
    for key, item in value.items():
        if item is not None and fields.setdefault(key.strip().lower(), item) is not item:
            raise InputError(f"{place}: the key {key!r} appears in two spellings. Keep one.")
    return fields


def text_of(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    # Half an emoji is valid JSON, but no tokenizer or terminal takes it.
    return text.encode(errors="replace").decode()


def _first(fields: dict[str, Any], *keys: str) -> str:
    return next((text for key in keys if (text := text_of(fields.get(key)).strip())), "")


def step_number(value: Any, place: str) -> int | None:
    text = text_of(value).strip()
    if not text:
        return None
    if not (match := re.fullmatch(r"([+-]?[0-9]{1,18})(\.0*)?", text)):
        raise InputError(
            f"{place}: {text[:40]!r} is not a step number. Write a whole number, counted from 0."
        )
    return int(match[1])


def normalised(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def steps_digest(log: Trajectory) -> str:
    """By which a label finds its log, whatever the file and the agents are called."""
    return digest(json.dumps([step.content for step in log.steps]))


def _step(value: Any, place: str, remarks: Remarks) -> Step:
    fields = fields_of(value, place, "each step as an object with `name` and `content`")
    if "content" not in (key.strip().lower() for key in value):
        raise InputError(f"{place}: no `content`. Put the step's text under that key.")
    remarks.unread_keys |= fields.keys() - _STEP_KEYS
    agent, note = _first(fields, *_SPEAKER_KEYS), _first(fields, "note")
    if not agent:
        raise InputError(f"{place}: no speaker. Give the step a `name` or a `role`.")
    if not _first(fields, "agent", "name") and (match := _ROLE_WITH_NOTE.fullmatch(agent)):
        agent, note = match.groups()
    return Step(agent, text_of(fields.get("content")), note)


def _label(fields: dict[str, Any], steps: tuple[Step, ...], place: str, remarks: Remarks) -> Label | None:
    given = {key: fields.get(f"mistake_{key}") for key in ("agent", "step", "reason")}
    key = "mistake_step"
    if isinstance(fields.get("label"), dict):
        given, key = fields_of(fields["label"], place, "a label"), "label.step"
    agent, step = _first(given, "agent"), step_number(given.get("step"), f"{place}, {key}")
    if step is None:
        if agent or _first(given, "reason"):
            remarks.notes.append(f"{place}: the label has no {key}, so the log counts as unlabelled.")
        return None
    if (corrected := ERRATA.get((_first(fields, "question_id"), len(steps), step))) is not None:
        remarks.notes.append(
            f"{place}: corrected the Hub copy's step {step} to {corrected}, as its authors did."
        )
        step = corrected
    if not 0 <= step < len(steps):
        raise InputError(
            f"{place}, {key}: step {step} is outside the log. Steps count from 0, "
            f"so write a number from 0 to {len(steps) - 1}."
        )
    speakers = [steps[step].agent, *(other.agent for other in steps)]
    spelling = next((name for name in speakers if same_agent(name, agent or speakers[0])), agent)
    if agent and spelling != agent:
        remarks.notes.append(f"{place}: corrected the labelled agent {agent!r} to the log's {spelling!r}.")
    return Label(spelling, step, _first(given, "reason") or None)


def from_record(record: Any, origin: Origin, remarks: Remarks) -> Trajectory:
    fields = fields_of(record, origin.place, "each log as an object with its steps under `history`")
    entries = fields.get("history", fields.get("steps"))
    if not isinstance(entries, list) or not entries:
        raise InputError(
            f"{origin.place}: no steps. A log needs `history`, a list of objects with `name` and `content`."
        )
    steps = tuple(
        _step(entry, f"{origin.place}, step {index}", remarks) for index, entry in enumerate(entries)
    )
    task, task_id = _first(fields, "question", "task"), _first(fields, "question_id", "task_id")
    subset = _first(fields, "subset") or origin.subset
    if not task and (others := sorted(fields.keys() - _LOG_KEYS)):
        remarks.notes.append(f"{origin.place}: no `question`, so the task is empty. Not read: {others}.")
    elif "mistake_step" not in fields and get_close_matches(
        "mistake_step", fields.keys() - _LOG_KEYS, cutoff=0.85
    ):
        remarks.notes.append(f"{origin.place}: a key resembles `mistake_step`, but the log is unlabelled.")
    name = task_id or origin.name
    log_id = _first(fields, "id") or (f"{subset}/{name}" if subset else name)
    return Trajectory(
        id=log_id,
        task_id=task_id or (digest(normalised(task)) if task else log_id),
        task=task,
        steps=steps,
        label=_label(fields, steps, origin.place, remarks),
        subset=subset,
        correct_answer=_first(fields, "ground_truth", "groundtruth", "correct_answer") or None,
        synthetic=_first(fields, "synthetic").lower() == "true",
        injection=Injection(**fields["injection"]) if "injection" in fields else None,
    )


def to_record(log: Trajectory) -> dict[str, Any]:
    """The record that `from_record` reads back as the same log."""
    return {**asdict(log), "steps": [asdict(step) for step in log.steps]}
