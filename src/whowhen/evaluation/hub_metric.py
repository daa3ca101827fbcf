"""Exact-match accuracy as an `evaluate` metric, for use in other people's loops.

whowhen's own tables call the function behind it, because importing `evaluate` also imports torch.
"""

from typing import Any

import datasets
import evaluate

from whowhen.evaluation.metrics import exact_match


class AttributionAccuracy(evaluate.Metric):  # type: ignore[misc]
    def _info(self) -> evaluate.MetricInfo:
        text, number = datasets.Value("string"), datasets.Value("int64")
        return evaluate.MetricInfo(
            description="Share of failed runs whose decisive step, and whose agent, are named exactly.",
            citation="arXiv 2505.00212",
            features=datasets.Features(
                predictions={"agent": text, "step": number, "top3": datasets.List(number)},
                references={"agent": text, "step": number, "log": text, "task": text},
            ),
        )

    def _compute(self, predictions: list[dict[str, Any]], references: list[dict[str, Any]]) -> dict[str, Any]:
        return exact_match(predictions, references)
