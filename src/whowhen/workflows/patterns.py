"""Find the patterns in a set of runs, asking a model only about those that no label explains."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from whowhen.errors import InputError, listed
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.chat import titles
from whowhen.models.chat.completions import NO_REPLY
from whowhen.models.chat_models import ChatModel, RemoteModel
from whowhen.models.model import Model
from whowhen.models.step_model import StepModel
from whowhen.records import Attribution, Trajectory, digest
from whowhen.reports.patterns import Pattern, Report, group_failures
from whowhen.reports.patterns.causes import cause_of, has_words
from whowhen.reports.patterns.summary import Outcomes, obstacle, outcomes_of, with_verdicts
from whowhen.reports.patterns.values import Values, values_of
from whowhen.runtime.progress import progress
from whowhen.strategies import NOTHING_WRONG
from whowhen.workflows.attribute import Cost, attribute, most_cost

logger = logging.getLogger(__name__)

NAMED = 20  # a judge names this many patterns, unless more are shown
_SUCCESSES = 100  # enough to give a guess's rate among them within ten points

Answers = dict[str, Attribution]  # by run id


def compared(logs: Sequence[Trajectory], by: str | None, newest: str | None) -> Values | None:
    """Return the runs' values under `by`. Bad flags are refused here, before any model is asked."""
    if by is None and newest is not None:
        raise InputError("--newest names a value of the key in --by. Add --by, or leave it out.")
    return None if by is None else values_of(logs, by, newest)


def _outcomes(logs: Sequence[Trajectory], answers: Answers) -> Outcomes:
    return outcomes_of(with_verdicts(logs, answers)[0])


def require_verdict(
    logs: Sequence[Trajectory], answers: Answers, values: Values, masking: Masking, to_judge: bool = False
) -> None:
    """Refuse a --fail-on-rise that would pass whatever had happened.

    With `to_judge`, a judge has yet to decide the unknown outcomes, so check again with its answers.
    """
    outcomes = _outcomes(logs, answers)
    may_change = to_judge and outcomes.unknown and len(values.totals) > 1
    if not may_change and (why_not := obstacle(outcomes, values)):
        raise InputError(f"--fail-on-rise has no rates to compare. {why_not}")
    if values.order == "none":
        known = listed(list(_masked_values(values, masking).values()), 30)
        raise InputError(
            f"--fail-on-rise: the versions and start times don't settle which {values.key} is the newest. "
            f"Pass --newest with one of: {known}."
        )


def _judge_of(model: Model) -> ChatModel | None:
    """Return the chat model that takes any question. A generator knows only those that it was trained on."""
    parts = reversed(model.parts())  # a --judge comes after the --model
    return next((own for own in parts if isinstance(own, ChatModel) and not own.manifest), None)


def decides_outcomes(model: Model, strategies: Sequence[str]) -> bool:
    return isinstance(_judge_of(model), RemoteModel) and "ranked" in strategies


def _unexplained(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]) -> list[Trajectory]:
    """Return the failures that no label explains, and the runs of which a judge can say if they failed."""
    outcomes = _outcomes(logs, {})
    wanted = {log.id for log in outcomes.failed}
    if decides_outcomes(model, strategies):
        wanted |= {log.id for log in outcomes.unknown}
    explains = _judge_of(model) is not None and model.options.reasons is not False
    return [
        log
        for log in logs
        if log.id in wanted and (log.label is None or (explains and not has_words(log.label.reason)))
    ]


def costs(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str], count: int) -> list[Cost]:
    """Return the most that the answers can cost, and the titles of `count` patterns."""
    asked = _unexplained(model, logs, strategies)
    found = most_cost(model, asked, strategies)
    requests = min(count, len({log.id for log in [*asked, *_outcomes(logs, {}).failed]}) // 2)
    if requests and _judge_of(model):
        replies = requests * model.options.max_tokens
        found.append(Cost("titles", requests, requests * titles.MOST_TOKENS, replies))
    return found


def _answers(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str], what: str) -> Answers:
    if not logs:
        return {}
    with closing(attribute(model, logs, strategies)) as answered:
        return {log.id: answer for log, answer in progress(what, answered, len(logs))}


def _is_guess(answer: Attribution) -> bool:
    return answer.step is not None and (not answer.reason or answer.judge_cause == NOTHING_WRONG)


