"""How a step's words relate to the rest of its log. These features read the uncut text."""

import re
from functools import lru_cache

import numpy as np

from whowhen.data_prep.structure import Matrix
from whowhen.trajectory import Excerpt

OVERLAP_FEATURES = 8
_WORD = re.compile(r"\w{3,}|\d+")


@lru_cache(maxsize=512)  # every fold asks for the same logs
def overlap(excerpt: Excerpt) -> Matrix:
    """[steps, features]. Stored heads depend on these columns: a change needs a new adapter format."""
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
