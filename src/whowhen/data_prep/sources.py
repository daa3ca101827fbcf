"""Find the logs and labels that DATA and LOG arguments name, and read them."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from whowhen.data_prep import who_and_when
from whowhen.data_prep.corpus import Corpus, listed
from whowhen.data_prep.formats.runs import format_name
from whowhen.data_prep.labels import LABELS_NAME, Found, Labeller, LabelsFile
from whowhen.data_prep.log_files import LOG_SUFFIX, PredictionsError, is_saved_dataset, read_file, stem
from whowhen.data_prep.read_options import ReadOptions, renamed
from whowhen.data_prep.records import Origin, Remarks
from whowhen.errors import InputError
from whowhen.files import check_format, read_json
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)

PREPARED_FILE = "prepared.json"
PREPARED_FORMAT = 1

_NOT_LOGS = re.compile(r"\..*|__macosx|(licen[cs]e|readme)(\.(md|txt))?|dataset_dict\.json", re.IGNORECASE)


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if not _NOT_LOGS.fullmatch(path.name)), key=_natural)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check the path and its permissions.") from None


def _is_labels(path: str | Path) -> bool:
    return bool(LABELS_NAME.fullmatch(Path(path).name))


def _is_output(folder: Path) -> bool:
    """Whether whowhen wrote this folder. A user's log may be called run.json too."""
    parts = ("table.md", "unfinished", "folds", "estimate")
    job = (folder / "run.json").is_file() and any((folder / name).exists() for name in parts)
    return (
        job
        or (folder / "whowhen.json").is_file()
        or all((folder / f"report.{end}").is_file() for end in ("md", "json"))
    )


def _labels_in(folder: Path) -> list[LabelsFile]:
    """NAME.labels.jsonl is about the log file NAME if there is one. Any other is about the whole folder."""
    entries = _entries(folder)
    logs = {
        name: path for path in entries if LOG_SUFFIX.search(path.name) for name in (path.name, stem(path))
    }
    return [
        LabelsFile(path, logs.get(match[1], folder))
        for path in entries
        if (match := LABELS_NAME.fullmatch(path.name))
    ]


def _folds(folder: Path) -> dict[int, dict[str, int]]:
    path = folder / PREPARED_FILE
    manifest = read_json(path)
    check_format(path, manifest, PREPARED_FORMAT)
    try:
        return {
            int(seed): {task: int(fold) for task, fold in folds.items()}
            for seed, folds in manifest["folds"].items()
        }
    except (KeyError, AttributeError, TypeError, ValueError):
        raise InputError(f"{path}, key folds: damaged. Run `whowhen prepare` again.") from None


def _distinct(found: Found, repeated: bool, places: dict[object, str]) -> Found:
    """Runs of one task that have no id of their own are told apart by where they were found."""
    log, origin = found.log, found.origin
    own_id = log.id not in (log.task_id, f"{log.subset}/{log.task_id}")
    new_id = f"{log.id}@{origin.name}" if repeated and not own_id else log.id
    for key in ((log.id, log.steps), new_id):
        if key in places:
            raise InputError(
                f"{origin.place}: the log {log.id!r} is also at {places[key]}. "
                "Remove one, or give each its own `id`."
            )
        places[key] = origin.place
    return Found(replace(log, id=new_id), origin)