def _answers_for(model: Model, logs: Sequence[Trajectory], strategies: Sequence[str]) -> Answers:
    """If labels explain every failure, no weights are loaded. Successes go only to a model that is free."""
    answers = _answers(model, _unexplained(model, logs, strategies), strategies, "runs")
    own = model.parts()[0]
    guesses = any(_is_guess(answers[log.id]) for log in logs if log.id in answers and not log.label)
    if guesses and isinstance(own, StepModel):
        successes = sorted((log for log in logs if log.succeeded), key=lambda log: digest(log.id))
        answers |= _answers(own, successes[:_SUCCESSES], strategies, "successful runs")
    return answers


def _masked_values(values: Values, masking: Masking) -> dict[str, str]:
    return masking.values(values.key, values.totals)


def failures(logs: Sequence[Trajectory], answers: Answers) -> list[Trajectory]:
    """Return the runs that are put in patterns, as they were read."""
    failed = {log.id for log in _outcomes(logs, answers).failed}
    return [log for log in logs if log.id in failed]


def _masked_patterns(
    logs: Sequence[Trajectory], answers: Answers, values: Values | None, masking: Masking
) -> Report:
    """Mask the runs, then group them. Otherwise a secret could be cut in half or end up in a pattern."""
    failed = {log.id for log in failures(logs, answers)}
    runs = masking.apply([log for log in logs if log.id in failed or log.id in answers], "the patterns")
    answers = {run.log.id: run.answer(answers[run.log.id]) for run in runs if run.log.id in answers}
    masked = {run.log.id: run.log for run in runs}
    logs = [masked.get(log.id, log) for log in logs]
    unlabelled = [log.id for log in logs if log.id in failed and not log.label]
    if unanswered := [run for run in unlabelled if run in answers and answers[run].step is None]:
        logger.warning("The model named no step in %d runs (%s).", len(unanswered), listed(unanswered))
    if values is None:
        return group_failures(logs, answers)
    shown = _masked_values(values, masking)
    of = {run: shown[value] for run, value in values.of.items()}
    totals = {shown[value]: total for value, total in values.totals.items()}
    return group_failures(logs, answers, replace(values, of=of, totals=totals))


def _diagnosis(log: Trajectory, answer: Attribution | None, maskings: Sequence[Masking]) -> str:
    for masking in maskings:
        run = MaskedRun(log, masking)
        log, answer = run.log, answer and run.answer(answer)
    return cause_of(log, answer).diagnosis


def _named(
    report: Report,
    judge: ChatModel,
    logs: Sequence[Trajectory],
    answers: Answers,
    masking: Masking,
    count: int,
) -> Report:
    """Have the judge write titles and fixes. It moves no run, so the groups never depend on its mood."""
    by_id = {log.id: log for log in logs}
    # In Python, a model may have been loaded to mask more than the patterns do.
    maskings = list(dict.fromkeys([masking, judge.masking]))

    def named(pattern: Pattern) -> Pattern:
        diagnoses = {_diagnosis(by_id[run], answers.get(run), maskings) for run in pattern.runs}
        reply = judge.judge().title(sorted(diagnoses, key=digest))
        return replace(pattern, description=reply.reason or pattern.description, fix=reply.fix or pattern.fix)

    wanted = {
        place: own
        for place, own in enumerate(report.patterns)
        if (place < count or own.changed) and not own.guess and len(own.runs) > 1
    }
    if not wanted:
        return report
    judge.open()
    with judge.answering([]), ThreadPoolExecutor(judge.concurrency) as pool:
        try:
            done = dict(zip(wanted, pool.map(named, wanted.values()), strict=True))
        except BaseException:
            judge.stop()  # or leaving the pool would wait for every request in flight
            raise
    return replace(report, patterns=[done.get(place, own) for place, own in enumerate(report.patterns)])


def find(
    model: Model,
    logs: Sequence[Trajectory],
    strategies: Sequence[str],
    values: Values | None,
    masking: Masking,
    count: int = NAMED,
) -> tuple[Report | None, Answers]:
    """Return the masked patterns and the real answers. While the answers are placeholders, there are none."""
    answers, options = _answers_for(model, logs, strategies), model.options
    if (options.preview and answers) or (options.ledger.batch and options.ledger.failures[NO_REPLY]):
        return None, answers
    report = _masked_patterns(logs, answers, values, masking)
    judge = _judge_of(model)
    return (_named(report, judge, logs, answers, masking, count) if judge else report), answers


def warn_of_caveats(report: Report) -> None:
    """For records, which a program may read without looking at their `summary`, and which may be none."""
    for caveat in report.summary.caveats:
        logger.warning("%s", caveat)
