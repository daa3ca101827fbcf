"""Reading logs for commands that go on after a bad file."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import typer

from whowhen.data.sources import read_selection
from whowhen.logs.log_files import STDIN_PLACE
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Remarks
from whowhen.logs.streams import Stream
from whowhen.logs.tracers.tracer import Tracer
from whowhen.records import Trajectory

logger = logging.getLogger(__name__)


def _report(refusals: Sequence[str]) -> None:
    for refusal in refusals:
        logger.error("%s", refusal)


@contextmanager
def readable_logs(
    sources: Sequence[str | Tracer], options: ReadOptions, ids: Sequence[str] = (), piped: bytes | None = None
) -> Iterator[list[Trajectory]]:
    """Yield at least one log. A bad file is reported now, and makes the status 2 after the block."""
    logs, refusals = read_selection(sources, ids, options, piped)
    _report(refusals)
    if logs:
        yield logs
    if refusals:
        raise typer.Exit(2)


def _reported(
    batches: Iterable[list[Trajectory]], remarks: Remarks, refusals: list[str]
) -> Iterator[list[Trajectory]]:
    """Yield each batch after reporting its problems. A warning that fits many runs is given once."""
    said, reported = set(), 0
    for logs in batches:
        for note in remarks.drained(STDIN_PLACE):
            if (cause := note.partition(": ")[2]) not in said:
                logger.warning("%s", note)
            said.add(cause)
        _report(refusals[reported:])
        reported = len(refusals)
        yield logs


@contextmanager
def arriving_logs(
    sources: Sequence[str | Tracer], options: ReadOptions, ids: Sequence[str], wait: bool
) -> Iterator[Iterable[list[Trajectory]]]:
    """As `readable_logs`, but a stream of runs on standard input is given in batches, as it arrives."""
    refusals, piped = list[str](), None
    remarks = Remarks(refusals=refusals)
    # Ids and labels may name a run that is still to come.
    if list(sources) == ["-"] and not (wait or ids or options.labels or options.since):
        stream = Stream(options, remarks)
        batches = stream.batches()
        if (first := next(batches, None)) is not None:
            yield _reported(chain([first], batches), remarks, refusals)
            if refusals:
                raise typer.Exit(2)
            return
        piped = bytes(stream.head)
    with readable_logs(sources, options, ids, piped) as logs:
        yield [logs]
