"""What holds for a whole set of runs, and the sentences that the terminal, JSON and the page all show."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from whowhen.errors import listed
from whowhen.records import Attribution, Trajectory, has_failed
from whowhen.reports.markup import percent
from whowhen.reports.patterns.changes import Change, Count, total_change
from whowhen.reports.patterns.values import Values
from whowhen.reports.text import excerpt

_VERBS = {"rise": "rose", "fall": "fell", "higher": "is higher", "lower": "is lower"}


@dataclass(frozen=True)
class Outcomes:
    """Which runs are grouped, and which count in a rate."""

    failed: list[Trajectory]  # all the runs, if none states its outcome
    counted: list[Trajectory]  # the failed ones too
    unknown: list[Trajectory]  # neither stated nor labelled
    stated: bool  # by any run


@dataclass(frozen=True, kw_only=True)
class Summary:
    """All the failures together. `key` and the fields after it are set only with a key to compare by."""

    runs: int
    failed: int | None  # None if no run states its outcome
    headline: str
    caveats: tuple[str, ...]
    key: str | None = None
    by: Mapping[str, Count] | None = None  # each value's failed runs, the newest last
    rated: bool = False  # whether the counts are rates, which needs runs that did not fail
    ordered: bool = False  # whether the last value is known to be the newest
    change: Change | None = None  # of the total failure rate
    verdict: str | None = None
    rising: bool = False  # the total failure rate or any pattern's


def with_verdicts(
    logs: Sequence[Trajectory], answers: Mapping[str, Attribution]
) -> tuple[list[Trajectory], int]:
    """Give each run of unknown outcome the one that a judge or a teacher found, and count those runs."""
    decided, judged = [], 0
    for log in logs:
        answer = answers.get(log.id)
        failed = answer.failed if answer else None
        if has_failed(log) is None and (failed is not None or log.found_sound):
            log, judged = replace(log, succeeded=not failed), judged + 1
        decided.append(log)
    return decided, judged


def outcomes_of(logs: Sequence[Trajectory]) -> Outcomes:
    """A label makes its own run a failure. It says nothing on the others, as only failures get one."""
    stated = any(log.succeeded or (log.succeeded is False and not (log.label or log.blamed)) for log in logs)
    failed, unknown = [], []
    for log in logs:
        by_person = log.blamed or (log.label and not log.label.by)
        is_unknown = log.succeeded is None and not by_person
        if is_unknown:
            unknown.append(log)
        if not log.succeeded and not (is_unknown and stated):
            failed.append(log)
    # Where logs record successes, a run without an outcome would only dilute the rates. Where they record
    # nothing but failures, as traces do, such runs are what the failures are a share of.
    if any(log.succeeded for log in logs):
        return Outcomes(failed, failed + [log for log in logs if log.succeeded], unknown, stated)
    return Outcomes(failed, list(logs), unknown, stated)


def tables_of(groups: Iterable[Iterable[str]], outcomes: Outcomes, values: Values) -> list[dict[str, Count]]:
    """Count each group's runs under each value, among all of that value's runs that count."""
    totals = Counter(values.of.get(log.id) for log in outcomes.counted)
    counts = (Counter(map(values.of.get, runs)) for runs in groups)
    return [
        {value: Count(own[value], totals[value]) for value in values.totals if totals[value]}
        for own in counts
    ]


def _failures(outcomes: Outcomes, values: Values) -> dict[str, Count]:
    return tables_of([(log.id for log in outcomes.failed)], outcomes, values)[0]


def has_rates(outcomes: Outcomes, values: Values) -> bool:
    table = _failures(outcomes, values)
    return any(own.count < own.total for own in table.values())


def obstacle(outcomes: Outcomes, values: Values) -> str | None:
    """Say why no rates can be compared, or return None if they can."""
    key, counted_values = excerpt(values.key, 80), _failures(outcomes, values)
    if len(values.totals) == 1:
        return f"There is only one {key}. Pass earlier runs too."
    if outcomes.unknown and not outcomes.stated:
        return "A rate needs runs that say whether they succeeded. See --outcome."
    if values.order != "none" and list(values.totals)[-1] not in counted_values:
        return f"No run of the newest {key} says whether it succeeded. See --outcome."
    if len(counted_values) < 2:
        return f"Fewer than two values of {key} have runs that say whether they succeeded. See --outcome."
    if not has_rates(outcomes, values):
        return f"No run with a {key} succeeded, so these are counts and not rates. Pass successful runs too."
    return None


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def count_text(own: Count, rated: bool = True) -> str:
    return f"{own.count} of {own.total} ({percent(own.rate)}%)" if rated else counted(own.count, "run")


def when(change: Change) -> str:
    verb, first = _VERBS[change.direction], excerpt(change.values[0], 40)
    if len(change.values) == 1:
        return f"{verb} in {first}"
    return (
        f"{verb} from {first} on"
        if change.current
        else f"{verb} in {first} to {excerpt(change.values[-1], 40)}"
    )


def change_text(subject: str, change: Change) -> str:
    rates = f"{count_text(change.observed)} against {count_text(change.baseline)}"
    text = f"{subject} {when(change)}: {rates}, p = {change.p:.2g}."
    if change.too_few:
        return f"{text} The newest runs look better, but are too few to tell whether it has ended."
    if change.direction == "rise" and not change.current:
        return f"{text} The newest runs no longer show it."
    return text


def _verdict(total: Change | None, found: Sequence[Change] | None) -> str:
    subject = "The total failure rate"
    first = change_text(subject, total) if total else f"{subject} does not differ beyond noise."
    if found is None:
        return first
    if not total and not found:
        return "No rate differs beyond noise."
    return f"{first} {counted(len(found), 'pattern') if found else 'No single pattern'} changed beyond noise."


def _ids(logs: Sequence[Trajectory]) -> str:
    return listed([excerpt(log.id, 80) for log in logs])


def _caveats(logs: Sequence[Trajectory], outcomes: Outcomes, values: Values | None) -> tuple[str, ...]:
    caveats = []
    if outcomes.unknown:
        which = f"{len(outcomes.unknown)} of {counted(len(logs), 'run')} don't say whether they succeeded"
        if not outcomes.stated:
            caveats.append(f"{which}, so the patterns hold only if they failed. See --outcome.")
        elif values and len(outcomes.counted) < len(logs):
            caveats.append(f"{which}, and are in no pattern or rate ({_ids(outcomes.unknown)}).")
        else:
            caveats.append(f"{which}, and are not counted as failed ({_ids(outcomes.unknown)}).")
    if values is None:
        return tuple(caveats)
    key = excerpt(values.key, 80)
    if without := [log for log in logs if log.id not in values.of]:
        which = f"{len(without)} of {len(logs)} runs have no {key}"
        caveats.append(f"{which}, and are left out of the comparison ({_ids(without)}).")
    if values.order == "none" and not obstacle(outcomes, values):
        caveats.append(
            f"The newest {key} is not certain, so no change is called a rise. Pass --newest VALUE."
        )
    return tuple(caveats)


def summary_of(
    logs: Sequence[Trajectory],
    outcomes: Outcomes,
    values: Values | None,
    found: Sequence[Change] | None,
    notes: Sequence[str],
) -> Summary:
    """`found` holds the patterns' changes, or is None if they were not tested. `notes` open the caveats."""
    failed: int | None = len(outcomes.failed)
    headline = f"{failed} of {counted(len(logs), 'run')} failed"
    if outcomes.unknown and not outcomes.stated:
        failed, headline = None, f"{counted(len(logs), 'run')} that may have failed"
    elif not failed:
        headline = f"No run {'is known to have ' if outcomes.unknown else ''}failed, of {len(logs)}"
    caveats = (*notes, *_caveats(logs, outcomes, values))
    if values is None:
        return Summary(runs=len(logs), failed=failed, headline=headline, caveats=caveats)
    table = _failures(outcomes, values)
    why_not = obstacle(outcomes, values)
    change = None if why_not else total_change(table, values.order)
    return Summary(
        runs=len(logs),
        failed=failed,
        headline=headline,
        caveats=caveats,
        key=values.key,
        by=table,
        rated=has_rates(outcomes, values),
        ordered=values.order != "none" and list(values.totals)[-1] in table,
        change=change,
        verdict=f"Nothing was compared. {why_not}" if why_not else _verdict(change, found),
        rising=any(own.rising for own in [change, *(found or ())] if own),
    )


def rates_heading(summary: Summary) -> str:
    """Return the words above each value's failures."""
    what = "Runs" if summary.failed is None else "Failed runs"
    return f"{what} by {excerpt(summary.key or '', 80)}"
