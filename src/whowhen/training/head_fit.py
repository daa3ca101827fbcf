"""Fit a head. It needs no torch: the language model's states come as arrays.

Each question is fitted by itself, one term after another, and each term corrects the logits of those before
it: signals, then text, then an expert for each subset. Penalties and calibration come from logs that an inner
split leaves out. For the shared terms those are whole systems, since that is what a new user brings.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from whowhen.data.corpus import natural, task_count
from whowhen.models.head import Calibration, Head, Term, Vector, Weights
from whowhen.models.signals.table import NAMES, Matrix
from whowhen.models.structure import INTERCEPT, MIN_TASKS, column_count, common_speakers
from whowhen.recipe.settings import QUESTIONS, HeadSettings, QuestionKind
from whowhen.records import Excerpt, Trajectory, label_of
from whowhen.training.calibration import calibrated
from whowhen.training.lessons import Lesson, lessons_of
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
from whowhen.training.systems import learn_system, places_by_subset
from whowhen.training.targets import balanced_counts, expert_counts, is_taught, natural_places

# Every signal was written as a ground for suspicion, and a few hundred noisy labels can only adjust that.
PRIOR_WEIGHT = 0.3
_WALK_PENALTIES = (100.0, 30.0, 10.0)
_RANKER_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3)

Chosen = dict[str, Any]  # the penalties that won, by question and term


@dataclass(frozen=True)
class Reading:
    """The language model's states for one log, from one reading of the whole of it."""

    steps: Sequence[int]  # the numbers of those that were read
    states: Matrix


@dataclass
class Fitted:
    head: Head
    chosen: Chosen
    lessons: list[list[Lesson]]  # each log's
    scale: Matrix  # each state's deviation, by which it is divided so that one penalty suits all


def _by_name(weights: Vector) -> dict[str, float]:
    return {name: round(float(weight), 5) for name, weight in zip(NAMES, weights, strict=True)}


class _Question:
    """One question's lessons, and their logits from the terms that have been fitted so far."""

    def __init__(
        self, kind: QuestionKind, logs: Sequence[Trajectory], lessons: Sequence[Sequence[Lesson]]
    ) -> None:
        self.kind, self.logs, self.walk = kind, logs, kind == "is_error"
        self.lessons = [
            (place, lesson)
            for place, own in enumerate(lessons)
            for lesson in own
            if lesson.view.question == kind
        ]
        self.logits = [np.zeros(len(lesson.view)) for _, lesson in self.lessons]

    def cases(self, rows: Mapping[int, Matrix], counts: Mapping[int, float]) -> list[Case]:
        """`rows` has the features of some lessons, by index, and `counts` the weights of logs, by place."""
        cases = []
        for index, own in rows.items():
            place, lesson = self.lessons[index]
            cases.append(Case(place, own, lesson.target, counts[place] * lesson.share, self.logits[index]))
        return cases

    def calibration(self, held_out: Sequence[tuple[int, Vector]]) -> Calibration:
        """`held_out` pairs a log's place with its logits from weights that were fitted without it."""
        labels = [label_of(self.logs[place]).step for place, _ in held_out]
        return calibrated(self.kind, [logits for _, logits in held_out], labels)


def _held_out(cases: Sequence[Case], splits: Sequence[Split], fit: Fit) -> list[tuple[int, Vector]]:
    return [
        (case.place, case.logits(weights))
        for (_, held), weights in zip(splits, fit.inner_weights, strict=True)
        for case in cases_of(cases, held)
    ]


