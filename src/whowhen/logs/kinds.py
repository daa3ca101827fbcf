"""A user's word on which speakers are agents, tools, users or the system."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from whowhen.errors import InputError
from whowhen.records import KINDS, Step, is_flagged, name_key


def kinds_of(given: Any, place: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f'{place}: not an object. Write it as {{"NAME": "tool"}}.')
    # A table pads an object with the other rows' keys.
    kinds = {name_key(name): str(kind).strip().lower() for name, kind in given.items() if kind is not None}
    if wrong := [kind for kind in kinds.values() if kind not in KINDS]:
        raise InputError(f"{place}: {wrong[0][:40]!r} is not a kind. Use one of {', '.join(KINDS)}.")
    return kinds


def _as(step: Step, kind: str) -> Step:
    """Give a step this kind. A tool's result keeps its own, whoever made the call."""
    if kind == step.kind or step.note.partition(" ")[0] == "tool":
        return step
    is_tool = kind == "tool"
    return replace(
        step, kind=kind, tool=step.agent if is_tool else None, failed=is_tool and is_flagged(step.content)
    )


def with_kinds(steps: tuple[Step, ...], kinds: Mapping[str, str]) -> tuple[Step, ...]:
    return tuple(_as(step, kinds.get(name_key(step.agent), step.kind)) for step in steps) if kinds else steps
