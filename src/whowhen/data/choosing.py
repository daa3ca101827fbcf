"""The order in which `label --budget` has runs labelled. It never looks at a label.

Runs of one task tend to fail alike, so every task gets one label before any gets a second.
scripts/benchmark_labelling.py compares that with other orders.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from whowhen.data.corpus import task_groups
from whowhen.logs.run_fields import steps_digest, task_digest
from whowhen.records import Trajectory, digest


def shuffled(logs: Sequence[Trajectory], seed: int = 0) -> list[Trajectory]:
    """Order runs by a hash of their text, because their places and ids depend on how the files were given."""
    return sorted(logs, key=lambda log: (digest(f"{seed} {task_digest(log)} {steps_digest(log)}"), log.id))


def in_turns(logs: Sequence[Trajectory], groups: Sequence[Hashable]) -> list[Trajectory]:
    """Return the first run of every group, then the second of every group, and so on."""
    seen, turns = Counter[Hashable](), dict[int, list[Trajectory]]()
    for log, group in zip(logs, groups, strict=True):
        turns.setdefault(seen[group], []).append(log)
        seen[group] += 1
    return [log for turn in turns.values() for log in turn]


def labelling_order(logs: Sequence[Trajectory], seed: int = 0) -> list[Trajectory]:
    logs, tasks = shuffled(logs, seed), task_groups(logs)
    return in_turns(logs, [tasks[log.task_id] for log in logs])
