"""What a folder holds: logs, labels, prepared data, or things to pass over."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.label_rows import LABELS_NAME, LabelsFile
from whowhen.logs.log_files import LOG_SUFFIX, ROTATED_SUFFIX, natural, stem
from whowhen.logs.spreadsheets import TABLE_SUFFIX
from whowhen.runtime.files import check_format, read_json

PREPARED_FILE = "prepared.json"
PREPARED_FORMAT = 2

# Aider's history is the one log that is a hidden file.
_NOT_LOGS = re.compile(
    r"\.(?!aider\.chat\.history).*|__macosx|(licen[cs]e|readme)(\.(md|txt))?|dataset_dict\.json",
    re.IGNORECASE,
)


def entries_of(folder: Path) -> list[Path]:
    try:
        return sorted((path for path in folder.iterdir() if not _NOT_LOGS.fullmatch(path.name)), key=natural)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Check the path and its permissions.") from None


def is_labels(path: str | Path) -> bool:
    return bool(LABELS_NAME.fullmatch(Path(path).name))


def is_output(folder: Path) -> bool:
    """Whether whowhen wrote this folder. A user's log may be called run.json too."""
    parts = ("table.md", "unfinished", "folds", "estimate")
    job = (folder / "run.json").is_file() and any((folder / name).exists() for name in parts)
    return (
        job
        or (folder / "whowhen.json").is_file()
        or all((folder / f"report.{end}").is_file() for end in ("md", "json"))
    )


def is_doubtful(path: Path) -> bool:
    """Whether a file may well be no log: a table, or a numbered backup."""
    return bool(TABLE_SUFFIX.search(path.name) or ROTATED_SUFFIX.search(path.name))


def labels_in(folder: Path) -> list[LabelsFile]:
    """NAME.labels.jsonl is about the log file NAME if there is one. Any other is about the whole folder."""
    entries = entries_of(folder)
    logs = {
        name: path
        for path in sorted(entries, key=is_doubtful, reverse=True)
        if LOG_SUFFIX.search(path.name)
        for name in (path.name, stem(path))
    }
    return [
        LabelsFile(path, logs.get(match[1], folder))
        for path in entries
        if (match := LABELS_NAME.fullmatch(path.name))
    ]


@dataclass(frozen=True)
class PreparedSource:
    """One of the data sources that a folder was prepared from."""

    folds: dict[int, dict[str, int]]  # seed, task id, fold
    subsets: dict[str, str | None] | None  # each log's id and own subset; None if it is the only source


def prepared_sources(folder: Path) -> list[PreparedSource]:
    path = folder / PREPARED_FILE
    manifest = read_json(path)
    check_format(path, manifest, PREPARED_FORMAT)
    try:
        if "sources" not in manifest:
            return [PreparedSource(_folds(manifest), None)]
        return [PreparedSource(_folds(own), dict(own["subsets"])) for own in manifest["sources"]]
    except (KeyError, AttributeError, TypeError, ValueError):
        key = "sources" if "sources" in manifest else "folds"
        raise InputError(f"{path}, key {key}: damaged. Run `whowhen prepare` again.") from None


def _folds(record: dict[str, Any]) -> dict[int, dict[str, int]]:
    return {
        int(seed): {task: int(fold) for task, fold in folds.items()}
        for seed, folds in record["folds"].items()
    }
