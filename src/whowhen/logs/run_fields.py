"""What a log says beside its steps: its id, task, label and outcome."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.episodes import Episode
from whowhen.logs.kinds import kinds_of, with_kinds
from whowhen.logs.outcomes import (
    OUTCOME_KEYS,
    inner_outcome,
    named_outcome,
    stated_outcome,
    unread_outcome,
    verdict,
)
from whowhen.logs.run_facts import (
    ERROR_KEYS,
    START_KEYS,
    iso_time,
    metadata,
    scalars,
    stated_error,
    stated_start,
)
from whowhen.logs.system_prompts import joined_instructions, stated_prompts
from whowhen.logs.who_and_when import ERRATA, SUBSETS
from whowhen.masking.messages import masked_start
from whowhen.records import Injection, Label, Step, Trajectory, digest, normalised, same_agent
from whowhen.runtime.files import WrittenFloat

TASK_KEYS = ("question", "task", "problem", "query", "goal", "instruction")
ANSWER_KEYS = (
    "ground_truth",
    "groundtruth",
    "correct_answer",
    "correct_ans",
    "expected_answer",
    "expected_output",
    "expected",
    "gold_answer",
    "reference_answer",
    "solution",
)
_RUN_KEYS = {"id", "run_id", "question_id", "task_id", "label", "mistake_step", *OUTCOME_KEYS}
LOG_KEYS = {*_RUN_KEYS, *TASK_KEYS, *ANSWER_KEYS, "mistake_agent", "mistake_reason", "subset", "synthetic"}
_TASK_NAME = re.compile(r"[A-Za-z0-9.]{1,40}([_/-]{1,2}[A-Za-z0-9.]{1,40}){1,8}")  # such as easy_refund
TRAINING_KEYS = {"agent_system", "blamed", "step_labels", "wrong_steps", "weight"}
LOG_KEYS |= {"kinds", "instructions", *TRAINING_KEYS}


@dataclass(frozen=True)
class Run:
    """Steps as a reader found them, with the object that was around them."""

    wrapper: dict[str, Any]
    steps: tuple[Step, ...]
    place: str
    task: str = ""  # for a wrapper that states none
    trace_id: str = ""
    # What the format's own fields say. The wrapper's keys outrank them.
    error: str = ""
    instructions: str = ""
    succeeded: bool | None = None
    started: Any = None  # a date as text, or a number since 1970
    meta: Mapping[str, Any] = field(default_factory=dict)
    local_id: bool = False  # other files of its format have the same ids, as evaluations of one data set do
    moved: int | None = None  # the first step whose number is not that of its message in the file's list
    episode: Episode | None = None  # of a trace


@dataclass
class Origin:
    """Where a record was found."""

    place: str  # for messages
    name: str  # the id of a log that has none
    subset: str | None = None
    file: str | None = None  # of a log that has a file to itself
    path: Path | None = None
    traced: bool = False  # its steps were made from spans, so their numbers are not in the file
    local_id: bool = False
    moved: int | None = None  # as for a run
    episode: Episode | None = None  # of a trace that may be part of a longer conversation
    numbered: bool = False  # `name` counts its file's runs, so it changes when a run is put in front


@dataclass
class Found:
    """A log while it is being read, with where it came from."""

    log: Trajectory
    origin: Origin
    own_label: Label | None = None  # if it was taken out of `log`, so that a file's label stands alone
    origins: list[Origin] = field(default_factory=list)  # of the log's parts


@dataclass
class Remarks:
    """What reading changed or passed over."""

    notes: list[str] = field(default_factory=list)
    unread_keys: set[str] = field(default_factory=set)
    refusals: list[str] | None = None  # a list, if reading is to go on after bad input

    @contextmanager
    def tolerated(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.refuse(error)

    def refuse(self, error: InputError) -> None:
        if self.refusals is None:
            raise error
        self.refusals.append(str(error))

    def add_unread(self, source: str) -> None:
        if unread := sorted(self.unread_keys):
            self.notes.append(f"{source}: these keys of steps were not read: {listed(unread)}.")

    def drained(self, source: str) -> list[str]:
        """Return the notes since the last call, and forget them."""
        self.add_unread(source)
        notes = list(self.brief())
        self.notes.clear()
        return notes

    def brief(self) -> Iterator[str]:
        """Return the notes, with those that differ only in their place joined into one."""
        alike = defaultdict(list)
        for note in self.notes:
            alike[note.partition(": ")[2] or note].append(note)
        for notes in alike.values():
            yield from notes if len(notes) < 4 else [f"{notes[0]} The same goes for {len(notes) - 1} more."]


def fields_of(value: Any, place: str, what: str) -> dict[str, Any]:
    """An object's fields under lower-case keys, without the nulls that tables pad rows with."""
    if not isinstance(value, dict):
        raise InputError(f"{place}: found {masked_start(json.dumps(value, default=str))}. Write {what}.")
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


