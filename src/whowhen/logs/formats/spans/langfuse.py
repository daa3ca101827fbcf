"""Langfuse's observations. One that came through OpenTelemetry keeps its attributes in its metadata."""

import re
from typing import Any

from whowhen.logs.formats.refusals import FETCH_OBSERVATIONS
from whowhen.logs.formats.spans import names, openinference, otel
from whowhen.logs.formats.spans.payloads import messages_in
from whowhen.logs.formats.spans.span import UNEXPLAINED, Facts, Kind, Span, SpanFormat, ids_of
from whowhen.logs.formats.spans.system_prompts import system_in, system_text
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word

_KINDS: dict[str, Kind] = {"generation": "model", "tool": "tool", "agent": "agent", "span": "unmarked"}
_ABOUT_THE_RUN = ("release", "version", "environment", "session_id", "user_id")
_PLUMBING = ("langgraph_", "__pregel", "checkpoint_", "ls_")


def _payload(value: Any) -> Any:
    """Downloads wrap each payload in a string, and sometimes twice."""
    value = inner if isinstance(inner := decoded(value), str) else value
    return None if value == "null" else value


def _as_sent(name: str, metadata: Fields) -> Span:
    fields = {"name": name, "attributes": decoded(metadata.get("attributes"))}
    marked = openinference.attributed(fields)
    return (
        marked if openinference.stated_kind(fields) or isinstance(marked.output, list) else otel.read(fields)
    )


def _kind(stated: str, sent: Span) -> Kind:
    kind = _KINDS.get(stated, "other")
    if (sent.kind == "tool" and kind != "model") or (kind == "unmarked" and sent.kind == "agent"):
        return sent.kind
    return "other" if kind == "tool" and re.match("handoff( to |$)|.merged", sent.name) else kind


def _graph_place(metadata: Fields) -> tuple[str, tuple[str, ...]]:
    """Koog marks the nodes of one agent as LangGraph's, to have them drawn."""
    named = re.match("node[A-Z][a-z]", word(metadata, "langgraphnode"))
    koog = "koog.node.name" in loose(metadata.get("attributes"))
    return ("", ()) if koog or (named and "langgraphpath" not in metadata) else names.graph_place(metadata)


def _better(own: Any, sent: Any) -> Any:
    """Langfuse shows a library's raw value, where the attributes may hold it as messages."""
    return sent if sent and (not own or (isinstance(sent, list) and not messages_in(decoded(own)))) else own


def read(fields: Fields) -> Span:
    name, metadata = word(fields, "name"), loose(decoded(fields.get("metadata")))
    sent = _as_sent(name, metadata)
    kind, (node, path) = _kind(word(fields, "type").lower(), sent), _graph_place(metadata)
    given, said = _payload(fields.get("input")), _payload(fields.get("output"))
    system = sent.system
    if kind == "model":
        system = system or system_in(given) or system_in(fields.get("modelparameters"))
        system = system or system_text(metadata.get("instructions"))  # where its OpenAI wrappers put them
        given, said = _better(given, sent.input), _better(said, sent.output)
    elif kind == "tool" and sent.output is not None and said in (None, "{}", {}):
        given, said = given or sent.input, sent.output
    agent = sent.agent or (kind == "agent" and names.agent_of_span(name, given)) or node
    failed = word(fields, "level").upper() == "ERROR"
    error = word(fields, "statusmessage") or UNEXPLAINED if failed else ""
    own = names.tool_of_span(sent.name if kind == "tool" else name)
    span = Span(kind, own, agent, given, said, error, sent.call_id, path=path, system=system)
    span.finish, span.session = sent.finish, word(fields, "sessionid") or sent.session
    span.renumbers = sent.renumbers
    return openinference.as_event(span, name)


def _score(fields: Fields) -> tuple[str, Any]:
    value = pick(fields, "stringvalue", "value")
    return word(fields, "name"), value == 1 if word(fields, "datatype") == "BOOLEAN" and value in (
        0,
        1,
    ) else value


def facts(root: Fields, around: Fields) -> Facts:
    trace = loose(around.get("trace")) or around
    if ids_of(trace)[1] != ids_of(root)[0]:
        trace = {}
    metadata = decoded(trace.get("metadata"))
    own = metadata if isinstance(metadata, dict) else {}
    meta = {key: value for key, value in own.items() if not key.startswith(_PLUMBING)}
    for key in _ABOUT_THE_RUN:
        if value := word(trace, key.replace("_", "")) or word(root, key.replace("_", "")):
            meta[key] = value
    scores = [
        _score(score) for score in map(loose, items(trace.get("scores"))) if not score.get("observationid")
    ]
    return Facts(meta, _payload(trace.get("input")), scores)


FORMAT = SpanFormat(
    lambda fields: (
        {"type", "starttime"} <= fields.keys() and bool(fields.keys() & {"traceid", "parentobservationid"})
    ),
    read,
    facts,
    f"Downloads from Langfuse's web page can lack `input` and `output`. {FETCH_OBSERVATIONS}, and leave "
    "capture_input and capture_output on.",
)
