from pathlib import Path

import pytest
from made_logs import CHAT
from support import whowhen, write_rows

from whowhen import read_logs

INPUTS = Path(__file__).parent / "inputs" / "defaults"


def test_the_keys_that_people_use():
    result = whowhen("show", INPUTS / "ok_keys.jsonl", "--json")
    unknown = [row["id"] for row in result.rows() if row["succeeded"] is not True]
    assert unknown == ["status=success", "score=1.0", "reward=0.95", "ok=True", "errNone", "errfalse"]
    assert False not in [row["succeeded"] for row in result.rows()]
    assert all(f"--outcome {key}=VALUE" in result.err for key in ("status", "score", "reward", "ok"))
    named = whowhen("show", INPUTS / "ok_keys.jsonl", "--json", "--outcome", "status=success")
    assert named.rows()[0]["succeeded"] is True


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"outcome": "Incorrect"}, False),
        ({"Task Success": "FALSCH"}, False),
        ({"has_failed": "yes"}, False),
        ({"evaluation": {"metrics": {"isCorrect": 0}}}, False),
        ({"meta": {"passed": True}, "error": "retried"}, True),
        ({"success": False, "metadata": {"success": True}}, False),
        ({"tests_passed": True}, True),
        ({"tests_passed": 1}, None),
        ({"result": "yes"}, None),
        ({"result": 1}, None),
        ({"last_tool": {"success": True}}, None),
        ({"metadata": {"tool": {"success": True}}}, None),
    ],
)
def test_an_outcome_is_read_only_where_it_is_certain(keys, expected):
    (log,) = read_logs({"messages": CHAT} | keys)
    assert log.succeeded is expected


@pytest.mark.parametrize("name", ["tool_success.csv", "tool_success.jsonl"])
def test_a_tools_success_is_not_the_runs(name):
    assert read_logs(INPUTS / name)[0].succeeded is None
    assert len(whowhen("attribute", INPUTS / name, "--model", "evidence", "--json").rows()) == 1


@pytest.mark.parametrize(
    ("column", "rows", "expected"),
    [
        ("error", "user,Go.,,\nComputer_terminal,Oops.,,Timeout\nCoder,Done.,,", None),
        ("passed", "user,Go.,,\nCoder,,search,true\nCoder,Done.,,", None),
        ("success", "user,Go.,,\ntool,12,count,true\ntool,13,count,true\nCoder,Done.,,", None),
        ("success", "user,Go.,,true\ntool,12,count,true\nCoder,Done.,,", True),
        ("success", "user,Go.,,\ntool,12,count,\nCoder,Done.,,false", False),
    ],
)
def test_a_column_that_only_tools_fill_is_no_outcome(tmp_path, column, rows, expected):
    (tmp_path / "a.csv").write_text(f"agent,content,tool,{column}\n{rows}")
    (log,) = read_logs(tmp_path / "a.csv")
    assert (log.succeeded, log.error) == (expected, None)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ({"type": "tool_result", "success": True}, None),
        ({"tool": "count", "error": "Timeout"}, None),
        ({"type": "end", "solved": True}, True),
    ],
)
def test_a_last_line_gives_the_outcome_unless_it_is_a_tools(tmp_path, last, expected):
    assert read_logs(write_rows(tmp_path / "a.jsonl", [*CHAT, last]))[0].succeeded is expected
