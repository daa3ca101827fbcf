"""A file's spans, gathered into traces."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from whowhen.errors import InputError, listed
from whowhen.logs.formats.spans import gaps
from whowhen.logs.formats.spans.span import SpanFormat, ids_of, times_of
from whowhen.logs.formats.spans.span_formats import SPAN_FORMATS, span_format_of
from whowhen.logs.formats.spans.trace_run import run_of_trace
from whowhen.logs.formats.spans.tree import Node, grown
from whowhen.logs.formats.values import Fields, items, loose, pick
from whowhen.logs.run_fields import Remarks, Run

_CHILDREN = ("childruns", "childspans", "children")


class Traces:
    """A file's spans, which come in any order, in parts, and from any number of traces."""

    def __init__(self, forced: str | None) -> None:
        self._forced = SPAN_FORMATS.get(forced or "")
        self._spans: dict[str, dict[str, Fields]] = defaultdict(dict)  # by trace and id
        self._wrappers: dict[str, Any] = {}
        self._trace_of: dict[str, str] = {}
        self._pages: dict[str, set[bool]] = defaultdict(set)  # by trace: whether its pages have a next
        self._exchanged = False  # whether it has handed spans over, to be joined with another file's

    def __bool__(self) -> bool:
        return bool(self._spans)

    def add(self, fields: Fields, place: str, wrapper: Any = None, above: tuple[str, str] = ("", "")) -> None:
        """Records with one id are parts of one span, as LangSmith's `post` and `patch` are."""
        trace, own, parent = ids_of(fields)
        if not own:
            raise InputError(f"{place}: a span without an id. Export the trace again.")
        trace = trace or above[0] or self._trace_of.get(own, "")
        self._trace_of[own] = trace
        merged = self._spans[trace].setdefault(own, {})
        if records := items(fields.get("logrecords")):
            merged.setdefault("logrecords", []).extend(records)
        merged |= {key: item for key, item in fields.items() if item is not None and key != "logrecords"}
        if parent or above[1]:
            merged["parentspanid"] = parent or above[1]
        if wrapper:
            self._wrappers.setdefault(trace, wrapper)
            self._pages[trace].add(gaps.has_next_page(wrapper))
        for child in items(pick(fields, *_CHILDREN)):
            if isinstance(child, dict):
                self.add(loose(child), place, wrapper, (trace, own))

    def roots(self) -> dict[str, frozenset[object]]:
        """Each trace's spans without a parent. Their keys tell a span's copy from its second part."""
        return {
            trace: frozenset(
                (own, hash(frozenset(span))) for own, span in spans.items() if not ids_of(span)[2]
            )
            for trace, spans in self._spans.items()
        }

    def move(self, trace: str, to: "Traces") -> None:
        """Hand a trace's spans over, to be joined with those from another file."""
        self._exchanged = True
        to._pages[trace] |= self._pages.pop(trace, set())
        for span in self._spans.pop(trace, {}).values():
            flat = {key: item for key, item in span.items() if key not in _CHILDREN}
            to.add(flat, trace, self._wrappers.get(trace), (trace, ""))

    def _format(self, fields: Fields) -> SpanFormat:
        return self._forced or span_format_of(fields) or SPAN_FORMATS["otel"]

    def _nodes(self, spans: dict[str, Fields]) -> list[Node]:
        nodes = {
            own: Node(own, self._format(span).read(span), *times_of(span)) for own, span in spans.items()
        }
        for own, node in nodes.items():
            node.parent = nodes.get(ids_of(spans[own])[2])
        return list(nodes.values())

    def _gaps(self, trace: str) -> Iterator[str]:
        spans = self._spans[trace]
        has_orphan = any(ids_of(span)[2] not in spans for span in spans.values() if ids_of(span)[2])
        if self._pages[trace] == {True} and has_orphan:
            yield f"some of its spans are on a later page, so steps may be missing. {gaps.NEXT_PAGES}"
        if gaps.is_partial(self._wrappers.get(trace)):
            yield gaps.PARTIAL
        if gaps.is_cut_by_tempo(list(spans.values())):
            yield gaps.CUT_BY_TEMPO

    def runs(self, file: str, remarks: Remarks) -> list[Run]:
        runs, empty, cure, explained = [], [], "", self._exchanged
        for trace, spans in self._spans.items():
            nodes, wrapper = self._nodes(spans), self._wrappers.get(trace, {})
            tree = grown(nodes)
            root, model = spans[tree[0].id], next((node for node in nodes if node.span.kind == "model"), None)
            own_cure = self._format(spans[model.id] if model else root).cure
            facts = self._format(root).facts(root, loose(wrapper))
            facts.id = facts.id or trace
            place = f"{file}, trace {facts.id}" if facts.id else file
            for gap in self._gaps(trace):
                remarks.notes.append(f"{place}: {gap}")
                explained = True
            if run := run_of_trace(nodes, tree, facts, wrapper, place, own_cure, remarks):
                runs.append((nodes[0].start, run))
            # Making an agent is traced apart from its runs.
            elif len(self._spans) == 1 or not all(
                node.span.name.startswith("create_agent") for node in nodes
            ):
                empty.append(facts.id or "without an id")
                cure = own_cure if model or not cure else cure
        if set().union(*self._pages.values()) == {True} and not explained:
            remarks.notes.append(
                f"{file}: lacks its last page, so runs or steps may be missing. {gaps.NEXT_PAGES}"
            )
        if empty:
            cure = f"Leave out --format, if it is not the file's. {cure}" if self._forced else cure
            problem = f"{file}, trace {listed(empty)}: holds no text that a model wrote"
            if not runs:
                raise InputError(f"{problem}. {cure}")
            remarks.notes.append(f"{problem}, so it was passed over. {cure}")
        return [run for _, run in sorted(runs, key=lambda timed: timed[0])]
