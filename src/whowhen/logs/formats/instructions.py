"""A run's `instructions`, from the system prompts that a reader found outside its steps."""

from collections.abc import Sequence

from whowhen.logs.system_prompts import joined_instructions
from whowhen.records import BUILT_IN_HEADING

__all__ = ["joined_instructions", "layered_instructions"]


def _joined_parts(parts: Sequence[tuple[str, str]]) -> str:
    """One agent's prompt may come in several parts, which need no headings."""
    if len({agent for agent, _ in parts}) > 1:
        return joined_instructions(parts)
    return "\n\n".join(dict.fromkeys(text.strip() for _, text in parts if text.strip()))


def layered_instructions(rules: Sequence[tuple[str, str]], built_in: Sequence[tuple[str, str]] = ()) -> str:
    """Put the user's own rules before the program's prompt, which is the first to go when room is short."""
    return BUILT_IN_HEADING.join(filter(None, (_joined_parts(rules), _joined_parts(built_in))))
