"""Fit a head in two stages. It needs no torch.

`fit_head` fits all that needs no language model: the signals, and an expert for each subset. Its scores say
which steps the language model should read. `fit_text` then corrects those scores with what was read.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from whowhen.data.corpus import natural, task_count
from whowhen.models.head import Head, Term, Vector
from whowhen.models.signals.table import Matrix
from whowhen.models.structure import MIN_TASKS, common_speakers
from whowhen.recipe.settings import QUESTIONS, HeadSettings, QuestionKind
from whowhen.records import Excerpt, Trajectory
from whowhen.training.lessons import Lesson, lessons_of
from whowhen.training.systems import learn_systems, places_by_subset
from whowhen.training.targets import is_taught, natural_places
from whowhen.training.term_fit import QuestionFit, Reading

_SAMPLE = 30  # logs of each subset


@dataclass
class Fitted:
    head: Head
    start: Head | None
    questions: dict[QuestionKind, QuestionFit]
    places: dict[QuestionKind, list[int]]  # of the logs that each question is fitted to
    experts: list[tuple[list[int], Term]]  # the new ones, each with the places of its logs
    scale: Matrix | None = (
        None  # each state's deviation, by which it is divided so that one penalty suits all
    )

    @property
    def chosen(self) -> dict[str, Any]:
        return {kind: fit.chosen for kind, fit in self.questions.items()}

    def held_out(self, kinds: Collection[QuestionKind]) -> dict[int, list[tuple[Lesson, Vector]]]:
        """Return each log's lessons, by its place, with logits from weights that never saw its task."""
        found = defaultdict(list)
        for kind in kinds:
            fit = self.questions[kind]
            for (place, lesson), logits in zip(fit.lessons, fit.logits, strict=True):
                found[place].append((lesson, logits))
        return found


def _common_surroundings(lessons: Sequence[tuple[Trajectory, Lesson]]) -> list[str]:
    """Return the features that several tasks have. A rarer one could only memorise its logs."""
    tasks = defaultdict(set)
    for log, lesson in lessons:
        for feature in {feature for row in lesson.view.surroundings for feature in row}:
            tasks[feature].add(log.task_id)
    return sorted(feature for feature, seen_in in tasks.items() if len(seen_in) >= MIN_TASKS)


def _spread(places: list[int], most: int) -> list[int]:
    return places[:: math.ceil(len(places) / most)]


def _lessons(
    head: Head,
    log: Trajectory,
    own_system: int,
    own_calls: frozenset[str],
    question: QuestionKind,
) -> list[Lesson]:
    """Return a training log's lessons. As in use, it gets the usual calls of every system that it fits."""
    systems = head.systems_of(Excerpt.of(log))
    lessons = lessons_of(log, [question], systems, own_calls | head.usual_calls(systems - {own_system}))
    for lesson in lessons:
        lesson.view.release()
    return lessons


def fit_head(
    logs: Sequence[Trajectory],
    successes: Sequence[Trajectory],
    settings: HeadSettings,
    seed: int,
    start: Head | None = None,
) -> Fitted:
    """Fit a new head, or add experts to `start`."""
    head = start.model_copy(deep=True) if start else Head(terms=[Term()])
    subsets = dict(enumerate(places_by_subset(logs), len(head.systems)))
    own_logs = {number: [logs[place] for place in places] for number, places in subsets.items()}
    systems, calls = learn_systems(own_logs, successes)
    head.systems += systems

    # The choice of steps to read needs which_step. A new head must also answer the questions that it was not
    # asked to learn, and a sample of the logs is enough for that.
    learnt = [kind for kind in QUESTIONS if kind in ("which_step", *settings.questions)]
    places_of = {kind: list(range(len(logs))) for kind in learnt}
    if not start:
        sample = [place for places in subsets.values() for place in _spread(places, _SAMPLE)]
        places_of |= {kind: sample for kind in QUESTIONS if kind not in learnt}
    system_at = {place: number for number, places in subsets.items() for place in places}
    lessons = {
        kind: [_lessons(head, logs[at], system_at[at], calls[logs[at].id], kind) for at in places]
        for kind, places in places_of.items()
    }

    checkable = set(natural_places(logs))
    if start:  # A specialist is nothing but its experts, so a teacher's labels must do for one.
        checkable |= {place for place, log in enumerate(logs) if is_taught(log)}
    experts = []
    for number, places in subsets.items():
        if task_count([logs[place] for place in places if place in checkable]) > 1:
            own = [(logs[at], lesson) for kind in learnt for at in places for lesson in lessons[kind][at]]
            features = _common_surroundings(own)
            term = Term(system=number, speakers=common_speakers(own_logs[number]), surroundings=features)
            experts.append((places, term))

    questions = {
        kind: QuestionFit(kind, [logs[place] for place in places], lessons[kind], settings, seed)
        for kind, places in places_of.items()
    }
    # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
    with threadpool_limits(1, "blas"):
        for kind, fit in questions.items():
            if start:
                fit.add_without_text(start)
            else:
                head.terms[0].weights[kind] = fit.signals()
            if kind in settings.questions:
                for places, term in experts:
                    fit.expert(places, term)
    head.terms += [term for _, term in experts]
    return Fitted(head, start, questions, places_of, experts)


def fit_text(fitted: Fitted, readings: Sequence[Reading]) -> Fitted:
    """Add the weights on text, from each log's reading."""
    start, shared = fitted.start, Term()
    fitted.scale = np.concatenate([reading.states for reading in readings]).std(axis=0).clip(min=1e-6)
    with threadpool_limits(1, "blas"):
        for kind, fit in fitted.questions.items():
            fit.take_readings([readings[place] for place in fitted.places[kind]], fitted.scale, start)
            if not start:
                shared.weights[kind] = fit.shared_text()
            for places, term in fitted.experts:
                if kind in term.weights:
                    fit.expert_text(places, term, start.shared_text(kind) if start else None)
            fit.forget_readings()
    if not start:  # before the experts, because the last term that applies gives the calibration
        fitted.head.terms.insert(1, shared)
    return fitted


def fit_ranker(logs: Sequence[Trajectory], settings: HeadSettings, seed: int) -> Head:
    """Fit the structure ranker, a baseline that knows only positions, speakers and lengths."""
    term, logs = Term(speakers=common_speakers(logs)), natural(logs)
    lessons = [lessons_of(log) for log in logs]
    with threadpool_limits(1, "blas"):
        for kind in QUESTIONS:
            term.weights[kind] = QuestionFit(kind, logs, lessons, settings, seed).ranker(term)
    return Head(terms=[term])
