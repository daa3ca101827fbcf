"""Span trees: one step for each model call, tool result and turn of the user."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from whowhen.data_prep.corpus import listed
from whowhen.data_prep.formats.message_formats import Call, Message, role_of
from whowhen.data_prep.formats.messages import Conversation, require_few
from whowhen.data_prep.formats.payloads import prompt_of, reply_of, result_of
from whowhen.data_prep.formats.span_formats import (
    SPAN_FORMATS,
    Span,
    SpanFormat,
    ids_of,
    span_format_of,
    times_of,
)
from whowhen.data_prep.formats.values import Fields, decoded, items, loose, pick
from whowhen.data_prep.records import Remarks, Run, stated_task, text_of
from whowhen.errors import InputError


@dataclass(eq=False)
class _Node:
    id: str
    span: Span
    format: SpanFormat
    start: Decimal
    end: Decimal
    parent: "_Node | None" = None
    agent: str = ""  # its own, or its nearest ancestor's
    prompt: list[Message] = field(default_factory=list)
    reply: Message = field(default_factory=Message)


def _parents_first(nodes: list[_Node]) -> list[_Node]:
    """Also cuts each cycle of parent ids, so that every climb ends."""
    ordered: dict[_Node, None] = {}
    for first in nodes:
        path: dict[_Node, None] = {}
        node: _Node | None = first
        while node and node not in ordered:
            path[node] = None
            if node.parent in path:
                node.parent = None
            node = node.parent
        ordered |= dict.fromkeys(reversed(path))
    return list(ordered)


def _read_models(tree: list[_Node]) -> None:
    """An agent whose model calls weren't traced speaks through its own span."""
    covered = set()
    for node in reversed(tree):
        span = node.span
        if span.kind == "agent" and span.agent and span.output and node not in covered:
            span.kind = "model"
        if span.kind == "model":
            node.prompt, node.reply = prompt_of(span.input), reply_of(span.output)
        if node.reply.content or node in covered:
            covered.add(node.parent)


def _agree(a: object, b: object) -> bool:
    return not a or not b or a == b


def _said(node: _Node, system: bool) -> tuple[str, ...]:
    """The prompt without its calls, whose arguments each instrumentor spaces in its own way."""
    own = (message for message in node.prompt if (role_of(message) == "system") == system)
    return tuple(text for message in own if (text := replace(message, calls=[]).content.strip()))


def _single_calls(models: list[_Node]) -> list[_Node]:
    """Two instrumentors trace one call twice: the same input, one span inside the other."""
    kept: list[_Node] = []
    latest: dict[tuple[str, ...], tuple[_Node, tuple[str, ...]]] = {}
    for node in sorted(models, key=lambda node: (node.start, -node.end)):
        asked, told = _said(node, system=False), _said(node, system=True)
        outer, outer_told = latest.get(asked, (None, ()))
        inside = outer is not None and node.start < outer.end and node.end <= outer.end
        if asked and outer and inside and _agree(told, outer_told) and _agree(node.agent, outer.agent):
            outer.agent = outer.agent or node.agent
            outer.reply = outer.reply if outer.reply.content else node.reply
        else:
            latest[asked] = node, told
            kept.append(node)
    return kept


def _acting(nodes: list[_Node], tree: list[_Node]) -> list[_Node]:
    """The model calls and tools in order. A tool comes after all that ran inside it, such as a sub-agent."""
    models = _single_calls([node for node in nodes if node.span.kind == "model"])
    called = {call.name for node in models for call in node.reply.calls}
    tools = {
        node
        for node in nodes
        if node.span.kind == "tool" or (node.span.kind == "unmarked" and node.span.name in called)
    }
    tools -= {n for n in tools if n.parent and n.parent in tools and n.parent.span.name == n.span.name}
    rank = {node: index for index, node in enumerate(nodes)}
    last, place = dict(rank), {node: (rank[node], 0) for node in models}
    for height, node in enumerate(reversed(tree), 1):
        if node in tools:
            place[node] = last[node], height
        if node.parent:
            last[node.parent] = max(last[node.parent], last[node])
    return sorted(place, key=place.__getitem__)


