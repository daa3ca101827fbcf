"""Commands that follow a recipe."""

import os
import re
import shlex
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whowhen.cli.arguments import (
    DATA_HELP,
    RECIPE_HELP,
    Cache,
    Exclude,
    HardwareName,
    Out,
    Overrides,
    ReadingFlags,
    RecipeData,
    RecipeName,
    Resumable,
)
from whowhen.errors import InputError
from whowhen.recipe.yaml_files import parse_overrides
from whowhen.reports.markup import markdown
from whowhen.workflows import run as running
from whowhen.workflows import train as training
from whowhen.workflows.run import Experiment

if TYPE_CHECKING:
    from whowhen.training.plan import Plan

DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check all it can without weights. Print steps, memory and hours.")
]
Start = Annotated[
    str | None,
    typer.Option(
        "--from", metavar="ADAPTER", help="Start a specialist from it, or continue a generator with GRPO."
    ),
]


def _print_counts(counts: dict[str, Any]) -> None:
    for name, value in counts.items():
        if isinstance(value, int):
            print(f"{name.replace('_', ' ')}: {value:,}")


def _print_plan(plan: "Plan") -> None:
    _print_counts(plan.counts)
    for name, share in plan.shares.items():
        print(f"share of {name.replace('_', ' ')}: {share:.1%}")
    rows = [
        [str(count), *(f"{size / 1e9:.1f}" for size in (*astuple(memory), sum(astuple(memory))))]
        for count, memory in plan.memory.items()
    ]
    print("\n" + markdown(["Ranks"], ["Weights", "LoRA and Adam", "Activations", "Total"], rows))
    print("\nEstimated GB on each device, in the largest stage. Leave a fifth more for the allocator.")
    if plan.hours:
        from whowhen.training.hours import ASSUMED

        stages = plan.hours | {"Total": sum(plan.hours.values())}
        print("\n" + markdown(["GPUs"], list(stages), [["1", *(f"{own:.1f}" for own in stages.values())]]))
        print(f"\nEstimated hours, not measured. They assume {ASSUMED}.")


def run(
    recipe_name: RecipeName,
    overrides: Overrides = None,
    data: RecipeData = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new folder, or this run's own to resume. Default: runs/RECIPE."),
    ] = None,
    start_name: Start = None,
    hardware_name: HardwareName = None,
    dry_run: DryRun = False,
    cache: Cache = None,
    exclude: Exclude = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Train and evaluate on held-out tasks or systems, and report."""
    experiment = Experiment(
        recipe_name, data, parse_overrides(overrides or ()), hardware_name, reading.options(), cache, exclude
    )
    if dry_run:
        trainings, plan = running.plan_run(experiment, out, start_name)
        if trainings > 1:
            print(f"The first of {trainings} trainings:")
        _print_plan(plan)
    else:
        result = running.run(experiment, out, start_name)
        print(result)
        if result.adapter:
            adapter, folder = shlex.quote(str(result.adapter)), shlex.quote(str(result.folder))
            print(f"The adapter is in {result.adapter}. To publish it with these results:")
            print(f"whowhen publish {adapter} --results {folder} --repo OWNER/NAME --license LICENCE")


def prepare(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA... [KEY=VALUE]...",
            help=f"{DATA_HELP} DATA:0.5 halves its weight. KEY=VALUE changes a setting of the recipe.",
        ),
    ],
    out: Out,
    recipe_name: Annotated[
        str, typer.Option("--recipe", metavar="RECIPE", help=RECIPE_HELP)
    ] = "classifier-cpu",
    exclude: Exclude = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Write examples and folds. The folder then serves as DATA."""
    overrides = [own for own in arguments if re.match(r"[\w. ]+=", own) and not os.path.lexists(own)]
    if not (data := [own for own in arguments if own not in overrides]):
        raise InputError("DATA: missing. Name a file, a folder, or a set from `whowhen datasets`.")
    experiment = Experiment(
        recipe_name, data, parse_overrides(overrides), reading=reading.options(), exclude=exclude
    )
    _print_counts(training.prepare(experiment, out))


def train(
    recipe_name: RecipeName,
    overrides: Overrides = None,
    data: RecipeData = None,
    out: Resumable = None,
    start_name: Start = None,
    hardware_name: HardwareName = None,
    dry_run: DryRun = False,
    cache: Cache = None,
    exclude: Exclude = None,
    *,
    reading: ReadingFlags,
) -> None:
    """Train one adapter on all of DATA. The folder then serves as MODEL."""
    experiment = Experiment(
        recipe_name, data, parse_overrides(overrides or ()), hardware_name, reading.options(), cache, exclude
    )
    if dry_run:
        _print_plan(training.plan_training(experiment, out, start_name))
    elif out is None:
        raise InputError("--out: missing. Pass a new folder for the adapter.")
    else:
        trained = training.train(experiment, out, start_name)
        for text in filter(None, (trained.estimate, trained.advice)):
            print(text)
