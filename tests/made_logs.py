"""One made-up run, as each framework would write it."""

import json

TASK = "Is aisle 4 stocked?"
ARGUMENTS = '{"aisle": 4}'
CALL = f"count({ARGUMENTS})"
ANSWER = "No, it is empty."
NANOSECONDS = 1_800_000_000_000_000_000


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(name="count", call_id="c1", arguments=ARGUMENTS, **more):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return says("assistant", None, tool_calls=[call], **more)


ASKED, COUNTED, ANSWERED = says("user", TASK), says("tool", "7", tool_call_id="c1"), says("assistant", ANSWER)
CHAT = [ASKED, calls(), COUNTED, ANSWERED]
LANGCHAIN = [
    ("human", {"content": TASK, "id": "m0"}),
    (
        "ai",
        {"content": "", "name": None, "tool_calls": [{"name": "count", "args": {"aisle": 4}, "id": "c1"}]},
    ),
    ("tool", {"content": "7", "name": "count", "tool_call_id": "c1"}),
    ("ai", {"content": [{"type": "text", "text": ANSWER}]}),
]
CONSTRUCTED = [
    {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind.title()}Message"], "kwargs": fields}
    for kind, fields in LANGCHAIN
]
AGENTCHAT = [
    {"source": "user", "content": TASK, "type": "TextMessage"},
    {
        "source": "clerk",
        "content": [{"id": "c1", "name": "count", "arguments": ARGUMENTS}],
        "type": "ToolCallRequestEvent",
    },
    {"source": "clerk", "content": [{"call_id": "c1", "content": "7"}], "type": "ToolCallExecutionEvent"},
    {"source": "clerk", "content": ANSWER, "type": "TextMessage"},
]
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": TASK}]},
    {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": "count", "arguments": {"aisle": 4}}],
    },
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "7"}]},
    {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
]


def time(second):
    return f"2027-01-05T10:00:{second:02}Z"


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(fields):
    return [{"key": key, "value": any_value(value)} for key, value in fields.items() if value is not None]


def otlp_span(own, parent, start, end, attributes, trace=1):
    """Its times differ by nanoseconds, which a float would lose."""
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{own:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(NANOSECONDS + start),
        "endTimeUnixNano": str(NANOSECONDS + end),
        "attributes": pairs(attributes),
    }


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def genai_agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def genai_chat(prompt=None, reply=None):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": prompt and json.dumps(prompt),
        "gen_ai.output.messages": reply and [reply],
    }


def genai_tool(name="count", call_id="c1", result="7"):
    named = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call_id, "gen_ai.tool.call.result": result}
    return {"gen_ai.operation.name": "execute_tool"} | named


def genai_spans(trace=1):
    return [
        otlp_span(4, 1, 6, 7, genai_chat(PARTS[:3], PARTS[3]), trace),
        otlp_span(3, 1, 4, 5, genai_tool(), trace),
        otlp_span(2, 1, 2, 3, genai_chat(PARTS[:1], PARTS[1]), trace),
        otlp_span(1, 99, 1, 9, genai_agent("clerk"), trace),
    ]


