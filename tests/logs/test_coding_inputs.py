"""Forms of coding agents' logs in which text or a failure is easily lost."""

import json
from pathlib import Path

import pytest
from coding_logs import saved
from support import read_rows, whowhen

INPUTS = Path(__file__).parent / "inputs/readers"
MONITOR, REPORT = INPUTS / "08-claude-code-monitor-event.jsonl", INPUTS / "16-gemini-error-report.json"
COMPLAINT = "There is still no Sunday column."


def shown(path):
    result = whowhen("show", path, "--json")
    assert result.err == ""
    (row,) = result.rows()
    return row


def test_a_monitors_event_is_in_its_step():
    steps = shown(MONITOR)["steps"]
    assert (len(steps), steps[3]["kind"]) == (5, "system")
    assert steps[3]["content"] == 'Monitor event: "tide loader"\ngauge 7 rejected: 400 rows lost'


def notification(inner):
    return f"<task-notification>\n<task-id>k</task-id>\n{inner}\n</task-notification>"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (notification("<summary>A</summary><cause>B</cause>"), "A\n<cause>B</cause>"),
        (notification("<event>A</event>") + notification("<event>B</event>"), "A\nB"),
        (
            notification("<result>A <status>500</status></result><usage><n>1</n></usage>"),
            "A <status>500</status>",
        ),
        (notification("<summary>A</summary>") + "\nRead the output file to retrieve the result: /a", "A"),
        ("[SYSTEM NOTIFICATION - NOT USER INPUT]\n" + notification("<event>A</event>"), "A"),
        (f"<system-reminder>\n{notification('<event>A</event>')}\n</system-reminder>", "A"),
    ],
)
def test_a_notification_loses_only_its_frame(tmp_path, text, expected):
    lines = read_rows(MONITOR)
    lines[3]["message"]["content"] = text
    step = shown(saved(tmp_path, lines))["steps"][3]
    assert (step["kind"], step["content"]) == ("system", expected)


def test_an_error_report_ends_with_the_request_that_failed():
    row = shown(REPORT)
    assert (len(row["steps"]), row["steps"][-1]["kind"], row["steps"][-1]["content"]) == (
        7,
        "user",
        COMPLAINT,
    )
    assert (row["task"], row["error"]) == ("Add a Sunday column to the timetable.", "The service is busy.")


@pytest.mark.parametrize(
    "last", [[COMPLAINT], {"text": COMPLAINT}, [{"text": COMPLAINT}], {"role": "user", "parts": [COMPLAINT]}]
)
def test_the_request_may_have_any_form(tmp_path, last):
    report = json.loads(REPORT.read_text())
    report["context"][-1] = last
    assert shown(saved(tmp_path, [report]))["steps"] == shown(REPORT)["steps"]


def test_a_report_may_end_in_results_and_hold_the_system_prompt(tmp_path):
    report = json.loads(REPORT.read_text())
    history = [*report["context"][:6], report["context"][6]["parts"]]
    report["context"] = {
        "requestContents": history,
        "requestConfig": {"systemInstruction": {"text": "Code."}},
    }
    row = shown(saved(tmp_path, [report]))
    assert (row["steps"], row["instructions"]) == (shown(REPORT)["steps"][:5], "Code.")


def test_codex_results_in_their_rarer_forms(tmp_path):
    header = "Command: bash -lc 'a\nExit code: 0'\nChunk ID: 1\nProcess exited with code 2\nOutput:\n"
    refusal = {"type": "mcp_tool_call_end", "call_id": "2", "result": {"Ok": {"isError": True}}}
    lines = [
        ("world_state", {"state": {"agents_md": {"text": "Be brief."}}}),
        ("response_item", {"type": "message", "role": "user", "content": "Paint."}),
        ("event_msg", refusal),
    ]
    for number, output in enumerate([{"type": "input_text", "text": "Yes."}, f"{header}No.", "No."]):
        lines.append(("response_item", {"type": "function_call", "call_id": str(number), "name": "look"}))
        lines.append(
            ("response_item", {"type": "function_call_output", "call_id": str(number), "output": output})
        )
    row = shown(saved(tmp_path, [{"type": kind, "payload": payload} for kind, payload in lines]))
    assert [step["content"] for step in row["steps"][2::2]] == [
        "Yes.",
        "[error] Exit code 2\nNo.",
        "[error] No.",
    ]
    assert row["instructions"] == "Be brief."


def test_a_return_code_in_a_tools_message_is_a_failure(tmp_path):
    turns = {"user": "Paint.", "assistant": "```bash\npaint\n```", "tool": "<returncode>1</returncode>"}
    messages = [{"role": role, "content": text} for role, text in turns.items()]
    steps = shown(saved(tmp_path, [{"messages": messages}]))["steps"]
    assert [step["failed"] for step in steps] == [False, False, True]


def test_swe_agents_task_is_found_without_its_history(tmp_path):
    query = [{"role": "user", "content": "A demo.", "is_demo": True}, {"role": "user", "content": "Paint."}]
    step = {"action": "ls", "observation": "tin", "response": "Look.", "messages": query}
    row = shown(saved(tmp_path, [{"trajectory": [step]}]))
    assert (row["task"], len(row["steps"])) == ("Paint.", 2)
