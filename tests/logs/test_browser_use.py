"""Histories from browser-use."""

import json

import pytest
from agent_exports import (
    BROWSER,
    PRODUCED,
    TASK,
    notes,
    outline,
    shown,
    steps,
    uses,
)
from random_runs import reading, returns, says


def test_browser_use():
    (log,) = shown(BROWSER)
    thoughts = "evaluation_previous_goal: Fine.\nmemory: On the timetable.\nnext_goal: "
    assert steps(log) == [
        says(thoughts + 'Open Sunday.\nclick_element_by_index({"index": 4})'),
        returns("click_element_by_index", "Element 4 is gone", True),
        says(thoughts + 'Report.\ndone({"text": "I could not open Sunday.", "success": false})'),
        returns("done", "I could not open Sunday."),
    ]
    assert log["succeeded"] is False


def test_an_old_browser_use_history_that_ran_out_of_steps(read):
    output = {
        "current_state": {"next_goal": "Look."},
        "action": [{"go_back": {}, "done": None}, {"wait": {}}],
    }
    history = [
        {"model_output": output, "result": [{"extracted_content": "Went back"}], "state": {"url": "a:b"}},
        {"model_output": None, "result": [{"error": "Out of steps"}], "state": {"url": "a:c", "title": "C"}},
    ]
    log = read({"history": history})
    assert reading(log) == [
        says("next_goal: Look.\ngo_back({})\nwait({})"),
        returns("go_back", "Went back\nNow on a:c C"),
        notes("Out of steps"),
    ]
    assert (log.error, log.succeeded) == ("Out of steps", False)


@pytest.mark.parametrize(
    ("judgement", "succeeded"), [(None, None), ({"verdict": True}, True), ({"verdict": False}, False)]
)
def test_only_browser_uses_judge_can_confirm_a_success(read, judgement, succeeded):
    history = json.loads(BROWSER.read_text())["history"]
    history[0]["state_message"] = "<agent_state>\n<user_request>\nFind Sunday.\n</user_request>"
    history[1]["result"][0] |= {"success": True, "judgement": judgement}
    log = read(history)
    assert (log.task, log.succeeded) == ("Find Sunday.", succeeded)


def test_what_browser_use_wrote_for_a_scripted_model(read):
    log = read(PRODUCED / "browser-use.json")
    unparsed = ("system", "system", False)
    assert outline(log) == [*uses("assistant", "navigate", "click!"), unparsed, *uses("assistant", "done")]
    assert (log.task, log.succeeded, log.error) == (TASK, False, None)
