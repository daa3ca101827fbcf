"""What long sessions of coding agents hold beside plain turns."""

from pathlib import Path

import pytest
from coding_logs import saved, shown

from whowhen import InputError, read_logs


def line(uuid, parent, role, content, time=None, **more):
    message = {"role": role, "content": content, "id": more.pop("reply", uuid)}
    stamp = {"timestamp": f"2030-01-01T00:00:{time:02}Z"} if time else {}
    return (
        {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "message": message}
        | stamp
        | more
    )


def call(call_id, name="Task", **given):
    return [{"type": "tool_use", "id": call_id, "name": name, "input": given}]


def result(call_id, text):
    return [{"type": "tool_result", "tool_use_id": call_id, "content": text}]


def chained(*turns):
    return [line(str(n), str(n - 1), role, said, **more) for n, (role, said, more) in enumerate(turns)]


def test_claude_codes_own_lines_are_not_the_users(tmp_path):
    lines = chained(
        ("user", "<command-name>/model</command-name><command-args>big</command-args>", {}),
        ("user", "<local-command-stdout>Set.</local-command-stdout>", {}),
        ("user", "<bash-input>ls</bash-input>", {}),
        ("user", "<command-name>/paint</command-name><command-args>the wall</command-args>", {}),
        ("user", "Expanded.", {"isMeta": True}),
        ("assistant", "Which?", {}),
        ("user", "<ide_opened_file>a.py</ide_opened_file><task_context>North</task_context>", {}),
        ("user", "[Request interrupted by user]", {}),
    )
    (log,) = read_logs(saved(tmp_path, lines))
    assert shown(log) == [
        *("user (shell): ls", "user: /paint the wall", "assistant: Which?"),
        *("user: <task_context>North</task_context>", "user (interruption): [Request interrupted by user]"),
    ]
    assert (log.task, log.error) == ("/paint the wall", "[Request interrupted by user]")


def test_a_rewind_keeps_both_branches_and_a_replay_is_read_once(tmp_path):
    lines = [
        *(line("a", None, "user", "Paint.", 1), line("b", "a", "assistant", "Which?", 2)),
        *(line("c", "b", "user", "Red.", 3), line("d", "c", "assistant", "Done.", 4)),
        *(line("b", "a", "assistant", "Which?", 2), line("c2", "b", "user", "Red.", 3)),
        *(line("e", "b", "user", "Blue.", 5), line("f", "e", "assistant", "Done.", 6)),
        {
            "type": "attachment",
            "parentUuid": "f",
            "attachment": {"type": "queued_command", "prompt": "Stop."},
        },
        {"type": "queue-operation", "operation": "remove", "content": "Stop."},
    ]
    (log,) = read_logs(saved(tmp_path, lines))
    assert shown(log)[2:] == [
        *("user: Red.", "assistant: Done.", "user (after a rewind): Blue.", "assistant: Done.", "user: Stop.")
    ]


@pytest.mark.parametrize("folder", [None, "", "s/subagents/"])
def test_parallel_sub_agents_do_not_mix(folder, tmp_path, caplog):
    def side(agent, *turns):
        return [
            line(f"{agent}{n}", f"{agent}{n - 1}", *turn, isSidechain=True)
            | ({} if folder is None else {"agentId": agent})
            for n, turn in enumerate(turns)
        ]

    main = [
        line("a", None, "user", "Paint.", 1),
        line("b", "a", "assistant", call("1", prompt="North", subagent_type="developer"), 2, reply="m"),
        line("c", "b", "assistant", call("2", prompt="South", subagent_type="checker"), 3, reply="m"),
        *(line("d", "c", "user", result("2", "S"), 10), line("e", "d", "user", result("1", "N"), 12)),
    ]
    sides = {
        "x": side("x", ("user", "North", 4), ("assistant", "N1", 6), ("assistant", "N2", 11)),
        "y": side("y", ("user", "South", 5), ("assistant", "S1", 7), ("assistant", "S2", 9)),
        "z": side("z", ("user", "Warmup", 1), ("assistant", "Ready.", 2)),
    }
    for agent, lines in sides.items():
        if folder is None:
            main = sorted(main + lines, key=lambda own: own["timestamp"])
        else:
            saved(tmp_path, lines, f"{folder}agent-{agent}.jsonl")
    saved(tmp_path, main, "s.jsonl")
    (log,) = read_logs(tmp_path)
    assert shown(log)[2:] == [
        *("checker: S1", "checker: S2", "assistant (tool Task): S"),
        *("developer: N1", "developer: N2", "assistant (tool Task): N"),
    ]
    assert (log.id, log.steps[5].kind, caplog.records) == ("s", "agent", [])


