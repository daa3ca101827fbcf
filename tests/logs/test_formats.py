import base64
import json
import random

import pytest
from made_logs import (
    AGENTCHAT,
    ANSWER,
    ANSWERED,
    ASKED,
    CALL,
    CHAT,
    CONSTRUCTED,
    COUNTED,
    EXAMPLES,
    PARTS,
    TASK,
    calls,
    genai_agent,
    genai_chat,
    genai_spans,
    genai_tool,
    inference_llm,
    inference_span,
    log_records,
    observation,
    otlp,
    otlp_span,
    pairs,
    says,
    sdk_span,
    smith_llm,
    smith_run,
)
from support import whowhen, write_rows

from whowhen import read_logs
from whowhen.logs.formats.runs import FORMATS


@pytest.fixture
def show(tmp_path):
    def shown(*documents, options=()):
        return whowhen("show", write_rows(tmp_path / "run.json", documents), "--json", *options)

    return shown


def turns(result):
    (row,) = result.rows()
    return [(step["agent"], step["note"], step["content"]) for step in row["steps"]]


def contents(result):
    return [content for _, _, content in turns(result)]


def agents(result):
    return [agent for agent, _, _ in turns(result)]


def the_run(agent):
    return [("user", "", TASK), (agent, "", CALL), (agent, "tool count", "7"), (agent, "", ANSWER)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_format_gives_the_same_run_and_converts(show, name):
    documents, agent = EXAMPLES[name]
    result = show(*documents)
    assert (turns(result), result.rows()[0]["task"], result.err) == (the_run(agent), TASK, "")
    assert "SECRET" not in result.out
    forced = max((known for known in FORMATS if name.startswith(known)), key=len)
    assert show(*documents, options=["--format", forced.upper()]).out == result.out
    assert show(*result.rows()).out == result.out


def test_a_format_overrides_recognition_or_is_refused(show):
    plain = show(CHAT, options=["--format", "plain"])
    assert agents(plain) == ["user", "assistant", "tool", "assistant"] and "tool_calls" in plain.err
    show(CHAT, options=["--format", "csv"]).refused("--format", "langfuse")
    show(CHAT, options=["--format", "langfuse"]).refused("run.json", "Leave out --format")
    show(CHAT, options=["--format", "agentchat"]).refused("step 0", "Leave out --format")
    show(otlp(genai_spans()), options=["--format", "openai"]).refused("Leave out --format")


def test_steps_keep_their_place_in_the_file(show):
    def sources(*documents):
        return [step["source"] for step in show(*documents).rows()[0]["steps"]]

    assert sources([says("system", "Be brief."), *CHAT]) == ["0", "1", "2", "3", "4"]
    assert sources(*EXAMPLES["openai-agents"][0]) == ["g1", "g1", "f", "g2"]


def test_plain_messages_with_lines_about_the_run(show):
    messages = [{"step": n, "sender": a, "receiver": "B", "content": "Go."} for n, a in enumerate("AA", 1)]
    result = show({"task": TASK}, *messages, {"success": "False", "mistake_step": "1"})
    (row,) = result.rows()
    assert turns(result) == [("A", "-> B", "Go.")] * 2
    assert (row["id"], row["task"], row["succeeded"], row["label"]["step"]) == ("run", TASK, False, 1)
    assert "count messages from 0" in result.err


def test_runs_in_one_stream_of_messages_are_told_apart(show):
    named = [says("assistant", text, run_id=run) for run, text in zip("abab", "1234", strict=True)]
    assert [(row["id"], row["steps"][1]["content"]) for row in show(*named).rows()] == [
        ("a", "3"),
        ("b", "4"),
    ]
    counted = [says("assistant", str(index), step=step) for index, step in enumerate([0, 1, 2, 0, 1])]
    assert [len(row["steps"]) for row in show(*counted).rows()] == [3, 2]


@pytest.mark.parametrize(
    "around",
    [
        lambda runs: runs,
        lambda runs: [runs],
        lambda runs: [{"data": runs}],
        lambda runs: [dict(enumerate(runs))],
    ],
)
def test_a_file_can_hold_several_runs(show, around):
    rows = show(*around([{"messages": CHAT}, {"messages": [ASKED, ANSWERED]}])).rows()
    assert [len(row["steps"]) for row in rows] == [4, 2]


def test_broken_arguments_are_kept_as_they_were_and_media_is_left_out(show):
    image = {"type": "image_url", "image_url": {"url": "data:BYTES"}}
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "BYTES"}
    looked = says("user", [{"type": "text", "text": "Look."}, image])
    result = show([looked, calls(arguments='{"aisle": ') | {"content": [thought]}])
    assert contents(result) == ["Look.\n[image_url]", 'Hm.\ncount({"aisle": )']


