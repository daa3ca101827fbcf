from pathlib import Path

import pytest
from made_logs import CHAT
from support import read_rows, whowhen, write_rows

from whowhen import InputError, read_logs, write_logs
from whowhen.logs.run_fields import steps_digest, to_record

INPUTS = Path(__file__).parent / "inputs"
TEAM = [
    {"name": name, "content": text}
    for name, text in (
        ("Rene\u0301", "Count 12 boxes."),
        ("Runner", "exitcode: 1"),
        ("Terminal", "I see 12."),
    )
]


def one(options=None, **keys):
    (log,) = read_logs({"messages": CHAT} | keys, **options or {})
    return log


def kinds(log):
    return [(step.agent, step.kind, step.tool, step.failed) for step in log.steps]


def test_an_applications_keys():
    (log,) = read_logs(INPUTS / "frameworks" / "run_error_key_dropped.json")
    assert (log.error, log.succeeded) == ("TimeoutError: the scanner took 30 s", False)
    assert log.meta == {"release": "1.5.0"}


@pytest.mark.parametrize("value", [None, "", False, 0, "None", "N/A", {}, {"code": 0, "message": ""}, 0.25])
def test_an_empty_or_measured_error_is_no_crash(value):
    assert (one(error=value).error, one(error=value).succeeded) == (None, None)


def test_a_stated_outcome_outranks_an_error():
    log = one(error={"type": "Timeout", "message": "retried"}, success="TRUE")
    assert (log.error, log.succeeded) == ("Timeout: retried", True)


@pytest.mark.parametrize(
    ("flag", "keys", "expected"),
    [
        ("ok", {"OK": "yes", "success": False}, True),
        ("status=Done", {"status": " done"}, True),
        ("status=done", {"status": "timeout"}, False),
        ("code=0", {"code": 0.0}, True),
        ("eval.scores.0.value", {"Eval": {"scores": [{"value": 0}]}}, False),
        ("eval.ok", {"eval.ok": True}, True),
        ("ok", {"metadata": {"ok": True}, "error": "retried"}, True),
        ("ok", {"success": True}, True),
    ],
)
def test_the_key_that_a_user_names(flag, keys, expected):
    assert one({"outcome": flag}, **keys).succeeded is expected


def test_a_named_key_that_tells_nothing_is_reported(tmp_path):
    path = write_rows(tmp_path / "a.jsonl", [{"messages": CHAT, "status": "done"}, {"messages": CHAT}])
    first, second = whowhen("show", path, "--outcome", "status").ok().err.splitlines()
    assert "status=VALUE" in first and "no `status`" in second
    whowhen("show", path, "--outcome", "status=").refused("KEY=VALUE")


def test_a_row_without_a_step_gives_an_outcome(tmp_path):
    write_rows(tmp_path / "runs.jsonl", [{"id": name, "messages": CHAT, "success": False} for name in "abc"])
    rows = [{"id": "a", "Passed": "TRUE"}, {"id": "c", "succeeded": True}, {"id": "c", "step": 1}]
    write_rows(tmp_path / "labels.jsonl", rows)
    result = whowhen("show", tmp_path, "--json")
    assert [row["succeeded"] for row in result.rows()] == [True, False, False]
    (warning,) = result.err.splitlines()
    assert "line 2: the log has a label" in warning


def test_kinds_come_from_the_flag_then_the_key_and_outlast_renaming(tmp_path):
    run = {"history": TEAM, "kinds": {"runner": "Tool", "RENÉ": "system"}}
    options = {"kinds": {"terminal": "agent", "Boss": "user"}, "agents": {"rené": "Boss", "Runner": "Shell"}}
    (log,) = read_logs(run, **options)
    assert kinds(log) == [
        ("Boss", "user", None, False),
        ("Shell", "tool", "Shell", True),
        ("Terminal", "agent", None, False),
    ]
    (log,) = read_logs({"messages": CHAT, "kinds": {"assistant": "user"}, "mistake_step": 1})
    assert [step.kind for step in log.steps] == [
        "user",
        "user",
        "tool",
        "user",
    ]
    path = write_rows(tmp_path / "a.json", [run | {"mistake_step": 0}])
    result = whowhen("show", path, "--json", "--kind", "Terminal=user", "--kind", "nobody=tool")
    assert [step["kind"] for step in result.rows()[0]["steps"]] == ["system", "tool", "user"]
    assert "--kind: no agent is called nobody" in result.err
    whowhen("show", path, "--kind", "Runner=robot").refused("'robot' is not a kind")
    with pytest.raises(InputError, match="kinds: not an object"):
        one(kinds=["tool"])


@pytest.mark.parametrize(
    "command", ["show", "attribute", "inject", "prepare", "train", "run", "eval", "score", "report"]
)
def test_every_command_that_reads_logs_takes_the_flags(command):
    said = whowhen(command, "--help").ok().out
    assert "--kind" in said and "--outcome" in said


def test_every_field_is_written_and_read_back(tmp_path, recipe):
    facts = {"started": 1893456000, "error": "Out of time", "release": "1.5", "meta": {"id": 7, "error": "x"}}
    runs = [
        {"id": str(n), "task": f"Task {n}", "history": TEAM, "kinds": {"Runner": "tool", "Terminal": "agent"}}
        | facts
        | ({"mistake_step": 2} if n else {"success": True})
        for n in range(4)
    ]
    logs = read_logs(runs)
    assert logs[0].meta == {"release": "1.5", "id": 7, "error": "x"}
    write_logs(logs, path := tmp_path / "logs.jsonl")
    whowhen("prepare", path, "--recipe", recipe, "--out", tmp_path / "prepared").ok()
    for source in (path, tmp_path / "prepared"):
        assert list(map(to_record, read_logs(source))) == list(map(to_record, logs))
    whowhen("inject", path, "--out", made := tmp_path / "made.jsonl").ok()
    for log in read_logs(made):
        assert (kinds(log), log.meta, log.started) == (kinds(logs[0]), logs[0].meta, logs[0].started)
        assert log.label.step != 1


def test_a_row_that_names_another_agent_is_stale_on_a_trace(tmp_path):
    trace = INPUTS / "faults" / "split-trace"
    row = {"id": "t1", "step": 2, "agent": "Checker"}
    labels = write_rows(tmp_path / "mine.jsonl", [row])
    result = whowhen("show", trace, "--labels", labels, "--json")
    assert result.rows()[0]["label"] is None and "stale, because step 2 of 't1' is by 'Coder'" in result.err
    assert read_logs(trace, labels=labels, agents={"Coder": "Checker"})[0].label.step == 2
    write_rows(labels, [read_rows(labels)[0] | {"log": steps_digest(*read_logs(trace))}])
    result = whowhen("show", trace, "--labels", labels, "--json")
    assert result.rows()[0]["label"] is None and "not 'Checker'" in result.err


@pytest.mark.parametrize(
    ("text", "failed"),
    [("[error] down", True), ("Exit code: 2", True), ("[ERROR] quoted", False), ("log:\n[error] old", False)],
)
def test_only_an_opening_mark_makes_a_result_failed(text, failed):
    fine, own = ({"type": "tool_result", "tool_use_id": "1", "content": said} for said in ("ok", text))
    for message in ({"name": "terminal", "content": text}, {"role": "user", "content": [fine, own]}):
        assert read_logs([message, {"name": "Coder", "content": "Hm."}])[0].steps[0].failed is failed
