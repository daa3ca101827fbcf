"""A penalised linear model of which step is decisive, with its penalty chosen on inner folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

from whowhen.data_prep.corpus import natural
from whowhen.data_prep.structure import Matrix
from whowhen.trajectory import Trajectory, label_of

Vector = NDArray[np.float64]
Split = tuple[list[int], list[int]]  # the places of the logs to train on, and of those held out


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
    inner_weights: list[Vector]  # for each split


def natural_places(logs: Sequence[Trajectory]) -> list[int]:
    ids = {log.id for log in natural(logs)}
    return [place for place, log in enumerate(logs) if log.id in ids]


def inner_splits(logs: Sequence[Trajectory], folds: Mapping[str, int]) -> list[Split]:
    """Only natural logs are held out."""
    own, tested = [folds[log.task_id] for log in logs], natural_places(logs)
    return [
        ([i for i in range(len(logs)) if own[i] != fold], [i for i in tested if own[i] == fold])
        for fold in sorted({own[i] for i in tested})
    ]


def fit_linear(
    logs: Sequence[Trajectory],
    features: Sequence[Matrix],
    splits: Sequence[Split],
    walk: bool,
    penalties: Sequence[Vector],
) -> Fit:
    """Try `penalties`, strongest first so that each fit starts from the last, and refit with the best."""
    tested = np.isin(range(len(logs)), natural_places(logs))
    # Synthetic failures are many and crude, so together they count as much as the natural ones, at most.
    counts = np.where(tested, 1, tested.sum() / max(tested.sum(), (~tested).sum()))

    def problem(indices: Sequence[int]) -> Problem:
        labels = [label_of(logs[i]).step for i in indices]
        return Problem([features[i] for i in indices], labels, walk, counts[list(indices)])

    losses = np.zeros(len(penalties))
    inner: list[list[Vector]] = [[] for _ in penalties]
    for split in splits:
        training, validation = map(problem, split)
        weights = None
        for index, penalty in enumerate(penalties):
            inner[index].append(weights := training.solve(penalty, weights))
            losses[index] += validation.loss(weights)[0]
    best = int(losses.argmin())
    return Fit(problem(range(len(logs))).solve(penalties[best]), best, inner[best])
