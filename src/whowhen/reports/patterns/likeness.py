"""Splitting a group whose decisive steps fall into clearly different wordings."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whowhen.models.signals.wording import FILLER

_LEAST_GROUP = 16
_LEAST_PART, _MOST_PARTS = 5, 20  # a part holds 5 runs, and a twentieth of its group
_VOCABULARY = 400  # the commonest words, which keeps the time linear in the runs
_READ = 4000  # characters
_INSIDE, _OUTSIDE = 0.8, 0.1  # the shares of steps that hold a part's own word
_LEAST_WORDS, _LEAST_SHARE = 3, 1 / 3  # of its own words, in a part's steps
_NAMED = 4

# An id keeps its letters and digits together, so that it goes as a whole.
_TOKEN = re.compile(r"\w+(?:[-.@/]\w+)*")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_FILLER = {word.decode() for word in FILLER}

Rows = NDArray[np.intp]


class Part(NamedTuple):
    members: list[int]
    words: tuple[str, ...]  # which tell it from the rest of its group


def words_in(text: str) -> list[str]:
    """In order, without numbers and ids."""
    tokens = (token for token in _TOKEN.findall(text[:_READ].casefold()) if not re.search(r"\d", token))
    return [word for word in dict.fromkeys(_LETTERS.findall(" ".join(tokens))) if word not in _FILLER]


def _cluster(
    holds: NDArray[np.float64], lengths: NDArray[np.float64], least: int
) -> NDArray[np.bool_] | None:
    """The rows with one word, if enough other words go with it. `holds` is [steps, words]."""
    counts = holds.sum(axis=0)
    pivots = np.flatnonzero((counts >= least) & (counts <= len(holds) - least))
    together, sizes = holds[:, pivots].T @ holds, counts[pivots, None]  # [pivots, words], [pivots, 1]
    own = (together >= _INSIDE * sizes) & (counts - together <= _OUTSIDE * (len(holds) - sizes))
    covered = (together * own).sum(axis=1)
    distinct = (own.sum(axis=1) >= _LEAST_WORDS) & (covered >= _LEAST_SHARE * (lengths @ holds[:, pivots]))
    return holds[:, pivots[(covered * distinct).argmax()]] > 0 if distinct.any() else None


def split(texts: Sequence[str], blind: Set[str] = frozenset()) -> list[Part]:
    """Every text lies in one part, whatever their order. The `blind` words count for nothing."""
    if len(texts) < _LEAST_GROUP:
        return [Part(list(range(len(texts))), ())]
    steps = [[word for word in words_in(text) if word not in blind] for text in texts]
    counts = Counter(word for step in steps for word in step)
    vocabulary = sorted(counts, key=lambda word: (-counts[word], word))[:_VOCABULARY]
    columns = {word: column for column, word in enumerate(vocabulary)}
    holds, lengths = np.zeros((len(steps), len(columns))), np.array([len(step) for step in steps], float)
    for row, step in enumerate(steps):
        holds[row, [columns[word] for word in step if word in columns]] = 1
    least = max(_LEAST_PART, len(steps) // _MOST_PARTS)

    def divided(rows: Rows) -> list[Rows]:
        inside = _cluster(holds[rows], lengths[rows], least)
        return [rows] if inside is None else divided(rows[inside]) + divided(rows[~inside])

    def telling(rows: Rows) -> tuple[str, ...]:
        if len(rows) == len(steps):
            return ()
        inside, outside = holds[rows].mean(axis=0), np.delete(holds, rows, axis=0).mean(axis=0)
        best = np.argsort(outside - inside, kind="stable")[:_NAMED]
        words = {vocabulary[i] for i in best if inside[i] >= _INSIDE and outside[i] <= inside[i] / 2}
        # In a step's own order, they read more like a phrase.
        order = min((steps[row] for row in rows if words <= set(steps[row])), default=sorted(words))
        return tuple(word for word in order if word in words)

    return [Part(rows.tolist(), telling(rows)) for rows in divided(np.arange(len(steps)))]