class _Reader:
    def __init__(self, options: ReadOptions | None, remarks: Remarks) -> None:
        self.options, self.remarks = options or ReadOptions(), remarks
        self.format = format_name(self.options.format)
        self.folds: dict[int, dict[str, int]] = {}
        self._chosen = [LabelsFile(path.expanduser()) for path in self.options.labels]
        self._beside: dict[Path, LabelsFile] = {}
        self._listings: dict[Path, list[LabelsFile]] = {}
        self._skipped: list[str] = []
        if absent := [file.path for file in self._chosen if not file.path.exists()]:
            raise InputError(f"{absent[0]}: no such file. Pass a labels file as --labels.")

    def _labels(self, folder: Path) -> list[LabelsFile]:
        if folder not in self._listings:
            self._listings[folder] = _labels_in(folder)
        return self._listings[folder]

    def _walk(self, folder: Path, name: str, above: frozenset[Path]) -> list[Found]:
        if is_saved_dataset(folder):
            return read_file(folder, name.rstrip("/") or folder.stem, self.format, self.remarks)
        self._beside |= {file.path.resolve(): file for file in self._labels(folder)}
        found, chosen = [], {file.path.resolve() for file in self._chosen}
        above |= {folder.resolve()}  # a link may lead back up
        for entry in _entries(folder):
            if _is_labels(entry) or (chosen and entry.exists() and entry.resolve() in chosen):
                continue
            with self.remarks.tolerated():
                if _is_output(entry):
                    self.remarks.notes.append(f"{entry}: holds a model or results, so it was passed over.")
                elif entry.is_dir() and entry.resolve() not in above:
                    found += self._walk(entry, f"{name}{entry.name}/", above)
                elif not LOG_SUFFIX.search(entry.name):
                    self._skipped.append(str(entry))
                else:
                    try:
                        found += read_file(entry, name + stem(entry), self.format, self.remarks)
                    except PredictionsError:
                        self.remarks.notes.append(f"{entry}: holds predictions, so it was passed over.")
        return found

    def _path(self, path: Path) -> list[Found]:
        if (path / PREPARED_FILE).is_file():
            self.folds = _folds(path)
            self._beside |= {file.path.resolve(): file for file in self._labels(path)}
            return read_file(path / "logs.jsonl", "logs", None, self.remarks)
        if path.is_dir():
            return self._walk(path, "", frozenset())
        beside = self._labels(path.parent) if path.is_file() else []
        if _is_labels(path):
            own = next((file for file in beside if file.path == path), LabelsFile(path))
            self._chosen.append(own)
            return self._path(own.scope or path.parent)
        self._beside |= {file.path.resolve(): file for file in beside if file.scope in (path, path.parent)}
        return read_file(path, stem(path), self.format, self.remarks)

    def _find(self, source: str | Path) -> list[Found]:
        name = source.lower() if isinstance(source, str) else None
        if name == "sample":
            from whowhen.data_prep.sample import sample_logs

            return [Found(log, Origin(name, log.id)) for log in sample_logs()]
        if name == "who-and-when":
            files = who_and_when.download()
            return [
                found for file in files for found in read_file(file, file.stem, self.format, self.remarks)
            ]
        if name == "-":
            return read_file(None, "stdin", self.format, self.remarks)
        try:
            path = Path(source).expanduser()
            exists = bool(source) and path.exists()
        except (OSError, RuntimeError):  # a name that is too long, or ~ before one that is no user's
            exists = False
        if not exists:
            raise InputError(f"{source}: no such file or folder. Pass a path, `who-and-when` or `sample`.")
        return self._path(path)

    def read(self, source: str | Path) -> list[Found]:
        refused = len(self.remarks.refusals or ())
        read, kept = self._find(source), []
        if not read and len(self.remarks.refusals or ()) == refused:
            raise InputError(
                f"{source}: no logs here. Pass a folder of .json, .jsonl or .parquet files, or one file."
            )
        counts = Counter(found.log.id for found in read)
        places: dict[object, str] = {}
        for _, in_file in groupby(read, lambda found: found.origin.path):
            with self.remarks.tolerated():
                kept += [_distinct(found, counts[found.log.id] > 1, places) for found in in_file]
        return kept

    def has_labels(self, source: str) -> bool:
        """Whether this names a labels file that was already found beside other logs."""
        return _is_labels(source) and Path(source).resolve() in self._beside

    def _label(self, read: list[Found]) -> None:
        chosen = {file.path.resolve() for file in self._chosen}
        if chosen and (
            others := [str(file.path) for path, file in self._beside.items() if path not in chosen]
        ):
            self.remarks.notes.append(f"Another labels file was named, so passed over {listed(others)}.")
        if read and (files := self._chosen or list(self._beside.values())):
            labeller = Labeller(read, self.remarks)
            for file in files:
                with self.remarks.tolerated():
                    labeller.read(file)
            labeller.apply()

    def finish(self, read: list[Found], source: str) -> list[Trajectory]:
        """Apply the labels and the new names, and say what was passed over."""
        self._label(read)
        logs, notes, agents = [found.log for found in read], self.remarks.notes, self.options.agents
        if agents and logs:
            speakers = {step.agent.casefold(): step.agent for log in logs for step in log.steps}
            if absent := [old for old in agents if old.strip().casefold() not in speakers]:
                known = listed(list(speakers.values()), 12)
                notes.append(f"--agent: no agent is called {listed(absent)}. The logs have {known}.")
            logs = [renamed(log, agents) for log in logs]
        if self._skipped:
            notes.append(f"Passed over files of another type: {listed(self._skipped)}.")
        if unread := sorted(self.remarks.unread_keys):
            notes.append(f"{source}: these keys of steps were not read: {listed(unread)}.")
        for note in self.remarks.brief():
            logger.warning("%s", note)
        return logs


def read_corpus(source: str | Path, options: ReadOptions | None = None) -> Corpus:
    """Read a file, a folder, `-`, `who-and-when` or `sample`. The names win over paths: write `./sample`."""
    reader = _Reader(options, Remarks())
    read = reader.read(source)
    logs = reader.finish(read, str(source))
    files = {found.log.id: found.origin.file for found in read if found.origin.file}
    return Corpus(str(source), logs, reader.remarks.notes, reader.folds, files)


def read_selection(
    sources: Sequence[str], ids: Sequence[str] = (), options: ReadOptions | None = None
) -> tuple[list[Trajectory], list[str]]:
    """The logs of several sources, all or those with the given ids, and a message for each bad file."""
    refusals: list[str] = []
    reader, read = _Reader(options, Remarks(refusals=refusals)), []
    # `logs/*` names the labels file along with its logs, which would then be read twice.
    for source in sorted(sources, key=_is_labels):
        if not reader.has_labels(source):
            with reader.remarks.tolerated():
                read += [(found, source) for found in reader.read(source)]
    counts = Counter(found.log.id for found, _ in read)
    for found, source in read:
        if counts[found.log.id] > 1:
            found.log = replace(found.log, id=f"{found.log.id}@{source}")
    logs = reader.finish([found for found, _ in read], listed(sources))
    if logs and (missing := sorted(set(ids) - {log.id for log in logs})):
        refusals.append(f"{listed(sources)}: no log has the id {missing[0]!r}. `whowhen show` lists the ids.")
        return [], refusals
    return [log for log in logs if not ids or log.id in ids], refusals
