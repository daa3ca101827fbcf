"""The options that `eval` and `attribute` have for their model, and the dry run."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated

import typer

from whowhen.errors import InputError
from whowhen.models.chat.preview import Preview
from whowhen.models.chat.prompts import Messages
from whowhen.reports.markup import markdown, printable
from whowhen.workflows.models import Cost

_CHAT, _REMOTE, _MASKING = "Chat models", "Remote models", "Masking, in remote prompts and the page"

Judge = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="A chat model, whose ranking is fused with the model's scores."),
]
AskBelow = Annotated[
    float | None,
    typer.Option(metavar="P", help="Ask the judge only where the model's best score is under P."),
]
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
Template = Annotated[
    str | None,
    typer.Option(metavar="py:MODULE:FUNCTION", help="Your own wording of the prompt.", rich_help_panel=_CHAT),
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
    typer.Option(
        min=0.01,
        max=86400,
        metavar="SECONDS",
        help="For one request, with its retries.",
        rich_help_panel=_REMOTE,
    ),
]
Temperature = Annotated[
    float | None,
    typer.Option(metavar="T", help="Default: 0, or 1 for several samples.", rich_help_panel=_REMOTE),
]
ReasoningEffort = Annotated[
    str | None,
    typer.Option(metavar="LEVEL", help="Such as low, medium or high.", rich_help_panel=_REMOTE),
]
Samples = Annotated[
    int, typer.Option(metavar="N", help="Ask each question this often, and vote.", rich_help_panel=_REMOTE)
]
Batch = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Write the requests as an OpenAI batch, and send nothing.",
        rich_help_panel=_REMOTE,
    ),
]
Replies = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FILE", help="Take the replies from a batch's output. Repeatable.", rich_help_panel=_REMOTE
    ),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Estimate the tokens, and send nothing.", rich_help_panel=_REMOTE)
]
PrintPrompts = Annotated[
    bool,
    typer.Option(
        "--print-prompts", help="Print what would be sent, and send nothing.", rich_help_panel=_REMOTE
    ),
]
Mask = Annotated[
    list[str] | None,
    typer.Option(
        metavar="WHAT",
        help="Beside keys: emails, phones or re:PATTERN. Repeatable.",
        rich_help_panel=_MASKING,
    ),
]
NoMask = Annotated[
    bool, typer.Option("--no-mask", help="Leave keys and tokens in.", rich_help_panel=_MASKING)
]


def prompt_printer(as_json: bool, **others: object) -> Preview:
    """`others` are the command's options that can't go with --print-prompts."""
    for name in filter(others.get, others):
        raise InputError(f"--print-prompts only prints. Leave out --{name.replace('_', '-')}.")

    def show(model: str, messages: Messages) -> None:
        if as_json:
            print(json.dumps({"model": model, "messages": messages}))
        else:
            print(printable("\n".join([f"=== To {model} ===", *(own["content"] for own in messages), ""])))

    return show


def print_costs(costs: Sequence[Cost]) -> None:
    rows = ([strategy, *(f"{n:,}" for n in counts)] for strategy, *counts in map(astuple, costs))
    print(markdown(["Strategy"], ["Requests", "Prompt tokens", "Reply tokens"], rows))
    print(
        "\nAn estimate of the most that this can take: every search runs to its end, every "
        "reply reaches --max-tokens, and nothing is cached. No request was sent."
    )
