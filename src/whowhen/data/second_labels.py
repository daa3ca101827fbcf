"""A second opinion on logs that have labels. It is kept apart from them, so that nothing trains on it."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.data.corpus import Corpus
from whowhen.data.published.agentrx import root_causes
from whowhen.data.published.data_set import rows_in
from whowhen.errors import InputError, gist, listed
from whowhen.logs.label_rows import LabelsFile
from whowhen.logs.labels import Labeller
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Origin, Remarks, label_at
from whowhen.logs.who_and_when import SUBSETS
from whowhen.records import Label, Trajectory

logger = logging.getLogger(__name__)


def _from_agentrx(
    rows: list[Any], path: Path, logs: Sequence[Trajectory], remarks: Remarks
) -> dict[str, Label]:
    try:
        given = root_causes(rows)
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{path}: not as AgentRx published it ({gist(error)}). Get it again.") from None
    by_task = defaultdict(list)
    # It names a run by its task, and has no run of the teams that share tasks with Magentic-One.
    for log in (own for own in logs if own.subset != SUBSETS[0]):
        by_task[log.task_id.removeprefix("tau-retail-")].append(log)
    labels, unmatched = {}, []
    for name, label in given.items():
        if len(by_task[name]) == 1:
            (log,), place = by_task[name], f"{path}, run {name} (its step_number less 1)"
            labels[log.id] = label_at(log.steps, label.step, label.agent, "", place, Remarks())
        else:
            unmatched.append(name)
    if unmatched:
        remarks.notes.append(f"{path}: {len(unmatched)} runs fit no log or several ({listed(unmatched)}).")
    return labels


def labels_in_files(paths: Sequence[Path], corpus: Corpus, options: ReadOptions) -> dict[str, Label]:
    """Return the labels that the files give, by log id, ignoring those inside the logs."""
    bare = [
        Found(
            replace(log, label=None, blamed=None, wrong_steps=()),
            corpus.origins.get(log.id) or Origin(log.id, log.id),
            own_label=log.label,
        )
        for log in corpus.logs
    ]
    labeller = Labeller(bare, remarks := Remarks(), options)
    for path in paths:
        labeller.read(LabelsFile(path))
    labeller.apply()
    for note in remarks.brief():
        logger.warning("%s", note)
    return {found.log.id: found.log.label for found in bare if found.log.label}


def read_second_labels(corpus: Corpus, options: ReadOptions) -> dict[str, Label]:
    """Read --second-labels, a labels file or AgentRx's ground truth, by the id of each labelled log."""
    if not (path := options.second_labels):
        return {}
    rows, remarks = rows_in(path), Remarks()
    if any(isinstance(row, dict) and "root_cause" in row for row in rows):
        given = _from_agentrx(rows, path, corpus.logs, remarks)
    else:
        given = labels_in_files([path], corpus, options)
    labels = {log.id: given[log.id] for log in corpus.logs if log.label and log.id in given}
    for note in remarks.brief():
        logger.warning("%s", note)
    if not labels:
        raise InputError(
            f"{path}: gives a step for no labelled log of {corpus.source}. Pass the data that it is about."
        )
    return {log_id: replace(own, agent=options.new_name(own.agent)) for log_id, own in labels.items()}
