"""What the successful runs at hand did, for the signals that mark a departure from it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from whowhen.models.signals.facts import Facts
from whowhen.records import Excerpt, Successes, Trajectory

_LEAST_RUNS = 10  # with fewer, any order of calls looks unusual


def beside_successes(logs: Sequence[Trajectory], among: Sequence[Trajectory]) -> list[Trajectory]:
    """`logs`, each with what the successful runs `among` those of its subset did."""
    moves: dict[str | None, list[set[tuple[str, str]]]] = defaultdict(list)
    numbers: dict[tuple[str | None, str], set[bytes]] = defaultdict(set)
    own = {log.id for log in logs}
    for log in among:
        if log.succeeded and log.id not in own:
            facts = Facts(Excerpt.of(log))
            moves[log.subset].append({move for _, move in facts.moves()})
            numbers[log.subset, log.task_id].update(
                facts.task_numbers, *(turn.numbers for turn in facts.turns)
            )
    usual = {subset: frozenset().union(*runs) for subset, runs in moves.items() if len(runs) >= _LEAST_RUNS}
    values = {key: frozenset(own) for key, own in numbers.items()}
    return [
        replace(log, successes=Successes(values.get((log.subset, log.task_id)), usual.get(log.subset)))
        if log.subset in moves
        else log
        for log in logs
    ]
