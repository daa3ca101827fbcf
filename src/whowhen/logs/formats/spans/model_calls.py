"""Each model call once, however many spans recorded it."""

import re
from collections import defaultdict
from dataclasses import replace

from whowhen.logs.formats.message_formats import role_of
from whowhen.logs.formats.spans.finish_reasons import finish_in_reply
from whowhen.logs.formats.spans.payloads import prompt_of, reply_of
from whowhen.logs.formats.spans.printed import repr_call
from whowhen.logs.formats.spans.system_prompts import system_in, system_of_call
from whowhen.logs.formats.spans.tree import Node, enclosing
from whowhen.logs.formats.values import decoded, loose

NOTHING = ("", "None")  # some tracers print a reply that has only calls
_TEMPLATE = re.compile(r"\w{0,20}PromptTemplate\(")  # which LlamaIndex prints in place of the prompt


def _read_call(node: Node) -> None:
    span = node.span
    node.prompt, node.reply = prompt_of(span.input), reply_of(span.output)
    for turn in node.reply:
        if printed := [call for text in turn.texts if (call := repr_call(text))]:
            turn.texts = [text for text in turn.texts if not repr_call(text)]
            turn.calls += printed
            span.renumbers = True
    response = loose(decoded(span.output))  # the Responses API repeats its instructions there
    stated = span.system or system_in(span.input) or (system_in(response) if "output" in response else "")
    span.system = system_of_call(stated, node.prompt)
    span.finish = span.finish or finish_in_reply(span.output)


def read_calls(nodes: list[Node]) -> None:
    for node in nodes:
        if node.span.kind in ("model", "prompt"):
            _read_call(node)


def _absorb(outer: Node, inner: Node) -> None:
    raw = not isinstance(decoded(outer.said), str)
    poorer = outer.said in NOTHING or raw or (inner.calls and not outer.calls)
    if not outer.said or (poorer and inner.said not in NOTHING):
        outer.reply = inner.reply
    is_template = len(outer.prompt) == 1 and _TEMPLATE.match(outer.prompt[0].content)
    if len(inner.prompt) > len(outer.prompt) or (inner.prompt and is_template):
        outer.prompt = inner.prompt
    outer.agent = outer.agent or inner.agent
    outer.span.system = inner.span.system or outer.span.system
    outer.span.finish = outer.span.finish or inner.span.finish
    if not outer.said:
        outer.span.error = outer.span.error or inner.span.error
    inner.span.kind = "other"


def _words(node: Node) -> str:
    return "".join(word for turn in node.reply for text in turn.texts for word in text.split())


def _unwrap(outer: Node, inner: list[Node]) -> list[Node]:
    """The calls that are left of a span and those that it wraps."""
    first, last = inner[0], inner[-1]
    answered = outer.said not in NOTHING and not outer.calls and _words(outer) != _words(first)
    if first is last and not (first.calls and answered and isinstance(decoded(outer.said), str)):
        _absorb(outer, first)
        return [outer]
    first.prompt, outer.prompt = first.prompt or outer.prompt, []
    first.span.system, outer.span.system = first.span.system or outer.span.system, ""
    if last.said in NOTHING and not last.span.error:
        last.reply = outer.reply[-1:]
    elif answered and len(outer.reply) == 1 and _words(outer) not in "".join(map(_words, inner)):
        outer.late = True
        return [*inner, outer]
    outer.span.kind = "other"
    return inner


def _without_wrappers(tree: list[Node]) -> None:
    """A call that holds calls, with no tool or agent between, is another tracer's span or a loop's."""
    around, wrapped = enclosing(tree), defaultdict[Node, list[Node]](list)
    for node in reversed(tree):
        if node.span.kind != "model":
            continue
        inner = sorted(wrapped.pop(node, []), key=lambda call: (call.late, call.start, call.end))
        left = _unwrap(node, inner) if inner else [node]
        outer = around[node]
        if (
            outer
            and outer.span.kind == "model"
            and node.start < outer.end
            and outer.agent in ("", node.agent)
        ):
            # Its ends stand for a loop, so that deep nesting costs no more than its depth.
            wrapped[outer] += left if len(left) < 100 else [left[0], *left[-98:]]


def _agree(a: object, b: object) -> bool:
    return not a or not b or a == b


def _asked(node: Node, system: bool) -> tuple[str, ...]:
    """The prompt without its calls, whose arguments each instrumentor spaces in its own way."""
    own = (message for message in node.prompt if (role_of(message) == "system") == system)
    return tuple(text for message in own if (text := replace(message, calls=[]).content.strip()))


def _without_twins(nodes: list[Node]) -> None:
    """Two instrumentors trace one call twice: the same input, one span inside the other in time."""
    latest: dict[tuple[str, ...], tuple[Node, tuple[str, ...]]] = {}
    models = [node for node in nodes if node.span.kind == "model"]
    for node in sorted(models, key=lambda node: (node.start, -node.end)):
        asked, told = _asked(node, system=False), _asked(node, system=True)
        outer, outer_told = latest.get(asked, (None, ()))
        inside = outer is not None and node.start < outer.end and node.end <= outer.end
        if asked and outer and inside and _agree(told, outer_told) and _agree(node.agent, outer.agent):
            _absorb(outer, node)
        else:
            latest[asked] = node, told


def single_calls(nodes: list[Node], tree: list[Node]) -> None:
    """A span that only repeats another becomes one of the kind "other"."""
    _without_wrappers(tree)
    _without_twins(nodes)
