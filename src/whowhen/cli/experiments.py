"""Commands that follow a recipe. Each checks its input before it imports torch, which takes seconds."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli.arguments import (
    DATA_HELP,
    RECIPE_HELP,
    Cache,
    Out,
    Overrides,
    RecipeData,
    RecipeName,
)
from whowhen.cli.results import write_report
from whowhen.data_prep.corpus import Corpus
from whowhen.data_prep.sources import read_corpus
from whowhen.data_prep.splits import folds_of, require_tasks
from whowhen.errors import InputError
from whowhen.eval.predictions import METRICS_FILE, PREDICTIONS_FILE, TABLE_FILE
from whowhen.files import read_text, require_unused
from whowhen.recipe import Recipe, load_recipe

logger = logging.getLogger(__name__)


def _inputs(recipe_name: str, overrides: list[str] | None, data: str | None) -> tuple[Recipe, Corpus]:
    recipe = load_recipe(recipe_name, overrides or ())
    source = recipe.data if data is None else data
    if source is None:
        raise InputError(f"{recipe_name}, key data: missing. Pass --data.")
    return recipe, read_corpus(source)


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
    write_report(out, cross_validate(recipe, logs, splits, out, cache))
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
    start: Annotated[
        Path | None,
        typer.Option("--from", metavar="ADAPTER", help="Continue this generator with GRPO alone."),
    ] = None,
    cache: Cache = None,
) -> None:
    """Train one adapter on all of DATA. The folder then serves as MODEL."""
    require_unused(out)
    recipe, corpus = _inputs(recipe_name, overrides, data)
    if recipe.protocol.shuffle_text:
        raise InputError(
            f"{recipe_name}, key protocol.shuffle_text: a control for `run` only. Set it to false."
        )
    if start and not recipe.grpo.max_steps:
        raise InputError(f"{recipe_name}, key grpo.max_steps: is 0, so --from would train nothing. Raise it.")
    logs = corpus.labelled()
    require_tasks(corpus, logs)
    from whowhen.models.state_cache import open_cache
    from whowhen.train.adapters import train_into

    with open_cache(cache) as states:
        train_into(out, recipe, logs, recipe.protocol.seeds[0], states, start)
    logger.info("Wrote %s. It has no held-out figures: `whowhen run` measures the recipe.", out)