class _Fitting(_Question):
    def __init__(
        self,
        kind: QuestionKind,
        logs: Sequence[Trajectory],
        fitted: Fitted,
        readings: Sequence[Reading],
        settings: HeadSettings,
        seed: int,
    ) -> None:
        super().__init__(kind, logs, fitted.lessons)
        self.settings, self.seed, self.scale = settings, seed, fitted.scale
        self.readings = readings
        self.chosen = fitted.chosen[kind] = dict[str, Any]()
        self.text = [
            lesson.view.centring(readings[place].steps) @ readings[place].states / self.scale
            for place, lesson in (self.lessons if readings else ())
        ]

    def add(self, head: Head) -> None:
        """Add a head's logits to those that later terms correct."""
        for index, (place, lesson) in enumerate(self.lessons):
            if self.readings:
                added = head.logits(lesson.view, self.readings[place].steps, self.readings[place].states)
            else:
                added = head.logits_without_text(lesson.view)
            self.logits[index] = self.logits[index] + added

    def _signal_rows(self, lesson: Lesson) -> Matrix:
        """Without head.signals they are all 0, and so get no weight."""
        if self.settings.signals:
            return lesson.view.signals
        return np.zeros((len(lesson.view), len(NAMES)), np.float32)

    def _signal_weights(self, weights: Vector) -> dict[str, float]:
        return _by_name(weights[: len(NAMES)]) if self.settings.signals else {}

    def shared_terms(self) -> list[Weights]:
        """Fit the signals and then the text, which every system shares."""
        settings, counts = self.settings, dict(enumerate(balanced_counts(self.logs)))
        by_task = task_splits(self.logs, settings.inner_folds, self.seed)
        splits = system_splits(self.logs) or by_task

        rows = [self._signal_rows(lesson) for _, lesson in self.lessons]
        penalties = sorted(settings.signal_penalties, reverse=True)
        if self.walk:  # A yes or a no needs an intercept, and most of what signals look for is still to come.
            rows = [np.hstack([own, np.full((len(own), 1), INTERCEPT, np.float32)]) for own in rows]
            penalties = list(_WALK_PENALTIES)
        cases = self.cases(dict(enumerate(rows)), counts)
        vectors = [np.full(rows[0].shape[1], penalty) for penalty in penalties]
        fit = fit_linear(cases, splits, vectors, self.walk, None if self.walk else PRIOR_WEIGHT)
        signals_held_out = _held_out(cases, splits, fit)
        signals = Weights(
            signals=self._signal_weights(fit.weights),
            bias=fit.weights[-1] * INTERCEPT if self.walk else 0,
            calibration=self.calibration(signals_held_out),
        )
        self.chosen["signal_penalty"] = penalties[fit.choice]
        self.logits = [case.logits(fit.weights) for case in cases]
        if not self.readings:
            return [signals]

        cases = self.cases(dict(enumerate(self.text)), counts)
        penalties = sorted(settings.text_penalties, reverse=True)
        vectors = [np.full(len(self.scale), penalty) for penalty in penalties]
        fit = fit_linear(cases, splits, vectors, self.walk)
        text_held_out = _held_out([replace(case, offset=0 * case.offset) for case in cases], splits, fit)
        both = [(place, a + b) for (place, a), (_, b) in zip(signals_held_out, text_held_out, strict=True)]
        text = Weights(text=(fit.weights / self.scale).astype(np.float32), calibration=self.calibration(both))
        self.chosen["text_penalty"] = penalties[fit.choice]

        # An expert should correct the errors made on new tasks, not the smaller ones on fitted tasks.
        weights_for = dict.fromkeys(range(len(self.logs)), fit.weights)
        for kept, held in by_task:
            without = Problem(cases_of(cases, kept), self.walk).solve(vectors[fit.choice], fit.weights)
            weights_for |= dict.fromkeys(held, without)
        self.logits = [case.logits(weights_for[case.place]) for case in cases]
        return [signals, text]

    def _correction(
        self, cases: Sequence[Case], splits: Sequence[Split], penalties: Sequence[Vector]
    ) -> tuple[Fit | None, list[Vector]]:
        """Fit one part of an expert, and return each case's logits from weights that never saw its task.

        A part that doesn't lower the held-out loss is not kept, so no expert is worse than its start.
        """
        fit = fit_linear(cases, splits, penalties, self.walk)
        if not fit.helps:
            return None, [case.offset for case in cases]
        weights_for = {
            place: weights
            for (_, held), weights in zip(splits, fit.inner_weights, strict=True)
            for place in held
        }
        return fit, [case.logits(weights_for.get(case.place, fit.weights)) for case in cases]

    def _borrowed_column(self, index: int, borrowed: Matrix | None) -> Matrix:
        """Return the logits that the start's weights on text give a lesson, as one feature."""
        if borrowed is None:
            return np.zeros((len(self.logits[index]), 1), np.float32)
        return np.asarray(self.text[index] @ (borrowed * self.scale))[:, None]

    def expert(self, places: Sequence[int], term: Term, borrowed: Matrix | None) -> Weights:
        """Fit the expert of the logs at `places`: first what needs no language model, and then the text.

        `borrowed` are the start's weights on text. Other systems taught them, so the expert may scale them.
        """
        logs, settings, weights = [self.logs[place] for place in places], self.settings, Weights()
        counts = dict(zip(places, expert_counts(logs), strict=True))
        own = {index: lesson for index, (place, lesson) in enumerate(self.lessons) if place in counts}
        splits = [
            ([places[i] for i in kept], [places[i] for i in held])
            for kept, held in task_splits(logs, settings.inner_folds, self.seed)
        ]
        chosen = self.chosen[f"expert {term.system}"] = {}

        rows = {
            index: np.hstack(
                [
                    self._signal_rows(lesson),
                    lesson.view.structure(term.speakers),
                    self._borrowed_column(index, borrowed),
                ]
            )
            for index, lesson in own.items()
        }
        cases = [
            replace(case, marks=_marks(lesson, term))
            for case, lesson in zip(self.cases(rows, counts), own.values(), strict=True)
        ]
        dense = len(NAMES) + column_count(term.speakers) + 1
        pairs = sorted(product(settings.structure_penalties, settings.surroundings_penalties), reverse=True)
        vectors = [np.repeat(pair, [dense, len(term.surroundings)]) for pair in pairs]
        fit, logits = self._correction(cases, splits, vectors)
        if fit:
            chosen["structure_penalty"], chosen["surroundings_penalty"] = pairs[fit.choice]
            weights.signals = self._signal_weights(fit.weights)
            weights.structure = fit.weights[len(NAMES) : dense - 1].astype(np.float32)
            if borrowed is not None:
                weights.text = (fit.weights[dense - 1] * borrowed).astype(np.float32)
            weights.surroundings = fit.weights[dense:].astype(np.float32)

        if self.readings:
            cases = [
                replace(case, rows=self.text[index], marks=None, offset=offset)
                for case, index, offset in zip(cases, own, logits, strict=True)
            ]
            penalties = sorted(settings.text_penalties, reverse=True)
            fit, logits = self._correction(cases, splits, [np.full(len(self.scale), p) for p in penalties])
            if fit:
                chosen["text_penalty"] = penalties[fit.choice]
                text = (fit.weights / self.scale).astype(np.float32)
                weights.text = text if weights.text is None else weights.text + text

        held_out = {place for _, held in splits for place in held}
        answered = zip((case.place for case in cases), logits, strict=True)
        weights.calibration = self.calibration([pair for pair in answered if pair[0] in held_out])
        return weights


