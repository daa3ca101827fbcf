"""A set of logs, and what looks wrong in it."""

import hashlib
import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from whowhen.data_prep.records import digest, normalised
from whowhen.errors import InputError
from whowhen.trajectory import Trajectory, label_of, same_agent

logger = logging.getLogger(__name__)


@dataclass
class Corpus:
    source: str
    logs: list[Trajectory]
    notes: list[str] = field(default_factory=list)
    folds: dict[int, dict[str, int]] = field(default_factory=dict)  # prepared data: seed, task id, fold
    files: dict[str, str] = field(default_factory=dict)  # id, file name: of logs that have their own file

    def labelled(self) -> list[Trajectory]:
        """The labelled logs in id order, so that results don't depend on which copy was read."""
        logs = sorted((log for log in self.logs if log.label), key=lambda log: log.id)
        if not logs:
            raise InputError(
                f"{self.source}: no log has a label. Mark steps on the page of `whowhen show --html` "
                "and pass its export as --labels, or add `mistake_step`, counted from 0, to each log."
            )
        for finding in audit(self.logs):
            logger.warning("%s", finding)
        return logs


def natural(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """The logs to test on and fit baselines to. Synthetic ones count only if others span under two tasks."""
    real = [log for log in logs if not log.synthetic]
    return real if len({log.task_id for log in real}) > 1 else list(logs)


def listed(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def findings(logs: Sequence[Trajectory]) -> dict[str, list[str]]:
    """For each thing that looks wrong, the ids of the logs that have it. Nothing is changed."""
    task_ids = defaultdict(set)
    for log in logs:
        task_ids[normalised(log.task)].add(log.task_id)
    found = {
        "no label, so left out of training and scoring": [log for log in logs if not log.label],
        "the labelled agent is not the speaker at the labelled step; left as labelled": [
            log
            for log in logs
            if log.label and not same_agent(log.label.agent, log.steps[log.label.step].agent)
        ],
        "the same task text under different task ids, which folds may separate": [
            log for log in logs if log.task and len(task_ids[normalised(log.task)]) > 1
        ],
        "an injected fault that no replay verified": [
            log for log in logs if log.injection and not log.injection.verified
        ],
        "no task text": [log for log in logs if not log.task],
        "a step with no text": [log for log in logs if any(not step.content.strip() for step in log.steps)],
    }
    return {what: sorted(log.id for log in cases) for what, cases in found.items() if cases}


def audit(logs: Sequence[Trajectory]) -> list[str]:
    return [
        f"{len(ids)} of {len(logs)} logs: {what} ({listed(ids)})." for what, ids in findings(logs).items()
    ]


def data_hash(logs: Iterable[Trajectory]) -> str:
    """A hash of all that can change a result. Every copy of the same data gives the same one."""
    total = hashlib.sha256()
    for log in sorted(logs, key=lambda log: log.id):
        steps = [[step.agent, step.note, step.content] for step in log.steps]
        label = log.label and [log.label.agent, log.label.step]
        fields = [log.id, log.task_id, log.subset, log.task, log.correct_answer, steps, label]
        total.update(json.dumps(fields + ["synthetic"] * log.synthetic).encode())
    return total.hexdigest()


def step_counts(logs: Sequence[Trajectory]) -> dict[str, dict[int, int]]:
    """For each subset, how often each step is the labelled one."""
    counts: dict[str, Counter[int]] = defaultdict(Counter)
    for log in natural(logs):
        counts[log.subset or ""][label_of(log).step] += 1
    return {subset: dict(sorted(steps.items())) for subset, steps in counts.items()}


def task_marks(log: Trajectory) -> set[str]:
    """Hashes by which an adapter can recognise a task without storing its text.

    Short ids such as "1" recur in unrelated data, so they count only for a log without task text.
    """
    marks = {digest(f"text {normalised(log.task)}")} if log.task else set()
    if len(log.task_id) >= 12 or not log.task:
        marks.add(digest(f"id {log.task_id}"))
    return marks
