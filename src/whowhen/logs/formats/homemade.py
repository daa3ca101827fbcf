"""Logs that people write themselves, whose rows are not messages but whole turns of a loop.

A row is a thought with its action and observation, or a model call with its prompt and reply. Each reader
turns rows into messages. The rows of a file may belong to several runs.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.histories import REPLY_KEYS
from whowhen.logs.formats.message_formats import SPEAKER_KEYS, Call, Message, Result, chat, format_of, role_of
from whowhen.logs.formats.message_formats.parts import ARGUMENT_KEYS, call_in, flat_call_in
from whowhen.logs.formats.producer import Events, Objects, Placed, Producer, run_of
from whowhen.logs.formats.strays import note_strays
from whowhen.logs.formats.values import Fields, items, loose, loose_key, pick, word
from whowhen.logs.label_fields import number_in
from whowhen.logs.outcomes import may_be_outcome, stated_outcome, verdict
from whowhen.logs.run_facts import error_text
from whowhen.logs.run_fields import ANSWER_KEYS, Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions, stated_prompts
from whowhen.records import Step, conventional_kind

_RUNS = ("runid", "conversationid", "sessionid", "threadid", "traceid", "episodeid", "episode")
_TASK_IDS = ("taskid", "questionid", "testid")
_TASKS = ("question", "task", "problem", "goal", "instruction")
_OF_THE_RUN = (*_TASKS, "taskid", "questionid", *map(loose_key, ANSWER_KEYS))
_COUNTERS = ("step", "stepnumber", "stepnum", "stepindex", "stepid", "turn", "iteration")
_AGENTS = (*SPEAKER_KEYS, "nodename", "node")

_THOUGHTS = ("thought", "thinking", "reasoning")
_ACTIONS = ("action", "tool", "toolname")
_OBSERVATIONS = ("nextobservation", "observation", "obs", "toolresult", "tooloutput", "result")
_ANSWERS = ("finalanswer", "answer")
_ERRORS = ("error", "toolerror")
_OF_A_LOOP = (*_THOUGHTS, *_ACTIONS, *ARGUMENT_KEYS, *_OBSERVATIONS, *_ANSWERS, *_ERRORS, "status")

_PROMPTS = ("modelinput", "llminput", "input", "prompt", "messages", "request")
_GRADES = {
    "reward",
    "score",
    "correct",
    "iscorrect",
    "resolved",
    "passed",
    "succeeded",
    "mistakestep",
    "label",
}
_OF_A_CALL = (*_PROMPTS, *REPLY_KEYS, *_ERRORS, "name", "toolcalls", "status")

Prompts = list[tuple[str, str]]  # pairs of an agent and its system prompt
Rows = list[tuple[Fields, str]]  # loose fields, and their place


def _counter(row: Fields) -> float:
    """Return the row's own number, or NaN."""
    return number_in(pick(row, *_COUNTERS))


def _is_numbered(rows: Rows) -> bool:
    numbers = {_counter(row) for row, _ in rows}
    return len(numbers) == len(rows) and not any(map(math.isnan, numbers))


def _separated(rows: Rows) -> Iterator[Rows]:
    """Tell runs apart by their id or task, and wherever the rows' numbers start again."""
    groups: dict[tuple[str, ...], Rows] = defaultdict(list)
    # Rows that are numbered straight through are one run, in which each may have a task of its own.
    tasks = () if _is_numbered(rows) else (_TASK_IDS, _TASKS[:3])
    name: tuple[str, ...] = ()
    for row, place in rows:
        stated = tuple(word(row, *keys) for keys in (_RUNS, *tasks))
        name = stated[:1] if stated[0] else stated if any(stated) else name
        groups[name].append((row, place))
    for group in groups.values():
        if _is_numbered(group):
            yield sorted(group, key=lambda entry: _counter(entry[0]))
            continue
        numbers = [_counter(row) for row, _ in group]
        starts = [at for at in range(1, len(group)) if numbers[at] < numbers[at - 1] and numbers[at] <= 1]
        yield from (group[lo:hi] for lo, hi in zip([0, *starts], [*starts, len(group)], strict=True))


def _is_unread(key: str, value: Any, read: Sequence[str]) -> bool:
    """Whether a row's key is worth a warning. Times, counts and one-word tags are not."""
    if key in (*read, *_RUNS, *_TASK_IDS, *_OF_THE_RUN, *_AGENTS, *_COUNTERS) or re.search(
        "time|usage|token", key
    ):
        return False
    is_text = isinstance(value, str) and " " in value.strip()
    return (
        is_text
        or (isinstance(value, dict | list) and bool(value))
        or (may_be_outcome(key) and value is not None)
    )


