"""Messages, turned into steps."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass, replace

from whowhen.errors import InputError
from whowhen.logs.formats.message_formats import Call, Message, Result, role_of
from whowhen.records import Step, conventional_kind, is_flagged, name_key

MAX_STEPS = 100_000

# By its result and not by its name: `transfer_to_human_agents` may be an ordinary tool.
_HAND_OFF = re.compile(
    r"""\{\s*["']assistant["']\s*:\s*["'](.+)["']\s*\}"""
    r"|(?:successfully )?transferred (?:back )?to ([\w -]+)",
    re.IGNORECASE,
)


@dataclass
class _Made:
    call: Call
    agent: str
    answered: bool = False


def _step(agent: str, note: str, message: Message) -> Step:
    """Make a message's step. Its kind comes from the message, else its role, else its speaker's name."""
    step = Step(agent, message.content, note, message.source, tool=message.tool or None)
    by_role = conventional_kind(message.role)
    kind = message.kind or (by_role if by_role in ("system", "tool") and step.kind == "agent" else step.kind)
    if kind == "tool" and step.kind != "tool":
        step = replace(step, kind=kind, tool=message.name or None, failed=is_flagged(step.content))
    elif kind != step.kind:
        step = replace(step, kind=kind, tool=None, failed=False)
    if step.kind == "tool" and any(is_flagged(result.text) for result in message.results[1:]):
        step = replace(step, failed=True)
    return step if message.failed is None else replace(step, failed=message.failed)


class Conversation:
    """Turns messages into steps, keeping track of who called which tool and who was handed the work."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.moved: int | None = None  # as for a run
        self.prompts: list[tuple[str, str]] = []  # system prompts that are no steps, each after its agent
        self._spoken: list[Message] = []
        self._spellings: dict[str, str] = {}
        self._assistant = self._latest = ""
        self._opener: str | None = None  # "" once it is known to be no user
        self._presumed: list[int] = []  # its steps
        self._by_id: dict[str, _Made] = {}
        self._waiting: dict[tuple[str, str], deque[_Made]] = defaultdict(deque)  # agent, tool; "" for any

    def _call_of(self, result: Result, agent: str = "") -> _Made | None:
        if result.id in self._by_id:
            return self._by_id[result.id]
        for key in ((agent, result.name), ("", result.name)):
            queue = self._waiting[key]
            while queue and queue[0].answered:
                queue.popleft()
            if queue and not (result.id and queue[0].call.id):
                return queue[0]
        return None

    def awaits(self, result: Result) -> bool:
        """Whether this answers a call that has no result yet."""
        made = self._call_of(result) if result.id or result.name else None
        return made is not None and not made.answered

    def _answer(self, message: Message) -> tuple[str, str]:
        """The agent and the note of a step that holds results."""
        agent, tools = "", dict[str, None]()
        for result in message.results:
            if made := self._call_of(result, message.name):
                made.answered, agent = True, agent or made.agent
            tool = made.call.name if made else result.name
            tools[tool] = None
            if tool.startswith("transfer_") and (to := _HAND_OFF.fullmatch(result.text[:300].strip())):
                self._assistant = (to[1] or to[2]).strip()
        agent = agent or (role_of(message) == "tool" and message.name) or self._latest or "assistant"
        return agent, f"tool {', '.join(filter(None, tools))}".strip()

    def add(self, message: Message) -> None:
        if message.instructions:
            self.prompts.append((message.name or "assistant", message.instructions))
        for turn in message.split():
            self._add(turn)

    def _add(self, message: Message) -> None:
        role = role_of(message)
        if message.results and role != "assistant":
            agent, note = self._answer(message)
        else:
            agent = message.name or (role == "assistant" and self._assistant) or message.role
            note = message.note
            if role != "system" and message.content.strip():
                self._spoken.append(message)
            if message.calls or role == "assistant":
                self._latest = agent
        agent = self._spellings.setdefault(name_key(agent), agent)
        for call in message.calls:
            made = _Made(call, agent)
            if call.id:
                self._by_id[call.id] = made
            for key in ((agent, call.name), ("", call.name), ("", "")):
                self._waiting[key].append(made)
        step = _step(agent, note, message)
        if role != "system" and not message.results:
            step = self._as_user(step, message)
        self.steps.append(step)

    def _as_user(self, step: Step, message: Message) -> Step:
        """A named speaker's role says little: in a group chat, all but one agent have the role `user`.

        So it is the user only while it has opened the run, alone has that role, and has called no tool.
        """
        asks = role_of(message) == "user"
        if self._opener is None:
            self._opener = step.agent if asks else ""
        if not self._opener:
            return step
        if asks != (step.agent == self._opener) or (asks and message.calls):
            for index in self._presumed:
                self.steps[index] = replace(self.steps[index], kind="agent")
            self._opener = ""
        elif asks and step.kind == "agent" and not message.kind:
            self._presumed.append(len(self.steps))
            return replace(step, kind="user")
        return step

    def first_request(self) -> str:
        asked = next((message for message in self._spoken if role_of(message) == "user"), None)
        if asked is None:
            return ""
        # In an AG2 agent's own history its opening message has the role `assistant`, and the reply `user`.
        if asked.name.lower() not in ("", "user", "human") and self._spoken[0].name:
            asked = self._spoken[0]
        return asked.content.strip()


def require_few(count: int, place: str) -> None:
    if count > MAX_STEPS:
        raise InputError(f"{place}: {count:,} steps in one run, over the limit of {MAX_STEPS:,}. Split it.")
