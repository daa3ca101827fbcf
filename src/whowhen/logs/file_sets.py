"""Read files together, because a run may span several: a session's parts, or a rotated trace."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from whowhen.errors import InputError
from whowhen.logs.formats.coding import cline_cli
from whowhen.logs.formats.coding.swe_agent import ONLY_CHOSEN
from whowhen.logs.formats.message_formats import SPEAKER_KEYS
from whowhen.logs.formats.producer import Events, Placed
from whowhen.logs.formats.runs import PRODUCERS
from whowhen.logs.formats.spans.traces import Traces
from whowhen.logs.formats.values import items, loose, word
from whowhen.logs.in_memory import PLACE, InMemory
from whowhen.logs.log_files import STDIN_PLACE, NotLogsError, documents_in, logs_in, natural, stem
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Remarks
from whowhen.logs.text_logs import PlainText

_SAMPLE = 200  # of a file's entries, to tell whether it is what its name suggests
# What harnesses, SWE-bench, verifiers, Claude Code and Cline keep beside their runs.
_SIDECARS = re.compile(
    r"(results?|config|lock|reward|manifest|metadata|sessions-index|(\w+[._])?(report|preds|swebench)"
    r"|eval|ui_messages|task_metadata|history_item|_index)\.jsonl?"
)
# Of Gemini CLI's logs.json, and of Claude Code's and Codex's history.jsonl.
_PROMPT_LISTS = (
    {"sessionid", "messageid", "type", "message"},
    {"display", "pastedcontents"},
    {"sessionid", "ts", "text"},
)
_ATTEMPT = re.compile(r"attempt_\d+")


class _NoTurnsError(InputError):
    """An empty file, or a known program's file in which nothing was said, such as a session's summary."""


@dataclass(eq=False)
class LogFile:
    """A file to read, and then what came of that."""

    path: Path | None  # None is standard input
    name: str  # the id of a log that has none
    options: ReadOptions
    in_folder: bool = False
    doubtful: bool = False  # of a type that often holds something else
    held: InMemory | None = None  # in place of a file
    piped: bytes | None = None  # standard input, if it has been read
    found: list[Found] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: InputError | None = None
    joined: bool = False  # some of it is read with another file
    roots: dict[str, frozenset[object]] = field(default_factory=dict)  # of each trace

    @contextmanager
    def reading(self, remarks: Remarks) -> Iterator[Remarks]:
        """Keep the file's notes and error for later, because a second reading may replace them."""
        self.found, self.notes, self.error = [], [], None
        try:
            yield replace(remarks, notes=self.notes)
        except InputError as error:
            self.error = type(error)(*error.args)  # without the frames, which hold the whole file

    def passed_over(self, alone: bool) -> str | None:
        """Return a warning if this file's error need not refuse its folder, or else None."""
        if self.in_folder and isinstance(self.error, NotLogsError):
            return f"{self.path}: holds predictions or a batch's requests or replies, so it was passed over."
        if not self.error or alone:
            return None
        is_sidecar = self.path and _SIDECARS.fullmatch(self.path.name)
        if self.in_folder and (is_sidecar or isinstance(self.error, _NoTurnsError)):
            return f"{self.path}: holds no run that can be read, so it was passed over."
        return f"{self.error} It was passed over." if self.doubtful else None


def _refuse_lookalikes(documents: Sequence[Placed], place: str) -> None:
    """Refuse the files that lie beside runs, and could be taken for one."""
    first = documents[0][0] if documents else None
    fields = loose(next(iter(items(first)), first))
    if {"tool", "tests"} <= loose(fields.get("results")).keys():  # CTRF
        raise _NoTurnsError(f"{place}: a report of tests, not a log. Pass the agent's own log.")
    if len(documents) == 1 and isinstance(first, dict) and cline_cli.is_sidecar(fields):
        raise _NoTurnsError(f"{place}: only describes a session of Cline. Pass the session's folder.")
    if any(keys <= fields.keys() for keys in _PROMPT_LISTS) and _only_prompts(documents):
        raise _NoTurnsError(
            f"{place}: lists only the prompts that were typed. Pass the sessions, which Gemini CLI keeps in "
            "chats/, Claude Code in projects/ and Codex in sessions/."
        )


def _only_prompts(documents: Sequence[Placed]) -> bool:
    entries = (loose(entry) for value, _ in documents for entry in items(value) or [value])
    return all(word(own, *SPEAKER_KEYS, "name", "role", "type") in ("", "user") for own in entries)


def _drop_repeated_attempts(files: Sequence[LogFile]) -> None:
    """SWE-agent writes each attempt to attempt_N/, and the chosen one to the folder above as well."""
    by_path = {file.path: file for file in files if file.path}
    dropped: set[tuple[Path, str]] = set()  # two attempts may be alike, and only one was chosen
    for path, file in by_path.items():
        if _ATTEMPT.fullmatch(path.parent.name) and (whole := by_path.get(path.parent.parent / path.name)):
            whole.notes = [note for note in whole.notes if ONLY_CHOSEN not in note]
            for found in whole.found:
                key = path.parent.parent / path.name, found.origin.name
                if key not in dropped and [own.log.steps for own in file.found] == [found.log.steps]:
                    dropped.add(key)
                    file.found = []