def _reader(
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
            agent = word(row, *_AGENTS, "name") or "assistant"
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
            row = _untyped(loose(value))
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


def _untyped(row: Fields) -> Fields:
    """Write {"type": "thought", "content": TEXT} as {"thought": TEXT}."""
    kind = loose_key(word(row, "type", "steptype")).replace(" ", "")
    if kind not in ("thought", "action", "observation", "finalanswer") or "content" not in row:
        return row
    return {key: item for key, item in row.items() if key != "content"} | {kind: row["content"]}


def _fits_loop(fields: Fields) -> bool:
    row = _untyped(fields)
    counted = "observation" in row or not math.isnan(_counter(row))
    acts = "action" in row and counted and not row.keys().isdisjoint(_OBSERVATIONS)
    if not (acts or word(row, "thought") or row is not fields) or format_of(fields):
        return False
    # An object that holds rows or messages is a whole run.
    inner = (loose(own) for key in row.keys() - _OF_A_LOOP for own in items(row[key])[:1])
    return not any(own.keys() & {"action", "thought"} or format_of(own) for own in inner)


def _is_loop_turn(row: Fields) -> bool:
    """Among such rows, one part of a turn is enough. An answer beside a task or an outcome ends a run."""
    answers = pick(row, *_ANSWERS) is not None and not row.keys() & {*_TASKS} and stated_outcome(row) is None
    return answers or any(row.get(key) for key in (*_THOUGHTS, *_ACTIONS, *_OBSERVATIONS[:-1]))


def _action(row: Fields) -> Call | str:
    """Return the row's call, or else its action as it was written, such as "go to the shelf"."""
    action, given = pick(row, *_ACTIONS), pick(row, *ARGUMENT_KEYS)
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
    order = [
        key
        for row in acts[:1]
        for key in row
        if key in ("observation", "obs", "thought", "action", *_COUNTERS)
    ]
    return order[-1:] == ["action"] and all(pick(row, "observation", "obs") for row in acts)


def _loop_messages(rows: Sequence[Fields], prompts: Prompts) -> Iterator[list[Message]]:
    sees_first = _sees_first(rows)
    call = Call("", "", "")
    for number, row in enumerate(rows):
        if known := format_of(row):
            yield known.read(row).split()
            continue
        agent, messages = word(row, *_AGENTS), []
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
        if (result := _result(row, call, pick(row, *later))).text:
            messages.append(Message("tool", agent, results=[result]))
        yield messages


def _result(row: Fields, call: Call, returned: Any) -> Result:
    error, text = error_text(pick(row, *_ERRORS)), text_of(returned)
    # An environment's `success` is false at every step until the task is done, so it marks no result.
    failed = bool(error) or word(row, "status").lower() in ("error", "failed")
    return Result.of(call.id, call.name, text if error in text else f"{error}\n{text}".strip(), failed)


def _is_call(row: Fields) -> bool:
    if row.keys().isdisjoint(_PROMPTS) or row.keys() & {"content", "text", "spanid", *_ACTIONS, "thought"}:
        return False
    return bool(word(row, *_AGENTS, "name"))


def _fits_call(fields: Fields) -> bool:
    """A row is a whole run if it has no number, is graded, or has messages that end with a reply."""
    if not _is_call(fields) or math.isnan(_counter(fields)) or fields.keys() & _GRADES:
        return False
    history = _messages_in(items(fields.get("messages"))[-1:])
    is_answered = any(role_of(own) == "assistant" for own in history)
    return isinstance(pick(fields, *REPLY_KEYS), str | list | dict) and not is_answered


def _messages_in(value: Any) -> list[Message]:
    """Return the messages of a prompt or a reply, or none if it is text or data."""
    fields = loose(value)
    choices = [loose(own).get("message") for own in items(fields.get("choices"))[:1]]
    listed = items(value) or choices or items(fields.get("messages")) or [fields.get("lastmessage", value)]
    found = [(format_of(own), own) for own in map(loose, listed) if own.keys() & {"role", "type", "lc"}]
    read = [known.read(own) for known, own in found if known]
    return [turn for message in read for turn in message.split()] if len(read) == len(listed) else []


def _asked(prompt: Any, agent: str, is_first: bool, is_alone: bool, prompts: Prompts) -> list[Message]:
    """Return what is new in a prompt. As in a trace, a program's request to a later agent is no step."""
    messages = _messages_in(prompt) or [Message("user", texts=[text_of(prompt or None)])]
    prompts += [(agent, own.content) for own in messages if role_of(own) == "system"]
    messages = [own for own in messages if role_of(own) != "system" and own.content]
    replies = [at for at, own in enumerate(messages) if role_of(own) == "assistant"]
    if is_first:
        return messages
    return messages[replies[-1] + 1 :] if replies else messages if is_alone else []


def _is_tool_row(row: Fields) -> bool:
    speaker = word(row, *_AGENTS, "name")
    return loose_key(speaker) in ("tools", "toolnode") or conventional_kind(speaker) == "tool"


def _call_messages(rows: Sequence[Fields], prompts: Prompts) -> Iterator[list[Message]]:
    is_alone = len({word(row, *_AGENTS, "name") for row in rows}) == 1
    latest = Message()
    for number, row in enumerate(rows):
        if not _is_call(row) and (known := format_of(row)):
            yield known.read(row).split()
            continue
        agent, prompt, reply = word(row, *_AGENTS, "name"), pick(row, *_PROMPTS), pick(row, *REPLY_KEYS)
        if _is_tool_row(row):
            if latest.calls and not any(call.arguments for call in latest.calls) and "{" in text_of(prompt):
                latest.texts.append(text_of(prompt))  # only the tool's row has the arguments
            names = dict.fromkeys(call.name for call in map(call_in, items(row.get("toolcalls"))))
            call = Call("", ", ".join(names or dict.fromkeys(own.name for own in latest.calls)), "")
            yield _messages_in(reply) or [Message("tool", results=[_result(row, call, reply)])]
            continue
        asked = _asked(prompt, agent, number == 0, is_alone, prompts)
        if number and _is_tool_row(rows[number - 1]):
            asked = [own for own in asked if not own.results]
        text, calls = text_of(reply) or error_text(pick(row, *_ERRORS)), row.get("toolcalls")
        if not any(map(_is_tool_row, rows[number + 1 : number + 2])):
            calls = [own for own in items(calls) if not str(own).isidentifier()]  # the tools used so far
        said = _messages_in(reply) or [chat({"role": "assistant", "content": text, "toolcalls": calls})]
        said = [replace(own, name=own.name or agent) if role_of(own) == "assistant" else own for own in said]
        latest = said[-1]
        yield asked + said


def _fits_stepwise(fields: Fields) -> bool:
    steps, labels = items(fields.get("completions")), items(fields.get("labels"))
    is_rated = len(steps) == len(labels) > 0 and all(verdict(own) is not None for own in labels)
    return is_rated and "prompt" in fields and all(isinstance(own, str) for own in steps)


def _read_stepwise(value: Fields, place: str, remarks: Remarks) -> list[Run]:
    """TRL's stepwise supervision. The prompt is no step, so that steps are numbered as `completions` is."""
    fields = loose(value)
    wrong = [number for number, label in enumerate(fields["labels"]) if not verdict(label)]
    steps = (
        Message("assistant", texts=[text_of(own)], source=str(at))
        for at, own in enumerate(fields["completions"])
    )
    wrapper = {key: item for key, item in value.items() if loose_key(key) != "prompt"} | {
        "wrong_steps": wrong
    }
    return [run_of(steps, place, wrapper, task=text_of(fields["prompt"]).strip(), succeeded=not wrong)]


def with_final_answer(run: Run) -> Run:
    """Add the answer that a loop saved beside its rows, unless its last turn holds it."""
    answer = text_of(loose(run.wrapper).get("finalanswer")).strip()
    last = next((step for step in reversed(run.steps) if step.kind == "agent"), None)
    if last is None or answer in last.content:
        return run
    return replace(run, steps=(*run.steps, Step(last.agent, answer, source="final_answer", kind="agent")))


def is_homemade(fields: Fields) -> bool:
    return _fits_loop(fields) or _fits_call(fields)


HOMEMADE_FORMATS: dict[str, Producer] = {
    "react": (Events(_fits_loop, _reader(_is_loop_turn, _loop_messages, _OF_A_LOOP)),),
    "model-calls": (Events(_fits_call, _reader(_is_call, _call_messages, _OF_A_CALL)),),
    "trl-stepwise": (Objects(_fits_stepwise, _read_stepwise),),
}
