"""Folds grouped by task, and the shuffled-text control. Neither looks at which step is labelled.

Each data source is divided on its own, so a log's fold doesn't depend on what it is mixed with. A task
that two sources share may then lie in two folds. So choose training logs with `of_other_tasks`, and
never by their fold.
"""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from whowhen.data.corpus import Corpus, DataSource, natural, only_blames, task_count, task_groups
from whowhen.errors import InputError
from whowhen.records import Trajectory, digest

logger = logging.getLogger(__name__)

STANDARD_FOLDS = 5


def assign_folds(logs: Sequence[Trajectory], count: int, seed: int) -> dict[str, int]:
    """Each task id's fold. Tasks are dealt out subset by subset, so every fold has its share of each.

    The order is a hash, not a random generator's, so that no library's version can change a fold.
    """
    groups, subsets = task_groups(logs), defaultdict(set)
    for log in logs:
        subsets[groups[log.task_id]].add(log.subset or "")
    tested = {groups[log.task_id] for log in natural(logs)}
    tasks = sorted(
        subsets, key=lambda task: (task not in tested, sorted(subsets[task]), digest(f"{seed} {task}"))
    )
    folds = {task: index % count for index, task in enumerate(tasks)}
    return folds | {task_id: folds[group] for task_id, group in groups.items()}


def require_tasks(corpus: Corpus, logs: Sequence[Trajectory], least: int = 2) -> None:
    """Training needs two tasks, so that its inner folds can hold one out."""
    if (tasks := task_count(logs)) < least:
        raise InputError(
            f"{corpus.source}: this needs labelled logs of {least} different tasks, and there are {tasks}. "
            "Logs that share a `question_ID` or a task text are of one task. Label more, or give each task "
            "its own id and text."
        )


def _has_folds(folds: Mapping[str, int], count: int) -> bool:
    return set(folds.values()) == set(range(count))


def _pooled(corpus: Corpus, count: int) -> list[DataSource]:
    """Return the sources, with those that have too few tasks to fill the folds joined into one."""
    sources: list[DataSource] = []
    pool: list[Trajectory] = []
    for source in corpus.sources:
        is_divided = any(_has_folds(folds, count) for folds in source.stored_folds.values())
        if is_divided or task_count(natural(source.logs)) >= count:
            sources.append(source)
        else:
            pool += source.logs
    return [*sources, DataSource(corpus.source, pool)] if pool else sources


def _task_folds(source: DataSource, count: int, seed: int) -> dict[str, int]:
    """Return the folds that `prepare` stored if they are those asked for and split no task, or new ones."""
    logs = [log for log in source.logs if log.label or only_blames(log)]
    folds = assign_folds(logs, count, seed)
    if not source.stored_folds:
        return folds
    stored, groups = source.stored_folds.get(seed, {}), task_groups([log for log in logs if log.label])
    if not _has_folds(stored, count) or groups.keys() - stored.keys():
        logger.warning("%s: no stored split into %d folds for seed %d; making one.", source.name, count, seed)
    elif any(stored[task_id] != stored[group] for task_id, group in groups.items()):
        logger.warning(
            "%s: its stored folds separate logs with the same task text; making new ones.", source.name
        )
    else:
        folds |= stored
    return folds


def folds_of(corpus: Corpus, count: int, seed: int) -> dict[str, int]:
    """Return the fold of each log that has a label, by the log's id."""
    folds: dict[str, int] = {}
    for source in _pooled(corpus, count):
        by_task = _task_folds(source, count, seed)
        folds |= {log.id: by_task[log.task_id] for log in source.logs if log.task_id in by_task}
    return folds


def standard_folds(corpus: Corpus) -> dict[str, int]:
    """Return the folds of `run` at its defaults, or nothing if there are too few tasks to fill them."""
    return folds_of(corpus, STANDARD_FOLDS, 0) if task_count(natural(corpus.logs)) >= STANDARD_FOLDS else {}


def folds_record(corpus: Corpus, count: int, seeds: Sequence[int]) -> dict[str, Any]:
    """Return the part of prepared.json that `prepared_sources` reads back."""
    kept = {log.id for log in corpus.logs}
    records = [
        {
            "subsets": {log.id: log.subset for log in source.logs if log.id in kept},
            "folds": {seed: _task_folds(source, count, seed) for seed in seeds},
        }
        for source in _pooled(corpus, count)
    ]
    return {"sources": records} if len(records) > 1 else {"folds": records[0]["folds"]}


def shuffle_text(log: Trajectory) -> Trajectory:
    """Deal a log's texts out to its steps at random. Speakers, order and label stay."""
    order = sorted(range(len(log.steps)), key=lambda index: digest(f"{log.id} {index}"))
    steps = (
        replace(step, content=log.steps[index].content) for step, index in zip(log.steps, order, strict=True)
    )
    return replace(log, steps=tuple(steps))
