"""How far to trust the head. Every figure here comes from logs that an inner fold left out."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from torch import Tensor

from whowhen.models.classifier.head import AXES, novelty
from whowhen.models.signals.model import Calibration, Vector
from whowhen.strategies import COVERAGE
from whowhen.training.linear import Split

FAMILIAR_SHARE = 0.95
_THRESHOLDS = np.arange(-5, 1.01, 0.125)  # logits
_TEMPERATURES = (0.5, 4)  # a few lucky logs would drive it to 0


def threshold(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    """The threshold at which most walks stop on the decisive step."""
    hits = np.zeros(len(_THRESHOLDS))
    for row, label in zip(logits, labels, strict=True):
        hits += (row[:label].max(initial=-np.inf) <= _THRESHOLDS) & (row[label] > _THRESHOLDS)
    # Counts from so few logs are jagged, so neighbouring thresholds vote too.
    return float(_THRESHOLDS[np.convolve(hits, [1, 2, 3, 2, 1], mode="same").argmax()])


def temperature(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    def loss(value: float) -> float:
        return -float(sum(log_softmax(row / value)[label] for row, label in zip(logits, labels, strict=True)))

    return float(minimize_scalar(loss, bounds=_TEMPERATURES, method="bounded").x)


def _conformal_rank(share: float, count: int) -> int:
    """A new value is at most the one of this rank, counted from 1, with a probability of at least `share`."""
    return math.ceil(round(share * (count + 1), 9))


def suspect_floor(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    """Probabilities are scaled by the log's length, which makes the share of a log to read the least."""
    lifts = [softmax(row)[label] * len(row) for row, label in zip(logits, labels, strict=True)]
    # The answer is always a suspect, so a right one is covered by any floor.
    beyond = max(map(len, logits)) + 1
    right = [row.argmax() == label for row, label in zip(logits, labels, strict=True)]
    ordered = [*sorted(np.where(right, beyond, lifts), reverse=True), 0]
    return float(ordered[_conformal_rank(COVERAGE, len(lifts)) - 1])


def calibrated(logits: Sequence[Vector], labels: Sequence[int]) -> Calibration:
    if not logits:
        return Calibration()
    own = temperature(logits, labels)
    return Calibration(temperature=own, suspect_floor=suspect_floor([row / own for row in logits], labels))


def main_axes(standardised: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """[width, AXES], and the deviation along each."""
    steps = torch.cat(list(standardised))
    axes, spread = torch.zeros(steps.shape[1], AXES), torch.ones(AXES)
    # With nothing left outside the axes, no step could be novel.
    if count := min(AXES, min(steps.shape) // 2):
        _, values, found = torch.svd_lowrank(steps, q=2 * count, niter=4)
        axes[:, :count], spread[:count] = found[:, :count], values[:count] / len(steps) ** 0.5
    return axes, spread.clamp(min=1e-3)


def familiar_limit(means: Sequence[float]) -> float:
    """From the mean novelty of logs that the axes were not fitted to."""
    return sorted(means)[min(len(means), _conformal_rank(FAMILIAR_SHARE, len(means))) - 1]


def novelty_limit(standardised: Sequence[Tensor], splits: Sequence[Split]) -> float:
    means = []
    for training, held in splits:
        axes, _ = main_axes([standardised[index] for index in training])
        means += [float(novelty(standardised[index], axes).mean()) for index in held]
    return familiar_limit(means)
