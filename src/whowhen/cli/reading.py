"""Reading logs for commands that go on after a bad file."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import typer

from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.sources import read_selection
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)


@contextmanager
def readable_logs(
    sources: Sequence[str], options: ReadOptions, ids: Sequence[str] = ()
) -> Iterator[list[Trajectory]]:
    """At least one log. Each bad file is reported now, and makes the status 2 once the block is done."""
    logs, refusals = read_selection(sources, ids, options)
    for refusal in refusals:
        logger.error("%s", refusal)
    if logs:
        yield logs
    if refusals:
        raise typer.Exit(2)
