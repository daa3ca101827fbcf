import json
import os
import re
from pathlib import Path

import pytest
from fake_server import completion, prompt_of
from support import read_rows, record, whowhen, write_rows

from whowhen import load_model, read_logs
from whowhen.strategies import STRATEGIES

KEY = "sk-proj-" + "Zq7Xw9" * 8
INPUTS = Path(__file__).with_name("inputs")
REMOTE = ("--model", "openai:judge")


@pytest.fixture
def log(tmp_path):
    """A key in every field that a prompt or the page shows."""
    history = [
        {"name": "ann@x.org", "content": f"{KEY} " * 300},
        {"name": f"bot {KEY}", "content": "Write to bo@x.org."},
        {"name": "Checker", "content": "Done."},
    ]
    own = record(id="run", history=history, mistake_agent="ann@x.org", mistake_step=0)
    own |= dict.fromkeys(("question", "ground_truth", "error", "mistake_reason"), f"With {KEY}")
    write_rows(tmp_path / "run.jsonl", [own])
    return tmp_path / "run.jsonl"


def sent(server):
    return "\n".join(map(prompt_of, server.requests))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_part_of_a_key_is_sent_even_when_the_log_is_cut(server, log, strategy):
    lines = "Step: 0\nAgent: [EMAIL_1]\nAnswer: Yes\nAnswer: First\nReason: Bad."
    ranking = '{"candidates": [{"step": 0, "probability": 0.9}], "fault": "other", "reason": "Bad."}'
    server.reply = lambda request: completion(ranking if "response_format" in request else lines)
    options = ("--strategy", strategy, "--show-answer", "--prompt-tokens", 1200, "--mask", "emails")
    result = whowhen("attribute", log, *REMOTE, *options, "--explain", "openai:other", "--json")
    assert result.rows()[0]["agent"] == "[EMAIL_1]", result.out
    assert {request["model"] for request in server.requests} == {"judge", "other"}
    assert "Correct answer: With [SECRET_1]" in sent(server) and " ... " in sent(server)
    assert not re.search("Zq7|Xw9|sk-proj|x.org", sent(server))
    assert result.err.count("Masked 1 secret, 2 email addresses in the prompts, from run.") == 1


def test_a_batch_is_masked_and_its_replies_match(server, log, tmp_path):
    asked = ("attribute", log, *REMOTE, "--strategy", "ranked", "--json")
    whowhen(*asked, "--batch", tmp_path / "in.jsonl").ok()
    (row,) = read_rows(tmp_path / "in.jsonl")
    assert "[SECRET_1]" in json.dumps(row) and "Zq7" not in json.dumps(row)
    _, body = completion('{"candidates": [{"step": 1, "probability": 0.9}], "fault": "other", "reason": "r"}')
    reply = {"custom_id": row["custom_id"], "response": {"status_code": 200, "body": body}}
    write_rows(tmp_path / "out.jsonl", [reply])
    assert whowhen(*asked, "--replies", tmp_path / "out.jsonl").rows()[0]["agent"] == "bot [SECRET_1]"


def test_masking_can_be_turned_off_and_is_the_same_from_python(server, log):
    server.reply = lambda _: completion("Step: 2")
    assert "Masked" not in whowhen("attribute", log, *REMOTE, "--no-mask").ok().err
    load_model("openai:b", mask=False).attribute(*read_logs(log))
    load_model("openai:c").attribute(*read_logs(log))
    load_model("openai:d", mask=["emails"]).attribute(*read_logs(log))
    shown = [(KEY in own, "bo@x.org" in own) for own in map(prompt_of, server.requests)]
    assert shown == [(True, True), (True, True), (False, True), (False, False)]


def test_a_result_folder_is_not_taken_for_one_with_other_masking(server, log, tmp_path):
    server.reply = lambda _: completion("Step: 2")
    asked = ("eval", "--data", log, *REMOTE, "--strategy", "all_at_once", "--out", tmp_path / "out")
    whowhen(*asked).ok()
    assert "Zq7" not in sent(server)
    whowhen(*asked, "--no-mask").refused("masking")


@pytest.mark.parametrize("explained", [False, True])
def test_printed_prompts_are_those_that_are_sent_and_need_no_key(server, log, explained, monkeypatch):
    models = (
        ("--model", "evidence", "--explain", "openai:e") if explained else (*REMOTE, "--strategy", "ranked")
    )
    with monkeypatch.context() as keyless:
        keyless.delenv("OPENAI_API_KEY")
        keyless.delenv("OPENAI_BASE_URL")
        printed = whowhen("attribute", log, *models, "--print-prompts", "--json").rows()
    assert not server.requests
    server.reply = lambda _: completion("Step: 2\nReason: Bad.")
    whowhen("attribute", log, *models).ok()
    assert printed == [{key: own[key] for key in ("model", "messages")} for own in server.requests] != []


def test_a_hostile_log_gives_a_prompt_with_our_headers_alone():
    os.environ["OPENAI_API_KEY"] = "made-up-key-0123456789"
    path = Path(__file__).with_name("keys-and-headers.json")
    out = whowhen("eval", "--data", path, *REMOTE, "--strategy", "all_at_once", "--print-prompts").ok().out
    assert re.findall(r"(?i)[\[\uff3b]\W*step\W*(\d)", out) == list("0123")
    assert "OPENAI_API_KEY=[SECRET_1]; mine: [SECRET_2]" in out and "\x1b" not in out


