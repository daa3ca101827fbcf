"""How far to trust the head. Every figure here comes from logs that an inner fold left out."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from whowhen.models.head import Calibration, Vector
from whowhen.recipe.settings import QuestionKind
from whowhen.strategies import COVERAGE

_THRESHOLDS = np.arange(-5, 1.01, 0.125)  # logits
_TEMPERATURES = (0.5, 4)  # a few lucky logs would drive it to 0


def threshold(logits: Sequence[Vector], labels: Sequence[int]) -> float:
    """Return the threshold at which most walks stop on the decisive step."""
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


def calibrated(question: QuestionKind, logits: Sequence[Vector], labels: Sequence[int]) -> Calibration:
    """A binary search only compares two logits, so it needs no calibration."""
    if not logits or question == "which_half":
        return Calibration()
    if question == "is_error":
        return Calibration(threshold=threshold(logits, labels))
    own = temperature(logits, labels)
    return Calibration(temperature=own, suspect_floor=suspect_floor([row / own for row in logits], labels))
