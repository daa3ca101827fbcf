import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import record, whowhen, write_rows

from whowhen import InputError, Label, Step, read_logs


def read(tmp_path, value, name="log.json"):
    (tmp_path / name).write_text(json.dumps(value))
    return read_logs(tmp_path / name)


def test_show_prints_the_documented_record(tmp_path):
    (shown,) = whowhen("show", write_rows(tmp_path / "a.json", [record()]), "--json").rows()
    assert (shown["id"], shown["task_id"], shown["task"]) == ("crates", "crates", record()["question"])
    assert [(step["agent"], step["content"]) for step in shown["steps"]] == [
        (step["name"], step["content"]) for step in record()["history"]
    ]
    label = {"agent": "Coder", "step": 1, "reason": "The division is wrong."}
    assert shown["label"] == label | {"candidates": []} | dict.fromkeys(
        ["by", "fault", "analysis", "fix", "visible", "diagnosed_by"]
    )


def test_what_show_prints_reads_back_as_the_same_logs(tmp_path):
    (tmp_path / "copy.jsonl").write_text(whowhen("show", "sample", "--json").ok().out)
    assert read_logs(tmp_path / "copy.jsonl") == read_logs("sample")


def test_a_role_with_a_note_is_one_agent(tmp_path):
    roles = ["human", "Lead (thought)", "Lead (-> Browser)", "Browser"]
    history = [{"role": role, "content": "x"} for role in roles]
    (log,) = read(tmp_path, record(history=history, mistake_agent="lead"))
    assert [step.agent for step in log.steps] == ["human", "Lead", "Lead", "Browser"]
    assert [step.speaker for step in log.steps] == roles
    assert log.label.agent == "Lead"


def test_a_log_needs_no_label_id_or_task(tmp_path):
    history = [{"name": "A", "content": None}, {"name": "B", "content": "Done."}]
    (log,) = read(tmp_path, {"history": history}, "night run.json")
    assert (log.id, log.steps, log.label) == ("night run", (Step("A", ""), Step("B", "Done.")), None)


def test_step_zero_is_a_label(tmp_path):
    (log,) = read(tmp_path, record(mistake_step=0, mistake_agent="", mistake_reason=None))
    assert log.label == Label("Planner", 0)


@pytest.mark.parametrize(
    "changed",
    [
        record(mistake_step=1),
        record(mistake_step=1.0),
        record(mistake_step=" 1 "),
        record(mistake_agent=" CODER"),
        {key.upper(): value for key, value in record().items()},
        [record()],
    ],
)
def test_other_spellings_give_the_same_log(tmp_path, changed):
    assert read(tmp_path, changed) == read(tmp_path, record())


def test_line_ends_empty_lines_and_a_byte_order_mark_change_nothing(tmp_path):
    lines = [
        json.dumps({"question": f"one\u2028two {n}", "history": record()["history"]}, ensure_ascii=False)
        for n in range(2)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(lines), encoding="utf-8")
    (tmp_path / "windows").mkdir()
    (tmp_path / "windows" / "a.JSONL").write_bytes("\r\n\r\n".join(["", *lines, ""]).encode("utf-8-sig"))
    clean = read_logs(tmp_path / "a.jsonl")
    assert [log.task for log in clean] == ["one\u2028two 0", "one\u2028two 1"]
    assert read_logs(tmp_path / "windows") == clean


def test_runs_of_one_task_keep_one_task_id_and_get_their_own_ids(tmp_path):
    for number in (10, 2):
        write_rows(tmp_path / f"{number}.json", [record(history=[{"name": "A", "content": str(number)}] * 2)])
    assert [(log.id, log.task_id) for log in read_logs(tmp_path)] == [
        ("crates@2", "crates"),
        ("crates@10", "crates"),
    ]


def test_logs_without_a_task_id_share_one_when_their_tasks_read_alike(tmp_path):
    logs = read(
        tmp_path,
        [record(question_ID=None, question=text) for text in ("Café bill", "cafe\u0301  BILL", "Sort")],
    )
    assert logs[0].task_id == logs[1].task_id != logs[2].task_id


def test_nothing_is_passed_over_in_silence(tmp_path):
    write_rows(tmp_path / "a.json", [record(history=[{"name": "A", "content": "", "thoughts": [1]}] * 2)])
    write_rows(tmp_path / "b.json", [record(question_ID="b", mistake_step=None)])
    (tmp_path / "c.txt").write_text("notes")
    result = whowhen("show", tmp_path, "--json")
    assert len(result.rows()) == 2
    for part in ("thoughts", "b.json: the label has no mistake_step", "c.txt"):
        assert part in result.err


