"""Labels, tasks and outcomes in a JSON Lines file beside the logs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.label_fields import (
    LABEL_KEYS,
    ambiguity,
    blamed_speaker,
    completed,
    is_ambiguous,
    labelling_model,
    settled,
    training_fields,
)
from whowhen.logs.outcomes import OUTCOME_KEYS, stated_outcome, verdict
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_facts import iso_time
from whowhen.logs.run_fields import (
    TRAINING_KEYS,
    Origin,
    Remarks,
    fields_of,
    first_text,
    label_at,
    stated_task,
    step_number,
    steps_digest,
    task_digest,
    task_id_of,
)
from whowhen.records import Label, Trajectory, same_agent
from whowhen.runtime.files import read_documents

# Browsers number a repeated download.
LABELS_NAME = re.compile(r"(?:(.+)\.)?labels(?: ?\(\d+\))?\.jsonl", re.IGNORECASE)

_KEYS = {"id", "question_id", "log", "task", "question", *OUTCOME_KEYS, *LABEL_KEYS, *TRAINING_KEYS}
_KEYS |= {prefix + key for prefix in ("", "mistake_") for key in ("step", "agent", "reason")}
_KEYS |= {"task_digest", "removed", "exported"}
_LABELS = ("label", "model's label")
_REMOVED = object()  # said in place of a label
_ROW_KEYS = {"outcome": "succeeded", "system": "agent_system"}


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


def rows_in(path: Path) -> Iterator[tuple[Any, str]]:
    for line, value in read_documents(path, str(path)):
        if isinstance(value, list):
            yield from ((row, f"{path}, item {index}") for index, row in enumerate(value))
        else:
            yield value, f"{path}, line {line}"


def _why_unused(unmatched: Sequence[str], stale: int, stepless: int) -> str:
    counts = {
        f"no log that was read has its id ({listed(unmatched)})": len(unmatched),
        "stale, because the log's steps have changed": stale,
        "no `step`": stepless,
    }
    causes = [
        f"{count} {'row' if count == 1 else 'rows'}: {cause}" for cause, count in counts.items() if count
    ]
    return "; ".join(causes) or "it has no rows"


def _export_time(fields: dict[str, Any]) -> datetime:
    """Return when a row was exported. A row that doesn't say counts as the oldest."""
    time = datetime.fromisoformat(iso_time(fields.get("exported")) or "0001-01-01")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


