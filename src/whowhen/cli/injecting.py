"""The command that makes labelled failures."""

import logging
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from whowhen.cli.arguments import DATA_HELP, ReadingFlags
from whowhen.cli.reading import readable_logs
from whowhen.errors import InputError
from whowhen.logs.writing import require_new_file, write_logs
from whowhen.reports.markup import markdown
from whowhen.workflows import inject as injection

logger = logging.getLogger(__name__)


def inject(
    data: Annotated[str, typer.Argument(metavar="DATA", help=DATA_HELP)],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .jsonl file.")],
    per_run: Annotated[
        int, typer.Option(min=1, metavar="N", help="Failures to make from each run, each at its own step.")
    ] = injection.PER_RUN,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Another seed gives other faults.")] = 0,
    *,
    reading: ReadingFlags,
) -> None:
    """Make synthetic, labelled failures from successful runs."""
    require_new_file(out)
    with readable_logs([data], reading.options()) as logs:
        if not (made := injection.inject(logs, per_run, seed, None)):
            raise InputError(
                f"{data}: no successful run has an agent's step whose fault would reach the outcome. Pass "
                "runs that succeeded, have no label, and change something with a tool or end in a figure."
            )
        if {log.id for log in made} & {log.id for log in logs}:
            raise InputError(
                f"{data}: already holds the faults of seed {seed}. Pass another --seed for more."
            )
        write_logs(made, out)
        faults = Counter(log.injection.kind for log in made if log.injection)
        print(markdown(["Fault"], ["Logs"], [[kind, str(count)] for kind, count in faults.most_common()]))
        logger.info(
            "Wrote %d synthetic failures to %s. They are unverified, because no agent was run again.",
            len(made),
            out,
        )
