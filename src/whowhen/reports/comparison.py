"""A report's page: the tables of any result, with breakdowns and plots added."""

from collections.abc import Iterator
from pathlib import Path

from whowhen.evaluation.comparison import Comparison, Source, Subset
from whowhen.evaluation.figures import measure_name
from whowhen.logs.who_and_when import SUBSETS
from whowhen.reports.markup import escaped, interval_text, markdown, percent
from whowhen.reports.plots import plot_subset
from whowhen.reports.tables import (
    conditions,
    legend,
    overview,
    row_names,
    section_name,
    section_text,
    system_name,
)

_NAMES = ("Strategy", "System")
_MOST_DISAGREEMENTS = 40

# Other people's figures on Who&When, as cited. None was measured here.
# System, model, agent / step accuracy on Algorithm-Generated and on Hand-Crafted, arXiv id.
# All are without the correct answer.
PUBLISHED = [
    ("all-at-once", "GPT-4o, prompted", "51.12 / 13.53", "53.44 / 3.51", "2505.00212"),
    ("step-by-step", "GPT-4o, prompted", "26.02 / 15.31", "32.75 / 8.77", "2505.00212"),
    ("binary search", "GPT-4o, prompted", "30.11 / 16.59", "36.21 / 6.90", "2505.00212"),
    ("AgenTracer", "Qwen3-8B, GRPO", "63.73 / 37.30", "63.82 / 20.68", "2509.03312"),
    ("ReCast", "frozen 0.8B and a head", "- / 38.17", "- / 30.46", "2610.11334"),
    ("ReCast", "frozen 27B and a head", "- / 45.43", "- / 33.33", "2610.11334"),
    ("CHIEF", "DeepSeek-V3.2, prompted", "68.80 / 45.60", "72.41 / 29.31", "2602.23701"),
    ("AIG", "Opus-5, prompted", "71.20 / 55.20", "63.79 / 29.31", "2608.24361"),
]


CAVEAT = (
    "Cited, not measured here: agent / step accuracy on all logs, without the correct answer. Most are "
    "zero-shot or trained on other data, while a cross-validated model has seen logs of the same agent "
    "systems, so the two are not like for like."
)


def _trust(comparison: Comparison) -> Iterator[str]:
    """Show the suspects and scores under `all_at_once`, which is the strategy that is calibrated."""
    rows = comparison.rows
    if len(comparison.subsets) > 1 and rows[0].label_budget is None:
        rows = comparison.overall + rows
    cells = [
        [
            section_name(row.subset, row.label_budget),
            system_name(row.system),
            interval_text(row.suspect_coverage or 0, row.suspect_interval),
            percent(row.suspect_share),
            percent(row.unfamiliar),
            "-" if row.loss is None else f"{row.loss:.2f}",
        ]
        for row in rows
        if row.is_compared_under("all_at_once") and row.suspect_interval
    ]
    if not cells:
        return
    yield "## Suspects and scores"
    yield markdown(["Logs", "System"], ["Coverage", "Share to read", "Unfamiliar", "Loss"], cells)
    calibrated = [
        row
        for row in comparison.overall
        if row.is_result and row.is_compared_under("all_at_once") and row.suspect_interval and row.reliability
    ]
    lead = " Where scores are probabilities, they are set against how often a step is decisive:"
    yield (
        "Under all_at_once. Coverage is how often the suspects hold the decisive step, and loss the negative "
        f"log-likelihood of that step.{lead if calibrated else ''}"
    )
    for row in calibrated:
        yield markdown(
            [f"Score of {row.system}"],
            [f"{own.low:g} to {own.high:g}" for own in row.reliability],
            [
                ["steps", *(f"{own.steps:,}" for own in row.reliability)],
                ["mean score", *(f"{own.mean_score:.3f}" for own in row.reliability)],
                ["share that is decisive", *(f"{own.decisive:.3f}" for own in row.reliability)],
            ],
        )


