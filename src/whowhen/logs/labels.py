"""Give logs the labels, tasks and outcomes that labels files state."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.carried_labels import with_carried_labels
from whowhen.logs.diagnoses import Diagnosis, diagnosis_in, takes_diagnosis
from whowhen.logs.label_fields import blamed_speaker, completed, labelling_model, settled, training_fields
from whowhen.logs.label_matching import Matcher
from whowhen.logs.label_rows import ID_KEYS, ROW_KEYS, LabelsFile, is_prediction, read_rows
from whowhen.logs.outcomes import stated_outcome, verdict
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_facts import iso_time
from whowhen.logs.run_fields import (
    Found,
    Remarks,
    fields_of,
    first_text,
    label_at,
    stated_task,
    step_number,
    task_id_of,
)
from whowhen.records import Label, Part

_LABELS = ("label", "model's label")
_REMOVED = object()  # said in place of a label
_KEY_IN_A_ROW = {"outcome": "succeeded", "system": "agent_system"}


def _why_unused(unmatched: Sequence[str], stale: int, stepless: int) -> str:
    counts = {
        f"no log that was read has its id ({listed(unmatched)})": len(unmatched),
        "stale, or not tied to one run and step": stale,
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
        self.of_diagnoses: set[LabelsFile] = set()  # the files of which every row is a diagnosis
        self._remarks = remarks
        self._matcher = Matcher(logs, remarks, options)
        self._diagnoses: list[tuple[Found, Diagnosis, str]] = []
        self._said: dict[tuple[int, str], tuple[Found, Any, str]] = {}
        self._exported: dict[tuple[int, str], datetime] = {}  # of each label that was said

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

    def _take(self, fields: dict[str, Any], found: Found, place: str) -> bool:
        """Whether the row gives the log a label, a task or an outcome."""
        agent, reason, number = (first_text(fields, k, f"mistake_{k}") for k in ("agent", "reason", "step"))
        step, task = step_number(number, f"{place}, step"), stated_task(fields)
        steps, remarks, agent = found.log.steps, self._remarks, agent or first_text(fields, "blamed")
        said = training_fields(fields, steps, place, remarks) | ({"task": task} if task else {})
        if (outcome := stated_outcome(fields)) is not None:
            said["outcome"] = outcome
        label = None if step is None else label_at(steps, step, agent, reason, place, remarks)
        if verdict(fields.get("unmarked")):
            said["label"] = None  # replaces the person's earlier row, so that the model's label stands
        if verdict(fields.get("removed")):
            said["label"] = _REMOVED
        elif label := completed(label, fields, steps, place, remarks):
            said["model's label" if label.by else "label"] = label
        elif agent and not labelling_model(fields, place, remarks):
            if speaker := blamed_speaker(agent, steps, place, remarks):
                remarks.notes.append(f"{place}: no `step`, so only its agent is trained on.")
                said["blamed"] = speaker
        elif fields.get("candidates") == [] and labelling_model(fields, place, remarks):
            if found.log.succeeded is None:
                said["found_sound"] = True
            else:
                remarks.notes.append(f"{place}: the model found nothing wrong, so the row gives no label.")
        elif agent or (reason and "wrong_steps" not in said) or not said:
            remarks.notes.append(f"{place}: no `step`, so the row gives no label.")
        for what, value in said.items():
            if what not in _LABELS or self._is_latest(found, what, value, _export_time(fields), place):
                self._say(found, what, value, place)
        return bool(said)

    def read(self, file: LabelsFile) -> None:
        rows = read_rows(file.path, self._remarks)
        if any(is_prediction(row) for row, _ in rows):
            problem = f"{file.path}: holds a model's predictions (rows with `strategy`), not labels"
            if file.scope is None:
                raise InputError(f"{problem}. Pass a labels file, or use `whowhen score`.")
            self._remarks.notes.append(f"{problem}, so it was passed over.")
            return
        unmatched: list[str] = []
        unread: set[str] = set()
        stale = stepless = diagnoses = 0
        for row, place in rows:
            with self._remarks.tolerated():
                fields = fields_of(row, place, "each label as an object with `id` and `step`")
                if isinstance(fields.get("label"), dict):
                    fields = fields_of(fields.pop("label"), place, "a label") | fields
                if diagnosis := diagnosis_in(fields, place):
                    diagnoses += 1
                    del fields["diagnosis"]
                unread |= fields.keys() - ROW_KEYS
                name, digest = first_text(fields, *ID_KEYS), first_text(fields, "log").lower()
                named, same = self._matcher.named(name, file), self._matcher.with_steps(fields)
                if not named and (name or digest) and not same:
                    unmatched.append(name or digest)
                    continue
                found = self._matcher.match(named, same, digest, place)
                if not found or not self._matcher.is_certain(fields, found, place):
                    stale += 1
                elif diagnosis:
                    self._diagnoses.append((found, diagnosis, place))
                elif not self._take(fields, found, place):
                    stepless += 1
        if len(unmatched) + stale + stepless == len(rows):
            self.unused[file] = _why_unused(unmatched, stale, stepless)
        if rows and len(unmatched) == len(rows):
            self.for_other_logs.add(file)
        if rows and diagnoses == len(rows):
            self.of_diagnoses.add(file)
        if unmatched:
            self._remarks.notes.append(
                f"{file.path}: {len(unmatched)} of {len(rows)} rows name no log that was read "
                f"({listed(unmatched)}). `whowhen show` lists the ids."
            )
        if unread:
            self._remarks.notes.append(f"{file.path}: these keys were not read: {listed(sorted(unread))}.")

    def _add_diagnoses(self, of_parts: bool) -> None:
        """Add the diagnoses of conversations' parts, or else those of whole runs."""
        for found, diagnosis, place in self._diagnoses:
            if of_parts != (id(found) in self._matcher.earlier):
                continue
            if (label := found.log.label) and diagnosis.explains(label):
                if takes_diagnosis(label):
                    found.log = replace(found.log, label=diagnosis.added_to(label))
            elif diagnosis.analysis:
                self._remarks.notes.append(
                    f"{place}: this diagnosis was not used, because its run has no label on that step."
                )

    def _carry_over(self) -> None:
        """Give each conversation what rows said of the runs that are now its parts."""
        places = {id(found): place for found, _, place in self._said.values()}
        rows: dict[int, tuple[Found, list[tuple[Part, str]]]] = {}
        for key, (found, part, whole) in self._matcher.earlier.items():
            if key in places:
                _, own = rows.setdefault(id(whole), (whole, []))
                own.append((replace(part, log=found.log), places[key]))
        for whole, own in rows.values():
            whole.log = with_carried_labels(whole.log, own, self._remarks)

    def apply(self) -> None:
        # Outcomes come late, to meet the labels that they contradict. Models speak only where no person has,
        # and a removal takes away whatever label the log has by then.
        order = {"outcome": 1, "wrong_steps": 2, "model's label": 3}
        on_successes = Counter[str]()  # by the model
        for key in sorted(self._said, key=lambda key: (self._said[key][1] is _REMOVED, order.get(key[1], 0))):
            (found, value, place), what = self._said[key], key[1]
            if what == "found_sound":  # not in `given`, or the page would export it as a person's word
                found.log = replace(found.log, found_sound=True)
                continue
            if value is not None and what not in _LABELS:
                found.log = replace(
                    found.log, given={**found.log.given, _KEY_IN_A_ROW.get(what, what): value}
                )
            if what == "label" and self._exported[key].year > 1:  # the page must know which work is later
                given = {**found.log.given, "exported": self._exported[key].isoformat()}
                found.log = replace(found.log, given=given)
            log = found.log
            if isinstance(value, Label):
                if value.by and log.succeeded:
                    on_successes[value.by] += 1
                    continue
                if value.by and log.label and not log.label.by:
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
        # Each diagnosis counts only for the label that its run ends up with.
        self._add_diagnoses(of_parts=True)
        self._carry_over()
        self._add_diagnoses(of_parts=False)
        for by, count in on_successes.items():
            self._remarks.notes.append(
                f"{by}: {count} of this model's labels are on successful runs, and are not used."
            )
