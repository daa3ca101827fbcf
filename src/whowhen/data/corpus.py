"""A set of logs, and what looks wrong in it."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whowhen.data.task_texts import cut_copies, openings
from whowhen.errors import InputError, listed
from whowhen.logs.run_fields import Origin
from whowhen.records import Trajectory, digest, label_of, normalised, same_agent

logger = logging.getLogger(__name__)

MODEL_LABELLED = "labelled by a model, not by a person"
# Their `task` is a simulated customer's first message, such as "I need to cancel my flight."
_OPENINGS_ONLY = ("tau2-retail", "tau2-airline")


@dataclass(frozen=True)
class DataSource:
    """The logs of one DATA argument, with the subsets that they have when it is read alone."""

    name: str
    logs: Sequence[Trajectory]
    stored_folds: Mapping[int, Mapping[str, int]] = field(default_factory=dict)  # seed, task id, fold


@dataclass
class Corpus:
    source: str
    logs: list[Trajectory]
    notes: list[str] = field(default_factory=list)
    # They keep the logs that are later dropped from `logs`, so that dropping some moves no other's fold.
    sources: list[DataSource] = field(default_factory=list, compare=False, repr=False)
    files: dict[str, str] = field(default_factory=dict)  # id, file name: of logs that have their own file
    require_labels_used: Callable[[], None] = field(default=lambda: None, compare=False, repr=False)
    named_subsets: frozenset[str] = frozenset()  # ids of the logs whose subset is their source's name
    # For each log from a prepared folder: that folder, and the id that the log has there.
    prepared: dict[str, tuple[Path, str]] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict, compare=False, repr=False)  # by id

    def __post_init__(self) -> None:
        self.sources = self.sources or [DataSource(self.source, self.logs)]

    def as_read_alone(self, log: Trajectory) -> Trajectory:
        return replace(log, subset=None) if log.id in self.named_subsets else log

    def labelled(self) -> list[Trajectory]:
        """The labelled logs in id order, so that results don't depend on which copy was read."""
        self.require_labels_used()
        logs = sorted((log for log in self.logs if log.label), key=lambda log: log.id)
        if not logs:
            missing = "a labelled step, only an agent" if any(map(only_blames, self.logs)) else "a label"
            raise InputError(
                f"{self.source}: no log has {missing}. Mark steps on the page of `whowhen show LOGS --html "
                "FILE` and pass its export as --labels, or add `mistake_step`, counted from 0, to each log."
            )
        for finding in audit(self.logs):
            logger.warning("%s", finding)
        return logs

    def trainable(self) -> list[Trajectory]:
        """The labelled logs, and the failed ones whose label names only an agent, in id order."""
        return sorted([*self.labelled(), *filter(only_blames, self.logs)], key=lambda log: log.id)


def only_blames(log: Trajectory) -> bool:
    return bool(log.blamed) and not log.label and not log.succeeded


def _identifying_text(log: Trajectory) -> str:
    """Return the task's text, or nothing where the same text may open another task."""
    return "" if log.subset in _OPENINGS_ONLY else log.task


def task_groups(logs: Sequence[Trajectory]) -> dict[str, str]:
    """For each task id, the least of those that name the same task: ids are joined by a shared text.

    A long text that was cut short counts as the whole one.
    """
    leader = {log.task_id: log.task_id for log in logs}

    def led(task_id: str) -> str:
        while leader[task_id] != task_id:
            leader[task_id] = task_id = leader[leader[task_id]]
        return task_id

    def join(*task_ids: str) -> None:
        least, other = sorted(map(led, task_ids))
        leader[other] = least

    first: dict[str, str] = {}
    for task, task_id in {(_identifying_text(log), log.task_id) for log in logs}:
        if text := normalised(task):
            join(first.setdefault(text, task_id), task_id)
    for cut, whole in cut_copies(first):
        join(first[cut], first[whole])
    return {task_id: led(task_id) for task_id in leader}


def task_count(logs: Sequence[Trajectory]) -> int:
    return len(set(task_groups(logs).values()))


def of_other_tasks(logs: Sequence[Trajectory], tested: Sequence[Trajectory]) -> list[Trajectory]:
    """Return the logs that a model may learn from if it is tested on `tested`."""
    groups = task_groups([*logs, *tested])
    tasks = {groups[log.task_id] for log in tested}
    return [log for log in logs if groups[log.task_id] not in tasks]


