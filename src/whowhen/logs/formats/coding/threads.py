"""Put the work of sub-agents where it belongs among the turns of the agents that called them."""

import re
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from whowhen.logs.formats.coding.turns import marked
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.values import decoded, loose, word
from whowhen.logs.system_prompts import layered_instructions

_NAME_KEYS = ("subagenttype", "agentname", "agenttype")
_PROMPT_KEYS = ("prompt", "message", "task")
_CALLER = re.compile(r"task|agent|\w+_agent", re.IGNORECASE)


@dataclass(eq=False)
class Thread:
    """The turns of one agent, each with its time in ISO 8601 if that is known."""

    name: str = ""
    call_id: str = ""  # of the call that started it
    messages: list[Message] = field(default_factory=list)
    times: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # the user's standing ones
    built_in: list[str] = field(default_factory=list)  # the program's own prompt

    def add(self, messages: Sequence[Message], source: str, time: str = "") -> None:
        kept = marked(messages, source)
        self.messages += kept
        self.times += [max([time, *self.times[-1:]])] * len(kept)

    @property
    def prompt(self) -> str:
        return next((own.content.strip() for own in self.messages[:1] if own.role == "user"), "")


@dataclass
class _Start:
    """A call, and where it and its result are."""

    thread: Thread
    call_at: int
    name: str
    result_at: int = 0
    taken: bool = False


def _starts(threads: Sequence[Thread]) -> tuple[dict[str, _Start], dict[str, deque[_Start]]]:
    by_id: dict[str, _Start] = {}
    by_prompt: dict[str, deque[_Start]] = defaultdict(deque)
    for thread in threads:
        for index, message in enumerate(thread.messages):
            for call in message.calls:
                given = loose(decoded(call.arguments)) if _CALLER.fullmatch(call.name) else {}
                start = by_id[call.id] = _Start(thread, index, word(given, *_NAME_KEYS))
                if prompt := word(given, *_PROMPT_KEYS):
                    by_prompt[prompt].append(start)
            for result in message.results:
                if result.id in by_id and by_id[result.id].thread is thread:
                    by_id[result.id].result_at = index
    by_id.pop("", None)
    return by_id, by_prompt


def _stints(thread: Thread, with_prompts: bool) -> Iterator[list[int]]:
    """The indices of the turns that follow each prompt."""
    prompts = [own.role == "user" and not own.note for own in thread.messages]
    for is_prompt, indices in groupby(range(len(prompts)), prompts.__getitem__):
        if with_prompts or not is_prompt:
            yield list(indices)


def woven(main: Thread, subs: Sequence[Thread]) -> list[Message]:
    """A stint of a sub-agent stays in one piece, at the time of its end, so parallel ones don't mix."""
    by_id, by_prompt = _starts([main, *subs] if subs else [])
    inside: dict[tuple[Thread, int], list[tuple[Thread, int]]] = defaultdict(list)  # before that turn
    placed: set[tuple[Thread, int]] = set()
    for sub in sorted(subs, key=lambda thread: thread.times[:1]):
        waiting = by_prompt[sub.prompt]
        while waiting and waiting[0].taken:
            waiting.popleft()
        start = by_id.get(sub.call_id) or (waiting[0] if waiting else None)
        parent = start.thread if start else main
        sub.name = sub.name or (start.name if start else "") or "subagent"
        if start:
            start.taken = True
        for stint in _stints(sub, with_prompts=not start):
            end = sub.times[stint[-1]]
            at = bisect_left(parent.times, end) if end and any(parent.times[-1:]) else len(parent.times)
            if start:
                at = max(at if end else start.result_at, start.call_at + 1)
            # Only a turn that has a place itself can hold others, which rules out cycles.
            host = parent if parent is main or (parent, at - 1) in placed else main
            inside[host, at if host is parent else len(main.times)] += [(sub, index) for index in stint]
            placed.update((sub, index) for index in stint)
    return list(_flattened(main, inside))


def _flattened(main: Thread, inside: dict[tuple[Thread, int], list[tuple[Thread, int]]]) -> Iterator[Message]:
    pending = [(main, index) for index in reversed(range(len(main.messages)))]
    pending += reversed(inside.pop((main, 0), []))
    while pending:
        thread, index = pending.pop()
        message = thread.messages[index]
        if thread is not main and message.role == "user" and not message.note:
            message.role, message.note = "system", f"-> {thread.name}"
        yield from marked([message], "", thread.name or "assistant")
        pending += reversed(inside.pop((thread, index + 1), []))


def instructions_of(threads: Sequence[Thread]) -> str:
    """Call this after `woven`, which names the sub-agents."""
    return layered_instructions(
        [(thread.name or "assistant", text) for thread in threads for text in thread.rules],
        [(thread.name or "assistant", text) for thread in threads for text in thread.built_in],
    )


def opening(path: Path) -> str:
    """Enough of a sub-agent's file to tell whose it is. One that can't be read is reported later."""
    with suppress(OSError), path.open(errors="replace", encoding="utf-8") as file:
        return file.read(4096)
    return ""
