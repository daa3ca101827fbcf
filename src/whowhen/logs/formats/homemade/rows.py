"""Sort rows into runs, and read what every kind of row may hold."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.message_formats import SPEAKER_KEYS, Call, Message, Result, format_of
from whowhen.logs.formats.producer import Placed, run_of
from whowhen.logs.formats.strays import note_strays
from whowhen.logs.formats.values import Fields, loose, loose_key, pick, word
from whowhen.logs.label_fields import number_in
from whowhen.logs.outcomes import may_be_outcome, stated_outcome
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import ANSWER_KEYS, Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions, stated_prompts

_RUNS = ("runid", "conversationid", "sessionid", "threadid", "traceid", "episodeid", "episode")
_TASK_IDS = ("taskid", "questionid", "testid")
TASKS = ("question", "task", "problem", "goal", "instruction")
_OF_THE_RUN = (*TASKS, "taskid", "questionid", *map(loose_key, ANSWER_KEYS))
COUNTERS = ("step", "stepnumber", "stepnum", "stepindex", "stepid", "turn", "iteration")
AGENTS = (*SPEAKER_KEYS, "nodename", "node")
ACTIONS = ("action", "tool", "toolname")
ERRORS = ("error", "toolerror")

Prompts = list[tuple[str, str]]  # pairs of an agent and its system prompt
Rows = list[tuple[Fields, str]]  # loose fields, and their place


def counter(row: Fields) -> float:
    """Return the row's own number, or NaN."""
    return number_in(pick(row, *COUNTERS))


def _is_numbered(rows: Rows) -> bool:
    numbers = {counter(row) for row, _ in rows}
    return len(numbers) == len(rows) and not any(map(math.isnan, numbers))


def _separated(rows: Rows) -> Iterator[Rows]:
    """Tell runs apart by their id or task, and wherever the rows' numbers start again."""
    groups: dict[tuple[str, ...], Rows] = defaultdict(list)
    # Rows that are numbered straight through are one run, in which each may have a task of its own.
    tasks = () if _is_numbered(rows) else (_TASK_IDS, TASKS[:3])
    name: tuple[str, ...] = ()
    for row, place in rows:
        stated = tuple(word(row, *keys) for keys in (_RUNS, *tasks))
        if stated[0]:  # a run's id is enough
            name = stated[:1]
        elif any(stated):  # a row that names nothing stays with the row before it
            name = stated
        groups[name].append((row, place))
    for group in groups.values():
        if _is_numbered(group):
            yield sorted(group, key=lambda entry: counter(entry[0]))
            continue
        numbers = [counter(row) for row, _ in group]
        starts = [at for at in range(1, len(group)) if numbers[at] < numbers[at - 1] and numbers[at] <= 1]
        yield from (group[lo:hi] for lo, hi in zip([0, *starts], [*starts, len(group)], strict=True))


def _is_unread(key: str, value: Any, read: Sequence[str]) -> bool:
    """Whether a row's key is worth a warning. Times, counts and one-word tags are not."""
    known = (*read, *_RUNS, *_TASK_IDS, *_OF_THE_RUN, *AGENTS, *COUNTERS)
    if key in known or re.search("time|usage|token", key):
        return False
    is_text = isinstance(value, str) and " " in value.strip()
    return (
        is_text
        or (isinstance(value, dict | list) and bool(value))
        or (may_be_outcome(key) and value is not None)
    )


def reader(
    is_turn: Callable[[Fields], bool],
    messages_of: Callable[[Sequence[Fields], Prompts], Iterator[list[Message]]],
    keys: Sequence[str],
) -> Callable[[Sequence[Placed], str, Remarks], list[Run]]:
    """`messages_of` yields each row's messages, from these `keys`, and adds the prompts that it finds."""

    def read_run(rows: Rows, place: str, wrapper: Fields, remarks: Remarks) -> Run:
        prompts: Prompts = []
        messages: list[Message] = []
        moved = None
        for number, own in enumerate(messages_of([row for row, _ in rows], prompts)):
            if len(own) != 1 and moved is None:
                moved = number + 1 if own else number
            messages += [replace(message, source=str(number)) for message in own]
        for row, _ in rows:
            agent = word(row, *AGENTS, "name") or "assistant"
            prompts += [(agent, text) for own in stated_prompts(row).values() for _, text in own]
        for key in _OF_THE_RUN:
            values = {text_of(row[key]): row[key] for row, _ in rows if row.get(key) is not None}
            if len(values) > 1:
                remarks.unread_keys.add(_spelled(key))
            elif values:
                wrapper = {_spelled(key): values.popitem()[1]} | wrapper
        if run_id := word(rows[0][0], *_RUNS):
            wrapper = {"id": run_id} | wrapper
        return run_of(messages, place, wrapper, instructions=joined_instructions(prompts), moved=moved)

    def read(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
        rows: Rows = []
        about, strays = [], []
        for value, own in entries:
            row = untyped(loose(value))
            if is_turn(row) or format_of(row):
                rows.append((row, own))
                taken = [*keys, *stated_prompts(row), *(row if format_of(row) else ())]
                remarks.unread_keys |= {
                    key for key in value if _is_unread(loose_key(key), row.get(loose_key(key)), taken)
                }
            elif row.keys() & {*_OF_THE_RUN, *_RUNS, "query"} or stated_outcome(row) is not None:
                about.append((value, own))
            else:
                strays.append((value, own))
        parts = list(_separated(rows))
        if len(parts) > 1 or len(about) > 2:  # a first and a last line may describe one run
            about, strays = [], about + strays
        if strays:
            note_strays(strays, "turn", remarks)
        wrapper = {key: item for value, _ in about for key, item in value.items()}
        return [read_run(own, own[0][1] if len(parts) > 1 else place, wrapper, remarks) for own in parts]

    return read


def _spelled(key: str) -> str:
    return next((own for own in ("task_id", "question_id", *ANSWER_KEYS) if loose_key(own) == key), key)


def untyped(row: Fields) -> Fields:
    """Write {"type": "thought", "content": TEXT} as {"thought": TEXT}."""
    kind = loose_key(word(row, "type", "steptype")).replace(" ", "")
    if kind not in ("thought", "action", "observation", "finalanswer") or "content" not in row:
        return row
    return {key: item for key, item in row.items() if key != "content"} | {kind: row["content"]}


def result_in(row: Fields, call: Call, returned: Any) -> Result:
    error, text = error_text(pick(row, *ERRORS)), text_of(returned)
    # An environment's `success` is false at every step until the task is done, so it marks no result.
    failed = bool(error) or word(row, "status").lower() in ("error", "failed")
    return Result.of(call.id, call.name, text if error in text else f"{error}\n{text}".strip(), failed)
