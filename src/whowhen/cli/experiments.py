"""Commands that follow a recipe. Each checks its input before it imports torch, which takes seconds."""

import logging
import re
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen import hardware, ranks
from whowhen.cli.arguments import (
    DATA_HELP,
    RECIPE_HELP,
    Agents,
    Cache,
    Format,
    HardwareName,
    Labels,
    Out,
    Overrides,
    RecipeData,
    RecipeName,
    Resumable,
)
from whowhen.cli.estimating import estimate
from whowhen.cli.results import print_if_finished, states_in, write_report
from whowhen.data_prep.corpus import Corpus
from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.sources import read_corpus
from whowhen.data_prep.splits import folds_of, require_tasks
from whowhen.errors import InputError
from whowhen.files import require_unused
from whowhen.jobs import claimed, remove_unfinished, require_own_or_unused, training_job
from whowhen.models.locate import MANIFEST_FILE, locate_adapter
from whowhen.recipe import Recipe
from whowhen.recipe_files import load_recipe
from whowhen.report.tables import markdown
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


Plan = Annotated[
    bool, typer.Option("--dry-run", help="Print examples, tokens, cuts and memory. Loads no weights.")
]


def _corpus(recipe_name: str, recipe: Recipe, data: str | None, reading: ReadOptions) -> Corpus:
    source = recipe.data if data is None else data
    if source is None:
        raise InputError(f"{recipe_name}, key data: missing. Pass --data.")
    return read_corpus(source, reading)


def _print_counts(counts: dict[str, Any]) -> None:
    for name, value in counts.items():
        if isinstance(value, int):
            print(f"{name.replace('_', ' ')}: {value:,}")


def _print_plan(recipe: Recipe, logs: Sequence[Trajectory]) -> None:
    from whowhen.train.estimate import plan

    counts, memories = plan(recipe, logs)
    _print_counts(counts)
    rows = [
        [str(count), *(f"{size / 1e9:.1f}" for size in (*astuple(memory), sum(astuple(memory))))]
        for count, memory in memories.items()
    ]
    print("\n" + markdown(["Ranks"], ["Weights", "LoRA and Adam", "Activations", "Total"], rows))
    print("\nEstimated GB on each device, in supervised training. Leave a fifth more for the allocator.")


def _check_base(recipe: Recipe) -> str:
    """The base model's fingerprint. Its weights are downloaded last, when all else is known to be right."""
    from whowhen.models.generator import chat_fitter
    from whowhen.models.loading import fingerprint, load_tokenizer
    from whowhen.train.estimate import require_room

    require_room(recipe)
    (load_tokenizer if recipe.kind == "classifier" else chat_fitter)(recipe)
    return fingerprint(recipe)


def run(
    recipe_name: RecipeName,
    overrides: Overrides = None,
    data: RecipeData = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder, or this run's own to resume. Default: runs/RECIPE."),
    ] = None,
    hardware_name: HardwareName = None,
    dry_run: Plan = False,
    cache: Cache = None,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Train and evaluate on held-out tasks, fold by fold, and report."""
    recipe = load_recipe(recipe_name, overrides or (), hardware_name)
    if dry_run:
        hardware.check_settings(recipe.hardware)
    else:
        hardware.start_training(recipe)
    corpus = _corpus(recipe_name, recipe, data, ReadOptions.of(log_format, labels, agents))
    logs = corpus.labelled()
    splits = {seed: folds_of(corpus, logs, recipe.protocol.folds, seed) for seed in recipe.protocol.seeds}
    if dry_run:
        first, wanted = splits[recipe.protocol.seeds[0]], recipe.protocol.only_folds
        print(f"The first of {len(splits) * len(wanted or range(recipe.protocol.folds))} trainings:")
        _print_plan(recipe, [log for log in logs if first[log.task_id] != (wanted or [0])[0]])
        return
    folder = out or Path("runs") / re.sub(r"\.ya?ml$", "", Path(recipe_name).name, flags=re.IGNORECASE)
    require_own_or_unused(folder)
    from whowhen.eval.protocol import join_folds, run_folds

    job = training_job(recipe, _check_base(recipe), logs)
    with claimed(folder, job | {"folds": {str(seed): folds for seed, folds in splits.items()}}):
        if not print_if_finished(folder):
            run_folds(recipe, logs, splits, folder, states_in(folder, cache))
            ranks.on_first(lambda: write_report(folder, join_folds(recipe, logs, splits, folder)))
            logger.info("Wrote %s", folder)
        remove_unfinished(folder)


def prepare(
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)],
    out: Out,
    overrides: Overrides = None,
    recipe_name: Annotated[
        str, typer.Option("--recipe", metavar="RECIPE", help=RECIPE_HELP)
    ] = "classifier-cpu",
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Write examples and folds. The folder then serves as DATA."""
    require_unused(out)
    recipe = load_recipe(recipe_name, overrides or ())
    corpus = _corpus(recipe_name, recipe, data, ReadOptions.of(log_format, labels, agents))
    logs = corpus.labelled()
    from whowhen.data_prep.fitting import Fitter
    from whowhen.data_prep.prepare import prepare as write_prepared
    from whowhen.models.loading import load_tokenizer

    _print_counts(write_prepared(corpus, logs, recipe, Fitter(load_tokenizer(recipe), recipe.input), out))
    logger.info("Wrote %s", out)


