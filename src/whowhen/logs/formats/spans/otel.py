"""OpenTelemetry's GenAI conventions, old and new, and the names that some frameworks use instead."""

import re
from dataclasses import replace
from typing import Any

from whowhen.logs.formats.spans import names
from whowhen.logs.formats.spans.finish_reasons import finish_in_attributes, finish_in_reply
from whowhen.logs.formats.spans.otlp import any_value, attributes_of, events_of, has_span_id, indexed_messages
from whowhen.logs.formats.spans.span import KINDS, UNEXPLAINED, Facts, Kind, Span, SpanFormat
from whowhen.logs.formats.spans.system_prompts import system_in, system_text
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word

_OPERATIONS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm"), "model"),
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "text_completions"), "model"),
    **dict.fromkeys(("execute_tool", "ai.toolCall"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent_run"), "agent"),
}
_LOOKUPS = ("retrieval", *(f"{verb}_memory" for verb in ("search", "create", "update", "upsert", "delete")))
_ANY_AGENT = ("gen_ai.output", "genai.output")
# In turn: the conventions, Google ADK, the Vercel AI SDK, then any-agent and Pydantic AI.
_PROMPT = ("gen_ai.prompt", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "ai.prompt")
_REPLY = ("gen_ai.completion", "gcp.vertex.agent.llm_response", "ai.response.object", *_ANY_AGENT)
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "gen_ai.tool.args",
    "tool_arguments",
)
_RESULT = ("gen_ai.tool.call.result", "ai.toolCall.result", *_ANY_AGENT, "tool_response")
# Any kind of span, from OpenLLMetry and Langfuse's SDK.
_KIND = ("traceloop.span.kind", "langfuse.observation.type")
_INPUT = ("traceloop.entity.input", "langfuse.observation.input")
_OUTPUT = ("traceloop.entity.output", "langfuse.observation.output")
_METADATA = ("traceloop.association.properties.", "langfuse.observation.metadata.")
_HISTORIES = ("put.messages", "gen_ai.prompt", "gen_ai.completion", "gen_ai.system_instructions")
_SYSTEM = ("gen_ai.system_instructions", "gen_ai.request.instructions", "system_prompt")
_REQUESTS = (*_PROMPT, *_INPUT, "input.value", "llm.invocation_parameters")
_SESSION = ("gen_ai.conversation.id", "session.id", "langfuse.session.id", "gcp.vertex.agent.session_id")
_ABOUT_THE_RUN = (
    "service.name",
    "service.version",
    "deployment.environment",
    "deployment.environment.name",
    "session.id",
    "gen_ai.conversation.id",
    "langfuse.release",
    "langfuse.environment",
)
# What Google ADK writes for a message's text that it does not record, and for a failed tool's result.
_ELIDED, _NO_RESULT = "<elided>", "<not specified>"
LIMIT_CURE = "If only long histories lack it, raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT."


def status_error(fields: Fields) -> str:
    status = loose(fields.get("status")) or fields
    code = word(status, "code", "statuscode").upper()
    if code != "2" and not code.endswith("ERROR"):
        return ""
    raised = (word(attributes_of(event), "exception.message") for event in reversed(events_of(fields)))
    return word(status, "message", "description", "statusmessage") or next(filter(None, raised), UNEXPLAINED)


def _parts(content: Any) -> Any:
    """Strands writes a message's parts as JSON text."""
    parts = items(decoded(content))
    keys = {key for part in parts for key in loose(part) or [""]}
    known = {"text", "tooluse", "toolresult", "reasoningcontent", "image", "document"}
    return parts if keys and keys <= known else content


def _event_messages(fields: Fields, flat: Fields) -> tuple[list[Fields], list[Fields]]:
    """The prompt and the reply from events and log records. Whole histories among them go into `flat`."""
    prompt, reply = [], []
    # Pydantic AI once kept its events in one attribute.
    bodies: list[tuple[Fields, Fields]] = [(loose(own), {}) for own in items(decoded(flat.get("events")))]
    for event in events_of(fields):
        about = attributes_of(event)
        flat |= {key: value for key, value in about.items() if key.endswith(_HISTORIES)}
        body = loose(decoded(any_value(event.get("body")) or about.get("gen_ai.event.content")))
        bodies.append((body or loose(about), about | event))
    for body, event in bodies:
        name = word(event, "eventname", "name", "event.name") or word(body, "event.name")
        if body.get("content") == _ELIDED:
            continue
        if name == "gen_ai.choice":
            said = decoded(pick(body, "message", "content"))
            opening = {"role": "assistant", "content": None, "finishreason": body.get("finishreason")}
            reply.append(opening | (loose(said) or {"content": said}))
        elif role := re.fullmatch(r"gen_ai\.(\w+)\.message", name):
            message = {"role": role[1], "toolcallid": body.get("id")} | body
            prompt.append(message | {"content": _parts(body.get("content"))})
    return prompt, reply


def _own_reply(flat: Fields) -> Any:
    """Vercel's and any-agent's calls are no messages."""
    calls = [
        {"name": call["tool.name"], "arguments": call.get("tool.args")}
        for call in map(loose, items(decoded(pick(flat, *_ANY_AGENT))))
        if "tool.name" in call
    ] or items(decoded(flat.get("ai.response.toolCalls")))
    if calls or "ai.response.text" in flat:
        return [{"role": "assistant", "content": flat.get("ai.response.text"), "tool_calls": calls}]
    return None if (said := pick(flat, *_REPLY)) == "{}" else said


def _sole_content(messages: Any) -> Any:
    """Some instrumentors record a tool's result as the one message that its span put out."""
    return next((pick(loose(message), "content", "parts") for message in items(decoded(messages))), None)


