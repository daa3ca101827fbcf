"""From predictions and labels to figures. A log without a prediction counts as wrong."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from whowhen.data.corpus import task_groups
from whowhen.evaluation.figures import Figures, Interval
from whowhen.evaluation.metrics import (
    NO_STEP,
    accuracies,
    exact_match,
    mean_with_interval,
    per_log,
)
from whowhen.evaluation.predictions import Prediction
from whowhen.records import Attribution, Trajectory, label_of, same_agent
from whowhen.strategies import ranking

Pairs = list[tuple[Trajectory, Attribution]]
Measure = Callable[[Trajectory, Attribution], float]

_LEAST_PROBABILITY = 1e-12  # so that one impossible label doesn't make the loss infinite


@dataclass(frozen=True)
class Section:
    """Logs that are scored together: a subset, and in a learning curve one number of labels."""

    subset: str
    label_budget: int | None
    logs: list[Trajectory]

    def of(self, predictions: Sequence[Prediction]) -> list[Prediction]:
        return [p for p in predictions if p.label_budget in (None, self.label_budget)]


def by_subset(logs: Sequence[Trajectory]) -> dict[str, list[Trajectory]]:
    names = sorted({log.subset or "" for log in logs})
    unnamed = "other logs" if len(names) > 1 else "all logs"
    return {name or unnamed: [log for log in logs if (log.subset or "") == name] for name in names}


def sections(subsets: dict[str, list[Trajectory]], *systems: Sequence[Prediction]) -> Iterator[Section]:
    """Yield a section for each subset, or for each of its points that every learning curve has.

    A point has the logs that some draw held out.
    """
    curves = []
    for predictions in systems:
        held_out = defaultdict(set)
        for prediction in predictions:
            if prediction.label_budget is not None:
                held_out[prediction.label_budget].add(prediction.answer.id)
        if held_out:
            curves.append(held_out)
    for subset, logs in subsets.items():
        if not curves:
            yield Section(subset, None, logs)
        for budget in sorted({budget for curve in curves for budget in curve}):
            if own := [log for log in logs if all(log.id in curve[budget] for curve in curves)]:
                yield Section(subset, budget, own)


def by_strategy(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    groups: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        groups.setdefault(prediction.answer.strategy, []).append(prediction)
    return groups


def paired(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> Pairs:
    """Pair each log with its answer, once for each seed, or for each draw of a curve that held it out."""
    answers = {(p.seed, p.answer.id): p.answer for p in predictions}
    drawn = {p.answer.id for p in predictions if p.label_budget is not None}
    return [
        (log, answers.get((seed, log.id)) or Attribution(id=log.id, strategy="", agent=None, step=None))
        for seed in dict.fromkeys(p.seed for p in predictions)
        for log in logs
        if log.id not in drawn or (seed, log.id) in answers
    ]


def is_hit(log: Trajectory, answer: Attribution) -> bool:
    return answer.step == label_of(log).step


def _per_log(pairs: Pairs, measure: Measure) -> dict[str, float]:
    return per_log([measure(*pair) for pair in pairs], [log.id for log, _ in pairs])


def mean(pairs: Pairs, measure: Measure) -> float:
    return fmean(_per_log(pairs, measure).values())


def tasks_of(logs: Sequence[Trajectory]) -> list[str]:
    groups = task_groups(logs)
    return [groups[log.task_id] for log in logs]


def mean_over(pairs: Pairs, logs: Sequence[Trajectory], measure: Measure) -> tuple[float, Interval]:
    """Return a measure's mean and its interval. Each log counts once, and tasks are resampled whole."""
    own = _per_log(pairs, measure)
    return mean_with_interval([own[log.id] for log in logs], tasks_of(logs))


def _top3(answer: Attribution) -> list[int]:
    return ranking(answer.step, answer.scores)[:3] if answer.scores else list(answer.suspects or ())[:3]


def _share(flags: Sequence[bool | None]) -> float | None:
    known = [flag is True for flag in flags if flag is not None]
    return fmean(known) if known else None


