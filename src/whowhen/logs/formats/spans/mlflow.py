"""MLflow's spans, in which every attribute is JSON text."""

from whowhen.logs.formats.spans import names, otel
from whowhen.logs.formats.spans.otlp import attributes_of, has_span_id, plain_id
from whowhen.logs.formats.spans.span import KINDS, Facts, Span, SpanFormat, ids_of
from whowhen.logs.formats.values import Fields, decoded, items, loose, pick, word

_ABOUT_THE_RUN = ("mlflow.trace.session", "mlflow.trace.user", "mlflow.modelId", "mlflow.source.git.commit")


def read(fields: Fields) -> Span:
    flat = {key: decoded(value) for key, value in attributes_of(fields).items() if value != "null"}
    stated, name = word(flat, "mlflow.spanType").lower(), word(fields, "name")
    kind = KINDS.get(stated, "unmarked" if stated == "unknown" else "other")
    # MLflow 2 numbers the spans that share a name.
    stem, _, number = name.rpartition("_")
    if "statuscode" in fields and stem and number.isdecimal():
        name = stem
    given, (node, path) = flat.get("mlflow.spanInputs"), names.graph_place(flat.get("metadata"))
    agent = (kind == "agent" and names.agent_of_span(name, given)) or node
    said, call_id = flat.get("mlflow.spanOutputs"), word(flat, "tool_call_id")
    span = Span(kind, name, agent, given, said, otel.status_error(fields), call_id, path=path)
    return otel.with_details(span, fields, flat)


def facts(root: Fields, around: Fields) -> Facts:
    info = loose(around.get("info")) or around
    shown, own = word(info, "traceid", "requestid"), decoded(attributes_of(root).get("mlflow.traceRequestId"))
    if shown not in (own, f"tr-{ids_of(root)[0]}"):
        return Facts(id=own if isinstance(own, str) else "")
    meta: Fields = {}
    for given in (pick(info, "tracemetadata", "requestmetadata"), info.get("tags")):
        for key, value in given.items() if isinstance(given, dict) else ():
            if key in _ABOUT_THE_RUN or not key.startswith("mlflow."):
                meta[key] = value
    scores = [
        (word(assessed, "assessmentname", "name"), loose(assessed.get("feedback")).get("value"))
        for assessed in map(loose, items(info.get("assessments")))
        if assessed.get("valid") is not False  # as it is once overridden
        and plain_id(word(assessed, "spanid")) in ("", ids_of(root)[1])  # any other judges one step
    ]
    return Facts(meta, scores=scores, id=shown)


FORMAT = SpanFormat(
    lambda fields: has_span_id(fields) and "mlflow.spanType" in attributes_of(fields),
    read,
    facts,
    "Turn on MLflow's autolog for the model's library, or give the model's spans the type CHAT_MODEL.",
)
