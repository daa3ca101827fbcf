"""Find the runs in a file's JSON, wherever its author put them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from whowhen.data_prep.corpus import listed
from whowhen.data_prep.formats import otlp
from whowhen.data_prep.formats.message_formats import MESSAGE_FORMATS, format_of
from whowhen.data_prep.formats.messages import read_messages
from whowhen.data_prep.formats.span_formats import SPAN_FORMATS, ids_of, span_format_of
from whowhen.data_prep.formats.traces import Traces
from whowhen.data_prep.formats.values import Fields, decoded, items, loose, pick, word
from whowhen.data_prep.records import ANSWER_KEYS, LOG_KEYS, Remarks, Run, says_which_run, text_of
from whowhen.errors import InputError

FORMATS = (*MESSAGE_FORMATS, *SPAN_FORMATS)

Placed = tuple[Any, str]

# Where a state holds several lists, the earliest of these is the run.
_HISTORY_KEYS = ("messagethread", "messages", "history", "steps", "chathistory", "conversation")
_RUN_KEYS = (*_HISTORY_KEYS, "input", "prompt")
_GROUP_KEYS = ("runid", "conversationid", "sessionid", "threadid")
_SIDES = {"input", "inputs", "output", "outputs", "request", "response"}
_NOT_THE_RUN = loose(dict.fromkeys((*ANSWER_KEYS, "reference", "reference_outputs", "label", "tools"))).keys()
_LOG_KEYS = loose(dict.fromkeys(LOG_KEYS)).keys()
_NO_STEPS = "no steps. A log needs `messages` or `history`, a list of objects with `name` and `content`"


class _List(NamedTuple):
    path: tuple[str, ...]
    key: str
    values: list[Any]

    def precedence(self) -> tuple[int, ...]:
        rank = _RUN_KEYS.index(self.key) if self.key in _RUN_KEYS else len(_RUN_KEYS)
        return rank > 0, rank == len(_RUN_KEYS), len(self.path), rank, -len(self.values)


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


def _holds_run(fields: Fields) -> bool:
    return any(format_of(loose(item)) for key in _RUN_KEYS for item in items(fields.get(key)))


def _is_message(value: Any) -> bool:
    fields = loose(value)
    return bool(format_of(fields)) and not _holds_run(fields)


def _lists(value: Any, path: tuple[str, ...] = ()) -> Iterator[_List]:
    for name, item in value.items():
        (key,) = loose({name: None})
        if key in _NOT_THE_RUN:
            continue
        # Tables and databases store a list as a string.
        if key in _HISTORY_KEYS and isinstance(item, str) and _holds_run({key: (inner := decoded(item))}):
            item = inner
        if isinstance(item, list) and item:
            yield _List((*path, name[:40]), key, item)
        elif isinstance(item, dict):
            yield from _lists(item, (*path, name[:40]))


def _reply(fields: Fields) -> list[Any]:
    """What a recorded request got back."""
    response = loose(fields.get("response")) or fields
    choices = [loose(choice).get("message") for choice in items(response.get("choices"))[:1]]
    reply = choices or items(pick(response, "output", "completion")) or [fields.get("response")]
    return reply if any(map(_is_message, reply)) else []


def _separated(entries: Sequence[Placed]) -> list[tuple[str, list[Placed]]]:
    """Messages of several runs in one stream: told apart by a run's id, or by `step` starting again."""
    fields = [loose(value) for value, _ in entries]
    runs: dict[str, list[Placed]] = defaultdict(list)
    for key in _GROUP_KEYS:
        names = [word(own, key) for own in fields]
        if all(names) and len(set(names)) < len(names):
            for name, entry in zip(names, entries, strict=True):
                runs[name].append(entry)
            return list(runs.items())
    numbers = [word(own, "step") for own in fields]
    parts: list[list[Placed]] = []
    for index, entry in enumerate(entries):
        if not index or (numbers[0] in ("0", "1") and numbers[index] == numbers[0] != numbers[index - 1]):
            parts.append([])
        parts[-1].append(entry)
    return [("", part) for part in parts] if all(numbers) else [("", list(entries))]


