"""Evaluations with verifiers."""

import json

import pytest
from agent_exports import (
    PRODUCED,
    VERIFIERS,
    notes,
    shown,
    steps,
)
from random_runs import asks, reading, returns, says
from support import read_rows, write_rows

from whowhen import read_logs


def test_a_verifiers_task_is_a_category():
    first, second = shown(VERIFIERS)
    assert first["task"] == "How many ferries leave Port Wren on Sunday?"
    assert first["task_id"] != second["task_id"]
    assert (first["correct_answer"], first["succeeded"], first["meta"]["category"]) == (
        "Two",
        False,
        "default",
    )
    assert steps(first) == [
        notes("Use the tools."),
        asks(first["task"]),
        says('timetable({"day": "Sunday"})'),
        returns("timetable", "09:00, 15:00"),
        says("Three."),
    ]


def test_rollouts_share_an_id_and_have_a_column_for_each_reward_function(tmp_path):
    call = json.dumps({"id": "c", "function": {"name": "python", "arguments": "{}"}})
    raised = {"role": "tool", "content": "Traceback (most recent call last):", "tool_calls": None}
    row = read_rows(VERIFIERS)[0] | {"id": 0, "reward": 1.0, "correct_answer": 1.0, "passed": 0.0}
    row["completion"] = [{"role": "assistant", "content": "", "tool_calls": [call]}, raised]
    crashed = row | {
        "reward": 0.0,
        "error": {"error": "ModelError", "error_chain_str": "ModelError -> Timeout"},
    }
    rows = [row, row, crashed, crashed | {"completion": None}]
    logs = read_logs(write_rows(tmp_path / "results.jsonl", rows))
    assert [(log.id, log.succeeded, log.correct_answer, log.error) for log in logs] == [
        ("results:0", True, "Two", None),
        ("results:1", True, "Two", None),
        ("results:2", False, "Two", "ModelError -> Timeout"),
        ("results:3", False, "Two", "ModelError -> Timeout"),
    ]
    assert reading(logs[0])[2:] == [
        says("python({})"),
        ("assistant", "tool", "python", True, raised["content"]),
    ]


@pytest.mark.parametrize("name", ["verifiers-results.jsonl", "verifiers-traces.jsonl"])
def test_what_verifiers_wrote_for_a_scripted_model(name):
    right, wrong, refused = logs = read_logs(PRODUCED / name)
    assert [(log.succeeded, log.correct_answer) for log in logs] == [(True, "2"), (False, "4"), (False, "6")]
    assert reading(right) == [
        notes("Be brief."),
        asks("How many tins cover 10 m2?"),
        says('I will look.\ncoverage({"paint": "white"})'),
        returns("coverage", "5 m2"),
        says("2"),
    ]
    assert (wrong.task, wrong.error, wrong.meta["correct"]) == ("How many tins cover 20 m2?", None, 0)
    assert "No paint." in refused.error and right.started


def test_a_verifiers_branch_adds_only_its_new_messages(read):
    (trace,) = read_rows(PRODUCED / "verifiers-traces.jsonl")[0]["traces"]
    _, _, call, result, answer = trace["nodes"]
    rewritten = call | {"sampled": False, "message": call["message"] | {"reasoning_content": ""}}
    more = {"parent": 6, "message": {"role": "user", "content": "Sure?"}}
    trace["nodes"] += [rewritten, result | {"parent": 5}, more, answer | {"parent": 7}]
    assert reading(read(trace))[4:] == [says("2"), asks("Sure?"), says("2")]


def test_a_verifiers_judge_is_no_run_but_an_early_crash_is(tmp_path, caplog):
    judged, crashed, _ = read_rows(PRODUCED / "verifiers-traces.jsonl")
    judged["traces"].append(judged["traces"][0] | {"agent": {"trainable": False}, "rewards": {}})
    crashed |= {"ok": False, "traces": [], "errors": [{"type": "EnvError", "message": "No box."}]}
    logs = read_logs(write_rows(tmp_path / "traces.jsonl", [judged, crashed]))
    assert [(log.succeeded, log.error) for log in logs] == [(True, None), (False, "EnvError: No box.")]
    assert logs[1].task == "How many tins cover 20 m2?" and "judges" in caplog.text
