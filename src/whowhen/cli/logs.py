"""Commands about single logs."""

import json
import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from whowhen import hardware, ranks
from whowhen.cli import judges
from whowhen.cli.arguments import (
    Agents,
    Cache,
    Format,
    HardwareName,
    Html,
    Ids,
    Json,
    Labels,
    Logs,
    ModelName,
)
from whowhen.cli.reading import readable_logs
from whowhen.data_prep.corpus import listed
from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.records import to_record
from whowhen.errors import InputError
from whowhen.eval.predictions import attribution_record
from whowhen.models.explain import open_explainer
from whowhen.models.locate import locate
from whowhen.models.opening import Options, open_model
from whowhen.recipe import Hardware
from whowhen.recipe_files import load_hardware
from whowhen.report.text import attribution_text, blame_summary, log_text
from whowhen.strategies import STRATEGIES, strategy_name
from whowhen.trajectory import Attribution, Trajectory

logger = logging.getLogger(__name__)


def _check_page(path: Path | None) -> None:
    if path:
        from whowhen.report.page import check_page_path

        check_page_path(path)


def _write_page(path: Path, logs: Sequence[Trajectory], answers: Sequence[Attribution] | None) -> None:
    from whowhen.report.page import write_page

    write_page(path, logs, answers)
    logger.info("Wrote %s", path)


def _failed(logs: Sequence[Trajectory]) -> list[Trajectory]:
    if passed := [log.id for log in logs if log.succeeded]:
        logger.warning(
            "Skipped %d of %d runs that are marked successful (%s). Pass --id to attribute one all the same.",
            len(passed),
            len(logs),
            listed(passed),
        )
    return [log for log in logs if not log.succeeded]


def attribute(
    sources: Logs,
    model: ModelName = None,
    strategy: Annotated[
        str, typer.Option(metavar="S", help=f"One of {', '.join(STRATEGIES)}.")
    ] = "all_at_once",
    explain: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A generator or chat model, to say why the step is wrong."),
    ] = None,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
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
    """Name the agent and the step that made each run fail."""
    strategy, location = strategy_name(strategy), locate(model)
    machine = load_hardware(hardware_name) if hardware_name else Hardware()
    if machine.deepspeed or ranks.count() > 1:
        raise InputError("`attribute` is one process. Use --hardware qlora for a large model, or use `eval`.")
    if dry_run and explain:
        raise InputError("--dry-run doesn't count --explain, which adds one request a log. Leave it out.")
    if dry_run and html:
        raise InputError("--dry-run gives no answers to put on a page. Leave out --html.")
    _check_page(html)
    hardware.start(machine)
    stated = machine.model_dump(exclude_unset=True)
    options = Options(show_answer, reasons, prompt_tokens, max_tokens, concurrency, timeout, cache, stated)
    with readable_logs(sources, ReadOptions.of(log_format, labels, agents), ids or ()) as read:
        if not (logs := read if ids else _failed(read)):
            if html:
                logger.warning("%s: not written, because no run was attributed.", html)
            return
        if dry_run:
            judges.print_estimate(location, options, logs, [strategy])
            return
        explainer, answers = open_explainer(locate(explain), options) if explain else None, []
        with closing(open_model(location, options).attribute_all(logs, [strategy])) as attributed:
            for log, found in zip(logs, attributed, strict=True):
                answers.append(answer := explainer(log, found) if explainer else found)
                print(
                    json.dumps(attribution_record(answer)) if as_json else attribution_text(log, answer),
                    flush=True,
                )
        if len(answers) > 1 and not as_json:
            print(blame_summary(answers))
        if html:
            _write_page(html, logs, answers)


def show(
    sources: Logs,
    ids: Ids = None,
    as_json: Json = False,
    html: Html = None,
    log_format: Format = None,
    labels: Labels = None,
    agents: Agents = None,
) -> None:
    """Print logs as they were read. Loads no model."""
    _check_page(html)
    with readable_logs(sources, ReadOptions.of(log_format, labels, agents), ids or ()) as logs:
        if as_json or not html:
            for log in logs:
                print(json.dumps(to_record(log)) if as_json else log_text(log))
        if html:
            _write_page(html, logs, None)
