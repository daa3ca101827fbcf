"""The dialogues that a trace starts from and ends with, by which it is joined to other traces."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from whowhen.logs.episodes import Dialogue, History, Said
from whowhen.logs.formats.message_formats import Message, role_of
from whowhen.logs.formats.spans.tree import Node
from whowhen.logs.formats.values import decoded


def _keys(turn: Message) -> tuple[str, ...]:
    """Return the forms by which a turn is recognised in a later prompt.

    A stored reply may lack the reasoning before its last text, and may be spaced otherwise.
    """
    if turn.calls:
        call = turn.calls[-1]
        return (json.dumps([call.name, decoded(call.arguments) or {}], sort_keys=True, default=str),)
    texts = [words for text in turn.texts if (words := "".join(text.split()))]
    return tuple(dict.fromkeys(["".join(texts), *texts[-1:]]))


def _turns(messages: Sequence[Message]) -> Iterator[Message]:
    """The user's turns and the replies. One reply may have come as several messages."""
    spoken = (message for message in messages if role_of(message) != "system")
    for role, group in groupby(spoken, lambda message: "tool" if message.results else role_of(message)):
        turn = Message("assistant" if role == "assistant" else "user")
        for message in group:
            turn.texts += message.texts
            turn.calls += message.calls
        if role != "tool" and (turn.calls or any(map(str.strip, turn.texts))):
            yield turn


def _dialogue(turns: list[Message]) -> Dialogue:
    kept = [*(turn for turn in turns[:-1] if not turn.calls), turns[-1]]
    call_id = next((turn.calls[-1].id for turn in reversed(turns) if turn.calls), "")
    return Dialogue(tuple(Said(turn.role == "user", _keys(turn)) for turn in kept), call_id)


def _replies(messages: Sequence[Message]) -> Iterator[Message]:
    return (turn for turn in _turns(messages) if turn.role == "assistant")


def histories(asking: list[Node], repeated: int) -> tuple[History, ...]:
    """Return the earlier dialogues in these calls' prompts.

    Every call is looked at, because the first may be a router's or a guard's, which is shown no dialogue.
    """
    found: list[History] = []
    own: set[str] = set()  # the keys of the trace's replies so far
    seen: set[tuple[str, ...]] = set()

    def is_earlier(turn: Message) -> bool:
        return turn.role == "user" or own.isdisjoint(_keys(turn))

    for node in asking:
        first = next(_replies(node.prompt), None)
        if first and is_earlier(first) and _keys(first) not in seen:
            seen.add(_keys(first))
            turns = list(takewhile(is_earlier, _turns(node.prompt)))
            while turns[-1].role == "user":
                turns.pop()
            found.append(History(_dialogue(turns), repeated if node is asking[0] else 0))
        own.update(key for turn in _replies(node.reply) for key in _keys(turn))
    return tuple(found)


def ends(models: list[Node]) -> tuple[Dialogue, ...]:
    """Return the dialogues that another trace could continue.

    A reply that a later call went on from is no end, so a replay from the middle stays a run apart.
    """
    open_ends: dict[str, Node] = {}
    for node in models:
        shown = next((own for own in reversed(node.prompt) if role_of(own) == "assistant"), None)
        if shown:
            open_ends.pop(_keys(shown)[-1], None)
        if replies := list(_replies(node.reply)):
            open_ends[_keys(replies[-1])[-1]] = node
    return tuple(_dialogue(list(_turns([*node.prompt, *node.reply]))) for node in open_ends.values())
