"""The work of several agents, from an Inspect AI sample's events.

Its `messages` name no agent, leave out those that ran as tools, and give hand-offs' results to the user.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.message_formats.inspect_messages import message_of, result_of
from whowhen.logs.formats.values import Fields, is_true, items, loose, word

_OPENING = 8  # messages


class Turn(NamedTuple):
    """A model's or a tool's event."""

    event: Fields
    agent: str
    span: str  # of the agent

    @property
    def reply(self) -> Fields:
        choices = items(loose(self.event.get("output")).get("choices"))
        return loose(loose(choices[0]).get("message")) if choices else {}


def turns_in(sample: Fields) -> Iterator[Turn]:
    """Without the scorers', whose models are shown the target."""
    spans: dict[str, tuple[str, str] | None] = {}
    for event in map(loose, items(sample.get("events"))):
        kind, sort = word(event, "event"), word(event, "type")
        if kind == "step" and sort == "scorer":
            return
        if kind == "span_begin":
            span, owner = word(event, "id"), spans.get(word(event, "parentid"), ("", ""))
            own = (word(event, "name"), span) if owner and sort == "agent" else owner
            spans[span] = None if sort in ("scorer", "scorers") else own
        elif kind in ("model", "tool") and (owner := spans.get(word(event, "spanid"), ("", ""))):
            turn = Turn(event, *owner)
            aside = word(event, "role") == "grader" or is_true(event.get("utility"))
            if not aside and (kind == "tool" or turn.reply):
                yield turn


def system_messages(sample: Fields, turn: Turn) -> list[Fields]:
    """Return those that open a model's input. Later logs keep each message once, and refer to ranges."""
    given = items(turn.event.get("input"))[:_OPENING]
    pool = items(loose(sample.get("eventsdata")).get("messages"))
    for ends in map(items, items(turn.event.get("inputrefs"))[:_OPENING]):
        if len(ends) == 2 and all(isinstance(end, int) for end in ends):
            given += pool[ends[0] : min(ends[1], ends[0] + _OPENING)]
    return list(takewhile(lambda own: word(own, "role") == "system", map(loose, given)))


def _prompts(messages: list[Fields], replies: set[str]) -> dict[str, list[Fields]]:
    """What the user said after each reply. The opening is under the empty id."""
    after: dict[str, list[Fields]] = {}
    latest = ""
    for message in messages:
        if word(message, "role") == "assistant":
            latest = word(message, "id") or "unknown"
        elif word(message, "role") != "tool" and (not latest or latest in replies):
            after.setdefault(latest, []).append(message)
    return after


def _sourced(fields: Fields) -> Message:
    return replace(message_of(fields), source=word(fields, "id") or None)


def rebuilt(messages: list[Fields], turns: list[Turn]) -> Iterator[Message]:
    prompts = _prompts(messages, {word(turn.reply, "id") for turn in turns})
    yield from map(_sourced, prompts.pop("", []))
    # A tool's event is logged as it starts, so its result waits for the agents that ran inside it.
    held: dict[str, list[Message]] = {}
    latest: dict[str, str] = {}
    for turn in turns:
        event = turn.event
        if turn.reply:
            if turn.span in held:
                while (last := held.popitem())[0] != turn.span:
                    yield from last[1]
                yield from last[1]
            yield from map(_sourced, prompts.pop(latest.get(turn.span, ""), []))
            yield replace(_sourced(turn.reply), name=turn.agent)
            latest[turn.span] = word(turn.reply, "id")
        elif not is_true(event.get("pending")):
            result = result_of(event, word(event, "id"), event.get("result"))
            result.source = word(event, "messageid", "uuid", "id")
            if word(event, "agent"):  # a hand-off
                yield result
            else:
                held.setdefault(turn.span, []).append(result)
    for results in reversed(held.values()):
        yield from results
