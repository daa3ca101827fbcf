"""A comparison as a Markdown page with plots."""

from collections.abc import Iterator
from pathlib import Path

from whowhen.data_prep.who_and_when import SUBSETS
from whowhen.report.plots import plot_subset
from whowhen.report.published import CAVEAT, PUBLISHED
from whowhen.report.tables import (
    LEGEND,
    Row,
    accuracy_table,
    conditions,
    escaped,
    gain_text,
    markdown,
    percent,
)


def _named(row: Row) -> list[str]:
    return [row["strategy"] or "-", row["system"]]


def _subset(subset: Row, plot: str) -> Iterator[str]:
    names, rows = ["Strategy", "System"], [row for row in subset["rows"] if "agents" in row]
    yield f"## {escaped(subset['name'])} ({subset['n']} logs)"
    yield accuracy_table(subset["rows"], with_count=True)
    yield f"![Plots of the figures in this section]({plot})"
    if subset["tests"]:
        yield "### Paired gains in step accuracy"
        yield markdown(
            [*names, "Against"],
            ["Gain", "p"],
            [
                [*_named(test), test["against"], gain_text(test), f"{test['p']:.4f}"]
                for test in subset["tests"]
            ],
        )
    yield "### Step accuracy within so many steps"
    tolerances = [f"±{steps}" for steps in range(len(rows[0]["within_steps"]))]
    yield markdown(names, tolerances, [[*_named(row), *map(percent, row["within_steps"])] for row in rows])
    yield "### Step accuracy by steps in the log"
    levels = [f"{level['shortest']}-{level['longest']} (n={level['n']})" for level in subset["levels"]]
    yield markdown(names, levels, [[*_named(row), *map(percent, row["by_length"])] for row in rows])
    agents = rows[0]["agents"]
    yield "### Precision / recall for each agent"
    blamed = [agent for agent, own in agents.items() if own["labelled"]]
    cells = [
        [
            *_named(row),
            *(" / ".join(percent(row["agents"][a][key]) for key in ("precision", "recall")) for a in blamed),
        ]
        for row in rows
    ]
    yield markdown(names, blamed, cells)
    yield "### Who is blamed"
    shares = [["-", "the labels", *(percent(own["labelled"]) for own in agents.values()), "-"]]
    shares += [
        [
            *_named(row),
            *(percent(own["predicted"]) for own in row["agents"].values()),
            percent(row["histogram_distance"]),
        ]
        for row in rows
    ]
    yield markdown(names, [*agents, "Distance"], shares)


def write_page(comparison: Row, folder: Path) -> str:
    """Save the plots in `folder`, and return the page that shows them."""
    parts = [
        f"# Comparison on {comparison['data']['logs']} logs",
        "Every row is scored on the logs that all share.",
    ]
    parts.append(
        "\n".join(
            f"- **{escaped(source['name'])}** ({source['logs']} logs). "
            + (
                " ".join(conditions(source["metrics"]))
                if source["metrics"]
                else "How it was made is not recorded."
            )
            + " Baselines are taken from it." * source["baselines"]
            for source in comparison["sources"]
        )
    )
    parts.append(
        f"{LEGEND} Each p is from a two-sided permutation test by task, not corrected for the number of "
        "tests. Distance is the total variation between the labelled and predicted histograms of all agents."
    )
    for number, subset in enumerate(comparison["subsets"], 1):
        plot_subset(subset, folder / f"plot-{number}.png")
        parts += _subset(subset, f"plot-{number}.png")
    if {subset["name"] for subset in comparison["subsets"]} & set(SUBSETS):
        parts += [
            "## Published figures",
            CAVEAT,
            markdown(["System", "Model"], [*SUBSETS, "arXiv"], PUBLISHED),
        ]
    return "\n\n".join(parts) + "\n"
