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
    evidence = most_telling_first(clearest.evidence)[:_EVIDENCE]
    lines += [f"    {own.weight:+.2f}  {excerpt(own.text, 300)}" for own in evidence]
    if clearest.reason:
        by_model = clearest.step is not None and clearest.decided_by != "person"
        heading = "Reason (written by a model)" if by_model else "Reason"
        lines.append(f"    {heading}: {excerpt(clearest.reason, 600)}")
    return lines + [f"  Also: {_named(example)}" for example in others]


def _details(number: int, pattern: Pattern) -> str:
    lines = [f"{number}. {excerpt(pattern.description, 400)}"]
    if pattern.by:
        rated = pattern.summary.rated
        lines.append(f"  {'Among all runs' if rated else 'Its runs'}: {_counts(pattern.by, rated)}")
    if pattern.verdict:
        lines.append(f"  {pattern.verdict}")
    return "\n".join(lines + _examples(*pattern.examples))


def _table(shown: Mapping[int, Pattern], compared: bool) -> str:
    figures = ["Runs", "Share", "Uncertain"]
    if compared:
        figures.append("Change")
    rows = []
    for number, own in shown.items():
        row = [str(number), excerpt(own.agent or "(no answer)", 40), excerpt(own.tool or "-", 40), own.fault]
        row += [str(len(own.runs)), f"{percent(own.share)}%", str(len(own.uncertain))]
        if compared:
            row.append(when(own.change) if own.change else "-")
        rows.append(row)
    return markdown(["#", "Agent", "Tool", "Fault"], figures, rows)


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
    """Describe the `top` largest patterns, and any other that changed."""
    patterns = report.patterns
    opening = _opening(report.summary, len(patterns))
    if not patterns:
        return opening
    failed = sum(len(own.runs) for own in patterns)
    shown = {number: own for number, own in enumerate(patterns, 1) if number <= top or own.changed}
    parts = [opening, _table(shown, report.summary.rated)]
    if rest := failed - sum(len(own.runs) for own in shown.values()):
        hidden = counted(len(patterns) - len(shown), "smaller pattern")
        parts.append(f"Not shown: {hidden}, with {counted(rest, 'run')}. Pass --top {len(patterns)}.")
    parts += [_details(number, own) for number, own in shown.items()]
    if any(example.fault_inferred for own in shown.values() for example in own.examples):
        parts.append(
            "Where no label or judge gives the kind of a fault, it is a guess from the step's signals."
        )
    return "\n\n".join(parts)
