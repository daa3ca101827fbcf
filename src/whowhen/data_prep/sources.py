"""Find the logs that a DATA or LOG argument names, and read them."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen.data_prep import who_and_when
from whowhen.data_prep.corpus import Corpus, listed
from whowhen.data_prep.read_options import ReadOptions
from whowhen.data_prep.records import Origin, Remarks, from_record
from whowhen.errors import InputError, gist
from whowhen.files import check_format, read_json, read_jsonl
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)

PREPARED_FILE = "prepared.json"
PREPARED_FORMAT = 1

Records = Iterator[tuple[Any, Origin]]


def _json(path: Path, name: str) -> Records:
    value, subset = read_json(path), who_and_when.subset_of(path)
    if not isinstance(value, list):
        yield value, Origin(str(path), name, subset, path.name)
        return
    for index, record in enumerate(value):
        yield record, Origin(f"{path}, item {index}", f"{name}:{index}", subset)


def _json_lines(path: Path, name: str) -> Records:
    subset = who_and_when.subset_of(path)
    # Named by count and not by line, so that empty lines change no id.
    for index, (line, record) in enumerate(read_jsonl(path)):
        yield record, Origin(f"{path}, line {line}", f"{name}:{index}", subset)


def _table(path: Path, name: str) -> Records:
    """A Parquet file, or a folder that `datasets.Dataset.save_to_disk` wrote."""
    try:
        if path.is_dir():
            from datasets import Dataset

            rows = Dataset.load_from_disk(str(path)).to_list()
        else:
            from pyarrow import parquet

            rows = parquet.ParquetFile(path).read().to_pylist()
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{path}: not a readable table ({gist(error)}). Download or save it again."
        ) from None
    subset = who_and_when.subset_of(path, rows[0] if rows else ())
    for index, record in enumerate(rows):
        yield record, Origin(f"{path}, row {index}", f"{name}:{index}", subset)


_READERS = {".json": _json, ".jsonl": _json_lines, ".ndjson": _json_lines, ".parquet": _table}
_NOT_LOGS = re.compile(r"\..*|__macosx|(licen[cs]e|readme)(\.(md|txt))?|dataset_dict\.json", re.IGNORECASE)


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]


def _walk(path: Path, name: str, skipped: list[str]) -> Records:
    if path.is_dir() and not ((path / "state.json").is_file() and (path / "dataset_info.json").is_file()):
        for entry in sorted(path.iterdir(), key=_natural):
            if _NOT_LOGS.fullmatch(entry.name):
                continue
            if entry.is_dir():
                yield from _walk(entry, f"{name}{entry.name}/", skipped)
            elif entry.suffix.lower() in _READERS:
                yield from _walk(entry, name + entry.stem, skipped)
            else:
                skipped.append(str(entry))
        return
    reader = _table if path.is_dir() else _READERS.get(path.suffix.lower(), _json)
    empty = True
    for found in reader(path, name.rstrip("/") or path.stem):
        empty = False
        yield found
    if empty:
        raise InputError(f"{path}: holds no logs. Remove the file or export it again.")


def _with_distinct_ids(read: list[tuple[Trajectory, Origin]]) -> list[Trajectory]:
    """Runs of one task that have no id of their own are told apart by where they were found."""
    by_id = defaultdict(list)
    for log, _ in read:
        by_id[log.id].append(log)
    logs = []
    places: dict[object, str] = {}
    for log, origin in read:
        repeated = len(by_id[log.id]) > 1
        own_id = log.id not in (log.task_id, f"{log.subset}/{log.task_id}")
        new_id = f"{log.id}@{origin.name}" if repeated and not own_id else log.id
        for key in ((log.id, log.steps), new_id):
            if key in places:
                raise InputError(
                    f"{origin.place}: the log {log.id!r} is also at {places[key]}. "
                    "Remove one, or give each its own `id`."
                )
            places[key] = origin.place
        logs.append(replace(log, id=new_id))
    return logs


def _read(source: str, records: Records, skipped: list[str]) -> Corpus:
    remarks = Remarks()
    read = [(from_record(record, origin, remarks), origin) for record, origin in records]
    logs = _with_distinct_ids(read)
    if not logs:
        raise InputError(
            f"{source}: no logs here. Pass a folder of {', '.join(_READERS)} files, or one file."
        )
    if skipped:
        remarks.notes.append(f"Passed over files of another type: {listed(skipped)}.")
    if remarks.unread_keys:
        remarks.notes.append(
            f"{source}: these keys of steps were not read: {listed(sorted(remarks.unread_keys))}."
        )
    for note in remarks.notes:
        logger.warning("%s", note)
    files = {log.id: origin.file for log, (_, origin) in zip(logs, read, strict=True) if origin.file}
    return Corpus(source, logs, remarks.notes, files=files)


def _read_prepared(folder: Path) -> Corpus:
    path = folder / PREPARED_FILE
    manifest = read_json(path)
    check_format(path, manifest, PREPARED_FORMAT)
    corpus = _read(str(folder), _json_lines(folder / "logs.jsonl", "logs"), [])
    try:
        for seed, folds in manifest["folds"].items():
            corpus.folds[int(seed)] = {task: int(fold) for task, fold in folds.items()}
    except (KeyError, AttributeError, TypeError, ValueError):
        raise InputError(f"{path}, key folds: damaged. Run `whowhen prepare` again.") from None
    return corpus


def read_corpus(source: str | Path, options: ReadOptions | None = None) -> Corpus:
    """Read a file, a folder, `who-and-when` or `sample`. The two names win over paths: write `./sample`."""
    skipped: list[str] = []
    name = source.lower() if isinstance(source, str) else None
    if name == "sample":
        from whowhen.data_prep.sample import sample_logs

        return Corpus(name, sample_logs())
    if name == "who-and-when":
        files = who_and_when.download()
        return _read(name, (found for file in files for found in _table(file, file.stem)), skipped)
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(f"{source}: no such file or folder. Pass a path, `who-and-when` or `sample`.")
    if (path / PREPARED_FILE).is_file():
        return _read_prepared(path)
    return _read(str(source), _walk(path, "", skipped), skipped)


def read_selection(sources: Sequence[str], ids: Sequence[str] = ()) -> list[Trajectory]:
    """The logs of several sources: all of them, or those with the given ids."""
    read = [(log, source) for source in sources for log in read_corpus(source).logs]
    counts = Counter(log.id for log, _ in read)
    logs = [replace(log, id=f"{log.id}@{source}") if counts[log.id] > 1 else log for log, source in read]
    if missing := sorted(set(ids) - {log.id for log in logs}):
        raise InputError(
            f"{listed(sources)}: no log has the id {missing[0]!r}. `whowhen show` lists the ids."
        )
    return [log for log in logs if not ids or log.id in ids]
