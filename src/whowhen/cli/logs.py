"""Commands about single logs."""

import json
import logging
from contextlib import closing
from typing import Annotated

import typer

from whowhen.cli import judges, pages
from whowhen.cli.arguments import (
    Agents,
    Cache,
    Format,
    HardwareName,
    Html,
    Ids,
    Json,
    Kinds,
    Labels,
    Logs,
    ModelName,
    Outcome,
    Strategy,
)
from whowhen.cli.reading import arriving_logs, readable_logs
from whowhen.errors import InputError
from whowhen.evaluation.predictions import attribution_record
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import to_record
from whowhen.masking.runs import Masking
from whowhen.models.adapters.attributor import Options
from whowhen.models.adapters.model_names import locate
from whowhen.models.chat.completions import Sampling
from whowhen.models.chat.ledger import Ledger
from whowhen.reports.text import attribution_text, blame_summary, log_text
from whowhen.workflows import attribute as attributing
from whowhen.workflows.models import ask, most_cost, require_remote

logger = logging.getLogger(__name__)


def attribute(
    sources: Logs,
    model: ModelName = None,
    strategy: Strategy = "all_at_once",
    explain: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A generator or chat model, to say why the step is wrong."),
    ] = None,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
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
    """Name the agent and the step that made each run fail."""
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
        preview=judges.prompt_printer(as_json, dry_run=dry_run, batch=batch, replies=replies, html=html)
        if print_prompts
        else None,
    )
    asked = ask(model, [strategy], options, template, hardware_name, judge=judge, ask_below=ask_below)
    explainer = locate(explain) if explain else None
    require_remote(asked, explainer)
    if dry_run and explain:
        raise InputError("--dry-run doesn't count --explain, which adds one request a log. Leave it out.")
    if (dry_run or batch) and html:
        flag = "--dry-run" if dry_run else "--batch"
        raise InputError(f"{flag} gives no answers to put on a page. Leave out --html.")
    pages.check(html)
    attributing.start(asked)
    reading = ReadOptions.of(log_format, labels, agents, kinds, outcome)
    with arriving_logs(sources, reading, ids or (), wait=dry_run) as read:
        batches = filter(None, read if ids else map(attributing.failed_runs, read))
        if dry_run:
            for part in batches:
                judges.print_costs(most_cost(asked, part))
            return
        logs, answers = [], []
        with closing(attributing.attribute(asked, batches, explainer)) as answered:
            for log, answer in answered:
                if batch or print_prompts:
                    continue
                # A stream may have no end, so only what will be used is kept.
                logs += [log] * bool(html)
                answers += [answer] * bool(html or not as_json)
                print(
                    json.dumps(attribution_record(answer)) if as_json else attribution_text(log, answer),
                    flush=True,
                )
        if len(answers) > 1 and not as_json:
            print(blame_summary(answers))
        if html and logs:
            pages.write(html, logs, answers, options.masking)
        elif html:
            logger.warning("%s: not written, because no run was attributed.", html)
        ledger.settle()


def show(
    sources: Logs,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
    mask: judges.Mask = None,
    no_mask: judges.NoMask = False,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
    kinds: Kinds = None,
    outcome: Outcome = None,
) -> None:
    """Print logs as they were read. Loads no model."""
    masking = Masking.of(mask, off=no_mask)
    if mask and not html:
        raise InputError("--mask: `show` masks only its page. Add --html FILE, or leave out --mask.")
    pages.check(html)
    with readable_logs(
        sources, ReadOptions.of(log_format, labels, agents, kinds, outcome), ids or ()
    ) as logs:
        if as_json or not html:
            for log in logs:
                print(json.dumps(to_record(log)) if as_json else log_text(log))
        if html:
            pages.write(html, logs, None, masking)
