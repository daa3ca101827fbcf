"""The head, which gives each step a logit. It needs no torch.

A logit is a sum of terms, and each term is linear in up to four groups of features:

- signals, which mean the same in every agent system (signals/);
- structure: position, speaker and length (structure.py);
- surroundings: facts about the steps before and after (surroundings.py);
- text: the language model's states for the step, less the mean of the steps of its kind that were read.

A classifier has a term of signals, a term of text, and an expert for each system that it was trained on. An
expert has all four groups, and applies only to logs that fit its system's profile. `evidence` is the first
term alone, and the structure ranker is one term of structure.

Each question has its own weights, and its features come from only the steps that it is shown: a `View`.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, field_validator, model_validator

from whowhen.models.signals.profiles import Profile, traits
from whowhen.models.signals.table import NAMES, Matrix, Signals, softmax
from whowhen.models.structure import column_count, structure
from whowhen.models.surroundings import surroundings
from whowhen.recipe.settings import QuestionKind
from whowhen.records import Excerpt
from whowhen.strategies import suspects_above

Vector = NDArray[np.float64]
# Too long for the manifest's JSON, so it is stored in the heads' file.
Tensor = Annotated[Matrix | None, Field(exclude=True)]


@dataclass(frozen=True)
class View:
    """The steps that a question scores, one a row, each with the features of what was shown with it."""

    question: QuestionKind
    shown: Sequence[Excerpt]  # one excerpt; to train a walk, each of its prefixes
    systems: Collection[int] = ()  # the head's systems that the log fits
    usual_calls: frozenset[str] = frozenset()

    @property
    def _rows(self) -> slice:
        """A walk asks only about the last step that it shows."""
        return slice(-1, None) if self.question == "is_error" else slice(None)

    def __len__(self) -> int:
        return sum(len(excerpt.steps[self._rows]) for excerpt in self.shown)

    @cached_property
    def last_signals(self) -> Signals:
        return Signals.of(self.shown[-1], self.usual_calls)

    @cached_property
    def _described(self) -> list[Signals]:
        return [*(Signals.of(excerpt, self.usual_calls) for excerpt in self.shown[:-1]), self.last_signals]

    @cached_property
    def signals(self) -> Matrix:
        return np.vstack([own.values[self._rows] for own in self._described])

    @cached_property
    def surroundings(self) -> list[list[str]]:
        """For each row, the features that it has."""
        rows = []
        for own in self._described:
            rows += surroundings(own.facts, len(own.values) - 1 if self.question == "is_error" else 0)
        return rows

    def release(self) -> None:
        """Work the features out, and free the parsed text behind them, which takes far more memory."""
        _ = self.signals, self.surroundings
        del self.__dict__["_described"], self.__dict__["last_signals"]

    def structure(self, speakers: Sequence[str]) -> Matrix:
        return np.vstack([structure(excerpt, speakers)[self._rows] for excerpt in self.shown])

    def centring(self, read: Sequence[int]) -> Matrix:
        """Return the matrix that turns the states of the steps numbered `read` into the text features.

        What a log's steps share tells its system and task, and nothing of which step was wrong, so the mean
        of their kind is taken off. A step that was not read gets zeros.
        """
        matrix, row = np.zeros((len(self), len(read)), np.float32), 0
        for excerpt in self.shown:
            columns = {number: at for at, number in enumerate(read) if excerpt.start <= number <= excerpt.end}
            of_kind: dict[str, list[int]] = {}
            for number, column in columns.items():
                of_kind.setdefault(excerpt.steps[number - excerpt.start].kind, []).append(column)
            for number in range(excerpt.start, excerpt.end + 1)[self._rows]:
                if number in columns:
                    alike = of_kind[excerpt.steps[number - excerpt.start].kind]
                    matrix[row, alike] = -1 / len(alike)
                    matrix[row, columns[number]] += 1
                row += 1
        return matrix


class Calibration(BaseModel):
    temperature: FiniteFloat = 1.0
    suspect_floor: FiniteFloat = 0.0  # the least probability of a suspect, as a multiple of a uniform guess's
    threshold: FiniteFloat = 0.0  # the logit above which a walk says yes

    def choice(self, logits: Vector, start: int) -> tuple[list[float], list[int]]:
        """Return the scores, and the suspects with the answer first."""
        scores = softmax(logits / self.temperature).tolist()
        return scores, suspects_above(int(logits.argmax()), scores, self.suspect_floor, start)


class Weights(BaseModel):
    """One term's weights for one question."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    signals: dict[str, FiniteFloat] = {}  # by name, so that a newer signal counts nothing
    structure: Tensor = None
    surroundings: Tensor = None
    text: Tensor = None
    bias: FiniteFloat = 0.0
    calibration: Calibration | None = None  # of the sum up to and including this term

    @field_validator("signals")
    @classmethod
    def _known(cls, weights: dict[str, float]) -> dict[str, float]:
        if unknown := sorted(weights.keys() - set(NAMES)):
            raise ValueError(f"the signal {unknown[0]} needs a later whowhen")
        return weights


