"""Commands about single logs."""

import json
from contextlib import closing
from typing import Annotated

import typer

from whowhen import hardware, ranks
from whowhen.cli import judges
from whowhen.cli.arguments import Cache, HardwareName, Ids, Json, Logs, ModelName
from whowhen.data_prep.records import to_record
from whowhen.data_prep.sources import read_selection
from whowhen.errors import InputError
from whowhen.eval.predictions import attribution_record
from whowhen.models.explain import open_explainer
from whowhen.models.locate import locate
from whowhen.models.opening import Options, open_model
from whowhen.recipe import Hardware
from whowhen.recipe_files import load_hardware
from whowhen.report.text import attribution_text, log_text
from whowhen.strategies import STRATEGIES, strategy_name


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
    show_answer: judges.ShowAnswer = None,
    reasons: judges.Reasons = None,
    prompt_tokens: judges.PromptTokens = None,
    max_tokens: judges.MaxTokens = Options.max_tokens,
    concurrency: judges.Concurrency = Options.concurrency,
    timeout: judges.Timeout = Options.timeout,
    dry_run: judges.DryRun = False,
    hardware_name: HardwareName = None,
    cache: Cache = None,
) -> None:
    """Name the agent and the step that made each run fail."""
    strategy, location = strategy_name(strategy), locate(model)
    machine = load_hardware(hardware_name) if hardware_name else Hardware()
    if machine.deepspeed or ranks.count() > 1:
        raise InputError("`attribute` is one process. Use --hardware qlora for a large model, or use `eval`.")
    hardware.start(machine)
    logs, stated = read_selection(sources, ids or ()), machine.model_dump(exclude_unset=True)
    options = Options(show_answer, reasons, prompt_tokens, max_tokens, concurrency, timeout, cache, stated)
    if dry_run:
        if explain:
            raise InputError("--dry-run doesn't count --explain, which adds one request a log. Leave it out.")
        judges.print_estimate(location, options, logs, [strategy])
        return
    explainer = open_explainer(locate(explain), options) if explain else None
    with closing(open_model(location, options).attribute_all(logs, [strategy])) as answers:
        for log, found in zip(logs, answers, strict=True):
            answer = explainer(log, found) if explainer else found
            print(
                json.dumps(attribution_record(answer)) if as_json else attribution_text(log, answer),
                flush=True,
            )


def show(sources: Logs, ids: Ids = None, as_json: Json = False) -> None:
    """Print logs as they were read. Loads no model."""
    for log in read_selection(sources, ids or ()):
        print(json.dumps(to_record(log)) if as_json else log_text(log))