def first_text(fields: dict[str, Any], *keys: str) -> str:
    return next((text for key in keys if (text := text_of(fields.get(key)).strip())), "")


def step_number(value: Any, place: str) -> int | None:
    text = text_of(value).strip()
    if not text:
        return None
    if not (match := re.fullmatch(r"([+-]?[0-9]{1,18})(\.0*)?", text)):
        raise InputError(
            f"{place}: {masked_start(text)!r} is not a step number. Write a whole number, counted from 0."
        )
    return int(match[1])


def steps_digest(log: Trajectory) -> str:
    """Hash the steps' texts. A label finds its log by this, whatever the file and agents are called."""
    return digest(json.dumps([step.content for step in log.steps]))


def task_digest(log: Trajectory) -> str:
    """Hash the task, to tell apart runs that have the same steps."""
    return digest(normalised(log.task))


def task_id_of(task: str, log_id: str) -> str:
    """Make a task id for a log that states none."""
    return digest(normalised(task)) if task else log_id


def stated_task(wrapper: Any) -> str:
    """Only text counts, because an object under `task` may hold the correct answer too."""
    fields = {key.strip().lower(): item for key, item in wrapper.items()} if isinstance(wrapper, dict) else {}
    stated = (fields[key] for key in TASK_KEYS if key in fields)
    texts = (text_of(item).strip() if isinstance(item, str) else stated_task(item) for item in stated)
    return next(filter(None, texts), "")


def says_which_run(wrapper: dict[str, Any]) -> bool:
    """Whether it has an id, a label or an outcome."""
    return any(key.strip().lower() in _RUN_KEYS for key in wrapper)


def label_at(
    steps: tuple[Step, ...], step: int, agent: str, reason: str, place: str, remarks: Remarks
) -> Label:
    if not 0 <= step < len(steps):
        raise InputError(
            f"{place}: step {step} is outside the log. Steps count from 0, "
            f"so write a number from 0 to {len(steps) - 1}."
        )
    speakers = [steps[step].agent, *(other.agent for other in steps)]
    spelling = next((name for name in speakers if same_agent(name, agent or speakers[0])), agent)
    if agent and spelling != agent:
        remarks.notes.append(f"{place}: corrected the labelled agent {agent!r} to the log's {spelling!r}.")
    return Label(spelling, step, reason or None)


def _label(fields: dict[str, Any], steps: tuple[Step, ...], place: str, remarks: Remarks) -> Label | None:
    given = {key: fields.get(f"mistake_{key}") for key in ("agent", "step", "reason")}
    key = "mistake_step"
    if isinstance(fields.get("label"), dict):
        given, key = fields_of(fields["label"], place, "a label"), "label.step"
    agent, step = first_text(given, "agent"), step_number(given.get("step"), f"{place}, {key}")
    if step is None:
        return None
    if (corrected := ERRATA.get((first_text(fields, "question_id"), len(steps), step))) is not None:
        remarks.notes.append(
            f"{place}: corrected the Hub copy's step {step} to {corrected}, as its authors did."
        )
        step = corrected
    return label_at(steps, step, agent, first_text(given, "reason"), f"{place}, {key}", remarks)


def _succeeded(run: Run, fields: dict[str, Any], flag: str | None, remarks: Remarks) -> bool | None:
    """The user's key, then the conventional ones, then the format's own, then whether there was an error."""
    if flag:
        meta = scalars(run.meta) | metadata(run.wrapper, ())
        if isinstance(
            named := named_outcome(flag, run.wrapper, meta, {"meta": meta, "metadata": meta}), bool
        ):
            return named
        remarks.notes.append(f"{run.place}: --outcome was not used, because {named}.")
    # What `to_record` wrote as unknown stays so.
    if (stated := stated_outcome(fields)) is not None or run.wrapper.get("succeeded", True) is None:
        return stated
    if run.succeeded is not None:
        return run.succeeded
    if (inner := inner_outcome(fields)) is not None:
        return inner
    if (of_format := stated_outcome(run.meta)) is not None:
        return of_format
    return False if run.error or stated_error(fields) else None


def _injection(value: Any, place: str) -> Injection:
    fields = fields_of(value, place, "an object with `origin`, `kind` and `verified`")
    origin, kind = first_text(fields, "origin"), first_text(fields, "kind")
    verified = verdict(fields.get("verified"))
    if not origin or not kind or verified is None:
        raise InputError(f"{place}: incomplete. Give it `origin`, `kind`, and `verified` as true or false.")
    return Injection(origin, kind, verified)


