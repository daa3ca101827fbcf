"""On synthetic runs: how often a change is a false alarm, how often a rise is found, and how time grows.

python scripts/benchmark_patterns.py
"""

import gc
import random
import time
from itertools import product
from statistics import mean, median

import numpy as np

from whowhen import Label, Step, Trajectory
from whowhen.reports.patterns import Count, group_failures
from whowhen.reports.patterns.changes import Change, changes, total_change
from whowhen.reports.patterns.values import Order

SEEDS = 1000
RATES = [0.05, 0.1, 0.08, 0.04, 0.02, 0.01, 0.005, 0.002]  # of eight patterns, among all runs
RISEN = [0.15, *RATES[1:]]
SPREAD = [rate * 0.45 / sum(RATES) for rate in RATES]  # all rise alike, from 33% of runs to 45%
# Each value's runs, how many of the last values have the risen rates, and which have a known place.
DESIGNS: dict[str, tuple[list[int], int, Order]] = {
    "2 releases of 100": ([100] * 2, 1, "all"),
    "2 releases of 250": ([250] * 2, 1, "all"),
    "2 releases of 1,000": ([1000] * 2, 1, "all"),
    "5 releases of 250": ([250] * 5, 1, "all"),
    "30 days of 50": ([50] * 30, 5, "all"),
    "5 commits of 250, with --newest": ([250] * 5, 1, "newest"),
}
WORDS = ["".join(letters) for letters in product("bdgklmnprs", "aeiou", repeat=2)]


def drawn(sizes: list[int], risen: int, order: Order, later: list[float], seed: int) -> list[Change]:
    """Return the changes found, in the total and in the patterns, when the last values have `later` rates."""
    rates = np.array([RATES] * (len(sizes) - risen) + [later] * risen)
    counts = np.random.default_rng(seed).multinomial(sizes, np.c_[rates, 1 - rates.sum(axis=1)]).T[:-1]
    total, *patterns = (
        {str(place): Count(int(own[place]), size) for place, size in enumerate(sizes)}
        for own in [counts.sum(axis=0), *counts]
    )
    return [change for change in [total_change(total, order), *changes(patterns, order)] if change]


def runs_with_reasons(count: int) -> list[Trajectory]:
    """Half the runs have one of twenty problems, each in its own words. No other reason is like another."""
    rng, logs = random.Random(0), []
    problems = [rng.sample(WORDS, 12) for _ in range(20)]
    for number in range(count):
        own = rng.sample(problems[number // 2 % 20], 10) if number % 2 else rng.sample(WORDS, 10)
        label = Label("Clerk", 0, " ".join(own + rng.sample(WORDS, 10)), fault="other")
        steps = (Step("Clerk", " ".join(rng.sample(WORDS, 16))),)
        logs.append(Trajectory(id=str(number), task_id="", task="", steps=steps, label=label))
    return logs


def seconds(logs: list[Trajectory]) -> float:
    """Time the grouping and titling."""
    start = time.process_time()
    patterns = group_failures(logs, {}).patterns
    taken = time.process_time() - start
    assert sum(len(own.runs) for own in patterns[:20]) > 0.45 * len(logs), "the problems were not found"
    return taken


def growth() -> str:
    """A processor's speed drifts, so the sizes take turns with equal work, and the median round counts."""
    few, many = runs_with_reasons(1000), runs_with_reasons(10_000)
    seconds(few)  # which imports scipy
    rounds = [(seconds(many), mean(seconds(few) for _ in range(10))) for _ in range(7)]
    taken, ratio = median(long for long, _ in rounds), median(long / short for long, short in rounds)
    return f"10,000 runs with reasons take {taken:.1f} seconds, {ratio:.1f} times as long as 1,000"


if __name__ == "__main__":
    gc.set_threshold(100_000)  # as the command does
    print(growth(), flush=True)
    for name, design in DESIGNS.items():
        alarms = sum(bool(drawn(*design, RATES, seed)) for seed in range(SEEDS))
        one, spread = (
            sum(any(change.rising for change in drawn(*design, later, seed)) for seed in range(SEEDS))
            for later in (RISEN, SPREAD)
        )
        print(
            f"{name}: false alarms {alarms / SEEDS:.1%}, rises found {one / SEEDS:.1%} in one pattern "
            f"and {spread / SEEDS:.1%} in all",
            flush=True,
        )
