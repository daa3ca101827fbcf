"""On synthetic runs: how often `changed` is a false alarm, how often it finds a rise, and how time grows.

python scripts/benchmark_patterns.py
"""

import random
import time
from itertools import product

import numpy as np

from whowhen import Label, Step, Trajectory
from whowhen.reports.patterns import Count, group_failures
from whowhen.reports.patterns.changes import Change, changes

SEEDS = 1000
RATES = [0.05, 0.1, 0.08, 0.04, 0.02, 0.01, 0.005, 0.002]  # of eight patterns, among all runs
RISEN = [0.15, *RATES[1:]]
# Each value's runs, and in how many of the last values the first pattern is up.
DESIGNS = {
    "2 releases of 100": ([100] * 2, 1),
    "2 releases of 250": ([250] * 2, 1),
    "2 releases of 1,000": ([1000] * 2, 1),
    "5 releases of 250": ([250] * 5, 1),
    "30 days of 50": ([50] * 30, 5),
}
WORDS = ["".join(letters) for letters in product("bdgklmnprs", "aeiou", repeat=2)]


def drawn(sizes: list[int], risen: int, seed: int) -> list[Change | None]:
    rates = np.array([RATES] * (len(sizes) - risen) + [RISEN] * risen)
    counts = np.random.default_rng(seed).multinomial(sizes, np.c_[rates, 1 - rates.sum(axis=1)])
    return changes(
        [dict(zip(map(str, range(len(sizes))), map(Count, own, sizes), strict=True)) for own in counts.T[:-1]]
    )


def seconds(runs: int) -> float:
    """Time the grouping of runs that ten agents failed."""
    rng, logs = random.Random(0), []
    for number in range(runs):
        step = Step(f"Clerk {number % 10}", " ".join(rng.sample(WORDS, 16)))
        label = Label(step.agent, 0, fault="other")
        logs.append(Trajectory(id=str(number), task_id="", task="", steps=(step,), label=label))
    start = time.process_time()
    assert len(group_failures(logs, {})) == 10
    return time.process_time() - start


if __name__ == "__main__":
    for name, (sizes, risen) in DESIGNS.items():
        alarms = sum(any(drawn(sizes, 0, seed)) for seed in range(SEEDS))
        firsts = (drawn(sizes, risen, seed)[0] for seed in range(SEEDS))
        found = sum(bool(own and own.direction == "rise" and own.current) for own in firsts)
        print(f"{name}: false alarms {alarms / SEEDS:.1%}, rises found {found / SEEDS:.1%}", flush=True)
    print(f"16,000 runs take {seconds(16_000) / seconds(2000):.1f} times as long as 2,000")
