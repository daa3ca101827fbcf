"""A step's surroundings: named facts about the steps around it, from which an expert learns a system.

The mistake is often not the call that does the harm, but the proposal two steps before it. So each fact is
crossed with the step's role: "a message, two steps before a change by cancel_order" is one feature.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache

from whowhen.models.signals.facts import Facts, Turn
from whowhen.records import digest

_NEIGHBOURS = (-2, -1, 1, 2, 3)
_DISTANCES = (0, 1, 2, 3, 4, 6, 10, 20)  # where each bucket ends
_MOST_COUNTED = 3
_TEST_FILE = re.compile(r"(^|/)(tests?|spec)s?/|(^|/)test_|[._](test|spec)s?\.")
_PATCHED_FILE = re.compile(r"^\+\+\+ (?:b/)?(\S+)", re.MULTILINE)
_ADDED_LINE = re.compile(r"^\+(?!\+\+)\s*(\S.{11,})", re.MULTILINE)


def _role(turn: Turn) -> str:
    if turn.kind == "tool":
        return "error" if turn.is_error else "result"
    if turn.kind != "agent":
        return turn.kind
    if turn.changes:
        return "change"
    return "read" if turn.acts else "message"


def _distance(steps: int) -> int:
    return bisect_left(_DISTANCES, steps)


def _tool(turn: Turn) -> str:
    tools = turn.writing_tools or turn.tools
    return tools[0] if tools else ""


def _nearest(turns: list[Turn], wanted: list[bool]) -> list[tuple[Turn | None, Turn | None]]:
    """Return for each step the nearest wanted step before it, and the nearest after it."""
    before, after = list[Turn | None]([None]), list[Turn | None]([None])
    for turn, is_wanted in zip(turns[:-1], wanted, strict=False):
        before.append(turn if is_wanted else before[-1])
    for turn, is_wanted in zip(reversed(turns[1:]), reversed(wanted), strict=False):
        after.append(turn if is_wanted else after[-1])
    return list(zip(before, reversed(after), strict=True))


def _edit_facts(log: Facts) -> dict[int, list[str]]:
    """Return, by step number, what became of each edit of a file."""
    edits = [turn for turn in log.turns if turn.edited_files]
    if not edits:
        return {}
    # The last diff that the log shows is the nearest that it has to the final patch.
    patch = next((turn.step.content for turn in reversed(log.turns) if "\n+++ " in turn.step.content), "")
    files, added = _PATCHED_FILE.findall(patch), _ADDED_LINE.findall(patch)[:200]
    first = {turn.edited_files[0]: turn for turn in reversed(edits)}
    last = {turn.edited_files[0]: turn for turn in edits}
    facts = {}
    for turn in edits:
        file = turn.edited_files[0]
        found = {
            "edits a test": bool(_TEST_FILE.search(file)),
            "first edit of its file": first[file] is turn,
            "last edit of its file": last[file] is turn,
            "its file is in the patch": any(file.endswith(name) or name.endswith(file) for name in files),
            "its text is in the patch": any(line.rstrip() in turn.step.content for line in added),
        }
        facts[turn.number] = [f"{name} {answer}" for name, answer in found.items()]
    return facts


def _named(log: Facts, first: int) -> Iterator[list[str]]:
    turns, roles = log.turns, [_role(turn) for turn in log.turns]
    changing = [role == "change" for role in roles]
    changes, calls = (
        _nearest(turns, changing),
        _nearest(turns, [role in ("change", "read") for role in roles]),
    )
    edits, total, done = _edit_facts(log), sum(changing), sum(changing[:first])
    for place, turn in enumerate(turns[first:], first):
        facts = ["", f"calls {_tool(turn)}", f"end {_distance(len(turns) - 1 - place)}"]
        for offset in _NEIGHBOURS:
            facts.append(f"{offset} is {roles[place + offset] if 0 <= place + offset < len(turns) else None}")
        earlier = min(done, _MOST_COUNTED)
        done += changing[place]
        facts += [f"changes before {earlier}", f"changes after {min(total - done, _MOST_COUNTED)}"]
        last_change, next_change = changes[place]
        if last_change:
            facts.append(f"last change {_distance(turn.number - last_change.number)}")
        if next_change:
            distance = _distance(next_change.number - turn.number)
            facts += [
                f"next change {distance}",
                f"next change {distance} after {earlier}",
                f"next change {distance} by {_tool(next_change)}",
            ]
        last_call, next_call = calls[place]
        if last_call:
            facts.append(f"last call {_distance(turn.number - last_call.number)} by {_tool(last_call)}")
        if next_call:
            facts.append(f"next call {_distance(next_call.number - turn.number)} by {_tool(next_call)}")
        yield [f"{roles[place]}: {fact}" for fact in (*facts, *edits.get(turn.number, ()))]


@lru_cache(maxsize=2**16)
def _hashed(name: str) -> str:
    return digest(name)[:10]


def surroundings(log: Facts, first: int = 0) -> list[list[str]]:
    """Return the features of each step from place `first` on, as hashes, so that no tool's name is stored."""
    return [[_hashed(name) for name in names] for names in _named(log, first)]
