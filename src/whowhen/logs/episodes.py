"""What one trace shows of a conversation that may be longer than the trace."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple


class Said(NamedTuple):
    """One turn of a user or a model. A program may store a turn in several forms, so it has several keys."""

    by_user: bool
    keys: tuple[str, ...]


class Dialogue(NamedTuple):
    """The turns up to one reply, without the earlier uses of tools, which many programs don't store."""

    turns: tuple[Said, ...]
    call_id: str  # of the latest call among them


class History(NamedTuple):
    """A dialogue that a trace was given, and did not make."""

    dialogue: Dialogue
    repeated: int  # how many of the trace's first steps come from this dialogue


@dataclass(frozen=True)
class Episode:
    """What decides whether a trace continues another, and how the two are joined."""

    start: Decimal
    session: str
    histories: tuple[History, ...]
    ends: tuple[Dialogue, ...]  # those that a later trace could go on from
    prompts: tuple[tuple[str, str], ...]  # agents and their system prompts
    verdict: bool | None  # whether its scores say that it succeeded
