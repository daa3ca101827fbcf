"""Result tables, for the terminal and as Markdown."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from whowhen.report.text import printable

Row = dict[str, Any]


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def _accuracy(row: Row, name: str) -> str:
    low, high = row[f"{name}_interval"]
    return f"{_percent(row[f'{name}_accuracy'])} ({100 * low:.0f}-{100 * high:.0f})"


def _table(names: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(box=box.MARKDOWN)
    for name in names:
        table.add_column(name, no_wrap=True)
    for name in figures:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def _accuracy_table(rows: Sequence[Row]) -> Table:
    table = _table(["Strategy", "System"], ["Agent", "Step", "Top-3", "No answer", "Tokens"])
    for row in rows:
        table.add_row(
            Text(printable(row["strategy"] or "-")),
            row.get("system", "predictions").replace("_", " "),
            *(_accuracy(row, "agent"), _accuracy(row, "step")),
            *(_percent(row["top3_accuracy"]), _percent(row["no_answer"]), f"{row['tokens']:,.0f}"),
        )
    return table


def gain_text(gain: Row) -> str:
    low, high = gain["interval"]
    return f"{100 * gain['gain']:+.1f} ({100 * low:+.1f} to {100 * high:+.1f})"


def _gain_table(rows: Sequence[Row]) -> Table:
    table = _table(["Step gain"], [f"over {name.replace('_', ' ')}" for name in rows[0]["step_gain_over"]])
    for row in rows:
        table.add_row(row["strategy"], *map(gain_text, row["step_gain_over"].values()))
    return table


def _rendered(table: Table) -> str:
    console = Console(file=io.StringIO(), width=1000, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines()).strip()


def _sections(rows: Sequence[Row]) -> Iterator[str]:
    for subset in dict.fromkeys(row["subset"] for row in rows):
        own = [row for row in rows if row["subset"] == subset]
        yield f"## {printable(subset)} ({own[0]['n']} logs)"
        yield _rendered(_accuracy_table(own))
        if compared := [row for row in own if "step_gain_over" in row]:
            yield _rendered(_gain_table(compared))
    yield "Percent, with 95% intervals resampled by task. Tokens are the mean for a log."


def tables(rows: Sequence[Row]) -> str:
    """Markdown, padded so that it also reads well in a terminal."""
    return "\n\n".join(_sections(rows)) + "\n"


def report(metrics: Row) -> str:
    """The tables, under everything that a reader must know before quoting them."""
    recipe, data = metrics["recipe"], metrics["data"]
    if "folds" in metrics:
        seeds = ", ".join(map(str, recipe["protocol"]["seeds"]))
        lines = [f"Held-out results: {recipe['protocol']['folds']} folds grouped by task, seed {seeds}."]
        if recipe["protocol"]["shuffle_text"]:
            lines.append("A control: each log's step texts were shuffled.")
    elif seen := metrics["logs_of_trained_tasks"]:
        lines = [
            f"NOT held out: the adapter was trained on the tasks of {seen} of these {data['logs']} logs."
        ]
    else:
        lines = ["The adapter was trained on none of these tasks."]
    lines.append(
        f"The correct answer was {'' if recipe['input']['show_answer'] else 'not '}shown to the model."
    )
    if data["synthetic_logs"]:
        lines.append(
            f"{data['synthetic_logs']} of the logs are synthetic and say nothing about real failures."
        )
    return "\n".join(lines) + "\n\n" + tables(metrics["rows"])
