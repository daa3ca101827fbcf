"""What one labelled log teaches a head: the questions that each strategy would put to a perfect judge."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from whowhen.models.head import View
from whowhen.recipe.settings import QUESTIONS, QuestionKind
from whowhen.records import Excerpt, Trajectory
from whowhen.strategies import segments_towards
from whowhen.training.targets import Target


@dataclass(frozen=True)
class Lesson:
    view: View
    target: Target  # for the view's rows
    share: float = 1.0  # of its log's weight


def _within(target: Target, segment: Excerpt, decisive: int) -> Target:
    shares = target.shares[segment.start : segment.end + 1].copy()
    if not shares.any():
        shares[decisive - segment.start] = 1
    return Target(shares / shares.sum())


def lessons_of(
    log: Trajectory,
    questions: Collection[QuestionKind] = QUESTIONS,
    systems: Collection[int] = (),
    usual_calls: frozenset[str] = frozenset(),
) -> list[Lesson]:
    whole, target = Excerpt.of(log), Target.of(log)
    lessons = [Lesson(View("which_step", [whole], systems, usual_calls), target)]
    if log.label is None:  # Only the agent is known, so there is no way for a search to follow.
        lessons.append(Lesson(View("which_half", [whole], systems, usual_calls), target))
    else:
        decisive = log.label.step
        # A walk ends at the decisive step, and nobody has said whether later steps are sound.
        prefixes = [whole.segment(0, step) for step in range(decisive + 1)]
        last = np.zeros(len(prefixes))
        last[-1] = 1
        lessons.append(Lesson(View("is_error", prefixes, systems, usual_calls), Target(last)))
        segments = segments_towards(whole, decisive) or [whole]
        for segment in segments:
            view = View("which_half", [segment], systems, usual_calls)
            lessons.append(Lesson(view, _within(target, segment, decisive), 1 / len(segments)))
    return [lesson for lesson in lessons if lesson.view.question in questions]
