"""Make labelled failures from users' successful runs, by spoiling one step of an agent.

With a replay, any kind of mistake is tried, and the replay says whether it matters. Without one, only faults
that can be followed to the run's outcome are made. The outcome is the calls that change something, and the
answer. So a value that ends up there is made wrong, or the last such call is left out.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from whowhen.data.corpus import only_blames
from whowhen.data.dice import Dice
from whowhen.data.faults import Fault, Replay, imagined, with_fault
from whowhen.data.mistakes import MISTAKES, Setting, Spoiled, values_in, wrong_identifier, wrong_number
from whowhen.errors import listed
from whowhen.logs.outcomes import has_failed_status
from whowhen.models.signals.facts import Facts, Turn
from whowhen.records import Excerpt, Step, Trajectory

logger = logging.getLogger(__name__)

PER_RUN = 2
TRIES_PER_FAULT = 3  # replays cost money
_DRAWN_ON = 24  # turns, so that a fault's cost doesn't grow with the data

Turns = Mapping[str, Sequence[tuple[str, str]]]  # speaker: task id and text


def _is_a_choice(step: Step, log: Trajectory) -> bool:
    """Whether an agent said this. The task's statement is not its doing, even under its name."""
    return step.kind == "agent" and step.content.strip() not in ("", log.task.strip())


def _changes(facts: Facts) -> list[Turn]:
    """Return the calls that changed something."""
    return [
        turn for turn in facts.own if turn.writing_tools and not any(own.is_error for own in turn.results)
    ]


def _outcome(facts: Facts) -> dict[int, set[str]]:
    """Return the values that make up a run's outcome, by the step that holds them."""
    outcome = {}
    # A tool's last call may undo its earlier ones.
    for turn in {own.writing_tools[0]: own for own in _changes(facts)}.values():
        _, name, arguments = turn.step.content.partition(f"{turn.writing_tools[0]}(")
        # A short number has other meanings in other steps.
        outcome[turn.number] = {own for own in values_in(arguments) if name and len(own) > 2}
    if (final := facts.final) and (final.stated_answer or not outcome):
        outcome[final.number] = values_in(final.stated_answer or final.step.content)
    return outcome


def _left_out(facts: Facts) -> Fault | None:
    """Make the agent report its last change without making the call."""
    changes = _changes(facts)
    if not changes or not (report := facts.after(call := changes[-1])):
        return None
    if report.kind != "agent" or report.agent != call.agent or report.acts or report.is_trivial:
        return None
    reason = f"{call.step.agent} goes on as if it had called {call.writing_tools[0]}, which it never does."
    wrong = replace(call.step, content=report.step.content)
    return Fault("omission", call.number, wrong, reason, skipped=report.number - call.number)


def _reaching_faults(log: Trajectory, dice: Dice) -> Iterator[Fault]:
    """Yield faults that change the outcome: at most one for each step, in random order."""
    facts = Facts(Excerpt.of(log))
    outcome, left_out = _outcome(facts), _left_out(facts)
    for position in dice.shuffled(place for place, step in enumerate(log.steps) if _is_a_choice(step, log)):
        step = log.steps[position]
        values = {value for place, own in outcome.items() if place >= position for value in own}
        setting = Setting(step.content, _before(log, position), [], [], dice, values)
        faults = [left_out] if left_out and left_out.position == position else []
        for mistake in (wrong_number, wrong_identifier):
            if spoiled := mistake(setting):
                fault = _fault(mistake.__name__, log, position, spoiled)
                steps, after = imagined(log, fault), position + 1
                if steps and (after == len(steps) or steps[after:] != log.steps[after:]):
                    faults.append(fault)
        if faults:
            yield dice.pick(faults)


def _before(log: Trajectory, position: int) -> str:
    return "\n".join([log.task, *(own.content for own in log.steps[max(0, position - _DRAWN_ON) : position])])


def _fault(kind: str, log: Trajectory, position: int, spoiled: Spoiled) -> Fault:
    step = log.steps[position]
    wrong, reason = replace(step, content=spoiled.text), f"{step.agent} {spoiled.what}."
    return Fault(kind, position, wrong, reason, spoiled.carried)


def _any_faults(log: Trajectory, turns: Turns, used: Counter[str], dice: Dice) -> Iterator[Fault]:
    """At most one for each step, in random order, of the kind that has been used least."""
    for position in dice.shuffled(place for place, step in enumerate(log.steps) if _is_a_choice(step, log)):
        step, before = log.steps[position], log.steps[max(0, position - _DRAWN_ON) : position]
        drawn = (dice.pick(turns[step.speaker]) for _ in range(_DRAWN_ON))
        setting = Setting(
            step.content,
            _before(log, position),
            [own.content for own in before if own.speaker == step.speaker and _is_a_choice(own, log)],
            [text for task_id, text in drawn if task_id != log.task_id],
            dice,
        )
        for kind in sorted(dice.shuffled(MISTAKES), key=lambda kind: used[kind]):
            if spoiled := MISTAKES[kind](setting):
                yield _fault(kind, log, position, spoiled)
                break


def _has_failed(log: Trajectory) -> bool:
    if log.succeeded is None and has_failed_status(log.meta):
        return True
    return bool(log.label) or log.succeeded is False or only_blames(log)


def inject(logs: Sequence[Trajectory], per_run: int, seed: int, replay: Replay | None) -> list[Trajectory]:
    if failed := [log.id for log in logs if _has_failed(log)]:
        logger.warning("Passed over runs that failed already: %s.", listed(failed))
    clean = sorted((log for log in logs if not _has_failed(log)), key=lambda log: log.id)
    if unknown := sum(log.succeeded is None for log in clean):
        logger.warning("No outcome is stated for %d of the runs. They are taken as successful.", unknown)
    turns = defaultdict(list)
    for log in clean:
        for step in log.steps:
            if _is_a_choice(step, log):
                turns[step.speaker].append((log.task_id, step.content))
    made, short, used = list[Trajectory](), list[str](), Counter[str]()
    for log in clean:
        own = list[Trajectory]()
        dice = Dice(f"{seed} {log.id}")
        faults = _any_faults(log, turns, used, dice) if replay else _reaching_faults(log, dice)
        for fault in islice(faults, TRIES_PER_FAULT * per_run):
            used[fault.kind] += 1
            if failure := with_fault(log, fault, f"{log.id}+fault-{seed}-{len(own)}", replay):
                own.append(failure)
            if len(own) == per_run:
                break
        else:
            short.append(log.id)
        made += own
    if short:
        cause = (
            "replays did not fail with the fault and succeed without it"
            if replay
            else "too few steps lead to the outcome"
        )
        logger.warning("Fewer than %d faults for %s, as %s.", per_run, listed(short), cause)
    return made
