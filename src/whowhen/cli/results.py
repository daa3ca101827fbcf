"""Commands that measure a model or its predictions."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whowhen import hardware, ranks
from whowhen.cli import judges
from whowhen.cli.arguments import (
    Agents,
    Cache,
    Data,
    Format,
    HardwareName,
    Json,
    Labels,
    ModelName,
    Out,
    Resumable,
)
from whowhen.data_prep.corpus import data_hash
from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.sources import read_corpus
from whowhen.data_prep.splits import STANDARD_FOLDS, standard_folds
from whowhen.errors import InputError
from whowhen.eval.predictions import METRICS_FILE, TABLE_FILE
from whowhen.eval.sources import read_answers
from whowhen.files import make_folder, new_folder, read_text, require_unused, write_bytes, write_json
from whowhen.jobs import UNFINISHED, claimed, remove_unfinished, require_own_or_unused
from whowhen.models.locate import Location, locate
from whowhen.models.opening import Options, open_model
from whowhen.recipe import Hardware, Recipe
from whowhen.recipe_files import load_hardware, load_recipe
from whowhen.report.tables import report as report_text
from whowhen.report.tables import tables
from whowhen.strategies import STRATEGIES, strategy_name

if TYPE_CHECKING:
    from whowhen.models.state_cache import StateCache

logger = logging.getLogger(__name__)


def write_report(folder: Path, metrics: dict[str, Any]) -> None:
    text = report_text(metrics)
    write_json(folder / METRICS_FILE, metrics)
    write_bytes(folder / TABLE_FILE, text.encode())
    print(text)


def print_if_finished(folder: Path) -> bool:
    finished = ranks.on_first((folder / TABLE_FILE).exists)  # the last file to be written
    if finished:
        print(read_text(folder / TABLE_FILE))
        logger.info("%s: already done, and nothing was changed.", folder)
    return finished


def states_in(out: Path, cache: Path | None) -> "StateCache":
    """By default inside `out`, so that an interrupted command needn't read the logs again."""
    from whowhen.models.state_cache import StateCache

    if cache:
        make_folder(cache)
    return StateCache(cache or out / UNFINISHED / "states")


def _identity(location: Location) -> str:
    """What tells this model from another of the same name."""
    from whowhen.models.loading import fingerprint
    from whowhen.models.manifest import adapter_hash

    if location.remote:
        return f"{location.kind}:{location.name}"
    if location.kind == "adapter":
        return adapter_hash(Path(location.name))
    return fingerprint(Recipe(kind="generator", model=location.name, revision=location.revision))


def evaluate(
    data: Data,
    out: Resumable = None,
    model: ModelName = None,
    strategies: Annotated[
        list[str] | None,
        typer.Option("--strategy", metavar="S", help=f"Repeatable. Default: all of {', '.join(STRATEGIES)}."),
    ] = None,
    fold: Annotated[
        int | None,
        typer.Option(min=0, max=STANDARD_FOLDS - 1, metavar="N", help="Only this fold of five, for seed 0."),
    ] = None,
    recipe: Annotated[
        str | None,
        typer.Option("--recipe", metavar="RECIPE", help="Fit logs for a prompted judge as this recipe does."),
    ] = None,
    show_answer: judges.ShowAnswer = None,
    reasons: judges.Reasons = None,
    prompt_tokens: judges.PromptTokens = None,
    max_tokens: judges.MaxTokens = Options.max_tokens,
    concurrency: judges.Concurrency = Options.concurrency,
    timeout: judges.Timeout = Options.timeout,
    dry_run: judges.DryRun = False,
    hardware_name: HardwareName = None,
    cache: Cache = None,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Evaluate a model on DATA, beside the baselines."""
    names, location = list(dict.fromkeys(map(strategy_name, strategies or STRATEGIES))), locate(model)
    machine = load_hardware(hardware_name) if hardware_name else Hardware()
    hardware.start(machine)
    corpus = read_corpus(data, ReadOptions.of(log_format, labels, agents))
    labelled = corpus.labelled()
    folds = standard_folds(corpus, labelled, required=fold is not None)
    logs = [log for log in labelled if fold is None or folds[log.task_id] == fold]
    if recipe and location.kind == "adapter":
        raise InputError(f"{location.name}: an adapter keeps the recipe that trained it. Leave out --recipe.")
    fitting = load_recipe(recipe).input if recipe else None
    stated = machine.model_dump(exclude_unset=True)
    options = Options(
        show_answer, reasons, prompt_tokens, max_tokens, concurrency, timeout, cache, stated, fitting
    )
    if dry_run:
        judges.print_estimate(location, options, logs, names)
        return
    if out is None:
        raise InputError("--out: missing. Pass a new folder for the results.")
    require_own_or_unused(out)
    from whowhen.eval.results import evaluate_model

    opened = open_model(location, options, states_in(out, cache))
    job = {
        "model": _identity(location),
        "input": opened.settings.model_dump(),
        "hardware": machine.model_dump(include={"dtype", "quantization"}),
        "data": data_hash(labelled),
        "fold": fold,
        "strategies": names,
    }
    with claimed(out, job):
        if not print_if_finished(out):
            metrics = evaluate_model(opened, labelled, logs, folds, names, out)
            ranks.on_first(lambda: write_report(out, metrics))
            logger.info("Wrote %s", out)
        remove_unfinished(out)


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
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Score anyone's predictions by exact match. A log without one counts as wrong."""
    corpus = read_corpus(data, ReadOptions.of(log_format, labels, agents))
    given, logs = read_answers(predictions, corpus, corpus.labelled())
    from whowhen.eval.scoring import score as score_predictions

    record = score_predictions(given, logs, predictions, strategy)
    print(json.dumps(record) if as_json else tables(record["rows"]))


def report(
    results: Annotated[list[Path], typer.Argument(metavar="RESULT...", help="Whatever `score` reads.")],
    data: Data,
    out: Out,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Compare results on the logs that they share, in Markdown with plots."""
    require_unused(out)
    corpus = read_corpus(data, ReadOptions.of(log_format, labels, agents))
    from whowhen.eval.comparison import compare
    from whowhen.report.comparison import write_page

    comparison = compare(results, corpus)
    with new_folder(out) as scratch:
        page = write_page(comparison, scratch)
        write_bytes(scratch / "report.md", page.encode())
        write_json(scratch / "report.json", comparison)
    print(page)
    logger.info("Wrote %s", out)
