"""Measure fusion: fit its weights on other tasks' answers, and set accuracy against the tokens paid."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from whowhen.data.corpus import task_groups
from whowhen.evaluation.figures import Asking
from whowhen.evaluation.predictions import JUDGE, MODEL, OWN, Prediction, Systems
from whowhen.evaluation.scoring import by_subset, is_hit, mean, mean_over, paired
from whowhen.models.fusion import Weights, columns, fuse, fused_logits, is_unsure
from whowhen.models.head import Vector
from whowhen.records import Attribution, Trajectory, label_of
from whowhen.training.calibration import suspect_floor

ASK_BELOW = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7)

# Our weight, the judge's, and the logarithm of the floor. A few logs can't move them far from here.
_PRIOR, _SPREAD = np.array([0.5, 0.75, np.log(0.01)]), np.array([0.5, 0.5, 2])
_BOUNDS = ((0, 3), (0, 3), (np.log(1e-4), 0))


def fit_weights(cases: Sequence[tuple[Trajectory, Vector]]) -> Weights:
    """Find the weights that make the labelled steps likeliest. Each subset counts the same."""
    if not cases:
        return Weights(own=_PRIOR[0], judge=_PRIOR[1], floor=round(float(np.exp(_PRIOR[2])), 4))
    sizes, logs = Counter(log.subset for log, _ in cases), len({log.id for log, _ in cases})
    counts = np.array([logs / len(sizes) / sizes[log.subset] for log, _ in cases])
    both, labels = np.hstack([own for _, own in cases]), [label_of(log).step for log, _ in cases]
    starts = np.cumsum([0, *(len(log.steps) for log, _ in cases[:-1])])

    def logits(point: Vector) -> Vector:
        return fused_logits(both, point[0], point[1], np.exp(point[2]))

    def loss(point: Vector) -> float:
        values = logits(point)
        surprise = np.logaddexp.reduceat(values, starts) - values[starts + labels]
        return float(counts @ surprise + (((point - _PRIOR) / _SPREAD) ** 2).sum() / 2)

    best = minimize(loss, _PRIOR, bounds=_BOUNDS).x
    return Weights(
        own=round(best[0], 2),
        judge=round(best[1], 2),
        floor=round(float(np.exp(best[2])), 4),
        suspect_floor=round(suspect_floor(np.split(logits(best), starts[1:]), labels), 2),
    )


def fuse_held_out(
    own: Sequence[Prediction], rankings: Mapping[str, Attribution], logs: Sequence[Trajectory]
) -> tuple[Systems, list[dict[str, Any]], Weights]:
    """Return the fused answers beside their parts, each fold's weights, and the weights for all logs."""
    by_id, groups = {log.id: log for log in logs}, task_groups(logs)

    def task(prediction: Prediction) -> str:
        return groups[by_id[prediction.answer.id].task_id]

    def fitted(predictions: Sequence[Prediction]) -> Weights:
        return fit_weights(
            [
                (by_id[p.answer.id], columns(p.answer.scores, ranked))
                for p in predictions
                if p.answer.scores and (ranked := rankings[p.answer.id].candidates)
            ]
        )

    weights = {}
    for seed, fold in dict.fromkeys((p.seed, p.fold) for p in own):
        tested = {task(p) for p in own if (p.seed, p.fold) == (seed, fold)}
        weights[seed, fold] = fitted([p for p in own if p.seed == seed and task(p) not in tested])
    fused = [
        replace(p, answer=fuse(by_id[p.answer.id], p.answer, rankings[p.answer.id], weights[p.seed, p.fold]))
        for p in own
    ]
    theirs = [replace(p, answer=as_paid(rankings[p.answer.id])) for p in own]
    folds = [{"seed": seed, "fold": fold, **chosen.model_dump()} for (seed, fold), chosen in weights.items()]
    return {MODEL: fused, OWN: list(own), JUDGE: theirs}, folds, fitted(own)


def as_paid(answer: Attribution) -> Attribution:
    return replace(answer, judge_step=answer.step, judge_tokens=answer.tokens)


def asking(systems: Systems, logs: Sequence[Trajectory], most: float | None) -> Iterator[Asking]:
    """Yield what each `--ask-below` would have given, up to the one that the answers were made with."""
    if OWN not in systems:
        return
    for subset, own_logs in by_subset(logs).items():
        own, fused = paired(systems[OWN], own_logs), paired(systems[MODEL], own_logs)
        for limit in [*(value for value in ASK_BELOW if most is None or value < most), most]:
            pairs = [b if is_unsure(a[1], limit) else a for a, b in zip(own, fused, strict=True)]
            accuracy, interval = mean_over(pairs, own_logs, is_hit)
            yield Asking(
                subset=subset,
                ask_below=limit,
                asked=mean(pairs, lambda _, answer: answer.judge_tokens is not None),
                judge_tokens=mean(pairs, lambda _, answer: answer.judge_tokens or 0),
                step_accuracy=accuracy,
                step_interval=interval,
            )
