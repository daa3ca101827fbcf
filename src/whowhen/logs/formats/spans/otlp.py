"""OpenTelemetry's encodings: OTLP JSON, ids and attributes."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from whowhen.logs.formats.values import Fields, items, loose, pick, word

_ENVELOPES = (
    *product(("resourcespans", "batches"), ("scopespans", "instrumentationlibraryspans"), ["spans"]),
    ("resourcelogs", "scopelogs", "logrecords"),
)
_BASE64_ID = re.compile(r"[A-Za-z0-9+/]{11}=|[A-Za-z0-9+/]{22}==")
_WHOLE = (
    "content",
    "arguments",
    "value",
    "result",
    "metadata",
    "input.messages",
    "output.messages",
    "system_instructions",
    "gen_ai.retrieval.documents",
    "gen_ai.memory.records",
    "invocation_parameters",
    "spanInputs",
    "spanOutputs",
)


def is_export(fields: Fields) -> bool:
    """A collector's file may hold metrics between its spans."""
    return bool(fields.keys() & {"resourcespans", "resourcelogs", "resourcemetrics"}) or any(exported(fields))


def exported(fields: Fields) -> Iterator[Fields]:
    """Each span, and for each log record a part of the span that it belongs to."""
    inner = loose(pick(fields, "trace", "result"))  # as the APIs of Tempo and Jaeger answer
    for resources, scopes, entries in _ENVELOPES:
        for resource in map(loose, items(fields.get(resources) or inner.get(resources))):
            for scope in items(resource.get(scopes)):
                for entry in map(loose, items(loose(scope).get(entries))):
                    ids = {key: entry.get(key) for key in ("traceid", "spanid")}
                    if word(ids, "spanid"):
                        part = entry if entries == "spans" else ids | {"logrecords": [entry]}
                        yield {"resource": resource.get("resource")} | part


def plain_id(text: str) -> str:
    """The same id from hex, 0x hex and base64."""
    if _BASE64_ID.fullmatch(text):
        return base64.b64decode(text).hex()
    return text.lower().removeprefix("0x") if re.fullmatch(r"(0x)?[0-9a-fA-F]+", text) else text


def any_value(value: Any) -> Any:
    fields = loose(value)
    if "arrayvalue" in fields:
        return [any_value(item) for item in items(loose(fields["arrayvalue"]).get("values"))]
    if "kvlistvalue" in fields:
        return _pairs(loose(fields["kvlistvalue"]).get("values"))
    if re.fullmatch(r"-?[0-9]{1,19}", word(fields, "intvalue")):
        return int(word(fields, "intvalue"))
    return pick(fields, "stringvalue", "doublevalue", "boolvalue")


def _pairs(value: Any) -> Fields:
    return {word(pair, "key"): any_value(pair.get("value")) for pair in map(loose, items(value))}


def _dotted(value: Any, key: str, flat: Fields) -> None:
    if isinstance(value, dict | list) and not key.endswith(_WHOLE) and len(key) < 200:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            _dotted(item, f"{key}.{name}" if key else str(name), flat)
    elif value is not None:
        flat[key] = value


def attributes_of(fields: Fields) -> Fields:
    """Under dotted names, whether they came as OTLP pairs, nested or flat."""
    given = pick(fields, "attributes", "spanattributes")
    flat: Fields = {}
    _dotted(_pairs(given) if isinstance(given, list) else given, "", flat)
    return flat


def numbered(flat: Fields, prefix: str) -> list[Fields]:
    """The attributes under `prefix.N.`, for each N in the order of numbers."""
    groups: dict[int, Fields] = defaultdict(dict)
    pattern = re.compile(rf"{re.escape(prefix)}\.([0-9]{{1,9}})\.(.+)")
    for key, value in flat.items():
        if match := pattern.fullmatch(key):
            groups[int(match[1])][match[2]] = value
    return [groups[number] for number in sorted(groups)]


def indexed_messages(flat: Fields, prefix: str) -> list[Fields]:
    """Messages that were spread over attributes, as OpenInference and early GenAI instrumentors do."""
    messages = []
    for group in numbered(flat, prefix):
        own = {key.removeprefix("message."): value for key, value in group.items()}
        texts = [own[key] for key in own if re.fullmatch(r"content\.[0-9]+", key)]  # from Claude's Agent SDK
        calls, parts = (
            [{key.rpartition(".")[2]: value for key, value in entry.items()} for entry in numbered(own, name)]
            for name in ("tool_calls", "contents")
        )
        if legacy := own.get("function_call_name"):
            calls.append({"name": legacy, "arguments": own.get("function_call_arguments_json")})
        parts = [part for part in parts if part.keys() != {"type"} or part["type"] != "text"]
        content = own.get("content") or parts or [{"text": text} for text in texts] or None
        messages.append({"role": "assistant"} | own | {"content": content, "tool_calls": calls})
    return messages


def has_span_id(fields: Fields) -> bool:
    named = word(fields, "spanid", "context.spanid") or word(loose(fields.get("context")), "spanid")
    return bool(named) and any(key in fields for key in ("attributes", "spanattributes", "starttimeunixnano"))


def events_of(fields: Fields) -> list[Fields]:
    events = [*items(pick(fields, "events", "spanevents")), *items(fields.get("logrecords"))]
    return [loose(event) for event in events]