def test_a_result_belongs_to_its_caller_and_name_is_the_tool(show):
    first, second = calls() | {"name": "A"}, calls("weigh", "c2") | {"name": "B"}
    result = show([first, second, COUNTED | {"name": "count"}, says("function", "9", name="weigh")])
    assert turns(result)[2:] == [("A", "tool count", "7"), ("B", "tool weigh", "9")]


def test_a_result_that_is_data_stays_whole(show):
    data = [{"type": "crate", "kilos": 3}]
    assert contents(show([calls(), COUNTED | {"content": data}]))[1] == json.dumps(data)


@pytest.mark.parametrize(
    ("output", "agent"),
    [
        ('{"assistant": "Till"}', "Till"),
        ("Successfully transferred to till", "till"),
        ("Queued", "assistant"),
    ],
)
def test_a_hand_off_names_the_next_agent(show, output, agent):
    result = show([calls("transfer_to_till"), COUNTED | {"content": output}, ANSWERED])
    assert agents(result) == ["assistant", "assistant", agent]


def test_unknown_response_items_keep_their_place(show):
    output = [
        {"type": "reasoning", "summary": [], "encrypted_content": "BYTES"},
        {"type": "novelty"},
        ANSWERED,
    ]
    assert contents(show({"input": TASK, "output": output})) == [TASK, "[reasoning]", "[novelty]", ANSWER]


def test_in_ag2_every_role_may_be_user(show):
    result = show([says("user", TASK, name="Boss"), says("user", ANSWER, name="Clerk")])
    assert (agents(result), result.rows()[0]["task"]) == (["Boss", "Clerk"], TASK)


def test_an_agent_keeps_its_first_spelling(show):
    assert agents(show([ANSWERED, says("USER", TASK), says("Assistant", "")])) == [
        "assistant",
        "USER",
        "assistant",
    ]


def test_a_list_stored_as_a_string_is_read(show):
    assert turns(show({"messages": json.dumps(CHAT)})) == the_run("assistant")


def test_a_saved_team_is_read_once(show):
    summary = {"source": "clerk", "content": "7", "type": "ToolCallSummaryMessage"}
    clerk = {"llm_context": {"messages": AGENTCHAT * 2}}
    result = show({"agent_states": {"clerk": clerk, "manager": {"message_thread": [*AGENTCHAT, summary]}}})
    assert turns(result) == [*the_run("clerk"), ("clerk", "summary of tools", "7")]
    assert "passed over agent_states.clerk.llm_context.messages" in result.err


def test_messages_is_the_run_where_a_state_has_several_lists(show):
    result = show({"scratch": CHAT * 2, "messages": CHAT})
    assert turns(result) == the_run("assistant") and "passed over scratch" in result.err


def test_repeats_go_by_id_or_prefix_and_a_loop_stays(show):
    by_id = show([CONSTRUCTED[0], *CONSTRUCTED, CONSTRUCTED[3]])
    assert contents(by_id) == [TASK, CALL, "7", ANSWER, ANSWER] and "repeat" in by_id.err
    states = show(*({"messages": CHAT[:count]} for count in (1, 2, 4)))
    assert turns(states) == the_run("assistant") and "2 earlier states" in states.err
    assert len(show({"id": "a", "messages": CHAT[:2]}, {"id": "b", "messages": CHAT}).rows()) == 2


