import json
import shutil

import numpy as np
import pytest
from fake_server import failure, perfect, prompt_of, ranking
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, marked_records, plain_log, read_rows, record, whowhen, write_rows

import whowhen as api
from whowhen.evaluation.fusion import fit_weights
from whowhen.models.fusion import FAMILIAR, UNFAMILIAR, Weights, columns, fuse, fused_logits
from whowhen.records import Attribution

JUDGE = ("--model", "evidence", "--judge", "openai:judge")


@pytest.fixture
def logs(tmp_path):
    return write_rows(tmp_path / "logs.jsonl", marked_records(6))


def own_answers(logs):
    return whowhen("attribute", logs, "--model", "evidence", "--json").rows()


def middle_score(logs):
    return float(np.median([max(row["scores"]) for row in own_answers(logs)]))


@pytest.mark.parametrize(("weights", "folder"), [(FAMILIAR, "fused"), (UNFAMILIAR, "fused-unseen")])
def test_the_default_weights_are_those_of_the_committed_result(weights, folder):
    metrics = json.loads((ROOT / "eval" / "results" / folder / "metrics.json").read_text())
    assert weights == Weights(**metrics["fusion"]["weights"])


@given(st.lists(st.floats(0, 1), min_size=2, max_size=9).filter(any), st.data())
def test_fused_scores_are_probabilities_and_the_judge_never_lowers_its_only_candidate(scores, data):
    log, step = plain_log(len(scores)), data.draw(st.integers(0, len(scores) - 1))
    own = Attribution(id="log", strategy="ranked", agent=None, step=0, scores=tuple(scores))
    theirs = Attribution(id="log", strategy="ranked", agent=None, step=step, candidates=((step, 0.6),))
    fused = fuse(log, own, theirs, FAMILIAR)
    deaf = fuse(log, own, theirs, FAMILIAR.model_copy(update={"judge": 0}))
    assert sum(fused.scores) == pytest.approx(1) and fused.scores[step] > deaf.scores[step]
    assert fused.step == fused.suspects[0] == fused.candidates[0][0] == np.argmax(fused.scores)
    assert fused.agent == log.steps[fused.step].agent


def test_the_fit_finds_the_weights_that_made_the_labels():
    rng, cases = np.random.default_rng(0), []
    for number in range(1500):
        both = columns(rng.dirichlet(np.ones(8)), tuple(enumerate(rng.dirichlet(np.ones(3)))))
        step = np.argmax(fused_logits(both, 1.2, 0.4, 0.01) + rng.gumbel(size=8))
        cases.append((plain_log(8, int(step), id=str(number)), both))
    found = fit_weights(cases)
    assert (found.own, found.judge) == pytest.approx((1.2, 0.4), abs=0.15)


def test_a_fused_answer_has_the_judges_words_and_our_evidence_for_its_step(server, tmp_path):
    path = write_rows(tmp_path / "log.jsonl", [record()])
    (own,) = own_answers(path)
    server.reply = lambda _: ranking((1, 0.98))
    (row,) = whowhen("attribute", path, *JUDGE, "--json").rows()
    assert (own["step"], row["step"], row["agent"], row["strategy"]) == (2, 1, "Coder", "ranked")
    assert (row["fault"], row["reason"], row["judge_cause"]) == ("wrong_fact", "It guessed.", None)
    assert row["evidence"] and {found["step"] for found in row["evidence"]} == {1}
    assert "judge_tokens" not in own


def test_the_judges_tokens_are_told_from_ours(server, adapter, logs):
    log = api.read_logs(logs)[0]
    own, fused = api.attribute(log, adapter), api.load_model(adapter, judge="openai:judge").attribute(log)
    assert own.tokens and (fused.tokens, fused.judge_tokens) == (own.tokens + 100, 100)


def test_it_says_when_the_reason_is_about_another_step(server, tmp_path):
    server.reply = lambda _: ranking((1, 0.45), (2, 0.449))
    out = whowhen("attribute", write_rows(tmp_path / "log.jsonl", [record()]), *JUDGE).ok().out
    assert ": step 2, Checker" in out and "The judge chose step 1" in out


@pytest.mark.parametrize(("reply", "cause"), [(ranking(), "nothing went wrong"), (failure(503), "503")])
def test_without_a_ranking_our_own_answer_stands_and_says_so(server, tmp_path, reply, cause):
    path = write_rows(tmp_path / "logs.jsonl", marked_records(1))
    server.reply = lambda request: perfect(request) if len(server.requests) == 1 else reply
    _, row = whowhen("attribute", path, *JUDGE, "--json", "--concurrency", 1).rows()
    assert row["scores"] == own_answers(path)[1]["scores"] and cause in row["judge_cause"]
    assert "our own model's answer" in whowhen("attribute", path, *JUDGE).ok().out


def test_only_the_unsure_logs_get_a_request_in_a_batch(server, logs, tmp_path):
    command = ("attribute", logs, *JUDGE, "--json", "--ask-below", limit := middle_score(logs))
    whowhen(*command, "--batch", tmp_path / "in.jsonl").ok()
    replies = [
        {"custom_id": row["custom_id"], "response": {"status_code": 200, "body": perfect(row["body"])[1]}}
        for row in read_rows(tmp_path / "in.jsonl")
    ]
    rows = whowhen(*command, "--replies", write_rows(tmp_path / "out.jsonl", replies)).rows()
    assert len(replies) == 6 and not server.requests
    for row, own, log in zip(rows, own_answers(logs), api.read_logs(logs), strict=True):
        expected = (log.label.step, 100) if max(own["scores"]) < limit else (None, 0)
        assert (row["judge_step"], row["judge_tokens"]) == expected


