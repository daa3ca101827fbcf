"""Find the logs and labels in the files and folders that a user names, and read them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from whowhen.errors import InputError, listed
from whowhen.logs.conversations import joined_conversations
from whowhen.logs.file_sets import LogFile, read_files
from whowhen.logs.folders import (
    PREPARED_FILE,
    PreparedSource,
    entries_of,
    is_doubtful,
    is_labels,
    is_output,
    labels_in,
    prepared_sources,
)
from whowhen.logs.formats.runs import format_name
from whowhen.logs.harnesses import without_bookkeeping
from whowhen.logs.in_memory import InMemory
from whowhen.logs.label_rows import LabelsFile
from whowhen.logs.labels import Labeller
from whowhen.logs.log_files import (
    LOG_SUFFIX,
    STDIN_NAME,
    is_saved_dataset,
    stem,
)
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import Found, Origin, Remarks
from whowhen.logs.silent_runs import check_silent
from whowhen.logs.text_logs import is_text_log
from whowhen.logs.tracers import names_tracer, open_tracer
from whowhen.logs.tracers.tracer import Tracer
from whowhen.records import Trajectory

logger = logging.getLogger(__name__)

Source = str | Path | InMemory | Tracer
Named = Mapping[str, Callable[[], Sequence[Path | Trajectory]]]  # a data set's name, and its files or logs
Recognise = Callable[[Sequence[Path]], Mapping[Path, Sequence[Trajectory]]]  # the logs in publishers' files


def _distinct(found: Found, repeated: bool, places: dict[object, str]) -> Found:
    """Runs of one task that have no id of their own are told apart by where they were found."""
    log, origin = found.log, found.origin
    own_id = not origin.local_id and log.id not in (log.task_id, f"{log.subset}/{log.task_id}")
    new_id = f"{log.id}@{origin.name}" if repeated and not own_id else log.id
    # Two models can give a sample the same answer, and neither is a copy.
    for key in (new_id,) if origin.local_id else ((log.id, log.steps), new_id):
        if key in places:
            raise InputError(
                f"{origin.place}: the log {log.id!r} is also at {places[key]}. "
                "Remove one, or give each its own `id`."
            )
        places[key] = origin.place
    return Found(replace(log, id=new_id), origin)


def _aliased(logs: Sequence[Trajectory], path: Path, name: str) -> Iterator[Found]:
    """A publisher's logs, each with the id that it has when the file is read like any other."""
    whole = len(logs) == 1 and path.suffix.lower() == ".json"
    counts = Counter(log.alias for log in logs)
    for index, log in enumerate(logs):
        own = name if whole else f"{name}:{index}"
        alias = f"{log.alias}@{own}" if log.alias and counts[log.alias] > 1 else log.alias or own
        origin = Origin(str(path), own, file=path.name if whole else None, path=path.absolute())
        yield Found(replace(log, alias=alias), origin)


def _refuse_copies(files: Sequence[LogFile]) -> None:
    """Pass over a backup or a table that repeats the logs beside it, so that those keep their ids."""
    places = {found.log.id: found.origin.place for file in files if not file.doubtful for found in file.found}
    for file in files:
        if file.doubtful and (same := [own.log.id for own in file.found if own.log.id in places]):
            file.found = []
            file.error = InputError(f"{file.path}: the log {same[0]!r} is also at {places[same[0]]}.")


