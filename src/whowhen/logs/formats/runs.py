"""Find the runs in a file's JSON, wherever its author put them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.formats.coding import CODING_FORMATS
from whowhen.logs.formats.frameworks import FRAMEWORK_FORMATS, as_object
from whowhen.logs.formats.histories import (
    HISTORY_KEYS,
    Inner,
    broke_off,
    holds_run,
    inside,
    is_message,
    lists_in,
    prompts_beside,
    with_reply,
    with_roles,
)
from whowhen.logs.formats.homemade import HOMEMADE_FORMATS
from whowhen.logs.formats.homemade.loops import with_final_answer
from whowhen.logs.formats.message_formats import MESSAGE_FORMATS
from whowhen.logs.formats.messages import read_messages
from whowhen.logs.formats.misreads import misread
from whowhen.logs.formats.numbering import numbered
from whowhen.logs.formats.order import in_time_order
from whowhen.logs.formats.producer import Events, Objects, Placed
from whowhen.logs.formats.refusals import is_trace_table, no_steps, unread_program
from whowhen.logs.formats.spans import otlp
from whowhen.logs.formats.spans.span import ids_of
from whowhen.logs.formats.spans.span_formats import SPAN_FORMATS, span_format_of
from whowhen.logs.formats.spans.traces import Traces
from whowhen.logs.formats.strays import note_strays
from whowhen.logs.formats.streams import about_run, separated, without_snapshots
from whowhen.logs.formats.values import Fields, items, loose, loose_key, pick, spread, word
from whowhen.logs.run_fields import Remarks, Run, says_which_run
from whowhen.logs.system_prompts import joined_instructions
from whowhen.records import Step

PRODUCERS = CODING_FORMATS | FRAMEWORK_FORMATS | HOMEMADE_FORMATS
FORMATS = (*MESSAGE_FORMATS, *PRODUCERS, *SPAN_FORMATS)

_HOMEMADE = [shape for shapes in HOMEMADE_FORMATS.values() for shape in shapes]
_VOTERS = 200
_SIDES = {"input", "inputs", "output", "outputs", "request", "response"}


def format_name(name: str | None) -> str | None:
    known = None if name is None else name.strip().lower().replace("_", "-")
    if known is not None and known not in FORMATS:
        raise InputError(f"--format: {name!r} is not a format. Use one of {', '.join(FORMATS)}.")
    return known


def _fields(value: Any) -> Fields:
    """With the `attributes.NAME` columns of a Phoenix table gathered, before their names are loosened."""
    fields = loose(value)
    if "context.spanid" in fields and "attributes" not in fields:
        columns = (key for key in value if key.startswith("attributes."))
        fields["attributes"] = {key.removeprefix("attributes."): value[key] for key in columns}
    return fields


class _Finder:
    def __init__(self, forced: str | None, remarks: Remarks) -> None:
        self.forced, self.remarks = forced, remarks
        self.runs: list[Run] = []
        self.lists_read = 0  # the runs that were plain lists of messages
        self.traces = Traces(forced)
        self._shapes = [shape for name, own in PRODUCERS.items() if forced in (None, name) for shape in own]

    def _events_shape(self, values: Sequence[Any]) -> Events | None:
        """Choose the format of events by a vote of evenly spaced entries, so one stray decides nothing."""
        voters = [(value, loose(value)) for value in spread(values, _VOTERS)]
        shapes = [shape for shape in self._shapes if isinstance(shape, Events)]
        votes = {shape: sum(shape.fits(fields) for _, fields in voters) for shape in shapes}
        best = max(votes, key=votes.__getitem__, default=None)
        if best is None or not votes[best]:
            return None
        if self.forced or votes[best] > len(voters) / 2:
            return best
        others = (value for value, fields in voters if not best.fits(fields))
        rivals = sum(is_message(value) or self._is_span(value) or holds_run(loose(value)) for value in others)
        return best if votes[best] > 2 * rivals and votes[best] >= len(voters) / 4 else None

    def _object_shape(self, fields: Fields) -> Objects | None:
        return next((own for own in self._shapes if isinstance(own, Objects) and own.fits(fields)), None)

    def _is_span(self, value: Any) -> bool:
        fields = _fields(value)
        if self.forced in SPAN_FORMATS:
            return bool(span_format_of(fields) or (all(ids_of(fields)[1:]) and "observations" not in fields))
        is_log = "content" in fields or any(items(fields.get(key)) for key in HISTORY_KEYS)
        return not self.forced and not is_log and bool(span_format_of(fields))

    def _add(
        self,
        wrapper: Any,
        values: list[Any],
        place: str,
        lines: Sequence[str] = (),
        prompts: Sequence[tuple[str, str]] = (),
    ) -> None:
        if self.forced in SPAN_FORMATS:
            raise InputError(f"{place}: holds messages, not {self.forced} spans. Leave out --format.")
        if self.forced in PRODUCERS:
            raise no_steps(values, place, self.forced)
        read = read_messages(values, place, self.forced, self.remarks, lines)
        instructions = joined_instructions(read.prompts or prompts)
        self.runs.append(
            Run(
                wrapper,
                tuple(read.steps),
                place,
                read.first_request(),
                instructions=instructions,
                moved=read.moved,
            )
        )
        self.lists_read += 1

    def _is_said(self, value: Any) -> bool:
        return is_message(value) and not self._is_span(value) and not self._object_shape(loose(value))

    def is_turn(self, value: Any) -> bool:
        return self._is_said(value) or bool(self._events_shape([value]))

    def _is_whole(self, value: Any) -> bool:
        """Whether a producer wrote this object as it is."""
        fields = loose(value)
        return bool(self._object_shape(fields)) or otlp.is_export(fields)

    def _could_be_run(self, value: Any) -> bool:
        if isinstance(value, list):
            found = (is_message(item) or self._is_span(item) or self._could_be_run(item) for item in value)
            return any(found) or bool(self._events_shape(value))
        if not isinstance(value, dict):
            return False
        return self._is_whole(value) or any(
            self._could_be_run(own.values) if isinstance(own.values, list) else self._is_whole(own.values)
            for own in inside(value)
        )

    def _is_entry(self, value: Any) -> bool:
        """A span or a run. A damaged run counts, so that it is refused and not passed over."""
        has_history = bool(loose(value).keys() & HISTORY_KEYS) or broke_off(value)
        return self._is_span(value) or has_history or self._could_be_run(value)

    def _stream(self, entries: Sequence[Placed], place: str, lined: bool) -> None:
        wrapper, entries = about_run(entries) if lined else ({}, entries)
        parts = separated(entries)
        for name, part in parts:
            own = ({"id": name} if name else {}) | (wrapper if len(parts) == 1 else {})
            lines = [line for _, line in part] if lined else ()
            self._add(own, [value for value, _ in part], part[0][1] if len(parts) > 1 else place, lines)
        if wrapper and len(parts) > 1:
            self.remarks.notes.append(f"{place}: holds several runs, so the line about one was not read.")

    def sequence(self, entries: Sequence[Placed], place: str, lined: bool, wrapper: Any = None) -> None:
        entries = [(as_object(value), own) for value, own in entries]
        values = [value for value, _ in entries]
        if shape := self._events_shape(values):
            self.runs += numbered(shape.read(entries, place, self.remarks), values)
            return
        said = [self._is_said(value) for value in values]
        if len(values) == 1 and not said[0]:
            self.value(*entries[0], wrapper)
            return
        whole = [not is_said and self._is_entry(value) for value, is_said in zip(values, said, strict=True)]
        if sum(said) > sum(whole):
            self._stream(entries, place, lined)
            return
        if values and not any(whole):
            raise no_steps(values, place, self.forced)
        strays = []
        for entry, is_whole in zip(entries, whole, strict=True):
            if is_whole:
                self.value(*entry, wrapper)
            elif word(loose(entry[0]), "object") != "trace":  # the Agents SDK's header holds nothing
                strays.append(entry)
        if strays:
            note_strays(strays, "run or span", self.remarks)

    def value(self, value: Any, place: str, wrapper: Any = None) -> None:
        fields = _fields(value)
        if isinstance(value, list) and value:
            entries = [(item, f"{place}, item {index}") for index, item in enumerate(value)]
            self.sequence(entries, place, False, wrapper)
        elif not isinstance(value, dict) or unread_program(value):
            raise no_steps([value], place)
        elif shape := self._object_shape(fields):
            self.runs += numbered(shape.read(value, place, self.remarks), pick(fields, "messages", "history"))
        elif otlp.is_export(fields) and self.forced not in MESSAGE_FORMATS:
            for span in otlp.exported(fields):
                self.traces.add(span, place, wrapper or value)
        elif self._is_span(value):
            self.traces.add(fields, place, wrapper)
        else:
            self._wrapper(with_roles(value), place)

    def _wrapper(self, value: Fields, place: str) -> None:
        fields, lists = loose(value), lists_in(value)
        if spans := [found for found in lists if any(map(self._is_span, found.values))]:
            for found in spans:
                for index, span in enumerate(found.values):
                    self.traces.add(_fields(span), f"{place}, {found.name} {index}", value)
            return
        if len(value) > 1 and not fields.keys() & _SIDES and all(map(holds_run, map(loose, value.values()))):
            for name, run in value.items():
                self.value({"id": name} | run, f"{place}, key {name[:40]}")
            return
        produced = self._produced(value)
        others = [
            own for own in lists if not any(own.path[:end] in produced for end in range(1, len(own.path) + 1))
        ]
        said = [found for found in others if any(map(is_message, found.values))]
        if produced and not any(found.key in HISTORY_KEYS for found in said):
            self._unwrap(value, list(produced.values()), place)
        elif said:
            self._chosen(value, said, place)
        elif turns := [found for found in lists if self._events_shape(found.values) in _HOMEMADE]:
            first = len(self.runs)
            self._unwrap(value, [max(turns, key=lambda found: len(found.values))], place)
            self.runs[first:] = map(with_final_answer, self.runs[first:])
        elif runs := next((found for found in lists if self._could_be_run(found.values)), None):
            self.value(runs.values, f"{place}, {runs.name}")  # such as an API's page of results
        elif broke_off(value):  # a log needs a step, and failure rates need the log
            self.runs.append(Run(value, (Step("system", "The run ended before its first message."),), place))
        elif broken := items(pick(fields, "messages", "history", "steps")):
            self._add(value, broken, place)  # for the message that says what its steps lack
        else:
            raise no_steps([value], place, self.forced)

    def _produced(self, wrapper: Fields) -> dict[tuple[str, ...], Inner]:
        """What producers wrote, inside an object of someone else's."""
        found: dict[tuple[str, ...], Inner] = {}
        for own in inside(wrapper):
            if any(own.path[:end] in found for end in range(1, len(own.path))):
                continue
            values = spread(own.values, _VOTERS) if isinstance(own.values, list) else ()
            # Homemade rows often only sum up a list of messages beside them, which is then the run.
            is_stream = self._events_shape(values) not in (None, *(() if self.forced else _HOMEMADE))
            if self._is_whole(own.values) or any(map(self._is_whole, values)) or is_stream:
                found[own.path] = own
        return found

    def _unwrap(self, wrapper: Fields, produced: list[Inner], place: str) -> None:
        first = len(self.runs)
        for found in produced:
            self.value(found.values, f"{place}, {found.name}", wrapper)
        if len(self.runs) == first + 1:
            run, outer = self.runs[-1], loose(wrapper)
            own = {key: item for key, item in run.wrapper.items() if outer.get(loose_key(key)) is None}
            stated = {key: item for key, item in wrapper.items() if item is not None}
            self.runs[-1] = replace(run, wrapper=own | stated, place=place)
        elif len(self.runs) > first and says_which_run(wrapper):
            self.remarks.notes.append(f"{place}: holds several runs, so its keys about one were not read.")

    def _chosen(self, wrapper: Fields, said: list[Inner], place: str) -> None:
        run = min(said, key=Inner.precedence)
        values, reply = with_reply(loose(wrapper), run.values)
        if is_trace_table(loose(wrapper)) and loose_key(run.path[0]) == "input" and not reply:
            raise no_steps([wrapper], place)  # its input alone would pass for the whole run
        if values == run.values:  # a request with its reply is in order already
            values = [value for value, _ in in_time_order([(value, place) for value in values])]
        self._add(wrapper, values, place, prompts=prompts_beside(wrapper, run))
        if others := [found.name for found in said if found is not run and found.values is not reply]:
            self.remarks.notes.append(
                f"{place}: read `{run.name}` as the run, and passed over {listed(others)}."
            )


