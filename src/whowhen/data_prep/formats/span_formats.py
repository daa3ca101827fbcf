"""One span, as each tracer writes it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from whowhen.data_prep.formats.otlp import any_value, attributes_of, numbered, plain_id
from whowhen.data_prep.formats.values import Fields, decoded, items, loose, pick, word
from whowhen.data_prep.records import text_of

# An "unmarked" span is a tool if a model asked for a tool of its name.
Kind = Literal["model", "tool", "agent", "unmarked", "other"]


@dataclass
class Span:
    kind: Kind
    name: str
    agent: str  # only if this span names one
    input: Any
    output: Any
    error: str = ""
    call_id: str = ""
    order: str = ""  # outranks the time


# Parts of one agent's loop, and a framework's own plumbing.
_NO_AGENT = re.compile(
    r"(call_?)?(agent|model|llm|tools?)(_?node)?|model_request|(pre|post)_model_hook|.*\.(before|after)_\w+"
    r"|__\w+__|langgraph|runnable.*|llmchain|agentexecutor|.*parser|.*workflow(\.\w+)?",
    re.IGNORECASE,
)
_LANGFUSE_KINDS: dict[str, Kind] = {
    "generation": "model",
    "tool": "tool",
    "agent": "agent",
    "span": "unmarked",
}
_OTEL_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content"), "model"),
    "execute_tool": "tool",
    "invoke_agent": "agent",
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("llm", "generation", "response"), "model"),
    **dict.fromkeys(("tool", "function", "retriever"), "tool"),
    "agent": "agent",
}


def ids_of(fields: Fields) -> tuple[str, str, str]:
    """Its trace, itself and its parent."""
    context = loose(fields.get("context"))
    # A dotted order lists the run's ancestors, each as a time, a Z and an id.
    path = [part.partition("Z")[2] for part in word(fields, "dottedorder").split(".")]
    trace = word(fields, "traceid", "context.traceid") or word(context, "traceid") or path[0]
    own = word(fields, "spanid", "context.spanid") or word(context, "spanid") or word(fields, "id")
    parent = word(fields, "parentspanid", "parentid", "parentobservationid", "parentrunid")
    return plain_id(trace), plain_id(own), plain_id(parent or "".join(path[-2:-1]))


def _moment(value: Any) -> Decimal:
    """Exact, because a float can't tell nanoseconds apart. A time that can't be read is 0."""
    text = text_of(value).strip()
    if re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?(e\+[0-9]{1,2})?", text):
        return Decimal(text)
    try:
        time = datetime.fromisoformat(text.upper())
        return Decimal(f"{time.replace(tzinfo=time.tzinfo or UTC).timestamp():.6f}") * 10**9
    except ValueError:
        return Decimal(0)


def times_of(fields: Fields) -> tuple[Decimal, Decimal]:
    start = _moment(pick(fields, "starttimeunixnano", "starttime", "startedat", "timestamp"))
    return start, max(start, _moment(pick(fields, "endtimeunixnano", "endtime", "endedat")))


def _agent(*names: str) -> str:
    return next((name for name in names if name and not _NO_AGENT.fullmatch(name[:200])), "")


def _node(metadata: Any) -> str:
    fields = loose(decoded(metadata))
    return _agent(word(fields, "langgraphnode"), word(fields, "lcagentname"))


def _status_error(fields: Fields) -> str:
    status = loose(fields.get("status")) or fields
    code = word(status, "code", "statuscode").upper()
    failed = code == "2" or code.endswith("ERROR")
    return word(status, "message", "description", "statusmessage") or "failed" if failed else ""


def _indexed_messages(flat: Fields, prefix: str) -> list[Fields]:
    """Messages that were spread over attributes, as OpenInference and early GenAI instrumentors do."""
    messages = []
    for group in numbered(flat, prefix):
        own = {key.removeprefix("message."): value for key, value in group.items()}
        calls, parts = (
            [{key.rpartition(".")[2]: value for key, value in entry.items()} for entry in numbered(own, name)]
            for name in ("tool_calls", "contents")
        )
        if legacy := own.get("function_call_name"):
            calls.append({"name": legacy, "arguments": own.get("function_call_arguments_json")})
        content = own.get("content") or parts or None
        messages.append({"role": "assistant"} | own | {"content": content, "tool_calls": calls})
    return messages


def _event_messages(fields: Fields, flat: Fields) -> tuple[list[Fields], list[Fields]]:
    """The prompt and the reply from events and log records. Whole histories among them go into `flat`."""
    prompt, reply = [], []
    for event in map(loose, [*items(pick(fields, "events", "spanevents")), *items(fields.get("logrecords"))]):
        about = attributes_of(event)
        body = loose(decoded(any_value(event.get("body")))) or loose(about)
        name = word(event, "eventname", "name") or word(about, "event.name")
        flat |= {key: value for key, value in about.items() if key.endswith("put.messages")}
        if name == "gen_ai.choice":
            said = decoded(body.get("message"))
            reply.append({"role": "assistant", "content": None} | (loose(said) or {"content": said}))
        elif role := re.fullmatch(r"gen_ai\.(\w+)\.message", name):
            prompt.append({"role": role[1], "content": None, "toolcallid": body.get("id")} | body)
    return prompt, reply


def otel(fields: Fields) -> Span:
    flat, name = attributes_of(fields), word(fields, "name")
    prompt, reply = _event_messages(fields, flat)
    given = flat.get("gen_ai.input.messages") or _indexed_messages(flat, "gen_ai.prompt") or prompt
    said = flat.get("gen_ai.output.messages") or _indexed_messages(flat, "gen_ai.completion") or reply
    operation, _, subject = name.partition(" ")
    stated = word(flat, "gen_ai.operation.name")
    kind = _OTEL_KINDS.get(stated or operation, "model" if said and not stated else "other")
    agent = word(flat, "gen_ai.agent.name") or (subject if operation == "invoke_agent" else "")
    error = _status_error(fields) or word(flat, "error.type")
    if kind != "tool":
        return Span(kind, name, agent, given, said, error)
    result = flat.get("gen_ai.tool.call.result", _sole_content(said))
    tool, call_id = word(flat, "gen_ai.tool.name") or subject or name, word(flat, "gen_ai.tool.call.id")
    return Span(kind, tool, agent, flat.get("gen_ai.tool.call.arguments"), result, error, call_id)


def _sole_content(messages: Any) -> Any:
    """Some instrumentors record a tool's result as the one message that its span put out."""
    return next((pick(loose(message), "content", "parts") for message in items(decoded(messages))), None)