def has_probabilities(pairs: Pairs) -> bool:
    return all(a.scores and min(a.scores) >= 0 and abs(sum(a.scores) - 1) < 1e-3 for _, a in pairs)


def _surprise(log: Trajectory, answer: Attribution) -> float:
    return -math.log(max(_LEAST_PROBABILITY, (answer.scores or ())[label_of(log).step]))


def _suspect_figures(pairs: Pairs, logs: Sequence[Trajectory]) -> dict[str, Any]:
    if all(answer.suspects is None for _, answer in pairs):
        return {"suspect_coverage": None, "suspect_share": None}
    coverage, interval = mean_over(pairs, logs, lambda log, own: label_of(log).step in (own.suspects or ()))
    share = mean(pairs, lambda log, answer: len(set(answer.suspects or ())) / len(log.steps))
    return {"suspect_coverage": coverage, "suspect_interval": interval, "suspect_share": share}


def _token_figures(pairs: Pairs) -> dict[str, Any]:
    tokens = mean(pairs, lambda _, answer: answer.tokens)
    if any(answer.tokens and answer.reply_tokens is None for _, answer in pairs):
        return {"tokens": tokens, "prompt_tokens": None, "reply_tokens": None}
    replies = mean(pairs, lambda _, answer: answer.reply_tokens or 0)
    return {"tokens": tokens, "prompt_tokens": tokens - replies, "reply_tokens": replies}


def _where_they_apply(pairs: Pairs, logs: Sequence[Trajectory]) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    if any(answer.judge_tokens is not None for _, answer in pairs):
        figures["judge_tokens"] = mean(pairs, lambda _, answer: answer.judge_tokens or 0)
    if count := sum(bool(label_of(log).by) for log in logs):
        figures["model_labelled"] = count
    return figures


def figures(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> Figures:
    """Return the figures of one strategy, as means over seeds."""
    pairs, groups, ids = paired(predictions, logs), task_groups(logs), {log.id for log in logs}
    result = exact_match(
        predictions=[
            {"agent": a.agent or "", "step": NO_STEP if a.step is None else a.step, "top3": _top3(a)}
            for _, a in pairs
        ],
        references=[
            {"agent": label.agent, "step": label.step, "log": log.id, "task": groups[log.task_id]}
            for log, _ in pairs
            if (label := label_of(log))
        ],
    )
    return Figures(
        n=len(logs),
        **result,
        **_suspect_figures(pairs, logs),
        **_token_figures(pairs),
        **_where_they_apply(pairs, logs),
        loss=mean(pairs, _surprise) if has_probabilities(pairs) else None,
        unfamiliar=_share([answer.unfamiliar for _, answer in pairs]),
        shortened=_share([answer.shortened for _, answer in pairs]),
        causes=dict(Counter(answer.cause for _, answer in pairs if answer.cause).most_common()),
        agents_inferred=sum(p.agent_inferred and p.answer.id in ids for p in predictions),
    )


def chance(logs: Sequence[Trajectory]) -> Figures:
    """Return the exact mean score of a uniformly random step, so that no lucky draw is reported."""
    hits: dict[str, Sequence[float]] = {
        "agent": [fmean(same_agent(step.agent, label_of(log).agent) for step in log.steps) for log in logs],
        "step": [1 / len(log.steps) for log in logs],
    }
    return Figures(
        n=len(logs),
        **accuracies(hits, tasks_of(logs)),
        **_where_they_apply([], logs),
        top3_accuracy=fmean(min(1, 3 / len(log.steps)) for log in logs),
        no_answer=0,
        tokens=0,
        unfamiliar=None,
    )


def step_hits(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> list[float]:
    """Return for each log the share of its answers that name the decisive step."""
    hits = _per_log(paired(predictions, logs), is_hit)
    return [hits[log.id] for log in logs]


def by_substring(pairs: Pairs) -> dict[str, float]:
    """Return the accuracies under substring matching, where the answer 10 passes for the label 1."""
    return {
        "agent_accuracy": mean(pairs, lambda log, answer: label_of(log).agent in (answer.agent or "")),
        "step_accuracy": mean(pairs, lambda log, answer: str(label_of(log).step) in str(answer.step)),
    }
