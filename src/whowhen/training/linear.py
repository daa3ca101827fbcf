"""A penalised linear model of which step is decisive, with its penalty chosen on inner folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from whowhen.data.corpus import task_groups
from whowhen.data.folds import assign_folds
from whowhen.models.head import Vector
from whowhen.models.signals.table import Matrix
from whowhen.records import Trajectory, system_of
from whowhen.training.targets import Target, natural_places

Split = tuple[list[int], list[int]]  # the places of the logs to train on, and of those held out


def _product(rows: Matrix, weights: Vector) -> Vector:
    return np.asarray(rows @ weights[: rows.shape[1]].astype(np.float32), np.float64)


def _of_marks(marks: csr_array | None, weights: Vector) -> Vector | float:
    return 0.0 if marks is None else np.asarray(marks @ weights[len(weights) - marks.shape[1] :])


@dataclass(frozen=True)
class Case:
    """One question about one log."""

    place: int  # of its log
    rows: Matrix
    target: Target
    count: float
    offset: Vector  # the logits that the weights correct
    marks: csr_array | None = None  # more columns after those of `rows`, which are nearly all 0

    @cached_property
    def filled(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows.any(axis=1))

    def logits(self, weights: Vector) -> Vector:
        return _product(self.rows, weights) + _of_marks(self.marks, weights) + self.offset


def cases_of(cases: Sequence[Case], places: Sequence[int]) -> list[Case]:
    wanted = set(places)
    return [case for case in cases if case.place in wanted]


class Problem:
    """Steps of several logs as rows, and the negative log-likelihood of their labels."""

    def __init__(self, cases: Sequence[Case], walk: bool) -> None:
        """In a `walk` each step is a yes or a no of its own. Otherwise one softmax spans a case's steps."""
        self.walk = walk
        self.sizes = np.array([len(case.rows) for case in cases])
        # Most steps are not read, so most rows of text are all 0. Leaving them out saves most of the time.
        self.filled = np.concatenate([case.filled for case in cases])
        self.rows = np.concatenate([case.rows[case.filled] for case in cases])
        self.marks = None if cases[0].marks is None else vstack([case.marks for case in cases], "csr")
        self.offsets = np.concatenate([case.offset for case in cases])
        self.shares = np.concatenate([case.target.shares for case in cases])
        self.starts = self.sizes.cumsum() - self.sizes
        self.counts = np.repeat([case.count for case in cases], self.sizes)
        self.any_of = np.repeat([case.target.any_of for case in cases], self.sizes)

    def _log_softmax(self, logits: Vector) -> Vector:
        shifted = logits - np.repeat(np.maximum.reduceat(logits, self.starts), self.sizes)
        totals = np.add.reduceat(np.exp(shifted), self.starts)
        return np.asarray(shifted - np.repeat(np.log(totals), self.sizes))

    def loss(self, weights: Vector) -> tuple[float, Vector]:
        logits = self.offsets + _of_marks(self.marks, weights)
        logits[self.filled] += _product(self.rows, weights)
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
        slope *= self.counts
        gradient = (slope[self.filled].astype(np.float32) @ self.rows).astype(np.float64)
        if self.marks is not None:
            gradient = np.append(gradient, self.marks.T @ slope)
        return float(losses @ self.counts), gradient

    def solve(self, penalty: Vector, start: Vector | None = None, prior: float | None = None) -> Vector:
        """Return the best weights. The penalty draws them to 0, or to `prior`, and then none is negative."""
        # Penalties span five orders of magnitude, so each weight is scaled by its own.
        unit = penalty**-0.5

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
            options={"ftol": 1e-6, "maxiter": 300},
        )
        return np.asarray(result.x * unit)


@dataclass
class Fit:
    weights: Vector
    choice: int  # which of the penalties won
    inner_weights: list[Vector]  # fitted to each split's training logs
    helps: bool  # whether they lower the loss of the logs that the splits hold out


def inner_splits(logs: Sequence[Trajectory], folds: Mapping[str, int]) -> list[Split]:
    """Return one split a fold. Only logs that could be tested on are held out."""
    own, tested = [folds[log.task_id] for log in logs], natural_places(logs)
    return [
        ([i for i in range(len(logs)) if own[i] != fold], [i for i in tested if own[i] == fold])
        for fold in sorted({own[i] for i in tested})
    ]


def task_splits(logs: Sequence[Trajectory], count: int, seed: int) -> list[Split]:
    return inner_splits(logs, assign_folds(logs, count, seed))


def system_splits(logs: Sequence[Trajectory]) -> list[Split]:
    """Return a split for each system, without it and its tasks, or none unless two can be left out."""
    groups, tested, splits = task_groups(logs), natural_places(logs), []
    for system in sorted({system_of(logs[i]) for i in tested}):
        held = [i for i in tested if system_of(logs[i]) == system]
        tasks = {groups[logs[i].task_id] for i in held}
        kept = [
            i for i, log in enumerate(logs) if system_of(log) != system and groups[log.task_id] not in tasks
        ]
        if any(logs[i].label for i in kept):
            splits.append((kept, held))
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
    without = 0.0  # the loss with no weights
    for kept, held in splits:
        training, validation = Problem(cases_of(cases, kept), walk), Problem(cases_of(cases, held), walk)
        weights, without = None, without + validation.loss(np.zeros(len(penalties[0])))[0]
        for index, penalty in enumerate(penalties):
            weights = training.solve(penalty, weights, prior)
            inner[index].append(weights)
            losses[index] += validation.loss(weights)[0]
    best = int(losses.argmin())
    start = np.mean(inner[best], axis=0) if splits else None
    final = Problem(cases, walk).solve(penalties[best], start, prior)
    return Fit(final, best, inner[best], helps=bool(losses[best] < without))
