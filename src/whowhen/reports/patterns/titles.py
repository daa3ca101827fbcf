"""A pattern's title and fix, where no judge writes them."""

import re
from collections.abc import Sequence

from whowhen.records import FAULTS, name_key
from whowhen.reports.patterns.reasons import first_sentence, typicality

_LONGEST = 300  # characters of a title
_SHORTEST = 40  # of a sentence's start that can stand alone
_ADDITION = re.compile(r", (?:and|so|which|then|but|while) |; ")


def _openings(reason: str) -> list[str]:
    """Return a reason's first sentence, also without each clause that it adds."""
    sentence = first_sentence(reason)[: _LONGEST * 2]
    ends = [found.start() for found in _ADDITION.finditer(sentence, _SHORTEST)]
    return [sentence, *(f"{sentence[:end]}." for end in ends)]


def _most_typical(candidates: Sequence[str], texts: Sequence[str]) -> str:
    return max(zip(typicality(candidates, texts), candidates, strict=True))[1]


def typical_title(reasons: Sequence[str]) -> str:
    """Return the opening sentence that best stands for all the reasons."""
    title = _most_typical([own for reason in reasons for own in _openings(reason)], reasons)
    return title if len(title) <= _LONGEST else f"{title[: _LONGEST - 3]}..."


def typical_fix(fixes: Sequence[str]) -> str | None:
    return _most_typical(fixes, fixes) if fixes else None


def guessed_title(agent: str | None, tool: str | None, fault: str, inferred: bool) -> str:
    """Describe runs that have no reasons. With `inferred`, the kind of fault came from the signals."""
    if agent is None:
        return "No label or answer names a cause."
    if fault == "tool_failure":
        caller = f" for {agent}" if name_key(agent) not in ("tool", name_key(tool or "")) else ""
        return f"{tool or 'A tool or the environment'} failed{caller}."
    if fault == "user_error":
        return f"{FAULTS[fault].capitalize()}."
    if fault == "bad_tool_call" and tool:
        return f"{agent} called {tool} wrongly, or should not have called it."
    if fault == "other":
        deed = "went wrong in a way of no known kind"
    else:
        deed = f"apparently {FAULTS[fault]}" if inferred else FAULTS[fault]
    if tool and name_key(tool) != name_key(agent):
        return f"{agent} {deed}, with {tool}."
    return f"{agent} {deed}."
