"""Find the log that a row of a labels file means, and check that the row still fits it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.carried_labels import earlier_runs
from whowhen.logs.label_fields import ambiguity, candidates_in, contradiction, is_ambiguous
from whowhen.logs.label_rows import ID_KEYS, LabelsFile
from whowhen.logs.read_options import ReadOptions
from whowhen.logs.run_fields import (
    Found,
    Remarks,
    first_text,
    stated_task,
    step_number,
    steps_digest,
    task_digest,
)
from whowhen.records import Part, Trajectory, same_agent


def _labelled_step(fields: dict[str, Any], log: Trajectory, place: str) -> int | None:
    step = step_number(first_text(fields, "step", "mistake_step"), f"{place}, step")
    if step is None and (candidates := candidates_in(fields, log.steps, place)):
        return candidates[0][0]
    return step


class Matcher:
    """The logs that were read, by each name and digest that a row may give."""

    def __init__(self, logs: Sequence[Found], remarks: Remarks, options: ReadOptions) -> None:
        self._remarks, self._options = remarks, options
        self._index: dict[tuple[str, object], list[Found]] = defaultdict(list)
        # By their `id()`: the runs that are now parts of a conversation, each with that conversation.
        self.earlier: dict[int, tuple[Found, Part, Found]] = {}
        for whole in logs:
            origins = chain(whole.origins, repeat(whole.origin))
            for part, origin in zip(earlier_runs(whole.log), origins, strict=False):
                found = Found(part.log, origin)
                self.earlier[id(found)] = found, part, whole
        for found in [*logs, *(found for found, _, _ in self.earlier.values())]:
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

    def named(self, name: str, file: LabelsFile) -> list[Found]:
        beside = file.path.absolute().parent / name if name else file.scope and file.scope.absolute()
        for key in (("id", name), ("name", beside), ("name", name)):
            if named := [found for found in self._index.get(key, ()) if file.covers(found)]:
                return named
        return []

    def with_steps(self, fields: dict[str, Any]) -> list[Found]:
        """Return the logs that a row's digests fit. A row that sets the task is matched by steps alone."""
        same = self._index.get(("log", first_text(fields, "log").lower()), [])
        task = "" if stated_task(fields) else first_text(fields, "task_digest").lower()
        return [found for found in same if not task or task_digest(found.log) == task]

    def match(self, named: list[Found], same: list[Found], digest: str, place: str) -> Found | None:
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
        named = [found for found in named if id(found) not in self.earlier] or named
        if len(named) > 1:
            raise InputError(
                f"{place}: fits {listed([found.log.id for found in named])}. Write one of these as its `id`."
            )
        return named[0]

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

    def is_certain(self, fields: dict[str, Any], found: Found, place: str) -> bool:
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
