"""Weigh the signals. All that is chosen or calibrated comes from systems left out inside the training."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from whowhen.data.corpus import task_groups
from whowhen.models.signals.model import Calibration, EvidenceModel, Vector, by_name
from whowhen.models.signals.profiles import Profile, traits
from whowhen.models.signals.table import NAMES, Matrix, Signals
from whowhen.recipe.settings import HeadSettings
from whowhen.records import Excerpt, Trajectory, label_of
from whowhen.training import calibration
from whowhen.training.linear import Case, Fit, Split, fit_linear, system_splits, task_splits
from whowhen.training.targets import Target, balanced_counts

# Every signal was written as a ground for suspicion, and a few hundred noisy labels can only adjust that.
PRIOR_WEIGHT = 0.3
_WALK_PENALTIES = (100.0, 30.0, 10.0)
_INTERCEPT = 10.0  # this large, a penalty barely holds it
_MARGIN = 0.75  # runs of one system are far more alike than those of two, so the limit can be generous


def unseen_splits(logs: Sequence[Trajectory], settings: HeadSettings, seed: int) -> list[Split]:
    return system_splits(logs) or task_splits(logs, settings.inner_folds, seed)


def held_out(logs: Sequence[Trajectory], logits: Sequence[dict[int, Vector]]) -> Calibration:
    """From each split's logits, by the place of their log."""
    pairs = [(row, label_of(logs[place]).step) for own in logits for place, row in own.items()]
    return calibration.calibrated([row for row, _ in pairs], [step for _, step in pairs])


def inner_logits(cases: Sequence[Case], splits: Sequence[Split], fit: Fit) -> list[dict[int, Vector]]:
    return [
        {place: cases[place].logits(weights) for place in held}
        for (_, held), weights in zip(splits, fit.inner_weights, strict=True)
    ]


def profile_of(logs: Sequence[Trajectory]) -> Profile:
    """With a limit that nearly all of its runs meet when their tasks are left out."""
    groups = task_groups(logs)
    runs = [(groups[log.task_id], traits(log.steps)) for log in logs]
    tasks, likeness = sorted(set(groups.values())), list[float]()
    for fold in range(min(len(tasks), 5)):
        held = set(tasks[fold::5])
        others = Profile.of([run for run in runs if run[0] not in held] or runs)
        likeness += [others.likeness(own) for task, own in runs if task in held]
    least = float(np.quantile(likeness, 1 - calibration.FAMILIAR_SHARE, method="lower"))
    return Profile.of(runs).model_copy(update={"limit": round(_MARGIN * least, 3)})


def by_subset(logs: Sequence[Trajectory]) -> Iterator[list[int]]:
    for subset in sorted({log.subset or "" for log in logs}):
        yield [place for place, log in enumerate(logs) if (log.subset or "") == subset]


@lru_cache(maxsize=1024)  # every fold asks for the same logs
def _walked(excerpt: Excerpt, kinds: tuple[object, ...]) -> Matrix:
    """Each step's signals when it is the last to be seen. `kinds` are no part of an excerpt's equality."""
    rows = [Signals.of(excerpt.segment(0, step)).values[-1] for step in range(len(excerpt.steps))]
    return np.column_stack([rows, np.full(len(rows), _INTERCEPT)]).astype(np.float32)


def _fit_walk(logs: Sequence[Trajectory], settings: HeadSettings, seed: int) -> tuple[Vector, float]:
    cases, splits = [], unseen_splits(logs, settings, seed)
    for log, count in zip(logs, balanced_counts(logs), strict=True):
        seen = Excerpt.of(log).segment(0, label_of(log).step)
        rows = _walked(seen, tuple((step.kind, step.tool, step.failed) for step in seen.steps))
        cases.append(Case(rows, Target(np.eye(1, len(rows), len(rows) - 1)[0]), count))
    fit = fit_linear(cases, splits, [np.full(len(NAMES) + 1, own) for own in _WALK_PENALTIES], walk=True)
    logits = [row for own in inner_logits(cases, splits, fit) for row in own.values()]
    return fit.weights, calibration.threshold(logits, [len(row) - 1 for row in logits])


def fit_evidence(
    logs: Sequence[Trajectory], cases: Sequence[Case], settings: HeadSettings, seed: int
) -> tuple[EvidenceModel, Fit]:
    splits = unseen_splits(logs, settings, seed)
    penalties = [np.full(len(NAMES), own) for own in sorted(settings.signal_penalties, reverse=True)]
    fit = fit_linear(cases, splits, penalties, prior=PRIOR_WEIGHT)
    walk, threshold = _fit_walk([log for log in logs if log.label], settings, seed)
    model = EvidenceModel(
        weights=by_name(fit.weights),
        calibration=held_out(logs, inner_logits(cases, splits, fit)),
        walk_weights=by_name(walk[:-1]),
        walk_bias=walk[-1] * _INTERCEPT,
        walk_threshold=threshold,
        profiles=[profile_of([logs[i] for i in places]) for places in by_subset(logs)],
    )
    return model, fit
