"""The constant guess."""

from collections import Counter
from collections.abc import Mapping

from whowhen.trajectory import Attribution, Trajectory


def commonest_step(log: Trajectory, step_counts: Mapping[str, Mapping[int, int]]) -> Attribution:
    """The step labelled most often in training, of those that this log has.

    It counts within the log's own subset where training had it. The classifier isn't told the subset,
    but a weak baseline would flatter it.
    """
    counts = Counter(step_counts.get(log.subset or "", {}))
    if not counts:
        counts = sum(map(Counter, step_counts.values()), Counter())
    scores = tuple(counts[step] / counts.total() for step in range(len(log.steps)))
    step = scores.index(max(scores))
    return Attribution(id=log.id, strategy="constant", agent=log.steps[step].agent, step=step, scores=scores)
