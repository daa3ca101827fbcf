"""Group reasons that say the same thing, with no model and no network.

A reason is a vector of its words and pairs of words, in which rare ones count most (TF-IDF). Groups are
joined while their reasons are alike on average. Then groups that share most of their vocabulary are joined
too, since they tend to be one problem in two wordings. Nothing but the texts has a say, not even their order.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from whowhen.models.signals.words import worded
from whowhen.records import digest

Group = list[int]  # places in the list of texts
Matrix = Any  # scipy's sparse array, with a row for each text or group

_ALIKE = 0.17  # the mean cosine between the reasons of two groups
_SAME_WORDS = 0.44  # the cosine between two groups' mean vectors
_SHARED = 0.3  # a word is typical of a group if more than this share of its other texts have it
# Each batch of reasons meets only the largest groups so far, so that time grows in line with the runs.
_BATCH, _LARGEST = 500, 200
_FILLERS = set(
    b"a about after again agent agents also although an and are as assistant at be because been before both "
    b"but by could customer did do does each fix for from had has have he her here his in into is it its "
    b"just more most of on only or other out own run same she should so step steps such than that the their "
    b"them then there these they this those though to up user very was were what when where which while who "
    b"whose will with would".split()
)
_ENDING = re.compile(rb"(ing|ed|es|s|e)$")
_DIGIT = re.compile(rb"\d")
_SENTENCE_END = re.compile(r"(?<=[^\s.]{2}[.!?]) +(?![a-z])|(?<=\u3002)")


def _terms(text: str) -> set[bytes]:
    """Return the stems and pairs of stems. Ids, amounts and versions have digits, and name no problem."""
    words = [word for word in worded(text).split() if len(word) > 1 and word not in _FILLERS]
    stems = [
        _ENDING.sub(b"", word)[:6] if len(word) > 4 and word.isascii() else word
        for word in words
        if not _DIGIT.search(word)
    ]
    return {*stems, *map(b" ".join, pairwise(stems))}


def _unit(rows: Matrix) -> Matrix:
    lengths = np.sqrt((rows * rows).sum(axis=1))
    return rows.multiply(1 / np.maximum(lengths, 1e-9)[:, None]).tocsr()


def _vectors(texts: Sequence[str]) -> Matrix:
    from scipy.sparse import csr_array

    terms = [sorted(_terms(text)) for text in texts]
    uses = Counter(term for own in terms for term in own)
    columns = {term: column for column, term in enumerate(uses)}
    weights = np.array([1 + math.log((1 + len(texts)) / (1 + count)) for count in uses.values()])
    weights *= [0.6 if b" " in term else 1 for term in uses]  # a pair repeats its words
    weights *= [0.5 if count == 1 else 1 for count in uses.values()]  # it can only keep texts apart
    rows = [row for row, own in enumerate(terms) for _ in own]
    places = [columns[term] for own in terms for term in own]
    return _unit(csr_array((weights[places], (rows, places)), shape=(len(texts), len(uses) + 1)))


def _means(groups: Sequence[Group], vectors: Matrix) -> Matrix:
    from scipy.sparse import csr_array

    sizes = np.array([len(group) for group in groups])
    shares = np.repeat(1 / sizes, sizes), np.concatenate(groups), np.r_[0, sizes.cumsum()]
    return csr_array(shares, shape=(len(groups), vectors.shape[0])) @ vectors


def _joined(groups: list[Group], rows: Matrix, least: float) -> list[Group]:
    """Join the groups by average linkage, while their rows' products are at least `least`."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(groups) < 2:
        return groups
    # Rounding keeps a processor's last digits from deciding a tie.
    distances = np.clip(1 - (rows @ rows.T).toarray(), 0, 1).round(9)
    numbers = fcluster(linkage(squareform(distances, checks=False), "average"), 1 - least, "distance")
    joined: dict[int, Group] = {}
    for number, group in zip(numbers, groups, strict=True):
        joined.setdefault(number, []).extend(group)
    return list(joined.values())


def alike(texts: Sequence[str]) -> list[Group]:
    """Put each text in one group. Equal texts always share theirs."""
    if not texts:
        return []
    order = sorted(range(len(texts)), key=lambda place: digest(texts[place]))
    vectors = _vectors([texts[place] for place in order])
    equal: dict[str, Group] = {}
    for row, place in enumerate(order):
        equal.setdefault(texts[place], []).append(row)
    new, groups, small = list(equal.values()), list[Group](), list[Group]()
    for start in range(0, len(new), _BATCH):
        groups += new[start : start + _BATCH]
        groups = sorted(_joined(groups, _means(groups, vectors), _ALIKE), key=len, reverse=True)
        groups, small = groups[:_LARGEST], small + groups[_LARGEST:]
    groups = _joined(groups, _unit(_means(groups, vectors)), _SAME_WORDS)
    return [[order[row] for row in group] for group in groups + small]


def first_sentence(text: str) -> str:
    return _SENTENCE_END.split(" ".join(text.split()), maxsplit=1)[0]


def typicality(candidates: Sequence[str], texts: Sequence[str]) -> list[float]:
    """Score how well each candidate stands for the texts. A word that few of them share counts against it."""
    uses = Counter(term for text in texts for term in _terms(text))
    scores = []
    for candidate in candidates:
        shares = [(uses[term] - 1) / max(1, len(texts) - 1) for term in _terms(candidate) if b" " not in term]
        particulars = sum(any(map(str.isdigit, word)) for word in candidate.split())  # true of one run only
        scores.append(math.fsum(shares) - _SHARED * (len(shares) + particulars))
    return scores
