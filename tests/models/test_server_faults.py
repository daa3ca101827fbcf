"""Servers that fail, hang, or answer in ways that would pass for an answer."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import fake_server
import pytest
from fake_server import completion, failure, perfect, prompt_of
from support import KEY, marked_records, read_rows, record, whowhen, write_rows

from whowhen.models.chat.rough_tokens import fewest_tokens


@pytest.fixture
def one(tmp_path):
    return write_rows(tmp_path / "one.jsonl", [record()])


@pytest.fixture
def long(tmp_path):
    history = [{"name": "Coder", "content": "word " * 500}] * 10
    return write_rows(tmp_path / "long.json", [record(history=history)])


def ask(path, *options, model="openai:judge"):
    return whowhen("attribute", path, "--model", model, "--strategy", "all_at_once", "--json", *options)


def test_an_evaluation_that_met_an_outage_says_so_and_a_rerun_completes_it(server, tmp_path):
    data, out = write_rows(tmp_path / "logs.jsonl", marked_records(3)), tmp_path / "e"
    command = ("eval", "--model", "openai:judge", "--data", data, "--strategy", "all_at_once", "--out", out)
    server.reply = lambda request: failure(429) if "Job 1:" in prompt_of(request) else perfect(request)
    assert "INCOMPLETE: 2 of the requests" in whowhen(*command).ok().out
    assert "INCOMPLETE" in (out / "table.md").read_text()

    server.reply, server.requests = perfect, []
    assert "INCOMPLETE" not in whowhen(*command).ok().out and len(server.requests) == 2
    assert None not in [row["step"] for row in read_rows(out / "predictions.jsonl")]
    assert "already done" in whowhen(*command).ok().err


def test_an_evaluation_without_any_reply_fails(server, one):
    server.reply = lambda _: failure(503)
    result = whowhen("eval", "--model", "openai:judge", "--data", one, "--strategy", "all_at_once")
    assert result.code == 2 and "No request succeeded: HTTP 503 (1)" in result.err


@pytest.mark.parametrize(
    "reply",
    [
        '{"candidates": [{"step": 1, "probability": 0.7}, {"step": 2, "probability": 0.2}]}',
        '[{"step": 0, "confidence": 0.1}, {"step": 1, "confidence": 0.7}, {"step": 2, "confidence": 0.2}]',
        '{"step": 1, "agent": "Coder", "alternatives": [{"step": 2, "agent": "Checker"}]}',
        "1. Step: 1\n   Agent: Coder\n2. Step: 2\n   Agent: Checker",
        "- Agent: Coder, Step: 1\n- Agent: Checker, Step: 2",
        "**Candidate 1**\nStep: 1\nAgent: Coder\n\n**Candidate 2**\nStep: 2\nAgent: Checker",
        "Step: 1 (70%)\nAgent: Coder\nStep: 2 (20%)\nAgent: Checker",
        "Step: 1\nAgent: Coder\n\nRunner-up:\nStep: 2\nAgent: Checker",
        "Step: 1\nAgent: Coder\nAlternative: Step: 2, Agent: Checker",
        "1. Step: 2\n2. Step: 1\n\nSo:\nStep: 1\nAgent: Coder",
        "Step: 2\nAgent: Checker\nOn reflection:\nStep: 1\nAgent: Coder",
    ],
)
def test_of_several_candidates_the_favourite_counts(server, one, reply):
    server.reply = lambda _: completion(reply)
    (row,) = ask(one).rows()
    assert (row["step"], row["agent"]) == (1, "Coder")


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "Please reduce the input.", "context_length_exceeded"),
        (400, {"detail": "This model's maximum context length is 1000 tokens."}),
        failure(429, "Request too large for judge on tokens per min (TPM).", "rate_limit_exceeded"),
        (
            400,
            [failure(400, "The input token count (9) exceeds the maximum number of tokens allowed (8).")[1]],
        ),
        (413, b"<html>"),
        failure(200, "The prompt is too long."),
    ],
)
def test_every_way_to_say_too_long_shortens_the_prompt(server, long, refusal):
    server.reply = lambda request: refusal if len(prompt_of(request)) > 20_000 else completion("Step: 9")
    (row,) = ask(long).rows()
    assert (row["step"], row["shortened"]) == (9, True)


def with_window(tokens):
    def reply(request):
        sent = fewest_tokens(prompt_of(request))
        status, body = completion("Step: 9" if sent <= tokens else "Step: 0")
        return status, body | {"usage": {"prompt_tokens": min(sent, tokens), "completion_tokens": 3}}

    return reply


def test_a_prompt_that_the_server_cuts_in_silence_is_fitted_to_its_window(server, long):
    server.reply = with_window(4096)
    for _ in range(2):
        result = ask(long)
        (row,) = result.rows()
        assert (row["step"], row["shortened"]) == (9, True) and row["tokens"] > 4096 + 2000
        assert "read 4096 tokens" in result.err and len(server.requests) == 2
    server.reply = with_window(8192)
    result = ask(long, model="openai:larger")
    assert result.rows()[0]["shortened"] is False and result.err == ""


def test_a_count_too_small_for_a_window_is_only_flagged(server, long):
    server.reply = with_window(90)
    result = ask(long)
    assert result.rows()[0]["shortened"] and "read 90 tokens" in result.err and len(server.requests) == 1


def test_the_time_out_ends_a_reply_that_trickles(server, one, monkeypatch):
    done = threading.Event()

    def trickle(handler):
        handler.send_response(200)
        handler.end_headers()
        with suppress(OSError):
            for _ in range(3000):
                handler.wfile.write(b" ")
                if done.wait(0.01):
                    break

    monkeypatch.setattr(fake_server._Handler, "do_POST", trickle)
    result = ask(one, "--timeout", "0.5")
    done.set()
    assert (result.code, json.loads(result.out)["cause"]) == (2, "timed out")


def test_a_server_that_keeps_hanging_stops_the_run(server, data):
    done = threading.Event()
    server.reply = lambda _: done.wait() and None
    result = ask(data, "--timeout", "0.05")
    done.set()
    assert result.code == 2 and "8 requests in a row timed out" in result.err and len(server.requests) < 24


@pytest.mark.parametrize("concurrency", ["1", "4"])
def test_ctrl_c_ends_a_command_whose_server_hangs(server, data, concurrency):
    asked, done = threading.Event(), threading.Event()
    server.reply = lambda _: asked.set() or (done.wait() and None)
    # A shell starts its background jobs with SIGINT ignored.
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "from whowhen.cli.app import main; main()"
    )
    options = ["attribute", data, "--model", "openai:judge", "--concurrency", concurrency]
    with subprocess.Popen(
        [sys.executable, "-c", code, *options], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert asked.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
            done.set()


def test_azure_is_asked_in_a_version_that_its_reasoning_models_take(server, one):
    os.environ.update(AZURE_OPENAI_ENDPOINT=server.url, AZURE_OPENAI_API_KEY=KEY)
    server.reply = lambda _: completion("Step: 1")
    assert ask(one, model="azure:o3").rows()[0]["step"] == 1
    path, _, version = server.requests[0]["path"].partition("?api-version=")
    assert path == "/openai/deployments/o3/chat/completions" and version >= "2024-12-01"
