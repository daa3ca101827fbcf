"""LangSmith's runs."""

from typing import Any

from whowhen.logs.formats.spans import names
from whowhen.logs.formats.spans.span import KINDS, Facts, Span, SpanFormat
from whowhen.logs.formats.spans.system_prompts import system_in
from whowhen.logs.formats.values import Fields, loose, pick, word

_ABOUT_THE_RUN = ("revision_id", "thread_id", "environment", "release", "version")


def _fits(fields: Fields) -> bool:
    patch = {"outputs", "endtime"} <= fields.keys() or word(fields, "operation") == "patch"
    return "id" in fields and (patch or "runtype" in fields or "dottedorder" in fields)


def _metadata(fields: Fields) -> Any:
    return pick(loose(fields.get("extra")), "metadata") or fields.get("metadata")


def read(fields: Fields) -> Span:
    run_type, name = word(fields, "runtype").lower(), word(fields, "name")
    agent, path = names.graph_place(_metadata(fields))
    # Outside a graph, nothing but its chain names an agent.
    if run_type == "chain" and not path and not name.lower().endswith(("parser", "workflow")):
        agent = agent or names.agent_named(name)
    given, said, error = fields.get("inputs"), fields.get("outputs") or None, word(fields, "error")
    if run_type == "tool" and loose(given).keys() == {"input"}:
        given = loose(given)["input"]
    kind = KINDS.get(run_type, "other")
    system = system_in(loose(fields.get("extra")).get("invocationparams")) if kind == "model" else ""
    session = word(loose(_metadata(fields)), "threadid", "sessionid", "conversationid")
    order = word(fields, "dottedorder")
    return Span(kind, name, agent, given, said, error, order=order, path=path, system=system, session=session)


def facts(root: Fields, _: Fields) -> Facts:
    metadata, feedback = loose(_metadata(root)), root.get("feedbackstats")
    meta = {key: metadata.get(key.replace("_", "")) for key in _ABOUT_THE_RUN}
    scored = feedback.items() if isinstance(feedback, dict) else ()
    scores = [(name, loose(stats).get("avg")) for name, stats in scored]
    return Facts(meta | {"session_name": root.get("sessionname")}, scores=scores)


FORMAT = SpanFormat(
    _fits,
    read,
    facts,
    "Export the child runs too, with LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS unset.",
)
