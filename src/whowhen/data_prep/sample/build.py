"""Chooses a decisive fault for each run of each task."""

from collections import Counter
from dataclasses import dataclass

from whowhen.data_prep.faults import Fault, Replay, Run, inject
from whowhen.data_prep.sample.dice import Dice
from whowhen.data_prep.sample.pricing import pricing_task
from whowhen.data_prep.sample.script import Script, Turn
from whowhen.data_prep.sample.stock import stock_task
from whowhen.data_prep.sample.trip import trip_task
from whowhen.trajectory import Trajectory

TEAMS = {"pricing": pricing_task, "trip": trip_task, "stock": stock_task}
TASKS_PER_TEAM = 12
RUNS_PER_TASK = 2


@dataclass(frozen=True)
class Case:
    """A log, the kind of its fault, and the means to replay it."""

    log: Trajectory
    kind: str
    replay: Replay


def sample_logs() -> list[Trajectory]:
    return [case.log for case in sample_cases()]


def sample_cases() -> list[Case]:
    cases = []
    for team, make_task in TEAMS.items():
        kinds: Counter[str] = Counter()
        for number in range(TASKS_PER_TEAM):
            task_id = f"sample/{team}-{number:02}"
            task = make_task(number, Dice(task_id))
            spoiled: list[Turn] = []
            for run_number in range(RUNS_PER_TASK):
                log_id = f"{task_id}-{run_number}"
                script = Script(task, log_id)
                kind, fault, run = _spoil(script, Dice(f"{log_id}/fault"), kinds, spoiled)
                kinds[kind] += 1
                spoiled.append(script.turns[fault.position])
                log = Trajectory(
                    id=log_id,
                    task_id=task_id,
                    task=task.text,
                    steps=run.steps,
                    label=fault.label,
                    subset="sample",
                    correct_answer=task.answer,
                    synthetic=True,
                )
                cases.append(Case(log, kind, script.replay))
    return cases


def _spoil(script: Script, dice: Dice, kinds: Counter[str], spoiled: list[Turn]) -> tuple[str, Fault, Run]:
    """A decisive fault in a turn not yet `spoiled`, of the kind that the team has had least."""
    clean = script.replay({})
    for kind, fault in sorted(dice.shuffled(script.faults(dice)), key=lambda found: kinds[found[0]]):
        if script.turns[fault.position] not in spoiled and (run := inject(script.replay, clean, fault)):
            return kind, fault, run
    raise AssertionError(f"no decisive fault for: {script.task.text}")
