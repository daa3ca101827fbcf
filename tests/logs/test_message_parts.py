"""The parts and keys that a message may have, whichever library wrote it."""

import pytest
from random_runs import reading, returns, says
from support import whowhen, write_rows

ASKED = {"role": "user", "content": "Go."}


@pytest.mark.parametrize(
    ("parts", "steps"),
    [
        (
            [
                {"type": "text", "text": "Looking."},
                {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
                {
                    "type": "web_search_tool_result",
                    "tool_use_id": "s",
                    "content": [{"url": "u", "encrypted_content": "X"}],
                },
                {"type": "server_tool_use", "id": "t", "name": "web_fetch", "input": {}},
                {"type": "web_fetch_tool_result", "tool_use_id": "t", "content": {"type": "fetch_error"}},
                {"type": "text", "text": "Found."},
            ],
            [
                says("Looking.\nweb_search({})"),
                returns("web_search", '[{"url": "u"}]'),
                says("web_fetch({})"),
                returns("web_fetch", '{"type": "fetch_error"}', True),
                says("Found."),
            ],
        ),
        (
            [
                {"text": "Hm.", "thought": True},
                {"executableCode": {"language": "PYTHON", "code": "1/0"}},
                {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "No."}},
                {"inlineData": {"mimeType": "image/png", "data": "X"}},
            ],
            [says("Hm.\ncode_execution(1/0)"), returns("code_execution", "No.", True), says("[image]")],
        ),
        (
            [
                {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "X"}}},
                {"reasoningContent": {"redactedContent": "X"}},
                {"type": "Microsoft.Extensions.AI.TextReasoningContent", "content": {"protectedData": "X"}},
                {"cachePoint": {"type": "default"}},
            ],
            [says("Hm.")],
        ),
        ([{"text": "Data.", "score": 1}], [says('[{"text": "Data.", "score": 1}]')]),
    ],
)
def test_the_parts_of_a_reply(read, parts, steps):
    assert reading(read([ASKED, {"role": "assistant", "content": parts}]))[1:] == steps


def test_openais_hosted_tools(read):
    items = [
        {
            "type": "code_interpreter_call",
            "id": "a",
            "code": "1+1",
            "outputs": [{"type": "logs", "logs": "2"}],
        },
        {"type": "file_search_call", "id": "b", "queries": ["tins"], "results": None},
        {"type": "apply_patch_call", "call_id": "c", "operation": {"path": "p"}},
        {"type": "apply_patch_call_output", "call_id": "c", "status": "failed", "output": "No file."},
        {"type": "mcp_call", "id": "d", "name": "count", "arguments": "{}", "error": "Offline."},
        {"type": "image_generation_call", "id": "e", "result": "X"},
    ]
    assert reading(read([ASKED, *items]))[1:] == [
        says("code_interpreter_call(1+1)"),
        returns("code_interpreter_call", "2"),
        says('file_search_call(["tins"])'),
        says('apply_patch_call({"path": "p"})'),
        returns("apply_patch_call", "No file.", True),
        says("count({})"),
        returns("count", "Offline.", True),
        says("image_generation_call()"),
        returns("image_generation_call", "[image]"),
    ]


def test_a_message_in_an_envelope(read):
    inner = {"role": "assistant", "content": "Hm.", "additional_kwargs": {"function_call": {"name": "count"}}}
    assert reading(read([{"agent": "Clerk", "message": inner}])) == [says("Hm.\ncount()", "Clerk")]


@pytest.mark.parametrize(
    ("keys", "step"),
    [
        ({"Kind": "TOOL"}, ("tool", "A", False)),
        ({"tool": "count", "FAILED": "True"}, ("tool", "count", True)),
        ({"role": "tool", "failed": 1}, ("tool", None, True)),
        ({"role": "observation"}, ("tool", "A", False)),
        ({"kind": "user"}, ("user", None, False)),
        ({"name": "Computer_terminal", "kind": "agent"}, ("agent", None, False)),
        ({"name": "terminal", "content": "exitcode: 1", "failed": "false"}, ("tool", "terminal", False)),
        ({"name": "terminal", "kind": "tool", "tool": "bash"}, ("tool", "bash", False)),
    ],
)
def test_a_steps_own_keys_outrank_inference_and_read_back(read, tmp_path, keys, step):
    message = {"name": "A", "content": "x"} | keys
    log = read(
        [
            ASKED,
            message if keys.get("role") != "tool" else keys | {"content": "x"},
            {"role": "assistant", "content": "y"},
        ]
    )
    assert reading(log)[1][1:4] == step
    (row,) = whowhen("show", tmp_path / "run.json", "--json").rows()
    again = read(row)
    assert (reading(again), [own.source for own in again.steps]) == (reading(log), ["0", "1", "2"])


def test_keys_that_mean_something_else_are_named(tmp_path):
    message = {"name": "A", "content": "x", "kind": "plan"}
    shown = whowhen("show", write_rows(tmp_path / "run.json", [[ASKED, message]]), "--json")
    assert shown.rows()[0]["steps"][1]["kind"] == "agent" and "not read: kind" in shown.err


@pytest.mark.parametrize(
    ("later", "kind"),
    [
        ({"role": "user", "name": "Ann"}, "user"),
        ({"role": "user", "name": "Bob"}, "agent"),
        ({"role": "assistant", "name": "Ann"}, "agent"),
        ({"role": "user", "name": "Ann", "tool_calls": [{"name": "count"}]}, "agent"),
    ],
)
def test_a_named_speaker_is_the_user_only_if_it_alone_asks(read, later, kind):
    speakers = [{"role": "system"}, {"role": "user", "name": "Ann"}, {"role": "assistant"}, later]
    log = read([{"content": "x"} | speaker for speaker in speakers])
    assert [step.kind for step in log.steps] == ["system", kind, "agent", kind]
    assert {step.kind for step in read([{"content": "x"} | own for own in speakers[:0:-1][1:]]).steps} == {
        "agent"
    }
