"""Find the patterns in a set of runs, asking a model only about those that no label explains."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from whowhen.errors import InputError, listed
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.model import Model
from whowhen.records import Attribution, Trajectory
from whowhen.reports.patterns import Pattern, group_failures, needs_answer
from whowhen.reports.patterns.values import Values, values_of
from whowhen.runtime.progress import progress
from whowhen.workflows.attribute import attribute

logger = logging.getLogger(__name__)


def compared(logs: Sequence[Trajectory], by: str | None, newest: str | None) -> Values | None:
    """Return each run's value of the key `by`, and warn of whatever would make the rates mislead."""
    if by is None and newest is not None:
        raise InputError("--newest names a value of the key in --by. Add --by, or leave it out.")
    values = None if by is None else values_of(logs, by, newest)
    unknown = [log.id for log in logs if log.succeeded is None and not (log.label or log.blamed)]
    if unknown and any(log.succeeded is not None for log in logs):
        logger.warning(
            "%d of %d runs don't say whether they succeeded, and count as failed (%s).",
            len(unknown),
            len(logs),
            listed(unknown),
        )
    if values is None:
        if len(unknown) == len(logs):
            logger.warning("No run says whether it succeeded, so all count as failed. See --outcome.")
        return None
    if not any(log.succeeded for log in logs if log.id in values.of):
        logger.warning(
            "No run with a %s is marked successful, so the rates are shares of the failures, and one "
            "pattern's fall is another's rise. Pass the successful runs too, with --outcome if needed.",
            by,
        )
    if without := [log.id for log in logs if log.id not in values.of]:
        logger.warning(
            "%d of %d runs have no %s, and are left out of the comparison (%s).",
            len(without),
            len(logs),
            by,
            listed(without),
        )
    if len(values.totals) == 1:
        logger.warning("There is only one %s, so nothing is compared.", by)
    return values


def unlabelled(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """Return the runs to ask a model about."""
    return list(filter(needs_answer, logs))


def answers_for(
    model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]
) -> dict[str, Attribution]:
    """Return the answers by run id. If labels explain every failure, no weights are loaded."""
    if not (wanted := unlabelled(logs)):
        return {}
    with closing(attribute(model, wanted, strategies)) as answered:
        return {log.id: answer for log, answer in progress("runs", answered, len(wanted))}


def _masked_values(values: Values, masking: Masking) -> dict[str, str]:
    """Mask the values together. One by one, they would all get the first placeholder."""
    stated = "\n".join(f'{values.key}="{value}"' for value in values.totals)
    run = MaskedRun(Trajectory(id="", task_id="", task=stated, steps=()), masking)
    return {value: run.text(value) for value in values.totals}


def masked_patterns(
    logs: Sequence[Trajectory], answers: dict[str, Attribution], values: Values | None, masking: Masking
) -> list[Pattern]:
    """Mask the runs, then group them. Otherwise a secret could be cut in half or end up in a pattern."""
    runs = masking.apply([log for log in logs if not log.succeeded], "the patterns")
    answers = {run.log.id: run.answer(answers[run.log.id]) for run in runs if run.log.id in answers}
    logs = [*(run.log for run in runs), *(log for log in logs if log.succeeded)]
    if unanswered := [run for run, answer in answers.items() if answer.step is None]:
        logger.warning("The model named no step in %d runs (%s).", len(unanswered), listed(unanswered))
    if values is None:
        return group_failures(logs, answers)
    shown = _masked_values(values, masking)
    logs = [replace(log, meta={values.key: shown.get(values.of.get(log.id, ""), "")}) for log in logs]
    return group_failures(logs, answers, values.key, newest=list(shown.values())[-1])
