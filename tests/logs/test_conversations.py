"""Traces that continue one conversation, and the labels that were made on them one by one."""

import json
import random
import shutil
from pathlib import Path

import pytest
from made_logs import (
    ANSWER,
    ANSWERED,
    ASKED,
    CALL,
    CHAT,
    TASK,
    calls,
    genai_chat,
    otlp,
    otlp_span,
    pairs,
    says,
)
from support import read_rows, whowhen, write_rows

from whowhen import read_logs

INPUTS = Path(__file__).parent / "inputs"
TURNS = INPUTS / "labels" / "turns"  # its labels file has the id and the digests that bcc68f4 gave
MORE, ORDERED = says("user", "Order more."), says("assistant", "I ordered 400 boxes.")
SECOND = [ASKED, ANSWERED, MORE]


def named(number):
    return f"{number:032x}"


def trace(number, prompt, reply, session=None, error=None, **more):
    flat = genai_chat(prompt, reply) | {"gen_ai.conversation.id": session} | more
    span = otlp_span(number, 0, 2 * number, 2 * number + 1, flat, number)
    return otlp([span | {"status": {"code": 2 if error else 1, "message": error}}])


def scored(export, label):
    about = {"gen_ai.evaluation.name": "correctness", "gen_ai.evaluation.score.label": label}
    (span,) = export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    return otlp([span | {"events": [{"name": "gen_ai.evaluation.result", "attributes": pairs(about)}]}])


def joined(log):
    return list(dict.fromkeys(int(step.trace, 16) for step in log.steps))


@pytest.fixture
def runs(tmp_path):
    return lambda *traces: read_logs(write_rows(tmp_path / "traces.jsonl", traces))


def test_a_trace_for_each_turn_is_one_run_that_reads_back(tmp_path):
    shown = whowhen("show", INPUTS / "readers" / "20-one-trace-a-turn.json", "--json")
    (row,) = shown.rows()
    assert (shown.err, row["id"], row["task"]) == ("", named(2), "My ferry left yesterday without me.")
    assert [(step["agent"], int(step["source"], 16), int(step["trace"], 16)) for step in row["steps"]] == [
        ("user", 2, 2),
        ("assistant", 2, 2),
        ("user", 4, 4),
        ("assistant", 4, 4),
    ]
    assert row["instructions"] == "Never refund a ferry ticket after its day of travel."
    again = whowhen("show", write_rows(tmp_path / "own.jsonl", [row]), "--json")
    assert (again.err, again.rows()) == ("", [row])


@pytest.mark.parametrize("seed", range(5))
def test_conversations_are_found_among_each_other_in_any_files(tmp_path, seed):
    draw, histories, traces = random.Random(seed), [[], [], []], []
    for number in range(1, 16):
        own = draw.randrange(3)
        history = histories[own]
        history.append(says("user", f"Question {number}?" if history else "Hello."))
        reply = says("assistant", f"Reply {number}.")
        traces.append(trace(number, list(history), reply, "shared" if seed % 2 else None))
        history.append(reply)
    draw.shuffle(traces)
    for part in range(4):
        write_rows(tmp_path / f"{part}.jsonl", traces[part::4])
    expected = sorted([message["content"] for message in history] for history in histories if history)
    assert sorted([step.content for step in log.steps] for log in read_logs(tmp_path)) == expected
    assert len(whowhen("show", *tmp_path.iterdir(), "--json").rows()) == len(expected)


def test_a_trace_for_each_model_call_is_one_run(runs):
    (log,) = runs(trace(1, CHAT[:1], calls()), trace(2, CHAT[:3], ANSWERED), trace(3, SECOND, ORDERED))
    assert [step.content for step in log.steps] == [
        TASK,
        CALL,
        "7",
        ANSWER,
        "Order more.",
        ORDERED["content"],
    ]


FIRST, OTHER = trace(1, [ASKED], ANSWERED, "s"), says("assistant", "Yes.")
RULES = {"gen_ai.system_instructions": "Write a title."}
AUGMENTED = says("user", f"Stock list: none.\n{TASK}")
CASES = {
    "tries": ([FIRST, trace(2, [ASKED], ANSWERED, "s")], [[1], [2]]),
    "another reply": ([FIRST, trace(2, [ASKED, OTHER, MORE], ORDERED, "s")], [[1], [2]]),
    "another request": ([FIRST, trace(2, [MORE, ANSWERED, MORE], ORDERED, "s")], [[1], [2]]),
    "another session": ([FIRST, trace(2, SECOND, ORDERED, "t")], [[1], [2]]),
    "a reply that came later": ([trace(3, [ASKED], ANSWERED), trace(2, SECOND, ORDERED)], [[2], [3]]),
    "shared examples": ([trace(1, SECOND, None, error="Busy"), trace(2, SECOND, ORDERED)], [[1], [2]]),
    "a second try of a turn": ([FIRST, trace(2, SECOND, ORDERED), trace(3, SECOND, OTHER)], [[1, 2], [3]]),
    "a title": ([FIRST, trace(2, SECOND, OTHER, **RULES), trace(3, SECOND, ORDERED)], [[1, 3], [2]]),
    "added documents": ([trace(1, [AUGMENTED], ANSWERED, "s"), trace(2, SECOND, ORDERED, "s")], [[1, 2]]),
    "only the latest turns": (
        [FIRST, trace(2, SECOND, ORDERED, "s"), trace(3, [MORE, ORDERED, ASKED], OTHER, "s")],
        [[1, 2, 3]],
    ),
    "the same call twice": (
        [trace(1, [ASKED], calls()), trace(2, [ASKED], calls(call_id="c2")), trace(3, CHAT[:3], ANSWERED)],
        [[1, 3], [2]],
    ),
    "a label in the file": ([FIRST, trace(2, SECOND, ORDERED) | {"mistake_step": 3}], [[1], [2]]),
}


