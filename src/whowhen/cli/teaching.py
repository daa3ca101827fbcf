"""The command that has a model label runs."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli import judges
from whowhen.cli.arguments import DATA_HELP, Agents, Cache, Format, HardwareName, Kinds, Labels, Outcome
from whowhen.cli.reading import readable_logs
from whowhen.logs.folders import is_labels
from whowhen.logs.read_options import ReadOptions
from whowhen.masking.runs import Masking
from whowhen.models.adapters.attributor import Options
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.ledger import Ledger
from whowhen.reports.markup import markdown
from whowhen.workflows import attribute as attributing
from whowhen.workflows import label as labelling
from whowhen.workflows.models import ask, gather_requests, most_cost, require_remote

logger = logging.getLogger(__name__)


def _print(labelled: labelling.Labelled) -> None:
    missing = f" {len(labelled.missing)} have no answer yet." * bool(labelled.missing)
    print(f"{labelled.labels} runs are model-labelled in {labelled.path}.{missing}")
    rows = [
        [
            *(own.id, own.why, "-" if own.step is None else f"{own.step} ({own.probability:.2f})"),
            "-" if own.own_step is None else str(own.own_step),
        ]
        for own in labelled.review
    ]
    if rows:
        print(
            "\nA person's look is worth most on these runs. Mark them on the page of `whowhen show --html`:\n"
        )
        print(markdown(["Run", "Why"], ["Teacher's step", "Our step"], rows))


def label(
    sources: Annotated[list[str], typer.Argument(metavar="DATA...", help=DATA_HELP)],
    teacher: Annotated[str, typer.Option(metavar="MODEL", help="A chat model, such as openai:NAME.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new labels file, or one to add to.")],
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="Our own, for a second opinion on each label.")
    ] = "evidence",
    review: Annotated[
        int, typer.Option(min=0, metavar="N", help="List this many runs for a person to check.")
    ] = labelling.REVIEW,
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
    """Have a model label each failed run, for `train` to learn from."""
    options = Options(
        *(show_answer, reasons, prompt_tokens, max_tokens, concurrency, timeout, cache),
        sampling=Sampling(temperature, reasoning_effort, samples),
        ledger=Ledger(batch, replies or ()),
        masking=Masking.of(mask, off=no_mask),
        preview=judges.prompt_printer(False, dry_run=dry_run, batch=batch, replies=replies)
        if print_prompts
        else None,
    )
    asked, out = ask(teacher, ["ranked"], options, template, hardware_name), out.expanduser()
    require_remote(asked)
    attributing.start(asked)
    reading = replace(ReadOptions.of(log_format, labels, agents, kinds, outcome), second_labels=out)
    with readable_logs(sources, reading) as logs:
        if dry_run:
            judges.print_costs(most_cost(asked, labelling.unlabelled(asked, logs, out)))
        elif print_prompts:
            gather_requests(asked, labelling.unlabelled(asked, logs, out))
        elif (labelled := labelling.label(asked, logs, out, model, review)) and not batch:
            _print(labelled)
            if not is_labels(out):
                logger.info("Pass it as --labels. Beside the logs, NAME.labels.jsonl is found by itself.")
