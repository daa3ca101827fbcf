"""Cline and Roo Code."""

import json
import shutil

from agent_exports import (
    CLINE,
    PRODUCED,
    TASK,
    notes,
    outline,
    shown,
    steps,
    uses,
)
from random_runs import asks, reading, returns, says
from support import read_rows, whowhen, write_rows

EDITOR = "<environment_details>\n# Open tabs\ntides.py\n</environment_details>"


def blocks(role, *parts):
    return {
        "role": role,
        "content": [{"type": "text", "text": own} if isinstance(own, str) else own for own in parts],
    }


def test_clines_results_are_not_the_users():
    (log,) = shown(CLINE)
    assert log["task"] == "Make the tide table tests pass."
    assert steps(log) == [
        asks(log["task"]),
        says('execute_command({"command": "pytest tides"})'),
        returns("execute_command", "1 failed: test_neap"),
        says('read_file({"path": "tides.py"})'),
        returns("read_file", "1 | NEAP = 41"),
        says("The tests pass now."),
    ]


def test_clines_calls_in_xml(read):
    failure = "Command executed in terminal. Command execution was not successful.\nExit code: 1"
    log = read(
        [
            blocks(
                "user",
                "<task>\nFix it.\n</task>",
                "[a file]",
                "\n# task_progress RECOMMENDED\nA list.",
                EDITOR,
            ),
            blocks("assistant", "Test.\n<execute_command>\n<command>a && b</command>\n</execute_command>"),
            blocks("user", "[execute_command for 'a &&\nb'] Result:", failure, EDITOR),
            blocks("assistant", "<write_to_file><path>a</path><content></content></content></write_to_file>"),
            blocks("user", "[write_to_file for 'a'] Result:", "The user denied this operation.", EDITOR),
            blocks("assistant", "Use <b><i>tags</i></b>."),
            blocks("user", "[ERROR] You did not use a tool!", EDITOR),
            blocks("assistant", "<attempt_completion>\n<result>Done.</result>\n</attempt_completion>"),
            blocks(
                "user", "[attempt_completion] Result:", "They said:\n<feedback>\nNo.\n</feedback>", EDITOR
            ),
            blocks("assistant", "<read_file>\n<path>ti\n\n[Response interrupted by user]"),
        ]
    )
    assert reading(log) == [
        asks("Fix it.\n[a file]"),
        says('Test.\nexecute_command({"command": "a && b"})'),
        returns("execute_command", failure, True),
        says('write_to_file({"path": "a", "content": "</content>"})'),
        returns("write_to_file", "The user denied this operation.", True),
        says("Use <b><i>tags</i></b>."),
        notes("[ERROR] You did not use a tool!"),
        says('attempt_completion({"result": "Done."})'),
        asks("No."),
        says("<read_file>\n<path>ti\n\n[Response interrupted by user]"),
    ]
    assert (log.task, log.error, log.succeeded) == ("Fix it.", "Interrupted by the user.", False)


def test_roo_codes_native_calls(read):
    calls = [
        {"type": "tool_use", "id": name, "name": name, "input": {}} for name in ("list_files", "read_file")
    ]
    error, source = '{"status":"error","error":"No such file"}', "<feedback>in a file</feedback>"
    log = read(
        [
            blocks("user", "<user_message>\nFix it.\n</user_message>", EDITOR),
            blocks("assistant", *calls),
            blocks(
                "user",
                {"type": "tool_result", "tool_use_id": "read_file", "content": source},
                {"type": "tool_result", "tool_use_id": "list_files", "content": error},
                "[TASK RESUMPTION] Go on.\n<user_message>\nHurry.\n</user_message>",
                EDITOR,
            ),
        ]
    )
    assert reading(log) == [
        asks("Fix it."),
        says("list_files({})\nread_file({})"),
        returns("read_file", source),
        returns("list_files", error, True),
        notes("[TASK RESUMPTION] Go on."),
        asks("Hurry."),
    ]


def test_another_programs_task_tags_stay(read):
    assert read([blocks("user", "<task>Fix it.</task>"), blocks("assistant", "No.")]).task.startswith(
        "<task>"
    )


