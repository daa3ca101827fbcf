"""Commands about data sets. Each checks its input before it imports torch, which takes seconds."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.arguments import (
    DATA_HELP,
    RECIPE_HELP,
    Cache,
    Data,
    Json,
    ModelName,
    Out,
    Overrides,
    RecipeData,
    RecipeName,
)
from whowhen.data_prep.corpus import Corpus
from whowhen.data_prep.sources import read_corpus
from whowhen.data_prep.splits import folds_of, require_tasks
from whowhen.errors import InputError
from whowhen.eval.predictions import PREDICTIONS_FILE, read_predictions
from whowhen.files import new_folder, read_text, require_unused, write_bytes, write_json
from whowhen.models.locate import locate
from whowhen.recipe import Recipe, load_recipe
from whowhen.report.tables import report, tables
from whowhen.strategies import STRATEGIES, strategy_name

logger = logging.getLogger(__name__)

METRICS_FILE, TABLE_FILE = "metrics.json", "table.md"


def _inputs(recipe_name: str, overrides: list[str] | None, data: str | None) -> tuple[Recipe, Corpus]:
    recipe = load_recipe(recipe_name, overrides or ())
    source = recipe.data if data is None else data
    if source is None:
        raise InputError(f"{recipe_name}, key data: missing. Pass --data.")
    return recipe, read_corpus(source)


def _report(folder: Path, metrics: dict[str, Any]) -> None:
    text = report(metrics)
    write_json(folder / METRICS_FILE, metrics)
    write_bytes(folder / TABLE_FILE, text.encode())
    print(text)


def run(
    recipe_name: RecipeName,
    overrides: Overrides = None,
    data: RecipeData = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder, or this run's own to resume. Default: runs/RECIPE."),
    ] = None,
    cache: Cache = None,
) -> None:
    """Train and evaluate on held-out tasks, fold by fold, and report."""
    recipe, corpus = _inputs(recipe_name, overrides, data)
    logs = corpus.labelled()
    splits = {seed: folds_of(corpus, logs, recipe.protocol.folds, seed) for seed in recipe.protocol.seeds}
    out = out or Path("runs") / Path(recipe_name).stem
    from whowhen.eval.protocol import claim, cross_validate

    claim(out, recipe, logs, splits)
    if all((out / name).exists() for name in (PREDICTIONS_FILE, METRICS_FILE, TABLE_FILE)):
        print(read_text(out / TABLE_FILE))
        logger.info("%s: every fold is already done, and nothing was changed.", out)
        return
    _report(out, cross_validate(recipe, logs, splits, out, cache))
    logger.info("Wrote %s", out)


def prepare(
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)],
    out: Out,
    overrides: Overrides = None,
    recipe_name: Annotated[
        str, typer.Option("--recipe", metavar="RECIPE", help=RECIPE_HELP)
    ] = "classifier-cpu",
) -> None:
    """Write examples and folds. The folder then serves as DATA."""
    require_unused(out)
    recipe, corpus = _inputs(recipe_name, overrides, data)
    logs = corpus.labelled()
    from whowhen.data_prep.fitting import Fitter
    from whowhen.data_prep.prepare import prepare as write_prepared
    from whowhen.models.loading import load_tokenizer

    summary = write_prepared(corpus, logs, recipe, Fitter(load_tokenizer(recipe), recipe.input), out)
    for name, value in summary.items():
        if isinstance(value, int):
            print(f"{name.replace('_', ' ')}: {value:,}")
    logger.info("Wrote %s", out)


def train(
    recipe_name: RecipeName,
    out: Out,
    overrides: Overrides = None,
    data: RecipeData = None,
    cache: Cache = None,
) -> None:
    """Train one adapter on all of DATA. The folder then serves as MODEL."""
    require_unused(out)
    recipe, corpus = _inputs(recipe_name, overrides, data)
    if recipe.protocol.shuffle_text:
        raise InputError(
            f"{recipe_name}, key protocol.shuffle_text: a control for `run` only. Set it to false."
        )
    logs = corpus.labelled()
    require_tasks(corpus, logs)
    from whowhen.models.state_cache import open_cache
    from whowhen.train.classifier import train_into

    with open_cache(cache) as states:
        train_into(out, recipe, logs, recipe.protocol.seeds[0], states)
    logger.info("Wrote %s. It has no held-out figures: `whowhen run` measures the recipe.", out)


def evaluate(
    data: Data,
    out: Out,
    model: ModelName = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option("--strategy", metavar="S", help=f"Repeatable. Default: all of {', '.join(STRATEGIES)}."),
    ] = None,
    cache: Cache = None,
) -> None:
    """Evaluate an adapter on DATA, beside the baselines that were fitted with it."""
    require_unused(out)
    names = list(dict.fromkeys(map(strategy_name, strategies or STRATEGIES)))
    folder, logs = locate(model), read_corpus(data).labelled()
    from whowhen.eval.results import evaluate_adapter
    from whowhen.models.adapter import load_adapter
    from whowhen.models.state_cache import open_cache

    with open_cache(cache) as states:
        adapter = load_adapter(folder, states)
        with new_folder(out) as scratch:
            _report(scratch, evaluate_adapter(adapter, logs, names, scratch))
    logger.info("Wrote %s", out)


def score(
    predictions: Annotated[
        Path, typer.Argument(metavar="PREDICTIONS", help="JSON Lines with id, agent and step.")
    ],
    data: Data,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="S", help="Whose figures lead the JSON. Default: all_at_once, or else the first."
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score anyone's predictions by exact match. A log without one counts as wrong."""
    path = predictions / PREDICTIONS_FILE if predictions.is_dir() else predictions
    given, logs = read_predictions(path), read_corpus(data).labelled()
    from whowhen.eval.scoring import score as score_predictions

    record = score_predictions(given, logs, path, strategy)
    print(json.dumps(record) if as_json else tables(record["rows"]))
