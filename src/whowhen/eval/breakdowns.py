"""Closer looks at one system's answers, and a paired test between two."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from whowhen.eval.metrics import RESAMPLES
from whowhen.eval.scoring import Pairs
from whowhen.trajectory import Trajectory, label_of

TOLERANCES = range(6)
LEVELS = 5
MOST_AGENTS = 6
OTHERS, NOBODY = "(others)", "(no answer)"


def within_steps(pairs: Pairs) -> list[float]:
    """Step accuracy at each tolerance."""
    distances = [abs(a.step - label_of(log).step) if a.step is not None else np.inf for log, a in pairs]
    return [fmean(distance <= tolerance for distance in distances) for tolerance in TOLERANCES]


def length_levels(logs: Sequence[Trajectory]) -> list[dict[str, int]]:
    """Up to five ranges of length with about equal numbers of logs. Logs of one length stay together."""
    lengths = sorted(len(log.steps) for log in logs)
    tops = sorted({lengths[-(-len(lengths) * level // LEVELS) - 1] for level in range(1, LEVELS + 1)})
    groups = [[n for n in lengths if below < n <= top] for below, top in zip([0, *tops], tops, strict=False)]
    return [{"shortest": group[0], "longest": group[-1], "n": len(group)} for group in groups]


def by_length(pairs: Pairs, levels: Sequence[dict[str, int]]) -> list[float]:
    return [
        fmean(
            a.step == label_of(log).step
            for log, a in pairs
            if lv["shortest"] <= len(log.steps) <= lv["longest"]
        )
        for lv in levels
    ]


def main_agents(logs: Sequence[Trajectory]) -> list[str]:
    """The agents that the labels blame most."""
    spellings = {label_of(log).agent.casefold(): label_of(log).agent for log in logs}
    counts = Counter(label_of(log).agent.casefold() for log in logs)
    return [spellings[name] for name in sorted(counts, key=lambda name: (-counts[name], name))[:MOST_AGENTS]]


def by_agent(pairs: Pairs, agents: Sequence[str]) -> dict[str, dict[str, Any]]:
    """For each agent: its shares of the labels and of the answers, precision and recall."""
    shown = {agent.casefold(): agent for agent in agents} | {"": NOBODY}
    names = [(label_of(log).agent.casefold(), (answer.agent or "").casefold()) for log, answer in pairs]
    true = Counter(shown.get(name, OTHERS) for name, _ in names)
    given = Counter(shown.get(name, OTHERS) for _, name in names)
    right = Counter(shown.get(name, OTHERS) for name, guess in names if name == guess)
    return {
        agent: {
            "labelled": true[agent] / len(pairs),
            "predicted": given[agent] / len(pairs),
            "precision": right[agent] / given[agent] if given[agent] and agent != NOBODY else None,
            "recall": right[agent] / true[agent] if true[agent] else None,
        }
        for agent in (*agents, OTHERS, NOBODY)
    }


def histogram_distance(pairs: Pairs) -> float:
    """Total variation between the labelled and the predicted histogram of all agents."""
    true = Counter(label_of(log).agent.casefold() for log, _ in pairs)
    given = Counter((answer.agent or "").casefold() for _, answer in pairs)
    return (true - given).total() / len(pairs)


def paired_p(differences: Sequence[float], tasks: Sequence[str]) -> float:
    """Two-sided, from swapping the two systems at random, a task at a time."""
    sums = np.bincount(np.unique(tasks, return_inverse=True)[1], differences)
    sums = sums[sums != 0]
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (RESAMPLES, len(sums)))
    as_large = np.abs(signs @ sums) >= abs(sums.sum()) - 1e-9
    return float((as_large.sum() + 1) / (RESAMPLES + 1))