def _said(answers: list[tuple[int | None, str | None]]) -> str:
    texts = (f"{'-' if step is None else step} {agent or ''}".strip() for step, agent in answers)
    return ", ".join(dict.fromkeys(texts))


def _disagreements(subset: Subset) -> Iterator[str]:
    for strategy in dict.fromkeys(found.strategy for found in subset.disagreements):
        own = [found for found in subset.disagreements if found.strategy == strategy]
        yield f"### Logs on which results disagree, {escaped(strategy)} ({len(own)})"
        cells = [
            [found.id, f"{found.labelled_step} {found.labelled_agent}", *map(_said, found.answers.values())]
            for found in own[:_MOST_DISAGREEMENTS]
        ]
        yield markdown(["Log", "Label", *own[0].answers], [], cells)
        if len(own) > len(cells):
            yield f"The other {len(own) - len(cells)} are in disagreements.csv."


def _subset(subset: Subset, plot: str) -> Iterator[str]:
    rows, measure = [row for row in subset.rows if row.agents], measure_name(subset.rows)
    yield section_text(subset.rows)
    yield f"![Plots of the figures in this section]({plot})"
    yield f"### Step {measure} within so many steps"
    tolerances = [f"±{steps}" for steps in range(len(rows[0].within_steps))]
    yield markdown(_NAMES, tolerances, [[*row_names(row), *map(percent, row.within_steps)] for row in rows])
    yield f"### Step {measure} by steps in the log"
    levels = [f"{level.shortest}-{level.longest} (n={level.n})" for level in subset.levels]
    yield markdown(_NAMES, levels, [[*row_names(row), *map(percent, row.by_length)] for row in rows])
    agents = rows[0].agents
    yield "### Precision / recall for each agent"
    blamed = [agent for agent, own in agents.items() if own.labelled]
    cells = [
        [
            *row_names(row),
            *(f"{percent(row.agents[a].precision)} / {percent(row.agents[a].recall)}" for a in blamed),
        ]
        for row in rows
    ]
    yield markdown(_NAMES, blamed, cells)
    yield "### Who is blamed"
    shares = [["-", "the labels", *(percent(own.labelled) for own in agents.values()), "-"]]
    shares += [
        [
            *row_names(row),
            *(percent(own.predicted) for own in row.agents.values()),
            percent(row.histogram_distance),
        ]
        for row in rows
    ]
    yield markdown(_NAMES, [*agents, "Distance"], shares)
    yield from _disagreements(subset)


def source_text(source: Source) -> str:
    return " ".join(conditions(source.metrics)) if source.metrics else "How it was made is not recorded."


def write_page(comparison: Comparison, folder: Path) -> str:
    """Save the plots in `folder`, and return the page that shows them."""
    subsets = comparison.subsets
    parts = [
        f"# Comparison on {comparison.data['logs']} logs",
        "Every row is scored on the logs that all share. Where several results bring a held-out baseline, "
        "the one that scores highest on a section's logs is shown.",
        "\n".join(f"- **{escaped(s.name)}** ({s.logs} logs). {source_text(s)}" for s in comparison.sources),
        f"{legend(comparison.rows)} A gain's interval comes from one two-sided permutation test by task, not "
        "corrected for the number of tests. Distance is the total variation between the labelled and "
        "predicted histograms of all agents.",
    ]
    parts += overview(comparison.rows)
    parts += _trust(comparison)
    for number, subset in enumerate(subsets, 1):
        plot_subset(subset, folder / f"plot-{number}.png")
        parts += _subset(subset, f"plot-{number}.png")
    if {subset.name for subset in subsets} & set(SUBSETS):
        parts += [
            "## Published figures",
            CAVEAT,
            markdown(["System", "Model"], [*SUBSETS, "arXiv"], PUBLISHED),
        ]
    return "\n\n".join(parts) + "\n"
