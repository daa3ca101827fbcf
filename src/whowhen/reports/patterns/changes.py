"""Whether a pattern's rate differs between ordered values by more than noise, by Fisher's exact test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

# The most that the chance of any false alarm can be, over all patterns and comparisons. It is half of the 5%
# that we aim to stay under, since real runs repeat their tasks and so are not quite independent.
LEVEL = 0.025

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Count:
    """A pattern's runs, and all runs, the successful ones included."""

    count: int
    total: int

    @property
    def rate(self) -> float:
        return self.count / self.total


@dataclass(frozen=True, kw_only=True)
class Change:
    """A pattern's latest change: its rate in the runs of `values` (`observed`) against the `baseline`."""

    direction: Literal["rise", "fall"]
    values: tuple[str, ...]
    observed: Count
    baseline: Count
    p: float  # corrected
    current: bool  # the newest value still shows it


def _comparisons(own: Counts) -> tuple[Counts, Counts]:
    """The sums on each side of every comparison, for k values.

    The last against the one before it; each from the second on, with all after it, against the earlier ones;
    and each but the first and last against all others. Two values make only one comparison.
    """
    before, whole = own.cumsum()[:-1], own.sum()
    observed = np.concatenate([own[-1:], whole - before, own[1:-1]])
    baseline = np.concatenate([own[-2:-1], before, whole - own[1:-1]])
    return (observed[:1], baseline[:1]) if len(own) == 2 else (observed, baseline)


def _chances(counts: Counts, totals: Counts, extreme: bool = False) -> NDArray[np.float64]:
    """Each comparison's two-sided p, times their number. With `extreme`, the least that it could be."""
    from scipy.stats import hypergeom  # slow to import, and only --by needs it

    (hits, other_hits), (runs, other_runs) = _comparisons(counts), _comparisons(totals)
    both = hits + other_hits
    high, low = (np.minimum(both, runs), np.maximum(both - other_runs, 0)) if extreme else (hits, hits)
    shape = (runs + other_runs, both, runs)
    return np.asarray(2 * len(hits) * np.minimum(hypergeom.sf(high - 1, *shape), hypergeom.cdf(low, *shape)))


def _latest(values: list[str], counts: Counts, totals: Counts, family: int) -> Change | None:
    """Find the latest change. Looking on only after a first one is found adds no false alarms."""
    if len(values) < 2 or (chances := family * _chances(counts, totals)).min() > LEVEL:
        return None
    best, k = 0 if chances[0] <= LEVEL else int(chances.argmin()), len(values)
    places = [k - 1] if best == 0 else list(range(best, k)) if best < k else [best - k + 1]
    rest = places if best < k else [place for place in range(k) if place not in places]
    later = _latest([values[place] for place in rest], counts[rest], totals[rest], family)
    if later and (best < k or values[-1] in later.values):
        return later
    observed, baseline = (
        Count(int(hits[best]), int(runs[best]))
        for hits, runs in zip(_comparisons(counts), _comparisons(totals), strict=True)
    )
    newest, rose = counts[-1] / totals[-1], observed.rate > baseline.rate
    return Change(
        direction="rise" if rose else "fall",
        values=tuple(values[place] for place in places),
        observed=observed,
        baseline=baseline,
        p=float(chances[best]),
        current=bool(best < k and (newest > (observed.rate + baseline.rate) / 2) == rose),
    )


def changes(patterns: Sequence[Mapping[str, Count]]) -> list[Change | None]:
    """Each pattern has the same values, the newest last.

    The correction is Tarone's: Bonferroni's, without the patterns that are too small ever to stand out.
    """
    if not patterns or len(values := list(patterns[0])) < 2:
        return [None] * len(patterns)
    totals = np.array([own.total for own in patterns[0].values()])
    counts = [np.array([own.count for own in pattern.values()]) for pattern in patterns]
    least = np.array([_chances(own, totals, extreme=True).min() for own in counts])
    family = next(size for size in range(1, len(least) + 1) if (least * size <= LEVEL).sum() <= size)
    return [
        _latest(values, own, totals, family) if floor * family <= LEVEL else None
        for own, floor in zip(counts, least, strict=True)
    ]
