import json
from pathlib import Path

import pytest
from made_logs import ANSWERED, ASKED, CHAT
from support import whowhen, write_rows

from whowhen import InputError, Label, read_logs
from whowhen.logs.run_fields import steps_digest


@pytest.fixture
def folder(tmp_path):
    (night := tmp_path / "logs" / "night").mkdir(parents=True)
    write_rows(night / "a.json", [CHAT])
    write_rows(night / "b.json", [{"messages": [ASKED, ANSWERED], "success": True}])
    return night


def steps(source, **options):
    return [log.label and log.label.step for log in read_logs(source, **options)]


@pytest.mark.parametrize("name", ["labels.jsonl", "labels (1).jsonl", "Ann.Labels.JSONL", "b.labels.jsonl"])
def test_labels_are_found_by_name_however_the_path_is_given(folder, name):
    path = write_rows(folder / name, [{"id": "b", "step": "1", "reason": "Too soon."}])
    assert steps(folder) == steps(folder.parent) == [None, 1]
    (log,) = read_logs(folder / "b.json")
    assert (log.label, log.succeeded) == (Label("assistant", 1, "Too soon."), False)
    assert steps(path) == ([1] if name.startswith("b") else [None, 1])
    result = whowhen("show", *sorted(folder.iterdir()), "--json")
    assert (len(result.rows()), result.rows()[1]["label"]["step"], result.err) == (2, 1, "")


def test_ids_in_a_folders_labels_name_only_its_own_logs(folder):
    write_rows(folder.parent / "a.json", [[ASKED]])
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3}])
    assert steps(folder.parent) == [None, 3, None]


def test_a_named_file_takes_the_place_of_those_beside_the_logs(folder):
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 0}])
    mine = write_rows(folder / "mine.jsonl", [{"ID": "a.json", "mistake_step": 0, "mistake_agent": "USER"}])
    assert read_logs(folder, labels=mine)[0].label == Label("user", 0)
    assert "passed over" in whowhen("show", folder, "--labels", mine).ok().err
    whowhen("show", folder, "--labels", folder / "absent").refused("absent", "no such file")
    whowhen("show", mine).refused(mine, "--labels")


def test_a_row_may_give_only_the_task(folder):
    write_rows(folder / "labels.jsonl", [{"id": "a", "question": "Count."}])
    a, b = read_logs(folder)
    assert (a.task, a.label) == ("Count.", None) and a.task_id != b.task_id


def test_a_digest_outlasts_the_id_and_shows_when_a_row_is_stale(folder):
    digest = steps_digest(read_logs(folder)[0])
    rows = [{"id": "old/name", "log": digest, "step": 1}, {"id": "b", "log": "0" * 16, "step": 1}]
    write_rows(folder / "labels.jsonl", [*rows, {"id": "c", "step": 0}, {"id": "a", "stpe": 0}])
    assert steps(folder) == [1, None]
    said = whowhen("show", folder).ok().err
    for part in ("line 2: stale", "1 of 4 rows name no log that was read (c)", "line 4: no `step`", "stpe"):
        assert part in said


def test_a_file_overrides_the_label_inside_and_says_so(folder):
    write_rows(folder / "a.json", [{"messages": CHAT, "mistake_step": 0}])
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3}])
    assert steps(folder) == [3, None]
    assert "overrides the label inside" in whowhen("show", folder).ok().err


def test_two_files_may_agree_but_not_disagree(folder):
    first = write_rows(folder / "labels (1).jsonl", [{"id": "a", "step": 3}])
    second = write_rows(folder / "labels.jsonl", [{"id": "a", "step": 3, "reason": "Wrong."}])
    assert read_logs(folder)[0].label == Label("assistant", 3, "Wrong.")
    write_rows(second, [{"id": "a", "step": 1}])
    whowhen("score", "absent.jsonl", "--data", folder).refused(first, second, "disagrees")
    result = whowhen("show", folder)
    assert result.code == 2 and "Step 3" in result.out and "Label:" not in result.out
    assert steps(first) == [3, None]


@pytest.mark.parametrize(
    ("row", "part"),
    [
        ({"id": "a", "step": 4}, "0 to 3"),
        ({"id": "a", "step": "x"}, "whole number"),
        ({"step": 0}, "`id`"),
        (3, "object"),
    ],
)
def test_a_bad_row_is_refused(folder, row, part):
    write_rows(folder / "labels.jsonl", [row])
    with pytest.raises(InputError, match=rf"labels\.jsonl, line 1.*{part}"):
        read_logs(folder)


