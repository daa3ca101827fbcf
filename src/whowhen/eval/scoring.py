"""From predictions and labels to figures. A log without a prediction counts as wrong."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from whowhen.errors import InputError
from whowhen.eval.metrics import NO_STEP, AttributionAccuracy, accuracies, mean_with_interval
from whowhen.eval.predictions import Prediction
from whowhen.strategies import ranking
from whowhen.trajectory import Attribution, Trajectory, label_of, same_agent

logger = logging.getLogger(__name__)

Pairs = list[tuple[Trajectory, Attribution]]


def by_subset(logs: Sequence[Trajectory]) -> dict[str, list[Trajectory]]:
    names = sorted({log.subset or "" for log in logs})
    unnamed = "other logs" if len(names) > 1 else "all logs"
    return {name or unnamed: [log for log in logs if (log.subset or "") == name] for name in names}


def by_strategy(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    groups: dict[str, list[Prediction]] = {}
    for prediction in predictions:
        groups.setdefault(prediction.answer.strategy, []).append(prediction)
    return groups


def paired(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> Pairs:
    """Each log with its answer, once for each seed."""
    answers = {(p.seed, p.answer.id): p.answer for p in predictions}
    return [
        (log, answers.get((seed, log.id)) or Attribution(id=log.id, strategy="", agent=None, step=None))
        for seed in dict.fromkeys(p.seed for p in predictions)
        for log in logs
    ]


def _top3(answer: Attribution) -> list[int]:
    return ranking(answer.step, answer.scores)[:3] if answer.scores else list(answer.suspects or ())[:3]


def _share(flags: Sequence[bool | None]) -> float | None:
    known = [flag is True for flag in flags if flag is not None]
    return fmean(known) if known else None


def _suspect_figures(pairs: Pairs) -> dict[str, float | None]:
    """How often the suspects hold the decisive step, and the share of a log that they are."""
    if all(answer.suspects is None for _, answer in pairs):
        return {"suspect_coverage": None, "suspect_share": None}
    return {
        "suspect_coverage": fmean(label_of(log).step in (answer.suspects or ()) for log, answer in pairs),
        "suspect_share": fmean(len(answer.suspects or ()) / len(log.steps) for log, answer in pairs),
    }


def figures(predictions: Sequence[Prediction], logs: Sequence[Trajectory]) -> dict[str, Any]:
    """The figures of one strategy, as means over seeds."""
    pairs = paired(predictions, logs)
    result = AttributionAccuracy(keep_in_memory=True).compute(
        predictions=[
            {"agent": a.agent or "", "step": NO_STEP if a.step is None else a.step, "top3": _top3(a)}
            for _, a in pairs
        ],
        references=[
            {"agent": label_of(log).agent, "step": label_of(log).step, "task": log.task_id}
            for log, _ in pairs
        ],
    )
    return {
        "n": len(logs),
        **result,
        **_suspect_figures(pairs),
        "tokens": fmean(answer.tokens for _, answer in pairs),
        "unfamiliar": _share([answer.unfamiliar for _, answer in pairs]),
        "shortened": _share([answer.shortened for _, answer in pairs]),
        "causes": dict(Counter(answer.cause for _, answer in pairs if answer.cause).most_common()),
    }


def chance(logs: Sequence[Trajectory]) -> dict[str, Any]:
    """What a uniformly random step scores on average. Exact, so that no lucky draw is reported."""
    hits: dict[str, Sequence[float]] = {
        "agent": [fmean(same_agent(step.agent, label_of(log).agent) for step in log.steps) for log in logs],
        "step": [1 / len(log.steps) for log in logs],
    }
    return {
        "n": len(logs),
        **accuracies(hits, [log.task_id for log in logs]),
        "top3_accuracy": fmean(min(1, 3 / len(log.steps)) for log in logs),
        "no_answer": 0.0,
        "tokens": 0.0,
        "unfamiliar": None,
    }


def step_differences(
    ours: Sequence[Prediction], theirs: Sequence[Prediction], logs: Sequence[Trajectory]
) -> list[float]:
    """For each log, our hits less theirs, as means over seeds."""

    def hits(predictions: Sequence[Prediction]) -> list[float]:
        flat = [answer.step == label_of(log).step for log, answer in paired(predictions, logs)]
        return [fmean(flat[index :: len(logs)]) for index in range(len(logs))]

    return [a - b for a, b in zip(hits(ours), hits(theirs), strict=True)]


def step_gain(
    ours: Sequence[Prediction], theirs: Sequence[Prediction], logs: Sequence[Trajectory]
) -> dict[str, Any]:
    """The paired difference in step accuracy, which is far more exact than the two intervals suggest."""
    differences = step_differences(ours, theirs, logs)
    gain, interval = mean_with_interval(differences, [log.task_id for log in logs], least=-1)
    return {"gain": gain, "interval": interval}


def _by_substring(pairs: Pairs) -> dict[str, float]:
    """What a scorer that takes 10 for 1 would report."""
    return {
        "agent_accuracy": fmean(label_of(log).agent in (answer.agent or "") for log, answer in pairs),
        "step_accuracy": fmean(str(label_of(log).step) in str(answer.step) for log, answer in pairs),
    }


def warn_of_missing(predictions: Sequence[Prediction], logs: Sequence[Trajectory], source: Path) -> None:
    for name, group in by_strategy(predictions).items():
        if missing := len({log.id for log, answer in paired(group, logs) if not answer.strategy}):
            logger.warning(
                "%s: %d of %d logs have no prediction (%s) and count as wrong.",
                source,
                missing,
                len(logs),
                name,
            )


def score(
    predictions: Sequence[Prediction], logs: Sequence[Trajectory], source: Path, strategy: str | None = None
) -> dict[str, Any]:
    """The `score` record: one strategy's figures on all logs, then each strategy's on each subset."""
    groups = by_strategy(predictions)
    if strategy is None:
        strategy = "all_at_once" if "all_at_once" in groups else next(iter(groups))
    strategy = strategy.strip().lower().replace("-", "_")
    if strategy not in groups:
        raise InputError(
            f"{source}: no prediction has the strategy {strategy!r}. Use one of {', '.join(groups)}."
        )
    warn_of_missing(predictions, logs, source)
    exact, loose = figures(groups[strategy], logs), _by_substring(paired(groups[strategy], logs))
    for name, value in loose.items():
        if value > exact[name]:
            logger.warning(
                "%s: substring matching would raise the %s from %.1f%% to %.1f%%. These figures are exact.",
                *(source, name.replace("_", " "), 100 * exact[name], 100 * value),
            )
    return {
        **exact,
        "strategy": strategy,
        "by_substring": loose,
        "rows": [
            {"subset": subset, "strategy": name, **figures(group, own)}
            for subset, own in by_subset(logs).items()
            for name, group in groups.items()
        ],
    }