def test_answers_and_labels_stay_out_of_the_steps_and_the_task(show):
    wrapper = {
        "task": {"question": "Count.", "answer": "SECRET"},
        "expected_output": [says("assistant", "SECRET")] * 9,
        "label": {"step": 3, "reason": "SECRET"},
        "turns": CHAT,
    }
    (row,) = show(wrapper).rows()
    assert (row["task"], row["label"]["agent"], len(row["steps"])) == ("Count.", "assistant", 4)
    assert "SECRET" in row["correct_answer"] and "SECRET" not in json.dumps(row["steps"])


@pytest.mark.parametrize(
    ("fields", "succeeded"),
    [
        ({}, None),
        ({"is_correct": True}, True),
        ({"Success": "false"}, False),
        ({"reward": 1.0}, True),
        ({"reward": 0}, False),
        ({"reward": 0.5}, None),
        ({"status": "success"}, None),
        ({"success": True, "is_correct": False}, False),
        ({"success": True, "mistake_step": 1}, False),
        ({"mistake_step": 1}, False),
    ],
)
def test_the_outcome_comes_from_a_clear_field(show, fields, succeeded):
    assert show({"messages": CHAT} | fields).rows()[0]["succeeded"] is succeeded


def test_an_injection_reads_back_and_is_checked(show):
    made = {"origin": "a", "kind": "wrong number", "verified": False}
    assert show({"messages": CHAT, "injection": made}).rows()[0]["injection"] == made
    for bad in ("yes", {"origin": "a"}, made | {"verified": "perhaps"}):
        show({"messages": CHAT, "injection": bad}).refused("injection", "`verified`")


def test_mixed_traces_are_separate_runs_and_one_without_text_is_named(show):
    spans = [*genai_spans(1), *genai_spans(2), otlp_span(1, 0, 1, 2, {"http.route": "/"}, trace=3)]
    random.Random(0).shuffle(spans)
    result = show(otlp(spans))
    assert sorted((int(row["id"]), len(row["steps"])) for row in result.rows()) == [(1, 4), (2, 4)]
    assert f"{3:032x}" in result.err


def test_log_records_find_their_span_across_hex_and_base64(show):
    span = otlp_span(171, 0, 1, 2, genai_chat())
    ids = {key: base64.b64encode(bytes.fromhex(span[key])).decode() for key in ("traceId", "spanId")}
    details = ids | {"attributes": pairs(genai_chat(PARTS[:1], PARTS[3]))}
    assert contents(show(otlp([span]), log_records([details]))) == [TASK, ANSWER]


def test_a_delegating_tool_answers_after_its_sub_agent(show):
    spans = [
        otlp_span(1, 0, 1, 20, genai_agent("boss")),
        otlp_span(2, 1, 2, 3, genai_chat([ASKED], calls("ask"))),
        otlp_span(3, 1, 4, 10, genai_tool("ask", result="Seven.")),
        otlp_span(4, 3, 5, 9, genai_agent("clerk")),
        otlp_span(5, 4, 6, 8, genai_chat([says("user", "Count.")], says("assistant", "Seven."))),
    ]
    assert turns(show(otlp(spans)))[2:] == [("clerk", "", "Seven."), ("boss", "tool ask", "Seven.")]


def test_failed_and_unasked_tools_are_steps(show):
    failed = otlp_span(3, 0, 4, 5, genai_tool(result=None)) | {"status": {"code": 2, "message": "No aisle"}}
    unasked = otlp_span(4, 0, 6, 7, genai_tool("weigh", "c2") | {"gen_ai.tool.call.arguments": "{}"})
    result = show(otlp([genai_spans()[2], failed, unasked]))
    assert contents(result)[2:] == ["[error] No aisle", "weigh({})\n7"]


def test_an_agent_without_traced_calls_speaks_for_itself(show):
    span = otlp_span(1, 0, 1, 2, genai_chat(PARTS[:1], PARTS[3]) | genai_agent("remote"))
    assert turns(show(otlp([span]))) == [("user", "", TASK), ("remote", "", ANSWER)]


