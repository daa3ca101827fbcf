"""A penalised linear model of which step is decisive, with its penalty chosen on inner folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from whowhen.data.corpus import task_groups
from whowhen.data.folds import assign_folds
from whowhen.models.signals.model import Vector
from whowhen.models.signals.table import Matrix
from whowhen.records import Trajectory, system_of
from whowhen.training.targets import Target, natural_places

Split = tuple[list[int], list[int]]  # the places of the logs to train on, and of those held out


@dataclass(frozen=True)
class Case:
    """One log."""

    rows: Matrix
    target: Target
    count: float
    offset: Vector | float = 0.0  # the logits that the weights correct

    def logits(self, weights: Vector) -> Vector:
        return np.asarray(self.rows @ weights + self.offset)


class Problem:
    """Steps of several logs as rows, and the negative log-likelihood of their labels."""

    def __init__(self, cases: Sequence[Case], walk: bool) -> None:
        # A walk ends at the decisive step, and nobody has said whether later steps are sound.
        self.sizes = np.array([case.target.shares.argmax() + 1 if walk else len(case.rows) for case in cases])
        self.walk, kept = walk, list(zip(cases, self.sizes, strict=True))
        self.rows = np.concatenate([case.rows[:size] for case, size in kept])
        self.offsets = np.concatenate([np.broadcast_to(case.offset, size) for case, size in kept])
        self.shares = np.concatenate([np.arange(n) == n - 1 if walk else c.target.shares for c, n in kept])
        self.starts = self.sizes.cumsum() - self.sizes
        self.counts = np.array([case.count for case in cases])
        self.any_of = np.repeat([case.target.any_of for case in cases], self.sizes)

    def _log_softmax(self, logits: Vector) -> Vector:
        return np.asarray(logits - np.repeat(np.logaddexp.reduceat(logits, self.starts), self.sizes))

    def loss(self, weights: Vector) -> tuple[float, Vector]:
        logits = (self.rows @ weights.astype(np.float32)).astype(np.float64) + self.offsets
        if self.walk:
            losses, slope = np.logaddexp(0, logits) - self.shares * logits, expit(logits) - self.shares
        else:
            likelihood, shares, constant = self._log_softmax(logits), self.shares, np.zeros(len(logits))
            if self.any_of.any():
                # Minus the log of a set's probability is a cross-entropy with its posterior, less an entropy.
                posterior = self._log_softmax(np.where(shares > 0, logits, -1e9))
                shares = np.where(self.any_of, np.exp(posterior), shares)
                constant = np.where(self.any_of, posterior, 0)
            losses, slope = shares * (constant - likelihood), np.exp(likelihood) - shares
        counts = np.repeat(self.counts, self.sizes)
        return float(losses @ counts), ((slope * counts).astype(np.float32) @ self.rows).astype(np.float64)

    def solve(self, penalty: Vector, start: Vector | None = None, prior: float | None = None) -> Vector:
        """Weights are drawn to 0, or to `prior`, and then none is negative."""
        # Penalties span five orders of magnitude, so each weight is scaled by a guess at its curvature.
        unit = (penalty + self.counts.sum() * np.square(self.rows).mean(axis=0) / 4) ** -0.5

        def objective(scaled: Vector) -> tuple[float, Vector]:
            weights = scaled * unit
            (loss, gradient), off = self.loss(weights), weights - (prior or 0)
            return loss + float(penalty @ off**2) / 2, (gradient + penalty * off) * unit

        result = minimize(
            objective,
            np.zeros(len(unit)) if start is None else start / unit,
            jac=True,
            method="L-BFGS-B",
            bounds=None if prior is None else [(0, None)] * len(unit),
            options={"ftol": 1e-7, "maxiter": 300},
        )
        return np.asarray(result.x * unit)


@dataclass
class Fit:
    weights: Vector
    choice: int  # which of the penalties won
    inner_weights: list[Vector]  # for each split


def inner_splits(logs: Sequence[Trajectory], folds: Mapping[str, int]) -> list[Split]:
    """Only natural logs are held out."""
    own, tested = [folds[log.task_id] for log in logs], natural_places(logs)
    return [
        ([i for i in range(len(logs)) if own[i] != fold], [i for i in tested if own[i] == fold])
        for fold in sorted({own[i] for i in tested})
    ]


def task_splits(logs: Sequence[Trajectory], count: int, seed: int) -> list[Split]:
    return inner_splits(logs, assign_folds(logs, count, seed))


def system_splits(logs: Sequence[Trajectory]) -> list[Split]:
    """Each leaves out a system and its tasks. There are none unless two systems can be left out."""
    groups, tested, splits = task_groups(logs), natural_places(logs), []
    for system in sorted({system_of(logs[i]) for i in tested}):
        held = [i for i in tested if system_of(logs[i]) == system]
        tasks = {groups[logs[i].task_id] for i in held}
        kept = [
            i for i, log in enumerate(logs) if system_of(log) != system and groups[log.task_id] not in tasks
        ]
        splits += [(kept, held)] * bool(kept)
    return splits if len(splits) > 1 else []


def fit_linear(
    cases: Sequence[Case],
    splits: Sequence[Split],
    penalties: Sequence[Vector],
    walk: bool = False,
    prior: float | None = None,
) -> Fit:
    """Try `penalties`, strongest first so that each fit starts from the last, and refit with the best."""
    losses = np.zeros(len(penalties))
    inner: list[list[Vector]] = [[] for _ in penalties]
    for split in splits:
        training, validation = (Problem([cases[i] for i in places], walk) for places in split)
        weights = None
        for index, penalty in enumerate(penalties):
            inner[index].append(weights := training.solve(penalty, weights, prior))
            losses[index] += validation.loss(weights)[0]
    best = int(losses.argmin())
    return Fit(Problem(cases, walk).solve(penalties[best], None, prior), best, inner[best])
