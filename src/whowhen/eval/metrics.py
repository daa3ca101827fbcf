"""Exact-match accuracy with intervals resampled by task, as an `evaluate` metric."""

from collections.abc import Sequence
from typing import Any

import datasets
import evaluate
import numpy as np
from numpy.typing import NDArray

from whowhen.trajectory import same_agent

RESAMPLES = 10_000
NO_STEP = -1


def mean_with_interval(
    values: Sequence[float], tasks: Sequence[str], least: float = 0
) -> tuple[float, list[float]]:
    """The mean and its 95% bootstrap interval. Logs of one task, and seeds of one log, are drawn together."""
    _, task = np.unique(tasks, return_inverse=True)
    sums, counts = np.bincount(task, values), np.bincount(task)
    if (only := set(values)) in ({-1}, {0}, {1}):
        # Resampling equal values would claim certainty. This is the exact bound on an unseen outcome.
        value, unseen = float(only.pop()), 1 - 0.025 ** (1 / len(sums))
        return value, [value + (least - value) * unseen, value + (1 - value) * unseen]
    generator = np.random.default_rng(0)
    means: list[NDArray[np.float64]] = []
    for _ in range(RESAMPLES // 100):  # in batches, to bound memory
        draws = generator.integers(len(sums), size=(100, len(sums)))
        means.append(sums[draws].sum(axis=1) / counts[draws].sum(axis=1))
    return float(np.mean(values)), np.quantile(means, [0.025, 0.975]).tolist()


def accuracies(hits: dict[str, Sequence[float]], tasks: Sequence[str]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, values in hits.items():
        result[f"{name}_accuracy"], result[f"{name}_interval"] = mean_with_interval(values, tasks)
    return result


class AttributionAccuracy(evaluate.Metric):  # type: ignore[misc]
    """No answer is an empty agent and step -1. `top3` is empty for a judge that ranks nothing."""

    def _info(self) -> evaluate.MetricInfo:
        text, number = datasets.Value("string"), datasets.Value("int64")
        return evaluate.MetricInfo(
            description="Share of failed runs whose decisive step, and whose agent, are named exactly.",
            citation="arXiv 2505.00212",
            features=datasets.Features(
                predictions={"agent": text, "step": number, "top3": datasets.List(number)},
                references={"agent": text, "step": number, "task": text},
            ),
        )

    def _compute(self, predictions: list[dict[str, Any]], references: list[dict[str, Any]]) -> dict[str, Any]:
        pairs = list(zip(predictions, references, strict=True))
        hits: dict[str, Sequence[float]] = {
            "agent": [same_agent(given["agent"], true["agent"]) for given, true in pairs],
            "step": [given["step"] == true["step"] for given, true in pairs],
        }
        ranked = any(given["top3"] for given in predictions)
        return {
            **accuracies(hits, [true["task"] for true in references]),
            "top3_accuracy": float(np.mean([t["step"] in g["top3"] for g, t in pairs])) if ranked else None,
            "no_answer": float(np.mean([given["step"] == NO_STEP for given in predictions])),
        }
