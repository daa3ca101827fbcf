"""Closer looks at one system's answers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from whowhen.evaluation.figures import Record
from whowhen.evaluation.scoring import Pairs, is_hit, mean
from whowhen.records import Trajectory, label_of, name_key

TOLERANCES = range(6)
LEVELS = 5
MOST_AGENTS = 6
OTHERS, NOBODY = "(others)", "(no answer)"
_SCORE_EDGES = (0, 0.02, 0.1, 0.2, 0.4, 1)


class Level(Record):
    shortest: int
    longest: int
    n: int


class AgentShares(Record):
    labelled: float
    predicted: float
    precision: float | None
    recall: float | None


class ScoreRange(Record):
    low: float
    high: float
    steps: int
    mean_score: float
    decisive: float  # the share of those steps


def within_steps(pairs: Pairs) -> list[float]:
    """Return the step accuracy at each tolerance."""

    def share(most: int) -> float:
        return mean(pairs, lambda log, a: a.step is not None and abs(a.step - label_of(log).step) <= most)

    return list(map(share, TOLERANCES))


def length_levels(logs: Sequence[Trajectory]) -> list[Level]:
    """Split the logs by length into up to five ranges of about equal size. Equal lengths stay together."""
    lengths = sorted(len(log.steps) for log in logs)
    tops = sorted({lengths[-(-len(lengths) * level // LEVELS) - 1] for level in range(1, LEVELS + 1)})
    groups = [[n for n in lengths if below < n <= top] for below, top in zip([0, *tops], tops, strict=False)]
    return [Level(shortest=group[0], longest=group[-1], n=len(group)) for group in groups]


def by_length(pairs: Pairs, levels: Sequence[Level]) -> list[float]:
    return [
        mean([(log, a) for log, a in pairs if level.shortest <= len(log.steps) <= level.longest], is_hit)
        for level in levels
    ]


def main_agents(logs: Sequence[Trajectory]) -> list[str]:
    """Return the agents that the labels blame most."""
    spellings = {name_key(label_of(log).agent): label_of(log).agent for log in logs}
    counts = Counter(name_key(label_of(log).agent) for log in logs)
    return [spellings[name] for name in sorted(counts, key=lambda name: (-counts[name], name))[:MOST_AGENTS]]


def by_agent(pairs: Pairs, agents: Sequence[str]) -> dict[str, AgentShares]:
    """Return each agent's shares of the labels and of the answers, its precision and its recall."""
    shown = {name_key(agent): agent for agent in agents} | {"": NOBODY}
    names = [(name_key(label_of(log).agent), name_key(answer.agent or "")) for log, answer in pairs]
    true = Counter(shown.get(name, OTHERS) for name, _ in names)
    given = Counter(shown.get(name, OTHERS) for _, name in names)
    right = Counter(shown.get(name, OTHERS) for name, guess in names if name == guess)
    return {
        agent: AgentShares(
            labelled=true[agent] / len(pairs),
            predicted=given[agent] / len(pairs),
            precision=right[agent] / given[agent] if given[agent] and agent != NOBODY else None,
            recall=right[agent] / true[agent] if true[agent] else None,
        )
        for agent in (*agents, OTHERS, NOBODY)
    }


def histogram_distance(pairs: Pairs) -> float:
    """Return the total variation between how often each agent is labelled and how often it is named."""
    true = Counter(name_key(label_of(log).agent) for log, _ in pairs)
    given = Counter(name_key(answer.agent or "") for _, answer in pairs)
    return (true - given).total() / len(pairs)


def reliability(pairs: Pairs) -> list[ScoreRange]:
    """Return, for each range of scores, how often a step with such a score is the decisive one."""
    scores = np.concatenate([answer.scores or () for _, answer in pairs])
    decisive = np.concatenate([np.arange(len(log.steps)) == label_of(log).step for log, _ in pairs])
    ranges = np.digitize(scores, _SCORE_EDGES[1:-1])
    return [
        ScoreRange(
            low=_SCORE_EDGES[n],
            high=_SCORE_EDGES[n + 1],
            steps=int((ranges == n).sum()),
            mean_score=scores[ranges == n].mean(),
            decisive=decisive[ranges == n].mean(),
        )
        for n in np.unique(ranges)
    ]
