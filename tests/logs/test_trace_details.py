"""What a trace holds beside its replies: system prompts, lookups, evaluations, and signs of gaps."""

import json
from pathlib import Path

import pytest
from made_logs import (
    ANSWER,
    ANSWERED,
    ASKED,
    TASK,
    calls,
    event,
    genai_chat,
    genai_tool,
    inference_llm,
    inference_span,
    log_records,
    observation,
    otlp,
    otlp_span,
    pairs,
    says,
    smith_run,
)
from support import whowhen, write_rows

READERS = Path(__file__).parent / "inputs" / "readers"
RULE = "Never guess a count."
FERRIES = "user", "How many ferries leave Port Wren on Sunday?"
READINGS = {
    "05-subagent-beside-its-tool.json": [
        FERRIES,
        ("harbourmaster", 'ask_clerk({"day": "Sunday"})'),
        ("clerk", "I count three sailings."),
        ("harbourmaster", "I count three sailings."),
        ("harbourmaster", "Three ferries leave."),
    ],
    "06-placeholder-agent-name.json": [
        FERRIES,
        ("harbourmaster", "The clerk will count them."),
        ("clerk", "Three ferries leave."),
    ],
    "07-llamaindex-spans.json": [
        ("assistant", 'VectorIndexRetriever.retrieve(Sunday sailings)\n["Sunday: 09:00, 15:00"]'),
        FERRIES,
        ("assistant", "Three ferries leave.\nAll are on time."),
    ],
    "19-trace-with-rules.json": [
        ("user", "My ferry left yesterday without me."),
        ("assistant", "I am sorry. What is the ticket number?"),
        ("user", "It is F-204. I would like my money back."),
        ("assistant", "I have refunded ticket F-204."),
    ],
}


def contents(log):
    return [step.content for step in log.steps]


def chat(own=1, reply=ANSWERED, parent=0, **more):
    return otlp_span(own, parent, 2 * own, 2 * own + 1, genai_chat([ASKED], reply) | more)


def generation(given, said=ANSWERED, **more):
    return [observation("g", None, 1, "GENERATION", "Chat", given, said, **more)]


@pytest.mark.parametrize("name", READINGS)
def test_each_input_gives_its_right_reading(name):
    shown = whowhen("show", READERS / name, "--json")
    (row,) = shown.rows()
    assert (shown.err, [(step["agent"], step["content"]) for step in row["steps"]]) == ("", READINGS[name])
    rule = "Never refund a ferry ticket after its day of travel."
    assert row["instructions"] == (rule if "rules" in name else None)


@pytest.mark.parametrize("name", ["11a-langfuse-trace-table.json", "11b-langfuse-trace-table.csv"])
def test_a_table_of_traces_is_refused_with_its_cure(name):
    whowhen("show", READERS / name, "--json").refused("has no observations", "/api/public/v2/observations")


def test_a_table_of_traces_is_refused_even_if_its_inputs_are_messages(tmp_path):
    row = {"id": "t", "timestamp": "2027-01-01", "bookmarked": False, "input": [ASKED], "output": ANSWERED}
    whowhen("show", write_rows(tmp_path / "traces.jsonl", [row])).refused("has no observations")


def test_llamaindex_gives_its_agents_results_and_prompts(read):
    setup = json.dumps({"ev": "AgentSetup(input=[2 items], current_agent_name='clerk')"})
    template = json.dumps({"prompt": "PromptTemplate(template='{query}')"})
    counted = json.dumps({"blocks": [{"text": "7"}], "tool_name": "count", "raw_input": {}, "is_error": True})
    spans = [
        inference_span(1, 0, 0, 5, "CHAIN", "AgentWorkflow.run_agent_step", input__value=setup),
        inference_span(2, 1, 0, 1, "LLM", "OpenAI._prepare_chat_with_tools", output__value="{'tools': []}"),
        inference_span(3, 1, 1, 4, "LLM", "OpenAI.predict", input__value=template),
        inference_llm(4, 3, 2, 3, [ASKED], calls()),
        inference_span(5, 0, 6, 7, "TOOL", "FunctionTool.acall", tool__name="count", output__value=counted),
    ]
    steps = [(step.agent, step.content) for step in read(spans).steps]
    assert steps == [("user", TASK), ("clerk", 'count({"aisle": 4})'), ("clerk", "[error] 7")]


