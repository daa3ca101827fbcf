"""What is no mishap, whatever its words are, and what is no empty turn, whatever its script is."""

import json
from pathlib import Path

import pytest
from support import whowhen

from whowhen import Excerpt, Step
from whowhen.models.signals.facts import Facts

INPUTS = Path(__file__).parent / "inputs"


def answers(*names, model="evidence"):
    rows = whowhen("attribute", *(INPUTS / name for name in names), "--model", model, "--json").rows()
    return {row["id"]: row for row in rows}


def result(text, tool="get_order"):
    steps = (Step("Clerk", f"{tool}(order=1035)"), Step("Clerk", text, f"tool {tool}"))
    return Facts(Excerpt("", steps)).turns[1]


@pytest.mark.parametrize(
    ("text", "is_error"),
    [
        ("12 passed, 0 failed", False),
        ("Tests run: 12, Failures: 0, Errors: 0, Skipped: 1", False),
        ("Compiled with 0 errors and 2 warnings", False),
        ("No errors found.", False),
        ("failed=0 changed=3", False),
        ("Finished without any error", False),
        ('{"ok": true, "error": null}', False),
        ("2 passed, 10 failed", True),
        ("0 passed, 1 failed", True),
        ("0 failed, then Error: connection lost", True),
        ("Error: 0x80070005", True),
        ("Error: 0 is not a valid amount", True),
        ("错误：无法连接", True),  # noqa: RUF001
    ],
)
def test_a_count_of_no_failures_is_no_error(text, is_error):
    assert result(text).is_error == is_error


@pytest.mark.parametrize(
    ("text", "tool", "is_empty"),
    [
        ("", "think", False),
        ("null", "send_notification", False),
        ("total: 120\nfee: none", "get_order", False),
        ("", "search_flights", True),
        ("[]", "flights", True),
        ("exitcode: 0\nCode output: ", "terminal", True),
    ],
)
def test_nothing_is_an_empty_result_only_where_something_was_sought(text, tool, is_empty):
    assert result(text, tool).is_empty == is_empty


def test_a_clean_test_run_and_a_thought_draw_no_blame():
    rows = answers("zero2.json", "zero2_ctl.json", "think.json")
    assert rows["zero2"]["scores"] == pytest.approx(rows["zero2_ctl"]["scores"], abs=0.01)
    assert rows["think"]["step"] == 5 and rows["think"]["scores"][3] < 0.15


@pytest.mark.parametrize("model", ["evidence", "general"])
def test_a_coding_runs_bad_edit_gets_the_blame(model):
    steps = {name: row["step"] for name, row in answers("coding.jsonl", model=model).items()}
    assert steps == {"edits-test": 7, "wrong-fix": 5, "wrong-file": 7, "deletes": 5}


@pytest.mark.parametrize(
    ("tool", "arguments", "edits", "looks"),
    [
        ("Bash", {"command": "cd app && python -m pytest -q 2>&1 | tail"}, [], True),
        ("shell", {"command": ["bash", "-lc", "rg -n timeout src"]}, [], True),
        ("execute_bash", {"command": "cat <<'EOF' > reproduce.py\nif a > b.c: pass\nEOF"}, [], True),
        ("str_replace_editor", {"command": "view", "path": "/repo/a.py"}, [], True),
        ("Write", {"file_path": "/tmp/try.py", "content": "print(1)"}, [], True),
        ("str_replace_editor", {"command": "str_replace", "path": "/repo/a.py"}, ["/repo/a.py"], False),
        ("Edit", {"file_path": "app/templates/page.html"}, ["app/templates/page.html"], False),
        ("run_command", {"cmd": "sed -i 's/30/60/' config/dev.yaml"}, ["config/dev.yaml"], False),
        ("Bash", {"command": "echo 'DEBUG=1' >> app/settings.py"}, ["app/settings.py"], False),
        ("Bash", {"command": "cd data && rm -rf uploads"}, [], False),
        ("Bash", {"command": "ls; git push --force"}, [], False),
        ("search_flights", {"origin": "JFK"}, [], False),
    ],
)
def test_edits_and_looks_are_told_apart(tool, arguments, edits, looks):
    (turn,) = Facts(Excerpt("", (Step("Coder", f"{tool}({json.dumps(arguments)})"),))).turns
    assert (turn.edited_files, turn.only_looks) == (edits, looks)


def test_other_languages_get_the_step_that_english_gets():
    for name, step in (("lang_tool.jsonl", 5), ("lang_debate.jsonl", 1)):
        rows = answers(name)
        assert all(step in row["suspects"] for row in rows.values())
        assert {row["step"] for row in rows.values()} == {step}
