"""Find the system prompts that are stated beside messages, and join prompts into a run's `instructions`."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from whowhen.records import BUILT_IN_HEADING

_KEYS = re.compile(r"instructions|system(prompt|message|instruction)s?|(agent|developer)instructions")
# These may also name something: `system` an agent system, and `policy` a way to choose actions.
_DOUBTFUL_KEYS = ("system", "policy")
_PROSE = re.compile(r"\S\s+\S+\s+\S+\s+\S|\s\S+[.!]$|^You |[^\x00-\x7f]{6}")
_TEXT_KEYS = ("text", "content", "parts", "prompt", "template")


def _bare(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


def _text(value: Any) -> str:
    """Return the text of a string, a message, a block, or a list of those."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(_text, value)))
    if isinstance(value, Mapping):
        inner = (
            item for key, item in value.items() if _bare(key) in _TEXT_KEYS or _KEYS.fullmatch(_bare(key))
        )
        return next(filter(None, map(_text, inner)), "")
    return value.strip() if isinstance(value, str) else ""


def _by_agent(value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping) and not _text(value):
        if "type" not in value and "role" not in value:  # a block or a message without text
            yield from ((agent, _text(prompt)) for agent, prompt in value.items())
    elif isinstance(value, list) and all(isinstance(own, Mapping) and "agent" in own for own in value):
        yield from ((str(own["agent"]), _text(own)) for own in value)
    else:
        yield "assistant", _text(value)


def stated_prompts(fields: Mapping[str, Any]) -> dict[str, list[tuple[str, str]]]:
    """Return pairs of an agent and its prompt, under each key that holds any."""
    found = {}
    for key, value in fields.items():
        if _bare(key) in _DOUBTFUL_KEYS or _KEYS.fullmatch(_bare(key)):
            # An object may only describe a prompt, by its name and version.
            is_doubtful = _bare(key) in _DOUBTFUL_KEYS or (isinstance(value, Mapping) and not _text(value))
            prompts = [(agent, text) for agent, text in _by_agent(value) if text]
            if prompts and (not is_doubtful or any(_PROSE.search(text) for _, text in prompts)):
                found[key] = prompts
    return found


def joined_instructions(prompts: Iterable[tuple[str, str]]) -> str:
    """Join pairs of an agent and a system prompt. Where prompts differ, each is headed by its agents."""
    agents_of: dict[str, list[str]] = {}
    for agent, prompt in prompts:
        if text := prompt.strip():
            agents = agents_of.setdefault(text, [])
            if agent not in agents:
                agents.append(agent)
    if len(agents_of) == 1:
        return next(iter(agents_of))
    return "\n\n".join(f"For {', '.join(agents)}:\n{text}" for text, agents in agents_of.items())


def _joined_parts(parts: Sequence[tuple[str, str]]) -> str:
    """One agent's prompt may come in several parts, which need no headings."""
    if len({agent for agent, _ in parts}) > 1:
        return joined_instructions(parts)
    return "\n\n".join(dict.fromkeys(text.strip() for _, text in parts if text.strip()))


def layered_instructions(rules: Sequence[tuple[str, str]], built_in: Sequence[tuple[str, str]] = ()) -> str:
    """Put the user's own rules before the program's prompt, which is the first to go when room is short."""
    return BUILT_IN_HEADING.join(filter(None, (_joined_parts(rules), _joined_parts(built_in))))
