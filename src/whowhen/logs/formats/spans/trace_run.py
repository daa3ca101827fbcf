"""One trace as a run: a step for each model call, tool result and turn of the user."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from whowhen.errors import listed
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.messages import require_few
from whowhen.logs.formats.spans import agent_turns, missing_replies, model_calls, tool_uses
from whowhen.logs.formats.spans.payloads import is_cut
from whowhen.logs.formats.spans.span import Facts
from whowhen.logs.formats.spans.trace_facts import crash_of, outcome_of, request_in, task_of
from whowhen.logs.formats.spans.transcript import Transcript
from whowhen.logs.formats.spans.tree import Node
from whowhen.logs.run_fields import Remarks, Run

_Event = tuple[Callable[[Transcript, Node], None], Node]


def _events(nodes: list[Node], tree: list[Node]) -> list[_Event]:
    """In order. A tool comes after all that ran inside it, such as a sub-agent."""
    rank = {node: index for index, node in enumerate(nodes)}
    first, last = dict(rank), dict(rank)
    place: dict[_Event, tuple[int, int]] = {}
    for height, node in enumerate(reversed(tree), 1):
        kind = node.span.kind
        if kind in ("model", "prompt") and (node.prompt or not node.late):
            place[Transcript.add_prompt, node] = first[node] if node.late else rank[node], -height
        if kind == "model":
            place[Transcript.add_reply, node] = (last[node], height) if node.late else (rank[node], 0)
        elif kind == "tool":
            place[Transcript.add_tool, node] = last[node], height
            if node.asker:
                place[Transcript.add_reply, node.asker] = first[node], -height
        if node.parent:
            first[node.parent] = min(first[node.parent], first[node])
            last[node.parent] = max(last[node.parent], last[node])
    return sorted(place, key=place.__getitem__)


def _without_templates(models: list[Node]) -> None:
    """A group chat's manager picks speakers by a prompt of its own, which quotes the whole chat."""
    picks = [node for node in models if node.agent.endswith("GroupChatManager")]
    for node in picks:
        node.prompt = []
    if picks and picks[0] is models[0]:
        picks[0].prompt = next((node.prompt for node in models if node.prompt), [])


def run_of_trace(
    nodes: list[Node], tree: list[Node], facts: Facts, wrapper: Any, place: str, cure: str, remarks: Remarks
) -> Run | None:
    """None if it holds no text that a model wrote."""
    require_few(sum(node.span.kind in ("model", "tool") for node in nodes), place)
    model_calls.read_calls(nodes)
    tool_uses.mark_tools(nodes)
    model_calls.single_calls(nodes, tree)
    tool_uses.single_uses(nodes, tree)
    missing_replies.recover_replies(nodes, tree)
    agent_turns.let_agents_speak(nodes, tree)
    models = [node.asker or node for node in nodes if node.asker or node.span.kind == "model"]
    if not any(node.said or (node.prompt and node.span.error) for node in models):
        return None
    events = _events(nodes, tree)
    asking = [node for add, node in events if add is Transcript.add_prompt] or [events[0][1]]
    _without_templates(asking)
    called = {call.id for add, node in events if add is Transcript.add_reply for call in node.calls}
    tool_uses.read_results([node for add, node in events if add is not Transcript.add_reply], called)
    opening = asking[0]
    around = [tree[0], *opening.lineage()[:-1]]
    task = task_of([facts.input, *(node.span.input for node in around)], opening.prompt)
    transcript = Transcript()
    if task and not opening.prompt:
        opening.prompt = [Message("user", texts=[task])]
        transcript.add_prompt(opening)
    for add, node in events:
        add(transcript, node)
    steps = tuple(replace(step, trace=facts.id or None) for step in transcript.conversation.steps)
    require_few(len(steps), place)
    if transcript.silent:
        remarks.notes.append(f"{place}: these model calls have no text: {listed(transcript.silent)}. {cure}")
    if cut := [node.id for node in models if is_cut(node.span.input) or is_cut(node.span.output)]:
        remarks.notes.append(
            f"{place}: these model calls were cut off, and are read as raw text: {listed(cut)}. "
            "Raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, or the limit of the exporter or the backend."
        )
    first = transcript.conversation.first_request()
    ongoing = request_in(opening.prompt)
    return Run(
        wrapper,
        steps,
        place,
        task or (ongoing if ongoing.startswith(first) else first),
        facts.id,
        error=crash_of(events[-1][1], tree),
        succeeded=outcome_of(facts.scores),
        started=next((node.start for node in nodes if node.start), None),
        meta=facts.meta,
    )
