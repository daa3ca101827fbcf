"""The trajectories of SWE-agent and mini-swe-agent."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from whowhen.logs.formats.coding.prompts import tagged, templated
from whowhen.logs.formats.coding.turns import (
    OPENING_VOTES,
    answered,
    asked,
    coding_run,
    is_bad_exit,
    marked,
    notice,
    own_keys,
    said,
    text_in,
)
from whowhen.logs.formats.message_formats import Message, chat, responses
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.values import Fields, decoded, is_true, items, loose, pick, word
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.logs.system_prompts import joined_instructions

ONLY_CHOSEN = "read only the chosen one of"
_REPLY = {"role": "assistant"}
_MINI_PROMPT = re.compile(r"You are a helpful assistant that can interact (multiple times )?with a computer")


def _facts(fields: Fields, detail: str = "") -> Fields:
    """`submitted` says only that the agent stopped by itself."""
    info = loose(fields.get("info"))
    status, resolved = word(info, "exitstatus"), info.get("resolved")
    model = word(loose(loose(info.get("config")).get("model")), "modelname")
    meta = {"exit_status": status, "version": word(info, "sweagentversion", "miniversion"), "model": model}
    error = status if not detail or detail == status else f"{status}: {detail}"
    return {
        "error": "" if status.lower() in ("", "submitted") else error,
        "succeeded": None if resolved is None else is_true(resolved),
        "meta": {key: value for key, value in meta.items() if value},
    }


def _history(history: Sequence[tuple[int, Fields]]) -> Iterator[Message]:
    replied = False
    for index, entry in history:
        role, text = word(entry, "role"), text_in(entry.get("content"))
        replied |= role == "assistant"
        if role == "assistant":
            turn = said(text, calls=chat(entry).calls)
        elif role == "system":
            turn = notice(text)
        else:
            turn = answered("", "", text) if replied else asked(text)
        yield from marked([turn], f"history {index}", word(entry, "agent"))


def _steps(trajectory: Sequence[Fields], replies: Sequence[Fields]) -> Iterator[Message]:
    """Only the history has the agent's name and its calls, and only the trajectory has every result."""
    by_action: dict[str, deque[Fields]] = defaultdict(deque)
    for reply in replies:
        by_action[word(reply, "action")].append(reply)
    agent = word(replies[0], "agent") if replies else ""
    for index, step in enumerate(trajectory):
        action = word(step, "action")
        reply = by_action[action].popleft() if by_action[action] else {}
        agent, calls = word(reply, "agent") or agent, chat(reply).calls
        text = text_of(step.get("response") or step.get("thought"))
        turns = [said(text, "" if calls or action in text else action, calls=calls)]
        if (observation := text_of(step.get("observation"))) or action:
            turns.append(answered(calls[0].id if calls else "", "", observation))
        yield from marked(turns, f"trajectory {index}", agent)


def _is_swe_agent(fields: Fields) -> bool:
    step, entry = (loose(next(iter(items(fields.get(key))), None)) for key in ("trajectory", "history"))
    has_history = {"role", "agent"} <= entry.keys() and {"environment", "info"} <= fields.keys()
    return has_history or {"action", "observation", "response"} <= step.keys()


def _instructions(entries: Sequence[Fields], messages: Sequence[Message]) -> str:
    """Return the system prompts that are no steps: a subroutine's, or any in a file without its history."""
    steps = {message.content for message in messages if message.role == "system"}
    prompts = (
        (word(entry, "agent") or "assistant", text_in(entry.get("content")))
        for entry in entries
        if word(entry, "role") == "system"
    )
    return joined_instructions((agent, text) for agent, text in prompts if text not in steps)


