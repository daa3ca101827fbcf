"""Find the predictions that a user names, and check them against the logs that they answer for."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from whowhen.data.corpus import Corpus, task_groups, tested_hash
from whowhen.errors import InputError, listed
from whowhen.evaluation import paper_files
from whowhen.evaluation.figures import METRICS_FILE, Metrics, read_metrics
from whowhen.evaluation.predictions import (
    COMMONEST,
    FILES,
    MODEL,
    PREDICTIONS_FILE,
    RANKER,
    TABLE_FILE,
    Prediction,
    Systems,
    read_predictions,
    read_systems,
)
from whowhen.records import Trajectory
from whowhen.runtime.files import read_text

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    source: str
    predictions: list[Prediction]
    logs: list[Trajectory]
    metrics: Metrics | None = None  # of a result folder
    beside: Systems = field(default_factory=dict)  # that folder's other rows


def _fitted(prediction: Prediction, log: Trajectory, source: str) -> Prediction:
    answer, steps = replace(prediction.answer, id=log.id), range(len(log.steps))
    if answer.scores is not None and len(answer.scores) != len(steps):
        raise InputError(
            f"{source}: {log.id!r} has {len(answer.scores)} `scores`, but its log has {len(steps)} steps. "
            "Give one for each step that `whowhen show` prints, or leave them out."
        )
    if not all(map(math.isfinite, answer.scores or ())):
        raise InputError(
            f"{source}: {log.id!r} has `scores` that are not finite. Repair them or leave them out."
        )
    if outside := [step for step in answer.suspects or () if step not in steps]:
        raise InputError(
            f"{source}: {log.id!r} has step {outside[0]} among its `suspects`, but its log has steps 0 to "
            f"{steps[-1]}. Repair them or leave them out."
        )
    if answer.agent is None and answer.step is not None and answer.step in steps:
        return replace(
            prediction, answer=replace(answer, agent=log.steps[answer.step].agent), agent_inferred=True
        )
    return replace(prediction, answer=answer)


def matched(predictions: Sequence[Prediction], logs: Sequence[Trajectory], source: str) -> list[Prediction]:
    """Return the predictions for these logs. An id's case matters only where two logs differ by it."""
    by_id = {log.id: log for log in logs}
    by_folded = {log_id.casefold(): by_id[log_id] for log_id in sorted(by_id)}
    aliases = Counter(log.alias for log in logs)
    by_id = {log.alias: log for log in logs if log.alias and aliases[log.alias] == 1} | by_id
    found, unknown = [], set()
    for prediction in predictions:
        given = prediction.answer.id
        if log := by_id.get(given) or by_folded.get(given.casefold()):
            found.append(_fitted(prediction, log, source))
        else:
            unknown.add(given)
    if repeated := [key[0] for key, count in Counter(p.key for p in found).items() if count > 1]:
        raise InputError(f"{source}: {repeated[0]!r} is predicted twice, under two ids. Keep one.")
    if not found:
        raise InputError(
            f"{source}: no id matches a labelled log. It has ids like {predictions[0].answer.id!r}, "
            f"and the data like {logs[0].id!r}. Use the ids that `whowhen show` prints."
        )
    if unknown:
        logger.warning(
            "%s: %d ids match no labelled log and are not scored (%s).",
            source,
            len(unknown),
            listed(sorted(unknown)),
        )
    if inferred := sum(prediction.agent_inferred for prediction in found):
        logger.warning(
            "%s: %d predictions name no agent, so each step's speaker is scored.", source, inferred
        )
    return found


