"""What real services answer, and which of their replies are kept."""

import hashlib
import json
import os

import pytest
from fake_server import completion, failure, perfect, prompt_of
from support import KEY, marked_records, read_rows, whowhen, write_rows


@pytest.fixture
def logs(tmp_path):
    return write_rows(tmp_path / "logs.jsonl", marked_records(2))


def ask(path, *options, model="openai:judge"):
    how = ("--model", model, "--strategy", "ranked", "--concurrency", "1")
    return whowhen("attribute", path, *how, "--json", *options)


def replies_to(requests, reply=perfect):
    rows = []
    for request in read_rows(requests):
        status, body = reply(request["body"])
        rows.append({"custom_id": request["custom_id"], "response": {"status_code": status, "body": body}})
    return write_rows(requests.with_suffix(".out"), rows)


def for_first_task(reply):
    return lambda request: reply if "Job 0:" in prompt_of(request) else perfect(request)


def refusing(parameter, message):
    return lambda request: failure(400, message) if parameter in request else perfect(request)


OPENROUTER = {"code": 403, "message": "No.", "metadata": {"flagged_input": "insufficient funds"}}


@pytest.mark.parametrize("reply", [(403, {"error": OPENROUTER}), failure(400, code="invalid_prompt")])
def test_moderation_is_final_for_its_prompt_and_for_no_other(server, logs, tmp_path, reply):
    server.reply = for_first_task(reply)
    for _ in range(2):
        assert [row["step"] is None for row in ask(logs).rows()] == [True, True, False, False]
    assert ["response_format" in request for request in server.requests] == [True] * 4

    ask(logs, "--batch", tmp_path / "1", model="openai:other").ok()
    replies = replies_to(tmp_path / "1", server.reply)
    again = ask(logs, "--replies", replies, "--batch", tmp_path / "2", model="openai:other")
    assert "No request is left" in again.ok().err


def test_one_rejected_prompt_does_not_cost_the_others_their_schema(server, logs):
    server.reply = for_first_task(failure(400, "Bad vibes."))
    assert "Bad vibes" in ask(logs).ok().err
    assert "response_format" in server.requests[-1]


@pytest.mark.parametrize("bad", ["Hard to say.", "", '{"candidates": [{"step": 99, "probability": 1}]}'])
def test_an_unusable_reply_is_asked_for_again(server, logs, tmp_path, bad):
    label = ("label", logs, "--teacher", "openai:judge", "--out", tmp_path / "t.jsonl")
    server.reply = for_first_task(completion(bad))
    whowhen(*label).ok()
    assert len(read_rows(tmp_path / "t.jsonl")) == 2

    whowhen(*label, "--batch", tmp_path / "1").ok()
    whowhen(*label, "--replies", replies_to(tmp_path / "1", server.reply), "--batch", tmp_path / "2").ok()
    assert len(read_rows(tmp_path / "1")) == len(read_rows(tmp_path / "2")) == 2

    server.reply, server.requests = perfect, []
    whowhen(*label).ok()
    assert len(read_rows(tmp_path / "t.jsonl")) == 4 and len(server.requests) == 2


def test_a_good_reply_counts_whichever_batch_is_named_last(server, logs, tmp_path):
    ask(logs, "--batch", tmp_path / "1").ok()
    ask(logs, "--batch", tmp_path / "2").ok()
    good, bad = replies_to(tmp_path / "1"), replies_to(tmp_path / "2", lambda _: completion("Hm."))
    assert None not in [row["step"] for row in ask(logs, "--replies", good, "--replies", bad).rows()]


@pytest.mark.parametrize(
    ("reply", "options"),
    [
        (completion("Hard to say."), ()),
        (completion("<think>", "length"), ("--max-tokens", "9000")),
        (failure(400, "The maximum context length is 4096 tokens."), ("--max-tokens", "500")),
    ],
)
def test_an_evaluation_asks_again_in_its_own_folder(server, logs, tmp_path, reply, options):
    command = ("eval", "--model", "openai:judge", "--data", logs, "--strategy", "all_at_once")
    server.reply = for_first_task(reply)
    assert "INCOMPLETE: 2 of" in whowhen(*command, "--out", tmp_path / "e").ok().out
    server.reply = perfect
    assert "INCOMPLETE" not in whowhen(*command, *options, "--out", tmp_path / "e").ok().out
    assert None not in [row["step"] for row in read_rows(tmp_path / "e" / "predictions.jsonl")]


