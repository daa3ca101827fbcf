"""A pattern's title and fix, where no judge writes them."""

from collections.abc import Sequence

from whowhen.records import FAULTS, name_key
from whowhen.reports.patterns.reasons import first_sentence, typicality

_LONGEST = 300  # characters of a title


def _most_typical(candidates: Sequence[str], texts: Sequence[str]) -> str:
    return max(zip(typicality(candidates, texts), candidates, strict=True))[1]


def typical_title(reasons: Sequence[str]) -> str:
    """Return the opening sentence that best stands for all the reasons."""
    title = _most_typical([first_sentence(reason) for reason in reasons], reasons)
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
