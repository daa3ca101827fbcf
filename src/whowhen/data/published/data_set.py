"""What is known of a data set, and what its reader needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, gist
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.run_fields import Remarks, Run
from whowhen.records import Trajectory
from whowhen.runtime.files import read_documents

_HEAD_BYTES = 200_000


@dataclass(frozen=True, kw_only=True)
class Facts:
    """For `whowhen datasets` and for model cards."""

    name: str
    title: str
    source: str  # a URL, for a published set
    licence: str | None  # None: its publisher states none
    runs: int
    labelled: int  # with a step, or else with an agent
    labels: str  # what they say, and who made them
    revision: str | None = None  # that is downloaded; None if there is no download


@dataclass(frozen=True, kw_only=True)
class DataSet:
    facts: Facts
    folder: str  # in WHOWHEN_DATA
    # The logs in one file. It is told of the other files that are read with it.
    read: Callable[[Path, Sequence[Path]], Iterable[Trajectory]]
    marks: tuple[bytes, ...]  # each of its files has one of these near its start
    checksums: Mapping[str, str] = field(default_factory=dict)  # path in the source repository, SHA-256
    names: tuple[str, ...] = ()  # patterns for its files, where there is no download
    how_to_get: str = ""
    model_labelled: bool = False  # its name brings the labels in eval/labels/NAME.labels.jsonl

    @property
    def patterns(self) -> list[str]:
        return [*self.names, *(Path(path).name for path in self.checksums)]

    def is_named_like(self, path: Path) -> bool:
        return any(fnmatchcase(path.name.lower(), pattern) for pattern in self.patterns)

    def recognises(self, path: Path) -> bool:
        """A name such as math.json says too little alone."""
        if not self.is_named_like(path):
            return False
        try:
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES)
        except OSError:  # the ordinary reader says why
            return False
        return any(mark in head for mark in self.marks)

    def logs(self, files: Sequence[Path]) -> Iterator[tuple[Path, Trajectory]]:
        for path in files:
            try:
                yield from ((path, log) for log in self.read(path, files))
            except InputError:
                raise
            except (LookupError, TypeError, AttributeError, ValueError) as error:
                cause = f"no {error}" if isinstance(error, KeyError) else gist(error)
                raise InputError(
                    f"{path}: it or its labels are not as {self.facts.title} published them ({cause}). "
                    f"Get them again from {self.facts.source}."
                ) from None


def rows_in(path: Path) -> list[Any]:
    """Read the rows of JSON Lines, or of one JSON list."""
    values = (value for _, value in read_documents(path))
    return [row for value in values for row in (value if isinstance(value, list) else [value])]


def conversation(messages: Sequence[Any], path: Path) -> Run:
    read = read_messages(messages, str(path), None, Remarks())
    return Run({}, tuple(read.steps), str(path), read.first_request())


def labels_near(path: Path, name: str, *folders: str) -> Path | None:
    """The publisher's labels, in the first of these folders, from the file's own, that has them."""
    return next((own for folder in folders if (own := path.parent / folder / name).is_file()), None)
