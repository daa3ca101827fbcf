"""The options that `eval` and `attribute` have for their model, and the dry run."""

from collections.abc import Sequence
from typing import Annotated

import typer

from whowhen.errors import InputError
from whowhen.models.dry_run import CostliestResponder
from whowhen.models.locate import Location
from whowhen.models.opening import Options, open_remote
from whowhen.progress import progress
from whowhen.report.tables import markdown
from whowhen.trajectory import Trajectory

_CHAT, _REMOTE = "Chat models", "Remote models"

ShowAnswer = Annotated[
    bool | None,
    typer.Option("--show-answer/--hide-answer", help="Show the correct answer. Default: no, or as trained."),
]
Reasons = Annotated[
    bool | None,
    typer.Option(
        "--reasons/--no-reasons", help="Ask why. Default: yes, or as trained.", rich_help_panel=_CHAT
    ),
]
PromptTokens = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Fit each prompt to this many tokens.", rich_help_panel=_CHAT),
]
MaxTokens = Annotated[
    int,
    typer.Option(min=1, metavar="N", help="The longest reply, with its thinking.", rich_help_panel=_REMOTE),
]
Concurrency = Annotated[
    int, typer.Option(min=1, max=256, metavar="N", help="Requests in flight.", rich_help_panel=_REMOTE)
]
Timeout = Annotated[
    float,
    typer.Option(min=0.01, max=86400, metavar="SECONDS", help="For one request.", rich_help_panel=_REMOTE),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Estimate the tokens, and send nothing.", rich_help_panel=_REMOTE)
]


def print_estimate(
    location: Location, options: Options, logs: Sequence[Trajectory], strategies: Sequence[str]
) -> None:
    if not location.remote:
        raise InputError(f"{location.name}: runs locally, and --dry-run is for remote models. Leave it out.")
    rows = []
    for strategy in strategies:
        responder = CostliestResponder()
        answers = open_remote(location, options, responder).attribute_all(logs, [strategy])
        tokens = sum(answer.tokens for answer in progress(strategy, answers, len(logs)))
        rows.append(
            [
                strategy,
                *(f"{n:,}" for n in (responder.requests, tokens, responder.requests * options.max_tokens)),
            ]
        )
    print(markdown(["Strategy"], ["Requests", "Prompt tokens", "Reply tokens"], rows))
    print(
        "\nAn estimate of the most that this can take: every search runs to its end, every "
        "reply reaches --max-tokens, and nothing is cached. No request was sent."
    )
