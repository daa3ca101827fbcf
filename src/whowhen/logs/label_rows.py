"""The rows of a labels file, in JSON Lines or CSV."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whowhen.logs.formats.values import decoded
from whowhen.logs.label_fields import LABEL_KEYS
from whowhen.logs.outcomes import OUTCOME_KEYS
from whowhen.logs.run_fields import TRAINING_KEYS, Found, Remarks
from whowhen.logs.spreadsheets import TABLE_SUFFIX, read_objects
from whowhen.runtime.files import read_documents

# Browsers number a repeated download.
LABELS_NAME = re.compile(r"(?:(.+)\.)?labels(?: ?\(\d+\))?\.jsonl", re.IGNORECASE)

ID_KEYS = ("id", "run_id", "question_id")
ROW_KEYS = {*ID_KEYS, "log", "task", "question", *OUTCOME_KEYS, *LABEL_KEYS, *TRAINING_KEYS}
ROW_KEYS |= {prefix + key for prefix in ("", "mistake_") for key in ("step", "agent", "reason")}
ROW_KEYS |= {"task_digest", "removed", "unmarked", "exported"}


@dataclass(frozen=True)
class LabelsFile:
    path: Path
    scope: Path | None = None  # the file or folder whose logs its ids name; None for all logs

    def covers(self, found: Found) -> bool:
        path = found.origin.path
        return self.scope is None or (path is not None and path.is_relative_to(self.scope.absolute()))


def is_prediction(row: Any) -> bool:
    """A row that `attribute --json` or `eval` wrote."""
    return isinstance(row, dict) and {"strategy", "step"} <= row.keys() and "content" not in row


def rows_in(path: Path) -> Iterator[tuple[Any, str]]:
    for line, value in read_documents(path):
        if isinstance(value, list):
            yield from ((row, f"{path}, item {index}") for index, row in enumerate(value))
        else:
            yield value, f"{path}, line {line}"


def _table_rows(path: Path, remarks: Remarks) -> Iterator[tuple[Any, str]]:
    def is_header(names: set[str]) -> bool:
        return len(names & ROW_KEYS) > 1 and bool(names & {*ID_KEYS, "log"})

    for row, place in read_objects(path, remarks, is_header):
        lists = {key: decoded(row[key]) for key in ("wrong_steps", "step_labels", "candidates") if key in row}
        yield row | lists, place


def read_rows(path: Path, remarks: Remarks) -> list[tuple[Any, str]]:
    """Return each row with its place."""
    return list(_table_rows(path, remarks) if TABLE_SUFFIX.search(path.name) else rows_in(path))
