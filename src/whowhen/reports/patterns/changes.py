"""Whether a rate differs between the values of a key by more than noise, by Fisher's exact test.

One corrected test says whether the rate changed at all, which is what limits the false alarms. Only then are
the values cut into stretches with one rate each, to tell what happened last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from whowhen.reports.patterns.values import Order

# The most that the chance of any false alarm can be: among the patterns, and for all failures together.
# The sum is under the 5% that we aim for, since real runs repeat their tasks and are not quite independent.
PATTERNS_LEVEL = 0.025
TOTAL_LEVEL = 0.015

Counts = NDArray[np.int64]
Direction = Literal["rise", "fall", "higher", "lower"]  # the last two where the values have no order


@dataclass(frozen=True)
class Count:
    """Some failed runs, and all the runs that they are among."""

    count: int
    total: int

    @property
    def rate(self) -> float:
        return self.count / self.total


@dataclass(frozen=True, kw_only=True)
class Change:
    """A rate's latest change: the runs of `values` (`observed`) against the `baseline`."""

    direction: Direction
    values: tuple[str, ...]
    observed: Count
    baseline: Count
    p: float  # corrected
    current: bool  # no later runs have shown that it is over
    too_few: bool = False  # the newest runs look better, but are too few to show that

    @property
    def rising(self) -> bool:
        return self.direction == "rise" and self.current


def _fisher(hits: Counts, runs: Counts, other_hits: Counts, other_runs: Counts) -> NDArray[np.float64]:
    """Return the two-sided p of each comparison."""
    from scipy.stats import hypergeom  # slow to import, and only --by needs it

    shape = (runs + other_runs, hits + other_hits, runs)
    return np.asarray(2 * np.minimum(hypergeom.sf(hits - 1, *shape), hypergeom.cdf(hits, *shape)))


def _p(one: Count, other: Count) -> float:
    return float(_fisher(*np.array([one.count, one.total, other.count, other.total])))


def _comparisons(size: int, order: Order) -> list[tuple[range, range]]:
    """Return each comparison as the places of some values, and of those that they are set against.

    Where the second range includes the first, it means all the others.
    """
    every, newest = range(size), range(size - 1, size)
    alone = [range(place, place + 1) for place in every]
    if size == 2:
        return [(newest, alone[0])]
    if order == "none":
        return [(own, every) for own in alone]
    if order == "newest":
        return [(newest, range(size - 1))] + [(newest, other) for other in alone[:-1]]
    splits = [(range(place, size), range(place)) for place in range(1, size)]
    return [(newest, alone[-2]), *splits] + [(own, every) for own in alone[1:-1]]


def _sides(row: Sequence[Count], order: Order) -> Counts:
    """Return four rows with a column for each comparison: its hits and runs, then its baseline's."""
    sums = np.cumsum([(0, 0)] + [(own.count, own.total) for own in row], axis=0)
    sides = []
    for places, others in _comparisons(len(row), order):
        observed, baseline = sums[places.stop] - sums[places.start], sums[others.stop] - sums[others.start]
        if places.start in others:
            baseline -= observed
        sides.append([*observed, *baseline])
    return np.array(sides).T


def _chances(row: Sequence[Count], order: Order) -> NDArray[np.float64]:
    """Return each comparison's p, times their number."""
    chances = _fisher(*_sides(row, order))
    return len(chances) * chances


def _least_chance(row: Sequence[Count], order: Order) -> float:
    """Return the least that `_chances` could give, if each comparison's hits fell on one side."""
    hits, runs, other_hits, other_runs = _sides(row, order)
    both = hits + other_hits
    extremes = np.array([np.minimum(both, runs), np.maximum(both - other_runs, 0)])
    return float(len(hits) * _fisher(extremes, runs, both - extremes, other_runs).min())


def _pooled(row: Sequence[Count]) -> Count:
    return Count(sum(own.count for own in row), sum(own.total for own in row))


def _cuts(row: Sequence[Count], family: int, level: float) -> dict[int, float]:
    """Return the places at which the rate changes, each with the p of the comparison that showed it."""
    if len(row) < 2 or (chances := family * _chances(row, "all")).min() > level:
        return {}
    places, others = _comparisons(len(row), "all")[chances.argmin()]
    borders = sorted({0, others.start, places.start, places.stop, len(row)})
    cuts = dict.fromkeys(borders[1:-1], float(chances.min()))
    for start, stop in pairwise(borders):
        cuts |= {start + place: p for place, p in _cuts(row[start:stop], family, level).items()}
    return cuts