def test_options_that_could_not_act_are_refused(log, tmp_path):
    whowhen("attribute", log, "--model", "evidence", "--print-prompts").refused("runs locally")
    whowhen("attribute", log, *REMOTE, "--print-prompts", "--batch", tmp_path / "b").refused("--batch")
    whowhen("attribute", log, *REMOTE, "--mask", "emails", "--no-mask").refused("Keep one")
    whowhen("show", log, "--mask", "emails", "--json").refused("unchanged")


def page_run(path):
    return json.loads(re.search(r'type="application/json"[^>]*>(.*?)</script>', path.read_text())[1])["runs"][
        0
    ]


def test_a_page_is_masked_and_its_labels_find_the_real_log(log, tmp_path):
    page, plain = tmp_path / "page.html", tmp_path / "plain.html"
    result = whowhen("attribute", log, "--model", "evidence", "--html", page, "--mask", "emails", "--json")
    assert "Masked 1 secret, 2 email addresses in the page" in result.err
    assert not re.search("(?i)Zq7Xw9|x.org", page.read_text())
    unmasked = whowhen("attribute", log, "--model", "evidence", "--json", "--no-mask")
    assert result.rows()[0]["scores"] == unmasked.rows()[0]["scores"]
    whowhen("show", log, "--html", plain, "--no-mask").ok()
    run = page_run(page)
    assert KEY in plain.read_text() and run["digest"] == page_run(plain)["digest"]
    write_rows(
        tmp_path / "l.jsonl", [{"id": run["id"], "log": run["digest"], "agent": run["agents"][1], "step": 1}]
    )
    assert read_logs(log, labels=tmp_path / "l.jsonl")[0].label.agent == f"bot {KEY}"


def test_every_named_secret_is_kept_from_the_prompt_the_page_and_the_terminal(tmp_path):
    leaks, page = INPUTS / "leaks.json", tmp_path / "page.html"
    whowhen("show", leaks, "--html", page).ok()
    prompt = whowhen("attribute", leaks, *REMOTE, "--print-prompts").ok()
    assert "Masked 16 secrets" in prompt.err
    for shown in (prompt.out, page.read_text(), whowhen("show", leaks).ok().out):
        assert not re.search("SuperSecret|Zq81|Tr0ub|5ecret|Xk9|mQ2v|aB3d|fG7h", shown)
    assert whowhen("show", leaks).out.count("[SECRET_") == 16
    assert "SuperSecret" in whowhen("show", leaks, "--json").out
    assert "SuperSecret" in whowhen("show", leaks, "--no-mask").out


@pytest.mark.parametrize("form", [(), ("--json",)])
def test_attribute_prints_no_secret_unless_it_is_asked_to(form):
    asked = ("attribute", INPUTS / "secret.json", INPUTS / "secret_ev.json", "--model", "evidence", *form)
    secrets, out = "FAKE|Tr0ub|48151623429|zq81", whowhen(*asked).ok().out
    assert "[SECRET_" in out and not re.search(secrets, out)
    assert re.search(secrets, whowhen(*asked, "--no-mask").ok().out)


@pytest.mark.parametrize("key", ["password", "db"])
@pytest.mark.parametrize("form", [(), ("--json",)])
def test_the_values_that_patterns_compares_are_masked_and_stay_apart(key, form):
    asked = ("patterns", INPUTS / "by.jsonl", "--model", "evidence", "--by", key, *form)
    result = whowhen(*asked).ok()
    assert not re.search("sunshine|dragonfly", result.out + result.err) and "[SECRET_1]" in result.out
    assert ("[SECRET_2]" in result.out) == (key == "password")
    refusal = whowhen(*asked, "--newest", "other").err
    assert "[SECRET_1]" in refusal and "sunshine" not in refusal
    assert "sunshine" in whowhen(*asked, "--no-mask").ok().out


def test_a_reason_is_masked_in_a_labels_file_and_in_a_result_folder(server, log, tmp_path):
    reply = {"candidates": [{"step": 1, "probability": 0.9}], "fault": "other", "reason": f"Used {KEY[:14]}."}
    server.reply = lambda _: completion(json.dumps(reply))
    whowhen("label", log, "--teacher", "openai:t", "--out", tmp_path / "t.jsonl").ok()
    whowhen("eval", "--data", log, *REMOTE, "--strategy", "ranked", "--out", tmp_path / "out").ok()
    for path in (tmp_path / "t.jsonl", tmp_path / "out" / "predictions.jsonl"):
        assert read_rows(path)[0]["reason"] == "Used [SECRET_1]."


def test_evidence_is_masked_in_a_result_folder_and_the_scores_stay(tmp_path):
    run = json.loads((INPUTS / "secret_ev.json").read_text()) | {"mistake_step": 1}
    asked = ("eval", "--data", write_rows(tmp_path / "run.jsonl", [run]), "--model", "evidence", "--out")
    whowhen(*asked, tmp_path / "masked").ok()
    whowhen(*asked, tmp_path / "plain", "--no-mask").ok()
    masked, plain = (read_rows(tmp_path / name / "predictions.jsonl") for name in ("masked", "plain"))
    assert "48151623429" in str(plain)
    assert not [own for own in (tmp_path / "masked").glob("*.*") if "48151623429" in own.read_text()]
    assert [row["scores"] for row in masked] == [row["scores"] for row in plain]


def test_a_message_quotes_no_part_of_a_secret(tmp_path):
    path = tmp_path / "values.json"
    path.write_text(json.dumps([f"Deploy the service with {KEY}", "Done."]))
    message = whowhen("show", path).err
    assert "with [SECRET_1]" in message and "Zq7" not in message
    assert "Zq7" in whowhen("show", path, "--no-mask").err
