"""Features of a step that need no language model.

Stored heads depend on these columns: a change needs a new adapter format.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from whowhen.records import Excerpt, Step, Trajectory

Matrix = NDArray[np.float32]

MIN_TASKS = 3  # a rarer speaker's weight could only memorise its logs
_POSITIONS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 32)  # where each bucket starts
_ERROR = re.compile(r"error|exception|traceback|failed|unable to|not found", re.IGNORECASE)


class Reach(IntEnum):
    """How much of the log a feature looks at. Each question uses only what its strategy shows."""

    STEP = 0
    PAST = 1
    LOG = 2


@lru_cache(maxsize=2**15)
def _of_text(text: str) -> tuple[float, float, float]:
    """Length, a code fence, mention of an error."""
    return math.log1p(len(text.strip())) / 3 - 2, float("```" in text), float(bool(_ERROR.search(text)))


def _names(step: Step) -> set[str]:
    return {step.agent.casefold(), step.speaker.casefold()}


def common_speakers(logs: Sequence[Trajectory]) -> list[str]:
    tasks = defaultdict(set)
    for log in logs:
        for step in log.steps:
            for name in _names(step):
                tasks[name].add(log.task_id)
    return sorted(name for name, seen_in in tasks.items() if len(seen_in) >= MIN_TASKS)


def _blocks(excerpt: Excerpt, speakers: Sequence[str]) -> list[tuple[Reach, NDArray[np.float64]]]:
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
            *(turn == 0, turn == 1, turn == 2, np.log1p(turn)),
            agents == agents[0],
            np.append(False, agents[1:] == agents[:-1]),
            np.append(0, error[:-1]),
            np.log1p(error.cumsum() - error),
        ]
    )
    whole = np.column_stack(
        [
            np.arange(count) / count,
            *(number == excerpt.end, number == excerpt.end - 1),
            *(turn == total_turns - 1, total_turns / count),
            np.append(error[1:], 0),
        ]
    )
    # Short and long logs fail in different places, and users' logs have no subset to tell them apart.
    # So each feature appears again, fading in between 8 and 32 steps.
    long = min(1.0, max(0.0, math.log2(count / 8) / 2))
    return [
        (Reach.STEP, np.full((count, 1), 10.0)),  # the intercept: this large, a penalty barely holds it
        (Reach.STEP, own),
        (Reach.STEP, who),
        (Reach.PAST, past),
        (Reach.PAST, who * np.log1p(turn)[:, None]),
        (Reach.LOG, whole),
        (Reach.LOG, long * np.column_stack([own, past, whole])),
    ]


def structure(excerpt: Excerpt, speakers: Sequence[str]) -> Matrix:
    """[steps, features]"""
    return np.column_stack([block for _, block in _blocks(excerpt, speakers)]).astype(np.float32)


def within(reach: Reach, speakers: Sequence[str]) -> NDArray[np.bool_]:
    """Which columns of `structure` look no further than `reach`."""
    blocks = _blocks(Excerpt("", (Step("", ""),)), speakers)
    return np.concatenate([np.full(block.shape[1], needs <= reach) for needs, block in blocks])


def column_count(speakers: Sequence[str]) -> int:
    return len(within(Reach.LOG, speakers))


OVERLAP_FEATURES = 8


_WORD = re.compile(r"\w{3,}|\d+")


@lru_cache(maxsize=512)  # every fold asks for the same logs
def overlap(excerpt: Excerpt) -> Matrix:
    """[steps, features]: how a step's words relate to the rest of its log, in the uncut text."""
    texts = [_WORD.findall(step.content.lower()) for step in excerpt.steps]
    last_use = {word: number for number, words in enumerate(texts) for word in words}
    before = task = set(_WORD.findall(excerpt.task.lower()))
    seen, seen_phrases, rows = set(task), set[tuple[str, str, str]](), []
    for number, words in enumerate(texts):
        own, phrases = set(words), set(zip(words, words[1:], words[2:], strict=False))
        new = own - seen
        numbers = {word for word in new if word[0].isdigit()}
        repeated = {word for word in new if last_use[word] > number}
        concluded = {word for word in repeated if last_use[word] >= len(texts) - 2}
        rows.append(
            [
                *(len(own & other) / (len(own) + 1) for other in (task, before, new)),
                *(len(repeated) / (len(new) + 1), np.log1p(len(concluded)) / 2),
                *(np.log1p(len(numbers)) / 2, float(bool(numbers & concluded))),
                len(phrases - seen_phrases) / (len(words) + 3),
            ]
        )
        before = own
        seen |= own
        seen_phrases |= phrases
    return np.array(rows, np.float32)
