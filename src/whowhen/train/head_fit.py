"""Fit the head on frozen states. Penalties and the threshold come from folds inside the training logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from threadpoolctl import threadpool_limits
from torch import Tensor

from whowhen.data_prep.splits import assign_folds
from whowhen.data_prep.structure import Matrix, common_speakers, within
from whowhen.models.head import IS_ERROR, REACH, Head
from whowhen.recipe import HeadSettings
from whowhen.trajectory import Excerpt, Trajectory, label_of

Vector = NDArray[np.float64]

FAMILIAR_SHARE = 0.95
_THRESHOLDS = np.arange(-5, 1.01, 0.125)  # logits


class Problem:
    """Steps of several logs as rows, and the negative log-likelihood of their labels."""

    def __init__(self, features: Sequence[Matrix], labels: Sequence[int], walk: bool) -> None:
        # A walk ends at the decisive step, and nobody has said whether later steps are sound.
        kept = [rows[: label + 1] if walk else rows for rows, label in zip(features, labels, strict=True)]
        self.walk = walk
        self.rows = np.concatenate(kept)
        self.sizes = np.array([len(rows) for rows in kept])
        self.starts = self.sizes.cumsum() - self.sizes
        self.decisive = self.starts + np.array(labels)

    def loss(self, weights: Vector) -> tuple[float, Vector]:
        logits = (self.rows @ weights.astype(np.float32)).astype(np.float64)
        if self.walk:
            total, slope = np.logaddexp(0, logits).sum(), expit(logits)
        else:
            normalisers = np.logaddexp.reduceat(logits, self.starts)
            total, slope = normalisers.sum(), np.exp(logits - np.repeat(normalisers, self.sizes))
        slope[self.decisive] -= 1
        return float(total - logits[self.decisive].sum()), (slope.astype(np.float32) @ self.rows).astype(
            np.float64
        )

    def solve(self, penalty: Vector, start: Vector | None = None) -> Vector:
        # Penalties span five orders of magnitude, so each weight is scaled by a guess at its curvature.
        unit = (penalty + len(self.sizes) * np.square(self.rows).mean(axis=0) / 4) ** -0.5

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
    inner_logits: list[Vector]  # each log's logits from the inner fold that left it out


def _fit(
    features: Sequence[Matrix],
    labels: Sequence[int],
    folds: Sequence[int],
    walk: bool,
    penalties: Sequence[Vector],
) -> Fit:
    """Try `penalties`, strongest first so that each fit starts from the last, and refit with the best."""

    def problem(indices: Sequence[int]) -> Problem:
        return Problem([features[i] for i in indices], [labels[i] for i in indices], walk)

    losses = np.zeros(len(penalties))
    logits: list[dict[int, Vector]] = [{} for _ in penalties]
    for fold in sorted(set(folds)):
        held = [i for i, own in enumerate(folds) if own == fold]
        training, validation = problem([i for i, own in enumerate(folds) if own != fold]), problem(held)
        weights = None
        for index, penalty in enumerate(penalties):
            weights = training.solve(penalty, weights)
            losses[index] += validation.loss(weights)[0]
            logits[index].update({i: features[i] @ weights for i in held})
    best, everything = int(losses.argmin()), range(len(features))
    return Fit(problem(everything).solve(penalties[best]), best, [logits[best][i] for i in everything])


def _threshold(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    """The threshold at which most walks stop on the decisive step."""
    hits = np.zeros(len(_THRESHOLDS))
    for row, label in zip(logits, labels, strict=True):
        hits += (row[:label].max(initial=-np.inf) <= _THRESHOLDS) & (row[label] > _THRESHOLDS)
    # Counts from so few logs are jagged, so neighbouring thresholds vote too.
    return float(_THRESHOLDS[np.convolve(hits, [1, 2, 3, 2, 1], mode="same").argmax()])


def _store(head: Head, question: int, fit: Fit, labels: Sequence[int]) -> None:
    weights, width = torch.from_numpy(fit.weights).float(), len(head.mean)
    head.text_weight[:, question] = weights[:width]
    columns = torch.from_numpy(within(REACH[question], head.speakers))
    head.structure_weight[columns, question] = weights[width:]
    if question == IS_ERROR:
        head.threshold.fill_(_threshold(fit.inner_logits, labels))


def fit_heads(
    logs: Sequence[Trajectory], pooled: Sequence[Tensor], settings: HeadSettings, seed: int
) -> tuple[Head, Head, dict[str, Any]]:
    """The classifier's head, the structure ranker, and the penalties chosen for each question."""
    speakers, states = common_speakers(logs), torch.cat(list(pooled))
    head, ranker = Head(states.shape[1], speakers), Head(0, speakers)
    head.mean.copy_(states.mean(dim=0))
    head.scale.copy_(states.std(dim=0, correction=0).clamp(min=1e-6))
    head.novelty_limit.copy_(
        torch.stack([head.novelty(rows).mean() for rows in pooled]).quantile(FAMILIAR_SHARE)
    )

    labels = [label_of(log).step for log in logs]
    fold_of = assign_folds(logs, settings.inner_folds, seed)
    folds = [fold_of[log.task_id] for log in logs]
    text = [head.standardised(rows).numpy() for rows in pooled]
    all_structure = [head.structure(Excerpt.of(log)).numpy() for log in logs]
    on_structure = sorted(settings.structure_penalties, reverse=True)
    on_text = sorted(settings.text_penalties, reverse=True)
    chosen = {}
    # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
    with threadpool_limits(1, "blas"):
        for question, name in enumerate(("which_step", "is_error", "which_half")):
            columns, walk = within(REACH[question], speakers), question == IS_ERROR
            structure = [rows[:, columns] for rows in all_structure]
            alone = _fit(structure, labels, folds, walk, [np.full(columns.sum(), p) for p in on_structure])
            _store(ranker, question, alone, labels)
            kept = np.full(columns.sum(), on_structure[alone.choice])
            both = [np.hstack(pair) for pair in zip(text, structure, strict=True)]
            joint = _fit(
                both, labels, folds, walk, [np.append(np.full(len(head.mean), p), kept) for p in on_text]
            )
            _store(head, question, joint, labels)
            chosen[name] = {
                "structure_penalty": on_structure[alone.choice],
                "text_penalty": on_text[joint.choice],
            }
    return head, ranker, chosen
