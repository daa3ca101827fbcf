"""Fit the terms of a head for one question. It needs no torch: the language model's states come as arrays.

Each term corrects the logits of those before it. Penalties and calibration come from logs that an inner split
leaves out. For the shared terms those are whole systems, since that is what a new user brings.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from whowhen.models.head import Calibration, Head, Term, Vector, Weights
from whowhen.models.signals.table import NAMES, Matrix
from whowhen.models.structure import INTERCEPT, column_count
from whowhen.recipe.settings import HeadSettings, QuestionKind
from whowhen.records import Trajectory, label_of
from whowhen.training.calibration import calibrated
from whowhen.training.lessons import Lesson
from whowhen.training.linear import (
    Case,
    Fit,
    Problem,
    Split,
    cases_of,
    fit_linear,
    system_splits,
    task_splits,
)
from whowhen.training.targets import balanced_counts, expert_counts

# Every signal was written as a ground for suspicion, and a few hundred noisy labels can only adjust that.
PRIOR_WEIGHT = 0.3
_WALK_PENALTIES = (100.0, 30.0, 10.0)
_RANKER_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)
_SCALING_PENALTY = 3.0


@dataclass(frozen=True)
class Reading:
    """The language model's states for one log. Every question of that log is trained on these."""

    steps: Sequence[int]  # the numbers of those that were read
    states: Matrix


def _by_name(weights: Vector) -> dict[str, float]:
    return {name: round(float(weight), 5) for name, weight in zip(NAMES, weights, strict=True)}


def _marks(lesson: Lesson, term: Term) -> csr_array:
    """Return a matrix with a 1 for each of the term's surroundings that a row has."""
    rows = [[term.columns[own] for own in row if own in term.columns] for row in lesson.view.surroundings]
    columns, ends = [column for row in rows for column in row], np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns)), columns, ends), shape=(len(rows), len(term.surroundings)))


def _held_out(cases: Sequence[Case], splits: Sequence[Split], fit: Fit) -> list[tuple[int, Vector]]:
    return [
        (case.place, case.logits(weights))
        for (_, held), weights in zip(splits, fit.inner_weights, strict=True)
        for case in cases_of(cases, held)
    ]


