"""Commands that measure a model or its predictions."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli import model_flags
from whowhen.cli.arguments import (
    Data,
    Json,
    ModelName,
    Out,
    ReadingFlags,
    SecondLabels,
)
from whowhen.cli.model_flags import ModelFlags
from whowhen.data.folds import STANDARD_FOLDS
from whowhen.data.second_labels import read_second_labels
from whowhen.data.sources import read_corpus
from whowhen.models.load import load
from whowhen.recipe import hardware
from whowhen.recipe.yaml_files import load_recipe
from whowhen.runtime.files import require_unused
from whowhen.strategies import USUAL_STRATEGIES
from whowhen.workflows import evaluate as evaluating
from whowhen.workflows import fuse as fusing
from whowhen.workflows import score as scoring
from whowhen.workflows.attribute import gather_requests, most_cost


def evaluate(
    data: Data,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A new folder, or this command's own to resume. Default: keep nothing."
        ),
    ] = None,
    model: ModelName = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option(
            "--strategy",
            metavar="S",
            help=f"Repeatable. Default: {', '.join(USUAL_STRATEGIES)}; for a py: method, the first. "
            "There is also ranked.",
        ),
    ] = None,
    fold: Annotated[
        int | None,
        typer.Option(min=0, max=STANDARD_FOLDS - 1, metavar="N", help="Only this fold of five, for seed 0."),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only this many logs, the same ones every time.")
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option("--recipe", metavar="RECIPE", help="Fit logs for a prompted judge as this recipe does."),
    ] = None,
    judge: model_flags.Judge = None,
    ask_below: model_flags.AskBelow = None,
    *,
    flags: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Evaluate a model on DATA, beside the baselines."""
    recipe_input = load_recipe(recipe).input if recipe else None
    loaded = load(model, flags.options(judge=judge, ask_below=ask_below, recipe_input=recipe_input))
    names = loaded.strategies(strategies or ())
    hardware.start(loaded.options.machine)
    chosen = evaluating.select(read_corpus(data, reading.options()), fold, limit)
    if flags.dry_run:
        model_flags.print_costs(most_cost(loaded, chosen.logs, names))
        return
    if flags.batch or flags.print_prompts:
        gather_requests(loaded, chosen.logs, names)
    else:
        print(evaluating.evaluate(loaded, names, chosen, out))
    loaded.options.ledger.settle()


def score(
    predictions: Annotated[
        Path,
        typer.Argument(metavar="PREDICTIONS", help="JSON Lines, a result folder, or the paper's text file."),
    ],
    data: Data,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="Whose figures lead the JSON. Default: all_at_once, or else the first."
        ),
    ] = None,
    as_json: Json = False,
    second_labels: SecondLabels = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Score anyone's predictions by exact match. A log without one counts as wrong."""
    options = replace(reading.options(), second_labels=second_labels)
    corpus = read_corpus(data, options)
    scored = scoring.score(predictions, corpus, strategy, read_second_labels(corpus, options))
    print(json.dumps(scored.record) if as_json else scored.result)


def fuse(
    result: Annotated[Path, typer.Argument(metavar="RESULT", help="A folder from `whowhen run`.")],
    rankings: Annotated[
        list[Path],
        typer.Argument(metavar="RANKINGS...", help="A teacher's labels file, or a result under `ranked`."),
    ],
    data: Data,
    out: Out,
    note: Annotated[
        str | None, typer.Option(metavar="TEXT", help="What a reader of the table must know of the rankings.")
    ] = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Measure fusion from held-out scores and stored rankings. Loads no model."""
    print(fusing.fuse(result, rankings, read_corpus(data, reading.options()), reading.options(), out, note))


def report(
    results: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]RESULT...", help="Whatever `score` reads, with a name if you like."),
    ],
    data: Data,
    out: Out,
    strategies: Annotated[
        list[str] | None, typer.Option("--strategy", metavar="S", help="Only this one. Repeatable.")
    ] = None,
    pooled: Annotated[
        list[str] | None,
        typer.Option("--pool", metavar="SUBSET", help="Also compare on these subsets together. Repeatable."),
    ] = None,
    second_labels: SecondLabels = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Compare results on the logs that they share, in Markdown with plots, LaTeX and CSV."""
    require_unused(out)
    options = replace(reading.options(), second_labels=second_labels)
    corpus = read_corpus(data, options)
    second = read_second_labels(corpus, options)
    print(scoring.report(results, corpus, out, strategies or (), second, pooled or ()))
