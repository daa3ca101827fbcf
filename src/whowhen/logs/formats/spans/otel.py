"""OpenTelemetry's GenAI conventions, old and new, and the names that some frameworks use instead."""

import re
from typing import Any

from whowhen.logs.formats.spans import names
from whowhen.logs.formats.spans.otlp import any_value, attributes_of, events_of, has_span_id, indexed_messages
from whowhen.logs.formats.spans.span import KINDS, UNEXPLAINED, Facts, Kind, Span, SpanFormat
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word

_OPERATIONS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "call_llm"), "model"),
    **dict.fromkeys(("chat.completions", "chat.streaming_completions", "text_completions"), "model"),
    **dict.fromkeys(("execute_tool", "ai.toolCall"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent_run"), "agent"),
}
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
_HISTORIES = ("put.messages", "gen_ai.prompt", "gen_ai.completion")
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
        if name == "gen_ai.choice":
            said = decoded(pick(body, "message", "content"))
            reply.append({"role": "assistant", "content": None} | (loose(said) or {"content": said}))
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
    if result is None and (response := decoded(flat.get("gcp.vertex.agent.tool_response"))):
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


def read(fields: Fields) -> Span:
    flat, name = attributes_of(fields), word(fields, "name")
    prompt, reply = _event_messages(fields, flat)
    given = flat.get("gen_ai.input.messages") or indexed_messages(flat, "gen_ai.prompt") or prompt
    said = flat.get("gen_ai.output.messages") or indexed_messages(flat, "gen_ai.completion") or reply
    said = said or _own_reply(flat)
    kind, error = _kind(name, flat, said), status_error(fields) or word(flat, "error.type")
    node, path = names.graph_place(
        {key.rpartition(".")[2]: value for key, value in flat.items() if key.startswith(_METADATA)}
    )
    stated = _agent(name, kind, flat)
    agent = (node if stated == "LangGraph" else stated) or node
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