class QuestionFit:
    """One question's lessons, and their logits from the terms that have been fitted so far.

    The logits come from weights that never saw the lesson's task, apart from the few on the signals. So each
    later term learns to correct the errors made on new tasks, not the smaller ones on fitted tasks.
    """

    def __init__(
        self,
        kind: QuestionKind,
        logs: Sequence[Trajectory],
        lessons: Sequence[Sequence[Lesson]],
        settings: HeadSettings,
        seed: int,
    ) -> None:
        self.kind, self.logs, self.settings, self.seed = kind, logs, settings, seed
        self.walk = kind == "is_error"
        self.lessons = [
            (place, lesson)
            for place, own in enumerate(lessons)
            for lesson in own
            if lesson.view.question == kind
        ]
        self.logits = [np.zeros(len(lesson.view)) for _, lesson in self.lessons]
        self.chosen: dict[str, Any] = {}  # the penalties that won
        self._signal_logits: list[Vector] = []
        self._signals_held_out: list[tuple[int, Vector]] = []
        self._text: list[Matrix] = []  # each lesson's features, divided by `_scale`
        self._scale = np.ones(0, np.float32)

    def _cases(self, rows: Mapping[int, Matrix], counts: Mapping[int, float]) -> list[Case]:
        """`rows` has the features of some lessons, by index, and `counts` the weights of logs, by place."""
        cases = []
        for index, own in rows.items():
            place, lesson = self.lessons[index]
            cases.append(Case(place, own, lesson.target, counts[place] * lesson.share, self.logits[index]))
        return cases

    def _calibration(self, held_out: Sequence[tuple[int, Vector]]) -> Calibration:
        """`held_out` pairs a log's place with its logits from weights that were fitted without it."""
        labels = [label_of(self.logs[place]).step for place, _ in held_out]
        return calibrated(self.kind, [logits for _, logits in held_out], labels)

    def _by_task(self) -> list[Split]:
        return task_splits(self.logs, self.settings.inner_folds, self.seed)

    def _signal_rows(self, lesson: Lesson) -> Matrix:
        """Without head.signals they are all 0, and so get no weight."""
        if self.settings.signals:
            return lesson.view.signals
        return np.zeros((len(lesson.view), len(NAMES)), np.float32)

    def _signal_weights(self, weights: Vector) -> dict[str, float]:
        return _by_name(weights[: len(NAMES)]) if self.settings.signals else {}

    def ranker(self, term: Term) -> Weights:
        """Fit the structure ranker."""
        rows = [lesson.view.structure(term.speakers) for _, lesson in self.lessons]
        cases = self._cases(dict(enumerate(rows)), {at: log.weight for at, log in enumerate(self.logs)})
        penalties = [np.full(column_count(term.speakers), penalty) for penalty in _RANKER_PENALTIES]
        splits = self._by_task()
        fit = fit_linear(cases, splits, penalties, self.walk)
        calibration = self._calibration(_held_out(cases, splits, fit))
        return Weights(structure=fit.weights.astype(np.float32), calibration=calibration)

    def add_without_text(self, head: Head) -> None:
        """Add the logits of a head that was fitted before, apart from those of its text."""
        for index, (_, lesson) in enumerate(self.lessons):
            self.logits[index] = self.logits[index] + head.logits_without_text(lesson.view)

    def signals(self) -> Weights:
        """Fit the signals, which every system shares."""
        rows = [self._signal_rows(lesson) for _, lesson in self.lessons]
        penalties = sorted(self.settings.signal_penalties, reverse=True)
        if self.walk:  # A yes or a no needs an intercept, and most of what signals look for is still to come.
            rows = [np.hstack([own, np.full((len(own), 1), INTERCEPT, np.float32)]) for own in rows]
            penalties = list(_WALK_PENALTIES)
        cases = self._cases(dict(enumerate(rows)), dict(enumerate(balanced_counts(self.logs))))
        splits = system_splits(self.logs) or self._by_task()
        vectors = [np.full(rows[0].shape[1], penalty) for penalty in penalties]
        fit = fit_linear(cases, splits, vectors, self.walk, None if self.walk else PRIOR_WEIGHT)
        self.chosen["signal_penalty"] = penalties[fit.choice]
        self._signals_held_out = _held_out(cases, splits, fit)
        self._signal_logits = [case.logits(fit.weights) for case in cases]
        self.logits = list(self._signal_logits)
        return Weights(
            signals=self._signal_weights(fit.weights),
            bias=fit.weights[-1] * INTERCEPT if self.walk else 0,
            calibration=self._calibration(self._signals_held_out),
        )

    def take_readings(self, readings: Sequence[Reading], scale: Matrix, start: Head | None) -> None:
        """Make the text features, and add the logits that the start's weights give them."""
        self._scale = scale
        for index, (place, lesson) in enumerate(self.lessons):
            features = lesson.view.centring(readings[place].steps) @ readings[place].states
            self._text.append(features / scale)
            if start and (weights := start.text_weight(lesson.view)) is not None:
                self.logits[index] = self.logits[index] + features @ weights

    def forget_readings(self) -> None:
        """Free the text features, which take gigabytes for a thousand logs."""
        self._text = []

    def _text_penalties(self) -> tuple[list[float], list[Vector]]:
        penalties = sorted(self.settings.text_penalties, reverse=True)
        return penalties, [np.full(len(self._scale), penalty) for penalty in penalties]

    def shared_text(self) -> Weights:
        """Fit the text that every system shares. It corrects only the signals, as on a new system."""
        cases = self._cases(dict(enumerate(self._text)), dict(enumerate(balanced_counts(self.logs))))
        alone = [replace(case, offset=0 * case.offset) for case in cases]
        cases = [replace(case, offset=own) for case, own in zip(cases, self._signal_logits, strict=True)]
        by_task = self._by_task()
        splits, (penalties, vectors) = system_splits(self.logs) or by_task, self._text_penalties()
        fit = fit_linear(cases, splits, vectors, self.walk)
        self.chosen["text_penalty"] = penalties[fit.choice]

        weights_for = dict.fromkeys(range(len(self.logs)), fit.weights)
        for kept, held in by_task:
            without = Problem(cases_of(cases, kept), self.walk).solve(vectors[fit.choice], fit.weights)
            weights_for |= dict.fromkeys(held, without)
        for index, case in enumerate(alone):
            self.logits[index] = self.logits[index] + case.logits(weights_for[case.place])
        held_out = zip(self._signals_held_out, _held_out(alone, splits, fit), strict=True)
        calibration = self._calibration([(place, signals + text) for (place, signals), (_, text) in held_out])
        return Weights(text=(fit.weights / self._scale).astype(np.float32), calibration=calibration)

    def _own(self, places: Sequence[int]) -> dict[int, Lesson]:
        """Return the lessons of the logs at `places`, by index."""
        wanted = set(places)
        return {index: lesson for index, (place, lesson) in enumerate(self.lessons) if place in wanted}

    def _expert_splits(self, places: Sequence[int]) -> list[Split]:
        splits = task_splits([self.logs[place] for place in places], self.settings.inner_folds, self.seed)
        return [([places[i] for i in kept], [places[i] for i in held]) for kept, held in splits]

    def _correction(
        self,
        places: Sequence[int],
        rows: Mapping[int, Matrix],
        penalties: Sequence[Vector],
        marks: Sequence[csr_array] = (),
    ) -> Fit | None:
        """Fit one part of an expert, and add it to its lessons' logits.

        A part that doesn't lower the held-out loss is not kept, so no expert is worse than its start.
        """
        counts = dict(zip(places, expert_counts([self.logs[place] for place in places]), strict=True))
        cases, splits = self._cases(rows, counts), self._expert_splits(places)
        if marks:
            cases = [replace(case, marks=own) for case, own in zip(cases, marks, strict=True)]
        fit = fit_linear(cases, splits, penalties, self.walk)
        if not fit.helps:
            return None
        weights_for: dict[int, Vector] = {}
        for (_, held), weights in zip(splits, fit.inner_weights, strict=True):
            weights_for |= dict.fromkeys(held, weights)
        for index, case in zip(rows, cases, strict=True):
            self.logits[index] = case.logits(weights_for.get(case.place, fit.weights))
        return fit

    def _expert_calibration(self, places: Sequence[int]) -> Calibration:
        held = [place for _, own in self._expert_splits(places) for place in own]
        return self._calibration([(self.lessons[index][0], self.logits[index]) for index in self._own(held)])

    def expert(self, places: Sequence[int], term: Term) -> None:
        """Fit what needs no language model of the expert of the logs at `places`."""
        own, settings, weights = self._own(places), self.settings, Weights()
        rows = {
            index: np.hstack([self._signal_rows(lesson), lesson.view.structure(term.speakers)])
            for index, lesson in own.items()
        }
        dense = len(NAMES) + column_count(term.speakers)
        # In this order a fit starts near its solution, which depends most on the surroundings' penalty.
        pairs = list(product(settings.structure_penalties, settings.surroundings_penalties))
        pairs.sort(key=lambda pair: (-pair[1], -pair[0]))
        vectors = [np.repeat(pair, [dense, len(term.surroundings)]) for pair in pairs]
        chosen = self.chosen[f"expert {term.system}"] = {}
        if fit := self._correction(places, rows, vectors, [_marks(lesson, term) for lesson in own.values()]):
            chosen["structure_penalty"], chosen["surroundings_penalty"] = pairs[fit.choice]
            weights.signals = self._signal_weights(fit.weights)
            weights.structure = fit.weights[len(NAMES) : dense].astype(np.float32)
            weights.surroundings = fit.weights[dense:].astype(np.float32)
        weights.calibration = self._expert_calibration(places)
        term.weights[self.kind] = weights
        # Two subsets may be of one system, and then this expert applies to the other's logs too.
        for index, (_, lesson) in enumerate(self.lessons):
            if index not in own:
                self.logits[index] = self.logits[index] + Head(terms=[term]).logits_without_text(lesson.view)

    def expert_text(self, places: Sequence[int], term: Term, borrowed: Matrix | None) -> None:
        """Fit an expert's weights on text.

        `borrowed` are the start's weights on text. Other systems taught them, so the expert may scale them.
        """
        own, weights, parts = self._own(places), term.weights[self.kind], []
        if borrowed is not None:
            rows = {index: (self._text[index] @ (borrowed * self._scale))[:, None] for index in own}
            if fit := self._correction(places, rows, [np.full(1, _SCALING_PENALTY)]):
                parts.append(fit.weights[0] * borrowed)
        penalties, vectors = self._text_penalties()
        if fit := self._correction(places, {index: self._text[index] for index in own}, vectors):
            self.chosen[f"expert {term.system}"]["text_penalty"] = penalties[fit.choice]
            parts.append(fit.weights / self._scale)
        weights.calibration = self._expert_calibration(places)
        if not parts:
            return
        weights.text = np.sum(parts, axis=0).astype(np.float32)
        for index, (_, lesson) in enumerate(self.lessons):
            if index not in own and term.system in lesson.view.systems:
                self.logits[index] = self.logits[index] + self._text[index] @ (weights.text * self._scale)
