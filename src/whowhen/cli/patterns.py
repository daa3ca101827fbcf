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
from whowhen.workflows import attribute as attributing
from whowhen.workflows import patterns as finding
from whowhen.workflows.attribute import most_cost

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
    judge: model_flags.Judge = None,
    ask_below: model_flags.AskBelow = None,
    *,
    flags: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Group failed runs by what went wrong, and say which groups changed."""
    options = flags.options(judge=judge, ask_below=ask_below)
    loaded = load(model, options)
    strategies = loaded.strategies([strategy])
    if fail_on_rise and by is None:
        raise InputError("--fail-on-rise compares the values of a key. Add --by, as in --by release.")
    if html or fail_on_rise:
        flags.require_answers("--html" if html else "--fail-on-rise")
    pages.check(html)
    attributing.start(loaded)
    with readable_logs(sources, reading.options()) as logs:
        values = finding.compared(logs, by, newest)
        if fail_on_rise and values and len(values.totals) == 1:
            raise InputError(f"--fail-on-rise could never fail with one {by}. Pass earlier runs too.")
        if flags.dry_run:
            model_flags.print_costs(most_cost(loaded, finding.unlabelled(logs), strategies))
            return
        answers = finding.answers_for(loaded, logs, strategies)
        options.ledger.settle()
        if flags.batch or flags.print_prompts:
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
