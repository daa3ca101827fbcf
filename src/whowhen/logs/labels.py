"""Labels, tasks and outcomes in a JSON Lines or CSV file."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.carried_labels import earlier_runs, with_carried_labels
from whowhen.logs.diagnoses import Diagnosis, diagnosis_in, takes_diagnosis
from whowhen.logs.formats.values import decoded
from whowhen.logs.label_fields import (
    LABEL_KEYS,
    ambiguity,
    blamed_speaker,
    candidates_in,
    completed,
    contradiction,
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
from whowhen.logs.spreadsheets import TABLE_SUFFIX, read_objects
from whowhen.records import Label, Part, Trajectory, same_agent
from whowhen.runtime.files import read_documents

# Browsers number a repeated download.
LABELS_NAME = re.compile(r"(?:(.+)\.)?labels(?: ?\(\d+\))?\.jsonl", re.IGNORECASE)

ID_KEYS = ("id", "run_id", "question_id")
ROW_KEYS = {*ID_KEYS, "log", "task", "question", *OUTCOME_KEYS, *LABEL_KEYS, *TRAINING_KEYS}
ROW_KEYS |= {prefix + key for prefix in ("", "mistake_") for key in ("step", "agent", "reason")}
ROW_KEYS |= {"task_digest", "removed", "unmarked", "exported"}
_LABELS = ("label", "model's label")
_REMOVED = object()  # said in place of a label
_KEY_IN_A_ROW = {"outcome": "succeeded", "system": "agent_system"}


@dataclass
class Found:
    log: Trajectory
    origin: Origin
    own_label: Label | None = None  # if it was taken out of `log`, so that a file's label stands alone
    origins: list[Origin] = field(default_factory=list)  # of the log's parts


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


def _labelled_step(fields: dict[str, Any], log: Trajectory, place: str) -> int | None:
    step = step_number(first_text(fields, "step", "mistake_step"), f"{place}, step")
    if step is None and (candidates := candidates_in(fields, log.steps, place)):
        return candidates[0][0]
    return step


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
        self._remarks, self._options = remarks, options
        self._diagnoses: list[tuple[Found, Diagnosis, str]] = []
        self._index: dict[tuple[str, object], list[Found]] = defaultdict(list)
        self._said: dict[tuple[int, str], tuple[Found, Any, str]] = {}
        self._exported: dict[tuple[int, str], datetime] = {}  # of each label that was said
        # By their `id()`: the runs that are now parts of a conversation, each with that conversation.
        self._earlier: dict[int, tuple[Found, Part, Found]] = {}
        for whole in logs:
            origins = chain(whole.origins, repeat(whole.origin))
            for part, origin in zip(earlier_runs(whole.log), origins, strict=False):
                found = Found(part.log, origin)
                self._earlier[id(found)] = found, part, whole
        for found in [*logs, *(found for found, _, _ in self._earlier.values())]:
            log, origin = found.log, found.origin
            self._index["file", origin.path].append(found)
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
            named = [found for found in unchanged if found in same] or same or unchanged
        # A conversation has the id of its first trace.
        named = [found for found in named if id(found) not in self._earlier] or named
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

    def _speaks(self, agent: str, log: Trajectory, step: int) -> bool:
        name = self._options.new_name
        if step not in range(len(log.steps)):
            return False
        return any(same_agent(own, name(log.steps[step].agent)) for own in (agent, name(agent)))

    def _may_mean_another_run(
        self, fields: dict[str, Any], found: Found, agent: str, step: int | None
    ) -> bool:
        """Whether a row names its run only by its number in a file, and another run there fits it too."""
        if not found.origin.numbered or Path(found.origin.name).name not in first_text(fields, *ID_KEYS):
            return False
        task = first_text(fields, "task_digest").lower()

        def fits(log: Trajectory) -> bool:
            if task and task != task_digest(log):
                return False
            return not agent or step is None or self._speaks(agent, log, step)

        return any(other is not found and fits(other.log) for other in self._index["file", found.origin.path])

    def _is_certain(self, fields: dict[str, Any], found: Found, place: str) -> bool:
        """Whether a row surely means this run and these steps. If not, say how to tie it to them."""
        log, notes = found.log, self._remarks.notes
        agent, step = first_text(fields, "agent", "mistake_agent"), _labelled_step(fields, log, place)
        is_tied = bool(first_text(fields, "log"))
        if (
            agent
            and step is not None
            and step in range(len(log.steps))
            and not self._speaks(agent, log, step)
        ):
            own = found.own_label or log.label
            repeats_the_log = own and own.step == step and same_agent(own.agent, agent)
            is_speaker = any(self._speaks(agent, log, number) for number in range(len(log.steps)))
            if is_tied and not is_speaker and not repeats_the_log:  # as after --agent, the name has changed
                notes.append(f"{place}: {contradiction(step, agent, log)}, so the label takes that name.")
                fields["agent"] = log.steps[step].agent
            elif not repeats_the_log:
                notes.append(
                    f"{place}: stale, because {contradiction(step, agent, log)}. It was not used: "
                    "correct its `step` or its `agent`. Steps count from 0."
                )
                return False
        if is_tied:
            return True
        names_steps = step is not None or bool(fields.get("wrong_steps") or fields.get("step_labels"))
        if is_ambiguous(fields, step, found.origin.moved):
            doubt = f"stale, because {ambiguity(step, log)}"
        elif self._may_mean_another_run(fields, found, agent, step):
            doubt = f"{log.id!r} is only a place in a file, and another run there fits the row too"
        elif found.origin.traced and names_steps and (not agent or step is None):
            doubt = f"{log.id!r} is a trace, whose steps move when a span arrives, and no `agent` checks them"
        else:
            return True
        notes.append(
            f"{place}: {doubt}. It was not used: check the run and the step with `whowhen show`, and give "
            f'the row `"log": "{steps_digest(log)}"`.'
        )
        return False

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
        path, unmatched, unread = file.path, [], set[str]()
        rows = list(_table_rows(path, self._remarks) if TABLE_SUFFIX.search(path.name) else rows_in(path))
        if any(is_prediction(row) for row, _ in rows):
            problem = f"{file.path}: holds a model's predictions (rows with `strategy`), not labels"
            if file.scope is None:
                raise InputError(f"{problem}. Pass a labels file, or use `whowhen score`.")
            self._remarks.notes.append(f"{problem}, so it was passed over.")
            return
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
                named, same = self._named(name, file), self._with_steps(fields)
                if not named and (name or digest) and not same:
                    unmatched.append(name or digest)
                    continue
                found = self._match(named, same, digest, place)
                if not found or not self._is_certain(fields, found, place):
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
        for found, diagnosis, place in self._diagnoses:
            if of_parts != (id(found) in self._earlier):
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
        for key, (found, part, whole) in self._earlier.items():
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
