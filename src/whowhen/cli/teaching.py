"""The command that has a model label runs."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli import model_flags
from whowhen.cli.arguments import (
    DATA_HELP,
    ReadingFlags,
)
from whowhen.cli.model_flags import ModelFlags
from whowhen.cli.reading import readable_logs
from whowhen.logs.folders import is_labels
from whowhen.models.load import load
from whowhen.reports.markup import markdown
from whowhen.workflows import attribute as attributing
from whowhen.workflows import label as labelling
from whowhen.workflows.attribute import gather_requests, most_cost

logger = logging.getLogger(__name__)


def _print(labelled: labelling.Labelled, keep_labels: bool) -> None:
    missing = f" {len(labelled.missing)} have no answer yet." if labelled.missing else ""
    if keep_labels:
        print(
            f"{labelled.labels} of {labelled.labels + len(labelled.dropped)} diagnoses survive in "
            f"{labelled.path}. To survive, one must arrive at the labelled step unaided.{missing}"
        )
    else:
        sound = f" In {len(labelled.sound)} others the teacher found nothing wrong." if labelled.sound else ""
        print(f"{labelled.labels} runs are model-labelled in {labelled.path}.{sound}{missing}")
    rows = [
        [
            own.id,
            own.why,
            "-" if own.step is None else f"{own.step} ({own.probability:.2f})",
            "-" if own.own_step is None else str(own.own_step),
        ]
        for own in labelled.review
    ]
    if rows:
        print("\nCheck these labels first. Correct them on the page of `whowhen show LOGS --html FILE`:\n")
        print(markdown(["Run", "Why"], ["Teacher's step", "Our step"], rows))


def label(
    sources: Annotated[list[str], typer.Argument(metavar="DATA...", help=DATA_HELP)],
    teacher: Annotated[str, typer.Option(metavar="MODEL", help="A chat model, such as openai:NAME.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new labels file, or one to add to.")],
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="Our own, for a second opinion on each label.")
    ] = "evidence",
    review: Annotated[
        int, typer.Option(min=0, metavar="N", help="List this many runs for a person to check.")
    ] = labelling.REVIEW,
    budget: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Stop once --out has N of these runs, spread over the tasks."),
    ] = None,
    keep_labels: Annotated[
        bool,
        typer.Option(
            "--keep-labels",
            help="Diagnose the runs that have a label, and keep a diagnosis only if it finds that step.",
        ),
    ] = False,
    *,
    flags: ModelFlags,
    reading: ReadingFlags,
) -> None:
    """Have a model label each failed run, for `train` to learn from."""
    options = labelling.unaided(flags.options()) if keep_labels else flags.options()
    loaded, out = load(teacher, options), out.expanduser()
    attributing.start(loaded)
    with readable_logs(sources, labelling.reading_for(loaded, out, reading.options())) as logs:
        if flags.dry_run:
            left = labelling.unlabelled(loaded, logs, out, budget)
            model_flags.print_costs(most_cost(loaded, left, ["ranked"]))
        elif flags.print_prompts:
            gather_requests(loaded, labelling.unlabelled(loaded, logs, out, budget), ["ranked"])
        elif (labelled := labelling.label(loaded, logs, out, model, review, budget)) and not flags.batch:
            _print(labelled, keep_labels)
            if not is_labels(out):
                logger.info("Pass it as --labels. Beside the logs, NAME.labels.jsonl is found by itself.")
