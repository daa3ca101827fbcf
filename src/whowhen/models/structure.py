"""A step's structure: its position, its speaker and its length, which need no language model.

Stored heads depend on these columns, so a change to them needs a new adapter format.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from whowhen.models.signals.table import Matrix
from whowhen.records import Excerpt, Step, Trajectory, digest

MIN_TASKS = 3  # a rarer speaker's weight could only memorise its logs
INTERCEPT = 10.0  # a column this large is barely held by a penalty
_POSITIONS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 32)  # where each bucket starts
_ERROR = re.compile(r"error|exception|traceback|failed|unable to|not found", re.IGNORECASE)


@lru_cache(maxsize=2**15)
def _of_text(text: str) -> tuple[float, float, float]:
    """Return a text's length, whether it has a code fence, and whether it mentions an error."""
    return math.log1p(len(text.strip())) / 3 - 2, float("```" in text), float(bool(_ERROR.search(text)))


def _names(step: Step) -> set[str]:
    """Names are hashed, so that a stored head holds nobody's name."""
    return {digest(step.agent.casefold()), digest(step.speaker.casefold())}


def common_speakers(logs: Sequence[Trajectory]) -> list[str]:
    tasks = defaultdict(set)
    for log in logs:
        for step in log.steps:
            for name in _names(step):
                tasks[name].add(log.task_id)
    return sorted(name for name, seen_in in tasks.items() if len(seen_in) >= MIN_TASKS)


def structure(excerpt: Excerpt, speakers: Sequence[str]) -> Matrix:
    """[steps, features]"""
    steps, count = excerpt.steps, len(excerpt.steps)
    number = np.arange(excerpt.start, excerpt.end + 1)
    agents = np.array([step.agent.casefold() for step in steps], dtype=object)
    text = np.array([_of_text(step.content) for step in steps])
    error = text[:, 2]

    turns: Counter[str] = Counter()
    turn = np.zeros(count)
    for index, agent in enumerate(agents):
        turn[index] = turns[agent]
        turns[agent] += 1
    total_turns = np.array([turns[agent] for agent in agents])

    who = np.zeros((count, len(speakers)))
    column = {name: index for index, name in enumerate(speakers)}
    for index, step in enumerate(steps):
        who[index, [column[name] for name in _names(step) if name in column]] = 1

    bucket = np.eye(len(_POSITIONS))[np.searchsorted(_POSITIONS, number, side="right") - 1]
    own = np.column_stack([bucket, np.log1p(number), text])
    past = np.column_stack(
        [
            turn == 0,
            turn == 1,
            turn == 2,
            np.log1p(turn),
            agents == agents[0],
            np.append(False, agents[1:] == agents[:-1]),
            np.append(0, error[:-1]),
            np.log1p(error.cumsum() - error),
        ]
    )
    whole = np.column_stack(
        [
            np.arange(count) / count,
            number == excerpt.end,
            number == excerpt.end - 1,
            turn == total_turns - 1,
            total_turns / count,
            np.append(error[1:], 0),
        ]
    )
    # Short and long logs fail in different places, and users' logs have no subset to tell them apart.
    # So each feature appears again, fading in between 8 and 32 steps.
    long = min(1.0, max(0.0, math.log2(count / 8) / 2))
    blocks = [
        np.full((count, 1), INTERCEPT),
        own,
        who,
        past,
        who * np.log1p(turn)[:, None],
        whole,
        long * np.column_stack([own, past, whole]),
    ]
    return np.column_stack(blocks).astype(np.float32)


def column_count(speakers: Sequence[str]) -> int:
    return int(structure(Excerpt("", (Step("", ""),)), speakers).shape[1])
