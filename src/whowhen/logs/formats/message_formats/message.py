"""A message, whoever wrote it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from whowhen.logs.formats.values import Fields, word
from whowhen.records import ERROR_MARK

SPEAKER_KEYS = ("agent", "agentname", "sender", "speaker", "author", "from")
TEXT_KEYS = ("content", "text", "message", "parts")
CALL_KEYS = ("toolcalls", "toolcall", "functioncall", "toolresponses", "toolinvocations")
RESULT_KEYS = ("observation", "observations", "toolresult", "toolresults", "tooloutput")  # beside calls
RECEIVER_KEYS = ("receiver", "recipient", "to")

ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "developer": "system",
    "function": "tool",
    "toolresult": "tool",
}


class Call(NamedTuple):
    id: str
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


class Result(NamedTuple):
    id: str  # of its call
    name: str  # of the tool
    text: str  # after ERROR_MARK, if it failed

    @classmethod
    def of(cls, call_id: str, name: str, text: str, failed: bool = False) -> "Result":
        return cls(call_id, name, f"{ERROR_MARK} {text}" if failed else text)


class Returned(NamedTuple):
    """A result whose content may still be a list of parts."""

    id: str
    name: str
    content: Any
    failed: bool = False


Pieces = Sequence[str | Call | Returned]  # what one part of a message holds


@dataclass
class Message:
    role: str = ""
    name: str = ""
    note: str = ""
    texts: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    id: str = ""  # only where the format gives each message its own
    source: str | None = None
    kind: str = ""  # of its step, where the format knows better than the role and the name tell
    tool: str = ""  # likewise
    failed: bool | None = None  # likewise
    # The same content in order, where it makes several steps, as a call and its result do.
    turns: list["Message"] = field(default_factory=list)
    instructions: str = ""  # a system prompt that it carries beside its content
    kept: list[Result] = field(default_factory=list)  # inside its calls; later messages may repeat them

    @property
    def content(self) -> str:
        lines = [*(result.text for result in self.results), *self.texts, *map(str, self.calls)]
        return "\n".join(filter(None, lines))

    def split(self) -> list["Message"]:
        """One message for each step."""
        return [replace(turn, name=turn.name or self.name, source=self.source) for turn in self.turns] or [
            self
        ]


def joined(role: str, turns: Iterable[Message]) -> Message:
    whole = Message(role, turns=list(turns))
    for turn in whole.turns:
        whole.texts += turn.texts
        whole.calls += turn.calls
        whole.results += turn.results
    return whole.turns[0] if len(whole.turns) == 1 else whole


def role_of(message: Message) -> str:
    """user, assistant, system or tool, where the message has such a role."""
    role = message.role.lower()
    return ROLES.get(role, role)


def type_of(fields: Fields) -> str:
    return word(fields, "type").lower()


def medium(media_type: str) -> str:
    """What stands in for data of this MIME type."""
    kind = media_type.partition("/")[0].lower()
    return f"[{kind if kind in ('image', 'audio', 'video') else 'file'}]"