def test_a_label_by_number_is_not_used_where_the_steps_have_moved(tmp_path):
    labels = write_rows(tmp_path / "a.jsonl", [{"id": "a" * 32, "agent": "harbourmaster", "step": 3}])
    shown = whowhen("show", READERS / "05-subagent-beside-its-tool.json", "--labels", labels)
    assert "earlier releases numbered the steps" in shown.err


PARTS = [{"type": "text", "content": RULE}]
DETAILS = {"name": "details", "attributes": pairs({"gen_ai.system_instructions": PARTS})}
SYSTEM_PROMPTS = {
    "a message": generation([says("developer", RULE), ASKED]),
    "an attribute": otlp([chat(**{"gen_ai.system_instructions": json.dumps(PARTS)})]),
    "an event": otlp([chat() | {"events": [DETAILS]}]),
    "the agent's span": otlp(
        [
            otlp_span(9, 0, 0, 9, {"gen_ai.operation.name": "invoke_agent", "system_prompt": RULE}),
            chat(parent=9),
        ]
    ),
    "Anthropic": generation({"system": [{"type": "text", "text": RULE}], "messages": [ASKED]}),
    "Bedrock": generation({"kwargs": {"system": [{"text": RULE}], "messages": [ASKED]}}),
    "Responses": generation({"instructions": RULE, "input": [ASKED]}),
    "Responses' reply": generation([ASKED], {"instructions": RULE, "output": [ANSWERED]}),
    "Gemini": generation({"config": {"system_instruction": RULE}, "contents": [ASKED]}),
    "Gemini's parts": generation({"systemInstruction": {"parts": [{"text": RULE}]}, "contents": [ASKED]}),
    "twice": generation({"system": RULE, "messages": [says("system", RULE), ASKED]}),
    "OpenInference": [
        (span := inference_llm(1, 0, 1, 2, [ASKED], ANSWERED))
        | {"attributes": span["attributes"] | {"llm.invocation_parameters": json.dumps({"system": RULE})}}
    ],
    "LangSmith": smith_run(
        ["10"], "llm", "Chat", {"system": RULE, "messages": [ASKED]}, {"output": ANSWERED}
    ),
}


@pytest.mark.parametrize("name", SYSTEM_PROMPTS)
def test_the_system_prompt_is_kept_and_is_no_step(read, name):
    log = read(SYSTEM_PROMPTS[name])
    assert (log.instructions, contents(log)) == (RULE, [TASK, ANSWER])


def told(read, *prompts):
    spans = [
        chat(own, **{"gen_ai.agent.name": agent, "gen_ai.system_instructions": prompt})
        for own, (agent, prompt) in enumerate(prompts, 1)
    ]
    return read(otlp(spans)).instructions


def test_each_agent_has_its_prompt_once(read):
    assert told(read, ("a", RULE), ("b", "Check."), ("a", RULE)) == f"For a:\n{RULE}\n\nFor b:\nCheck."
    stamped = [("ab"[own % 2], f"It is 10:00:{own:02}, so {RULE}") for own in range(30)]
    assert told(read, *stamped) == stamped[0][1]
    policy = f"{RULE} Ask the clerk of that aisle before you order anything."
    moods = told(read, *(("a", f"{policy} Be {mood}.") for mood in ("kind", "brief", "calm", "firm", "dry")))
    assert (moods.count(RULE), "Be brief." in moods, moods[-2:]) == (1, True, "2]")


def test_text_that_adk_left_out_of_its_log_records_comes_from_its_span(read):
    request = {"gcp.vertex.agent.llm_request": json.dumps({"contents": [ASKED]})}
    span = otlp_span(1, 0, 1, 2, genai_chat(None, ANSWERED) | request)
    elided = log_records([event(1, "gen_ai.user.message", {"content": "<elided>"})])
    assert contents(read(otlp([span]) | elided)) == [TASK, ANSWER]


def test_a_printed_call_is_a_call(read):
    printed = """ResponseFunctionToolCall(arguments='{"aisle": 4}', call_id='c1', name='count', id='fc_1')"""
    spans = [chat(reply=says("assistant", printed)), otlp_span(2, 0, 5, 6, genai_tool())]
    assert contents(read(otlp(spans))) == [TASK, 'count({"aisle": 4})', "7"]


