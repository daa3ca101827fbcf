"""What a head remembers of each agent system: how to recognise its runs, and how its successes call tools."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from whowhen.data.corpus import task_groups
from whowhen.models.head import System
from whowhen.models.signals.facts import Facts
from whowhen.models.signals.profiles import Profile, traits
from whowhen.records import Excerpt, Trajectory

_FAMILIAR_SHARE = 0.95
_MARGIN = 0.75  # runs of one system are far more alike than those of two, so the limit can be generous
_TOLD_APART = 0.9  # of each subset's runs; two subsets that are more alike may be of one system
_LONGEST_OPENING = 30  # steps
_LEAST_SUCCESSES = 10  # with fewer, any order of calls looks unusual


def places_by_subset(logs: Sequence[Trajectory]) -> list[list[int]]:
    subsets = sorted({log.subset or "" for log in logs})
    return [[place for place, log in enumerate(logs) if (log.subset or "") == name] for name in subsets]


def _limit(likeness: Sequence[float]) -> float:
    return round(_MARGIN * float(np.quantile(likeness, 1 - _FAMILIAR_SHARE, method="lower")), 3)


def _profile(logs: Sequence[Trajectory]) -> tuple[Profile, list[float]]:
    """Return a profile, and each run's likeness to it when its task is left out. Nearly all fit it."""
    groups = task_groups(logs)
    runs = [(groups[log.task_id], traits(log.steps)) for log in logs]
    tasks, without = sorted(set(groups.values())), dict[str, Profile]()
    for fold in range(min(len(tasks), 5)):
        held = set(tasks[fold::5])
        without |= dict.fromkeys(held, Profile.of([run for run in runs if run[0] not in held] or runs))
    profile, likeness = Profile.of(runs), [without[task].likeness(own) for task, own in runs]
    profile.limit = _limit(likeness)
    for steps in range(1, _LONGEST_OPENING + 1):
        limit = _limit([without[groups[log.task_id]].likeness(traits(log.steps[:steps])) for log in logs])
        if limit >= profile.limit:
            break
        profile.opening_limits.append(limit)
    return profile, likeness


def _tasks_by_call(successes: Sequence[Trajectory], groups: Mapping[str, str]) -> dict[str, set[str]]:
    """Return each order of two calls that these runs have, with the tasks that have it."""
    tasks = defaultdict(set)
    if len(successes) >= _LEAST_SUCCESSES:
        for run in successes:
            for _, order in Facts(Excerpt.of(run)).call_orders():
                tasks[order].add(groups[run.task_id])
    return tasks


def learn_systems(
    subsets: Mapping[int, Sequence[Trajectory]], successes: Sequence[Trajectory]
) -> tuple[list[System], dict[str, frozenset[str]]]:
    """Return a system for each subset, whose key is its place in the head, and each log's usual calls by id.

    Those leave out the successes of the log's own task, because a new run's task is new too.
    """
    systems, likeness, calls = {}, {}, {}
    for place, logs in subsets.items():
        own = [run for run in successes if run.subset == logs[0].subset]
        groups = task_groups([*logs, *own])
        tasks_with = _tasks_by_call(own, groups)
        for log in logs:
            own_task = {groups[log.task_id]}
            calls[log.id] = frozenset(order for order, tasks in tasks_with.items() if tasks != own_task)
        profile, likeness[place] = _profile(logs)
        systems[place] = System(profile=profile, usual_calls=sorted(tasks_with))

    found = {place: [traits(log.steps) for log in logs] for place, logs in subsets.items()}

    def told_from(place: int, other: int) -> bool:
        theirs = [systems[other].profile.likeness(own) for own in found[place]]
        return bool(np.greater(likeness[place], theirs).mean() >= _TOLD_APART)

    for first, second in combinations(systems, 2):
        if told_from(first, second) and told_from(second, first):
            systems[first].rivals.append(second)
            systems[second].rivals.append(first)
    return list(systems.values()), calls