class _Transcript:
    """Adds each span's steps, leaving out the history that every model call repeats."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self.silent: list[str] = []
        self._opened = False
        self._prefixes: dict[tuple[int, str, str], int] = {}  # a trie of the histories so far
        self._said: set[str] = set()

    def _news(self, node: _Node) -> Iterator[Message]:
        """What only this prompt records: the user's turns, and the results of tools that have no span."""
        history = [message for message in node.prompt if role_of(message) != "system"]
        replies = [index for index, message in enumerate(history) if role_of(message) == "assistant"]
        opening, prefix = not self._opened, 0
        for index, message in enumerate(history):
            key = prefix, role_of(message), message.content
            new = key not in self._prefixes
            prefix = self._prefixes.setdefault(key, len(self._prefixes) + 1)
            # Without an earlier reply, a user message is a prompt that the program wrote for this agent.
            answers = bool(replies) and index > replies[-1]
            if message.results and role_of(message) != "assistant":
                for result in message.results:
                    if (opening or answers or (new and result.id)) and self.conversation.awaits(result):
                        yield Message("tool", results=[result])
            elif opening or (new and answers and message.content.strip() not in self._said):
                yield message if role_of(message) != "assistant" else replace(message, name=node.agent)

    def add_model(self, node: _Node) -> None:
        for message in self._news(node):
            if message.content:
                self.conversation.add(replace(message, source=node.id))
        self._opened = True
        reply = replace(node.reply, role="assistant", name=node.agent or node.reply.name, source=node.id)
        if node.span.error:
            reply.texts = [*reply.texts, f"[error] {node.span.error}"]
        elif not reply.content:
            self.silent.append(node.id)
        # Group chats hand one agent's reply to the next as a user message.
        self._said.add(reply.content.strip())
        self.conversation.add(reply)

    def add_tool(self, node: _Node) -> None:
        span = node.span
        result = result_of(span.output, span.call_id, span.name)
        lines = [result.text, span.error and f"[error] {span.error}"]
        if not self.conversation.awaits(result):
            lines.insert(0, str(Call("", span.name, text_of(span.input))))
        elif span.output is None and not span.error:
            return  # the next prompt may hold the result
        result = result._replace(text="\n".join(filter(None, lines)))
        self.conversation.add(Message("tool", node.agent, results=[result], source=node.id))


def _run(trace: str, nodes: list[_Node], wrapper: Any, file: str, remarks: Remarks) -> Run | None:
    place = f"{file}, trace {trace}" if trace else file
    nodes.sort(key=lambda node: (node.start, node.end))
    if all(node.span.order for node in nodes):
        nodes.sort(key=lambda node: node.span.order)
    tree = _parents_first(nodes)
    require_few(sum(node.span.kind in ("model", "tool") for node in nodes), place)
    for node in tree:
        node.agent = node.span.agent or (node.parent.agent if node.parent else "")
    _read_models(tree)
    if not any(node.reply.content or (node.prompt and node.span.error) for node in nodes):
        return None
    transcript = _Transcript()
    for node in _acting(nodes, tree):
        (transcript.add_model if node.span.kind == "model" else transcript.add_tool)(node)
    require_few(len(transcript.conversation.steps), place)
    if transcript.silent:
        remarks.notes.append(f"{place}: these model calls have no text: {listed(transcript.silent)}.")
    # Only the task is taken from the root's input, which may also hold the correct answer.
    task = stated_task(decoded(tree[0].span.input)) or transcript.conversation.first_request()
    return Run(wrapper, tuple(transcript.conversation.steps), place, task, trace)


class Traces:
    """A file's spans, which come in any order, in parts, and from any number of traces."""

    def __init__(self, forced: str | None) -> None:
        self._forced = SPAN_FORMATS.get(forced or "")
        self._spans: dict[str, dict[str, Fields]] = defaultdict(dict)  # by trace and id
        self._wrappers: dict[str, Any] = {}
        self._trace_of: dict[str, str] = {}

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
        for child in items(pick(fields, "childruns", "childspans", "children")):
            if isinstance(child, dict):
                self.add(loose(child), place, wrapper, (trace, own))

    def _nodes(self, spans: dict[str, Fields]) -> list[_Node]:
        nodes = {}
        for own, fields in spans.items():
            known = self._forced or span_format_of(fields) or SPAN_FORMATS["otel"]
            nodes[own] = _Node(own, known.read(fields), known, *times_of(fields))
        for own, node in nodes.items():
            node.parent = nodes.get(ids_of(spans[own])[2])
        return list(nodes.values())

    def runs(self, file: str, remarks: Remarks) -> list[Run]:
        runs, empty, cure = [], [], ""
        for trace, spans in self._spans.items():
            nodes = self._nodes(spans)
            cure = next((node.format.cure for node in nodes if node.span.kind == "model"), cure)
            cure = cure or nodes[0].format.cure
            if run := _run(trace, nodes, self._wrappers.get(trace, {}), file, remarks):
                runs.append((nodes[0].start, run))
            else:
                empty.append(trace or "without an id")
        if empty:
            cure = f"Leave out --format, if it is not the file's. {cure}" if self._forced else cure
            problem = f"{file}, trace {listed(empty)}: holds no text that a model wrote"
            if not runs:
                raise InputError(f"{problem}. {cure}")
            remarks.notes.append(f"{problem}, so it was passed over. {cure}")
        return [run for _, run in sorted(runs, key=lambda timed: timed[0])]
