"""Message lists, tables and homemade loops as people save them, and their system prompts."""

import csv
import json
import random
from pathlib import Path

import pytest
from made_logs import ANSWERED, ASKED, CHAT, says
from support import whowhen, write_rows

from whowhen import read_logs

READERS = Path(__file__).parent / "inputs" / "readers"
FERRIES = "How many ferries leave Port Wren on Sunday?"
RULE = "Never cancel a booking."


def steps(row):
    """Each step's speaker, or for a result its tool in brackets, with its text."""
    return [
        (
            f"[{step['tool']}]" + "!" * step["failed"] if step["kind"] == "tool" else step["agent"],
            step["content"],
        )
        for step in row["steps"]
    ]


def shown(path):
    result = whowhen("show", path, "--json")
    assert result.err == ""
    return result.rows()


@pytest.fixture
def show(tmp_path):
    return lambda *lines: shown(write_rows(tmp_path / "runs.jsonl", lines))


EXPECTED = {
    "04-tool-calls-as-strings.jsonl": [
        ("system", "Use the tools."),
        ("user", FERRIES),
        ("assistant", 'timetable({"day": "Sunday"})'),
        ("[timetable]", "09:00, 15:00"),
        ("assistant", "Three."),
    ],
    "09-one-model-call-a-row.csv": [
        ("user", FERRIES),
        ("clerk", "Three sailings."),
        ("writer", "Sunday has three ferries."),
    ],
    "14-observation-on-the-step.json": [
        ("user", FERRIES),
        ("agent", 'I will open the timetable.\nshell({"cmd": "cat ferries.txt"})'),
        ("[shell]", "Sunday: 09:00, 15:00"),
        ("agent", "Three ferries leave."),
    ],
    "15-result-in-unknown-part.json": [
        ("user", "Build the tide app."),
        ("assistant", 'shell_command({"command":"make"})'),
        ("[shell_command]!", "Exit code: 1\nOutput:\nno rule for tides.o"),
        ("assistant", "It is built, and the tide app is ready for you to run."),
    ],
    "16-gemini-error-report.json": [
        ("user", "hey"),
        ("assistant", "Hello. What shall we do?"),
        ("user", "Add a Sunday column to the timetable."),
        ("assistant", 'replace({"file_path": "timetable.html"})'),
        ("[replace]", "Changed 1 place."),
        ("assistant", "The column is there now."),
        ("user", "There is still no Sunday column."),
    ],
    "17-think-act-observe.json": [
        ("assistant", "Open the timetable.\ntimetable(Sunday)"),
        ("[timetable]", "09:00, 15:00"),
        ("assistant", "That makes three.\nFinish(Three.)"),
    ],
    "18-trl-stepwise.jsonl": [
        ("assistant", "The board lists 09:00 and 15:00."),
        ("assistant", "That makes three."),
        ("assistant", "So three ferries leave."),
    ],
    "21-arguments-under-args.json": [
        ("user", "When is high tide?"),
        ("assistant", 'read_file({"file_path": "tides.txt"})'),
        ("[read_file]", "High: 09:10"),
        ("assistant", "At 10:09."),
    ],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_an_input_gives_its_steps_and_reads_back(name, show):
    (row,) = shown(READERS / name)
    assert steps(row) == EXPECTED[name]
    assert show(row) == [row]


def test_the_inputs_keys():
    (calls,), (stepwise,), (dojo,) = (shown(*READERS.glob(f"{number}-*")) for number in ("09", "18", "21"))
    assert (calls["id"], calls["task"]) == ("run-1", FERRIES)
    assert (
        calls["instructions"].startswith("For clerk:\nYou count") and "For writer:" in calls["instructions"]
    )
    assert (stepwise["task"], stepwise["label"]["step"], dojo["succeeded"]) == (FERRIES, 1, False)


def test_n8n_is_refused_by_name(tmp_path):
    whowhen("show", path := READERS / "12-n8n-execution.json").refused("an n8n execution")
    page = {"data": [json.loads(path.read_text())], "nextCursor": None}
    whowhen("show", write_rows(tmp_path / "page.json", [page])).refused("an n8n execution")


CALL = {"name": "count", "arguments": {"aisle": 4}}


@pytest.mark.parametrize(
    "keys",
    [
        {"tool_calls": json.dumps([CALL])},
        {"tool_calls": [{"function": json.dumps(CALL)}]},
        {"tool_calls": [{"function": "count", "parameters": {"aisle": 4}}]},
        {"tool_calls": ['count({"aisle": 4})']},
        {"tool_calls": CALL},
        {"tool_calls": [{"id": "c1", "tool": "count", "aisle": 4}]},
        {"tool_call": CALL},
        {"function_call": json.dumps(CALL)},
    ],
)
@pytest.mark.parametrize(
    "result", [{"observation": "12"}, {"tool_results": [{"name": "count", "output": "12"}]}]
)
def test_calls_and_their_results_on_one_message(show, keys, result):
    messages = [ASKED, says("assistant", None) | keys | result]
    expected = [("assistant", 'count({"aisle": 4})'), ("[count]", "12")]
    rows = show({"id": "a", "messages": messages}, {"id": "b", "messages": list(map(json.dumps, messages))})
    assert [steps(row)[1:] for row in rows] == [expected] * 2


def test_a_reply_as_text_beside_its_request(show):
    asked, answered = show(
        {"prompt": [ASKED], "response": "Twelve."}, {"messages": [ASKED, ANSWERED], "output": "done"}
    )
    assert (steps(asked)[1:], len(answered["steps"])) == ([("assistant", "Twelve.")], 2)


def test_a_tasks_name_is_not_its_text(show):
    (row,) = show({"task": "easy_refund", "messages": CHAT})
    assert (row["task"], row["meta"]) == (ASKED["content"], {"task_name": "easy_refund"})
    assert show(row) == [row]


def test_a_table_with_the_arguments_in_another_column(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "actor,message,tool_call,observation\nuser,Count.,,\nclerk,{},stock,\ntool,3,stock,\nclerk,More.,count(4),12\n"
    )
    (row,) = shown(path)
    assert steps(row)[1:] == [
        ("clerk", "stock({})"),
        ("[stock]", "3"),
        ("clerk", "More.\ncount(4)"),
        ("[count]", "12"),
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [{"thought": "Look.", "action": "count[4]", "observation": "12"}, {"final_answer": "Done."}],
        [
            {"step": 1, "reasoning": "Look.", "action": {"action_type": "count", "payload": 4}, "result": 12},
            {"step": 2, "thought": "Done.", "action": None},
        ],
        [
            {"thought": "Look.", "tool": "count", "tool_input": "4"},
            {"type": "observation", "content": "12"},
            {"type": "final_answer", "content": "Done."},
        ],
    ],
)
def test_spellings_of_a_loop(show, rows):
    (row,) = show({"task": "Count.", "success": False, "log": rows})
    assert steps(row) == [("assistant", "Look.\ncount(4)"), ("[count]", "12"), ("assistant", "Done.")]
    assert (row["task"], row["succeeded"]) == ("Count.", False)


