"""Patterns as plain text for a terminal, and as records."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from whowhen.reports.markup import markdown, percent
from whowhen.reports.patterns.causes import Example
from whowhen.reports.patterns.changes import Count
from whowhen.reports.patterns.grouping import Pattern, Report
from whowhen.reports.patterns.kinds import most_telling_first
from whowhen.reports.patterns.summary import Summary, count_text, counted, rates_heading, when
from whowhen.reports.text import excerpt

TOP = 10
_VALUES = 8  # the newest ones; --json has them all
_EVIDENCE = 3
_TITLE = 72  # characters, in the table
GUESSES = (
    "A guess is a group of runs that have no reasons, and share only an agent, a tool and a kind of fault. "
    "With --judge, runs are grouped by what went wrong, and each pattern has a fix."
)
_DECIDERS = {"person": "a person's label", "model_label": "model-labelled", "answer": "the model's answer"}


def pattern_record(pattern: Pattern) -> dict[str, Any]:
    record = asdict(pattern)
    if pattern.by is None:
        del record["by"], record["changed"], record["change"], record["verdict"]
    return record


def _counts(table: Mapping[str, Count], rated: bool) -> str:
    cells = [f"{excerpt(value, 40)}: {count_text(own, rated)}" for value, own in table.items()]
    if len(cells) > _VALUES:
        cells = [f"{len(cells) - _VALUES} earlier", *cells[-_VALUES:]]
    return ", ".join(cells)


def _named(example: Example) -> str:
    name = excerpt(example.id, 200)
    if example.value is not None:
        name += f" in {excerpt(example.value, 40)}"
    if example.step is None:
        return name
    notes = [_DECIDERS[example.decided_by]]
    if example.score is not None:
        notes.append(f"score {example.score:.2f}")
    if example.uncertain:
        notes.append("uncertain")
    return f"{name}, step {example.step} ({', '.join(notes)})"


def _examples(clearest: Example, *others: Example) -> list[str]:
    lines = [f"  Example: {_named(clearest)}"]
    if clearest.text:
        lines.append(f"      {excerpt(clearest.text, 400)}")
    if clearest.error:
        lines.append(f"    It got back: {excerpt(clearest.error, 400)}")
    evidence = [] if clearest.reason else most_telling_first(clearest.evidence)[:_EVIDENCE]
    lines += [f"    {own.weight:+.2f}  {excerpt(own.text, 300)}" for own in evidence]
    if clearest.reason:
        heading = "Reason (written by a model)" if clearest.reason_by_model else "Reason"
        about = "" if clearest.reason_step is None else f", about step {clearest.reason_step}"
        lines.append(f"    {heading}{about}: {excerpt(clearest.reason, 600)}")
    return lines + [f"  Also: {_named(example)}" for example in others]


def success_note(pattern: Pattern) -> str:
    if not pattern.in_successes:
        return ""
    note = f"The model makes the same guess for {count_text(pattern.in_successes)} successful runs"
    return f"{note}." if pattern.excess > 0 else f"{note}, so it is no commoner in failures."


def _details(number: int, pattern: Pattern) -> str:
    lines = [f"{number}. {excerpt(pattern.description, 400)}"]
    if pattern.fix:
        lines.append(f"  Fix: {excerpt(pattern.fix, 600)}")
    if pattern.in_successes:
        lines.append(f"  {success_note(pattern)}")
    if pattern.by:
        rated = pattern.summary.rated
        lines.append(f"  {'Among all runs' if rated else 'Its runs'}: {_counts(pattern.by, rated)}")
    if pattern.verdict:
        lines.append(f"  {pattern.verdict}")
    return "\n".join(lines + _examples(*pattern.examples))


def _table(shown: Mapping[int, Pattern], compared: bool) -> str:
    checked = any(own.in_successes for own in shown.values())
    figures = ["Runs", "Share"]
    if checked:
        figures.append("In successes")
    figures.append("Uncertain")
    if compared:
        figures.append("Change")
    rows = []
    for number, own in shown.items():
        title = excerpt(own.description.removesuffix("."), _TITLE)
        row = [str(number), f"Guess: {title}" if own.guess else title]
        row += [str(len(own.runs)), f"{percent(own.share)}%"]
        if checked:
            row.append(f"{percent(own.in_successes.rate)}%" if own.in_successes else "-")
        row.append(str(len(own.uncertain)))
        if compared:
            row.append(when(own.change) if own.change else "-")
        rows.append(row)
    return markdown(["#", "Problem"], figures, rows)


def _opening(summary: Summary, patterns: int) -> str:
    lines = [
        f"{summary.headline}, in {counted(patterns, 'pattern')}." if patterns else f"{summary.headline}."
    ]
    if summary.by:
        order = ", the newest last" if summary.ordered and len(summary.by) > 1 else ""
        lines.append(f"{rates_heading(summary)}{order}: {_counts(summary.by, summary.rated)}.")
    if summary.verdict:
        lines.append(summary.verdict)
    return "\n".join([*lines, *summary.caveats])


def patterns_text(report: Report, top: int = TOP) -> str:
    """Describe the first `top` patterns, and any other that changed."""
    patterns = report.patterns
    opening = _opening(report.summary, len(patterns))
    if not patterns:
        return opening
    failed = sum(len(own.runs) for own in patterns)
    shown = {number: own for number, own in enumerate(patterns, 1) if number <= top or own.changed}
    parts = [opening, _table(shown, report.summary.rated)]
    if rest := failed - sum(len(own.runs) for own in shown.values()):
        hidden = counted(len(patterns) - len(shown), "other pattern")
        parts.append(f"Not shown: {hidden}, with {counted(rest, 'run')}. Pass --top {len(patterns)}.")
    parts += [_details(number, own) for number, own in shown.items()]
    if any(own.guess for own in shown.values()):
        parts.append(GUESSES)
    return "\n\n".join(parts)
