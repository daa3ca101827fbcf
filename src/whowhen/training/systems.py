"""What a head remembers of each agent system: how to recognise its runs, and how its successes call tools."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from whowhen.data.corpus import task_groups
from whowhen.models.head import System
from whowhen.models.signals.facts import Facts
from whowhen.models.signals.profiles import Profile, traits
from whowhen.records import Excerpt, Trajectory

_FAMILIAR_SHARE = 0.95
_MARGIN = 0.75  # runs of one system are far more alike than those of two, so the limit can be generous
_LONGEST_OPENING = 30  # steps
_LEAST_SUCCESSES = 10  # with fewer, any order of calls looks unusual


def places_by_subset(logs: Sequence[Trajectory]) -> list[list[int]]:
    subsets = sorted({log.subset or "" for log in logs})
    return [[place for place, log in enumerate(logs) if (log.subset or "") == name] for name in subsets]


def _limit(likeness: Sequence[float]) -> float:
    return round(_MARGIN * float(np.quantile(likeness, 1 - _FAMILIAR_SHARE, method="lower")), 3)


def profile_of(logs: Sequence[Trajectory]) -> Profile:
    """Return a profile whose limits nearly all of these runs meet when their tasks are left out."""
    groups = task_groups(logs)
    runs = [(groups[log.task_id], traits(log.steps)) for log in logs]
    tasks, without = sorted(set(groups.values())), dict[str, Profile]()
    for fold in range(min(len(tasks), 5)):
        held = set(tasks[fold::5])
        without |= dict.fromkeys(held, Profile.of([run for run in runs if run[0] not in held] or runs))
    profile = Profile.of(runs)
    profile.limit = _limit([without[task].likeness(own) for task, own in runs])
    for steps in range(1, _LONGEST_OPENING + 1):
        limit = _limit([without[groups[log.task_id]].likeness(traits(log.steps[:steps])) for log in logs])
        if limit >= profile.limit:
            break
        profile.opening_limits.append(limit)
    return profile


def learn_system(
    logs: Sequence[Trajectory], successes: Sequence[Trajectory]
) -> tuple[System, list[frozenset[str]]]:
    """Return the system of one subset's logs, and the usual calls to train each log with.

    Those leave out the successes of the log's own task, because a new run's task is new too.
    """
    own = [run for run in successes if run.subset == logs[0].subset]
    groups, tasks_with = task_groups([*logs, *own]), defaultdict(set)
    if len(own) >= _LEAST_SUCCESSES:
        for run in own:
            for _, order in Facts(Excerpt.of(run)).call_orders():
                tasks_with[order].add(groups[run.task_id])
    of_others = [
        frozenset(order for order, tasks in tasks_with.items() if tasks != {groups[log.task_id]})
        for log in logs
    ]
    return System(profile=profile_of(logs), usual_calls=sorted(tasks_with)), of_others