def test_an_observation_before_the_action_is_what_the_agent_saw(show):
    (row,) = show(
        {"observation": "A hall.", "action": "go north"}, {"observation": "A wall.", "action": "give up"}
    )
    assert [step["content"] for step in row["steps"]] == ["A hall.", "go north", "A wall.", "give up"]


def test_an_answer_beside_a_loop_is_its_last_step_once(show):
    rows = [{"thought": "Look.", "action": {"count": {"aisle": 4}}, "observation": "12"}]
    beside, inside = show(
        {"task": "Count.", "steps": rows, "final_answer": "Ten."},
        {"task": "Count again.", "steps": [*rows, {"thought": "Ten."}], "final_answer": "Ten."},
    )
    expected = [("assistant", 'Look.\ncount({"aisle": 4})'), ("[count]", "12"), ("assistant", "Ten.")]
    assert steps(beside) == steps(inside) == expected


def test_runs_with_an_agent_and_a_number_are_not_model_calls(show):
    about = {"agent": "clerk", "iteration": 3, "output": "Twelve."}
    assert len(show(*[about | {"id": own, "messages": CHAT} for own in "ab"])) == 2
    assert len(show(*[about | {"id": own, "prompt": [ASKED], "reward": 0} for own in "ab"])) == 2


def test_messages_outrank_a_summary_of_their_actions(show):
    (row,) = show({"dialogue": CHAT, "actions": [{"action": "count", "observation": "12"}] * 9})
    assert steps(row) == steps(*show(CHAT))


def test_a_label_on_a_loop_may_count_rows_so_it_is_not_used(tmp_path):
    run = json.loads((READERS / "17-think-act-observe.json").read_text()) | {"mistake_step": 1}
    result = whowhen("show", write_rows(tmp_path / "a.json", [run]), "--json")
    assert result.rows()[0]["label"] is None and "stale" in result.err


@pytest.mark.parametrize("seed", range(4))
def test_random_loops_are_told_apart_in_json_and_in_a_table(tmp_path, show, seed):
    rng = random.Random(seed)
    lengths = [rng.randint(2, 4) for _ in range(3)]
    rows = [
        {"run_id": f"r{run}" * (seed % 2), "step": step, "action": f"go{run}", "observation": f"room {step}"}
        for run, length in enumerate(lengths)
        for step in range(length)
    ]
    expected = [
        [
            own
            for step in range(length)
            for own in (("assistant", f"go{run}()"), (f"[go{run}]", f"room {step}"))
        ]
        for run, length in enumerate(lengths)
    ]
    if seed % 2:
        rng.shuffle(rows)
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    assert sorted(map(steps, show(*rows))) == sorted(map(steps, shown(path))) == expected