def _stretches(row: Sequence[Count], cuts: Mapping[int, float], level: float) -> list[slice]:
    """Join the neighbours that don't differ, such as a bad release and the few runs after it."""
    parts = [slice(start, stop) for start, stop in pairwise([0, *sorted(cuts), len(row)])]
    while len(parts) > 2:
        chances = [_p(_pooled(row[one]), _pooled(row[other])) for one, other in pairwise(parts)]
        if max(chances) <= level:
            break
        place = chances.index(max(chances))
        parts[place : place + 2] = [slice(parts[place].start, parts[place + 1].stop)]
    return parts


def _latest(table: Mapping[str, Count], family: int, level: float) -> Change | None:
    """Find the latest change among values that are all in order. A rise lasts until it is undone."""
    values, row = tuple(table), list(table.values())
    if not (cuts := _cuts(row, family, level)):
        return None
    parts = _stretches(row, cuts, level)
    counts = [_pooled(row[part]) for part in parts]

    def change(place: int, stop: int, current: bool = True) -> Change:
        start = parts[place].start
        observed, baseline = _pooled(row[start:stop]), counts[place - 1]
        rose = observed.rate > baseline.rate
        return Change(
            direction="rise" if rose else "fall",
            values=values[start:stop],
            observed=observed,
            baseline=baseline,
            p=cuts[start],
            current=current,
            too_few=rose
            and parts[place].stop == len(row)
            and 2 * row[-1].rate < observed.rate + baseline.rate,
        )

    last = len(parts) - 1
    rises = [place for place in range(last, 0, -1) if counts[place].rate > counts[place - 1].rate]
    for place in rises:
        before = counts[place - 1]
        if place == last or (counts[last].rate > before.rate and family * _p(counts[last], before) <= level):
            return change(place, len(row))
    if last - 1 in rises and len(row[parts[last]]) > 1:  # it came and went some time ago
        return change(last - 1, parts[last].start, current=False)
    return change(last, len(row))


def _clearest(table: Mapping[str, Count], order: Order, family: int, level: float) -> Change | None:
    """Find the clearest difference among values without a full order. A higher rate comes first."""
    values, row = tuple(table), list(table.values())
    found = []
    for (places, _), sides, p in zip(
        _comparisons(len(row), order),
        _sides(row, order).T.tolist(),
        family * _chances(row, order),
        strict=True,
    ):
        if p > level:
            continue
        value, observed, baseline = values[places.start], Count(*sides[:2]), Count(*sides[2:])
        direction: Direction
        if order == "newest":
            direction = "rise" if observed.rate > baseline.rate else "fall"
        elif observed.rate > baseline.rate:
            direction = "higher"
        elif len(row) == 2:
            direction, value, observed, baseline = "higher", values[0], baseline, observed
        else:
            direction = "lower"
        found.append(
            Change(
                direction=direction,
                values=(value,),
                observed=observed,
                baseline=baseline,
                p=float(p),
                current=order == "newest",
            )
        )
    return min(found, key=lambda own: (own.direction in ("fall", "lower"), own.p), default=None)


def changes(
    tables: Sequence[Mapping[str, Count]], order: Order = "all", level: float = PATTERNS_LEVEL
) -> list[Change | None]:
    """Test several rates at once. Each table has the same values, the newest last.

    The correction is Tarone's: Bonferroni's, without the rates that are too small ever to stand out.
    """
    if not tables or len(tables[0]) < 2:
        return [None] * len(tables)
    least = np.array([_least_chance(list(table.values()), order) for table in tables])
    family = next(size for size in range(1, len(least) + 1) if (least * size <= level).sum() <= size)
    if order == "all":
        return [_latest(table, family, level) for table in tables]
    return [_clearest(table, order, family, level) for table in tables]


def total_change(table: Mapping[str, Count], order: Order = "all") -> Change | None:
    """Test the rate of all failures, which can rise though no single pattern stands out."""
    return changes([table], order, TOTAL_LEVEL)[0]
