"""Commands about single logs."""

import json
from typing import Annotated

import typer

from whowhen.api import load_model
from whowhen.cli.arguments import Ids, Json, Logs, ModelName
from whowhen.data_prep.records import to_record
from whowhen.data_prep.sources import read_selection
from whowhen.eval.predictions import attribution_record
from whowhen.report.text import attribution_text, log_text
from whowhen.strategies import STRATEGIES, strategy_name


def attribute(
    sources: Logs,
    model: ModelName = None,
    strategy: Annotated[
        str, typer.Option(metavar="S", help=f"One of {', '.join(STRATEGIES)}.")
    ] = "all_at_once",
    ids: Ids = None,
    as_json: Json = False,
) -> None:
    """Name the agent and the step that made each run fail."""
    strategy = strategy_name(strategy)
    logs = read_selection(sources, ids or ())
    loaded = load_model(model)
    for log in logs:
        answer = loaded.attribute(log, strategy)
        print(
            json.dumps(attribution_record(answer)) if as_json else attribution_text(log, answer), flush=True
        )


def show(sources: Logs, ids: Ids = None, as_json: Json = False) -> None:
    """Print logs as they were read. Loads no model."""
    for log in read_selection(sources, ids or ()):
        print(json.dumps(to_record(log)) if as_json else log_text(log))
