import json
import os
import random

import pytest
from fake_server import completion, failure, perfect, prompt_of
from support import marked_records, read_rows, record, whowhen, write_rows

from whowhen import evaluate, load_model, read_logs, write_batch
from whowhen.models.chat import batch


@pytest.fixture(autouse=True)
def no_key(server):
    del os.environ["OPENAI_API_KEY"]


@pytest.fixture
def logs(tmp_path):
    return write_rows(tmp_path / "logs.jsonl", marked_records(3))


def ask(path, *options, strategy="ranked"):
    return whowhen("attribute", path, "--model", "openai:judge", "--strategy", strategy, "--json", *options)


def outputs(requests, reply=perfect):
    rows = []
    for request in read_rows(requests):
        status, body = reply(request["body"])
        response = {"status_code": status, "request_id": "r", "body": body}
        rows.append({"id": "b", "custom_id": request["custom_id"], "response": response, "error": None})
    return rows


def labels(path):
    return [log.label.step for log in read_logs(path)]


def test_a_batch_needs_no_key_sends_nothing_and_comes_back_in_any_order(server, logs, tmp_path):
    del os.environ["OPENAI_BASE_URL"]
    result = ask(logs, "--batch", tmp_path / "in.jsonl").ok()
    assert result.out == "" and "Wrote 6 requests" in result.err
    requests = read_rows(tmp_path / "in.jsonl")
    assert len({row["custom_id"] for row in requests}) == 6
    for row in requests:
        assert (row["method"], row["url"], row["body"]["model"]) == ("POST", "/v1/chat/completions", "judge")
        assert set(row["body"]) == {"model", "messages", "max_completion_tokens", "response_format"}
    random.Random(0).shuffle(rows := outputs(tmp_path / "in.jsonl"))
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, rows[:2])).encode())
    answers = ask(logs, "--replies", tmp_path / "a", "--replies", write_rows(tmp_path / "b", rows[2:])).rows()
    assert [row["step"] for row in answers] == labels(logs) and answers[0]["tokens"] == 100
    ask(logs, "--batch", tmp_path / "in.jsonl").refused("nothing is overwritten")
    assert "No request is left" in ask(logs, "--batch", tmp_path / "again.jsonl").ok().err
    assert not (tmp_path / "again.jsonl").exists()


def test_missing_and_failed_replies_are_asked_for_again(server, logs, tmp_path):
    command = (
        "eval",
        "--model",
        "openai:judge",
        "--data",
        logs,
        "--strategy",
        "ranked",
        "--out",
        tmp_path / "e",
    )
    assert whowhen(*command, "--batch", tmp_path / "1").ok().out == "" and not (tmp_path / "e").exists()
    rows = outputs(tmp_path / "1")
    rows[0] |= {"response": None, "error": {"code": "batch_expired", "message": "Too late."}}
    rows[1]["response"] |= {"status_code": 500, "body": {"error": {"message": "Down."}}}
    first = write_rows(tmp_path / "1.out", rows)
    first.write_text(first.read_text()[:-40])

    result = whowhen(*command, "--replies", first).ok()
    assert "INCOMPLETE: 3 of" in result.out
    assert all(part in result.err for part in ("line 6", "Too late", "3 of 6 requests", "--batch NEW_FILE"))
    whowhen(*command, "--replies", first, "--batch", tmp_path / "2").ok()
    assert {row["custom_id"] for row in read_rows(tmp_path / "2")} == {
        rows[n]["custom_id"] for n in (0, 1, 5)
    }
    second = write_rows(tmp_path / "2.out", outputs(tmp_path / "2"))
    assert "INCOMPLETE" not in whowhen(*command, "--replies", second, "--replies", first).ok().out
    assert [row["step"] for row in read_rows(tmp_path / "e" / "predictions.jsonl")] == labels(logs)
    assert server.requests == []


def test_a_server_is_asked_only_for_what_a_batch_left(server, logs, tmp_path):
    cold = ("--temperature", "0")
    ask(logs, *cold, "--batch", tmp_path / "in").ok()
    ask(logs, *cold, "--replies", write_rows(tmp_path / "out", outputs(tmp_path / "in")[1:])).ok()
    assert [row["step"] for row in ask(logs, *cold).rows()] == labels(logs) and len(server.requests) == 1


def test_a_search_goes_round_by_round(logs, tmp_path):
    replies = []
    for number in range(5):
        ask(logs, *replies, "--batch", path := tmp_path / f"{number}", strategy="binary_search").ok()
        if not path.exists():
            break
        replies += ["--replies", write_rows(tmp_path / f"{number}.out", outputs(path))]
    assert number == 4
    assert [row["step"] for row in ask(logs, *replies, strategy="binary_search").rows()] == labels(logs)


def test_the_next_round_cures_what_the_server_refused(tmp_path):
    history = [{"name": "A", "content": "word " * 900}] * 3
    logs = write_rows(tmp_path / "logs.jsonl", [record(history=history), record(id="short")])
    options = ("--temperature", "0.5", "--samples", "2")
    ask(logs, *options, "--batch", tmp_path / "1", strategy="all_at_once").ok()

    def reply(body):
        if len(prompt_of(body)) > 10_000:
            return failure(400, "No.", "context_length_exceeded")
        return failure(400, "Unsupported value: 'temperature'") if "temperature" in body else completion("1")

    replies = ["--replies", write_rows(tmp_path / "1.out", outputs(tmp_path / "1", reply))]
    ask(logs, *options, *replies, "--batch", tmp_path / "2", strategy="all_at_once").ok()
    replies += ["--replies", write_rows(tmp_path / "2.out", outputs(tmp_path / "2", reply))]
    result = ask(logs, *options, *replies, strategy="all_at_once")
    assert [(row["step"], row["shortened"]) for row in result.rows()] == [(1, True), (1, False)]
    assert "to no request" not in result.err


@pytest.mark.parametrize(("limit", "value"), [("MOST_REQUESTS", 4), ("MOST_BYTES", 25_000)])
def test_a_batch_past_a_limit_is_split(logs, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(batch, limit, value)
    paths = write_batch(read_logs(logs), "openai:judge", tmp_path / "in.jsonl", strategy="ranked")
    assert [path.name for path in paths] == ["in-1.jsonl", "in-2.jsonl"]
    sizes = [len(read_rows(path)) if limit == "MOST_REQUESTS" else path.stat().st_size for path in paths]
    assert max(sizes) <= value
    replies = [write_rows(path.with_suffix(".out"), outputs(path)) for path in paths]
    model = load_model("openai:judge", replies=replies)
    assert [model.attribute(log, "ranked").step for log in read_logs(logs)] == labels(logs)
    assert evaluate("openai:judge", logs, strategies="ranked", replies=replies[0]).step_accuracy == 1


def test_replies_that_fit_nothing_are_named(logs, tmp_path):
    ask(logs, "--batch", tmp_path / "in").ok()
    result = ask(logs, "--show-answer", "--replies", write_rows(tmp_path / "out", outputs(tmp_path / "in")))
    assert result.code == 2 and "6 of the 6 replies are to no request" in result.err
    ask(logs, "--replies", tmp_path / "in").refused("line 1", "not its requests")
    ask(logs, "--replies", logs).refused("line 1", "custom_id")
    ask(logs, "--replies", tmp_path / "none").refused("none", "Check the path")
    ask(logs, "--batch", tmp_path / "new", "--html", tmp_path / "a.html").refused("--html")
    whowhen("attribute", logs, "--model", "general", "--batch", tmp_path / "new").refused("remote")
