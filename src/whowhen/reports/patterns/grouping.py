"""From runs and answers to patterns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from whowhen.records import FAULTS, Attribution, Trajectory, name_key
from whowhen.reports.patterns.causes import DECIDERS, Cause, Example, cause_of
from whowhen.reports.patterns.changes import Change, Count, changes
from whowhen.reports.patterns.summary import Summary, change_text, obstacle, outcomes_of, summary_of, table_of
from whowhen.reports.patterns.values import Values, commonest, natural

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
    summary: Summary = field(repr=False)  # of all the runs, and so the same in each pattern
    # Only with a key to compare by.
    by: Mapping[str, Count] | None = None  # the newest value last
    changed: bool | None = None
    change: Change | None = None
    verdict: str | None = None  # the change, in words

    @property
    def rising(self) -> bool:
        """Whether it rose, and no later runs have shown that this is over."""
        return bool(self.change and self.change.rising)


@dataclass(frozen=True)
class Report:
    """All that the terminal, JSON, the API and the page say about a set of runs."""

    summary: Summary
    patterns: list[Pattern]  # the largest first
    values: Mapping[str, str]  # of the key that is compared, by run id


def description(agent: str | None, tool: str | None, fault: str, guessed: bool) -> str:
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


def _pattern(
    causes: Sequence[Cause],
    failed: int,
    summary: Summary,
    table: dict[str, Count] | None,
    change: Change | None,
) -> Pattern:
    agent, tool, fault = causes[0].agent, causes[0].tool, causes[0].fault
    agent = agent and commonest(cause.agent or "" for cause in causes)
    tool = tool and commonest(cause.tool or "" for cause in causes)
    members = sorted((cause.example for cause in causes), key=lambda example: natural(example.id))
    guessed = 2 * sum(example.fault_inferred for example in members) > len(members)
    examples = members
    if (rise := change or summary.change) and rise.direction in ("rise", "higher"):
        examples = [example for example in members if example.value in rise.values] or members
    return Pattern(
        agent=agent,
        tool=tool,
        fault=fault,
        runs=tuple(example.id for example in members),
        share=len(causes) / failed,
        description=f"{description(agent, tool, fault, guessed)}.",
        examples=tuple(sorted(examples, key=_clearness)[:_EXAMPLES]),
        uncertain=tuple(example.id for example in members if example.uncertain),
        summary=summary,
        by=table,
        changed=None if table is None else change is not None,
        change=change,
        verdict=change_text("It", change) if change else None,
    )


def group_failures(
    logs: Sequence[Trajectory], attributions: Mapping[str, Attribution], values: Values | None = None
) -> Report:
    """Put each failed run in one pattern, and compare the rates between the `values`.

    `attributions` are by run id, and may lack any run. Nothing is masked here.
    """
    outcomes = outcomes_of(logs)
    groups = defaultdict[tuple[str, str, str], list[Cause]](list)
    for log in outcomes.failed:
        cause = cause_of(log, attributions.get(log.id))
        if values:
            cause = replace(cause, example=replace(cause.example, value=values.of.get(log.id)))
        groups[name_key(cause.agent or ""), name_key(cause.tool or ""), cause.fault].append(cause)
    tables, found = {}, {}
    if values:
        for key, causes in groups.items():
            tables[key] = table_of((cause.example.id for cause in causes), outcomes, values)
        if not obstacle(outcomes, values):
            found = dict(zip(tables, changes(list(tables.values()), values.order), strict=True))
    summary = summary_of(logs, outcomes, values, [change for change in found.values() if change])
    patterns = [
        _pattern(causes, len(outcomes.failed), summary, tables.get(key), found.get(key))
        for key, causes in groups.items()
    ]
    patterns.sort(key=lambda own: (-len(own.runs), own.description, own.runs))
    return Report(summary, patterns, values.of if values else {})