@pytest.mark.parametrize(
    ("name", "pattern"), [("claude-code", "*.jsonl"), ("codex", "*.jsonl"), ("gemini-cli", "chats/*.jsonl")]
)
def test_a_session_that_is_named_alone_brings_its_sub_agents(name, pattern, caplog):
    folder = Path(__file__).parent / "produced" / name
    (whole,), (alone,) = read_logs(folder), read_logs(min(folder.glob(pattern)))
    assert alone.steps == whole.steps and not caplog.records
    assert len({step.agent for step in alone.steps if step.kind == "agent"}) > 1


def test_files_beside_sessions_that_hold_no_run_are_passed_over(tmp_path, caplog):
    summary = saved(tmp_path, [{"type": "summary", "summary": "Tins", "leafUuid": "u"}], "old.jsonl")
    saved(tmp_path, [{"trial_name": "a", "verifier_result": {"rewards": {"reward": 0}}}], "result.json")
    saved(
        tmp_path, [{"type": own, "message": {"content": "Hi."}} for own in ("user", "assistant")], "s.jsonl"
    )
    assert [log.id for log in read_logs(tmp_path)] == ["s"]
    assert "old.jsonl: holds no run" in caplog.text and "result.json: holds no run" in caplog.text
    with pytest.raises(InputError, match="holds no logs"):
        read_logs(summary)


def test_appended_streams_are_runs_and_a_stray_line_is_named(tmp_path, caplog):
    def stream(session, subtype):
        reply = {"type": "assistant", "message": {"content": "Hi."}, "session_id": session}
        return [reply, {"type": "result", "subtype": subtype, "session_id": session}]

    logs = read_logs(saved(tmp_path, [*stream("a", "success"), {"x": 1}, *stream("b", "error_max_turns")]))
    assert [(log.error, log.succeeded) for log in logs] == [(None, None), ("error_max_turns", False)]
    assert "unknown kind: line 3" in caplog.text


def test_codex_finds_the_request_and_the_failures(tmp_path):
    def asked(text):
        return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}

    payloads = [
        asked("# AGENTS.md instructions for /a\n\n<INSTRUCTIONS>\nBe brief.\n</INSTRUCTIONS>"),
        asked("# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nPaint.\n"),
        {"type": "reasoning", "summary": [], "encrypted_content": "AAAA"},
        {"type": "custom_tool_call", "call_id": "1", "name": "apply_patch", "input": "+red"},
        {"type": "custom_tool_call_output", "call_id": "1", "output": "apply_patch verification failed: no"},
        {"type": "function_call", "call_id": "2", "name": "shell", "arguments": "ls"},
        {"type": "function_call_output", "call_id": "2", "output": "Exit code: 2\nWall time: 1\nOutput:\nno"},
    ]
    lines = [{"type": "response_item", "payload": payload} for payload in payloads]
    lines.append({"type": "event_msg", "payload": {"type": "turn_aborted", "reason": "interrupted"}})
    (log,) = read_logs(saved(tmp_path, lines))
    assert [step.failed for step in log.steps] == [False, False, True, False, True, False]
    assert (log.task, log.error) == ("Paint.", "Interrupted by the user.")
    assert log.steps[4].content == "[error] Exit code 2\nno"


def test_the_events_that_codex_exec_first_printed(tmp_path):
    events = [
        {"type": "exec_command_begin", "call_id": "c", "command": ["cat", "tin"]},
        {"type": "exec_command_end", "call_id": "c", "stdout": "", "stderr": "no", "exit_code": 1},
        {"type": "agent_message", "message": "Gone."},
    ]
    (log,) = read_logs(saved(tmp_path, [{"prompt": "Paint."}, *({"id": "0", "msg": own} for own in events)]))
    assert shown(log) == [
        *("user: Paint.", "assistant: shell(cat tin)", "assistant (tool shell): [error] Exit code 1\nno"),
        "assistant: Gone.",
    ]


def test_atif_follows_sub_agents_and_continuations(tmp_path, caplog):
    def trajectory(agent, *steps, **more):
        return {"schema_version": "ATIF-v1.7", "agent": {"name": agent}, "steps": list(steps)} | more

    asked = {"source": "user", "message": "Rules.\nTask Description:\nPaint.\n\nCurrent terminal state:\n$"}
    results = [{"content": "5", "subagent_trajectory_ref": [{"trajectory_id": "t"}]}]
    inner = trajectory("helper", {"source": "agent", "message": "Five."}, trajectory_id="t")
    first = trajectory(
        *("lead", asked, {"source": "agent", "message": "Ask.", "observation": {"results": results}}),
        subagent_trajectories=[inner],
        continued_trajectory_ref="trajectory.cont-1.json",
    )
    later = trajectory("lead", asked | {"is_copied_context": True}, {"source": "agent", "message": "Done."})
    path = saved(tmp_path, [first], "trajectory.json")
    saved(tmp_path, [later], "trajectory.cont-1.json")
    (log,) = read_logs(tmp_path)
    assert shown(log)[1:] == ["lead: Ask.", "helper: Five.", "lead (tool): 5", "lead: Done."]
    assert (log.task, caplog.records) == ("Paint.", [])
    assert read_logs(path)[0].steps == log.steps
    (tmp_path / "trajectory.cont-1.json").unlink()
    read_logs(path)
    assert "not read: trajectory.cont-1.json" in caplog.text


