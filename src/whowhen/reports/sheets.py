"""A comparison for other programs: CSV for a spreadsheet, and LaTeX tables for a paper."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence

from whowhen.evaluation.comparison import Comparison
from whowhen.evaluation.figures import Row, measure_name
from whowhen.reports.comparison import source_text
from whowhen.reports.markup import interval_text, one_line
from whowhen.reports.tables import gain_text, legend, section_name, system_name

_FIGURES = (
    "top3_accuracy",
    "no_answer",
    "tokens",
    "prompt_tokens",
    "reply_tokens",
    "suspect_coverage",
    "loss",
)
_LATEX = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}


def _csv(rows: Iterable[Sequence[object]]) -> str:
    def inert(cell: object) -> object:
        """Names come from logs, and a spreadsheet would run one that starts as a formula does."""
        return re.sub(r"^(?=[=+\-@])", "'", one_line(cell)) if isinstance(cell, str) else cell

    text = io.StringIO()
    csv.writer(text).writerows(map(inert, row) for row in rows)
    return text.getvalue()


def figures_csv(comparison: Comparison) -> str:
    """One row for each row of the tables. Each paired gain takes four columns."""
    measure = measure_name(comparison.overall)
    rivals = dict.fromkeys(name for row in comparison.rows for name in row.step_gain_over or ())
    header = ["subset", "label_budget", "strategy", "system", "n"]
    header += [f"{what}_{part}" for what in ("agent", "step") for part in (measure, "low", "high")]
    header += [*_FIGURES, "strongest_baseline"]
    header += [f"{part}_over_{name}" for name in rivals for part in ("gain", "low", "high", "p")]
    lines: list[Sequence[object]] = [header]
    for row in comparison.rows:
        cells: list[object] = [row.subset, row.label_budget, row.strategy, system_name(row.system), row.n]
        cells += [row.agent_accuracy, *row.agent_interval, row.step_accuracy, *row.step_interval]
        cells += [getattr(row, name) for name in _FIGURES]
        cells.append(row.strongest_baseline)
        for name in rivals:
            gain = (row.step_gain_over or {}).get(name)
            cells += [gain.gain, *gain.interval, gain.p] if gain else [None] * 4
        lines.append(cells)
    return _csv(lines)


def disagreements_csv(comparison: Comparison) -> str:
    """One row for each distinct answer that a result gave."""
    rows = (
        [
            subset.name,
            subset.label_budget,
            own.strategy,
            own.id,
            own.labelled_step,
            own.labelled_agent,
            system,
            *answer,
        ]
        for subset in comparison.subsets
        for own in subset.disagreements
        for system, given in own.answers.items()
        for answer in dict.fromkeys(given)
    )
    header = [
        "subset",
        "label_budget",
        "strategy",
        "id",
        "labelled_step",
        "labelled_agent",
        "system",
        "step",
        "agent",
    ]
    return _csv([header, *rows])


def _latex(text: str) -> str:
    def escape(match: re.Match[str]) -> str:
        # After a row's end, a bracket or a star would be read as its argument.
        mark = match[0]
        return (
            rf"\text{_LATEX[mark]}{{}}" if mark in _LATEX else f"{{{mark}}}" if mark in "[*" else rf"\{mark}"
        )

    return re.sub(r"[\\~^<>|&%$#_{}\[*]", escape, one_line(text))


def _accuracy_cells(row: Row) -> list[list[str]]:
    agent = interval_text(row.agent_accuracy, row.agent_interval)
    step = interval_text(row.step_accuracy, row.step_interval)
    return [[agent.replace("-", "--"), step.replace("-", "--")]]


def _gain_cells(row: Row) -> list[list[str]]:
    lines = []
    for name, gain in (row.step_gain_over or {}).items():
        rival = _latex(system_name(name))
        if name == row.strongest_baseline:
            rival += " (strongest baseline)"
        lines.append([rival, gain_text(gain).replace("-", "$-$"), f"{gain.p:.4f}"])
    return lines


def _tabular(
    comparison: Comparison, alignment: str, titles: str, cells_of: Callable[[Row], list[list[str]]]
) -> list[str]:
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", rf"Strategy & System & {titles} \\"]
    for subset in comparison.subsets:
        caveat = "; agreement with a model's labels" if subset.rows[0].model_labelled else ""
        title = _latex(f"{section_name(subset.name, subset.label_budget)} ({subset.n} logs{caveat})")
        lines += [r"\midrule", rf"\multicolumn{{{len(alignment)}}}{{l}}{{\textit{{{title}}}}} \\"]
        for row in subset.rows:
            names = [_latex(row.strategy or "--"), _latex(system_name(row.system))]
            lines += [" & ".join(names + cells) + r" \\" for cells in cells_of(row)]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def latex_tables(comparison: Comparison) -> str:
    """The accuracies, and then the paired gains."""
    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {line}" for line in legend(comparison.rows).splitlines()]
    lines += [f"% {one_line(own.name)}: {one_line(source_text(own))}" for own in comparison.sources]
    lines += _tabular(comparison, "llrr", "Agent & Step", _accuracy_cells)
    lines.append("")
    lines += _tabular(comparison, "lllrr", "Against & Step gain & $p$", _gain_cells)
    return "\n".join(lines) + "\n"
