"""Stray lines, wrappers, refusals, and the check that follows every reader."""

import json
from pathlib import Path

import pytest
from made_logs import ANSWERED, ASKED, CHAT, genai_spans, otlp, says
from support import whowhen, write_rows

INPUTS = Path(__file__).parent / "inputs"
PROSE = [f"Aisle {number} holds {number * 7} boxes of {number}-litre tins." for number in range(60)]
EVENTS = [{"message": message, "message_id": index} for index, message in enumerate([ASKED, ANSWERED])]


@pytest.fixture
def show(tmp_path):
    return lambda *lines: whowhen("show", write_rows(tmp_path / "run.jsonl", lines), "--json")


def steps(result):
    return [[step["content"] for step in row["steps"]] for row in result.rows()]


@pytest.mark.parametrize(
    "lines", [CHAT, [{"id": own, "messages": CHAT} for own in "ab"], [otlp(genai_spans())] * 2, EVENTS]
)
@pytest.mark.parametrize(
    "stray", [{"type": "metrics", "tokens": 3}, {"version": 2}, {"type": "x", "content": "Hm."}, 3]
)
def test_a_stray_line_costs_only_itself(show, lines, stray):
    clean = steps(show(*lines))
    for index in (0, 1, len(lines)):
        result = show(*lines[:index], stray, *lines[index:])
        assert steps(result) == clean and f"line {index + 1}: no " in result.err


def test_a_stray_message_does_not_lose_the_runs(show):
    result = show(says("system", "Exported."), *({"id": own, "messages": CHAT} for own in "ab"))
    assert len(result.rows()) == 2 and "line 1" in result.err


def test_a_damaged_message_or_run_is_no_stray(show):
    show(ASKED, {"content": "Hm."}, ANSWERED).refused("line 2", "no speaker")
    show(ASKED, {"role": "user", "contnet": "Hm."}, ANSWERED).refused("line 2", "no `content`")
    show({"messages": CHAT}, {"messages": []}).refused("line 2", "empty")


@pytest.mark.parametrize("inner", [EVENTS, {"log": EVENTS}, otlp(genai_spans())])
def test_the_keys_around_a_producers_run_count(show, inner):
    result = show({"id": "r", "mistake_step": 1, "release": "2", "events": inner})
    (row,) = result.rows()
    assert (row["id"], row["label"]["step"], row["meta"], result.err) == ("r", 1, {"release": "2"}, "")
    assert steps(result) == steps(show(inner))


def test_a_page_of_producers_runs(show):
    result = show({"page": 1, "results": [{"id": own, "events": EVENTS} for own in "ab"]})
    assert ([row["id"] for row in result.rows()], result.err) == (["a", "b"], "")


def test_spans_inside_their_traces_header():
    result = whowhen("show", INPUTS / "formats/agents-sdk-nested.json", "--json")
    assert [step["agent"] for step in result.rows()[0]["steps"]] == ["user", "Painter"] and not result.err


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([{"model": "m", "temperature": 0}], "a configuration"),
        ([{"task_id": own, "question": PROSE[own]} for own in (1, 2)], "tasks, without"),
        ([{"step": own, "loss": 0.5} for own in (1, 2)], "metrics"),
        ([{"resourceMetrics": []}], "OpenTelemetry metrics"),
        ([{"id": "a", "step": 1}], "--labels"),
        ([[{"type": "function", "function": {"name": "f", "parameters": {}}}]], "definitions of tools"),
        (
            [{"type": "said", "data": text} for text in PROSE],
            "event stream of an unknown kind, with the types 'said'",
        ),
        ([ASKED, *({"type": "said", "data": text} for text in PROSE)], "only 1 of its 61 entries"),
        (
            [json.loads((INPUTS / "frameworks/langgraph_default_str.json").read_text())],
            "`dumpd` or `messages_to_dict`",
        ),
        ([["ModelRequest(parts=[])"] * 2], "all_messages_json"),
        (
            [{"messages": [{"content": "Go."}, {"tool_call": {"name": "count"}}]}],
            "'tool_call' holds tool use",
        ),
    ],
)
def test_a_refusal_says_what_the_file_is(show, lines, words):
    result = show(*lines)
    result.refused(words)
    assert "Give it a `name`" not in result.err and ("--labels" in result.err) == (words == "--labels")


@pytest.mark.parametrize(
    ("run", "words"),
    [
        ([ASKED, *[says("assistant", "")] * 3, ANSWERED], "3 of its 5 steps are empty"),
        ([ASKED, {"type": "reasoning"}, *[{"type": "novelty"}] * 2], "placeholders such as '[novelty]'"),
        (
            [ASKED, says("assistant", [{"$type": "FunctionCallContent", "Name": "f"}])],
            "'FunctionCallContent'",
        ),
        ([ASKED, says("assistant", [{"text": "Hm."}, {"tool_call": {"tool_name": "f"}}])], "raw JSON"),
        (
            {"prompt": [ASKED, ANSWERED], "turns": [{"thought": text} for text in PROSE]},
            "under 'turns.thought'",
        ),
        ({"events": EVENTS, "more": json.dumps([{"said": text} for text in PROSE])}, "under 'more.said'"),
    ],
)
def test_a_doubtful_reading_gets_a_warning(show, run, words):
    result = show(run)
    assert result.rows() and words in result.err


@pytest.mark.parametrize(
    "run",
    [
        [ASKED, says("assistant", json.dumps({"type": "function_call", "name": "count"}))],
        [*CHAT[:2], CHAT[2] | {"content": [{"type": "text_file", "size": 3}]}],
        [ASKED, *(says("tool", "") for _ in range(3)), ANSWERED],
        [ASKED, says("assistant", {"found": [f'"{text}"\n棚' for text in PROSE]})],
        {
            "messages": CHAT,
            "system": PROSE,
            "tools": PROSE[1:],
            "ground_truth": PROSE[2:],
            "patch": " ".join(PROSE),
        },
        {"messages": [says("assistant", text) for text in PROSE], "copies": [PROSE] * 9},
    ],
)
def test_a_right_reading_gets_none(show, run):
    assert show(run).err == ""
