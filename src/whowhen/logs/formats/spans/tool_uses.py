"""Each use of a tool once, with its result from wherever the trace holds it."""

import re
from collections import defaultdict, deque

from whowhen.logs.formats.message_formats import Result, role_of
from whowhen.logs.formats.spans.payloads import result_of
from whowhen.logs.formats.spans.span import UNEXPLAINED
from whowhen.logs.formats.spans.tree import Node, enclosing
from whowhen.records import ERROR_MARK


def _absorb(outer: Node, inner: Node) -> None:
    kept, other = outer.span, inner.span
    if kept.error in ("", UNEXPLAINED):
        kept.error = other.error or kept.error
    kept.call_id = kept.call_id or other.call_id
    kept.output = other.output if kept.output is None else kept.output
    other.kind = "other"


def mark_tools(nodes: list[Node]) -> None:
    called = {call.name for node in nodes for call in node.calls}
    for node in nodes:
        if node.span.kind == "unmarked" and node.span.name in called:
            node.span.kind = "tool"


def _method(name: str) -> str:
    """LlamaIndex traces `X.retrieve`, and inside it `X._retrieve`. Each has a twin that starts with `a`."""
    return re.sub(r"\._?a?", ".", name)


def single_uses(nodes: list[Node], tree: list[Node]) -> None:
    """Two tracers record one use inside each other, or at once under one id."""
    around = enclosing(tree)
    for node in reversed(tree):
        outer, span = around[node], node.span
        if not outer or not outer.span.kind == span.kind == "tool":
            continue
        same_call = not span.call_id or outer.span.call_id in ("", span.call_id)
        if same_call and _method(outer.span.name) == _method(span.name):
            span.renumbers |= outer.span.name != span.name
            _absorb(outer, node)
    latest: dict[tuple[str, str], Node] = {}
    for node in nodes:
        if node.span.kind == "tool" and node.span.call_id:
            first = latest.get(key := (node.span.call_id, node.span.name))
            if first and node.start < first.end:
                _absorb(first, node)
            else:
                latest[key] = node


def _fresh_results(node: Node) -> list[Result]:
    """Those that a prompt holds after the last reply."""
    results: list[Result] = []
    for message in node.prompt:
        if role_of(message) == "assistant":
            results = []
        results += message.results
    return results


def _with_error(text: str, error: str) -> str:
    bare = text.removeprefix(ERROR_MARK).strip()
    if bare and (error == UNEXPLAINED or error in bare):
        return f"{ERROR_MARK} {bare}"
    return f"{ERROR_MARK} {error}" if error.endswith(bare) else f"{text}\n{ERROR_MARK} {error}"


def read_results(acting: list[Node], called: set[str]) -> None:
    """Where a tool's span has no output, or an empty one, a later prompt may hold it."""
    by_id: dict[str, Result] = {}
    by_name: dict[str, deque[Result]] = defaultdict(deque)
    for node in reversed(acting):
        span = node.span
        if span.kind != "tool":
            by_name.clear()
            for result in _fresh_results(node):
                by_id[result.id] = result
                by_name[result.name].append(result)
            continue
        named = by_name[span.name].pop() if by_name[span.name] else None
        later = (by_id.get(span.call_id) if span.call_id else None) or named
        node.result = result_of(span.output, span.call_id, span.name)
        if later and not span.error and (node.result is None or node.result.text == "{}"):
            node.result = Result(span.call_id or later.id, span.name, later.text)
        if span.error:
            own = node.result or Result(span.call_id, span.name, "")
            node.result = own._replace(text=_with_error(own.text, span.error))
        if node.result and node.result.id not in called:  # the tracer's own id, so the tool's name must do
            node.result = node.result._replace(id="")
