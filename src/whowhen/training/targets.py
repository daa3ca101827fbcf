"""What each kind of label says about a log's steps, and how much each log counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from whowhen.data.corpus import natural
from whowhen.models.head import Vector
from whowhen.records import Trajectory, same_agent

_LATER_ERRORS = 0.2  # of a label on every step, the share that goes to the wrong steps after the first
_WEAK = 0.5
_FULL_GROUP = 25  # logs; a smaller group counts in proportion


@dataclass(frozen=True)
class Target:
    shares: Vector  # of each step; they sum to 1
    any_of: bool = False  # the label says only that one of the steps with a share is decisive

    @classmethod
    def of(cls, log: Trajectory) -> "Target":
        shares = np.zeros(len(log.steps))
        if log.label is None:
            shares[:] = [same_agent(step.agent, log.blamed or "") for step in log.steps]
            if not shares.any():
                shares[:] = 1
        elif log.label.candidates:
            for step, probability in log.label.candidates:
                shares[step] += probability
            if not shares.any():
                shares[log.label.step] = 1
        else:
            later = [step for step in log.wrong_steps if step != log.label.step]
            shares[later], shares[log.label.step] = _LATER_ERRORS / max(len(later), 1), 1 - _LATER_ERRORS
        return cls(shares / shares.sum(), log.label is None)


def is_taught(log: Trajectory) -> bool:
    """Whether this is a real run that a model labelled."""
    return bool(log.label and log.label.by and not log.synthetic)


def natural_places(logs: Sequence[Trajectory]) -> list[int]:
    ids = {log.id for log in natural(logs)}
    return [place for place, log in enumerate(logs) if log.id in ids]


def _capped_counts(logs: Sequence[Trajectory]) -> Vector:
    """Weak labels are many and crude, so together they count as much as people's, at most."""
    tested = np.isin(range(len(logs)), natural_places(logs))
    counts = np.where(tested, 1, tested.sum() / max(tested.sum(), (~tested).sum()))
    return np.asarray(counts * [log.weight for log in logs])


def expert_counts(logs: Sequence[Trajectory]) -> Vector:
    """A teacher's labels escape the cap on weak ones, or a person's first few would silence hundreds."""
    least = [_WEAK * log.weight if is_taught(log) else 0 for log in logs]
    return np.asarray(np.maximum(_capped_counts(logs), least))


def balanced_counts(logs: Sequence[Trajectory]) -> Vector:
    """Each subset counts the same, or a large one would teach its own habits. Weak labels count half."""
    tested = set(natural_places(logs))
    groups = [(log.subset, place in tested) for place, log in enumerate(logs)]
    sizes = Counter(groups)
    counts = np.array([(1 if group[1] else _WEAK) / max(sizes[group], _FULL_GROUP) for group in groups])
    return np.asarray(counts * len(logs) / counts.sum() * [log.weight for log in logs])
