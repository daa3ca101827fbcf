"""Write logs as `show --json` prints them, so that they read back the same."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from whowhen.errors import InputError
from whowhen.logs.label_rows import LABELS_NAME
from whowhen.logs.run_fields import to_record
from whowhen.records import Trajectory
from whowhen.runtime.files import changing, make_folder, write_jsonl


def require_new_file(path: Path) -> None:
    with changing(path):
        exists = path.exists()
    if exists:
        raise InputError(f"{path}: already exists, and nothing is overwritten. Name a new file.")
    if path.suffix.lower() not in (".jsonl", ".json"):
        raise InputError(f"{path}: would not be read back as JSON Lines. End its name with .jsonl.")
    if LABELS_NAME.fullmatch(path.name):
        raise InputError(f"{path}: would be read back as a labels file. Choose another name.")


def require_whole(logs: Sequence[Trajectory], path: Path | str) -> None:
    """Check that logs built in Python meet the rules that logs read from files do."""
    counts = Counter(log.id for log in logs)
    for log in logs:
        if counts[log.id] > 1:
            raise InputError(f"{path}: {counts[log.id]} logs have the id {log.id!r}. Give each its own.")
        if (log.label.step if log.label else 0) not in range(len(log.steps)):
            raise InputError(
                f"{path}: the log {log.id!r} has no steps, or its label is outside them. Mend it."
            )


def write_logs(logs: Sequence[Trajectory], path: Path) -> None:
    require_new_file(path)
    require_whole(logs, path)
    make_folder(path.parent)
    write_jsonl(path, map(to_record, logs))
