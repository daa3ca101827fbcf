"""A trace's spans as a tree, each with its agent."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from whowhen.logs.formats.message_formats import Call, Message, Result
from whowhen.logs.formats.spans.names import PLACEHOLDER, agent_named
from whowhen.logs.formats.spans.span import Span
from whowhen.logs.formats.values import decoded, loose, word

# LangGraph raises these to pause or to hand over.
_CONTROL_FLOW = re.compile(r"[\w.]{0,40}?(ParentCommand|GraphInterrupt|NodeInterrupt)\b|Command\(")
_MOST_RUNNING = 100  # tools at once, so that the search for a sub-agent's tool stays quick
_SPEAKING_NODE = re.compile(r"assistant|chat_?(bot|node)?|llm_call|generate|respond", re.IGNORECASE)


@dataclass(eq=False)
class Node:
    id: str
    span: Span
    start: Decimal
    end: Decimal
    parent: "Node | None" = None
    agent: str = ""  # its own, or its nearest ancestor's
    prompt: list[Message] = field(default_factory=list)
    reply: list[Message] = field(default_factory=list)
    late: bool = False  # it replies after all that ran inside it
    result: Result | None = None  # of a tool
    asker: "Node | None" = None  # the turns that lead to a tool, where only its agent's span holds them

    @property
    def said(self) -> str:
        return "\n".join(turn.content for turn in self.reply)

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.reply for call in turn.calls]

    def lineage(self) -> list["Node"]:
        """From its root down to itself."""
        line = [self]
        while line[-1].parent:
            line.append(line[-1].parent)
        return line[::-1]


def _parents_first(nodes: list[Node]) -> list[Node]:
    """Also cuts each cycle of parent ids, so that every climb ends."""
    ordered: dict[Node, None] = {}
    for first in nodes:
        path: dict[Node, None] = {}
        node: Node | None = first
        while node and node not in ordered:
            path[node] = None
            if node.parent in path:
                node.parent = None
            node = node.parent
        ordered |= dict.fromkeys(reversed(path))
    return list(ordered)


def _name_agents(tree: list[Node]) -> None:
    """A node that only calls the model, or that other subgraphs have too, is part of its subgraph's agent."""
    graphs, owners = set(), defaultdict(set)
    delegates: dict[Node | None, str] = {}  # whom a tool hands its task to
    for node in tree:
        if path := node.span.path:
            owners[path[-1]].add(agent_named(*path[-2::-1]))
            if node.parent and node.span.name == path[-1] and node.parent.span.path != path:
                graphs.add(node.parent)
    for node in tree:
        own, path = node.span.agent, node.span.path
        outer = agent_named(*path[-2::-1])
        if outer and own == path[-1] and (len(owners[own] - {""}) > 1 or _SPEAKING_NODE.fullmatch(own)):
            own = ""
        if not own and path and node in graphs:  # a named graph that runs inside a tool or a nameless node
            own = agent_named(node.span.name)
        if node.span.kind != "agent" and not path and PLACEHOLDER.fullmatch(own):
            own = (node.parent and node.parent.agent) or own
        if own in ("", "Agent"):
            own = delegates.get(node.parent) or own
        if node.span.kind == "tool" and node.span.name.lower() in ("task", "agent"):
            delegates[node] = word(loose(decoded(node.span.input)), "subagenttype")
        node.agent = own or (node.parent.agent if node.parent else "") or outer


def _ran_inside(node: Node, tool: Node) -> bool:
    """Whether a span beside a tool, or beside one of the tool's ancestors, ran only in the tool's time."""
    inside = node.end <= tool.end and node.end - node.start < tool.end - tool.start
    return inside and (not node.parent or node.parent in tool.lineage()[:-1])


def _adopt_sub_agents(nodes: list[Node], tree: list[Node]) -> None:
    """Some tracers put an agent that a tool ran beside the tool. Its time shows where it belongs."""
    agents: dict[Node | None, str] = {}  # of each span that is an agent's, or holds one
    for node in reversed(tree):
        if node.span.kind == "agent" and node.agent:
            agents[node] = node.agent
        if node in agents and node.span.kind != "tool":
            agents.setdefault(node.parent, agents[node])
    running: list[Node] = []
    for node in sorted(nodes, key=lambda node: (node.start, -node.end)):
        if node.span.kind == "tool":
            if not node.span.name.startswith(("transfer_", "handoff")):
                running.append(node)
        elif node in agents:
            running = [tool for tool in running[-_MOST_RUNNING:] if tool.end > node.start]
            hosts = [tool for tool in running if tool.agent != agents[node] and _ran_inside(node, tool)]
            if hosts:
                node.parent = min(hosts, key=lambda tool: tool.end)
                node.span.renumbers = True


def grown(nodes: list[Node]) -> list[Node]:
    """Sorts the nodes by time, and returns them with parents before their children."""
    nodes.sort(key=lambda node: (node.start, node.end))
    if all(node.span.order for node in nodes):
        nodes.sort(key=lambda node: node.span.order)
    tree = _parents_first(nodes)
    _name_agents(tree)
    _adopt_sub_agents(nodes, tree)
    tree = _parents_first(nodes)
    for node in tree:
        if _CONTROL_FLOW.match(node.span.error):
            node.span.error = ""
    return tree


def enclosing(tree: list[Node]) -> dict[Node, Node | None]:
    """For each node, the nearest model call, tool or agent around it."""
    around: dict[Node, Node | None] = {}
    for node in tree:
        acts = node.parent and node.parent.span.kind in ("model", "tool", "agent")
        around[node] = node.parent if acts or not node.parent else around[node.parent]
    return around
