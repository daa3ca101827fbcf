"""What agent frameworks and benchmarks save."""

import json
from pathlib import Path

import pytest
from framework_logs import RUN, WRITERS, adk_event, adk_result, tau, tau2
from random_runs import random_run, reading, survives_damage

from whowhen import InputError, read_logs

HERE = Path(__file__).parent
TINS, STOCKED = "How many tins of paint cover the 30 m2 wall?", "Is aisle 4 stocked?"


@pytest.fixture
def read(tmp_path):
    def read(value, **options):
        (path := tmp_path / "run.json").write_text(json.dumps(value))
        return read_logs(path, **options)

    return read


def user(text):
    return ("user", "user", None, False, text)


def said(agent, text):
    return (agent, "agent", None, False, text)


def got(agent, tool, text):
    return (agent, "tool", tool, text.startswith("[error]"), text)


def texts(log):
    return [(step.speaker, step.content) for step in log.steps]


def painted(agent):
    call, result = 'coverage({"paint": "matt"})', "One tin covers 5 m2."
    return [user(TINS), said(agent, call), got(agent, "coverage", result), said(agent, "Buy 5 tins.")]


def counted(agent, error):
    return [
        *(said(agent, 'count({"aisle": 4})'), got(agent, "count", "40 boxes")),
        *(said(agent, 'count({"aisle": 5})'), got(agent, "count", f"[error] {error}")),
    ]


ADK = [
    user(STOCKED),
    said("triage", 'transfer_to_agent({"agent_name": "clerk"})'),
    got("triage", "transfer_to_agent", '{"result": null}'),
    said("clerk", 'Count first.\ncount({"aisle": 4})'),
    *counted("clerk", '{"status": "error", "error_message": "scanner offline"}')[1:],
    said("clerk", "It has 99 boxes."),
]
RAISED = (
    "Error executing tool 'count' with arguments {'aisle': 5}: RuntimeError: scanner offline\n"
    "Please try again or use another tool"
)
FINAL = [
    said("assistant", 'final_answer({"answer": "99 boxes"})'),
    got("assistant", "final_answer", "99 boxes"),
]

# A file's outcomes, and its first run's error and steps.
FILES = {
    "inputs/formats/adk.json": ([None], None, painted("Painter")),
    "inputs/formats/adk-state-event.json": ([None], None, painted("Painter")),
    "inputs/formats/inspect.json": ([False, True], None, painted("assistant")),
    "inputs/formats/inspect.eval": ([False], None, painted("assistant")),
    "inputs/formats/tau2.json": ([False, True], None, painted("assistant")),
    "inputs/formats/crewai.json": (
        [None],
        None,
        [
            user("Find how much one tin covers."),
            said("Researcher", "One tin covers 5 m2."),
            user("Work out the tins for 30 m2."),
            said("Estimator", "Buy 5 tins."),
        ],
    ),
    "inputs/formats/smolagents-steps.json": (
        [None],
        None,
        [
            user(TINS),
            said("assistant", "Look it up. <code>print(coverage())</code>"),
            got("assistant", "python_interpreter", "One tin covers 5 m2."),
            said("assistant", "<code>final_answer(5)</code>"),
            got("assistant", "python_interpreter", "5"),
        ],
    ),
    "inputs/formats/smolagents-messages.json": (
        [None],
        None,
        [
            user(TINS),
            said("assistant", "Look it up."),
            said("assistant", 'coverage(paint="matt")'),
            got("assistant", None, "One tin covers 5 m2."),
            said("assistant", "Buy 5 tins."),
        ],
    ),
    "inputs/frameworks/agents_sdk_run_state.json": (
        [None],
        None,
        [
            user(STOCKED),
            said("clerk", 'count({"aisle":4})'),
            got("clerk", "count", "40"),
            said("clerk", "It has 99 boxes."),
        ],
    ),
    "inputs/frameworks/langgraph_state_history.json": ([None], None, [user(STOCKED), said("clerk", "Yes.")]),
    "produced/adk-session.json": (
        [False],
        "RuntimeError: no such aisle",
        [*ADK, user("And aisle 6?"), said("clerk", 'count({"aisle": 6})')],
    ),
    "produced/adk.evalset_result.json": ([False], None, ADK),
    "produced/agents-sdk-state.json": (
        [None],
        None,
        [
            user(STOCKED),
            said("triage", "transfer_to_clerk({})"),
            got("triage", "transfer_to_clerk", '{"assistant": "clerk"}'),
            *counted("clerk", "An error occurred while running the tool."),
            said("clerk", "It has 99 boxes."),
        ],
    ),
    "produced/crewai-log.json": (
        [None, False],
        None,
        [
            user("Count aisle 4."),
            said("Clerk", "40"),
            user("Write the report."),
            said("Writer", "It has 99 boxes."),
        ],
    ),
    "produced/crewai-output.json": (
        [None],
        None,
        [
            user("Count aisle 4."),
            said("Clerk", 'Thought: Count it.\nAction: count\nAction Input: {"aisle": 4}'),
            got("Clerk", "count", "40 boxes"),
            said("Clerk", "40"),
            user("Write the report."),
            said("Writer", "It has 99 boxes."),
        ],
    ),
    "produced/inspect-agents.eval": (
        [False] * 3,
        None,
        [
            user(STOCKED),
            said("triage", "transfer_to_clerk({})"),
            got("triage", "transfer_to_clerk", "Successfully transferred to clerk."),
            *counted("clerk", "scanner offline"),
            said("clerk", "It has 99 boxes. " * 9),
        ],
    ),
    "produced/langgraph-history.json": (
        [False],
        "auditor: RuntimeError('no ledger')",
        [
            user(STOCKED),
            said("clerk", 'count({"aisle": 4})'),
            got("clerk", "count", "[error] scanner offline"),
            said("writer", "It has 99 boxes."),
        ],
    ),
    "produced/smolagents-calls.json": (
        [None],
        None,
        [user("Count aisle 4."), *counted("assistant", f"AgentToolExecutionError: {RAISED}"), *FINAL],
    ),
    "produced/smolagents-chat.json": (
        [None],
        None,
        [
            user("Count aisle 4."),
            *counted("assistant", "")[:2],
            got("assistant", None, f"[error] {RAISED}"),
            *FINAL,
        ],
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_gives_its_reading_with_no_flag_and_no_warning(name, caplog):
    outcomes, error, steps = FILES[name]
    logs = read_logs(HERE / name)
    assert reading(logs[0]) == steps and all(step.source for step in logs[0].steps)
    assert (logs[0].task, logs[0].error, [log.succeeded for log in logs]) == (steps[0][-1], error, outcomes)
    assert not caplog.text


@pytest.mark.parametrize("name", WRITERS)
def test_a_random_run_reads_back(name, read, caplog):
    write, failures = WRITERS[name]
    for seed in range(8):
        run = random_run(seed)
        (log,) = read(write(run), format=name.split()[0] if seed % 2 else None)
        assert (log.task, reading(log)) == (run.task, run.steps(failures=failures))
    assert not caplog.text


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".json")])
def test_a_damaged_file_gives_a_message_and_no_traceback(name, tmp_path):
    survives_damage([json.loads((HERE / name).read_text())], tmp_path / "run.json", attempts=20)


