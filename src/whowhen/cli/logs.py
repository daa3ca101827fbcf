"""Commands about single logs."""

import json
import logging
from contextlib import closing
from typing import Annotated

import typer

from whowhen.cli import model_flags, pages
from whowhen.cli.arguments import (
    Html,
    Ids,
    Json,
    Logs,
    ModelName,
    ReadingFlags,
    Strategy,
)
from whowhen.cli.model_flags import ModelFlags
from whowhen.cli.reading import arriving_logs, readable_logs
from whowhen.errors import InputError
from whowhen.evaluation.predictions import attribution_record
from whowhen.logs.run_fields import to_record
from whowhen.masking.runs import MaskedRun, Masking
from whowhen.models.load import load
from whowhen.reports.text import attribution_text, blame_summary, log_text
from whowhen.workflows import attribute as attributing
from whowhen.workflows.attribute import most_cost
from whowhen.workflows.write_back import WriteBack

logger = logging.getLogger(__name__)


def attribute(
    sources: Logs,
    model: ModelName = None,
    strategy: Strategy = None,
    explain: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A generator or chat model, to say why the step is wrong."),
    ] = None,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
    judge: model_flags.Judge = None,
    ask_below: model_flags.AskBelow = None,
    write_back: Annotated[
        bool,
        typer.Option("--write-back", help="Put each answer on its span, in the tracer that it came from."),
    ] = False,
    *,
    flags: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Name the agent and the step that made each run fail."""
    loaded = load(model, flags.options(as_json, judge=judge, ask_below=ask_below, explain=explain))
    strategies = loaded.one_strategy(strategy)
    if flags.dry_run and explain:
        raise InputError("--dry-run doesn't count --explain, which adds one request a log. Leave it out.")
    if html:
        flags.require_answers("--html")
    if write_back:
        flags.require_answers("--write-back")
    writer = WriteBack(sources) if write_back else None
    pages.check(html)
    attributing.start(loaded)
    with arriving_logs(
        [writer.tracer] if writer else sources, reading.options(), ids or (), wait=flags.dry_run
    ) as read:
        # A stream may have no end, so only what will be used is kept.
        logs, answers, printed = [], [], []
        for arrived in read:
            if writer:
                writer.withdraw(log for log in arrived if log.succeeded)
            if not (part := arrived if ids else attributing.failed_runs(arrived)):
                continue
            if flags.dry_run:
                model_flags.print_costs(most_cost(loaded, part, strategies))
                continue
            with closing(attributing.attribute(loaded, part, strategies)) as answered:
                for log, answer in answered:
                    if flags.batch or flags.print_prompts:
                        continue
                    if html:
                        logs.append(log)
                        answers.append(answer)
                    run = MaskedRun(log, loaded.options.masking)
                    shown = run.answer(answer)
                    if writer:
                        writer.add(run.log, shown, loaded)
                    if as_json:
                        print(json.dumps(attribution_record(shown)), flush=True)
                    else:
                        printed.append(shown)
                        print(attribution_text(run.log, shown), flush=True)
        if len(printed) > 1:
            print(blame_summary(printed))
        if html and logs:
            pages.write(html, logs, answers, loaded.options.masking, model=loaded)
        elif html:
            logger.warning("%s: not written, because no run was attributed.", html)
        if not flags.dry_run:
            loaded.options.ledger.settle()
        if writer:
            writer.finish()


def show(
    sources: Logs,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
    mask: model_flags.Mask = None,
    no_mask: model_flags.NoMask = False,
    *,
    reading: ReadingFlags,
) -> None:
    """Print logs as they were read. Loads no model."""
    masking = Masking.of(mask, off=no_mask)
    if mask and as_json and not html:
        raise InputError("--mask: `show --json` prints logs unchanged. Leave out --json or --mask.")
    pages.check(html)
    with readable_logs(sources, reading.options(), ids or ()) as logs:
        if as_json:
            for log in logs:
                print(json.dumps(to_record(log)))
        elif not html:
            for run in masking.apply(logs, "the output"):
                print(log_text(run.log))
        if html:
            pages.write(html, logs, None, masking)