def _openinference_kind(fields: Fields) -> str:
    stated = word(attributes_of(fields), "openinference.span.kind") or word(fields, "spankind")
    return "" if re.search("internal|client|server", stated.lower()) else stated.lower()


def openinference(fields: Fields) -> Span:
    flat, name = attributes_of(fields), word(fields, "name", "spanname")
    kind = _KINDS.get(_openinference_kind(fields), "other")
    agent = word(flat, "agent.name") or _agent(
        word(flat, "graph.node.id"), _node(flat.get("metadata")), name if kind == "agent" else ""
    )
    # OPENINFERENCE_HIDE_OUTPUTS and its kin leave this marker in place of the text.
    flat = {key: value for key, value in flat.items() if value != "__REDACTED__"}
    return Span(
        kind,
        word(flat, "tool.name") or name,
        agent,
        _indexed_messages(flat, "llm.input_messages") or flat.get("input.value"),
        _indexed_messages(flat, "llm.output_messages") or flat.get("output.value"),
        _status_error(fields),
        word(flat, "tool.id", "tool_call.id"),
    )


def langfuse(fields: Fields) -> Span:
    kind, name = _LANGFUSE_KINDS.get(word(fields, "type").lower(), "other"), word(fields, "name")
    agent = _agent(name if kind == "agent" else "", _node(fields.get("metadata")))
    failed = word(fields, "level").upper() == "ERROR"
    error = word(fields, "statusmessage") or "failed" if failed else ""
    # Downloads wrap each payload in a string, and sometimes twice.
    given, said = (
        inner if isinstance(inner := decoded(fields.get(key)), str) else fields.get(key)
        for key in ("input", "output")
    )
    return Span(kind, name, agent, given, None if said == "null" else said, error)