class _Finder:
    def __init__(self, file: str, forced: str | None, remarks: Remarks) -> None:
        self.file, self.forced, self.remarks = file, forced, remarks
        self.runs: list[Run] = []
        self.traces = Traces(forced)

    def _is_span(self, value: Any) -> bool:
        fields = _fields(value)
        if self.forced in SPAN_FORMATS:
            return bool(span_format_of(fields) or (all(ids_of(fields)[1:]) and "observations" not in fields))
        is_log = "content" in fields or any(items(fields.get(key)) for key in _HISTORY_KEYS)
        return not self.forced and not is_log and bool(span_format_of(fields))

    def _add(self, wrapper: Any, values: list[Any], place: str, lines: Sequence[str] = ()) -> None:
        if self.forced in SPAN_FORMATS:
            raise InputError(f"{place}: holds messages, not {self.forced} spans. Leave out --format.")
        read = read_messages(values, place, self.forced, self.remarks, lines)
        self.runs.append(Run(wrapper, tuple(read.steps), place, read.first_request()))

    def _stream(self, entries: Sequence[Placed], place: str, lined: bool) -> None:
        """Bare messages. In a file of lines, the first and the last may describe the run."""
        wrapper: Fields = {}
        entries = list(entries)
        for end in (0, -1):
            fields = loose(entries[end][0])
            if lined and not format_of(fields) and fields.keys() & (_LOG_KEYS - {"id"}):
                wrapper |= entries.pop(end)[0]
        parts = _separated(entries)
        for name, part in parts:
            own = ({"id": name} if name else {}) | (wrapper if len(parts) == 1 else {})
            lines = [line for _, line in part] if lined else ()
            self._add(own, [value for value, _ in part], part[0][1] if len(parts) > 1 else place, lines)
        if wrapper and len(parts) > 1:
            self.remarks.notes.append(f"{place}: holds several runs, so the line about one was not read.")

    def sequence(self, entries: Sequence[Placed], place: str, lined: bool, wrapper: Any = None) -> None:
        if any(_is_message(value) and not self._is_span(value) for value, _ in entries):
            self._stream(entries, place, lined)
            return
        for value, own_place in entries:
            self.value(value, own_place, wrapper)

    def value(self, value: Any, place: str, wrapper: Any = None) -> None:
        fields = _fields(value)
        if isinstance(value, list) and value:
            entries = [(item, f"{place}, item {index}") for index, item in enumerate(value)]
            self.sequence(entries, place, False, wrapper)
        elif not isinstance(value, dict):
            raise InputError(f"{place}: found {text_of(value)[:40]!r}, which has {_NO_STEPS}.")
        elif otlp.is_export(fields) and self.forced not in MESSAGE_FORMATS:
            for span in otlp.exported(fields):
                self.traces.add(span, place, value)
        elif self._is_span(value):
            self.traces.add(fields, place, wrapper)
        elif word(fields, "object") != "trace":  # the Agents SDK's header, which holds nothing of the run
            self._wrapper(value, place)

    def _wrapper(self, value: Fields, place: str) -> None:
        fields, lists = loose(value), list(_lists(value))
        if spans := [found for found in lists if any(map(self._is_span, found.values))]:
            for found in spans:
                for index, span in enumerate(found.values):
                    self.traces.add(_fields(span), f"{place}, {'.'.join(found.path)} {index}", value)
        elif (
            len(value) > 1 and not fields.keys() & _SIDES and all(map(_holds_run, map(loose, value.values())))
        ):
            for name, run in value.items():
                self._wrapper({"id": name} | run, f"{place}, key {name[:40]}")
        elif said := [found for found in lists if any(map(_is_message, found.values))]:
            self._chosen(value, said, place)
        elif broken := items(pick(fields, "messages", "history", "steps")):
            self._add(value, broken, place)  # for the message that says what its steps lack
        else:
            self._collection(fields, lists, place)

    def _chosen(self, wrapper: Fields, said: list[_List], place: str) -> None:
        fields, run = loose(wrapper), min(said, key=_List.precedence)
        values, reply = run.values, _reply(fields)
        if reply is values and isinstance(asked := fields.get("input"), str):
            values = [{"role": "user", "content": asked}, *reply]
        elif reply and reply is not values and reply != values[-len(reply) :]:
            values = reply if reply[: len(values)] == values else [*values, *reply]
        self._add(wrapper, values, place)
        others = [found for found in said if found is not run and found.values is not reply]
        if others:
            skipped = listed([".".join(found.path) for found in others])
            self.remarks.notes.append(
                f"{place}: read `{'.'.join(run.path)}` as the run, and passed over {skipped}."
            )

    def _collection(self, fields: Fields, lists: list[_List], place: str) -> None:
        """An object around a list of runs, such as an API's page of results."""
        for found in lists:
            if any(self._could_be_run(item) for item in found.values):
                self.value(found.values, f"{place}, {'.'.join(found.path)}")
                return
        if self.forced:
            raise InputError(f"{place}: no steps in the format {self.forced}. Leave out --format.")
        labels = "step" in fields or "mistakestep" in fields
        hint = " If these are labels, name the file labels.jsonl or pass it as --labels." * labels
        raise InputError(f"{place}: {_NO_STEPS}, or the spans of a trace.{hint}")

    def _could_be_run(self, value: Any) -> bool:
        if otlp.is_export(loose(value)):
            return True
        lists = [found.values for found in _lists(value)] if isinstance(value, dict) else [items(value)]
        return any(_is_message(item) or self._is_span(item) for values in lists for item in values)


def _without_snapshots(runs: list[Run], file: str, remarks: Remarks) -> list[Run]:
    """A program that saves its history after every turn writes each state as a prefix of the next."""

    def grows(run: Run, later: Run) -> bool:
        prefix = len(run.steps) < len(later.steps) and later.steps[: len(run.steps)] == run.steps
        return prefix and not says_which_run(run.wrapper)

    kept = [run for run, later in pairwise(runs) if not grows(run, later)] + runs[-1:]
    if len(kept) < len(runs):
        remarks.notes.append(f"{file}: passed over {len(runs) - len(kept)} earlier states of the same run.")
    return kept


def find_runs(documents: Sequence[Placed], file: str, forced: str | None, remarks: Remarks) -> list[Run]:
    finder = _Finder(file, forced, remarks)
    finder.sequence(documents, file, lined=True)
    runs = _without_snapshots(finder.runs, file, remarks)
    traces = finder.traces.runs(file, remarks)
    shared = Counter(id(run.wrapper) for run in traces)
    for run in traces:
        if shared[id(run.wrapper)] > 1 and says_which_run(run.wrapper):
            remarks.notes.append(f"{run.place}: shares its wrapper with other traces, so that was not read.")
        runs.append(run if shared[id(run.wrapper)] == 1 else replace(run, wrapper={}))
    return runs
