"""The signals. Each marks some steps with a strength from 0 to 1 and with what it found there."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from whowhen.models.signals import wording
from whowhen.models.signals.facts import Facts, Turn
from whowhen.models.signals.words import Words


class Mark(NamedTuple):
    turn: Turn
    strength: float = 1.0
    found: Words | list[str] | Turn | int | None = None


Marks = Iterator[Mark]


def _saturating(count: float, half: float) -> float:
    return count / (count + half)


def _share(part: Words, whole: Words) -> float:
    return len(part & whole) / len(part) if part else 0.0


def agent_turn(log: Facts) -> Marks:
    return (Mark(turn, 1.0 if not turn.is_trivial else 0.3) for turn in log.turns if turn.kind == "agent")


def user_turn(log: Facts) -> Marks:
    opened = next((turn.number for turn in log.turns if turn.kind == "agent"), math.inf)
    for turn in log.turns[:-1]:
        if turn.kind == "user" and turn.number > opened:
            yield Mark(turn)


def early(log: Facts) -> Marks:
    return (
        Mark(turn, 1 - math.log(rank) / math.log(len(log.own) + 1), rank)
        for rank, turn in enumerate(log.own, 1)
    )


def long_turn(log: Facts) -> Marks:
    return (Mark(turn, _saturating(len(turn.words), 40)) for turn in log.own)


def new_content(log: Facts) -> Marks:
    for turn in log.own:
        if turn.new_words:
            yield Mark(turn, len(turn.new_words) / (len(turn.words) + 5), turn.new_words)


def unsupported_value(log: Facts) -> Marks:
    for turn in log.own:
        if turn.new_numbers:
            yield Mark(turn, _saturating(len(turn.new_numbers), 1), turn.new_numbers)


def value_reaches_answer(log: Facts) -> Marks:
    for turn in log.own:
        if reaching := (turn.new_numbers | turn.new_words) & log.answer:
            yield Mark(turn, (1 + len(reaching) / len(log.answer)) / 2, reaching)


def first_to_name_answer(log: Facts) -> Marks:
    if log.first_naming:
        yield Mark(log.first_naming[0], 1.0, log.first_naming[1])


def value_spreads(log: Facts) -> Marks:
    later: Words = set()
    marks = []
    for turn in reversed(log.own):
        if taken := turn.new_numbers & later:
            marks.append(Mark(turn, _saturating(len(taken), 1), taken))
        later |= turn.numbers
    return reversed(marks)


def assumption(log: Facts) -> Marks:
    return (Mark(turn, 1.0, said) for turn in log.own if (said := turn.new_words & wording.ASSUMING))


def hedge(log: Facts) -> Marks:
    return (Mark(turn, 1.0, said) for turn in log.own if (said := turn.words & wording.HEDGING))


def gives_up(log: Facts) -> Marks:
    return (Mark(turn, 1.0, said) for turn in log.own if (said := turn.says(wording.UNABLE)))


def own_error(log: Facts) -> Marks:
    for turn in log.own:
        if not turn.acts and (said := turn.new_words & wording.FAILING):
            yield Mark(turn, 1.0, said)


def conclusion(log: Facts) -> Marks:
    return (
        Mark(turn) for turn in log.own if turn.stated_answer and not turn.acts and not log.passes_on(turn)
    )


def final_answer(log: Facts) -> Marks:
    if log.final and not log.passes_on(log.final):
        yield Mark(log.final)


def action(log: Facts) -> Marks:
    return (Mark(turn, 1.0, turn.tools) for turn in log.own if turn.acts)


def code(log: Facts) -> Marks:
    return (Mark(turn) for turn in log.own if turn.runs_code)


def write(log: Facts) -> Marks:
    return (Mark(turn, 1.0, turn.writing_tools) for turn in log.own if turn.writing_tools)


def edits_file(log: Facts) -> Marks:
    return (Mark(turn, 1.0, turn.edited_files) for turn in log.own if turn.edited_files)


def leads_to_write(log: Facts) -> Marks:
    for turn, later in pairwise(log.turns):
        if turn.kind == "user" and later.writing_tools:
            yield Mark(turn, 1.0, later)


def failed_call(log: Facts) -> Marks:
    for turn in log.own:
        if failed := [result for result in turn.results if result.is_error]:
            yield Mark(turn, 1.0, failed[0])


def empty_result(log: Facts) -> Marks:
    for turn in log.own:
        if empty := [result for result in turn.results if result.is_empty and not result.is_error]:
            yield Mark(turn, 1.0, empty[0])


def ignored_error(log: Facts) -> Marks:
    for turn in log.own:
        result = turn.before
        if not result or result.kind != "tool" or turn.acts or (result.is_expected and turn is not log.final):
            continue
        if result.is_error or result.is_empty:
            yield Mark(turn, 1.0, result)


def reads_result(log: Facts) -> Marks:
    for turn in log.own:
        result = turn.before
        if result and result.kind == "tool" and not turn.acts:
            yield Mark(turn, 1.0, result)


def contradicts_result(log: Facts) -> Marks:
    for turn in log.own:
        result = turn.before
        if result and result.kind == "tool" and result.numbers and turn.new_numbers and not turn.acts:
            yield Mark(turn, 1.0, turn.new_numbers)


def claims_success(log: Facts) -> Marks:
    for mark in ignored_error(log):
        if mark.turn.words & wording.SUCCESS and not mark.turn.words & wording.FAILING:
            yield mark


def regretted(log: Facts) -> Marks:
    for turn in log.own:
        if (later := log.after(turn)) and (later.words & wording.REGRET) - turn.words:
            yield Mark(turn, 1.0, later)


def trouble_begins(log: Facts) -> Marks:
    for turn in log.own:
        if (later := log.after(turn)) and later.says(wording.SETBACK) and not turn.says(wording.SETBACK):
            yield Mark(turn, 1.0, later)


def repeated_later(log: Facts) -> Marks:
    latest: dict[str, Turn] = {}
    for turn in log.own:
        earlier = latest.get(turn.agent)
        if earlier and min(_share(turn.words, earlier.words), _share(earlier.words, turn.words)) > 0.7:
            yield Mark(earlier, 1.0, turn)
        latest[turn.agent] = turn


def carries_out(log: Facts) -> Marks:
    for turn in log.own:
        order = turn.before
        if order and order.kind == "agent" and order.agent != turn.agent:
            yield Mark(turn, 1.0, order)


def first_handover(log: Facts) -> Marks:
    return (Mark(mark.turn, rank**-0.5, rank) for rank, mark in enumerate(carries_out(log), 1))


def ignores_instruction(log: Facts) -> Marks:
    for turn in log.own:
        order = turn.before
        if order and order.kind == "agent" and order.agent != turn.agent and order.words & wording.ASKING:
            yield Mark(turn, 1 - _share(order.words, turn.words), order)


def drops_constraint(log: Facts) -> Marks:
    for turn in log.own:
        if (turn.acts or turn is log.final) and (dropped := log.task_numbers - turn.numbers):
            yield Mark(turn, len(dropped) / len(log.task_numbers), dropped)


def own_work(log: Facts) -> Marks:
    """Mark each agent's turn, except a bare look-up that worked, which seldom harms."""
    for turn in log.own:
        if not turn.acts or turn.changes or turn.runs_code or turn.bad_results:
            yield Mark(turn)


def _first_counts_most(turns: Iterable[Turn]) -> Marks:
    return (Mark(turn, 1 / rank, rank) for rank, turn in enumerate(turns, 1))


def first_commitment(log: Facts) -> Marks:
    return _first_counts_most(
        turn
        for turn in log.own
        if turn.changes or turn.stated_answer or turn.runs_code or (turn.new_numbers and not turn.acts)
    )


def first_mishap(log: Facts) -> Marks:
    return _first_counts_most(
        turn
        for turn in log.own
        if turn.bad_results or turn.says(wording.UNABLE) or turn.new_words & wording.ASSUMING
    )


def first_write(log: Facts) -> Marks:
    return _first_counts_most(turn for turn in log.own if turn.changes)


def first_failed_call(log: Facts) -> Marks:
    return _first_counts_most(mark.turn for mark in failed_call(log))


def departs_in_calls(log: Facts) -> Marks:
    if log.usual_calls:
        departing = (turn for turn, order in log.call_orders() if order not in log.usual_calls)
        for rank, turn in enumerate(departing, 1):
            yield Mark(turn, 1 / rank, turn.tools)