class Term(BaseModel):
    system: int | None = None  # of an expert: its place in the head's `systems`
    speakers: list[str] = []  # those that have a column of structure
    surroundings: list[str] = []  # the features that have a weight
    weights: dict[QuestionKind, Weights] = {}

    @cached_property
    def columns(self) -> dict[str, int]:
        return {feature: column for column, feature in enumerate(self.surroundings)}

    @model_validator(mode="after")
    def _shapes_fit(self) -> Self:
        for weights in self.weights.values():
            if weights.structure is not None and weights.structure.shape != (column_count(self.speakers),):
                raise ValueError("its weights on structure don't fit its speakers")
            if weights.surroundings is not None and weights.surroundings.shape != (len(self.surroundings),):
                raise ValueError("its weights on surroundings don't fit their features")
        return self


class System(BaseModel):
    """An agent system that the head was trained on."""

    profile: Profile
    usual_calls: list[str] = []  # hashes of each tool and the one called next, in its successful runs
    rivals: list[int] = []  # the places of systems that are known to be others, however alike they look


class Head(BaseModel):
    terms: list[Term]
    systems: list[System] = []

    @property
    def text_weights(self) -> list[Matrix]:
        return [own.text for term in self.terms for own in term.weights.values() if own.text is not None]

    def signals_alone(self) -> "Head | None":
        """Return the first term as a head of its own, or None if that term has no signals."""
        if not self.terms or not self.terms[0].weights["which_step"].signals:
            return None
        return Head(terms=self.terms[:1], systems=self.systems)

    def without_text(self) -> "Head | None":
        """Return what holds without a language model. Terms that were fitted beside the text's do not."""
        return self.signals_alone() if self.text_weights else self

    def _fitting(self, excerpt: Excerpt, limits: Sequence[float]) -> set[int]:
        """Return the systems whose limit the excerpt meets. Of two rivals, only the likelier counts."""
        own = traits(excerpt.steps) if self.systems else set()
        likeness = [system.profile.likeness(own) for system in self.systems]
        fitting = {place for place, limit in enumerate(limits) if likeness[place] >= limit}
        return {
            place
            for place in fitting
            if all(likeness[place] >= likeness[rival] for rival in fitting & set(self.systems[place].rivals))
        }

    def systems_of(self, excerpt: Excerpt) -> set[int]:
        return self._fitting(excerpt, [system.profile.limit for system in self.systems])

    def systems_of_opening(self, excerpt: Excerpt) -> set[int]:
        """Return the systems whose runs begin as the steps that a walk has shown so far."""
        steps = len(excerpt.steps)
        return self._fitting(excerpt, [system.profile.opening_limit(steps) for system in self.systems])

    def usual_calls(self, systems: Collection[int]) -> frozenset[str]:
        return frozenset(call for place in systems for call in self.systems[place].usual_calls)

    def view(self, question: QuestionKind, excerpt: Excerpt, systems: Collection[int]) -> View:
        return View(question, [excerpt], systems, self.usual_calls(systems))

    def _applying(self, view: View) -> list[tuple[Term, Weights]]:
        return [
            (term, term.weights[view.question])
            for term in self.terms
            if view.question in term.weights and (term.system is None or term.system in view.systems)
        ]

    def signal_weights(self, view: View) -> Vector:
        terms = [weights.signals for _, weights in self._applying(view)]
        return np.array([sum(own.get(name, 0.0) for own in terms) for name in NAMES], dtype=float)

    def text_weight(self, view: View) -> Matrix | None:
        """Return the sum of the weights on text, or None if no term reads the text for this view."""
        texts = [weights.text for _, weights in self._applying(view) if weights.text is not None]
        return np.sum(texts, axis=0) if texts else None

    def shared_text(self, question: QuestionKind) -> Matrix | None:
        """Return the weights on text that apply to every system."""
        return self.text_weight(View(question, []))

    def logits_without_text(self, view: View) -> Vector:
        logits = np.zeros(len(view))
        if (of_signals := self.signal_weights(view)).any():
            logits += view.signals @ of_signals
        for term, weights in self._applying(view):
            logits += weights.bias
            if weights.structure is not None:
                logits += view.structure(term.speakers) @ weights.structure
            if weights.surroundings is not None:
                of, columns = weights.surroundings.tolist(), term.columns
                logits += [
                    sum(of[columns[own]] for own in row if own in columns) for row in view.surroundings
                ]
        return logits

    def text_logits(self, view: View, read: Sequence[int], states: Matrix) -> Vector:
        if (of_text := self.text_weight(view)) is None:
            return np.zeros(len(view))
        return np.asarray(view.centring(read) @ states @ of_text, np.float64)

    def logits(self, view: View, read: Sequence[int], states: Matrix) -> Vector:
        """`states` are the language model's, for the steps numbered `read`."""
        return self.logits_without_text(view) + self.text_logits(view, read, states)

    def has_expert(self, view: View) -> bool:
        return any(term.system is not None for term, _ in self._applying(view))

    def calibration(self, view: View) -> Calibration:
        found = [weights.calibration for _, weights in self._applying(view) if weights.calibration]
        return found[-1] if found else Calibration()