def test_a_later_turn_of_the_user_is_a_step_and_a_relayed_reply_is_not(show):
    history = [ASKED, ANSWERED, says("user", "Sure?")]
    spans = [
        inference_llm(1, 0, 1, 2, history[:1], ANSWERED),
        inference_llm(2, 0, 3, 4, history, says("assistant", "Yes.")),
        inference_llm(3, 0, 5, 6, [ASKED, ANSWERED, says("user", "Yes.")], says("assistant", "Good.")),
    ]
    assert contents(show(spans)) == [TASK, ANSWER, "Sure?", "Yes.", "Good."]


def test_attribute_numbers_sort_as_numbers(show):
    history = [says("assistant" if n % 2 else "user", str(n)) for n in range(13)]
    assert contents(show([inference_llm(1, 0, 1, 2, history, ANSWERED)])) == [*map(str, range(13)), ANSWER]


def test_a_call_traced_twice_is_one_and_a_retry_is_two(show):
    outer, inner, retry = (
        inference_llm(own, 0, *times, [ASKED], ANSWERED)
        for own, times in enumerate([(1, 4), (2, 3), (4, 6)], 1)
    )
    assert contents(show([inner, outer])) == [TASK, ANSWER]
    assert contents(show([retry, inner, outer])) == [TASK, ANSWER, ANSWER]


def test_openinference_reads_alike_as_otlp_and_as_a_phoenix_table(show):
    (spans,), _ = EXAMPLES["openinference"]
    exported = [
        span | {"spanId": span["context"]["span_id"], "attributes": pairs(span["attributes"])}
        for span in spans
    ]
    table = [
        {key: span[key] for key in ("name", "parent_id", "start_time", "end_time")}
        | {f"{group}.{key}": item for group in ("context", "attributes") for key, item in span[group].items()}
        for span in spans
    ]
    assert turns(show(otlp(exported))) == turns(show(*table)) == the_run("clerk")


def test_langfuse_names_agents_by_graph_node_in_snake_case_too(show):
    fields = {"trace_id": "t", "type": "GENERATION", "input": [ASKED], "output": ANSWERED}
    spans = [
        fields
        | {"id": node, "start_time": f"2027-01-05 10:00:0{second}", "metadata": {"langgraph_node": node}}
        for node, second in (("writer", 2), ("model", 3), ("planner", 1))
    ]
    result = show({"id": "t", "observations": spans, "mistake_step": 2})
    assert agents(result) == ["user", "planner", "writer", "assistant"]
    assert result.rows()[0]["label"]["agent"] == "writer"


def test_langsmith_runs_may_be_nested_and_the_chain_names_the_agent(show):
    patch, post = smith_llm(["10", "11"], CONSTRUCTED[:1], CONSTRUCTED[3], None)
    root = smith_run(["10"], "chain", "Clerk", {}, {})[1]
    assert agents(show(root | {"child_runs": [patch | post]})) == ["user", "Clerk"]


@pytest.mark.parametrize(
    ("span", "cure"),
    [
        (otlp([otlp_span(1, 0, 1, 2, genai_chat())]), "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
        (inference_span(1, 0, 1, 2, "LLM", output__value="__REDACTED__"), "OPENINFERENCE_HIDE_OUTPUTS"),
        (observation("g", None, 1, "GENERATION", "Chat"), "/api/public/traces"),
        (smith_run(["10"], "llm", "Chat", {}, {}), "LANGSMITH_HIDE_OUTPUTS"),
        (
            [sdk_span("r", None, 1, type="response"), sdk_span("f", None, 2, type="function", output="7")],
            "to_input_list()",
        ),
    ],
)
def test_a_trace_without_text_names_the_setting(show, span, cure):
    show(span).refused("run.json", "no text", cure)


def test_a_long_chain_of_parents_that_closes_on_itself(tmp_path):
    count = 3000
    spans = [
        sdk_span(f"s{n}", f"s{(n + 1) % count}", 1, type="generation", output=[ANSWERED])
        for n in range(count)
    ]
    (log,) = read_logs(write_rows(tmp_path / "run.json", spans))
    assert len(log.steps) == count
