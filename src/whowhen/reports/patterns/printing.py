"""Patterns as plain text for a terminal, and as records."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from whowhen.reports.markup import markdown, percent
from whowhen.reports.patterns.causes import Example
from whowhen.reports.patterns.changes import Change, Count
from whowhen.reports.patterns.grouping import Pattern
from whowhen.reports.patterns.kinds import most_telling_first
from whowhen.reports.text import excerpt

TOP = 10
_VALUES = 8  # the newest ones; --json has them all
_EVIDENCE = 3
_DECIDERS = {"person": "a person's label", "model_label": "model-labelled", "answer": "the model's answer"}


def pattern_record(pattern: Pattern) -> dict[str, Any]:
    record = asdict(pattern)
    if pattern.by is None:
        del record["by"], record["changed"], record["change"]
    return record


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _rate(own: Count) -> str:
    return f"{own.count} of {own.total} ({percent(own.rate)}%)"


def _newest(cells: Sequence[str]) -> str:
    if len(cells) > _VALUES:
        cells = [f"{len(cells) - _VALUES} earlier", *cells[-_VALUES:]]
    return ", ".join(cells)


def _when(change: Change) -> str:
    verb, first = "rose" if change.direction == "rise" else "fell", excerpt(change.values[0], 40)
    return f"{verb} in {first}" if len(change.values) == 1 else f"{verb} from {first} on"


def _change(change: Change) -> str:
    past = "" if change.current else " The newest runs don't show it."
    rates = f"{_rate(change.observed)} against {_rate(change.baseline)}"
    return f"It {_when(change)}: {rates}, p = {change.p:.2g}.{past}"


def _named(example: Example) -> str:
    if example.step is None:
        return excerpt(example.id, 200)
    notes = [_DECIDERS[example.decided_by]]
    if example.score is not None:
        notes.append(f"score {example.score:.2f}")
    if example.uncertain:
        notes.append("uncertain")
    return f"{excerpt(example.id, 200)}, step {example.step} ({', '.join(notes)})"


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
        cells = [f"{excerpt(value, 40)}: {_rate(own)}" for value, own in pattern.by.items()]
        lines.append(f"  Among all runs: {_newest(cells)}")
    if pattern.change:
        lines.append(f"  {_change(pattern.change)}")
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
            row.append(_when(own.change) if own.change else "-")
        rows.append(row)
    return markdown(["#", "Agent", "Tool", "Fault"], figures, rows)


def _comparison(patterns: Sequence[Pattern], by: str, totals: Mapping[str, Count]) -> str:
    cells = [f"{excerpt(value, 40)} ({_counted(own.total, 'run')})" for value, own in totals.items()]
    values = f"By {excerpt(by, 80)}, the newest last: {_newest(cells)}."
    if len(totals) < 2:
        return values
    if changed := [own for own in patterns if own.changed]:
        return f"{values} {_counted(len(changed), 'pattern')} changed beyond noise."
    return f"{values} No rate differs beyond noise."


def patterns_text(patterns: Sequence[Pattern], runs: int, by: str | None, top: int = TOP) -> str:
    """The `top` largest, and any other that changed. `runs` counts the successful ones too."""
    if not patterns:
        return f"No run failed, of {runs}."
    failed = sum(len(own.runs) for own in patterns)
    opening = f"{failed} of {_counted(runs, 'run')} failed, in {_counted(len(patterns), 'pattern')}."
    if by and (totals := patterns[0].by):
        opening += f"\n{_comparison(patterns, by, totals)}"
    shown = {number: own for number, own in enumerate(patterns, 1) if number <= top or own.changed}
    parts = [opening, _table(shown, bool(by))]
    if rest := failed - sum(len(own.runs) for own in shown.values()):
        hidden = _counted(len(patterns) - len(shown), "smaller pattern")
        parts.append(f"Not shown: {hidden}, with {_counted(rest, 'run')}. Pass --top {len(patterns)}.")
    parts += [_details(number, own) for number, own in shown.items()]
    if any(example.fault_inferred for own in shown.values() for example in own.examples):
        parts.append(
            "Where no label or judge gives the kind of a fault, it is a guess from the step's signals."
        )
    return "\n\n".join(parts)
