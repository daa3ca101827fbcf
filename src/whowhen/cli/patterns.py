"""The command that groups failed runs."""

import json
import logging
from typing import Annotated

import typer

from whowhen.cli import judges, pages
from whowhen.cli.arguments import (
    Agents,
    Cache,
    Format,
    HardwareName,
    Html,
    Json,
    Kinds,
    Labels,
    Logs,
    ModelName,
    Outcome,
    Strategy,
)
from whowhen.cli.reading import readable_logs
from whowhen.errors import InputError
from whowhen.logs.read_options import ReadOptions
from whowhen.masking.runs import Masking
from whowhen.models.adapters.attributor import Options
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.ledger import Ledger
from whowhen.reports.patterns.printing import TOP, pattern_record, patterns_text
from whowhen.workflows import attribute as attributing
from whowhen.workflows import patterns as finding
from whowhen.workflows.models import ask, most_cost, require_remote

logger = logging.getLogger(__name__)

ROSE = 3  # 2 is bad input, and 1 a crash


def patterns(
    sources: Logs,
    model: ModelName = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="KEY", help="Compare rates by `day`, or by a key of the runs such as `release`."
        ),
    ] = None,
    newest: Annotated[
        str | None,
        typer.Option(metavar="VALUE", help="The newest value of --by. Default: by start time, else by name."),
    ] = None,
    fail_on_rise: Annotated[
        bool,
        typer.Option("--fail-on-rise", help=f"Exit with {ROSE} if the newest value shows a pattern's rise."),
    ] = False,
    top: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Describe this many, and any that changed. --json has all."),
    ] = TOP,
    as_json: Json = False,
    html: Html = None,
    strategy: Strategy = "all_at_once",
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
    """Group failed runs by what went wrong, and say which groups changed."""
    options = Options(
        *(show_answer, reasons, prompt_tokens, max_tokens, concurrency, timeout, cache),
        sampling=Sampling(temperature, reasoning_effort, samples),
        ledger=Ledger(batch, replies or ()),
        masking=Masking.of(mask, off=no_mask),
    )
    asked = ask(model, [strategy], options, template, hardware_name, judge=judge, ask_below=ask_below)
    require_remote(asked)
    if fail_on_rise and by is None:
        raise InputError("--fail-on-rise compares the values of a key. Add --by, as in --by release.")
    if (dry_run or batch) and (html or fail_on_rise):
        flag, other = "--dry-run" if dry_run else "--batch", "--html" if html else "--fail-on-rise"
        raise InputError(f"{flag} finds no patterns. Leave out {other}.")
    pages.check(html)
    attributing.start(asked)
    with readable_logs(sources, ReadOptions.of(log_format, labels, agents, kinds, outcome)) as logs:
        values = finding.compared(logs, by, newest)
        if fail_on_rise and values and len(values.totals) == 1:
            raise InputError(f"--fail-on-rise could never fail with one {by}. Pass earlier runs too.")
        if dry_run:
            judges.print_costs(most_cost(asked, finding.unlabelled(logs)))
            return
        answers = finding.answers_for(asked, logs)
        options.ledger.settle()
        if batch:
            return
        found = finding.masked_patterns(logs, answers, values, options.masking)
        if as_json:
            for own in found:
                print(json.dumps(pattern_record(own)))
        else:
            print(patterns_text(found, len(logs), by, top))
        if html and (failed := [log for log in logs if not log.succeeded]):
            pages.write(html, failed, [answers.get(log.id) for log in failed], options.masking, found)
        elif html:
            logger.warning("%s: not written, because no run failed.", html)
    if fail_on_rise and (rising := [own for own in found if own.rising]):
        for own in rising:
            logger.error("Rose in the newest %s: %s", by, own.description)
        raise typer.Exit(ROSE)
