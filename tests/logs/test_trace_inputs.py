import json
from pathlib import Path

import pytest
from random_runs import reading, survives_damage
from support import whowhen, write_rows

from whowhen import read_logs

INPUTS = Path(__file__).parent / "inputs"
PAINT, AISLE = "How many tins of paint cover the 30 m2 wall?", "Is aisle 4 stocked?"


def user(text):
    return "user", "user", None, False, text


def said(agent, text):
    return agent, "agent", None, False, text


def result(agent, tool, text):
    return agent, "tool", tool, text.startswith("[error]"), text


def short(agent="assistant"):
    return [user(PAINT), said(agent, "Buy 5 tins.")]


def with_tool(agent="assistant", arguments='{"paint": "matt"}'):
    used = [said(agent, f"coverage({arguments})"), result(agent, "coverage", "One tin covers 5 m2.")]
    return [user(PAINT), *used, said(agent, "Buy 5 tins.")]


GREETING = said("assistant", "Ask me about paint.")
FORMATS = {
    "langfuse-additional-kwargs.json": [user("Keep it short."), *with_tool()],
    "langfuse-adk.json": with_tool("Painter"),
    "langfuse-agent-span-name.json": short("Painter"),
    "langfuse-flat-prompt.json": short(),
    "langfuse-gemini.json": short(),
    "langfuse-koog.json": with_tool(),
    "langfuse-nested-generations-short.json": [GREETING, *short()],
    "langfuse-nested-generations.json": [GREETING, *with_tool(arguments='{"paint":"matt"}')],
    "langfuse-opaque-reasoning.json": with_tool(),
    "langfuse-pydantic-ai.json": [*with_tool("Painter"), said("Checker", "Agreed.")],
    "langfuse-task-on-trace.json": short(),
    "langfuse-text-in-metadata.json": short(),
    "langfuse-tool-name-as-role.json": with_tool(),
    "langfuse-two-tracers.json": with_tool(),
    "langfuse-vercel-calls.json": with_tool()[:3],
    "otel-any-agent.json": with_tool("Painter"),
    "otel-collector-metrics.jsonl": with_tool("Painter"),
    "otel-empty-outer-span.json": short("Painter"),
    **{f"{name}.json": with_tool("Painter") for name in ("mlflow", "tempo", "jaeger", "zipkin")},
}
COUNTS = said("clerk", 'count({"aisle":4})')
FRAMEWORKS = {
    "agents_sdk_handoff_twice": [
        said("triage", "transfer_to_clerk({})"),
        result("triage", "transfer_to_clerk", '{"assistant": "clerk"}'),
        said("clerk", "Yes."),
    ],
    "attribute_limit_blank_reply": [said("clerk", "Let me count."), said("clerk", "It has 99 boxes.")],
    "autogen_selector_prompt": [
        said("SelectorGroupChatManager", "clerk"),
        COUNTS,
        result("clerk", "count", "[error] scanner offline"),
    ],
    "langgraph_handoff_tool_as_agent": [
        said("supervisor", "transfer_to_stock_agent({})"),
        result("supervisor", "transfer_to_stock_agent", "Successfully transferred to stock_agent"),
        said("stock_agent", "Yes."),
    ],
    "langgraph_second_turn_names": [
        said("stock_agent", "It has 40 boxes."),
        said("supervisor", "Yes, 40 boxes."),
        user("And aisle 5?"),
        said("supervisor", "Also 40."),
    ],
    "run_crash_dropped": [COUNTS, result("clerk", "count", "40")],
}


def only_log(path):
    assert whowhen("show", path).err == ""
    (log,) = read_logs(path)
    return log


def documents(path):
    text = path.read_text()
    return [json.loads(line) for line in (text.splitlines() if path.suffix == ".jsonl" else [text])]


