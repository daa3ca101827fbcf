"""OpenCode."""

import json

from agent_exports import (
    OPENCODE,
    PRODUCED,
    TASK,
    notes,
    outline,
    shown,
    steps,
    uses,
)
from random_runs import asks, reading, returns, says
from support import whowhen, write_rows


def test_an_opencode_export_is_one_run(tmp_path):
    (log,) = shown(OPENCODE)
    assert steps(log) == [
        asks(log["task"]),
        says('Open the timetable.\nread({"filePath": "ferries.txt"})', "build"),
        returns("read", "Sunday: 09:00, 15:00", agent="build"),
        says('Check the notices.\nread({"filePath": "notices.txt"})', "build"),
        returns("read", "No changes.", agent="build"),
        says("Three ferries leave on Sunday.", "build"),
    ]
    (printed := tmp_path / "printed.json").write_text(f"Exporting session: ses_1\n{OPENCODE.read_text()}")
    listed = write_rows(tmp_path / "listed.json", [json.loads(OPENCODE.read_text())["messages"]])
    assert steps(shown(printed)[0]) == steps(shown(listed)[0]) == steps(log)


def test_opencodes_failures_and_system_prompt(read):
    def tool(**state):
        return [{"type": "step-start"}, {"type": "tool", "tool": "bash", "state": {"input": {}} | state}]

    info = {"role": "assistant", "mode": "plan", "system": ["Plan only."]}
    info["error"] = {"name": "APIError", "data": {"message": "Overloaded"}}
    request = [{"type": "text", "text": "Plan."}, {"type": "text", "text": "A file.", "synthetic": True}]
    parts = tool(status="error", error="Denied") + tool(
        status="completed", output="No", metadata={"exit": 2.0}
    )
    messages = [{"info": {"role": "user"}, "parts": request}, {"info": info, "parts": parts}]
    log = read({"info": {"id": "ses_1"}, "messages": messages})
    assert reading(log) == [
        asks("Plan."),
        notes("A file."),
        says("bash({})", "plan"),
        returns("bash", "Denied", True, "plan"),
        says("bash({})", "plan"),
        returns("bash", "No", True, "plan"),
        notes("APIError: Overloaded"),
    ]
    assert (log.instructions, log.error, log.succeeded) == ("Plan only.", "APIError: Overloaded", False)


def test_opencode_2(read):
    error = {"type": "provider.auth", "message": "Sign in."}
    state = {"status": "completed", "input": {}, "content": [{"type": "text", "text": "a.py"}]}
    messages = [
        {"type": "model-switched", "time": {}},
        {"type": "user", "text": "List them."},
        {
            "type": "assistant",
            "agent": "build",
            "content": [{"type": "tool", "name": "shell", "state": state}],
        },
        {"type": "assistant", "agent": "build", "content": [], "error": error},
        {"type": "idle", "outcome": "failed", "error": error},
    ]
    log = read({"info": {"id": "ses_1"}, "messages": messages})
    assert reading(log) == [
        asks("List them."),
        says("shell({})", "build"),
        returns("shell", "a.py", agent="build"),
        notes(log.error),
    ]
    assert log.error == "provider.auth: Sign in."


def test_a_redacted_export_is_refused(tmp_path):
    (path := tmp_path / "run.json").write_text(OPENCODE.read_text().replace("How many", "[redacted:text:p]"))
    whowhen("show", path).refused("--sanitize")


def test_what_opencode_wrote_for_a_scripted_model(read):
    log, printed = read(PRODUCED / "opencode-export.json"), read(PRODUCED / "opencode-stream.jsonl")
    assert outline(log)[1:-1] == uses("build", "bash", "bash!", "read!", "task")
    assert [step.content for step in printed.steps] == [step.content for step in log.steps[1:]]
    assert TASK in log.task and log.error == printed.error == "APIError: No paint."
