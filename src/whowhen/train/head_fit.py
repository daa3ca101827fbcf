"""Fit the head on frozen states. Penalties and the threshold come from folds inside the training logs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits
from torch import Tensor

from whowhen.data_prep.chat import QUESTIONS
from whowhen.data_prep.corpus import natural
from whowhen.data_prep.splits import assign_folds
from whowhen.data_prep.structure import Matrix, common_speakers, within
from whowhen.models.head import IS_ERROR, REACH, Head
from whowhen.recipe import HeadSettings
from whowhen.trajectory import Excerpt, Trajectory, label_of

Vector = NDArray[np.float64]
Chosen = dict[str, dict[str, float]]

FAMILIAR_SHARE = 0.95
_THRESHOLDS = np.arange(-5, 1.01, 0.125)  # logits


class Problem:
    """Steps of several logs as rows, and the negative log-likelihood of their labels."""

    def __init__(
        self, features: Sequence[Matrix], labels: Sequence[int], walk: bool, counts: Vector | None = None
    ) -> None:
        """`counts` says how much each log counts."""
        # A walk ends at the decisive step, and nobody has said whether later steps are sound.
        kept = [rows[: label + 1] if walk else rows for rows, label in zip(features, labels, strict=True)]
        self.walk = walk
        self.rows = np.concatenate(kept)
        self.sizes = np.array([len(rows) for rows in kept])
        self.starts = self.sizes.cumsum() - self.sizes
        self.decisive = self.starts + np.array(labels)
        self.counts = np.ones(len(kept)) if counts is None else counts
        self.row_counts = np.repeat(self.counts, self.sizes)

    def loss(self, weights: Vector) -> tuple[float, Vector]:
        logits = (self.rows @ weights.astype(np.float32)).astype(np.float64)
        if self.walk:
            total, slope = (np.logaddexp(0, logits) * self.row_counts).sum(), expit(logits)
        else:
            normalisers = np.logaddexp.reduceat(logits, self.starts)
            total = (normalisers * self.counts).sum()
            slope = np.exp(logits - np.repeat(normalisers, self.sizes))
        slope[self.decisive] -= 1
        gradient = (slope * self.row_counts).astype(np.float32) @ self.rows
        return float(total - (logits[self.decisive] * self.counts).sum()), gradient.astype(np.float64)

    def solve(self, penalty: Vector, start: Vector | None = None) -> Vector:
        # Penalties span five orders of magnitude, so each weight is scaled by a guess at its curvature.
        unit = (penalty + self.counts.sum() * np.square(self.rows).mean(axis=0) / 4) ** -0.5

        def objective(scaled: Vector) -> tuple[float, Vector]:
            weights = scaled * unit
            loss, gradient = self.loss(weights)
            return loss + float(penalty @ weights**2) / 2, (gradient + penalty * weights) * unit

        first = np.zeros(len(unit)) if start is None else start / unit
        result = minimize(
            objective, first, jac=True, method="L-BFGS-B", options={"ftol": 1e-7, "maxiter": 300}
        )
        return np.asarray(result.x * unit)


@dataclass
class Fit:
    weights: Vector
    choice: int  # which of the penalties won
    inner_logits: dict[int, Vector]  # each natural log's logits from the inner fold that left it out


def _fit(
    logs: Sequence[Trajectory],
    features: Sequence[Matrix],
    folds: Mapping[str, int],
    walk: bool,
    penalties: Sequence[Vector],
) -> Fit:
    """Try `penalties`, strongest first so that each fit starts from the last, and refit with the best."""
    everything, ids = range(len(logs)), {log.id for log in natural(logs)}
    tested = np.array([log.id in ids for log in logs])
    # Synthetic failures are many and crude, so together they count as much as the natural ones, at most.
    counts = np.where(tested, 1, tested.sum() / max(tested.sum(), (~tested).sum()))

    def problem(indices: Sequence[int]) -> Problem:
        labels = [label_of(logs[i]).step for i in indices]
        return Problem([features[i] for i in indices], labels, walk, counts[list(indices)])

    losses = np.zeros(len(penalties))
    logits: list[dict[int, Vector]] = [{} for _ in penalties]
    for fold in sorted({folds[log.task_id] for log in natural(logs)}):
        held = [i for i in everything if folds[logs[i].task_id] == fold and tested[i]]
        training, validation = (
            problem([i for i in everything if folds[logs[i].task_id] != fold]),
            problem(held),
        )
        weights = None
        for index, penalty in enumerate(penalties):
            weights = training.solve(penalty, weights)
            losses[index] += validation.loss(weights)[0]
            logits[index].update({i: features[i] @ weights for i in held})
    best = int(losses.argmin())
    return Fit(problem(everything).solve(penalties[best]), best, logits[best])


def _threshold(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    """The threshold at which most walks stop on the decisive step."""
    hits = np.zeros(len(_THRESHOLDS))
    for row, label in zip(logits, labels, strict=True):
        hits += (row[:label].max(initial=-np.inf) <= _THRESHOLDS) & (row[label] > _THRESHOLDS)
    # Counts from so few logs are jagged, so neighbouring thresholds vote too.
    return float(_THRESHOLDS[np.convolve(hits, [1, 2, 3, 2, 1], mode="same").argmax()])


def _fit_output(
    head: Head,
    question: int,
    logs: Sequence[Trajectory],
    text: Sequence[Matrix],
    penalties: Sequence[tuple[float, float]],
    folds: Mapping[str, int],
) -> tuple[float, float]:
    """Set one output's weights, and return the best of the (text, structure) penalties."""
    columns, width = within(REACH[question], head.speakers), len(head.mean)
    features = [
        np.hstack([rows, head.structure(Excerpt.of(log)).numpy()[:, columns]])
        for rows, log in zip(text, logs, strict=True)
    ]
    penalties = sorted(penalties, reverse=True)
    vectors = [np.repeat(np.array(pair, dtype=float), [width, columns.sum()]) for pair in penalties]
    # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
    with threadpool_limits(1, "blas"):
        fit = _fit(logs, features, folds, question == IS_ERROR, vectors)
    weights = torch.from_numpy(fit.weights).float()
    head.text_weight[:, question] = weights[:width]
    head.structure_weight[torch.from_numpy(columns), question] = weights[width:]
    if question == IS_ERROR:
        labels = [label_of(logs[index]).step for index in fit.inner_logits]
        head.threshold.fill_(_threshold(list(fit.inner_logits.values()), labels))
    return penalties[fit.choice]


