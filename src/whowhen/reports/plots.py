"""One figure for each subset of a comparison."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from whowhen.evaluation.comparison import DetailedRow, Subset
from whowhen.evaluation.figures import measure_name
from whowhen.evaluation.predictions import BASELINES, family
from whowhen.reports.markup import one_line
from whowhen.reports.tables import section_name, system_name


def _label(text: str) -> str:
    return one_line(text, 40)


def _accuracy(axes: Axes, rows: list[DetailedRow], colours: dict[str, str]) -> None:
    for place, row in enumerate(rows):
        low, high = row.step_interval
        axes.barh(place, 100 * row.step_accuracy, color=colours[row.system])
        axes.plot([100 * low, 100 * high], [place, place], color="black", linewidth=1)
    axes.set_yticks(range(len(rows)), [_label(system_name(row.system)) for row in rows])
    axes.invert_yaxis()


def _histogram(axes: Axes, rows: list[DetailedRow], colours: dict[str, str]) -> None:
    agents = list(rows[0].agents)
    bars = [("labelled", "black", [share.labelled for share in rows[0].agents.values()])]
    bars += [("", colours[r.system], [s.predicted for s in r.agents.values()]) for r in rows]
    for index, (label, colour, shares) in enumerate(bars):
        places = np.arange(len(agents)) - 0.4 + (index + 0.5) * 0.8 / len(bars)
        axes.barh(places, 100 * np.array(shares), 0.8 / len(bars), color=colour, label=label)
    axes.set_yticks(range(len(agents)), list(map(_label, agents)))
    axes.invert_yaxis()
    axes.legend()


def plot_subset(subset: Subset, path: Path) -> None:
    """A row of panels for each strategy. A system has one colour throughout, and baselines are grey."""
    rows = subset.rows
    strategies = list(dict.fromkeys(family(row.strategy) for row in rows if row.strategy))
    models = dict.fromkeys(row.system for row in rows if row.is_result)
    colours = {name: f"{0.88 - 0.13 * index:.2f}" for index, name in enumerate(BASELINES)}
    colours |= {name: f"C{index}" for index, name in enumerate(models)}
    levels = [f"{level.shortest}-{level.longest}\nn={level.n}" for level in subset.levels]
    # Agents' names are text, not formulae.
    with rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure(figsize=(14, 0.4 + 2.6 * len(strategies)), layout="constrained")
        figure.suptitle(
            f"{_label(section_name(subset.name, subset.label_budget))} ({subset.n} logs), percent"
        )
        panels = figure.subplots(len(strategies), 4, squeeze=False)
        for strategy, (accuracy, within, length, histogram) in zip(strategies, panels, strict=True):
            own = [row for row in rows if row.is_compared_under(strategy)]
            answered = [row for row in own if row.agents]
            _accuracy(accuracy, own, colours)
            _histogram(histogram, answered, colours)
            for row in answered:
                within.plot(100 * np.array(row.within_steps), "o-", color=colours[row.system])
                length.plot(levels, 100 * np.array(row.by_length), "o-", color=colours[row.system])
            accuracy.set_title(f"{_label(strategy)}: step {measure_name(rows)}, 95% interval")
            within.set(title="Within so many steps", ylim=(-3, 103))
            length.set(title="By steps in the log", ylim=(-3, 103))
            histogram.set_title("Who is blamed")
        figure.savefig(path, dpi=90)