def test_a_streamed_adk_reply_is_read_once_even_if_the_stream_broke(read):
    pieces = [adk_event("clerk", {"text": text}, partial=True) for text in ("Ye", "s.")]
    (log,) = read(
        [*pieces, adk_event("clerk", {"text": "Yes."}), adk_event("user", {"text": "Sure?"}), *pieces]
    )
    assert texts(log) == [("clerk", "Yes."), ("user", "Sure?"), ("clerk", "Yes.")]


def test_an_adk_error_that_the_run_outlived_is_a_step(read):
    asked, failed = (
        adk_event("user", {"text": "Hi"}),
        adk_event("clerk", {}, {"text": None}, errorCode="SAFETY"),
    )
    (log,) = read([asked, failed, asked, adk_event("clerk", output={"boxes": 4})])
    assert texts(log) == [("user", "Hi"), ("system", "SAFETY"), ("user", "Hi"), ("clerk", '{"boxes": 4}')]
    assert log.error is None


def test_adk_keeps_state_and_the_expected_reply_out_of_the_steps():
    (session,), (result,) = (
        read_logs(HERE / "produced" / name) for name in ("adk-session.json", "adk.evalset_result.json")
    )
    assert (session.id, session.meta["appName"]) == ("s1", "shop") and "card" not in repr(session)
    assert session.started and (result.task_id, result.correct_answer) == ("aisle-4", "Yes, forty.")


def test_an_adk_result_prefers_its_session_which_names_every_agent(read):
    result = adk_result(RUN)
    result["eval_case_results"][0]["session_details"] = {"events": [adk_event("clerk", {"text": "Yes."})]}
    assert texts(read(result)[0]) == [("clerk", "Yes.")]


def test_crewai_runs_with_other_inputs_are_told_apart_by_the_pause(read):
    entries = [
        {"timestamp": f"2030-01-01 00:{time}", "task": task, "agent": agent, "status": status, "output": "40"}
        for task, time in (("Count 4.", "00:00"), ("Report 4.", "00:01"), ("Count 5.", "07:00"))
        for agent, status in (("Manager", "started"), ("None", "completed"))
    ]
    logs = read(entries)
    assert [(log.task, len(log.steps)) for log in logs] == [("Count 4.", 4), ("Count 5.", 2)]
    assert logs[0].steps[1].agent == "Manager"


