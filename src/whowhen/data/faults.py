"""Put a fault into a successful run, and let replays show whether a step is decisive."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from whowhen.data.mistakes import with_value
from whowhen.records import Injection, Label, Step, Trajectory

Replay = Callable[[Trajectory, tuple[Step, ...]], Trajectory]
"""Runs a log's task again from these first steps, and returns the whole new run with `succeeded` set."""


@dataclass(frozen=True)
class Fault:
    """`step` takes the place of the step numbered `position`."""

    kind: str
    position: int
    step: Step
    reason: str
    carried: tuple[str, str] | None = None  # a value, and the wrong one that later steps would build on
    skipped: int = 0  # how many of the steps after it no longer happen


def _replayed(replay: Replay, log: Trajectory, position: int, step: Step) -> Trajectory:
    start = (*log.steps[:position], step)
    run = replay(log, start)
    if not isinstance(run, Trajectory) or run.succeeded is None:
        raise TypeError("replay should return a Trajectory whose `succeeded` is True or False")
    if tuple(run.steps[: len(start)]) != start:
        raise ValueError(f"{log.id}: replay should return the steps it was given, then the rest")
    return run


def failure_at(replay: Replay, log: Trajectory, position: int, bad: Step, good: Step) -> Trajectory | None:
    """The failed run that follows `bad`, or None unless `good` in its place makes the run succeed.

    Both are replayed, because a replay that fails or succeeds whatever it is given shows nothing.
    """
    failed = _replayed(replay, log, position, bad)
    return None if failed.succeeded or not _replayed(replay, log, position, good).succeeded else failed


def imagined(clean: Trajectory, fault: Fault) -> tuple[Step, ...] | None:
    """Return the steps as they would go on from a fault, or None if a later step would put it right.

    Agents build on a wrong value, and a tool echoes one that it is called with. A user, or a tool that was
    not given the value, still states the right one.
    """
    steps = [*clean.steps[: fault.position], fault.step]
    later = clean.steps[fault.position + 1 + fault.skipped :]
    if not fault.carried:
        return (*steps, *later)
    is_misled = True  # the agent that spoke last
    for step in later:
        content = with_value(step.content, *fault.carried)
        is_changed = content != step.content
        if step.kind == "agent":
            is_misled = is_changed
        elif is_changed and not (step.kind == "tool" and is_misled):
            return None
        steps.append(replace(step, content=content))
    return tuple(steps)


def with_fault(clean: Trajectory, fault: Fault, log_id: str, replay: Replay | None) -> Trajectory | None:
    """The labelled failure, or None if replays show that the fault is not decisive."""
    if replay is None:
        steps, error = imagined(clean, fault), clean.error
    elif failed := failure_at(replay, clean, fault.position, fault.step, clean.steps[fault.position]):
        steps, error = tuple(failed.steps), failed.error
    else:
        return None
    if steps is None:
        return None
    # It keeps the task id, by which folds hold it together with its origin's other runs.
    return replace(
        clean,
        id=log_id,
        steps=steps,
        label=Label(fault.step.agent, fault.position, fault.reason),
        blamed=None,
        wrong_steps=(),
        synthetic=True,
        succeeded=False,
        error=error,
        injection=Injection(clean.id, fault.kind, verified=replay is not None),
    )