class Reader:
    def __init__(
        self,
        options: ReadOptions | None,
        remarks: Remarks,
        named: Named,
        recognise: Recognise = lambda paths: {},
        piped: bytes | None = None,  # standard input, if it has been read
    ) -> None:
        options = options or ReadOptions()
        self.options = replace(options, format=format_name(options.format))
        self.remarks, self._named, self._recognise, self._piped = remarks, named, recognise, piped
        self.prepared: dict[Path, list[PreparedSource]] = {}  # the folders from `prepare` that were read
        self._chosen = [LabelsFile(path.expanduser()) for path in self.options.labels]
        self._second = {options.second_labels.resolve()} if options.second_labels else set()
        self._beside: dict[Path, LabelsFile] = {}
        self._listings: dict[Path, list[LabelsFile]] = {}
        self._skipped: list[str] = []
        self._walked: set[Path] = set()
        self._unused: dict[LabelsFile, str] = {}
        if absent := [file.path for file in self._chosen if not file.path.exists()]:
            raise InputError(f"{absent[0]}: no such file. Pass a labels file as --labels.")

    def _labels(self, folder: Path) -> list[LabelsFile]:
        if folder not in self._listings:
            self._listings[folder] = [
                file for file in labels_in(folder) if file.path.resolve() not in self._second
            ]
        return self._listings[folder]

    def _walk(self, folder: Path, name: str, above: frozenset[Path]) -> list[LogFile]:
        if is_saved_dataset(folder):
            return [LogFile(folder, name.rstrip("/") or folder.stem, self.options)]
        self._beside |= {file.path.resolve(): file for file in self._labels(folder)}
        self._walked.add(folder)
        found, chosen = [], {file.path.resolve() for file in self._chosen} | self._second
        above |= {folder.resolve()}  # a link may lead back up
        entries = without_bookkeeping(folder, entries_of(folder))
        stems = Counter(stem(entry) for entry in entries if LOG_SUFFIX.search(entry.name))
        for entry in entries:
            if is_labels(entry) or (chosen and entry.exists() and entry.resolve() in chosen):
                continue
            with self.remarks.tolerated():
                if is_output(entry):
                    self.remarks.notes.append(f"{entry}: holds a model or results, so it was passed over.")
                elif entry.is_dir() and entry.resolve() not in above:
                    found += self._walk(entry, f"{name}{entry.name}/", above)
                elif is_doubtful(entry):
                    unique = LOG_SUFFIX.search(entry.name) and stems[stem(entry)] == 1
                    own = stem(entry) if unique else entry.name
                    found.append(LogFile(entry, name + own, self.options, in_folder=True, doubtful=True))
                elif LOG_SUFFIX.search(entry.name) or is_text_log(entry):
                    found.append(LogFile(entry, name + stem(entry), self.options, in_folder=True))
                else:
                    self._skipped.append(str(entry))
        return found

    def _path(self, path: Path) -> list[LogFile]:
        if (path / PREPARED_FILE).is_file():
            self.prepared[path.absolute()] = prepared_sources(path)
            self._beside |= {file.path.resolve(): file for file in self._labels(path)}
            return [LogFile(path / "logs.jsonl", "logs", replace(self.options, format=None))]
        if path.is_dir():
            return self._walk(path, "", frozenset())
        beside = self._labels(path.parent) if path.is_file() else []
        if is_labels(path):
            own = next((file for file in beside if file.path == path), LabelsFile(path))
            self._chosen.append(own)
            return self._path(own.scope or path.parent)
        self._beside |= {file.path.resolve(): file for file in beside if file.scope in (path, path.parent)}
        return [LogFile(path, stem(path), self.options)]

    def _part(self, part: Path | Trajectory, name: str) -> Sequence[LogFile | Found]:
        if isinstance(part, Trajectory):
            return [Found(replace(part, alias=None), Origin(name, part.id))]
        return self._path(part) if part.is_dir() else [LogFile(part, part.stem, self.options)]

    def _find(self, source: Source) -> Sequence[LogFile | Found]:
        if isinstance(source, InMemory):
            return [LogFile(None, "run", self.options, held=source)]
        if isinstance(source, Tracer):
            return source.read(self.options, self.remarks)
        if names_tracer(source):
            return open_tracer(str(source)).read(self.options, self.remarks)
        name = source.lower() if isinstance(source, str) else ""
        if name in self._named:
            return [found for part in self._named[name]() for found in self._part(part, name)]
        if name == "-":
            return [LogFile(None, STDIN_NAME, self.options, piped=self._piped)]
        try:
            path = Path(source).expanduser()
            exists = bool(source) and path.exists()
        except (OSError, RuntimeError):  # a name that is too long, or ~ before one that is no user's
            exists = False
        if not exists:
            raise InputError(
                f"{source}: no such file or folder. Pass a path, or a name from `whowhen datasets`."
            )
        if path.is_dir():
            self._walked.add(path)
        return self._path(path)

    def _published(self, parts: Sequence[LogFile | Found]) -> Sequence[LogFile | Found]:
        """A data set's own files are read as that set, unless a format was asked for."""
        paths = [part.path for part in parts if isinstance(part, LogFile) and part.path]
        known, read = {} if self.options.format else self._recognise(paths), list[LogFile | Found]()
        for part in parts:
            if isinstance(part, LogFile) and (path := part.path) and path in known:
                read += _aliased(known[path], path, part.name)
            else:
                read.append(part)
        return read

    def _logs(self, source: Source, parts: Sequence[LogFile | Found]) -> list[Found]:
        files, kept = [part for part in parts if isinstance(part, LogFile)], []
        _refuse_copies(files)
        read = [found for part in parts for found in (part.found if isinstance(part, LogFile) else [part])]
        accounted = bool(read) or any(file.joined for file in files)
        for file in files:
            if note := file.passed_over(alone=not accounted):
                self.remarks.notes.append(note)
            elif file.error:
                self.remarks.refuse(file.error)
            else:
                self.remarks.notes += file.notes
        if not accounted and not any(file.error and not file.passed_over(alone=True) for file in files):
            raise InputError(
                f"{source}: no logs here. Pass a folder of JSON, CSV or Parquet files, or one file."
            )
        counts = Counter(found.log.id for found in read)
        places: dict[object, str] = {}
        for _, in_file in groupby(read, lambda found: found.origin.path):
            with self.remarks.tolerated():
                kept += [_distinct(found, counts[found.log.id] > 1, places) for found in in_file]
        return kept

    def read(self, sources: Sequence[Source]) -> list[list[Found]]:
        """Each source's logs. A run that spans sources is given for one of them."""
        files = [own for own in sources if not (isinstance(own, Tracer) or names_tracer(own))]
        if self.options.since and files:
            raise InputError(
                f"--since: works only on phoenix:PROJECT and langfuse:, not on {files[0]}. Leave it out."
            )
        parts: dict[int, Sequence[LogFile | Found]] = {}
        for index, source in enumerate(sources):
            with self.remarks.tolerated():
                if self.remarks.refusals is None or not self._has_labels(source):
                    parts[index] = self._published(self._find(source))
        read_files(
            [part for own in parts.values() for part in own if isinstance(part, LogFile)], self.remarks
        )
        logs: list[list[Found]] = [[] for _ in sources]
        for index, own in parts.items():
            with self.remarks.tolerated():
                logs[index] = self._logs(sources[index], own)
        return joined_conversations(logs)

    def _has_labels(self, source: Source) -> bool:
        """Whether this names a labels file that was already found beside other logs."""
        return isinstance(source, str) and is_labels(source) and Path(source).resolve() in self._beside

    def _read_labels(self, labeller: Labeller, files: Sequence[LabelsFile]) -> None:
        for file in files:
            with self.remarks.tolerated():
                labeller.read(file)

    def _label(self, read: list[Found]) -> None:
        chosen = {file.path.resolve() for file in self._chosen}
        beside = [file for path, file in self._beside.items() if path not in chosen]
        more = [LabelsFile(path) for path in self.options.more_labels]
        if not read or not (chosen or beside or more):
            return
        labeller = Labeller(read, self.remarks, self.options)
        self._read_labels(labeller, self._chosen)
        # Diagnoses need the labels that they explain, so naming only those sets no file aside.
        if beside and not labeller.of_diagnoses.issuperset(self._chosen):
            names = listed([str(file.path) for file in beside])
            self.remarks.notes.append(f"Another labels file was named, so passed over {names}.")
            beside = []
        self._read_labels(labeller, [*beside, *more])
        labeller.apply()
        for file, cause in labeller.unused.items():
            # Where only some files of a folder were named, its labels may be for the other files.
            partly_read = file.scope and file.scope.is_dir() and file.scope not in self._walked
            if file not in more and not (partly_read and file in labeller.for_other_logs):
                self._unused[file] = cause

    def require_labels_used(self) -> None:
        """Refuse a labels file that changed nothing."""
        for file, cause in self._unused.items():
            cure = "move it away" if file.scope else "leave out --labels"
            raise InputError(
                f"{file.path}: labels no log ({cause}). Give each row a `step` and an id that "
                f"`whowhen show` prints, label changed logs again, or {cure}."
            )

    def finish(self, read: list[Found], source: str) -> list[Trajectory]:
        """Apply the labels and the new names, and say what was passed over."""
        self._label(read)
        logs, notes = [self.options.applied(found.log) for found in read], self.remarks.notes
        notes += self.options.unmatched(list({step.agent: 0 for found in read for step in found.log.steps}))
        notes += self.options.unused_instructions(logs)
        if self._skipped:
            notes.append(f"Passed over files of another type: {listed(self._skipped)}.")
        refusal = check_silent(logs, [found.origin.place for found in read], self.remarks)
        self.remarks.add_unread(source)
        for note in self.remarks.brief():
            logger.warning("%s", note)
        if refusal:
            self.remarks.refuse(refusal)
            return []
        return logs
