"""Write logs as `show --json` prints them, so that they read back the same."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from whowhen.data_prep.labels import LABELS_NAME
from whowhen.data_prep.records import to_record
from whowhen.errors import InputError
from whowhen.files import make_folder, write_jsonl
from whowhen.trajectory import Trajectory


def require_new_file(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path}: already exists, and nothing is overwritten. Name a new file.")
    if path.suffix.lower() not in (".jsonl", ".json"):
        raise InputError(f"{path}: would not be read back as JSON Lines. End its name with .jsonl.")
    if LABELS_NAME.fullmatch(path.name):
        raise InputError(f"{path}: would be read back as a labels file. Choose another name.")


def write_logs(logs: Sequence[Trajectory], path: Path) -> None:
    require_new_file(path)
    counts = Counter(log.id for log in logs)
    for log in logs:
        if counts[log.id] > 1:
            raise InputError(f"{path}: {counts[log.id]} logs have the id {log.id!r}. Give each its own.")
        if (log.label.step if log.label else 0) not in range(len(log.steps)):
            raise InputError(
                f"{path}: the log {log.id!r} has no steps, or its label is outside them. Mend it."
            )
    make_folder(path.parent)
    try:
        write_jsonl(path, map(to_record, logs))
    except OSError as error:
        raise InputError(f"{path}: can't be written ({error.strerror}). Choose another place.") from None
