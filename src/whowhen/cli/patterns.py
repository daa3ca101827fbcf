"""The command that groups failed runs."""

import json
import logging
from typing import Annotated

import typer

from whowhen.cli import model_flags, pages
from whowhen.cli.arguments import (
    Html,
    Json,
    Logs,
    ModelName,
    ReadingFlags,
    Strategy,
)
from whowhen.cli.model_flags import ModelFlags
from whowhen.cli.reading import readable_logs
from whowhen.errors import InputError
from whowhen.models.load import load
from whowhen.reports.patterns.printing import TOP, pattern_record, patterns_text
from whowhen.runtime.files import changing
from whowhen.workflows import attribute as attributing
from whowhen.workflows import patterns as finding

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
        typer.Option(metavar="VALUE", help="The newest value of --by. Default: by version or start time."),
    ] = None,
    fail_on_rise: Annotated[
        bool,
        typer.Option("--fail-on-rise", help=f"Exit with {ROSE} if the failure rate, or a pattern's, rose."),
    ] = False,
    top: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="Describe this many, and any that changed. --json has all."),
    ] = TOP,
    as_json: Json = False,
    html: Html = None,
    strategy: Strategy = None,
    judge: model_flags.Judge = None,
    ask_below: model_flags.AskBelow = None,
    *,
    flags: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Group failed runs by what went wrong, and say which groups changed."""
    options = flags.options(judge=judge, ask_below=ask_below)
    loaded = load(model, options)
    strategies = loaded.one_strategy(strategy)
    if fail_on_rise and by is None:
        raise InputError("--fail-on-rise compares the values of a key. Add --by, as in --by release.")
    if html or fail_on_rise:
        flags.require_answers("--html" if html else "--fail-on-rise")
    pages.check(html)
    attributing.start(loaded)
    with readable_logs(sources, reading.options()) as logs:
        values = finding.compared(logs, by, newest)
        if fail_on_rise and values:
            to_judge = finding.decides_outcomes(loaded, strategies)
            finding.require_verdict(logs, {}, values, options.masking, to_judge)
        named = max(top, finding.NAMED)
        if flags.dry_run:
            model_flags.print_costs(finding.costs(loaded, logs, strategies, named))
            return
        report, answers = finding.find(loaded, logs, strategies, values, options.masking, named)
        options.ledger.settle()
        if report is None or flags.batch or flags.print_prompts:
            return
        if as_json:
            finding.warn_of_caveats(report)
            for own in report.patterns:
                print(json.dumps(pattern_record(own)))
        else:
            print(patterns_text(report, top))
        if html and (failed := finding.failures(logs, answers)):
            answered = [answers.get(log.id) for log in failed]
            pages.write(html, failed, answered, options.masking, report, loaded)
        elif html:
            with changing(html):
                html.unlink(missing_ok=True)  # or an earlier page's failures would pass for this command's
            logger.warning("%s: there is no page, because no run failed.", html)
        if fail_on_rise and values:
            finding.require_verdict(logs, answers, values, options.masking)
    if fail_on_rise and report.summary.rising:
        if report.summary.change and report.summary.change.rising:
            logger.error("Rose in the newest %s: the total failure rate.", by)
        for own in report.patterns:
            if own.rising:
                logger.error("Rose in the newest %s: %s", by, own.description)
        raise typer.Exit(ROSE)
