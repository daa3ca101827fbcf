"""Labels and tasks in a JSON Lines file beside the logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from whowhen.data_prep.corpus import listed
from whowhen.data_prep.records import (
    Origin,
    Remarks,
    fields_of,
    first_text,
    label_at,
    stated_task,
    step_number,
    steps_digest,
    task_id_of,
)
from whowhen.errors import InputError
from whowhen.files import read_documents
from whowhen.trajectory import Label, Trajectory

# Browsers number a repeated download.
LABELS_NAME = re.compile(r"(?:(.+)\.)?labels(?: ?\(\d+\))?\.jsonl", re.IGNORECASE)

_KEYS = {"id", "question_id", "log", "task", "question"}
_KEYS |= {prefix + key for prefix in ("", "mistake_") for key in ("step", "agent", "reason")}


@dataclass
class Found:
    log: Trajectory
    origin: Origin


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


def _rows(path: Path) -> Iterator[tuple[Any, str]]:
    for line, value in read_documents(path, str(path)):
        if isinstance(value, list):
            yield from ((row, f"{path}, item {index}") for index, row in enumerate(value))
        else:
            yield value, f"{path}, line {line}"


class Labeller:
    """Matches rows to logs, and changes the logs once every file has had its say."""

    def __init__(self, logs: Sequence[Found], remarks: Remarks) -> None:
        self._remarks = remarks
        self._index: dict[tuple[str, object], list[Found]] = defaultdict(list)
        self._said: dict[tuple[int, str], tuple[Found, Label | str | None, str]] = {}
        for found in logs:
            log, origin = found.log, found.origin
            # An id depends on how the path was given, so a log also answers to its file's name.
            names: set[object] = {log.id.rpartition("@")[0], origin.name, log.task_id}
            if origin.path:
                own = {origin.path.name, Path(origin.name).name}
                names |= own | {origin.path, *(origin.path.parent / name for name in own)}
            keys = [("log", steps_digest(log)), ("id", log.id), *(("name", name) for name in names if name)]
            for key in keys:
                self._index[key].append(found)

    def _named(self, name: str, file: LabelsFile) -> list[Found]:
        beside = file.path.absolute().parent / name if name else file.scope and file.scope.absolute()
        for key in (("id", name), ("name", beside), ("name", name)):
            if named := [found for found in self._index.get(key, ()) if file.covers(found)]:
                return named
        return []

    def _match(self, named: list[Found], digest: str, place: str) -> Found | None:
        if not digest and not named:
            raise InputError(f"{place}: no `id`. Add the id that `whowhen show` prints for the log.")
        if digest:
            same = self._index.get(("log", digest), [])
            if not same:
                self._remarks.notes.append(
                    f"{place}: stale, because the steps of {named[0].log.id!r} have changed since. "
                    "It was not used: label the log again, or remove the row's `log`."
                )
                return None
            named = [found for found in named if steps_digest(found.log) == digest] or same
        if len(named) > 1:
            raise InputError(
                f"{place}: fits {listed([found.log.id for found in named])}. Write one of these as its `id`."
            )
        return named[0]

    def _say(self, found: Found, what: str, value: Label | str, place: str) -> None:
        _, earlier, other = self._said.setdefault((id(found), what), (found, value, place))
        if isinstance(earlier, Label) and isinstance(value, Label):
            value = replace(value, reason=earlier.reason or value.reason)
            earlier = replace(earlier, reason=value.reason)
        self._said[id(found), what] = found, value if value == earlier else None, other
        if value != earlier:
            raise InputError(
                f"{place}: disagrees with {other} on the {what} of {found.log.id!r}. "
                "Remove one of them, or choose a file with --labels."
            )

    def _take(self, fields: dict[str, Any], found: Found, place: str) -> None:
        agent, reason, number = (first_text(fields, k, f"mistake_{k}") for k in ("agent", "reason", "step"))
        step, task = step_number(number, f"{place}, step"), stated_task(fields)
        if step is not None:
            self._say(
                found, "label", label_at(found.log.steps, step, agent, reason, place, self._remarks), place
            )
        elif agent or reason or not task:
            self._remarks.notes.append(f"{place}: no `step`, so the row gives no label.")
        if task:
            self._say(found, "task", task, place)

    def read(self, file: LabelsFile) -> None:
        rows, unmatched, unread = list(_rows(file.path)), [], set[str]()
        if any(is_prediction(row) for row, _ in rows):
            problem = f"{file.path}: holds a model's predictions (rows with `strategy`), not labels"
            if file.scope is None:
                raise InputError(f"{problem}. Pass a labels file, or use `whowhen score`.")
            self._remarks.notes.append(f"{problem}, so it was passed over.")
            return
        for row, place in rows:
            with self._remarks.tolerated():
                fields = fields_of(row, place, "each label as an object with `id` and `step`")
                if isinstance(fields.get("label"), dict):
                    fields = fields_of(fields.pop("label"), place, "a label") | fields
                unread |= fields.keys() - _KEYS
                name, digest = first_text(fields, "id", "question_id"), first_text(fields, "log").lower()
                named = self._named(name, file)
                if not named and (name or digest) and ("log", digest) not in self._index:
                    unmatched.append(name or digest)
                elif found := self._match(named, digest, place):
                    self._take(fields, found, place)
        if unmatched:
            self._remarks.notes.append(
                f"{file.path}: {len(unmatched)} of {len(rows)} rows name no log that was read "
                f"({listed(unmatched)}). `whowhen show` lists the ids."
            )
        if unread:
            self._remarks.notes.append(f"{file.path}: these keys were not read: {listed(sorted(unread))}.")

    def apply(self) -> None:
        for found, value, place in self._said.values():
            log = found.log
            if isinstance(value, Label):
                if log.label and (log.label.agent, log.label.step) != (value.agent, value.step):
                    self._remarks.notes.append(f"{place}: overrides the label inside {found.origin.place}.")
                found.log = replace(log, label=value, succeeded=False)
            elif value:
                derived = log.task_id == task_id_of(log.task, log.id)
                found.log = replace(
                    log, task=value, task_id=task_id_of(value, "") if derived else log.task_id
                )