def test_model_calls_that_repeat_their_history_give_each_turn_once(show):
    history = [says("system", RULE), *CHAT]
    rows = [
        {"agent": "assistant", "step": step, "messages": history[:end], "response": history[end]}
        for step, end in enumerate((2, 4))
    ]
    (row,) = show(*rows)
    assert (steps(row), row["instructions"]) == (steps(*show(CHAT)), RULE)


def test_a_graphs_nodes(show):
    nodes = [
        ("planner", "Count.", "", [CALL]),
        ("tools", "", "12", []),
        ("writer", "12", "Twelve.", ["count"]),
    ]
    keys = ("step", "node", "input", "output", "tool_calls")
    (row,) = show({"trajectory": [dict(zip(keys, (at, *own), strict=True)) for at, own in enumerate(nodes)]})
    assert steps(row) == [
        ("user", "Count."),
        ("planner", 'count({"aisle": 4})'),
        ("[count]", "12"),
        ("writer", "Twelve."),
    ]


@pytest.mark.parametrize(
    "keys",
    [
        {"system": RULE},
        {"system": [{"type": "text", "text": RULE, "cache_control": {"type": "ephemeral"}}]},
        {"system": [{"text": RULE}, {"cachePoint": {"type": "default"}}]},
        {"instructions": [says("developer", [{"type": "input_text", "text": RULE}])]},
        {"systemInstruction": {"role": "user", "parts": [{"text": RULE}]}},
        {"config": {"system_instruction": RULE}},
        {"System Prompt": {"clerk": RULE, "writer": RULE}},
        {"system_message": RULE, "policy": RULE},
    ],
)
def test_a_system_prompt_is_kept_and_moves_no_step(show, keys):
    plain, flat, nested = show(
        {"id": "a", "messages": CHAT},
        {"id": "b", "messages": CHAT} | keys,
        {"id": "c", "request": {"messages": CHAT} | keys},
    )
    for row in (flat, nested):
        assert (row["instructions"], row["steps"], row["meta"]) == (RULE, plain["steps"], {})


def test_prompts_by_agent_names_and_prompts_that_are_steps(show):
    by_agent, names, step = show(
        {"messages": CHAT, "system_prompt": {"clerk": RULE, "writer": ["Be brief."]}},
        {"messages": CHAT, "system": "Magentic One", "policy": "greedy", "system_prompt": {"version": "v3"}},
        {"messages": [says("system", RULE), *CHAT], "system": RULE},
    )
    assert by_agent["instructions"] == f"For clerk:\n{RULE}\n\nFor writer:\nBe brief."
    assert (names["instructions"], names["meta"]["policy"], step["instructions"]) == (None, "greedy", None)


def test_pydantic_ais_instructions(show):
    asked = {
        "kind": "request",
        "instructions": RULE,
        "parts": [{"part_kind": "user-prompt", "content": "Hi"}],
    }
    (row,) = show([asked, {"kind": "response", "parts": [{"part_kind": "text", "content": "Hello"}]}] * 2)
    assert (row["instructions"], len(row["steps"])) == (RULE, 4)


def test_who_and_when_is_read_as_its_hub_copy_is(tmp_path):
    (folder := tmp_path / "Algorithm-Generated").mkdir()
    write_rows(folder / "1.json", [{"history": CHAT, "system_prompt": {"assistant": RULE}}])
    assert read_logs(folder)[0].instructions is None


def test_logs_in_which_no_agent_speaks_are_refused(tmp_path):
    path = write_rows(tmp_path / "a.json", [{"messages": [says("system", RULE), ASKED], "reward": 0}])
    whowhen("attribute", path, "--model", "evidence").refused("no agent says anything", "'system', 'user'")
    assert whowhen("show", path, "--json", "--kind", "user=agent").rows()
    write_rows(path, [[ASKED, says("assistant", "")]])
    whowhen("show", path).refused("every step of 'assistant' is empty")


def test_runs_that_broke_off_count_as_failures_and_get_no_answer(tmp_path):
    runs = [
        {"id": "good", "messages": CHAT, "success": False},
        {"id": "asked", "messages": [ASKED], "error": "HTTP 529"},
        {"id": "empty", "task": "Count.", "messages": [], "error": "HTTP 529"},
        {"id": "odd", "messages": [ASKED], "success": False},
    ]
    result = whowhen("attribute", write_rows(tmp_path / "a.jsonl", runs), "--model", "evidence", "--json")
    answers = [(row["failed"], row["cause"]) for row in result.rows()]
    assert answers == [(True, None), *[(True, "no agent took a turn")] * 3]
    assert result.err.count("no agent says anything") == 1 and "line 4" in result.err