def test_a_long_log_is_shortened_by_our_models_scores_and_masked(server):
    key = "ghp_" + "aB3dE5gH7jK9mN1pQ2sT4vW6yZ8cF0hL3nR5"
    steps = tuple(api.Step("A", f"{key} " + f"w{n} " * 900) for n in range(9))
    log, server.reply = plain_log(9, steps=steps), lambda _: ranking((0, 0.5))

    def suspects_step_six(excerpt):
        return [float(number == 6) for number in range(len(excerpt.steps))]

    model = api.load_model(suspects_step_six, prompt_tokens=4000, judge="openai:judge")
    assert model.attribute(log, "ranked").shortened
    prompt = prompt_of(server.requests[0])
    assert prompt.count("w6 ") > 8 * prompt.count("w1 ") > 0 and key not in prompt


def test_eval_shows_both_parts_and_asks_again_after_an_outage(server, logs, tmp_path):
    command = ("eval", "--data", logs, *JUDGE, "--out", out := tmp_path / "out")
    server.reply = lambda request: failure(503) if "Job 0" in prompt_of(request) else perfect(request)
    assert "INCOMPLETE: 2" in whowhen(*command).ok().out
    server.reply, server.requests = perfect, []
    table = whowhen(*command).ok().out
    assert len(server.requests) == 2 and "INCOMPLETE" not in table
    assert "\n| own model" in table and "\n| judge" in table and "against the tokens paid" in table
    assert whowhen("score", out, "--data", logs).ok().out == table and (out / "asking.png").exists()
    assert [row["step"] for row in read_rows(out / "own_model.jsonl")] == [
        r["step"] for r in own_answers(logs)
    ]
    whowhen(*command, "--ask-below", 0.3).refused("judge.ask_below")
    limit = middle_score(logs)
    half = api.evaluate("evidence", logs, judge="openai:judge", ask_below=limit)
    assert (half.strategy, half.rows[-1].judge_tokens) == ("ranked", 50)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--ask-below", 0.5), "--judge"),
        ((*JUDGE, "--ask-below", 50), "from 0 to 1"),
        ((*JUDGE, "--strategy", "hybrid"), "only under `ranked`"),
        (("--model", "openai:a", "--judge", "openai:b"), "is remote"),
    ],
)
def test_what_cannot_be_fused_is_refused(logs, options, message):
    whowhen("attribute", logs, *options).refused(message)


@pytest.fixture(scope="module")
def held_out(tmp_path_factory, recipe, data):
    folder = tmp_path_factory.mktemp("held-out") / "run"
    settings = ("training.num_train_epochs=0", "protocol.strategies=all_at_once")
    whowhen("run", recipe, *settings, "--data", data, "--out", folder).ok()
    return folder


def rankings(path, data, wrong=()):
    rows = [
        {
            "id": log.id,
            "by": "model:m",
            "candidates": [{"step": step, "probability": 0.8}],
            "reason": "SECRET",
        }
        for log in api.read_logs(data)
        for step in [(log.label.step + (log.id in wrong)) % len(log.steps)]
    ]
    return write_rows(path, rows)


@pytest.mark.slow
def test_fusing_warns_of_the_data_once(held_out, data, tmp_path):
    unlabelled = write_rows(
        tmp_path / "more.jsonl", [record(id="bare", mistake_step=None, mistake_agent=None)]
    )
    rows = [{"id": log.id, "strategy": "ranked", "step": 0} for log in api.read_logs(data)]
    given = write_rows(tmp_path / "ranked.jsonl", rows)
    fused = whowhen("fuse", held_out, given, "--data", data, "--data", unlabelled, "--out", tmp_path / "out")
    assert fused.ok().err.count("bare") == 1


def test_a_folds_weights_do_not_depend_on_its_own_logs(held_out, data, tmp_path):
    def weights(name, wrong):
        given = rankings(tmp_path / f"{name}.jsonl", data, wrong)
        table = whowhen(
            "fuse", held_out, given, "--data", data, "--out", tmp_path / name, "--note", "N.B."
        ).ok()
        assert "the size of our own prompt" in table.out and "N.B." in table.out
        folds = json.loads((tmp_path / name / "metrics.json").read_text())["fusion"]["fold_weights"]
        return table.out, [own["judge"] for own in folds]

    first = {row["id"] for row in read_rows(held_out / "predictions.jsonl") if row["fold"] == 0}
    (_, good), (table, spoilt) = weights("good", ()), weights("spoilt", first)
    assert good[0] == spoilt[0] and good[1] > spoilt[1] and good[2] > spoilt[2]
    assert whowhen("score", tmp_path / "spoilt", "--data", data).ok().out == table
    assert "SECRET" not in "".join(path.read_text() for path in (tmp_path / "good").glob("*.jsonl"))


def test_fuse_takes_a_ranked_result_and_refuses_what_it_cannot_fit(server, held_out, data, tmp_path):
    def fused(result, given):
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        return whowhen("fuse", result, given, "--data", data, "--out", tmp_path / "out")

    api.evaluate("openai:judge", data, strategies="ranked", limit=20, out=(ranked := tmp_path / "ranked"))
    table = fused(held_out, ranked).ok().out
    assert "4 other logs have no ranking" in table and "our own prompt" not in table
    assert {row["judge_tokens"] for row in read_rows(tmp_path / "out" / "predictions.jsonl")} == {100}
    fused(ranked, ranked).refused("has no folds")
    fused(held_out, held_out).refused("no answer under `ranked`")
    fused(held_out, write_rows(tmp_path / "one.jsonl", read_rows(ranked / "predictions.jsonl")[:1])).refused(
        "lie in one fold"
    )