def _note_roots(file: LogFile, traces: Traces) -> bool:
    file.roots = traces.roots() if file.path else {}
    return False


def _unnamed_parts(shape: Events, paths: dict[Path, LogFile]) -> dict[Path, LogFile]:
    """Find parts of the named runs that were not named, such as a session's sub-agent files."""
    places = {place for path, file in paths.items() if not file.in_folder for place in shape.nearby(path)}
    near = {path for folder, pattern in places for path in folder.glob(pattern)} - paths.keys()
    homes = {path: home for path in near if (home := shape.home(path)) and home in paths}
    return {path: LogFile(path, stem(path), paths[home].options) for path, home in homes.items()}


def _homes(files: Sequence[LogFile]) -> Iterator[tuple[Events, Path, dict[Path, LogFile]]]:
    """The files whose names suggest that they are parts of one run."""
    named = {file.path.absolute(): file for file in files if file.path}
    for name, shapes in PRODUCERS.items():
        for shape in (own for own in shapes if isinstance(own, Events)):
            paths = named | _unnamed_parts(shape, named)
            homes: dict[Path, list[Path]] = defaultdict(list)
            for path, file in paths.items():
                if file.options.format in (None, name) and (home := shape.home(path)):
                    homes[home].append(path)
            for home, parts in homes.items():
                ordered = sorted(parts, key=natural)
                if home in paths:
                    ordered.insert(0, home)
                if len(own := {path: paths[path] for path in ordered}) > 1:
                    yield shape, home, own


def _name_of(home: Path, path: Path, name: str) -> str:
    """Return the id of a run that spans files, given that its file `path` has the id `name`."""
    if home == path or not path.is_relative_to(home.parent):
        return name
    depth = len(path.relative_to(home.parent).parts)
    return "/".join([*name.split("/")[:-depth], home.name if home.is_dir() else stem(home)])


def _read_home(shape: Events, home: Path, parts: dict[Path, LogFile], remarks: Remarks) -> None:
    fitting: dict[Path, list[Placed]] = {}
    said = Remarks()
    for path, file in parts.items():
        with suppress(InputError):  # it is then read alone, and reported
            documents = [] if file.joined else documents_in(file.path, said)
            if any(shape.fits(loose(value)) for value, _ in documents[:_SAMPLE]):
                fitting[path] = documents
    if len(fitting) < 2:
        return
    for path in fitting:
        parts[path].joined = True
    first = parts[path := next(iter(fitting))]
    with first.reading(remarks) as own:
        own.notes += said.notes
        documents = [document for part in fitting.values() for document in part]
        place = str(first.path if home == path else home)
        first.found = logs_in(documents, place, _name_of(home, path, first.name), path, first.options, own)
        if not first.found:
            raise _NoTurnsError(f"{place}: holds no logs. Remove its files or export them again.")


def _split_traces(files: Sequence[LogFile]) -> dict[str, list[LogFile]]:
    """The files of each trace that has several. Files with the same root are copies, and not parts."""
    holders: dict[str, list[LogFile]] = defaultdict(list)
    for file in files:
        for trace in file.roots:
            holders[trace].append(file)

    def are_parts(trace: str, own: list[LogFile]) -> bool:
        roots = [root for file in own for root in file.roots[trace]]
        return len(own) > 1 and len(set(roots)) == len(roots)

    return {trace: own for trace, own in holders.items() if trace and are_parts(trace, own)}


def read_files(files: Sequence[LogFile], remarks: Remarks) -> None:
    """A split trace's files are read twice, so that memory holds no spans but those that wait for more."""
    for shape, home, parts in _homes(files):
        _read_home(shape, home, parts, remarks)

    def read(file: LogFile, join: Callable[[Traces], bool]) -> None:
        with file.reading(remarks) as own:
            place = PLACE if file.held else str(file.path or STDIN_PLACE)
            documents = file.held.documents() if file.held else documents_in(file.path, own, file.piped)
            _refuse_lookalikes(documents, place)
            if any(value not in ([], {}, None) for value, _ in documents) or not file.in_folder:
                file.found = logs_in(documents, place, file.name, file.path, file.options, own, join)
            if not file.found and documents and isinstance(documents[0][0], PlainText):
                raise _NoTurnsError(
                    f"{place}: no model replied in it. Pass the log of a run that got further."
                )
            if not file.found and not file.joined:
                raise _NoTurnsError(f"{place}: holds no logs. Remove the file or export it again.")

    for file in files:
        if not file.joined:
            read(file, partial(_note_roots, file))
    _drop_repeated_attempts(files)
    split, waiting = _split_traces(files), Traces(None)

    def gather(file: LogFile, traces: Traces) -> bool:
        for trace in filter(split.__contains__, file.roots):
            traces.move(trace, waiting)
            if split[trace][-1] is file:
                waiting.move(trace, traces)
        return True

    for file in files:
        if any(trace in split for trace in file.roots):
            file.joined = True
            read(file, partial(gather, file))