def _read_swe_agent(value: Any, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    entries = enumerate(map(loose, items(fields.get("history"))))
    history = [(index, entry) for index, entry in entries if not is_true(entry.get("isdemo"))]
    messages = list(_history(history))
    if trajectory := [loose(step) for step in items(fields.get("trajectory"))]:
        replies = [entry for _, entry in history if word(entry, "role") == "assistant"]
        opening = takewhile(lambda message: message.role != "assistant", messages)
        messages = [*opening, *_steps(trajectory, replies)]
    if len(attempts := items(fields.get("attempts"))) > 1:
        remarks.notes.append(f"{place}: {ONLY_CHOSEN} {len(attempts)} attempts.")
    first_step = trajectory[0] if trajectory else {}
    query = [loose(own) for own in items(pick(first_step, "query", "messages"))]
    instructions = _instructions([entry for _, entry in history] or query, messages)
    wrapper = own_keys(value, "replayconfig")
    runs = coding_run(messages, place, wrapper, instructions=instructions, **_facts(fields))
    requests = (own for own in query if word(own, "role") == "user" and not is_true(own.get("isdemo")))
    request = text_in(next(requests, {}).get("content")).strip()
    return [replace(run, task=run.task or templated(request) or request) for run in runs]


def return_code(entry: Fields, text: str) -> str:
    stated = word(loose(entry.get("extra")), "returncode") or word(loose(decoded(text)), "returncode")
    return stated or tagged(text[:2000], "returncode")


def _mini_turns(entry: Fields, after_reply: bool) -> list[Message]:
    role, extra = word(entry, "role"), loose(entry.get("extra"))
    if word(entry, "object") == "response":
        turns = [
            turn for item in items(entry.get("output")) for turn in responses(loose(item) | _REPLY).split()
        ]
        return [turn for turn in turns if turn.content != "[reasoning]"]
    if role == "assistant":
        return [chat(entry)]
    text = text_in(pick(entry, "content", "output"))
    if role == "exit":
        return [said(text, note="exit")] if word(extra, "exitstatus") in ("", "Submitted") else []
    if role == "system":
        return [notice(text)]
    interrupt, code = word(extra, "interrupttype"), return_code(entry, text)
    if role == "user" and (interrupt.startswith("User") or not (after_reply or code or interrupt)):
        return [asked(text)]
    failed = is_bad_exit(code) or interrupt == "FormatError"
    # A reply in the wrong form is kept only within the complaint about it.
    choices = items(loose(extra.get("response")).get("choices"))[:1]
    refused = [chat(loose(loose(choice).get("message")) | _REPLY) for choice in choices]
    call_id = word(entry, "toolcallid", "callid")
    return [*(refused or [said(word(extra, "modelresponse"))]), answered(call_id, "", text, failed)]


def read_mini(value: Any, place: str, remarks: Remarks) -> list[Run]:
    fields = loose(value)
    entries = [loose(entry) for entry in items(fields.get("messages"))]
    messages: list[Message] = []
    replied = False
    for index, entry in enumerate(entries):
        messages += marked(_mini_turns(entry, replied), str(index))
        replied = replied or any(message.role in ("assistant", "tool") for message in messages[-1:])
    end = loose(entries[-1].get("extra")) if entries else {}
    facts = _facts(fields | {"info": loose(fields.get("info")) or end}, word(end, "exceptionstr"))
    times = (loose(entry.get("extra")).get("timestamp") or entry.get("timestamp") for entry in entries)
    wrapper = own_keys(value, "trajectoryformat")
    return coding_run(messages, place, wrapper, started=next(filter(None, times), None), **facts)


def _votes(entry: Fields) -> int:
    """Every other message is a command's output, and a sample of a long list may miss them all."""
    role = word(entry, "role")
    text = text_in(entry.get("content")) if role else ""
    if role == "system":
        return OPENING_VOTES if _MINI_PROMPT.match(text) else 0
    if role == "assistant":
        return text.startswith("THOUGHT:") and ("```bash" in text or "```mswea" in text)
    return 4 if role in ("user", "tool") and text.startswith("<returncode>") else 0


def _is_mini(fields: Fields) -> bool:
    first = [loose(entry) for entry in items(fields.get("messages"))[:10]]
    named = word(fields, "trajectoryformat").startswith("mini-swe-agent")
    return bool(first) and (named or "exitstatus" in loose(fields.get("info")) or any(map(_votes, first)))


def _read_mini_list(entries: Sequence[Placed], place: str, remarks: Remarks) -> list[Run]:
    return read_mini({"messages": [value for value, _ in entries]}, place, remarks)


SHAPES = (Objects(_is_swe_agent, _read_swe_agent),)
MINI_SHAPES = (
    Objects(_is_mini, read_mini),
    Events(_votes, _read_mini_list),
)