def _marks(lesson: Lesson, term: Term) -> csr_array:
    """Return a matrix with a 1 for each of the term's surroundings that a row has."""
    rows = [[term.columns[own] for own in row if own in term.columns] for row in lesson.view.surroundings]
    columns, ends = [column for row in rows for column in row], np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns)), columns, ends), shape=(len(rows), len(term.surroundings)))


def _common_surroundings(logs: Sequence[Trajectory], lessons: Sequence[Sequence[Lesson]]) -> list[str]:
    """Return the features that several tasks have. A rarer one could only memorise its logs."""
    tasks = defaultdict(set)
    for log, own in zip(logs, lessons, strict=True):
        for feature in {feature for lesson in own for row in lesson.view.surroundings for feature in row}:
            tasks[feature].add(log.task_id)
    return sorted(feature for feature, seen_in in tasks.items() if len(seen_in) >= MIN_TASKS)


def _lessons(
    head: Head,
    log: Trajectory,
    own_system: int,
    own_calls: frozenset[str],
    questions: Collection[QuestionKind],
) -> list[Lesson]:
    """Return a training log's lessons. As in use, it gets the usual calls of every system that it fits."""
    systems = head.systems_of(Excerpt.of(log))
    lessons = lessons_of(log, questions, systems, own_calls | head.usual_calls(systems - {own_system}))
    for lesson in lessons:
        lesson.view.release()
    return lessons