def test_retrieval_and_memory_are_tools(read):
    found = {"gen_ai.retrieval.query.text": "aisle 4", "gen_ai.retrieval.documents": [{"id": "d1"}]}
    kept = {"gen_ai.memory.records": '[{"content": "empty"}]'}
    spans = [
        otlp_span(own, 0, own, own, {"gen_ai.operation.name": operation} | more)
        for own, operation, more in [
            (4, "retrieval", found),
            (5, "upsert_memory", kept),
            (6, "retrieval", {}),
        ]
    ]
    assert [(step.tool, step.content) for step in read(otlp([chat(), *spans])).steps[2:]] == [
        ("retrieval", 'retrieval(aisle 4)\n[{"id": "d1"}]'),
        ("upsert_memory", 'upsert_memory()\n[{"content": "empty"}]'),
    ]


def test_a_retriever_gives_its_documents(read):
    found = {"retrieval__documents__0__document__content": "Empty.", "input__value": "aisle 4"}
    spans = [
        inference_span(1, 0, 1, 2, "RETRIEVER", "find", **found),
        inference_llm(2, 0, 3, 4, [ASKED], ANSWERED),
    ]
    assert contents(read(spans))[0] == "find(aisle 4)\nEmpty."


def test_only_an_evaluation_of_the_answer_is_the_outcome(read):
    def judged(span, name, value):
        about = pairs({"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value})
        return span | {"events": [{"name": "gen_ai.evaluation.result", "attributes": about}]}

    assert read(otlp([chat(1), judged(chat(2), "task_success", 0)])).succeeded is False
    assert read(otlp([judged(chat(1), "task_success", 0), chat(2)])).succeeded is None
    log = read(otlp([judged(chat(), "relevance", 1)]))
    assert (log.succeeded, log.meta) == (None, {"gen_ai.evaluation.relevance": 1})


@pytest.mark.parametrize(
    ("export", "note"),
    [
        (otlp([chat(**{"gen_ai.response.finish_reasons": ["length"]})]), "cut off at the token limit"),
        (otlp([chat(reply=ANSWERED | {"finish_reason": "content_filter"})]), "stopped by a content filter"),
        (generation([ASKED], ANSWERED | {"stop_reason": "max_tokens"}), "cut off at the token limit"),
        (otlp([chat(**{"gen_ai.response.finish_reasons": ["stop"]})]), ""),
    ],
)
def test_a_reply_that_was_cut_short_says_so(read, export, note):
    assert [(step.note, step.content) for step in read(export).steps] == [("", TASK), (note, ANSWER)]


def warning(tmp_path, *documents):
    return whowhen("show", write_rows(tmp_path / "run.jsonl", documents)).ok().err


def test_a_page_without_the_next_is_reported(tmp_path):
    newest = {
        "data": [observation("g", "a", 2, "GENERATION", "Chat", [ASKED], ANSWERED)],
        "meta": {"cursor": "x"},
    }
    last = {"data": [observation("a", None, 1, "AGENT", "clerk")], "meta": {"cursor": None}}
    assert "on a later page" in warning(tmp_path, newest)
    assert "lacks its last page" in warning(tmp_path, newest | {"data": generation([ASKED])})
    assert warning(tmp_path, newest, last) == ""
    write_rows(tmp_path / "run.jsonl", [newest])
    write_rows(tmp_path / "next.jsonl", [last])
    assert whowhen("show", tmp_path).ok().err == ""


def test_what_tempo_cut_is_reported(tmp_path):
    def with_result(text):
        return {"trace": otlp([chat(), otlp_span(2, 0, 5, 6, genai_tool(result=text))])}

    assert "max_attribute_bytes" in warning(tmp_path, with_result("é" * 1024))
    assert warning(tmp_path, with_result("x" * 2049)) == ""
    assert "PARTIAL" in warning(tmp_path, with_result("7") | {"status": "PARTIAL"})


def test_phoenixs_export_of_genai_spans_is_read_from_the_genai_attributes(read):
    reply = {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]}
    prompt = [{"role": "user", "parts": [{"type": "text", "content": TASK}]}]
    own = genai_chat(prompt, reply) | {"gen_ai.agent.name": "clerk"}
    added = {"openinference.span.kind": "LLM", "output.value": '{"model": "scripted"}'}
    row = {"name": "chat", "span_kind": "LLM", "context.trace_id": "a1", "context.span_id": "b1"}
    log = read([row | {f"attributes.{key}": value for key, value in (own | added).items()}])
    assert [(step.agent, step.content) for step in log.steps] == [("user", TASK), ("clerk", ANSWER)]