def test_a_crewai_task_leaves_out_its_agent_s_earlier_tasks(read):
    turns = [
        "Current Task: Count 4.",
        "40",
        "Current Task: Count 5.",
        "Action: count\nObservation: I encountered an error",
    ]
    messages = [
        {"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, turns, strict=True)
    ]
    (log,) = read(
        [
            {
                "description": "Count 5.",
                "expected_output": "A number.",
                "agent": "Clerk",
                "raw": "0",
                "messages": messages,
            }
        ]
    )
    assert reading(log)[1:] == [
        said("Clerk", "Action: count"),
        got("Clerk", "count", "[error] I encountered an error"),
        said("Clerk", "0"),
    ]
    assert log.correct_answer is None


def test_a_crashed_tau_trial_costs_only_itself(read, caplog):
    (log,) = read([tau(RUN), tau(RUN) | {"traj": [], "info": {"error": "rate limit"}}])
    assert log.succeeded is False and "Secret" not in repr(log)
    assert "item 1: a run with no steps was passed over. It ended with 'rate limit'." in caplog.text


def test_tau2_gives_a_result_to_its_caller_and_flags_it_without_changing_its_text(read):
    messages = [
        {"role": "user", "content": None, "tool_calls": [{"id": "a", "name": "reboot", "arguments": {}}]},
        {
            "role": "tool",
            "tool_messages": [{"role": "tool", "id": "a", "content": "Error: off", "error": True}],
        },
    ]
    (log,) = read(tau2(RUN, messages=messages, termination_reason="too_many_errors"))
    assert (reading(log)[1], log.error) == (("user", "tool", "reboot", True, "Error: off"), "too_many_errors")


def test_the_ticks_of_a_voice_run_are_joined_into_turns(read):
    ticks = [
        {"user_chunk": {"content": "Is it ", "audio_content": "QUJD"}, "agent_chunk": {"content": None}},
        {"user_chunk": {"content": "stocked?"}, "agent_chunk": {"content": "Let me "}},
        {
            "agent_chunk": {"content": "see."},
            "agent_tool_calls": [{"id": "a", "name": "count", "arguments": {}}],
        },
        {"agent_tool_results": [{"role": "tool", "id": "a", "content": "40"}]},
        {"user_chunk": {"content": "Thanks."}},
    ]
    (log,) = read(tau2(RUN, messages=None, ticks=ticks))
    assert [step.content for step in log.steps] == [
        "Is it stocked?",
        "Let me see.",
        "count({})",
        "40",
        "Thanks.",
    ]


def test_a_smolagents_run_that_ran_out_of_steps_keeps_its_plan_errors_and_last_answer():
    (log,) = read_logs(HERE / "produced/smolagents-result.json")
    assert [step.note for step in log.steps] == [
        "",
        "plan",
        *["", "tool python_interpreter"] * 2,
        "",
        "tool",
        "",
    ]
    assert [index for index, step in enumerate(log.steps) if step.failed] == [5, 7]
    assert (log.steps[-1].content, log.error) == (
        "It has 99 boxes.",
        "AgentMaxStepsError: Reached max steps.",
    )


def snapshot(name, parent, values, node):
    config, before = ({"configurable": {"thread_id": "t", "checkpoint_id": own}} for own in (name, parent))
    return [values, [node], config, {}, None, before, [], []]


def test_a_langgraph_history_keeps_trimmed_messages_and_drops_given_up_branches(read, caplog):
    asked, first, second = (
        {"type": kind, "content": text, "id": text}
        for kind, text in (("human", "Hi"), ("ai", "No."), ("ai", "Yes."))
    )
    states = [("3", "1", [second]), ("2", "1", [asked, first]), ("1", None, [asked])]
    (log,) = read([snapshot(name, parent, {"messages": own}, "model") for name, parent, own in states])
    assert texts(log) == [("user", "Hi"), ("assistant", "Yes.")] and "passed over 1 states" in caplog.text


def test_a_langgraph_state_without_messages_gives_each_node_s_changes(read):
    states = [
        ({"aisle": 4, "notes": ["a", "b"]}, "end"),
        ({"aisle": 4, "notes": ["a"]}, "writer"),
        ({"aisle": 4}, "clerk"),
    ]
    (log,) = read([{"values": values, "next": [node]} for values, node in states])
    assert texts(log) == [("user", "aisle: 4"), ("clerk", 'notes: ["a"]'), ("writer", 'notes: ["b"]')]


def test_printed_messages_in_a_langgraph_history_are_refused_with_the_cure(read):
    with pytest.raises(InputError, match="dumpd"):
        read([snapshot("1", None, {"messages": ["content='Hi' id='1'"]}, "model")])


def test_an_adk_eval_set_without_replies_is_refused_with_the_cure(read):
    turn = {"user_content": {"parts": [{"text": "Hi"}]}}
    with pytest.raises(InputError, match="adk eval"):
        read({"eval_set_id": "s", "eval_cases": [{"conversation": [turn]}]})


def test_smolagents_own_prompt_after_a_plan_is_not_the_user_s(read):
    texts = ("New task:\nCount.", "Now proceed and carry out this plan.")
    asked = [{"role": "user", "content": [{"type": "text", "text": text}]} for text in texts]
    (log,) = read([*asked, {"role": "assistant", "content": "Four."}])
    assert [step.kind for step in log.steps] == ["user", "system", "agent"]