class Labeller:
    """Matches rows to logs, and changes the logs once every file has had its say."""

    def __init__(self, logs: Sequence[Found], remarks: Remarks, options: ReadOptions) -> None:
        self.unused: dict[LabelsFile, str] = {}  # the files of which no row applies to a log, and why
        self.for_other_logs: set[LabelsFile] = set()  # the files of which every row names an unread log
        self._remarks, self._options = remarks, options
        self._index: dict[tuple[str, object], list[Found]] = defaultdict(list)
        self._said: dict[tuple[int, str], tuple[Found, Any, str]] = {}
        self._exported: dict[tuple[int, str], datetime] = {}  # of each label that was said
        for found in logs:
            log, origin = found.log, found.origin
            # An id depends on how the path was given, so a log also answers to its file's name.
            names: set[object] = {log.id.rpartition("@")[0], origin.name, log.task_id, log.alias}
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

    def _with_steps(self, fields: dict[str, Any]) -> list[Found]:
        """Return the logs that a row's digests fit. A row that sets the task is matched by steps alone."""
        same = self._index.get(("log", first_text(fields, "log").lower()), [])
        task = "" if stated_task(fields) else first_text(fields, "task_digest").lower()
        return [found for found in same if not task or task_digest(found.log) == task]

    def _match(self, named: list[Found], same: list[Found], digest: str, place: str) -> Found | None:
        if not digest and not named:
            raise InputError(f"{place}: no `id`. Add the id that `whowhen show` prints for the log.")
        if digest:
            unchanged = [found for found in named if steps_digest(found.log) == digest]
            if not same and not unchanged:
                self._remarks.notes.append(
                    f"{place}: stale, because the steps of {named[0].log.id!r} have changed since. "
                    "It was not used: label the log again, or remove the row's `log`."
                )
                return None
            named = [found for found in unchanged if found in same] or unchanged or same
        if len(named) > 1:
            raise InputError(
                f"{place}: fits {listed([found.log.id for found in named])}. Write one of these as its `id`."
            )
        return named[0]

    def _is_latest(self, found: Found, what: str, label: object, time: datetime, place: str) -> bool:
        """An export holds the page's whole state, so a later one replaces what was said before it."""
        key = id(found), what
        if (other_time := self._exported.setdefault(key, time)) == time:
            return True
        _, other, other_place = self._said[key]
        if getattr(label, "step", None) != getattr(other, "step", None):
            newer, older = (place, other_place) if time > other_time else (other_place, place)
            self._remarks.notes.append(f"{older}: replaced by a later export ({newer}).")
        if time > other_time:
            self._exported[key] = time
            del self._said[key]
        return time > other_time

    def _say(self, found: Found, what: str, value: Any, place: str) -> None:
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

    def _has_moved(self, fields: dict[str, Any], found: Found, place: str) -> bool:
        """Whether a row without a digest may have been written for other steps."""
        agent, number = (first_text(fields, key, f"mistake_{key}") for key in ("agent", "step"))
        step, steps, name = step_number(number, f"{place}, step"), found.log.steps, self._options.new_name
        if is_ambiguous(fields, step, found.origin.moved):
            self._remarks.notes.append(ambiguity(step, found.log, place, "the row"))
            return True
        if not agent or step is None or step not in range(len(steps)):
            return False
        if any(same_agent(own, name(steps[step].agent)) for own in (agent, name(agent))):
            return False
        problem = f"step {step} of {found.log.id!r} is by {steps[step].agent!r}, not {agent!r}"
        # Here a message's number is its place in the file, which no better reader changes.
        if stale := found.origin.traced and not first_text(fields, "log"):
            self._remarks.notes.append(
                f"{place}: stale, because {problem}. It was not used: label the log again, or add "
                f'`"log": "{steps_digest(found.log)}"` to keep the row as it is.'
            )
        else:
            self._remarks.notes.append(
                f"{place}: {problem}. Check that its steps haven't moved. They count from 0."
            )
        return stale

    def _take(self, fields: dict[str, Any], found: Found, place: str) -> bool:
        """Whether the row gives the log a label, a task or an outcome."""
        agent, reason, number = (first_text(fields, k, f"mistake_{k}") for k in ("agent", "reason", "step"))
        step, task = step_number(number, f"{place}, step"), stated_task(fields)
        steps, remarks, agent = found.log.steps, self._remarks, agent or first_text(fields, "blamed")
        said = training_fields(fields, steps, place, remarks) | ({"task": task} if task else {})
        if (outcome := stated_outcome(fields)) is not None:
            said["outcome"] = outcome
        label = None if step is None else label_at(steps, step, agent, reason, place, remarks)
        if verdict(fields.get("removed")):
            said["label"] = _REMOVED
        elif label := completed(label, fields, steps, place, remarks):
            said["model's label" if label.by else "label"] = label
        elif agent and not labelling_model(fields, place, remarks):
            if speaker := blamed_speaker(agent, steps, place, remarks):
                remarks.notes.append(f"{place}: no `step`, so only its agent is trained on.")
                said["blamed"] = speaker
        elif fields.get("candidates") == [] and labelling_model(fields, place, remarks):
            remarks.notes.append(f"{place}: the model found nothing wrong, so the row gives no label.")
        elif agent or (reason and "wrong_steps" not in said) or not said:
            remarks.notes.append(f"{place}: no `step`, so the row gives no label.")
        for what, value in said.items():
            if what not in _LABELS or self._is_latest(found, what, value, _export_time(fields), place):
                self._say(found, what, value, place)
        return bool(said)

    def read(self, file: LabelsFile) -> None:
        rows, unmatched, unread = list(rows_in(file.path)), [], set[str]()
        if any(is_prediction(row) for row, _ in rows):
            problem = f"{file.path}: holds a model's predictions (rows with `strategy`), not labels"
            if file.scope is None:
                raise InputError(f"{problem}. Pass a labels file, or use `whowhen score`.")
            self._remarks.notes.append(f"{problem}, so it was passed over.")
            return
        stale = stepless = 0
        for row, place in rows:
            with self._remarks.tolerated():
                fields = fields_of(row, place, "each label as an object with `id` and `step`")
                if isinstance(fields.get("label"), dict):
                    fields = fields_of(fields.pop("label"), place, "a label") | fields
                unread |= fields.keys() - _KEYS
                name, digest = first_text(fields, "id", "question_id"), first_text(fields, "log").lower()
                named, same = self._named(name, file), self._with_steps(fields)
                if not named and (name or digest) and not same:
                    unmatched.append(name or digest)
                elif not (found := self._match(named, same, digest, place)) or self._has_moved(
                    fields, found, place
                ):
                    stale += 1
                elif not self._take(fields, found, place):
                    stepless += 1
        if len(unmatched) + stale + stepless == len(rows):
            self.unused[file] = _why_unused(unmatched, stale, stepless)
        if rows and len(unmatched) == len(rows):
            self.for_other_logs.add(file)
        if unmatched:
            self._remarks.notes.append(
                f"{file.path}: {len(unmatched)} of {len(rows)} rows name no log that was read "
                f"({listed(unmatched)}). `whowhen show` lists the ids."
            )
        if unread:
            self._remarks.notes.append(f"{file.path}: these keys were not read: {listed(sorted(unread))}.")

    def apply(self) -> None:
        # Outcomes come late, to meet the labels that they contradict. Models speak only where no person has,
        # and a removal takes away whatever label the log has by then.
        order = {"outcome": 1, "wrong_steps": 2, "model's label": 3}
        for key in sorted(self._said, key=lambda key: (self._said[key][1] is _REMOVED, order.get(key[1], 0))):
            (found, value, place), what = self._said[key], key[1]
            if value is not None and what not in _LABELS:
                found.log = replace(found.log, given={**found.log.given, _ROW_KEYS.get(what, what): value})
            log = found.log
            if isinstance(value, Label):
                succeeded = log.succeeded and (key[0], "outcome") in self._said
                if value.by and (succeeded or (log.label and not log.label.by)):
                    continue
                if log.label and (log.label.agent, log.label.step) != (value.agent, value.step):
                    self._remarks.notes.append(f"{place}: overrides the label inside {found.origin.place}.")
                found.log = settled(replace(log, label=value, succeeded=False))
            elif value is _REMOVED:
                given = {**log.given, "removed": True}
                found.log = replace(log, label=None, blamed=None, wrong_steps=(), given=given)
            elif value is True and log.label:
                self._remarks.notes.append(
                    f"{place}: the log has a label, so it counts as failed all the same."
                )
            elif isinstance(value, bool):
                found.log = replace(log, succeeded=value)
            elif value and what != "task":
                found.log = settled(replace(log, **{what: value}))
            elif value:
                derived = log.task_id == task_id_of(log.task, log.id)
                found.log = replace(
                    log, task=value, task_id=task_id_of(value, "") if derived else log.task_id
                )
