"""Find the patterns in a set of runs, asking a model only about those that no label explains."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from whowhen.errors import InputError, listed
from whowhen.masking.runs import Masking
from whowhen.models.model import Model
from whowhen.records import Attribution, Trajectory
from whowhen.reports.patterns import Report, group_failures
from whowhen.reports.patterns.summary import obstacle, outcomes_of
from whowhen.reports.patterns.values import Values, values_of
from whowhen.runtime.progress import progress
from whowhen.workflows.attribute import attribute

logger = logging.getLogger(__name__)


def compared(logs: Sequence[Trajectory], by: str | None, newest: str | None) -> Values | None:
    """Return the runs' values under `by`. Bad flags are refused here, before any model is asked."""
    if by is None and newest is not None:
        raise InputError("--newest names a value of the key in --by. Add --by, or leave it out.")
    return None if by is None else values_of(logs, by, newest)


def require_verdict(logs: Sequence[Trajectory], values: Values, masking: Masking) -> None:
    """Refuse a --fail-on-rise that would pass whatever had happened."""
    if why_not := obstacle(outcomes_of(logs), values):
        raise InputError(f"--fail-on-rise has no rates to compare. {why_not}")
    if values.order == "none":
        known = listed(list(_masked_values(values, masking).values()), 30)
        raise InputError(
            f"--fail-on-rise: the versions and start times don't settle which {values.key} is the newest. "
            f"Pass --newest with one of: {known}."
        )


def unlabelled(logs: Sequence[Trajectory]) -> list[Trajectory]:
    """Return the runs to ask a model about."""
    return [log for log in outcomes_of(logs).failed if log.label is None]


def answers_for(
    model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]
) -> dict[str, Attribution]:
    """Return the answers by run id. If labels explain every failure, no weights are loaded."""
    if not (wanted := unlabelled(logs)):
        return {}
    with closing(attribute(model, wanted, strategies)) as answered:
        return {log.id: answer for log, answer in progress("runs", answered, len(wanted))}


def _masked_values(values: Values, masking: Masking) -> dict[str, str]:
    return masking.values(values.key, values.totals)


def masked_patterns(
    logs: Sequence[Trajectory], answers: dict[str, Attribution], values: Values | None, masking: Masking
) -> Report:
    """Mask the runs, then group them. Otherwise a secret could be cut in half or end up in a pattern."""
    runs = masking.apply(outcomes_of(logs).failed, "the patterns")
    answers = {run.log.id: run.answer(answers[run.log.id]) for run in runs if run.log.id in answers}
    masked = {run.log.id: run.log for run in runs}
    logs = [masked.get(log.id, log) for log in logs]
    if unanswered := [run for run, answer in answers.items() if answer.step is None]:
        logger.warning("The model named no step in %d runs (%s).", len(unanswered), listed(unanswered))
    if values is None:
        return group_failures(logs, answers)
    shown = _masked_values(values, masking)
    of = {run: shown[value] for run, value in values.of.items()}
    totals = {shown[value]: total for value, total in values.totals.items()}
    return group_failures(logs, answers, replace(values, of=of, totals=totals))


def warn_of_caveats(report: Report) -> None:
    """For records, which a program may read without looking at their `summary`, and which may be none."""
    for caveat in report.summary.caveats:
        logger.warning("%s", caveat)