def natural(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """The logs to test on and fit baselines to, which all have a labelled step.

    Model-labelled ones, and after them synthetic ones, count only if the others span under two tasks.
    """
    stepped = [log for log in logs if log.label]
    real = [log for log in stepped if not log.synthetic]
    by_people = [log for log in real if not label_of(log).by]
    return next(
        (own for own in (by_people, real) if len(own) == len(stepped) or task_count(own) > 1), stepped
    )


def findings(logs: Sequence[Trajectory]) -> dict[str, list[str]]:
    """For each thing that looks wrong, the ids of the logs that have it. Nothing is changed."""
    task_ids = defaultdict(set)
    for log in logs:
        task_ids[normalised(_identifying_text(log))].add(log.task_id)
    found = {
        "no label, so left out of training and scoring": [
            log for log in logs if not (log.label or log.succeeded or only_blames(log))
        ],
        "a label that names only the agent, so never scored": list(filter(only_blames, logs)),
        MODEL_LABELLED: [log for log in logs if log.label and log.label.by],
        "the labelled agent is not the speaker at the labelled step; left as labelled": [
            log
            for log in logs
            if log.label and not same_agent(log.label.agent, log.steps[log.label.step].agent)
        ],
        "the same task text under different task ids, so they count as one task": [
            log for log in logs if _identifying_text(log) and len(task_ids[normalised(log.task)]) > 1
        ],
        "an injected fault that no replay verified": [
            log for log in logs if log.injection and not log.injection.verified
        ],
        "no task text": [log for log in logs if not log.task],
        # A tool may have nothing to return.
        "a step with no text": [
            log for log in logs if any(step.kind != "tool" and not step.content.strip() for step in log.steps)
        ],
    }
    return {what: sorted(log.id for log in cases) for what, cases in found.items() if cases}


def audit(logs: Sequence[Trajectory]) -> list[str]:
    return [
        f"{len(ids)} of {len(logs)} logs: {what} ({listed(ids)})." for what, ids in findings(logs).items()
    ]


def _later_fields(log: Trajectory) -> dict[str, object]:
    """Return the newer fields that are set, so that the hashes in stored results still hold."""
    fields: dict[str, object] = {"system": log.system, "blamed": log.blamed, "wrong_steps": log.wrong_steps}
    if label := log.label:
        fields |= {"by": label.by, "fault": label.fault, "candidates": label.candidates}
    if log.weight != 1:
        fields["weight"] = float(log.weight)
    return {name: value for name, value in fields.items() if value}


def label_texts(log: Trajectory) -> list[object] | None:
    """Return what a generator may be taught to write of a log's label, and whether it may."""
    label = log.label
    return [label.reason, label.analysis, label.fix, label.visible] if label else None


def details_hash(logs: Iterable[Trajectory]) -> str:
    """Hash what models read that `data_hash` leaves out. Stored results fix what that one covers."""
    details = [
        [
            log.error,
            log.instructions,
            label_texts(log),
            [[step.kind, step.tool, step.failed] for step in log.steps],
        ]
        for log in sorted(logs, key=lambda log: log.id)
    ]
    return digest(json.dumps(details))


def data_hash(logs: Iterable[Trajectory]) -> str:
    """A hash of the logs and their labels. Every copy of the same data gives the same one."""
    total = hashlib.sha256()
    for log in sorted(logs, key=lambda log: log.id):
        steps = [[step.agent, step.note, step.content] for step in log.steps]
        label = log.label and [log.label.agent, log.label.step]
        fields: list[object] = [log.id, log.task_id, log.subset, log.task, log.correct_answer, steps, label]
        if log.synthetic:
            fields.append("synthetic")
        if later := _later_fields(log):
            fields.append(later)
        total.update(json.dumps(fields).encode())
    return total.hexdigest()


def tested_hash(logs: Iterable[Trajectory]) -> str:
    """Hash logs that are only scored. Their weights in training make no difference to that."""
    return data_hash(replace(log, weight=1.0) for log in logs)


def step_counts(logs: Sequence[Trajectory]) -> dict[str, dict[int, int]]:
    """For each subset, how often each step is the labelled one."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for log in natural(logs):
        counts[log.subset or ""][label_of(log).step] += 1
    return {subset: dict(sorted(steps.items())) for subset, steps in counts.items()}


def has_telling_id(log: Trajectory) -> bool:
    """Short ids such as "1" recur in unrelated data, so they count only for a log without task text."""
    return len(log.task_id) >= 12 or not log.task


def task_marks(log: Trajectory) -> set[str]:
    """Hashes by which an adapter can recognise a task without storing its text."""
    marks = {digest(f"text {normalised(log.task)}")} if _identifying_text(log) else set()
    if has_telling_id(log):
        marks.add(digest(f"id {log.task_id}"))
    return marks


def of_marked_tasks(logs: Sequence[Trajectory], marks: Iterable[str]) -> list[Trajectory]:
    """The logs whose task, or a copy of it that was cut short, has one of these `task_marks`."""
    known, groups = set(marks), task_groups(logs)
    found = {groups[log.task_id] for log in logs if task_marks(log) & known}
    opened: dict[str, set[str]] = defaultdict(set)
    for task, task_id in {(_identifying_text(log), log.task_id) for log in logs}:
        for mark in {digest(f"text {text}") for text in openings(normalised(task))} & known:
            opened[mark].add(groups[task_id])
    # What opens several tasks is a shared preamble.
    found.update(*(own for own in opened.values() if len(own) == 1))
    return [log for log in logs if groups[log.task_id] in found]
