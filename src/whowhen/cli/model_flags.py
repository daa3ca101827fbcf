"""The flags that say how a model is used, which `attribute`, `patterns`, `label` and `eval` share."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from whowhen.cli.arguments import Cache, HardwareName
from whowhen.errors import InputError
from whowhen.masking.runs import Masking
from whowhen.models.chat.prompts import Messages
from whowhen.models.options import Options
from whowhen.reports.markup import markdown, printable
from whowhen.workflows.attribute import Cost

_CHAT, _REMOTE, _MASKING = "Chat models", "Remote models", "Masking"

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
BatchTokens = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="N",
        help="Split a batch into files of at most N prompt tokens.",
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
        help="Beside secrets: emails, phones or re:PATTERN. Repeatable.",
        rich_help_panel=_MASKING,
    ),
]
NoMask = Annotated[bool, typer.Option("--no-mask", help="Leave secrets in.", rich_help_panel=_MASKING)]


@dataclass(frozen=True)
class ModelFlags:
    show_answer: ShowAnswer = None
    reasons: Reasons = None
    prompt_tokens: PromptTokens = None
    template: Template = None
    max_tokens: MaxTokens = Options.max_tokens
    concurrency: Concurrency = Options.concurrency
    timeout: Timeout = Options.timeout
    temperature: Temperature = None
    reasoning_effort: ReasoningEffort = None
    samples: Samples = 1
    batch: Batch = None
    batch_tokens: BatchTokens = None
    replies: Replies = None
    dry_run: DryRun = False
    print_prompts: PrintPrompts = False
    mask: Mask = None
    no_mask: NoMask = False
    hardware_name: HardwareName = None
    cache: Cache = None

    def options(self, as_json: bool = False, **others: Any) -> Options:
        """Return the model's options. `as_json` prints prompts as JSON; `others` are a command's own."""
        if self.print_prompts:
            for flag, given in (
                ("--dry-run", self.dry_run),
                ("--batch", self.batch),
                ("--replies", self.replies),
            ):
                if given:
                    raise InputError(f"--print-prompts only prints. Leave out {flag}.")
        options = Options.of(
            self.batch,
            show_answer=self.show_answer,
            reasons=self.reasons,
            prompt_tokens=self.prompt_tokens,
            template=self.template,
            max_tokens=self.max_tokens,
            concurrency=self.concurrency,
            timeout=self.timeout,
            temperature=self.temperature,
            reasoning_effort=self.reasoning_effort,
            samples=self.samples,
            batch_tokens=self.batch_tokens,
            replies=self.replies or (),
            hardware=self.hardware_name,
            cache=self.cache,
        )
        preview = partial(_print_prompt, as_json) if self.print_prompts else None
        return replace(options, masking=Masking.of(self.mask, off=self.no_mask), preview=preview, **others)

    def require_answers(self, wanted_by: str) -> None:
        """Refuse a flag that needs answers beside one that gives none."""
        flags = {"--dry-run": self.dry_run, "--batch": self.batch, "--print-prompts": self.print_prompts}
        for flag, given in flags.items():
            if given:
                raise InputError(f"{flag} gives no answers. Leave out {wanted_by}.")


def _print_prompt(as_json: bool, model: str, messages: Messages) -> None:
    if as_json:
        print(json.dumps({"model": model, "messages": messages}))
    else:
        print(printable("\n".join([f"=== To {model} ===", *(own["content"] for own in messages), ""])))


def print_costs(costs: Sequence[Cost]) -> None:
    rows = ([strategy, *(f"{n:,}" for n in counts)] for strategy, *counts in map(astuple, costs))
    print(markdown(["Strategy"], ["Requests", "Prompt tokens", "Reply tokens"], rows))
    print(
        "\nAn estimate of the most that this can take: every search runs to its end, every "
        "reply reaches --max-tokens, and nothing is cached. No request was sent."
    )