def train(
    recipe_name: RecipeName,
    overrides: Overrides = None,
    data: RecipeData = None,
    out: Resumable = None,
    start_name: Annotated[
        str | None,
        typer.Option("--from", metavar="ADAPTER", help="Continue this generator with GRPO alone."),
    ] = None,
    hardware_name: HardwareName = None,
    dry_run: Plan = False,
    cache: Cache = None,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Train one adapter on all of DATA. The folder then serves as MODEL."""
    recipe = load_recipe(recipe_name, overrides or (), hardware_name)
    if recipe.protocol.shuffle_text:
        raise InputError(
            f"{recipe_name}, key protocol.shuffle_text: a control for `run` only. Set it to false."
        )
    start = locate_adapter(start_name) if start_name else None
    if start and not recipe.grpo.max_steps:
        raise InputError(f"{recipe_name}, key grpo.max_steps: is 0, so --from would train nothing. Raise it.")
    if start and recipe.protocol.estimate:
        raise InputError(
            f"{recipe_name}, key protocol.estimate: can't hold tasks out from --from. Set it to false."
        )
    if start:
        recipe = _continuing(recipe, start)
    if dry_run:
        hardware.check_settings(recipe.hardware)
    elif out:
        require_own_or_unused(out)
        hardware.start_training(recipe)
    else:
        raise InputError("--out: missing. Pass a new folder for the adapter.")
    corpus = _corpus(recipe_name, recipe, data, ReadOptions.of(log_format, labels, agents))
    logs, seed = corpus.labelled(), recipe.protocol.seeds[0]
    require_tasks(corpus, logs)
    if dry_run or not out:
        _print_plan(recipe, logs)
        return
    from whowhen.models.manifest import adapter_hash
    from whowhen.train.adapters import train_into

    job = training_job(recipe, _check_base(recipe), logs) | {"from": start and adapter_hash(start)}
    with claimed(out, job):
        finished = (out / MANIFEST_FILE).exists()
        states = states_in(out, cache)
        if recipe.protocol.estimate:
            estimate(recipe, logs, out, job, states)
        train_into(out, recipe, logs, seed, states, start)
    if finished:
        logger.info("%s: already trained, and nothing was changed.", out)
    elif recipe.protocol.estimate:
        logger.info("Wrote %s, trained on all %d labelled logs.", out, len(logs))
    else:
        logger.info("Wrote %s. It has no held-out figures: `whowhen run` measures the recipe.", out)


def _continuing(recipe: Recipe, start: Path) -> Recipe:
    """The recipe with the adapter's own model, input and LoRA settings, and no supervised stage."""
    from whowhen.models.manifest import read_manifest, stored_recipe

    stored = stored_recipe(start, read_manifest(start), None, None)
    if stored.kind != "generator":
        raise InputError(f"{start}: not a generator, so GRPO can't continue it. Leave out --from.")
    kept = {key: getattr(stored, key) for key in ("model", "revision", "input", "lora")}
    return recipe.model_copy(
        update=kept | {"training": recipe.training.model_copy(update={"num_train_epochs": 0})}
    )
