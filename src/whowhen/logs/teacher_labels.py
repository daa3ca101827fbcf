"""The labels file that a teacher fills. Rows are only ever added to it."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.label_fields import candidates_in, labelling_model
from whowhen.logs.labels import is_prediction, rows_in
from whowhen.logs.run_fields import Remarks, fields_of, first_text, steps_digest
from whowhen.records import Attribution, Candidates, Trajectory
from whowhen.runtime.files import changing, make_folder, read_text, write_bytes

_NESTED = {"candidates", "wrong_steps", "step_labels", "label"}


def _is_label(row: Any) -> bool:
    if not isinstance(row, dict) or is_prediction(row):
        return False
    fields = fields_of(row, "", "")
    nested = {key for key, value in fields.items() if isinstance(value, list | dict)}
    return bool(fields.keys() & {"id", "log", "question_id"}) and nested <= _NESTED


class TeacherFile:
    def __init__(self, path: Path, by: str, logs: Sequence[Trajectory]) -> None:
        self.path, self.by = path, by
        self.ranked: dict[str, Candidates] = {}  # by the id of each log that has this teacher's row
        self.by_people: set[str] = set()  # ids
        self._unsaved: list[dict[str, Any]] = []
        if path.suffix.lower() not in (".jsonl", ".json"):
            raise InputError(f"{path}: would not be read back as labels. End its name with .labels.jsonl.")
        if self._text().strip():
            self._read(logs)

    def _text(self) -> str:
        with changing(self.path):
            return read_text(self.path) if self.path.exists() else ""

    def _read(self, logs: Sequence[Trajectory]) -> None:
        digests = {log.id: steps_digest(log) for log in logs}
        counts, by_id = Counter(digests.values()), {log.id: log for log in logs}
        # An id depends on how the path was given, so it counts only between logs with the same steps.
        by_digest = {own: by_id[key] for key, own in digests.items() if counts[own] == 1}
        for row, place in rows_in(self.path):
            if not _is_label(row):
                raise InputError(
                    f"{place}: not a label, and nothing is overwritten. Pass a new file as --out."
                )
            fields = fields_of(row, place, "each label as an object")
            if (by := labelling_model(fields, place, Remarks())) and by != self.by:
                raise InputError(
                    f"{place}: is a label by {by}, and a file takes one teacher. Pass a new file as --out."
                )
            name, digest = first_text(fields, "id"), first_text(fields, "log").lower()
            log = by_id[name] if name in by_id and digest in ("", digests[name]) else by_digest.get(digest)
            if log and by:
                self.ranked[log.id] = candidates_in(fields, log.steps, place)
            elif log:
                self.by_people.add(log.id)

    def add(self, log: Trajectory, answer: Attribution) -> None:
        """An empty ranking is kept too, so that the run is not asked about again."""
        self.ranked[log.id] = candidates = answer.candidates or ()
        self._unsaved.append(
            {
                "id": log.id,
                "log": steps_digest(log),
                "step": answer.step,  # and no agent, since `--agent` may have renamed it
                "by": self.by,
                "fault": answer.fault,
                "candidates": [{"step": n, "probability": float(f"{share:.4g}")} for n, share in candidates],
                "reason": answer.reason,
            }
        )

    def save(self) -> None:
        """Write the labels, and keep the rows that a person has added to the file meanwhile."""
        if self._unsaved:
            lines = [*filter(None, [self._text().rstrip()]), *map(json.dumps, self._unsaved), ""]
            make_folder(self.path.parent)
            write_bytes(self.path.resolve(), "\n".join(lines).encode())
            self._unsaved = []