def log_records(records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def event(span, name, body):
    return {"traceId": f"{1:032x}", "spanId": f"{span:016x}", "eventName": name, "body": any_value(body)}


def inference_span(own, parent, start, end, kind, name="", **attributes):
    fields = {key.replace("__", "."): value for key, value in attributes.items()}
    return {
        "name": name,
        "context": {"trace_id": "0xab", "span_id": f"0x{own}"},
        "parent_id": f"0x{parent}",
        "start_time": time(start),
        "end_time": time(end),
        "attributes": {"openinference.span.kind": kind} | fields,
    }


def inference_llm(own, parent, start, end, prompt, reply):
    attributes = {}
    for side, messages in (("input", prompt), ("output", [reply])):
        for number, message in enumerate(messages):
            prefix = f"llm.{side}_messages.{number}.message"
            attributes |= {
                f"{prefix}.{key}": value for key, value in message.items() if isinstance(value, str)
            }
            for call in message.get("tool_calls", ()):
                fields = {"id": call["id"]} | {f"function.{k}": v for k, v in call["function"].items()}
                attributes |= {f"{prefix}.tool_calls.0.tool_call.{k}": v for k, v in fields.items()}
    return inference_span(own, parent, start, end, "LLM", **dict(sorted(attributes.items())))


def observation(own, parent, start, kind, name, given=None, said=None, **more):
    return {
        "id": own,
        "traceId": "t",
        "parentObservationId": parent,
        "type": kind,
        "name": name,
        "startTime": time(start),
        "input": given and json.dumps(given),
        "output": said and json.dumps(said),
        "metadata": {"public_key": "SECRET"},
        **more,
    }


def smith_run(path, run_type, name, inputs, outputs, node=None):
    """A post and its patch. Only `dotted_order` gives the order and the parent."""
    shared = {"id": path[-1], "dotted_order": ".".join(f"20270105T1000{own}000000Z{own}" for own in path)}
    extra = {"metadata": {"langgraph_node": node} if node else {}}
    return [
        shared | {"operation": "patch", "outputs": outputs},
        shared | {"operation": "post", "run_type": run_type, "name": name, "inputs": inputs, "extra": extra},
    ]


def smith_llm(path, prompt, reply, node="agent"):
    return smith_run(
        path, "llm", "Chat", {"messages": [prompt]}, {"generations": [[{"message": reply}]]}, node
    )


def sdk_span(own, parent, start, **data):
    ids = {"id": own, "trace_id": "trace_1", "parent_id": parent}
    return {"object": "trace.span", **ids, "started_at": time(start), "span_data": data, "error": None}


# For each: the documents in its file, and who the agent is.
EXAMPLES = {
    "openai": ([{"model": "m", "log": {"turns": CHAT}}], "assistant"),
    "openai-lines": (CHAT, "assistant"),
    "openai-exchange": (
        [{"request": {"messages": CHAT[:3]}, "response": {"choices": [{"message": ANSWERED}]}}],
        "assistant",
    ),
    "responses": (
        [
            [
                ASKED,
                {
                    "type": "function_call",
                    "call_id": "c1",
                    "id": "f",
                    "name": "count",
                    "arguments": ARGUMENTS,
                },
                {"type": "function_call_output", "call_id": "c1", "output": "7"},
                says("assistant", [{"type": "output_text", "text": ANSWER}], type="message"),
            ]
        ],
        "assistant",
    ),
    "anthropic": (
        [
            {
                "system": "Be brief.",
                "messages": [
                    ASKED,
                    says(
                        "assistant",
                        [{"type": "tool_use", "id": "c1", "name": "count", "input": {"aisle": 4}}],
                    ),
                    says("user", [{"type": "tool_result", "tool_use_id": "c1", "content": [{"text": "7"}]}]),
                    ANSWERED,
                ],
            }
        ],
        "assistant",
    ),
    "ag2": (
        [
            {
                "chat_history": [
                    says("assistant", TASK, name="user"),
                    calls(name="count") | {"role": "user", "name": "clerk"},
                    says("tool", "7", name="executor", tool_responses=[COUNTED]),
                    says("user", ANSWER, name="clerk"),
                ]
            }
        ],
        "clerk",
    ),
    "agentchat": ([{"messages": AGENTCHAT, "stop_reason": None}], "clerk"),
    "langchain-flat": ([[fields | {"type": kind} for kind, fields in LANGCHAIN]], "assistant"),
    "langchain-data": ([[{"type": kind, "data": fields} for kind, fields in LANGCHAIN]], "assistant"),
    "langchain-constructed": ([{"messages": CONSTRUCTED}], "assistant"),
    "otel": ([otlp(genai_spans())], "clerk"),
    "otel-lines": ([otlp([span]) for span in genai_spans()], "clerk"),
    "otel-array": ([[otlp([span]) for span in genai_spans()]], "clerk"),
    "otel-records": (
        [
            log_records(
                [
                    event(2, "gen_ai.user.message", {"content": TASK}),
                    event(2, "gen_ai.choice", {"message": calls()}),
                    event(4, "gen_ai.user.message", {"content": TASK}),
                    event(4, "gen_ai.assistant.message", calls()),
                    event(4, "gen_ai.tool.message", {"id": "c1", "content": "7"}),
                    event(4, "gen_ai.choice", {"message": {"content": ANSWER}}),
                ]
            ),
            otlp(
                [
                    otlp_span(1, 0, 1, 9, genai_agent("clerk")),
                    otlp_span(2, 1, 2, 3, genai_chat()),
                    otlp_span(3, 1, 4, 5, genai_tool(result=None)),
                    otlp_span(4, 1, 6, 7, genai_chat()),
                ]
            ),
        ],
        "clerk",
    ),
    "openinference": (
        [
            [
                inference_llm(6, 3, 6, 7, CHAT[:3], ANSWERED),
                inference_span(5, 2, 4, 5, "TOOL", "count", output__value="7"),
                inference_llm(4, 2, 2, 3, CHAT[:1], calls()),
                inference_span(3, 2, 6, 8, "AGENT", "ToolsAgentOutputParser", output__value="parsed"),
                inference_span(2, 1, 1, 9, "AGENT", "clerk"),
                inference_span(1, 0, 0, 9, "AGENT", "Agent workflow"),
            ]
        ],
        "clerk",
    ),
    "langfuse": (
        [
            {
                "trace": {"id": "t"},
                "observations": [
                    observation("g2", "a", 6, "GENERATION", "Chat", CHAT[:3], ANSWERED),
                    observation("s", "a", 4, "SPAN", "count", {"aisle": 4}, "7"),
                    observation("x", "a", 5, "SPAN", "save", {}, "saved"),
                    observation(
                        "g1", "a", 2, "GENERATION", "Chat", [ASKED, says("tool", {"name": "count"})], calls()
                    ),
                    observation("a", None, 1, "AGENT", "clerk", {"question": TASK, "answer": "SECRET"}),
                ],
            }
        ],
        "clerk",
    ),
    "langsmith": (
        [
            *smith_llm(["10", "11", "14"], CONSTRUCTED[:3], CONSTRUCTED[3]),
            *smith_run(
                ["10", "11", "13"], "tool", "count", {"input": "4"}, {"output": CONSTRUCTED[2]}, "tools"
            ),
            *smith_llm(["10", "11", "12"], CONSTRUCTED[:1], CONSTRUCTED[1]),
            *smith_run(["10", "11"], "chain", "clerk", {}, {}, "clerk"),
            *smith_run(
                ["10"], "chain", "LangGraph", {"messages": CONSTRUCTED[:1]}, {"messages": CONSTRUCTED}
            ),
        ],
        "clerk",
    ),
    "openai-agents": (
        [
            {"object": "trace", "id": "trace_1", "workflow_name": "Agent workflow"},
            sdk_span("g1", "a", 2, type="generation", input=CHAT[:1], output=[calls()]),
            sdk_span("f", "a", 4, type="function", name="count", input=ARGUMENTS, output="7"),
            sdk_span("g2", "a", 6, type="generation", input=CHAT[:3], output=[{"output": [ANSWERED]}]),
            sdk_span("a", None, 1, type="agent", name="clerk"),
        ],
        "clerk",
    ),
}
