"""From runs and answers to patterns."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from whowhen.records import FAULTS, Attribution, Trajectory, name_key
from whowhen.reports.patterns.causes import DECIDERS, Cause, Example, cause_of
from whowhen.reports.patterns.changes import Change, Count, changes
from whowhen.reports.patterns.values import Values, commonest, natural, values_of

_EXAMPLES = 3


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Failed runs with one cause. Those for which nothing names an agent form a pattern without one."""

    agent: str | None
    tool: str | None
    fault: str  # one of FAULTS
    runs: tuple[str, ...]  # their ids
    share: float  # of the failed runs
    description: str
    examples: tuple[Example, ...]  # the clearest first
    uncertain: tuple[str, ...]  # of `runs`
    # Only with a key to compare by.
    by: Mapping[str, Count] | None = None  # the newest value last
    changed: bool | None = None
    change: Change | None = None

    @property
    def rising(self) -> bool:
        """Whether it rose, and the newest value still shows that."""
        return bool(self.change and self.change.direction == "rise" and self.change.current)


def _description(agent: str | None, tool: str | None, fault: str, guessed: bool) -> str:
    if agent is None:
        return "No label or answer names a cause"
    if fault == "tool_failure":
        caller = f" for {agent}" if name_key(agent) not in ("tool", name_key(tool or "")) else ""
        return f"{tool or 'A tool or the environment'} failed{caller}"
    if fault == "user_error":
        return FAULTS[fault].capitalize()
    if fault == "bad_tool_call" and tool:
        return f"{agent} called {tool} wrongly, or should not have called it"
    if fault == "other":
        deed = "went wrong in a way of no known kind"
    else:
        deed = f"apparently {FAULTS[fault]}" if guessed else FAULTS[fault]
    if tool and name_key(tool) != name_key(agent):
        return f"{agent} {deed}, with {tool}"
    return f"{agent} {deed}"


def _clearness(example: Example) -> tuple[object, ...]:
    trust = DECIDERS.index(example.decided_by)
    return example.step is None, example.uncertain, trust, -(example.score or 0), natural(example.id)


def _pattern(causes: Sequence[Cause], failed: int) -> Pattern:
    agent, tool, fault = causes[0].agent, causes[0].tool, causes[0].fault
    agent = agent and commonest(cause.agent or "" for cause in causes)
    tool = tool and commonest(cause.tool or "" for cause in causes)
    examples = sorted((cause.example for cause in causes), key=lambda example: natural(example.id))
    guessed = 2 * sum(example.fault_inferred for example in examples) > len(examples)
    return Pattern(
        agent=agent,
        tool=tool,
        fault=fault,
        runs=tuple(example.id for example in examples),
        share=len(causes) / failed,
        description=f"{_description(agent, tool, fault, guessed)}.",
        examples=tuple(sorted(examples, key=_clearness)[:_EXAMPLES]),
        uncertain=tuple(example.id for example in examples if example.uncertain),
    )


def _grouped(causes: Sequence[Cause]) -> list[Pattern]:
    groups = defaultdict[tuple[str, str, str], list[Cause]](list)
    for cause in causes:
        groups[name_key(cause.agent or ""), name_key(cause.tool or ""), cause.fault].append(cause)
    patterns = [_pattern(group, len(causes)) for group in groups.values()]
    return sorted(patterns, key=lambda own: (-len(own.runs), own.description, own.runs))


def _compared(patterns: Sequence[Pattern], values: Values) -> list[Pattern]:
    counted = (Counter(map(values.of.get, pattern.runs)) for pattern in patterns)
    tables = [{value: Count(own[value], total) for value, total in values.totals.items()} for own in counted]
    return [
        replace(pattern, by=table, changed=change is not None, change=change)
        for pattern, table, change in zip(patterns, tables, changes(tables), strict=True)
    ]


def group_failures(
    logs: Sequence[Trajectory],
    attributions: Mapping[str, Attribution],
    by: str | None = None,
    newest: str | None = None,
) -> list[Pattern]:
    """Each run that is not marked successful lies in one pattern. The largest comes first.

    `attributions` are by run id, and may lack any run. Nothing is masked here.
    """
    values = None if by is None else values_of(logs, by, newest)
    causes = [cause_of(log, attributions.get(log.id)) for log in logs if not log.succeeded]
    patterns = _grouped(causes)
    return _compared(patterns, values) if values else patterns