def test_only_real_readmes_and_licences_are_no_logs(tmp_path):
    (tmp_path / "license_agent").mkdir()
    names = ["license_agent/1.json", "license_renewal.json", "readme.json"]
    for name in [*names, "README.md", "LICENSE"]:
        write_rows(tmp_path / name, [record(question_ID=name)])
    result = whowhen("show", tmp_path, "--json")
    assert ([row["id"] for row in result.rows()], result.err) == (names, "")


def test_a_misnamed_task_or_label_is_reported(tmp_path):
    logs = [{"id": "a", "ask": "Add."}, {"id": "b", "question": "Add.", "mistake_stepp": 1}]
    path = write_rows(tmp_path / "a.jsonl", [log | {"history": record()["history"][1:]} for log in logs])
    first, second = whowhen("show", path).ok().err.splitlines()
    assert "line 1: no `question`" in first and "ask" in first and "resembles `mistake_step`" in second


def test_runs_of_one_task_in_two_arguments_get_their_own_ids(tmp_path):
    paths = [write_rows(tmp_path / name, [record()]) for name in ("a.json", "b.json")]
    assert [row["id"] for row in whowhen("show", *paths, "--json").rows()] == [f"crates@{p}" for p in paths]


@pytest.mark.parametrize(
    ("name", "content", "parts"),
    [
        ("a.json", '{"history": [\n{"name": }]}', ["line 2, column 10", "broken JSON"]),
        ("a.jsonl", json.dumps(record()) + "\n\n{oops\n{}", ["line 3", "broken JSON"]),
        ("a.json", "{}\n{}", ["no steps", "an empty object"]),
        ("a.json", "```json\n{}", ["line 1", "at '```json"]),
        ("a.jsonl", '{}\n{"a": 1\n{}', ["line 3", "in the value from line 2"]),
        ("a.json", "", ["no logs"]),
        ("a.jsonl", "\n", ["no logs"]),
        ("a.json", "[" * 100_000, ["nested too deeply"]),
        ("a.json", "{}".encode("utf-16"), ["UTF-8"]),
        ("a.parquet", "text", ["not a readable table"]),
        ("a.json", [3], ["bare values", "`messages`"]),
        ("a.json", record(history=[]), ["no steps", "messages is empty"]),
        ("a.json", record(history=["hello"]), ["step 0", "object"]),
        ("a.json", record(history=[{"content": "x"}]), ["step 0", "no speaker"]),
        ("a.json", record(history=[{"name": "A", "said": "x"}]), ["step 0", "`content`"]),
        ("a.json", record(mistake_step=3), ["mistake_step", "outside the log", "0 to 2"]),
        ("a.json", record(mistake_step=-1), ["mistake_step", "outside the log"]),
        ("a.json", record(mistake_step=1.5), ["mistake_step", "whole number"]),
        ("a.json", record(mistake_step=True), ["mistake_step", "whole number"]),
        ("a.json", record(Mistake_Step=2), ["two spellings"]),
        ("a.json", [record(), record()], ["item 1", "also at", "item 0"]),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_logs_are_refused_with_file_and_place(tmp_path, name, content, parts):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    whowhen("show", tmp_path / name).refused(tmp_path / name, *parts)


def test_a_missing_source_is_refused(tmp_path):
    whowhen("show", tmp_path / "absent").refused("absent", "no such file")
    whowhen("show", "x" * 300).refused("no such file")
    whowhen("show", tmp_path).refused(tmp_path, "no logs")
    whowhen("show", "sample", "--id", "absent").refused("'absent'")


junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=5), inner, max_size=2),
    max_leaves=4,
)


@given(
    st.dictionaries(st.sampled_from([*record(), "id", "label", "subset", "steps"]), junk, max_size=2),
    st.dictionaries(st.sampled_from(["name", "role", "content", "note"]), junk, max_size=2),
)
def test_a_damaged_log_gives_a_sound_result_or_a_message(tmp_path, changes, step_changes):
    damaged = copy.deepcopy(record())
    damaged["history"][1] |= step_changes
    try:
        (log,) = read(tmp_path, damaged | changes)
    except InputError as error:
        assert "log.json" in str(error)
    else:
        assert log.id and all(step.agent for step in log.steps)
        assert log.label is None or 0 <= log.label.step < len(log.steps)


def test_a_warning_about_many_logs_is_given_once(tmp_path):
    rows = [record(id=str(number), mistake_step=None) for number in range(50)]
    (warning,) = whowhen("show", write_rows(tmp_path / "logs.jsonl", rows)).ok().err.splitlines()
    assert "line 1: " in warning and warning.endswith("The same goes for 49 more.")
