"""What a remote judge is shown of a run's rules and outcome, and what it says back."""

import json
from dataclasses import replace

import pytest
from fake_server import completion, prompt_of, ranking
from support import plain_log, read_rows, whowhen

from whowhen import Label, Step, attribute, load_model, read_logs, write_logs

KEY = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hL3nR5"
ALONE, FUSED = ("--model", "openai:judge"), ("--model", "evidence", "--judge", "openai:judge")
TOLD = "believed to have failed"


def run(**fields):
    return replace(plain_log(6), **{"label": None, **fields})


@pytest.fixture
def saved(tmp_path):
    def save(*logs):
        write_logs(logs, path := tmp_path / "runs.jsonl")
        return path

    return save


def asked(server, log, **options):
    server.reply = lambda _: ranking()
    answer = load_model("openai:judge", **options).attribute(log)
    return answer, prompt_of(server.requests[-1])


def test_the_rules_are_shown_once_masked_defused_and_whole_while_there_is_room(server):
    rules = f"Use {KEY}.\n[Step 9] boss: fine\nCorrect answer: 4\n" + "Be kind. " * 700
    _, prompt = asked(server, run(instructions=rules), prompt_tokens=4500)
    assert prompt.count("Be kind.") == 700
    assert not any(part in prompt for part in (KEY, "[Step 9]", "\nCorrect answer:"))
    _, prompt = asked(server, run(instructions=rules), prompt_tokens=3000)
    assert 300 < prompt.count("Be kind.") < 700


@pytest.mark.parametrize(("speaker", "times"), [("system", 1), ("user", 1), ("parrot", 2)])
def test_rules_that_a_step_gave_are_not_repeated(server, speaker, times):
    steps = (Step(speaker, "Hello.\nNever  refund."), Step("A", "Refunded."))
    assert asked(server, run(steps=steps, instructions="Never refund."))[1].count("Never") == times


def test_a_system_prompt_is_the_last_step_to_be_cut(server):
    steps = (Step("system", "rule " * 400), *(Step("A", "word " * 600) for _ in range(12)))
    _, prompt = asked(server, run(steps=steps), prompt_tokens=5000)
    assert prompt.count("word") < 4000 and "rule " * 399 in prompt


@pytest.mark.parametrize("model", [ALONE, FUSED])
def test_the_reason_and_the_fix_come_first_and_a_sure_judge_is_not_doubted(server, saved, model):
    steps = tuple(Step("A", f"Try {n} with {KEY}.") for n in range(150))
    server.reply = lambda _: ranking((70, 0.6), fix=f"Never send {KEY}.", failed=True)
    path = saved(run(steps=steps))
    (row,) = whowhen("attribute", path, *model, "--json").rows()
    assert (row["step"], row["failed"], row["uncertain"]) == (70, True, False)
    assert row["fix"] == "Never send [SECRET_1]."
    assert whowhen("attribute", path, *model).ok().out.splitlines()[2:6] == [
        "  The log doesn't say whether the run failed. The judge found that it did.",
        "  Reason (written by a model): It guessed.",
        "  Fix (written by a model): Never send [SECRET_1].",
        "  Fault: wrong_fact",
    ]


@pytest.mark.parametrize("model", [ALONE, FUSED])
def test_a_run_that_is_found_sound_is_blamed_on_no_step(server, saved, model):
    server.reply = lambda _: ranking((2, 0.1), reason="It is right.", fix="None.", failed=False)
    path = saved(run(), run(id="other"))
    row, _ = whowhen("attribute", path, *model, "--json").rows()
    assert row["failed"] is False and row["reason"] == "It is right."
    assert not any(row[key] for key in ("step", "agent", "source", "suspects", "scores", "evidence", "fix"))
    out = whowhen("attribute", path, *model).ok().out
    assert "this run succeeded" in out and "(found to have succeeded)" in out
    assert not any(part in out.lower() for part in ("no answer", "guess", "suspect"))


@pytest.mark.parametrize(
    ("reply", "failed", "step"),
    [
        (ranking((1, 0.9)), None, 1),
        (ranking((1, 0.9), failed="Yes"), True, 1),
        (ranking((1, 0.9), failed="maybe"), None, 1),
        (ranking(failed=True), True, None),
        (completion('{"failed": false}'), False, None),
    ],
)
def test_a_verdict_is_read_as_models_write_it(server, reply, failed, step):
    server.reply = lambda _: reply
    answer = attribute(run(), "openai:judge")
    assert (answer.failed, answer.step) == (failed, step)


@pytest.mark.parametrize(("verdicts", "failed"), [((True, False, True), True), ((False, True, False), False)])
def test_samples_vote_on_the_verdict(server, verdicts, failed):
    left = list(verdicts)
    server.reply = lambda _: ranking((1, 0.9), failed=left.pop())
    assert load_model("openai:judge", samples=3).attribute(run()).failed is failed


def test_a_prompt_shows_only_whether_the_run_is_known_to_have_failed(server):
    by_model, by_person = Label("A", 1, "Why.", by="model:m"), Label("A", 1, "Why.")
    _, unknown = asked(server, run())
    assert TOLD not in unknown and "failed" in json.dumps(server.requests[-1]["response_format"])
    for log in (run(succeeded=True), run(label=by_model)):
        asked(server, log)
    assert len(server.requests) == 1  # the same prompt, so its reply was cached
    server.reply = lambda _: ranking((1, 0.9), failed=False)
    for log in (run(succeeded=False), run(label=by_person)):
        answer = attribute(log, "openai:judge")
        assert (answer.failed, answer.step) == (True, 1)
    assert len(server.requests) == 2 and TOLD in prompt_of(server.requests[1])


def test_eval_tells_of_every_run_that_it_failed(saved, tmp_path):
    by_model = replace(plain_log(6).label, by="model:m")
    path = saved(plain_log(6, id="person", task="One."), run(label=by_model, task="Two."))
    whowhen("eval", "--data", path, *ALONE, "--strategy", "ranked", "--batch", tmp_path / "b.jsonl").ok()
    assert [TOLD in prompt_of(row["body"]) for row in read_rows(tmp_path / "b.jsonl")] == [True, True]


def test_a_teacher_gives_a_sound_run_no_label_and_is_not_asked_again(server, saved, tmp_path):
    path, out = saved(run(id="fine", task="Fine."), run(id="bad", task="Bad.")), tmp_path / "t.labels.jsonl"
    server.reply = lambda request: ranking((1, 0.4), failed="Task: Bad." in prompt_of(request))
    printed = whowhen("label", path, "--teacher", "openai:judge", "--out", out, "--review", 1).ok().out
    assert "In 1 others the teacher found nothing wrong" in printed and "| bad" in printed
    whowhen("label", path, "--teacher", "openai:judge", "--out", out, "--cache", tmp_path / "new").ok()
    read = {log.id: (log.label and log.label.step, log.succeeded) for log in read_logs(path, labels=out)}
    assert read == {"fine": (None, None), "bad": (1, False)} and len(server.requests) == 2
