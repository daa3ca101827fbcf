"""Folds grouped by task, and the shuffled-text control. Neither looks at a label."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from whowhen.data_prep.corpus import Corpus, natural
from whowhen.data_prep.records import digest
from whowhen.errors import InputError
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)

STANDARD_FOLDS = 5


def assign_folds(logs: Sequence[Trajectory], count: int, seed: int) -> dict[str, int]:
    """Each task's fold. Tasks are dealt out subset by subset, so every fold has its share of each.

    The order is a hash, not a random generator's, so that no library's version can change a fold.
    """
    subsets = defaultdict(set)
    for log in logs:
        subsets[log.task_id].add(log.subset or "")
    tested = {log.task_id for log in natural(logs)}
    tasks = sorted(
        subsets, key=lambda task: (task not in tested, sorted(subsets[task]), digest(f"{seed} {task}"))
    )
    return {task: index % count for index, task in enumerate(tasks)}


def require_tasks(corpus: Corpus, logs: Sequence[Trajectory], least: int = 2) -> set[str]:
    """Training needs two tasks, so that its inner folds can hold one out."""
    tasks = {log.task_id for log in logs}
    if len(tasks) < least:
        raise InputError(
            f"{corpus.source}: this needs labelled logs of {least} different tasks, and there are "
            f"{len(tasks)}. Label more, or give each task its own `question_ID`."
        )
    return tasks


def folds_of(corpus: Corpus, logs: Sequence[Trajectory], count: int, seed: int) -> dict[str, int]:
    """The folds that `prepare` stored, if they are the ones asked for, or else new ones."""
    tasks = require_tasks(corpus, natural(logs), 4 if count == 2 else 3)
    if len(tasks) < count:
        raise InputError(
            f"{corpus.source}: {len(tasks)} labelled tasks can't fill {count} folds. "
            "Label logs of more tasks, or lower protocol.folds."
        )
    stored = corpus.folds.get(seed, {})
    if {stored.get(task) for task in tasks} == set(range(count)) and all(
        log.task_id in stored for log in logs
    ):
        return stored
    if corpus.folds:
        logger.warning(
            "%s: no stored split into %d folds for seed %d; making one.", corpus.source, count, seed
        )
    return assign_folds(logs, count, seed)


def standard_folds(corpus: Corpus, logs: Sequence[Trajectory], required: bool) -> dict[str, int]:
    """The folds of `run` at its defaults. Empty if there are too few tasks, unless they are required."""
    if required:
        require_tasks(corpus, natural(logs), STANDARD_FOLDS)
    enough = len({log.task_id for log in natural(logs)}) >= STANDARD_FOLDS
    return folds_of(corpus, logs, STANDARD_FOLDS, 0) if enough else {}


def shuffle_text(log: Trajectory) -> Trajectory:
    """Deal a log's texts out to its steps at random. Speakers, order and label stay."""
    order = sorted(range(len(log.steps)), key=lambda index: digest(f"{log.id} {index}"))
    steps = (
        replace(step, content=log.steps[index].content) for step, index in zip(log.steps, order, strict=True)
    )
    return replace(log, steps=tuple(steps))