def test_an_openhands_evaluation_gives_outcomes_and_keeps_the_solution_out(tmp_path, caplog):
    history = [
        {"id": 0, "source": "user", "action": "message", "args": {"content": "Paint."}},
        {"id": 1, "source": "agent", "action": "delegate", "args": {"agent": "Browser"}},
        {"id": 2, "source": "user", "action": "message", "args": {"content": "TASK: look"}},
        {"id": 3, "source": "agent", "action": "finish", "args": {"thought": "Five."}},
        {"id": 4, "source": "agent", "cause": 1, "observation": "delegate", "content": "5"},
    ]
    row = {"history": history, "test_result": {}, "instance": {"patch": "GOLD"}}
    rows = [
        row | {"instance_id": "a", "report": {"resolved": True}},
        row | {"instance_id": "b", "error": "Too many steps."},
        row | {"instance_id": "c", "history": None},
    ]
    logs = read_logs(saved(tmp_path, rows, "output.jsonl"))
    assert [(log.id, log.succeeded, log.error) for log in logs] == [
        ("a", True, None),
        ("b", False, "Too many steps."),
    ]
    assert shown(logs[0])[2:] == ["Browser: Five.", "agent (tool delegate): 5"]
    assert "GOLD" not in repr(logs) and "line 3: has no history" in caplog.text


def test_a_long_list_of_mini_swe_agents_messages(tmp_path):
    pair = [
        {"role": "assistant", "content": "THOUGHT: Look.\n```bash\nls\n```"},
        {"role": "user", "content": "<returncode>1</returncode>"},
    ]
    start = [{"role": "system", "content": "Paint well."}, {"role": "user", "content": "Paint."}]
    for turns in (1, 149, 199):
        (log,) = read_logs(saved(tmp_path, [start + pair * turns]))
        assert sum(step.failed for step in log.steps) == turns


def test_what_gemini_cli_keeps_when_it_compresses_is_read_once(tmp_path):
    turns = [
        *(("user", "Paint.", {}), ("gemini", "Red?", {"model": "m"})),
        ("user", [{"text": "<state_snapshot>Red.</state_snapshot>"}], {}),
        ("gemini", [{"text": "Got it. Thanks for the additional context!"}], {}),
        *(("user", [{"text": "Paint."}], {}), ("gemini", [{"text": "Red?"}], {})),
        *(("user", "Yes.", {}), ("Gemini", "Red?", {"model": "m"}), ("user", "Yes.", {})),
    ]
    records = [{"id": n, "type": kind, "content": said} | more for n, (kind, said, more) in enumerate(turns)]
    (log,) = read_logs(saved(tmp_path, [{"sessionId": "s", "projectHash": "0"}, *records]))
    assert [step.source for step in log.steps] == ["0", "1", "2", "6", "7", "8"]


def test_a_claude_code_turn_of_an_odd_type_is_read_or_named(tmp_path, caplog):
    lines = chained(("User", "Paint.", {}), ("painter", "Hm.", {}), ("assistant", "Done.", {}))
    (log,) = read_logs(saved(tmp_path, lines))
    assert shown(log) == ["user: Paint.", "assistant: Done."]
    assert "unknown kind: line 2" in caplog.text


def test_a_subagents_folder_without_agents_gives_no_warning(tmp_path, caplog):
    (tmp_path / "run/subagents/model-calls").mkdir(parents=True)
    read_logs(saved(tmp_path, chained(("user", "Paint.", {}), ("assistant", "Done.", {}))))
    assert not caplog.records


def test_atif_is_known_by_its_steps_and_has_inline_sub_agents(tmp_path):
    steps = [
        {"step_id": 1, "source": "user", "message": "Paint."},
        {"step_id": 2, "source": "agent", "message": "Five.", "extra": {"is_sidechain": True}},
        {"step_id": 3, "source": "agent", "message": "Done."},
    ]
    (log,) = read_logs(
        saved(tmp_path, [{"schema_version": "1.4", "agent": {"name": "lead"}, "steps": steps}])
    )
    assert shown(log) == ["user: Paint.", "subagent: Five.", "lead: Done."]
