"""Rows that hold a thought, an action and what it returned."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from whowhen.logs.formats.homemade.rows import (
    ACTIONS,
    AGENTS,
    COUNTERS,
    ERRORS,
    TASKS,
    Prompts,
    counter,
    reader,
    result_in,
    untyped,
)
from whowhen.logs.formats.message_formats import Call, Message, Result, format_of
from whowhen.logs.formats.message_formats.parts import ARGUMENT_KEYS, flat_call_in
from whowhen.logs.formats.producer import Events
from whowhen.logs.formats.values import Fields, items, loose, pick, word
from whowhen.logs.outcomes import stated_outcome
from whowhen.logs.run_fields import Run, text_of
from whowhen.records import Step

_THOUGHTS = ("thought", "thinking", "reasoning")
_OBSERVATIONS = ("nextobservation", "observation", "obs", "toolresult", "tooloutput", "result")
_ANSWERS = ("finalanswer", "answer")
_OF_A_LOOP = (*_THOUGHTS, *ACTIONS, *ARGUMENT_KEYS, *_OBSERVATIONS, *_ANSWERS, *ERRORS, "status")


def fits_loop(fields: Fields) -> bool:
    row = untyped(fields)
    counted = "observation" in row or not math.isnan(counter(row))
    acts = "action" in row and counted and not row.keys().isdisjoint(_OBSERVATIONS)
    if not (acts or word(row, "thought") or row is not fields) or format_of(fields):
        return False
    # An object that holds rows or messages is a whole run.
    inner = (loose(own) for key in row.keys() - _OF_A_LOOP for own in items(row[key])[:1])
    return not any(own.keys() & {"action", "thought"} or format_of(own) for own in inner)


def _is_loop_turn(row: Fields) -> bool:
    """Among such rows, one part of a turn is enough. An answer beside a task or an outcome ends a run."""
    answers = pick(row, *_ANSWERS) is not None and not row.keys() & {*TASKS} and stated_outcome(row) is None
    return answers or any(row.get(key) for key in (*_THOUGHTS, *ACTIONS, *_OBSERVATIONS[:-1]))


def _action(row: Fields) -> Call | str:
    """Return the row's call, or else its action as it was written, such as "go to the shelf"."""
    action, given = pick(row, *ACTIONS), pick(row, *ARGUMENT_KEYS)
    if tool := word(row, "tool", "toolname"):
        described = action if "action" in row and action not in (tool, "tool", "tool_call") else None
        return Call("", tool, text_of(described if given is None else given))
    if isinstance(action, str) and action.strip() and given is not None:
        return Call("", action.strip(), text_of(given))
    if not action or isinstance(action, list):
        return text_of(action or None)
    if (call := flat_call_in(action)).name != "tool":
        return call
    if isinstance(action, dict) and len(action) == 1 and isinstance(own := next(iter(action.values())), dict):
        return Call("", next(iter(action)), text_of(own))
    return text_of(action)


def _sees_first(rows: Sequence[Fields]) -> bool:
    """An environment's log gives what the agent saw before each action, and ends each row with the action."""
    acts = [row for row in rows if "action" in row]
    if not acts:
        return False
    order = [key for key in acts[0] if key in ("observation", "obs", "thought", "action", *COUNTERS)]
    return order[-1] == "action" and all(pick(row, "observation", "obs") for row in acts)


def _loop_messages(rows: Sequence[Fields], prompts: Prompts) -> Iterator[list[Message]]:
    sees_first = _sees_first(rows)
    call = Call("", "", "")
    for number, row in enumerate(rows):
        if known := format_of(row):
            yield known.read(row).split()
            continue
        agent, messages = word(row, *AGENTS), []
        seen = text_of(pick(row, "observation", "obs")) if sees_first else ""
        later = [key for key in _OBSERVATIONS if not (sees_first and key in ("observation", "obs"))]
        if seen and not (number and pick(rows[number - 1], *later)):
            messages.append(Message("tool", agent, results=[Result(call.id, call.name, seen)]))
        said = Message("assistant", agent, texts=[text_of(pick(row, *_THOUGHTS))])
        if isinstance(action := _action(row), Call):
            call = action._replace(id=f"row {number}")
            said.calls.append(call)
        elif action:
            call = Call(f"row {number}", "", "")
            said.texts.append(action)
        # Beside an action, `answer` may be the correct one.
        said.texts.append(text_of(row.get("finalanswer") if action else pick(row, *_ANSWERS)))
        if said.content:
            messages.append(said)
        if (result := result_in(row, call, pick(row, *later))).text:
            messages.append(Message("tool", agent, results=[result]))
        yield messages


def with_final_answer(run: Run) -> Run:
    """Add the answer that a loop saved beside its rows, unless its last turn holds it."""
    answer = text_of(loose(run.wrapper).get("finalanswer")).strip()
    last = next((step for step in reversed(run.steps) if step.kind == "agent"), None)
    if last is None or answer in last.content:
        return run
    return replace(run, steps=(*run.steps, Step(last.agent, answer, source="final_answer", kind="agent")))


SHAPES = (Events(fits_loop, reader(_is_loop_turn, _loop_messages, _OF_A_LOOP)),)
