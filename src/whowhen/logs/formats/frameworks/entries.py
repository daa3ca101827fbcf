"""What the frameworks' readers share."""

from collections.abc import Callable, Iterable
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.formats.values import Fields, items, loose
from whowhen.logs.run_fields import Remarks, Run, text_of
from whowhen.masking.messages import masked_start

_SAMPLED = 8


def holds(values: Any, fits: Callable[[Fields], bool]) -> bool:
    """Whether this is a list, and most of its first entries fit."""
    first = items(values)[:_SAMPLED]
    return sum(fits(loose(value)) for value in first) > len(first) / 2


def objects(values: Any, place: str, what: str) -> list[Fields]:
    """The loose fields of each entry, so that none is lost for being of another type."""
    for index, value in enumerate(items(values)):
        if not isinstance(value, dict):
            found = masked_start(text_of(value))
            raise InputError(
                f"{place}, {what} {index}: found {found!r}, not an object. Export the log again."
            )
    return [loose(value) for value in items(values)]


def with_steps(runs: Iterable[Run], remarks: Remarks) -> list[Run]:
    """A run that crashed before its first turn must not cost the file its other runs."""
    kept = []
    for run in runs:
        if run.steps:
            kept.append(run)
        else:
            cause = f" It ended with {masked_start(run.error, 100)!r}." if run.error else ""
            remarks.notes.append(f"{run.place}: a run with no steps was passed over.{cause}")
    return kept
