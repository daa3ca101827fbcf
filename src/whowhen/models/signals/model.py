"""The signals' weights, and the judge that answers from them alone."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, field_validator

from whowhen.models.signals.profiles import Profile, traits
from whowhen.models.signals.table import NAMES, Signals, softmax
from whowhen.records import Evidence, Excerpt, Step
from whowhen.strategies import Choice, Verdict, suspects_above

Vector = NDArray[np.float64]

_LEAST_WEIGHT = 0.02  # of a signal that is worth a sentence


class Calibration(BaseModel):
    temperature: FiniteFloat = 1.0
    suspect_floor: FiniteFloat = 0.0  # the least probability of a suspect, as a multiple of a uniform guess's

    def choice(self, logits: Vector, start: int) -> tuple[list[float], list[int]]:
        """The scores, and the suspects with the answer first."""
        scores = softmax(logits / self.temperature).tolist()
        return scores, suspects_above(int(logits.argmax()), scores, self.suspect_floor, start)


class EvidenceModel(BaseModel):
    weights: dict[str, FiniteFloat]  # by signal, in a whole log
    calibration: Calibration
    walk_weights: dict[str, FiniteFloat]  # for the last step of a log so far
    walk_bias: FiniteFloat
    walk_threshold: FiniteFloat  # the logit above which the verdict is yes
    profiles: list[Profile]  # of the systems that it was trained on

    @field_validator("weights", "walk_weights")
    @classmethod
    def _known(cls, weights: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(weights.keys() - set(NAMES)):
            raise ValueError(f"the signal {unknown[0]} needs a later whowhen")
        return weights

    def is_unfamiliar(self, steps: Sequence[Step]) -> bool:
        own = traits(steps)
        return not any(profile.fits(own) for profile in self.profiles)


class Expert(BaseModel):
    """Of one agent system. Its weights are in a classifier's head."""

    profile: Profile
    speakers: list[str]
    calibration: Calibration


class SignalModel(BaseModel):
    """What a manifest holds of a head over signals and text."""

    calibration: Calibration  # for systems that have no expert
    experts: list[Expert]


def vector(weights: Mapping[str, float]) -> Vector:
    """A signal that is newer than the weights counts nothing."""
    return np.array([weights.get(name, 0.0) for name in NAMES])


def by_name(weights: Vector) -> dict[str, float]:
    return {name: round(float(weight), 5) for name, weight in zip(NAMES, weights, strict=True)}


def lead(values: NDArray[np.floating], signals: Signals, step: int) -> Vector:
    """By how much a step's row exceeds the mean of the other steps of its kind that say something."""
    turns, place = signals.facts.turns, step - signals.facts.excerpt.start
    alike = [i for i, turn in enumerate(turns) if turn.kind == turns[place].kind and not turn.is_trivial]
    others = [i for i in alike if i != place]
    return np.asarray(values[place] - (values[others].mean(axis=0) if others else 0), dtype=float)


def evidence_for(signals: Signals, weights: Vector, step: int) -> list[Evidence]:
    """The signals that mark this step and put it ahead of its like, strongest first."""
    marked = signals.values[step - signals.facts.excerpt.start] > 0
    gains = lead(signals.values, signals, step) * weights * marked * (weights > 0)
    return [
        Evidence(step, NAMES[i], signals.sentence(NAMES[i], step), round(float(gains[i]), 3))
        for i in np.argsort(-gains, kind="stable")
        if gains[i] >= _LEAST_WEIGHT
    ]


class EvidenceJudge:
    def __init__(self, model: EvidenceModel) -> None:
        self.model = model
        self.weights, self._walk_weights = vector(model.weights), vector(model.walk_weights)
        self.evidence_of: Callable[[int], list[Evidence]] | None = None  # for any step of the last whole log

    def begin(self) -> None:
        pass

    def which_step(self, excerpt: Excerpt) -> Choice:
        signals, calibration = Signals.of(excerpt), self.model.calibration
        scores, suspects = calibration.choice(signals.values @ self.weights, excerpt.start)
        self.evidence_of = of = partial(evidence_for, signals, self.weights / calibration.temperature)
        return Choice(
            suspects[0],
            scores=scores,
            suspects=suspects,
            unfamiliar=self.model.is_unfamiliar(excerpt.steps),
            evidence=of(suspects[0]),
        )

    def is_error(self, excerpt: Excerpt) -> Verdict:
        signals = Signals.of(excerpt)
        logit = float(signals.values[-1] @ self._walk_weights) + self.model.walk_bias
        yes = logit > self.model.walk_threshold
        evidence = evidence_for(signals, self._walk_weights, excerpt.end) if yes else None
        return Verdict(yes, float(softmax(np.array([logit, 0]))[0]), evidence=evidence)

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        logits, size = Signals.of(excerpt).values @ self.weights, mid + 1 - excerpt.start
        # The search ends on one step, so it follows the likeliest step and not the likelier half.
        best = np.array([logits[:size].max(), logits[size:].max()])
        return Verdict(bool(best[0] >= best[1]), float(softmax(best)[0]))
