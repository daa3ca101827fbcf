"""Arguments that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from whowhen.logs.read_options import ReadOptions, cut_off, pairs_in, read_instructions
from whowhen.strategies import STRATEGIES

DATA_HELP = "A file, a folder, phoenix:PROJECT, langfuse:, or a name from `whowhen datasets`."
RECIPE_HELP = "A YAML file, or a built-in name such as quickstart or classifier-cpu."

RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help=RECIPE_HELP)]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Recipe settings, as in training.num_train_epochs=2."),
]
Data = Annotated[list[str], typer.Option("--data", metavar="DATA", help=f"{DATA_HELP} Repeatable.")]
RecipeData = Annotated[
    list[str] | None,
    typer.Option(
        "--data",
        metavar="DATA",
        help=f"{DATA_HELP} DATA:0.5 halves its weight. Repeatable. Default: the recipe's.",
    ),
]
Exclude = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="DATA", help="Drop every log whose task is in this data. Repeatable."),
]
SecondLabels = Annotated[
    Path | None,
    typer.Option(
        "--second-labels", metavar="FILE", help="Also score against a labels file or AgentRx's ground truth."
    ),
]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="A new or empty folder.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="general (default), evidence, an adapter, a chat model, openai:NAME or py:MODULE:FUNCTION.",
    ),
]
Strategy = Annotated[
    str | None,
    typer.Option(
        metavar="S",
        help=f"One of {', '.join(STRATEGIES)}, or py:MODULE:FUNCTION. "
        "Default: all_at_once, or ranked for a remote model.",
    ),
]
Cache = Annotated[
    Path | None,
    typer.Option(
        "--cache", metavar="DIR", help="Where to keep frozen layers' output, answers and remote replies."
    ),
]
HardwareName = Annotated[
    str | None,
    typer.Option(
        "--hardware",
        metavar="HARDWARE",
        help="A YAML file, or cpu, int8, one-gpu, qlora, zero2, zero3 or zero3-offload.",
    ),
]
Resumable = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="A new folder, or this command's own to resume.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Html = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write an offline page, to read and label runs."),
]
Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help=DATA_HELP)]
Ids = Annotated[
    list[str] | None, typer.Option("--id", metavar="ID", help="Only the log with this id. Repeatable.")
]

_READING = "Reading logs"

Format = Annotated[
    str | None,
    typer.Option(
        "--format", metavar="NAME", help="Default: recognised from the content.", rich_help_panel=_READING
    ),
]
Labels = Annotated[
    list[Path] | None,
    typer.Option(
        "--labels",
        metavar="FILE",
        help="Labels and tasks, as JSON Lines. Repeatable. Default: labels.jsonl beside the logs.",
        rich_help_panel=_READING,
    ),
]
Agents = Annotated[
    list[str] | None,
    typer.Option("--agent", metavar="OLD=NEW", help="Rename an agent. Repeatable.", rich_help_panel=_READING),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kind",
        metavar="NAME=KIND",
        help="Say that a speaker is an agent, tool, user or system. Repeatable.",
        rich_help_panel=_READING,
    ),
]
Outcome = Annotated[
    str | None,
    typer.Option(
        "--outcome",
        metavar="KEY[=VALUE]",
        help="The run's key that tells whether it succeeded, and the value that means it did.",
        rich_help_panel=_READING,
    ),
]
Instructions = Annotated[
    Path | None,
    typer.Option(
        "--instructions",
        metavar="FILE",
        help="The agents' system prompt or policy, for runs whose log lacks it.",
        rich_help_panel=_READING,
    ),
]
Since = Annotated[
    str | None,
    typer.Option(
        "--since",
        metavar="TIME",
        help="Only a tracer's recent runs, as in 24h, 7d or 2030-01-31.",
        rich_help_panel=_READING,
    ),
]


@dataclass(frozen=True)
class ReadingFlags:
    log_format: Format = None
    labels: Labels = None
    agents: Agents = None
    kinds: Kinds = None
    outcome: Outcome = None
    instructions: Instructions = None
    since: Since = None

    def options(self) -> ReadOptions:
        return ReadOptions(
            format=self.log_format,
            labels=self.labels or (),
            agents=pairs_in(self.agents, "--agent", "OLD=NEW"),
            kinds=pairs_in(self.kinds, "--kind", "NAME=KIND"),
            outcome=self.outcome,
            instructions=read_instructions(self.instructions),
            since=cut_off(self.since),
        )