def _instructions(run: Run, prompts: Mapping[str, list[tuple[str, str]]]) -> str | None:
    """Return the run's policy and system prompts, without those that a step already holds."""
    by_agent: dict[str, dict[str, None]] = defaultdict(dict)
    stated = [pair for pairs in prompts.values() for pair in pairs]
    if run.instructions and "instructions" not in prompts:  # the reader knows its own format's keys best
        policy = [text for _, text in prompts.get("policy", ()) if text not in run.instructions]
        stated = [("", text) for text in (*policy, run.instructions)]
    for agent, text in stated:
        if text and all(step.content.strip() != text for step in run.steps):
            by_agent[agent][text] = None
    return text_of(joined_instructions((agent, "\n\n".join(own)) for agent, own in by_agent.items())) or None


def from_run(run: Run, origin: Origin, remarks: Remarks, outcome: str | None = None) -> Trajectory:
    """Build a run's log. `outcome` is the value of --outcome."""
    place, fields = origin.place, fields_of(run.wrapper, origin.place, "each log as an object")
    task, task_id = stated_task(fields) or run.task, first_text(fields, "question_id", "task_id")
    task_for_id, named = task, {}
    # A `task` such as easy_refund is only a name, so the request that the reader found becomes the task.
    if _TASK_NAME.fullmatch(task) and run.task and "synthetic" not in fields:  # our own records have that key
        task, named = run.task, {"task_name": task}
    subset = first_text(fields, "subset") or origin.subset
    prompts = stated_prompts(fields)
    if subset in SUBSETS:  # Who&When's Hub copy lacks them, and its published results were made without
        prompts.pop("system_prompt", None)
    others = sorted(
        key
        for key in fields.keys() - LOG_KEYS - {*ERROR_KEYS, *START_KEYS, *prompts}
        if not isinstance(fields[key], list)
    )
    if not task and (unread := [key for key in others if isinstance(fields[key], str)]):
        remarks.notes.append(f"{place}: no `question`, so the task is empty. Not read: {unread}.")
    elif "mistake_step" not in fields and get_close_matches("mistake_step", others, cutoff=0.85):
        remarks.notes.append(f"{place}: a key resembles `mistake_step`, but the log is unlabelled.")
    name = task_id or origin.name
    log_id = first_text(fields, "id", "run_id") or run.trace_id or (f"{subset}/{name}" if subset else name)
    label, succeeded = _label(fields, run.steps, place, remarks), _succeeded(run, fields, outcome, remarks)
    if label and (succeeded or run.wrapper.get("succeeded", True) is not None):
        succeeded = False
    is_open = (
        succeeded is None and not label and not outcome and run.wrapper.get("succeeded", True) is not None
    )
    if is_open and (key := unread_outcome(metadata(run.wrapper, ()))):
        remarks.notes.append(
            f"{place}: the outcome is unknown. If `{key}` gives it, pass --outcome {key}=VALUE with the "
            "value that means success."
        )
    return Trajectory(
        id=log_id,
        task_id=task_id or task_id_of(task_for_id, log_id),
        task=task,
        steps=with_kinds(run.steps, kinds_of(fields.get("kinds", {}), f"{place}, kinds")),
        label=label,
        subset=subset,
        correct_answer=first_text(fields, *ANSWER_KEYS) or None,
        synthetic=first_text(fields, "synthetic").lower() == "true",
        succeeded=succeeded,
        injection=_injection(fields["injection"], f"{place}, injection") if "injection" in fields else None,
        instructions=_instructions(run, prompts),
        error=stated_error(fields) or run.error or None,
        started=stated_start(fields) or iso_time(run.started),
        meta=scalars(run.meta) | named | metadata(run.wrapper, LOG_KEYS | prompts.keys()),
    )


def to_record(log: Trajectory) -> dict[str, Any]:
    """The record that reads back as the same log."""
    log = replace(log, parts=())
    record = {**asdict(log), "steps": [asdict(step) for step in log.steps], "wrong_steps": [*log.wrong_steps]}
    del record["alias"], record["given"], record["parts"], record["found_sound"]
    for step in record["steps"]:
        if not step["trace"]:
            del step["trace"]
    record["meta"] |= {key: own.text for key, own in log.meta.items() if isinstance(own, WrittenFloat)}
    record["agent_system"] = record.pop("system")  # in a request, `system` is the prompt
    if log.label:
        record["label"]["candidates"] = [{"step": n, "probability": p} for n, p in log.label.candidates]
    return record