def fit_head(
    logs: Sequence[Trajectory],
    successes: Sequence[Trajectory],
    readings: Sequence[Reading] | None,
    settings: HeadSettings,
    seed: int,
    start: Head | None = None,
) -> Fitted:
    """Fit a new head, or add experts to `start`. Without `readings` there is no language model."""
    head = start.model_copy(deep=True) if start else Head(terms=[Term(), Term()] if readings else [Term()])
    checkable = set(natural_places(logs))
    if start:  # A specialist is nothing but its experts, so a teacher's labels must do for one.
        checkable |= {place for place, log in enumerate(logs) if is_taught(log)}
    subsets, own_calls = {}, dict[int, tuple[int, frozenset[str]]]()
    for places in places_by_subset(logs):
        system, calls = learn_system([logs[place] for place in places], successes)
        own_calls |= {place: (len(head.systems), usual) for place, usual in zip(places, calls, strict=True)}
        if task_count([logs[place] for place in places if place in checkable]) > 1:
            subsets[len(head.systems)] = places
        head.systems.append(system)
    # A new head must answer every question, whichever its experts learn.
    questions = [kind for kind in QUESTIONS if not start or kind in settings.questions]
    lessons = [_lessons(head, log, *own_calls[place], questions) for place, log in enumerate(logs)]
    experts = []
    for number, places in subsets.items():
        own = [logs[place] for place in places]
        features = _common_surroundings(own, [lessons[place] for place in places])
        experts.append((places, Term(system=number, speakers=common_speakers(own), surroundings=features)))
    states = (
        np.concatenate([reading.states for reading in readings]) if readings else np.zeros((1, 0), np.float32)
    )
    fitted = Fitted(head, {}, lessons, states.std(axis=0).clip(min=1e-6))
    # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
    with threadpool_limits(1, "blas"):
        for question in questions:
            fitting = _Fitting(question, logs, fitted, readings or (), settings, seed)
            if start:
                fitting.add(start)
            else:
                for term, weights in zip(head.terms, fitting.shared_terms(), strict=True):
                    term.weights[question] = weights
            borrowed = start.shared_text(question) if start and readings else None
            for places, term in experts if question in settings.questions else ():
                term.weights[question] = fitting.expert(places, term, borrowed)
                # Two subsets may be of one system, and in use every expert that fits a log is added.
                fitting.add(Head(terms=[term]))
    head.terms += [term for _, term in experts]
    return fitted


def fit_ranker(logs: Sequence[Trajectory], settings: HeadSettings, seed: int) -> Head:
    """Fit the structure ranker, a baseline that knows only positions, speakers and lengths."""
    term, logs = Term(speakers=common_speakers(logs)), natural(logs)
    splits, lessons = task_splits(logs, settings.inner_folds, seed), [lessons_of(log) for log in logs]
    penalties = [np.full(column_count(term.speakers), penalty) for penalty in _RANKER_PENALTIES]
    with threadpool_limits(1, "blas"):
        for kind in QUESTIONS:
            question = _Question(kind, logs, lessons)
            rows = [lesson.view.structure(term.speakers) for _, lesson in question.lessons]
            cases = question.cases(dict(enumerate(rows)), {at: log.weight for at, log in enumerate(logs)})
            fit = fit_linear(cases, splits, penalties, question.walk)
            term.weights[kind] = Weights(
                structure=fit.weights.astype(np.float32),
                calibration=question.calibration(_held_out(cases, splits, fit)),
            )
    return Head(terms=[term])