@pytest.mark.parametrize("name", FORMATS)
def test_each_tracer_gives_its_right_reading(name):
    log = only_log(INPUTS / "formats" / name)
    assert (log.task, reading(log), log.error, log.succeeded) == (PAINT, FORMATS[name], None, None)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_framework_gives_its_right_reading(name):
    log = only_log(INPUTS / "frameworks" / f"{name}.jsonl")
    assert reading(log) == [user(AISLE), *FRAMEWORKS[name]]
    assert log.task == AISLE + "\n\nAnd aisle 5?" * ("second_turn" in name)
    crash = ("Max turns exceeded: {'max_turns': 1}", False) if "crash" in name else (None, None)
    assert (log.error, log.succeeded, log.started) == (*crash, "2026-01-01T00:00:00+00:00")


@pytest.mark.parametrize(
    "name", [*(f"formats/{n}" for n in FORMATS), *(f"frameworks/{n}.jsonl" for n in FRAMEWORKS)]
)
def test_damaged_copies_give_a_message(name, tmp_path):
    survives_damage(documents(INPUTS / name), tmp_path / "run.json", attempts=10)


def counts(failure="scanner offline", between=()):
    return [
        *between,
        said("clerk", 'count({"aisle": 4})'),
        result("clerk", "count", "40 boxes"),
        *between,
        said("clerk", 'count({"aisle": 5})'),
        ("clerk", "tool", "count", True, failure),
    ]


YES, REFUSED = said("clerk", "Yes."), "out of credit"
GRAPH = [*counts(), YES, said("checker", REFUSED)], REFUSED
# What scripts/producers/traces.py wrote: the steps after the request, and the run's error.
PRODUCED = {
    **{f"{name}-langgraph": GRAPH for name in ("langfuse", "mlflow", "openinference", "openllmetry")},
    "otel-ag2": ([*counts(), YES], None),
    "otel-strands": ([*counts(), YES], None),
    "zipkin-pydantic-ai": (
        [said("boss", "ask("), *counts(), YES, result("boss", "ask", "Yes."), said("boss", REFUSED)],
        REFUSED,
    ),
    "openinference-agents": (
        [
            said("triage", "transfer_to_clerk("),
            result("triage", "transfer_to_clerk", "clerk"),
            *counts("An error"),
        ],
        "Max turns exceeded",
    ),
    "openinference-autogen": (
        [
            *counts(between=[said("SelectorGroupChatManager", "clerk")]),
            said("SelectorGroupChatManager", "checker"),
            said("checker", "Yes."),
        ],
        None,
    ),
    "openinference-smolagents": (
        [
            said("clerk", "print(count(4)"),
            result("clerk", "count", "40 boxes"),
            result("clerk", None, "40 boxes!"),
            said("clerk", "final_answer('Yes.')"),
            result("clerk", "final_answer", "Yes."),
        ],
        None,
    ),
}


@pytest.mark.parametrize("name", PRODUCED)
def test_what_real_tracers_wrote(name):
    log = only_log(INPUTS.with_name("produced") / "traces" / f"{name}.jsonl")
    steps, error = PRODUCED[name]
    for read, (*expected, text) in zip(reading(log), [user(AISLE), *steps], strict=True):
        assert list(read[:4]) == expected and text in read[4] and '"lc"' not in read[4]
    assert log.task == AISLE and (error in log.error if error else log.error is None)
    assert log.succeeded is (False if error else None) and log.started


def test_an_mlflow_trace_has_the_id_and_the_verdict_that_its_viewer_shows(tmp_path):
    (trace,) = documents(INPUTS.with_name("produced") / "traces" / "mlflow-langgraph.jsonl")
    trace["info"]["assessments"][0]["feedback"]["value"] = "yes"
    trace["info"]["tags"]["release"] = "v2"
    (log,) = read_logs(write_rows(tmp_path / "run.json", [trace]))
    assert (log.id, log.succeeded, log.meta) == (trace["info"]["trace_id"], True, {"release": "v2"})
    trace["info"]["assessments"][0]["span_id"] = trace["data"]["spans"][-1]["span_id"]
    assert read_logs(write_rows(tmp_path / "of_one_span.json", [trace]))[0].succeeded is False  # it crashed