def test_a_cline_tasks_folder_is_one_run(tmp_path):
    beside = {
        "api_conversation_history": json.loads(CLINE.read_text()),
        "ui_messages": [{"ts": 1, "type": "say", "say": "text", "text": "Make the tests pass."}] * 2,
        "task_metadata": {
            "files_in_context": [{"path": "a.py", "record_source": "read_tool"}],
            "model_usage": [],
        },
        "context_history": [[1, [0, [[0, [[1, "text", ["[NOTE] Some history was removed."], []]]]]]]],
        "history_item": {"id": "7", "ts": 1, "task": "Make the tests pass.", "tokensIn": 5},
    }
    (task := tmp_path / "7").mkdir()
    for name, value in beside.items():
        write_rows(task / f"{name}.json", [value])
    assert [log["id"] for log in shown(tmp_path)] == ["7/api_conversation_history"]
    whowhen("show", task / "ui_messages.json").refused("api_conversation_history.json")


def test_what_clines_cli_wrote_for_a_scripted_model(read):
    (folder,) = (PRODUCED / "cline").iterdir()
    log, printed = read(folder), read(PRODUCED / "cline-stream.jsonl")
    *before, result = uses("assistant", "run_commands", "run_commands!", "read_files!", "spawn_agent")
    inner = [*uses("subagent", "run_commands"), ("subagent", "agent", False)]
    assert outline(log)[1:] == outline(printed) == [*before, *inner, result, ("system", "system", False)]
    assert reading(log)[:3] == [
        asks(TASK),
        says('I will look.\nrun_commands({"commands": ["ls"]})'),
        returns("run_commands", "tin.txt\n"),
    ]
    assert reading(printed)[:-2] == reading(log)[1:-2]
    assert (log.task, log.error, printed.error) == (TASK, "No paint.", "No paint.")
    assert "You are Cline" in log.instructions
    lead = folder / f"{folder.name}.messages.json"
    assert read(lead).steps == log.steps
    assert reading(read(json.loads(lead.read_text())["messages"]))[:7] == reading(log)[:7]
    whowhen("show", folder / f"{folder.name}.json").refused("session's folder")


def test_an_older_cline_stream_names_agents_only_in_its_hooks(read):
    path = PRODUCED / "cline-stream.jsonl"
    rows = read_rows(path)
    for row in rows:
        row["event"] = {key: item for key, item in row.get("event", {}).items() if not key.endswith("Id")}
        if "output" in row["event"] and row["event"]["toolName"] == "read_files":
            row["event"]["output"] = {"error": "Disabled by policy"}
    assert outline(read(rows)) == outline(read(path))


def test_clines_sessions_in_one_folder_keep_their_names(tmp_path):
    (lead,) = PRODUCED.glob("cline/*/1*.messages.json")
    for name in "ab":
        (tmp_path / f"{name}.messages.json").write_text(lead.read_text())
    assert [log["id"] for log in shown(tmp_path)] == ["a.messages", "b.messages"]


def test_clines_compacted_copy_is_no_second_run(tmp_path, read):
    (folder,) = shutil.copytree(PRODUCED / "cline", tmp_path / "sessions").iterdir()
    copy = {"updated_at": "2026-01-01", "source_message_count": 9, "messages": [blocks("assistant", "Sum.")]}
    write_rows(folder / f"{folder.name}.compaction.json", [copy])
    assert read(folder.parent).steps == read(PRODUCED / "cline").steps


def test_one_failure_in_clines_batch_fails_the_result(read):
    batch = [{"query": "a", "result": "A", "success": True}, {"query": "b", "error": "No", "success": False}]
    log = read(
        [
            blocks("user", '<user_input mode="plan">Read.</user_input>'),
            blocks("assistant", {"type": "tool_use", "id": "c", "name": "read_files", "input": {}}),
            blocks("user", {"type": "tool_result", "tool_use_id": "c", "content": json.dumps(batch)}),
        ]
    )
    assert reading(log)[-1] == returns("read_files", "a\nA\nb\nNo", True)
