"""One trace as a run: a step for each model call, tool result and turn of the user."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from typing import Any

from whowhen.errors import listed
from whowhen.logs.episodes import Episode
from whowhen.logs.formats.message_formats import Message
from whowhen.logs.formats.messages import require_few
from whowhen.logs.formats.spans import agent_turns, dialogues, missing_replies, model_calls, tool_uses
from whowhen.logs.formats.spans.payloads import is_cut
from whowhen.logs.formats.spans.span import Facts
from whowhen.logs.formats.spans.system_prompts import instructions_of
from whowhen.logs.formats.spans.trace_facts import crash_of, evaluations_of, outcome_of, request_in, task_of
from whowhen.logs.formats.spans.transcript import Transcript
from whowhen.logs.formats.spans.tree import Node
from whowhen.logs.formats.values import word
from whowhen.logs.run_fields import Remarks, Run
from whowhen.records import Step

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
        node.prompt, node.span.system = [], ""
    if picks and picks[0] is models[0]:
        picks[0].prompt = next((node.prompt for node in models if node.prompt), [])


def _system_prompts(nodes: list[Node], steps: tuple[Step, ...]) -> tuple[tuple[str, str], ...]:
    """Pair each system prompt with its agent. An agent's own span counts where its calls show none."""
    speakers = {step.source: step.agent for step in steps if step.kind == "agent"}
    stated = [
        (node, speakers.get(node.id) or node.agent or "assistant") for node in nodes if node.span.system
    ]
    told = {agent for node, agent in stated if node.span.kind in ("model", "prompt")}
    pairs = (
        (agent, node.span.system)
        for node, agent in stated
        if node.span.kind in ("model", "prompt") or (node.span.kind == "agent" and agent not in told)
    )
    return tuple(dict.fromkeys(pairs))


def _first_renumbered(nodes: list[Node], steps: tuple[Step, ...]) -> int | None:
    """Return the first step that a label from an earlier release may know by another number."""
    if not (changed := next((node for node in nodes if node.span.renumbers), None)):
        return None
    later = {node.id for node in nodes if node.end > changed.start or node.start >= changed.start}
    return next((number for number, step in enumerate(steps) if step.source in later), None)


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
    if not any(node.said or (node.prompt and (node.span.error or node.span.finish)) for node in models):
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
    last_reply = next(node for add, node in reversed(events) if add is Transcript.add_reply)
    evaluations = evaluations_of(last_reply, nodes)
    verdict = outcome_of([*facts.scores, *evaluations])
    prompts, started = _system_prompts(nodes, steps), next((node.start for node in nodes if node.start), None)
    sessions = [word(facts.meta, "session_id", "mlflow.trace.session"), *(node.span.session for node in tree)]
    episode = Episode(
        start=started or Decimal(0),
        session=next(filter(None, sessions), ""),
        histories=dialogues.histories(asking, transcript.repeated),
        ends=dialogues.ends(models),
        prompts=prompts,
        verdict=verdict,
    )
    return Run(
        wrapper,
        steps,
        place,
        task or (ongoing if ongoing.startswith(first) else first),
        facts.id,
        error=crash_of(events[-1][1], tree),
        instructions=instructions_of(prompts),
        succeeded=verdict,
        started=started,
        meta=facts.meta | {f"gen_ai.evaluation.{name}": value for name, value in evaluations},
        moved=_first_renumbered(nodes, steps),
        episode=episode,
    )
