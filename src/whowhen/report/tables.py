"""Result tables: Markdown, padded so that it also reads well in a terminal."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from whowhen.report.text import printable

Row = dict[str, Any]

LEGEND = "Percent, with 95% intervals resampled by task. Tokens are the mean for a log."


def escaped(text: str) -> str:
    """Names come from logs, and must not become markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(" ".join(text.split())))


def markdown(names: Sequence[str], figures: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    table = Table(box=box.MARKDOWN)
    for index, name in enumerate([*names, *figures]):
        table.add_column(Text(escaped(name)), justify="left" if index < len(names) else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(escaped(cell)) for cell in row))
    console = Console(file=io.StringIO(), width=10_000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines()).strip()


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def interval_text(mean: float, interval: Sequence[float]) -> str:
    low, high = interval
    return f"{percent(mean)} ({100 * low:.0f}-{100 * high:.0f})"


def _accuracy(row: Row, name: str) -> str:
    return interval_text(row[f"{name}_accuracy"], row[f"{name}_interval"])


def gain_text(gain: Row) -> str:
    low, high = gain["interval"]
    return f"{100 * gain['gain']:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def accuracy_table(rows: Sequence[Row], with_count: bool = False) -> str:
    """With a list under it of why answers are missing."""
    shortened = any(row.get("shortened") is not None for row in rows)
    figures = (
        ["Logs"] * with_count + ["Agent", "Step", "Top-3", "No answer", "Tokens"] + ["Shortened"] * shortened
    )
    cells, causes = [], []
    for row in rows:
        names = [row["strategy"] or "-", row.get("system", "predictions")]
        if names[1] in ("commonest_step", "structure_ranker", "frozen_backbone"):
            names[1] = names[1].replace("_", " ")
        cells.append(
            [
                *names,
                *[str(row["n"])] * with_count,
                *(_accuracy(row, "agent"), _accuracy(row, "step")),
                *(percent(row["top3_accuracy"]), percent(row["no_answer"]), f"{row['tokens']:,.0f}"),
                *[percent(row.get("shortened"))] * shortened,
            ]
        )
        # A walk that finds nothing is an ordinary result, and the column already counts it.
        if row.get("causes", {}).keys() - {"every verdict was no"}:
            counts = "; ".join(f"{cause} ({count})" for cause, count in row["causes"].items())
            causes.append(f"- No answer, {escaped(', '.join(names))}: {escaped(counts)}.")
    return "\n\n".join(filter(None, [markdown(["Strategy", "System"], figures, cells), "\n".join(causes)]))


def _sections(rows: Sequence[Row]) -> Iterator[str]:
    for subset in dict.fromkeys(row["subset"] for row in rows):
        own = [row for row in rows if row["subset"] == subset]
        yield f"## {escaped(subset)} ({own[0]['n']} logs)"
        yield accuracy_table(own)
        if compared := [row for row in own if row.get("step_gain_over")]:
            rivals = [f"over {name.replace('_', ' ')}" for name in compared[0]["step_gain_over"]]
            gains = [[row["strategy"], *map(gain_text, row["step_gain_over"].values())] for row in compared]
            yield markdown(["Step gain"], rivals, gains)
    yield LEGEND


def tables(rows: Sequence[Row]) -> str:
    return "\n\n".join(_sections(rows)) + "\n"


def conditions(metrics: Row) -> list[str]:
    """All that a reader must know before quoting a result."""
    recipe, data = metrics["recipe"], metrics["data"]
    if "folds" in metrics:
        protocol = recipe["protocol"]
        seeds = ", ".join(map(str, protocol["seeds"]))
        lines = [f"Held-out results: {protocol['folds']} folds grouped by task, seed {seeds}."]
        if protocol.get("only_folds"):
            lines.append(f"Only fold {', '.join(map(str, protocol['only_folds']))} was run, counted from 0.")
        if extra := metrics.get("logs_only_trained_on"):
            lines.append(f"{extra} synthetic logs were trained on too, and are not in these figures.")
        if protocol["shuffle_text"]:
            lines.append("A control: each log's step texts were shuffled.")
    elif recipe["kind"] == "prompted":
        lines = [f"A prompted judge, {escaped(metrics['system'])}, with no training here."]
    elif seen := metrics["logs_of_trained_tasks"]:
        lines = [
            f"NOT held out: the adapter was trained on the tasks of {seen} of these {data['logs']} logs."
        ]
    else:
        lines = ["The adapter was trained on none of these tasks."]
    lines.append(
        f"The correct answer was {'' if recipe['input']['show_answer'] else 'not '}shown to the model."
    )
    if recipe["input"]["show_answer"] and data.get("correct_answers", data["logs"]) < data["logs"]:
        lines.append(f"But only {data['correct_answers']} of the logs have one.")
    if recipe["kind"] != "classifier":
        lines.append(f"Reasons were {'' if recipe['input']['ask_reason'] else 'not '}asked for.")
    if data["synthetic_logs"]:
        lines.append(
            f"{data['synthetic_logs']} of the logs are synthetic and say nothing about real failures."
        )
    return lines


def verdicts(metrics: Row) -> str:
    """In words, whether the model's step accuracy beats each baseline's."""
    lines = []
    for row in metrics["rows"]:
        for name in ("commonest_step", "structure_ranker") if "step_gain_over" in row else ():
            gain, rival = row["step_gain_over"][name], name.replace("_", " ")
            if gain["gain"] <= 0:
                finding = f"does NOT beat the {rival}"
            elif gain["interval"][0] <= 0:
                finding = f"leads the {rival}, but only within noise"
            else:
                finding = f"beats the {rival}"
            lines.append(f"On {escaped(row['subset'])}, {row['strategy']}, it {finding}: {gain_text(gain)}.")
    return "\n".join(lines)


def report(metrics: Row) -> str:
    return "\n".join(conditions(metrics)) + "\n\n" + tables(metrics["rows"])