def langsmith(fields: Fields) -> Span:
    run_type, name = word(fields, "runtype").lower(), word(fields, "name")
    metadata = pick(loose(fields.get("extra")), "metadata") or fields.get("metadata")
    in_node = "langgraphnode" in loose(metadata)
    agent = _node(metadata) or _agent(name if run_type == "chain" and not in_node else "")
    given, said, error = fields.get("inputs"), fields.get("outputs") or None, word(fields, "error")
    if run_type == "tool" and loose(given).keys() == {"input"}:
        given = loose(given)["input"]
    return Span(
        _KINDS.get(run_type, "other"), name, agent, given, said, error, "", word(fields, "dottedorder")
    )


def openai_agents(fields: Fields) -> Span:
    data = loose(fields.get("spandata"))
    kind, name = _KINDS.get(word(data, "type").lower(), "other"), word(data, "name")
    error = loose(fields.get("error"))
    cause = ": ".join(filter(None, [word(error, "message"), word(loose(error.get("data")), "error")]))
    said = pick(data, "output", "response")
    return Span(kind, name, name if kind == "agent" else "", data.get("input"), said, cause)


def _has_span_id(fields: Fields) -> bool:
    named = word(fields, "spanid", "context.spanid") or word(loose(fields.get("context")), "spanid")
    return bool(named) and any(key in fields for key in ("attributes", "spanattributes", "starttimeunixnano"))


def _is_langfuse(fields: Fields) -> bool:
    return {"type", "starttime"} <= fields.keys() and bool(fields.keys() & {"traceid", "parentobservationid"})


def _is_langsmith(fields: Fields) -> bool:
    patch = {"outputs", "endtime"} <= fields.keys() or word(fields, "operation") == "patch"
    return "id" in fields and (patch or "runtype" in fields or "dottedorder" in fields)


class SpanFormat(NamedTuple):
    fits: Callable[[Fields], bool]
    read: Callable[[Fields], Span]
    cure: str  # for a trace without text


# Each span is read by the first format that fits it.
SPAN_FORMATS = {
    "openai-agents": SpanFormat(
        lambda fields: "spandata" in fields,
        openai_agents,
        "The Agents SDK exports no text with `response` spans. Save `result.to_input_list()` as JSON and "
        "pass that, or trace a Chat Completions model with trace_include_sensitive_data=True.",
    ),
    "langsmith": SpanFormat(
        _is_langsmith,
        langsmith,
        "Export the child runs too, with LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS unset.",
    ),
    "openinference": SpanFormat(
        lambda fields: _has_span_id(fields) and bool(_openinference_kind(fields)),
        openinference,
        "Trace the run with OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and their kin unset.",
    ),
    "otel": SpanFormat(
        lambda fields: _has_span_id(fields) or "logrecords" in fields,
        otel,
        "Trace the run with OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT set. If the text went to a "
        "separate file of log records, append that to this one.",
    ),
    "langfuse": SpanFormat(
        _is_langfuse,
        langfuse,
        "Downloads from Langfuse's web page can lack `input` and `output`. Fetch /api/public/traces/ID "
        "instead, and leave capture_input and capture_output on.",
    ),
}


def span_format_of(fields: Fields) -> SpanFormat | None:
    return next((known for known in SPAN_FORMATS.values() if known.fits(fields)), None)
