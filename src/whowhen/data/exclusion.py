"""Keep other data's tasks out of training."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from whowhen.data.corpus import Corpus, has_telling_id, task_groups
from whowhen.data.sources import Data, read_each
from whowhen.errors import InputError, listed
from whowhen.records import Trajectory

logger = logging.getLogger(__name__)


def _apart(logs: Sequence[Trajectory], side: object) -> list[Trajectory]:
    """Prefix task ids that unrelated data may share by chance, so that they match only within `side`."""
    return [log if has_telling_id(log) else replace(log, task_id=f"{side}\0{log.task_id}") for log in logs]


def without_tasks_of(corpus: Corpus, other: Data, cure: str = "exclude less") -> Corpus:
    parts = read_each(other)
    names = listed([part.source for part in parts])
    ours = _apart(corpus.logs, "")
    theirs = [log for index, part in enumerate(parts) for log in _apart(part.logs, index)]
    groups = task_groups([*ours, *theirs])
    taken = {groups[log.task_id] for log in theirs}
    kept = [log for log, own in zip(corpus.logs, ours, strict=True) if groups[own.task_id] not in taken]
    if not kept or (any(log.label for log in corpus.logs) and not any(log.label for log in kept)):
        which = "labelled log" if kept else "log"
        raise InputError(
            f"{corpus.source}: every {which}'s task is also in {names}, so nothing is "
            f"left to learn from. Add other data, or {cure}."
        )
    note = f"Excluded {len(ours) - len(kept)} of {len(ours)} logs, whose tasks are also in {names}."
    logger.info("%s", note)
    return replace(corpus, logs=kept, notes=[*corpus.notes, note])