@pytest.mark.parametrize("name", CASES)
def test_only_a_trace_that_goes_on_from_a_reply_is_joined(runs, name):
    traces, expected = CASES[name]
    assert list(map(joined, runs(*traces))) == expected


def test_only_the_last_error_counts_and_any_failed_turn(runs):
    busy, retried = trace(2, SECOND, None, error="Busy"), trace(3, SECOND, ORDERED)
    (crashed,), (recovered,) = runs(FIRST, busy), runs(FIRST, busy, retried)
    assert (crashed.id, crashed.task_id, crashed.error) == (recovered.id, recovered.task_id, "Busy")
    assert (crashed.succeeded, recovered.succeeded, recovered.error) == (False, None, None)
    assert [step.content for step in recovered.steps[2:]] == [
        "Order more.",
        "[error] Busy",
        ORDERED["content"],
    ]
    assert runs(scored(FIRST, "fail"), scored(retried, "pass"))[0].succeeded is False
    assert runs(scored(FIRST, "pass"), retried)[0].succeeded is None
    assert runs(FIRST, scored(retried, "pass"))[0].succeeded is True


def test_a_label_from_the_last_release_moves_with_its_step():
    shown = whowhen("show", TURNS, "--json", "--id", named(2))
    (row,) = shown.rows()
    assert (shown.err, row["succeeded"], row["label"]["reason"]) == ("", False, "Nobody asked for 400.")
    assert row["steps"][row["label"]["step"]]["content"] == ORDERED["content"]


(RELEASED,) = read_rows(TURNS / "labels.jsonl")
TAUGHT = {"id": named(3), "log": "a6209b68c8f148e2", "by": "model:teacher", "step": 5}
ROWS = {
    "by hand": ([{"id": named(3), "agent": "assistant", "step": 5}], 7, ""),
    "on the repeated history": ([TAUGHT | {"step": 1}], 3, ""),
    "on one step from two traces": ([TAUGHT | {"by": None, "step": 3}, RELEASED], 5, ""),
    "a person and a model": ([TAUGHT, RELEASED], 5, "on step 7 there"),
    "two steps": ([TAUGHT | {"by": None}, RELEASED], None, "on step 5 there"),
    "on the conversation": ([RELEASED, {"id": named(1), "agent": "assistant", "step": 1}], 1, "step 5 there"),
    "a turn that succeeded": ([RELEASED, {"id": named(3), "succeeded": True}], 5, "not used: succeeded"),
    "a task": ([RELEASED | {"task": "Restock."}], 5, "not used: task"),
}


@pytest.mark.parametrize("name", ROWS)
def test_a_row_about_one_trace_is_carried_over_or_reported(tmp_path, name):
    rows, step, warning = ROWS[name]
    shutil.copy(TURNS / "turns.jsonl", tmp_path)
    shown = whowhen("show", write_rows(tmp_path / "labels.jsonl", rows), "--json")
    (row,) = shown.rows()
    assert (row["label"] and row["label"]["step"], row["succeeded"]) == (step, False)
    assert warning in shown.err if warning else shown.err == ""


def test_a_label_on_a_repeated_text_is_not_guessed(tmp_path):
    again = [*SECOND, ANSWERED, MORE]
    write_rows(tmp_path / "runs.jsonl", [FIRST, trace(2, SECOND, ANSWERED), trace(3, again, OTHER)])
    write_rows(tmp_path / "labels.jsonl", [{"id": named(3), "agent": "assistant", "step": 3}])
    shown = whowhen("show", tmp_path, "--json")
    assert shown.rows()[0]["label"] is None
    assert "can't be found there for certain" in shown.err


def test_a_label_stays_as_the_conversation_grows(tmp_path):
    lines = (TURNS / "turns.jsonl").read_text().splitlines()
    path = write_rows(tmp_path / "runs.jsonl", map(json.loads, lines[:2]))
    write_rows(tmp_path / "labels.jsonl", [{"id": named(1), "step": 5}])
    digest = whowhen("show", path).err.partition('"log": "')[2][:16]
    ranking = [{"step": 5, "probability": 0.7}]
    write_rows(tmp_path / "labels.jsonl", [{"id": named(1), "log": digest, "candidates": ranking}])
    write_rows(path, map(json.loads, lines))
    (log,) = read_logs(path)
    assert (len(log.steps), log.label.step, log.label.candidates) == (8, 5, ((5, 0.7),))