def test_predictions_and_pages_are_neither_labels_nor_logs(folder):
    rows = [{"id": "a", "strategy": "hybrid", "agent": "user", "step": 0}]
    saved = [write_rows(folder / name, rows) for name in ("answers.jsonl", "model.labels.jsonl")]
    whowhen("show", folder, "--html", folder / "page.html").ok()
    result = whowhen("show", folder, "--json")
    assert [row["label"] for row in result.rows()] == [None, None]
    assert all(name in result.err for name in ("answers.jsonl", "model.labels.jsonl", "page.html"))
    whowhen("show", saved[0]).refused("predictions")
    whowhen("show", folder / "page.html").refused("web page")
    with pytest.raises(InputError, match="predictions"):
        read_logs(folder, labels=saved[0])


@pytest.mark.parametrize("blamed", ["assistant", "Clerk"])
def test_renaming_reaches_steps_and_labels(folder, blamed):
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 1, "agent": blamed}])
    result = whowhen("show", folder, "--json", "--agent", "ASSISTANT=Clerk", "--agent", "nobody=X")
    row = result.rows()[0]
    assert [step["agent"] for step in row["steps"]] == ["user", "Clerk", "Clerk", "Clerk"]
    assert row["label"]["agent"] == read_logs(folder, agents={"Assistant": "Clerk"})[0].label.agent == "Clerk"
    assert "no agent is called nobody" in result.err
    whowhen("show", folder, "--agent", "Clerk").refused("OLD=NEW")


def call_with(**kept):
    return {"role": "assistant", "tool_calls": [{"name": "count", "arguments": "{}", **kept}]}


@pytest.mark.parametrize(
    ("kept", "text"),
    [({"result": 0}, "0"), ({"output": "9"}, "9"), ({"result": None, "error": "down"}, "[error] down")],
)
def test_a_result_inside_its_call_is_a_step(kept, text):
    steps = read_logs([ASKED, call_with(**kept), ANSWERED])[0].steps
    assert [(step.content, step.tool, step.failed, step.source) for step in steps[1:3]] == [
        ("count({})", None, False, "1"),
        (text, "count", "error" in kept, "1"),
    ]


def test_a_result_that_has_a_message_too_is_one_step():
    messages = [ASKED, call_with(id="1", result="9"), {"role": "tool", "tool_call_id": "1", "content": "9"}]
    (log,) = read_logs({"messages": [*messages, ANSWERED], "mistake_step": 3})
    assert (len(log.steps), log.label.step) == (4, 3)


@pytest.mark.parametrize("middle", [call_with(result="9"), {"type": "heartbeat"}])
def test_a_number_that_may_count_messages_or_steps_is_stale(tmp_path, caplog, middle):
    run = {"id": "a", "messages": [ASKED, middle, ANSWERED, ASKED | {"content": "Sure?"}]}
    assert steps(run | {"mistake_step": 0}) == [0]
    (log,) = read_logs(run | {"mistake_step": 2, "mistake_agent": "assistant"})
    assert (log.label, log.succeeded) == (None, False) and "mistake_step: stale" in caplog.text
    labels = write_rows(tmp_path / "mine.jsonl", [{"id": "a", "step": 2}])
    assert steps(run, labels=labels) == [None] and steps_digest(log) in caplog.text
    write_rows(labels, [{"id": "a", "step": 2, "log": steps_digest(log)}])
    (labelled,) = read_logs(run, labels=labels)
    assert labelled.label.step == 2 and steps([labelled]) == [2]


def test_a_label_that_counted_a_demonstration_is_stale(caplog):
    run = json.loads((Path(__file__).parent / "inputs/formats/swe-agent.traj").read_text())
    assert steps(run | {"mistake_step": 2}) == [None] and "stale" in caplog.text
    history = [entry for entry in run["history"] if not entry.get("is_demo")]
    assert steps(run | {"history": history, "mistake_step": 2}) == [2]


@pytest.mark.parametrize("name", ["claude-code-subagent.jsonl", "codex-rollout.jsonl", "pydantic-ai.json"])
def test_a_file_that_is_no_list_of_messages_has_one_numbering(tmp_path, name):
    labels = write_rows(tmp_path / "mine.jsonl", [{"id": name, "step": 3}])
    assert steps(Path(__file__).parent / "inputs/formats" / name, labels=labels) == [3]


@pytest.mark.parametrize(
    ("by", "is_model"),
    [
        (name, True)
        for name in ("gpt-4o", "ChatGPT", "claude-sonnet-4", "Qwen2.5-7B", "openai:judge", "o3", "LLM")
    ]
    + [(name, False) for name in ("Ann", "Claude Martin", "claude2@example.com", "annotator 3")],
)
def test_a_models_name_is_not_taken_for_a_persons(folder, by, is_model):
    write_rows(folder / "labels.jsonl", [{"id": "a", "step": 1, "by": by}])
    assert read_logs(folder)[0].label.by == (f"model:{by}" if is_model else None)