def is_turn(value: Any, forced: str | None) -> bool:
    """Whether this is one message or one event, which makes a run only with others."""
    return _Finder(forced, Remarks()).is_turn(as_object(value))


def find_runs(
    documents: Sequence[Placed],
    file: str,
    forced: str | None,
    remarks: Remarks,
    join: Callable[[Traces], bool] | None = None,
) -> list[Run]:
    """`join` may exchange spans with other files before the traces are read, and says whether it did."""
    if documents and all(loose(value).keys() == {"resourcemetrics"} for value, _ in documents):
        raise no_steps([documents[0][0]], file)
    finder, noted = _Finder(forced, remarks), len(remarks.notes)
    finder.sequence(documents, file, lined=True)
    joined = bool(join and join(finder.traces))
    runs = without_snapshots(finder.runs, file, remarks)
    traces = finder.traces.runs(file, remarks)
    shared = Counter(id(run.wrapper) for run in traces)
    for run in traces:
        if shared[id(run.wrapper)] > 1 and says_which_run(run.wrapper):
            remarks.notes.append(f"{run.place}: shares its wrapper with other traces, so that was not read.")
        runs.append(run if shared[id(run.wrapper)] == 1 else replace(run, wrapper={}))
    values, explained = [value for value, _ in documents], joined or len(remarks.notes) > noted
    if warning := misread(runs, values, finder.lists_read < len(finder.runs) or bool(traces), explained):
        remarks.notes.append(f"{file}: {warning}")
    return runs
