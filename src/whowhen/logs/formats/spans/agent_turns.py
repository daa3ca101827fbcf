"""An agent whose model calls weren't traced speaks through its own span."""

from collections import defaultdict, deque
from dataclasses import replace

from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.spans.payloads import prompt_of, reply_of
from whowhen.logs.formats.spans.system_prompts import system_of_call
from whowhen.logs.formats.spans.tree import Node, enclosing


def _after_tools(agent: Node, turns: list[Message], tools: list[Node]) -> list[Message]:
    """Puts each turn with calls before the first span of its tools, and returns the turns that are left."""
    by_name = defaultdict[str, deque[Node]](deque)
    traced = {tool.span.call_id for tool in tools} - {""}
    for tool in tools:
        by_name[tool.span.name].append(tool)
    left: list[Message] = []
    untraced = False
    for turn in turns:
        if turn.results:
            left += [turn] if untraced and turn.results[0].id not in traced else []
            continue
        left.append(turn)
        used = [by_name[call.name].popleft() for call in turn.calls if by_name[call.name]]
        untraced = bool(turn.calls) and len(used) < len(turn.calls)
        if used:
            first = min(used, key=lambda tool: tool.start)
            first.asker, left = replace(agent, span=replace(agent.span, error=""), reply=left), []
    return left


def let_agents_speak(nodes: list[Node], tree: list[Node]) -> None:
    around, tools = enclosing(tree), defaultdict[Node | None, list[Node]](list)
    for node in nodes:
        if node.span.kind == "tool":
            tools[around[node]].append(node)
    heard = set[Node | None]()
    for node in reversed(tree):
        span = node.span
        # Inside a graph's node, the mark is also on any function with "agent" in its name.
        own = span.agent and (not span.path or span.name == span.path[-1])
        if span.kind == "agent" and own and span.output and node not in heard:
            turns = reply_of(span.output, of_agent=True)
            node.reply = _after_tools(node, turns, tools[node]) if tools[node] else turns
            node.prompt, node.late = prompt_of(span.input), True
            span.system = system_of_call(span.system, node.prompt)
            span.kind = "model" if node.reply else "prompt"
        if node in heard or (span.kind == "model" and node.said):
            heard.add(node.parent)
