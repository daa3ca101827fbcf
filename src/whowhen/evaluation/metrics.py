"""Exact-match accuracy, and the intervals and tests behind every figure."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whowhen.evaluation.figures import Gain, Interval
from whowhen.records import same_agent

RESAMPLES = 10_000
NO_STEP = -1
_TAIL = 0.025
_BATCH = 100  # resamples at a time, to bound memory

Vector = NDArray[np.float64]


def _by_task(values: Sequence[float], tasks: Sequence[str]) -> tuple[Vector, Vector]:
    _, task = np.unique(tasks, return_inverse=True)
    return np.bincount(task, values).astype(float), np.bincount(task).astype(float)


def _unanimous(value: float, tasks: int, least: float) -> Interval:
    """Return an exact interval for values that are all equal, where resampling would claim certainty."""
    unseen = 1 - _TAIL ** (1 / tasks)
    return value + (least - value) * unseen, value + (1 - value) * unseen


def per_log(values: Sequence[float], logs: Sequence[str]) -> dict[str, float]:
    """Return each log's mean over the seeds or draws that answered it, so that every log counts once."""
    return dict(zip(np.unique(logs).tolist(), np.divide(*_by_task(values, logs)).tolist(), strict=True))


def mean_with_interval(values: Sequence[float], tasks: Sequence[str]) -> tuple[float, Interval]:
    """Return the mean and its 95% bootstrap interval. Logs of one task are drawn together."""
    sums, counts = _by_task(values, tasks)
    if set(values) in ({0}, {1}):
        return float(values[0]), _unanimous(float(values[0]), len(sums), 0)
    generator, means = np.random.default_rng(0), list[Vector]()
    for _ in range(RESAMPLES // _BATCH):
        draws = generator.integers(len(sums), size=(_BATCH, len(sums)))
        means.append(sums[draws].sum(axis=1) / counts[draws].sum(axis=1))
    low, high = np.quantile(means, [_TAIL, 1 - _TAIL]).tolist()
    return float(np.mean(values)), (low, high)


def paired_gain(differences: Sequence[float], tasks: Sequence[str]) -> Gain:
    """Test the gain by swapping the two systems task by task. Its interval holds the gains not rejected.

    A swap makes a supposed gain look as extreme as the data do exactly when the swapped tasks' own mean lies
    beyond it. So the means of random halves of the tasks give both p and the interval.
    """
    sums, counts = _by_task(differences, tasks)
    if set(differences) in ({-1}, {0}, {1}):
        value = float(differences[0])
        p = min(1, 2 * 0.5 ** len(sums)) if value else 1
        return Gain(gain=value, interval=_unanimous(value, len(sums), -1), p=p)
    generator, batches = np.random.default_rng(0), list[Vector]()
    for _ in range(RESAMPLES // _BATCH):
        swapped = generator.integers(2, size=(_BATCH, len(sums)))
        with np.errstate(invalid="ignore"):  # a swap of no task, which rejects nothing
            batches.append((swapped @ sums / (swapped @ counts)).round(12))
    means = np.concatenate(batches)
    lows, highs = (np.sort(np.nan_to_num(sign * means, nan=-1)) for sign in (1, -1))
    beyond = min(int((side <= 0).sum()) for side in (lows, highs))
    edge = round(_TAIL * RESAMPLES) - 1
    return Gain(
        gain=round(float(np.mean(differences)), 12) + 0.0,  # adding 0.0 turns -0.0 into 0.0
        interval=(float(lows[edge]) + 0.0, -float(highs[edge]) + 0.0),
        p=min(1, 2 * (beyond + 1) / (RESAMPLES + 1)),
    )


def accuracies(hits: dict[str, Sequence[float]], tasks: Sequence[str]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, values in hits.items():
        result[f"{name}_accuracy"], result[f"{name}_interval"] = mean_with_interval(values, tasks)
    return result


def exact_match(predictions: list[dict[str, Any]], references: list[dict[str, Any]]) -> dict[str, Any]:
    """No answer is an empty agent and step -1. `top3` is empty for a judge that ranks nothing."""
    pairs = list(zip(predictions, references, strict=True))
    tasks = {true["log"]: true["task"] for true in references}

    def shares(values: list[bool]) -> list[float]:
        means = per_log(values, [true["log"] for true in references])
        return [means[log] for log in tasks]

    hits: dict[str, Sequence[float]] = {
        "agent": shares([same_agent(given["agent"], true["agent"]) for given, true in pairs]),
        "step": shares([given["step"] == true["step"] for given, true in pairs]),
    }
    top3 = shares([true["step"] in given["top3"] for given, true in pairs])
    return {
        **accuracies(hits, list(tasks.values())),
        "top3_accuracy": float(np.mean(top3)) if any(given["top3"] for given in predictions) else None,
        "no_answer": float(np.mean(shares([given["step"] == NO_STEP for given in predictions]))),
    }
