"""Cline, OpenCode, browser-use and verifiers."""

import json
import shutil
from pathlib import Path

import pytest
from random_runs import asks, reading, returns, says, survives_damage
from support import read_rows, whowhen, write_rows

from whowhen import read_logs

INPUTS = Path(__file__).parent / "inputs" / "readers"
CLINE, OPENCODE = INPUTS / "01-cline-results-as-user.json", INPUTS / "02-opencode-export.json"
VERIFIERS, BROWSER = INPUTS / "03-task-is-a-category.jsonl", INPUTS / "13-browser-use-history.json"
PRODUCED = Path(__file__).parent / "produced"
TASK = "How many tins cover the wall?"
EDITOR = "<environment_details>\n# Open tabs\ntides.py\n</environment_details>"


def shown(path):
    result = whowhen("show", path, "--json")
    assert (result.code, result.err) == (0, "")
    return [json.loads(line) for line in result.out.splitlines()]


def steps(log):
    return [
        tuple(step[key] for key in ("agent", "kind", "tool", "failed", "content")) for step in log["steps"]
    ]


def notes(text):
    return says(text, "system", "system")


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


def outline(log):
    return [(step.agent, step.tool or step.kind, step.failed) for step in log.steps]


def uses(agent, *tools):
    """The outline of a call and a result for each tool. A name that ends in ! has failed."""
    return [
        own for tool in tools for own in ((agent, "agent", False), (agent, tool.rstrip("!"), "!" in tool))
    ]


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


def test_what_opencode_wrote_for_a_scripted_model(read):
    log, printed = read(PRODUCED / "opencode-export.json"), read(PRODUCED / "opencode-stream.jsonl")
    assert outline(log)[1:-1] == uses("build", "bash", "bash!", "read!", "task")
    assert [step.content for step in printed.steps] == [step.content for step in log.steps[1:]]
    assert TASK in log.task and log.error == printed.error == "APIError: No paint."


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


def test_what_browser_use_wrote_for_a_scripted_model(read):
    log = read(PRODUCED / "browser-use.json")
    unparsed = ("system", "system", False)
    assert outline(log) == [*uses("assistant", "navigate", "click!"), unparsed, *uses("assistant", "done")]
    assert (log.task, log.succeeded, log.error) == (TASK, False, None)


@pytest.mark.parametrize(
    "pattern", ["cline/*/1*.messages.json", "cline-stream.*", "opencode-stream.*", "verifiers-traces.*"]
)
def test_damage_to_what_they_wrote(pattern, tmp_path):
    (path,) = PRODUCED.glob(pattern)
    documents = read_rows(path) if path.suffix == ".jsonl" else [json.loads(path.read_text())]
    survives_damage(documents, tmp_path / "run.json", 15)


@pytest.mark.parametrize("path", [CLINE, OPENCODE, VERIFIERS, BROWSER], ids=lambda path: path.stem)
def test_damage(path, tmp_path):
    documents = read_rows(path) if path == VERIFIERS else [json.loads(path.read_text())]
    survives_damage(documents, tmp_path / "run.json")
