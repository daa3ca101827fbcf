"""OpenInference's attributes, as its instrumentors and Phoenix write them."""

import re
from dataclasses import replace

from whowhen.logs.formats.spans import names, otel
from whowhen.logs.formats.spans.otlp import attributes_of, has_span_id, indexed_messages, numbered
from whowhen.logs.formats.spans.span import KINDS, Kind, Span, SpanFormat
from whowhen.logs.formats.values import Fields, items, loose, word
from whowhen.logs.run_fields import text_of

_TEAM = re.compile(r"(\w+GroupChat)\.run(_stream)?")
_NO_CALL = re.compile(r"\._(prepare|validate)_chat_with_tools")  # LlamaIndex marks these as model calls
_GEN_AI = {"gen_ai.operation.name", "gen_ai.request.model", "gen_ai.system", "gen_ai.tool.name"}
_BEEAI_EVENT = re.compile(
    r"chat\.(start|success|finish|error)"
    r"|(?:agent|tool|backend)\.[\w.]+\.(start|success|finish|error|retry|new_token|(?:partial_)?update)-[0-9]+"
)


def stated_kind(fields: Fields) -> str:
    stated = word(attributes_of(fields), "openinference.span.kind") or word(fields, "spankind")
    return "" if re.search("internal|client|server", stated.lower()) else stated.lower()


def _was_converted(fields: Fields) -> bool:
    """Phoenix gives every span a kind, and makes OpenInference's attributes from GenAI's, which hold more."""
    kind = word(fields, "spankind").lower()
    if not kind or re.search("internal|client|server", kind):  # not Phoenix's
        return False
    flat = attributes_of(fields)
    if "input.value" in flat or not flat.keys() & _GEN_AI:
        return stated_kind(fields) == "unknown"
    return "gen_ai.output.messages" in flat or "llm.output_messages.0.message.role" not in flat


def _kind(fields: Fields, name: str, flat: Fields) -> Kind:
    kind = KINDS.get(stated_kind(fields), "other")
    # LangChain's instrumentor marks whatever has "agent" in its name.
    if kind == "agent" and word(flat, "tool.name") == name:
        return "tool"
    if _NO_CALL.search(name):
        return "other"
    # A hand-off is a call, whose result is in the next prompt. ADK's summary repeats its parallel calls.
    return "other" if kind == "tool" and re.match("handoff( to |$)|execute_tool .merged", name) else kind


def as_event(span: Span, name: str) -> Span:
    """BeeAI once wrote a span for each event of a call, and a message for each streamed piece."""
    if not (match := _BEEAI_EVENT.fullmatch(name[:200])):
        return span
    event = match[1] or match[2]
    if span.kind == "model" and event == "start":
        return replace(span, kind="prompt")
    if event not in ("success", "error") or span.kind not in ("model", "tool"):
        return replace(span, kind="other", agent="")
    pieces = [loose(piece) for piece in items(span.output)]
    if span.kind == "model" and pieces and not any(piece.get("toolcalls") for piece in pieces):
        texts = (
            loose(part).get("text") if isinstance(part, dict) else part
            for piece in pieces
            for part in items(piece.get("content")) or [piece.get("content")]
        )
        return replace(span, output=[{"role": "assistant", "content": "".join(map(text_of, texts))}])
    return span


def attributed(fields: Fields) -> Span:
    flat, name = attributes_of(fields), word(fields, "name", "spanname")
    kind, (node, path) = _kind(fields, name, flat), names.graph_place(flat.get("metadata"))
    agent = word(flat, "agent.name") or names.agent_named(word(flat, "graph.node.id"), node)
    if not agent and kind == "agent":
        agent = names.agent_of_span(name, flat.get("input.value"))
    elif team := _TEAM.fullmatch(name):
        agent = f"{team[1]}Manager"
    agent = agent or names.agent_of_step(name, flat.get("input.value"))
    # OPENINFERENCE_HIDE_OUTPUTS and its kin leave this marker in place of the text.
    flat = {key: value for key, value in flat.items() if value != "__REDACTED__"}
    said = indexed_messages(flat, "llm.output_messages") or flat.get("output.value")
    if said is None or "NodeWithScore(" in text_of(said)[:30]:  # LlamaIndex prints its documents cut short
        documents = (word(own, "document.content") for own in numbered(flat, "retrieval.documents"))
        said = "\n\n".join(filter(None, documents)) or said
    span = Span(
        kind,
        word(flat, "tool.name") or names.tool_of_span(name),
        agent,
        indexed_messages(flat, "llm.input_messages") or flat.get("input.value"),
        said,
        otel.status_error(fields),
        word(flat, "tool.id", "tool_call.id", "gen_ai.tool.call.id"),
        path=path,
        renumbers=bool(_NO_CALL.search(name)),
    )
    return otel.with_details(span, fields, flat)


FORMAT = SpanFormat(
    lambda fields: has_span_id(fields) and bool(stated_kind(fields)) and not _was_converted(fields),
    lambda fields: as_event(attributed(fields), word(fields, "name")),
    otel.facts,
    "Trace the run with OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and their kin unset. "
    + otel.LIMIT_CURE,
)