def _tool(name: str, flat: Fields, said: Any) -> tuple[str, Any, Any]:
    tool = word(flat, "gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name")
    result = pick(flat, *_RESULT, *_OUTPUT)
    if loose(own := decoded(result)).keys() == {"output", "kwargs"}:  # from OpenLLMetry's callback
        result = loose(own)["output"]
    response = decoded(flat.get("gcp.vertex.agent.tool_response"))
    if result is None and response and response not in (_NO_RESULT, {"result": _NO_RESULT}):
        result = [{"function_response": {"name": tool, "response": response}}]
    given = pick(flat, *_ARGUMENTS, *_INPUT)
    return tool or names.tool_of_span(name), given, _sole_content(said) if result is None else result


def _kind(name: str, flat: Fields, said: Any) -> Kind:
    if "(merged" in name:  # ADK's summary of parallel calls, which have their own spans
        return "other"
    stated = word(flat, "gen_ai.operation.name")
    if kind := _OPERATIONS.get(stated or name.partition(" ")[0]) or KINDS.get(word(flat, *_KIND)):
        return kind
    if not stated and not said and word(flat, "gen_ai.tool.name", "ai.toolCall.name"):
        return "tool"
    return "model" if (said and not stated) or name.endswith((".doGenerate", ".doStream")) else "other"


def _agent(name: str, kind: Kind, flat: Fields) -> str:
    # AutoGen's manager has no span of its own, but its model calls run inside the message that it handles.
    handler = word(flat, "recipient_agent_class") if name.startswith("autogen process") else ""
    if handler.endswith(("Manager", "Orchestrator")):
        return handler
    stated = word(flat, "gen_ai.agent.name") or names.agent_named(word(flat, "agent_name"))
    return (
        stated or (kind == "agent" and names.agent_of_span(word(flat, "traceloop.entity.name") or name)) or ""
    )


def _evaluations(fields: Fields, flat: Fields) -> tuple[tuple[str, Any], ...]:
    """Read the `gen_ai.evaluation.result` events, which some write as spans of their own."""
    return tuple(
        (name, pick(about, "gen_ai.evaluation.score.label", "gen_ai.evaluation.score.value"))
        for about in (flat, *map(attributes_of, events_of(fields)))
        if (name := word(about, "gen_ai.evaluation.name"))
    )


def with_details(span: Span, fields: Fields, flat: Fields) -> Span:
    """Add what a span may say beside its text, whichever convention it follows."""
    system, finish = system_text(pick(flat, *_SYSTEM)), ""
    if span.kind == "model":
        requests = (flat[key] for key in _REQUESTS if key in flat and flat[key] is not span.input)
        system = system or next(filter(None, map(system_in, requests)), "")
        finish = finish_in_attributes(flat) or finish_in_reply(flat.get("output.value"))
    session, evaluations = word(flat, *_SESSION), _evaluations(fields, flat)
    return replace(span, system=system, finish=finish, session=session, evaluations=evaluations)


def _lookup(operation: str, flat: Fields, agent: str, error: str) -> Span:
    """Read a retrieval, or a use of memory, as a tool. Without any text it would be an empty step."""
    asked = pick(flat, "gen_ai.retrieval.query.text", "gen_ai.memory.query.text", "gen_ai.memory.record.id")
    found = pick(flat, "gen_ai.retrieval.documents", "gen_ai.memory.records")
    if not asked and found is None and not error:
        return Span("other", operation, agent, None, None)
    return Span("tool", operation, agent, asked, found, error, renumbers=True)


def read(fields: Fields) -> Span:
    flat = attributes_of(fields)
    prompt, reply = _event_messages(fields, flat)
    span = with_details(_span(fields, flat, prompt, reply), fields, flat)
    bodies = (loose(any_value(event.get("body"))) for event in events_of(fields) if not prompt)
    span.renumbers |= any(body.get("content") == _ELIDED for body in bodies)
    return span


def _span(fields: Fields, flat: Fields, prompt: list[Fields], reply: list[Fields]) -> Span:
    name = word(fields, "name")
    given = flat.get("gen_ai.input.messages") or indexed_messages(flat, "gen_ai.prompt") or prompt
    said = flat.get("gen_ai.output.messages") or indexed_messages(flat, "gen_ai.completion") or reply
    said = said or _own_reply(flat)
    kind, error = _kind(name, flat, said), status_error(fields) or word(flat, "error.type")
    node, path = names.graph_place(
        {key.rpartition(".")[2]: value for key, value in flat.items() if key.startswith(_METADATA)}
    )
    stated = _agent(name, kind, flat)
    agent = (node if stated == "LangGraph" else stated) or node
    if (operation := word(flat, "gen_ai.operation.name")) in _LOOKUPS and kind == "other":
        return replace(_lookup(operation, flat, agent, error), path=path)
    if kind != "tool":
        given, said = given or pick(flat, *_PROMPT, *_INPUT), said or pick(flat, *_OUTPUT)
        return Span(kind, name, agent, given, said, error, path=path)
    tool, given, result = _tool(name, flat, said)
    call_id = word(flat, "gen_ai.tool.call.id", "ai.toolCall.id")
    return Span(kind, tool, agent, given, result, error, call_id, path=path)


def facts(root: Fields, _: Fields) -> Facts:
    flat = attributes_of(loose(root.get("resource"))) | attributes_of(root)
    return Facts({key: flat[key] for key in _ABOUT_THE_RUN if key in flat})


FORMAT = SpanFormat(
    lambda fields: has_span_id(fields) or "logrecords" in fields,
    read,
    facts,
    "Trace the run with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set. If the text went to a "
    f"separate file of log records, append that to this one. {LIMIT_CURE}",
)