def fit_ranker(
    logs: Sequence[Trajectory], settings: HeadSettings, seed: int, questions: Iterable[int] = REACH
) -> tuple[Head, Chosen]:
    """The structure ranker, and the penalty chosen for each question."""
    ranker, logs = Head(0, common_speakers(logs)), natural(logs)
    folds = assign_folds(logs, settings.inner_folds, seed)
    no_text = [np.zeros((len(log.steps), 0), np.float32) for log in logs]
    penalties = [(0.0, penalty) for penalty in settings.structure_penalties]
    return ranker, {
        QUESTIONS[question]: {
            "structure_penalty": _fit_output(ranker, question, logs, no_text, penalties, folds)[1]
        }
        for question in questions
    }


def fit_head(
    logs: Sequence[Trajectory], pooled: Sequence[Tensor], rankers: Chosen, settings: HeadSettings, seed: int
) -> tuple[Head, Chosen]:
    """The classifier's head. It keeps the ranker's penalties on structure, and chooses those on text."""
    states, folds = torch.cat(list(pooled)), assign_folds(logs, settings.inner_folds, seed)
    head = Head(states.shape[1], common_speakers(logs))
    head.mean.copy_(states.mean(dim=0))
    head.scale.copy_(states.std(dim=0, correction=0).clamp(min=1e-6))
    novelty = torch.stack([head.novelty(rows).mean() for rows in pooled])
    head.novelty_limit.copy_(novelty.quantile(FAMILIAR_SHARE))
    text, chosen = [head.standardised(rows).numpy() for rows in pooled], {}
    for name in rankers:
        penalties = [(penalty, rankers[name]["structure_penalty"]) for penalty in settings.text_penalties]
        best, _ = _fit_output(head, QUESTIONS.index(name), logs, text, penalties, folds)
        chosen[name] = {**rankers[name], "text_penalty": best}
    return head, chosen