def test_a_context_that_max_tokens_fills_is_an_error(server, logs):
    server.reply = lambda _: failure(400, "This model's maximum context length is 4096 tokens.")
    result = ask(logs)
    assert result.code == 2 and "Lower --max-tokens" in result.err


def test_a_batchs_reply_serves_only_a_model_that_takes_no_temperature(server, logs, tmp_path):
    ask(logs, "--batch", tmp_path / "1").ok()
    ask(logs, "--replies", replies_to(tmp_path / "1")).ok()
    server.reply = refusing("temperature", "Unsupported value: 'temperature'")
    assert len(ask(logs).rows()) == 4 and len(server.requests) == 1
    server.reply, server.requests = perfect, []
    ask(logs).ok()
    assert [request["temperature"] for request in server.requests] == [0] * 4


@pytest.mark.parametrize(
    "message",
    [
        "Unsupported parameter: 'reasoning_effort'",
        'think value "high" is not supported for this model',
        '"gemma3" does not support thinking',
    ],
)
def test_a_reply_without_the_effort_is_not_kept_as_one_with_it(server, logs, message):
    server.reply = refusing("reasoning_effort", message)
    result = ask(logs, "--reasoning-effort", "high")
    assert "refuses reasoning_effort" in result.err and None not in [row["step"] for row in result.rows()]
    server.reply, server.requests = perfect, []
    ask(logs).ok()
    assert server.requests == []
    ask(logs, "--reasoning-effort", "high").ok()
    assert [request["reasoning_effort"] for request in server.requests] == ["high"] * 4


def test_nor_is_a_batchs(server, logs, tmp_path):
    high = ("--reasoning-effort", "high")
    ask(logs, *high, "--batch", tmp_path / "1").ok()
    errors = replies_to(tmp_path / "1", refusing("reasoning_effort", "No reasoning_effort."))
    ask(logs, *high, "--replies", errors, "--batch", tmp_path / "2").ok()
    assert None not in [
        row["step"] for row in ask(logs, *high, "--replies", replies_to(tmp_path / "2")).rows()
    ]
    ask(logs, *high).ok()
    assert len(server.requests) == 4


def test_a_batch_tells_its_tokens_and_is_split_by_them(server, logs, tmp_path):
    said = ask(logs, "--batch", tmp_path / "all.jsonl").ok().err
    tokens = int(said.partition("with about ")[2].split()[0].replace(",", ""))
    ask(logs, "--batch", tmp_path / "in.jsonl", "--batch-tokens", tokens - 1).ok()
    assert [len(read_rows(tmp_path / f"in-{part}.jsonl")) for part in (1, 2)] == [3, 1]
    ask(logs, "--batch", tmp_path / "none", "--batch-tokens", "50").refused("--prompt-tokens 50")


def test_a_reply_that_an_earlier_release_cached_is_found(server, logs, tmp_path):
    (prompt, *_) = ask(logs, "--print-prompts").rows()
    key = json.dumps([f"{server.url}/v1/", "judge", 4096, prompt["messages"]])
    (tmp_path / "replies").mkdir()
    kept = tmp_path / "replies" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    write_rows(kept, [{"text": "Step: 0", "cause": None, "tokens": 77, "paid": True, "reply_tokens": None}])
    assert ask(logs, "--cache", tmp_path).rows()[0]["tokens"] == 77 and len(server.requests) == 3


def test_geminis_errors_are_understood(server, logs):
    server.reply = lambda _: (400, [failure(400, "API key not valid. Please pass a valid API key.")[1]])
    ask(logs).refused("key was refused")
    server.reply = lambda _: (400, [failure(400, f"User location is not supported for {KEY}.")[1]])
    said = ask(logs).err
    assert "User location is not supported" in said and KEY not in said


@pytest.mark.parametrize(
    ("ending", "path"),
    [
        ("/openai/v1/", "/openai/v1/chat/completions"),
        ("/openai", "/openai/deployments/o3/chat/completions"),
        ("/openai/deployments/o3/chat/completions?api-version=1", "/openai/deployments/o3/chat/completions"),
    ],
)
def test_azures_endpoint_may_be_written_as_its_portal_shows_it(server, logs, ending, path):
    os.environ.update(AZURE_OPENAI_ENDPOINT=server.url + ending, AZURE_OPENAI_API_KEY=KEY)
    ask(logs, model="azure:o3").ok()
    assert {request["path"].partition("?")[0] for request in server.requests} == {path}
