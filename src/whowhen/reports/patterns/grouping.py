"""From runs and answers to patterns: by their reasons, or else by agent, tool and kind of fault."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from whowhen.records import Attribution, Trajectory, name_key
from whowhen.reports.patterns.causes import DECIDERS, Cause, Example, cause_of
from whowhen.reports.patterns.changes import Change, Count, changes, total_change
from whowhen.reports.patterns.reasons import alike, typicality
from whowhen.reports.patterns.summary import (
    Outcomes,
    Summary,
    change_text,
    counted,
    obstacle,
    outcomes_of,
    summary_of,
    tables_of,
    with_verdicts,
)
from whowhen.reports.patterns.titles import guessed_title, typical_fix, typical_title
from whowhen.reports.patterns.values import Values, commonest, natural

_EXAMPLES = 3
_UNEVEN = (
    "Some values' failures have reasons and others' don't, so only the total is compared. "
    "Pass --judge without --ask-below, or give every label a reason."
)

Guess = tuple[str, str, str]  # an agent, a tool and a kind of fault


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Failed runs with one cause. Those for which nothing names an agent form a pattern without one."""

    agent: str | None  # the commonest among its runs, as the next two are
    tool: str | None
    fault: str  # one of FAULTS
    runs: tuple[str, ...]  # their ids
    share: float  # of the failed runs
    description: str
    fix: str | None
    guess: bool  # its runs have no reasons, and share only an agent, a tool and a kind of fault
    in_successes: Count | None  # the successful runs for which the model makes the same guess
    excess: float  # its runs beyond those that this rate would give, which ranks the patterns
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
    patterns: list[Pattern]  # the largest excess first
    values: Mapping[str, str]  # of the key that is compared, by run id


def _guess(cause: Cause) -> Guess:
    return name_key(cause.agent or ""), name_key(cause.tool or ""), cause.fault


def _groups(causes: Sequence[Cause]) -> list[list[Cause]]:
    explained = [cause for cause in causes if cause.diagnosis]
    guesses = defaultdict[Guess, list[Cause]](list)
    for cause in causes:
        if not cause.diagnosis:
            guesses[_guess(cause)].append(cause)
    by_reason = alike([cause.diagnosis for cause in explained])
    return [*([explained[place] for place in group] for group in by_reason), *guesses.values()]


def _examples(causes: Sequence[Cause], rise: Change | None) -> tuple[Example, ...]:
    """Return the clearest runs, from where the rate rose if it did."""
    diagnoses = [cause.diagnosis for cause in causes]
    scored = list(zip((cause.example for cause in causes), typicality(diagnoses, diagnoses), strict=True))
    if rise and rise.direction in ("rise", "higher"):
        scored = [(example, score) for example, score in scored if example.value in rise.values] or scored

    def clearness(pair: tuple[Example, float]) -> tuple[object, ...]:
        example, typical = pair
        trust = DECIDERS.index(example.decided_by)
        return example.step is None, example.uncertain, trust, -typical, -(example.score or 0)

    return tuple(example for example, _ in sorted(scored, key=clearness)[:_EXAMPLES])


def _pattern(causes: Sequence[Cause], failed: int, summary: Summary, change: Change | None) -> Pattern:
    causes = sorted(causes, key=lambda cause: natural(cause.example.id))
    agent = commonest(cause.agent or "" for cause in causes) or None
    tool = commonest(cause.tool or "" for cause in causes) or None
    fault = commonest(cause.fault for cause in causes)
    guess = not causes[0].diagnosis
    if guess:
        inferred = 2 * sum(cause.example.fault_inferred for cause in causes) > len(causes)
        description = guessed_title(agent, tool, fault, inferred)
    else:
        description = typical_title([cause.example.reason or "" for cause in causes])
    return Pattern(
        agent=agent,
        tool=tool,
        fault=fault,
        runs=tuple(cause.example.id for cause in causes),
        share=len(causes) / failed,
        description=description,
        fix=typical_fix([cause.example.fix for cause in causes if cause.example.fix]),
        guess=guess,
        in_successes=None,
        excess=len(causes),
        examples=_examples(causes, change or summary.change),
        uncertain=tuple(cause.example.id for cause in causes if cause.example.uncertain),
        summary=summary,
        change=change,
        verdict=change_text("It", change) if change else None,
    )


def _is_models_guess(cause: Cause) -> bool:
    return not cause.diagnosis and cause.example.decided_by == "answer" and cause.example.step is not None


def _reasons_are_uneven(causes: Sequence[Cause], outcomes: Outcomes, values: Values) -> bool:
    """Whether some values' failures have reasons more often. That alone would move runs between patterns."""
    explained = [cause.example.id for cause in causes if cause.diagnosis]
    (table,) = tables_of([explained], replace(outcomes, counted=outcomes.failed), values)
    return total_change(table, "none") is not None


def group_failures(
    logs: Sequence[Trajectory], attributions: Mapping[str, Attribution], values: Values | None = None
) -> Report:
    """Put each failed run in one pattern, and compare the rates between the `values`.

    `attributions` are by run id, and may lack any run. Those for successful runs check the guesses. Nothing
    is masked here.
    """
    successes = [log for log in logs if log.succeeded and log.id in attributions]
    in_successes = Counter(
        _guess(cause_of(replace(log, label=None), attributions[log.id])) for log in successes
    )
    logs, judged = with_verdicts(logs, attributions)
    outcomes = outcomes_of(logs)
    causes = [cause_of(log, attributions.get(log.id)) for log in outcomes.failed]
    guessed = sum(map(_is_models_guess, causes))
    groups = _groups(causes)  # before any value is looked at, or the test below would be void

    notes = [f"For {counted(judged, 'run')} without an outcome, a judge decided it."] if judged else []
    tables, found = [], list[Change | None]([None] * len(groups))
    if values:
        groups = [[cause.with_value(values.of.get(cause.example.id)) for cause in own] for own in groups]
        tables = tables_of([[cause.example.id for cause in own] for own in groups], outcomes, values)
    comparable = values and not obstacle(outcomes, values)
    uneven = values and comparable and _reasons_are_uneven(causes, outcomes, values)
    if uneven:
        notes.append(_UNEVEN)
    elif values and comparable:
        found = list(changes(tables, values.order))
    changed = None if uneven else [change for change in found if change]
    summary = summary_of(logs, outcomes, values, changed, notes)

    patterns = []
    for place, group in enumerate(groups):
        pattern = _pattern(group, len(causes), summary, found[place])
        if values:
            pattern = replace(pattern, by=tables[place], changed=found[place] is not None)
        if successes and any(map(_is_models_guess, group)):
            same = Count(in_successes[_guess(group[0])], len(successes))
            pattern = replace(pattern, in_successes=same, excess=len(group) - same.rate * guessed)
        patterns.append(pattern)
    patterns.sort(key=lambda own: (-own.excess, own.description, own.runs))
    return Report(summary, patterns, values.of if values else {})
