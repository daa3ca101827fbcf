"""Commands that measure a model or its predictions."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli import judges
from whowhen.cli.arguments import (
    Agents,
    Cache,
    Data,
    Format,
    HardwareName,
    Json,
    Kinds,
    Labels,
    ModelName,
    Out,
    Outcome,
    SecondLabels,
)
from whowhen.data.folds import STANDARD_FOLDS
from whowhen.data.second_labels import read_second_labels
from whowhen.data.sources import read_corpus
from whowhen.logs.read_options import ReadOptions
from whowhen.masking.runs import Masking
from whowhen.models.adapters.attributor import Options
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.ledger import Ledger
from whowhen.recipe import hardware
from whowhen.runtime.files import require_unused
from whowhen.strategies import USUAL_STRATEGIES
from whowhen.workflows import evaluate as evaluating
from whowhen.workflows import fuse as fusing
from whowhen.workflows import score as scoring
from whowhen.workflows.models import ask, gather_requests, most_cost, require_remote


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
    judge: judges.Judge = None,
    ask_below: judges.AskBelow = None,
    show_answer: judges.ShowAnswer = None,
    reasons: judges.Reasons = None,
    prompt_tokens: judges.PromptTokens = None,
    template: judges.Template = None,
    max_tokens: judges.MaxTokens = Options.max_tokens,
    concurrency: judges.Concurrency = Options.concurrency,
    timeout: judges.Timeout = Options.timeout,
    temperature: judges.Temperature = None,
    reasoning_effort: judges.ReasoningEffort = None,
    samples: judges.Samples = 1,
    batch: judges.Batch = None,
    replies: judges.Replies = None,
    dry_run: judges.DryRun = False,
    print_prompts: judges.PrintPrompts = False,
    mask: judges.Mask = None,
    no_mask: judges.NoMask = False,
    hardware_name: HardwareName = None,
    cache: Cache = None,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
    kinds: Kinds = None,
    outcome: Outcome = None,
) -> None:
    """Evaluate a model on DATA, beside the baselines."""
    sampling, ledger = Sampling(temperature, reasoning_effort, samples), Ledger(batch, replies or ())
    options = Options(
        show_answer,
        reasons,
        prompt_tokens,
        max_tokens,
        concurrency,
        timeout,
        cache,
        sampling=sampling,
        ledger=ledger,
        masking=Masking.of(mask, off=no_mask),
        preview=judges.prompt_printer(False, dry_run=dry_run, batch=batch, replies=replies)
        if print_prompts
        else None,
    )
    asked = ask(model, strategies or (), options, template, hardware_name, recipe, judge, ask_below)
    require_remote(asked)
    hardware.start(asked.machine)
    chosen = evaluating.select(
        read_corpus(data, ReadOptions.of(log_format, labels, agents, kinds, outcome)), fold, limit
    )
    if dry_run:
        judges.print_costs(most_cost(asked, chosen.logs))
        return
    if batch or print_prompts:
        gather_requests(asked, chosen.logs)
    else:
        print(evaluating.evaluate(asked, chosen, out))
    ledger.settle()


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
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
    kinds: Kinds = None,
    outcome: Outcome = None,
) -> None:
    """Score anyone's predictions by exact match. A log without one counts as wrong."""
    reading = replace(ReadOptions.of(log_format, labels, agents, kinds, outcome), second_labels=second_labels)
    corpus = read_corpus(data, reading)
    scored = scoring.score(predictions, corpus, strategy, read_second_labels(corpus, reading))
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
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
    kinds: Kinds = None,
    outcome: Outcome = None,
) -> None:
    """Measure fusion from held-out scores and stored rankings. Loads no model."""
    reading = ReadOptions.of(log_format, labels, agents, kinds, outcome)
    print(fusing.fuse(result, rankings, read_corpus(data, reading), reading, out, note))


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
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
    kinds: Kinds = None,
    outcome: Outcome = None,
) -> None:
    """Compare results on the logs that they share, in Markdown with plots, LaTeX and CSV."""
    require_unused(out)
    reading = replace(ReadOptions.of(log_format, labels, agents, kinds, outcome), second_labels=second_labels)
    corpus = read_corpus(data, reading)
    second = read_second_labels(corpus, reading)
    print(scoring.report(results, corpus, out, strategies or (), second, pooled or ()))