def _of_split_tasks(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> int:
    """Count the logs whose task lay in several folds."""
    groups, folds = task_groups(logs), defaultdict(set)
    group_of = {log.id: groups[log.task_id] for log in logs}
    for prediction in predictions:
        folds[prediction.seed, group_of[prediction.answer.id]].add(prediction.fold)
    split = {group for (_, group), own in folds.items() if len(own) > 1}
    return sum(group in split for group in group_of.values())


def _shared_baselines(folder: Path, predictions: Sequence[Prediction]) -> Systems:
    """Read another folder's baselines, and keep those for the same logs and seeds as `predictions`."""
    wanted, systems = {(p.answer.id, p.seed or 0, p.label_budget) for p in predictions}, read_systems(folder)
    return {
        name: [p for p in systems[name] if (p.answer.id, p.seed or 0, p.label_budget) in wanted]
        for name in (COMMONEST, RANKER)
        if name in systems
    }


def _answered(logs: Sequence[Trajectory], predictions: Sequence[Prediction]) -> list[Trajectory]:
    ids = {prediction.answer.id for prediction in predictions}
    return [log for log in logs if log.id in ids]


def _result_metrics(folder: Path, predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> Metrics:
    """Read a result folder's metrics, and warn if it is not held out. `logs` are those that it answers."""
    metrics = read_metrics(folder)
    # The first release's `run` didn't count these, and grouped tasks by id alone.
    is_counted = "logs_of_trained_tasks" in metrics.model_fields_set
    by_task = metrics.protocol.get("split", "task") == "task"
    if by_task and not is_counted and (split := _of_split_tasks(predictions, logs)):
        metrics = metrics.model_copy(update={"logs_of_trained_tasks": split})
    if seen := metrics.logs_of_trained_tasks:
        logger.warning(
            "%s: NOT held out. Its adapter was trained on the tasks of %s of its logs.", folder, seen
        )
    return metrics


def _other_data(folder: Path, metrics: Metrics, source: str, found: int) -> InputError:
    """Say why a result's hash differs. `found` of its logs are in the data."""
    place = f"{folder / METRICS_FILE}, key data.hash"
    if found < metrics.data.logs:
        return InputError(
            f"{place}: this folder was tested on {metrics.data.logs} logs, and {source} has a label for "
            f"{found} of them. Pass all the data that it was tested on, each as its own --data. "
            "`report` then compares on the logs that the results share."
        )
    cure = "Pass that data"
    if not metrics.logs_of_trained_tasks:
        cure += f", or name {folder / PREDICTIONS_FILE} to score its answers against these labels"
    return InputError(f"{place}: this folder was made from other logs or labels than {source} has. {cure}.")


def _in_folder(path: Path, corpus: Corpus, logs: Sequence[Trajectory]) -> Answers:
    predictions = matched(read_predictions(path / PREDICTIONS_FILE), logs, str(path))
    if not (path / METRICS_FILE).exists():
        return Answers(str(path), predictions, list(logs))
    own = _answered(logs, predictions)
    metrics = _result_metrics(path, predictions, own)
    if metrics.data.hash not in (tested_hash(own), tested_hash(map(corpus.as_read_alone, own))):
        raise _other_data(path, metrics, corpus.source, len(own))
    beside = _shared_baselines(path / metrics.baselines_in, predictions) if metrics.baselines_in else {}
    beside |= {name: theirs for name, theirs in read_systems(path).items() if name != MODEL}
    return Answers(str(path), predictions, own, metrics, beside)


def read_answers(given: Path | Sequence[Prediction], corpus: Corpus, logs: Sequence[Trajectory]) -> Answers:
    """Read one result. A result folder, or a file in one, answers for its own logs; any other for all."""
    if not isinstance(given, Path):
        return Answers("predictions", matched(given, logs, "predictions"), list(logs))
    if given.is_dir():
        return _in_folder(given, corpus, logs)
    if paper_files.is_upstream_file(given, text := read_text(given)):
        logs = paper_files.covered(given, corpus, logs)
        predictions = paper_files.read_blocks(given, text, corpus, logs)
    else:
        predictions = read_predictions(given)
    predictions = matched(predictions, logs, str(given))
    beside = (given.with_name(name) for name in (METRICS_FILE, TABLE_FILE))
    if given.name in FILES.values() and all(path.exists() for path in beside):
        logs = _answered(logs, predictions)
        _result_metrics(given.parent, predictions, logs)  # for its warning
    return Answers(str(given), predictions, list(logs))


def warn_of_missing(answers: Answers) -> None:
    given = defaultdict(set)
    for p in answers.predictions:
        given[p.answer.strategy, p.seed if p.label_budget is None else "any draw"].add(p.answer.id)
    for strategy in dict.fromkeys(strategy for strategy, _ in given):
        everywhere = set.intersection(*(ids for (name, _), ids in given.items() if name == strategy))
        if missing := len(answers.logs) - len(everywhere):
            logger.warning(
                "%s: %d of %d logs have no prediction (%s) and count as wrong.",
                answers.source,
                missing,
                len(answers.logs),
                strategy,
            )
