"""The labels file that a teacher fills. Rows are only ever added to it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from whowhen.errors import InputError
from whowhen.logs.diagnoses import diagnosis_in
from whowhen.logs.label_fields import candidates_in, labelling_model
from whowhen.logs.label_rows import ID_KEYS, LABELS_NAME, ROW_KEYS, is_prediction, rows_in
from whowhen.logs.run_fields import Remarks, fields_of, first_text, steps_digest, task_digest
from whowhen.records import Attribution, Candidates, Trajectory
from whowhen.runtime.files import changing, make_folder, read_text, write_bytes

_NESTED = {"candidates", "wrong_steps", "step_labels", "label", "diagnosis"}
_OF_A_MESSAGE = {"role", "content", "text", "message"}


def _is_label(row: Any, path: Path) -> bool:
    """A message has an id too. So a row may have other keys only in a file that is named as labels."""
    if not isinstance(row, dict) or is_prediction(row):
        return False
    fields = fields_of(row, "", "")
    nested = {key for key, value in fields.items() if isinstance(value, list | dict)}
    others = fields.keys() - ROW_KEYS - _NESTED
    if others & _OF_A_MESSAGE or (others and not LABELS_NAME.fullmatch(path.name)):
        return False
    return bool(fields.keys() & {*ID_KEYS, "log"}) and nested <= _NESTED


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
        by_id, by_steps = {log.id: log for log in logs}, defaultdict(list)
        for own in logs:
            by_steps[steps_digest(own)].append(own)
        for row, place in rows_in(self.path):
            if not _is_label(row, self.path):
                raise InputError(
                    f"{place}: not a label, and nothing is overwritten. Pass a new file as --out."
                )
            fields = fields_of(row, place, "each label as an object")
            if (by := labelling_model(fields, place, Remarks())) and by != self.by:
                raise InputError(
                    f"{place}: is a label by {by}, and a file takes one teacher. Pass a new file as --out."
                )
            name, digest = first_text(fields, *ID_KEYS), first_text(fields, "log").lower()
            # An id depends on how the path was given, so it counts only between logs that the digests fit.
            same = by_steps[digest]
            same = [own for own in same if task_digest(own) == fields.get("task_digest")] or same
            log = same[0] if len(same) == 1 else by_id.get(name)
            if digest and log not in same:
                continue
            if log and by:
                self._take(log, fields, place)
            elif log:
                self.by_people.add(log.id)

    def _take(self, log: Trajectory, fields: dict[str, Any], place: str) -> None:
        if not diagnosis_in(fields, place):
            self.ranked[log.id] = candidates_in(fields, log.steps, place)

    def _said(self, log: Trajectory, answer: Attribution) -> dict[str, Any]:
        ranked = answer.candidates or ()
        return {
            "step": answer.step,  # and no agent, since `--agent` may have renamed it
            "by": self.by,
            "fault": answer.fault,
            "candidates": [{"step": n, "probability": float(f"{share:.4g}")} for n, share in ranked],
            "reason": answer.reason,
            "analysis": answer.analysis,
            "fix": answer.fix,
        }

    def add(self, log: Trajectory, answer: Attribution) -> None:
        """An empty ranking is kept too, so that the run is not asked about again."""
        self.ranked[log.id] = answer.candidates or ()
        task = None if "task" in log.given else task_digest(log)
        self._unsaved.append(
            {"id": log.id, "log": steps_digest(log), "task_digest": task, **self._said(log, answer)}
        )

    def gives(self, log: Trajectory) -> bool:
        """Whether the teacher's row gives this run anything."""
        return bool(self.ranked.get(log.id))

    def save(self) -> None:
        """Write the labels, and keep the rows that a person has added to the file meanwhile."""
        if self._unsaved:
            if text := self._text().rstrip():
                text += "\n"
            text += "".join(json.dumps(row) + "\n" for row in self._unsaved)
            make_folder(self.path.parent)
            write_bytes(self.path.resolve(), text.encode())
            self._unsaved = []


class DiagnosisFile(TeacherFile):
    """What `--keep-labels` writes: diagnoses, with their text only where they reach the labelled step."""

    def __init__(self, path: Path, by: str, logs: Sequence[Trajectory]) -> None:
        self._labelled_steps = {log.id: log.label.step for log in logs if log.label}
        self._survivors: set[str] = set()  # ids
        super().__init__(path, by, logs)

    def _take(self, log: Trajectory, fields: dict[str, Any], place: str) -> None:
        if not (diagnosis := diagnosis_in(fields, place)):
            return
        if diagnosis.explains(log.label):
            self._survivors.add(log.id)
        elif log.label and log.label.step == diagnosis.step:
            return  # The label has since been moved to the teacher's step, so the text is wanted after all.
        self.ranked[log.id] = ()

    def _said(self, log: Trajectory, answer: Attribution) -> dict[str, Any]:
        # A prompted local model writes only a reason, and it too saw nothing but the log.
        analysis = answer.analysis or answer.reason
        diagnosis: dict[str, Any] = {"step": answer.step if analysis else None}
        if diagnosis["step"] == self._labelled_steps[log.id]:
            diagnosis |= {"analysis": analysis, "fault": answer.fault, "fix": answer.fix}
            self._survivors.add(log.id)
        return {"by": self.by, "diagnosis": diagnosis}

    def gives(self, log: Trajectory) -> bool:
        return log.id in self._survivors
