import json
import shutil

import pytest
import torch
from support import STRATEGIES, make_model, marked_records, plain_log, read_rows, record, whowhen, write_rows

from whowhen import Step
from whowhen.data.folds import assign_folds
from whowhen.models.chat.local import LocalResponder
from whowhen.models.chat.prompts import prompt_for
from whowhen.models.chat.questions import Question
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.records import Excerpt
from whowhen.strategies import search


def opened(model, **options):
    loaded = load(model, Options(reasons=False, hardware={"dtype": "float32"}, **options))
    loaded.open()
    return loaded


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_a_cached_walk_agrees_with_a_stock_pass_over_each_prefix(tmp_path, architecture):
    judge, whole = opened(make_model(tmp_path, architecture)).judge(), Excerpt.of(plain_log(12))
    yes, no = (judge.cutter.encode(f"Answer: {word}") for word in ("Yes", "No"))
    fork = next(index for index, pair in enumerate(zip(yes, no, strict=False)) if pair[0] != pair[1])
    cached = reread = 0
    for step in range(12):
        verdict = judge.is_error(whole.segment(0, step))
        ids = prompt_for(Question("is_error", whole.segment(0, step), False), judge.cutter).ids + yes[:fork]
        with torch.no_grad():
            logits = judge.responder.model(torch.tensor([ids])).logits[0, -1]
        assert verdict.probability == pytest.approx(
            logits[[yes[fork], no[fork]]].softmax(0)[0].item(), abs=1e-4
        )
        cached, reread = cached + verdict.tokens, reread + len(ids)
    assert cached < reread / 3


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_earlier_search_changes_no_answer_and_no_count(base_model, strategy):
    log, warm = plain_log(14), opened(base_model)
    for earlier in STRATEGIES:
        warm.attribute(log, earlier)
    after, fresh = warm.attribute(log, strategy), opened(base_model).attribute(log, strategy)
    assert (after.step, after.tokens) == (fresh.step, fresh.tokens)
    assert after.scores == pytest.approx(fresh.scores, abs=1e-4)


def test_having_read_the_whole_log_leaks_no_later_step_into_a_verdict(base_model):
    start, probabilities = plain_log(4).steps, []
    for later in ("fine", "guessing blindly " * 9):
        judge, log = opened(base_model).judge(), plain_log(1, steps=(*start, Step("Coder", later)))
        search(log, judge, "all_at_once")
        probabilities.append(judge.is_error(Excerpt.of(log).segment(0, 3)).probability)
    assert probabilities[0] == pytest.approx(probabilities[1], abs=1e-5)


@pytest.mark.parametrize("length", [1, 10, 123])
def test_even_random_weights_name_a_step_that_exists(base_model, length):
    answer = opened(base_model).attribute(plain_log(length), "all_at_once")
    assert answer.step in range(length) and answer.agent == f"agent {answer.step % 3}"
    assert len(answer.scores) == length and sum(answer.scores) == pytest.approx(1)


def test_an_option_that_starts_another_gets_what_continues_none():
    class Scripted(LocalResponder):
        def next_logits(self, ids):
            return torch.tensor({(9,): [0.1, 0.3, 0.1, 0.5], (9, 1): [0.25, 0.25, 0.25, 0.25]}[ids]).log()

    shares = Scripted(None, None).probabilities((), [(9, 0), (9, 1), (9, 1, 0), (9, 1, 2)])
    assert shares == pytest.approx([0.25, 0.375, 0.1875, 0.1875])


def test_a_log_past_the_context_window_is_fitted_and_flagged(base_model, tmp_path):
    small = shutil.copytree(base_model, tmp_path / "small")
    config = json.loads((small / "config.json").read_text())
    (small / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 1500}))
    logs = [
        record(question_ID=name, history=[{"name": "Coder", "content": "price total " * words}] * count)
        for name, words, count in (("short", 2, 3), ("long", 900, 9), ("hopeless", 2, 400))
    ]
    short, long, hopeless = whowhen(
        "attribute", write_rows(tmp_path / "a.jsonl", logs), "--model", small, "--json"
    ).rows()
    assert (short["shortened"], long["shortened"], len(long["scores"])) == (False, True, 9)
    assert 1200 < long["tokens"] <= 1500
    assert hopeless["step"] is None and "context window" in hopeless["cause"]


def test_a_walk_past_the_budget_seldom_loses_its_prefix(base_model):
    judge = opened(base_model, prompt_tokens=1600).judge()
    whole = Excerpt.of(plain_log(1, steps=(Step("Coder", "price total " * 60),) * 40))
    verdicts = [judge.is_error(whole.segment(0, step)) for step in range(40)]
    assert [verdicts[0].shortened, verdicts[-1].shortened] == [False, True]
    assert sum(verdict.tokens > 400 for verdict in verdicts) <= 6


def test_eval_of_a_chat_model_keeps_to_the_fold_and_the_recipe(base_model, recipe, data, tmp_path):
    from whowhen import read_logs

    options = ["--data", data, "--fold", "2", "--no-reasons", "--recipe", recipe, "--out", tmp_path / "out"]
    assert "A prompted judge" in whowhen("eval", "--model", base_model, *options).ok().out
    folds = assign_folds(read_logs(data), 5, 0)
    wanted = {log.id for log in read_logs(data) if folds[log.task_id] == 2}
    for name in ("predictions.jsonl", "structure_ranker.jsonl", "commonest_step.jsonl"):
        assert {row["id"] for row in read_rows(tmp_path / "out" / name)} == wanted
    assert json.loads((tmp_path / "out" / "metrics.json").read_text())["recipe"]["input"]["step_tokens"] == 24


def test_a_generator_explains_the_classifiers_step_and_a_classifier_cannot(adapter, generator, tmp_path):
    path = write_rows(tmp_path / "one.jsonl", marked_records(1)[:1])
    (plain,) = whowhen("attribute", path, "--model", adapter, "--json").rows()
    (explained,) = whowhen("attribute", path, "--model", adapter, "--explain", generator, "--json").rows()
    assert explained["reason"] and explained["tokens"] > plain["tokens"]
    assert explained["scores"] == plain["scores"]
    whowhen("attribute", path, "--explain", adapter).refused(adapter, "writes no text")


def test_a_model_without_a_chat_template_is_refused(base_model, tmp_path):
    bare = shutil.copytree(base_model, tmp_path / "bare", ignore=shutil.ignore_patterns("*.jinja"))
    whowhen("attribute", "sample", "--model", bare).refused(bare, "chat template")


def test_model_names(monkeypatch):
    assert load("Qwen-7B").source == load("Qwen/Qwen2.5-7B-Instruct").source == "Qwen/Qwen2.5-7B-Instruct"
    assert load("OpenAI:org/name:tag").name == "openai:org/name:tag"
    assert load("gpt4o-mini").name == "openai:gpt-4o-mini"
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "http://127.0.0.1:0")
    assert load("gpt4o-mini").name == "azure:gpt4o-mini"
