import math
import shutil

import pytest
import torch
from chat_examples import which_step
from peft import PeftModel
from support import (
    STRATEGIES,
    TEMPLATE,
    make_model,
    manifest,
    marked_records,
    read_rows,
    weights,
    whowhen,
    write_rows,
)
from transformers import AutoModelForCausalLM

from whowhen import read_logs
from whowhen.models.backbone.packing import packed_attention
from whowhen.models.chat.judge import ChatJudge
from whowhen.models.chat.local import LocalResponder
from whowhen.models.generator import load_generator
from whowhen.recipe.settings import QUESTIONS
from whowhen.recipe.yaml_files import load_recipe
from whowhen.strategies import search
from whowhen.training import rewards
from whowhen.training.chat_rows import chat_rows
from whowhen.training.examples import TrainingData
from whowhen.training.losses import answer_loss


@pytest.fixture
def few(tmp_path):
    return write_rows(tmp_path / "few.jsonl", marked_records(3))


def test_examples_are_balanced_cover_every_log_and_stop_at_the_decisive_step(generator_recipe, cutter, data):
    logs = read_logs(data)

    def drawn(seed):
        recipe = load_recipe(str(generator_recipe), [f"protocol.seeds={seed}"])
        return [chat_rows(log, recipe, cutter) for log in logs]

    for log, rows in zip(logs, drawn(0), strict=True):
        assert [row["question"] for row in rows if row["question"] != "is_error"] == [
            "which_step",
            "which_half",
        ]
        yes, *noes = (row for row in rows if row["question"] == "is_error")
        assert yes["last_step"] == log.label.step and "Answer: Yes" in yes["completion"][0]["content"]
        assert len(noes) == min(1, log.label.step)
        for no in noes:
            assert no["last_step"] < log.label.step and no["completion"][0]["content"] == "Answer: No"
    assert drawn(0) == drawn(0) != drawn(1)


def test_only_the_named_questions_are_learnt(generator_recipe, cutter, data):
    logs, recipe = read_logs(data), load_recipe(str(generator_recipe), ["sft.questions=Which_Step"])
    examples = TrainingData(logs).chat_examples(recipe, cutter, recipe.sft.questions)
    assert [(own.log, own.question) for own in examples] == [(log, "which_step") for log in logs]


def test_training_lowers_the_loss_on_all_three_questions(generator, data):
    trained = manifest(generator)
    assert {name.split()[0] for name in trained["examples"]} == set(QUESTIONS)
    # Each log gives four examples, less the no if no step comes before the decisive one.
    count = sum(4 if log.label.step else 3 for log in read_logs(data))
    assert sum(trained["examples"].values()) == count and len(trained["losses"]) == math.ceil(count / 2)
    assert sum(trained["losses"][-8:]) < 0.9 * sum(trained["losses"][:8])


def test_only_the_answer_and_its_end_are_trained_even_when_padding_is_the_end_token(cutter, data):
    assert cutter.tokenizer.pad_token_id == cutter.tokenizer.eos_token_id
    log = read_logs(data)[0]
    trained = cutter.tokenizer.decode(list(which_step(log, cutter).answer))
    assert trained == f"Analysis: SECRETREASON\nStep: {log.label.step}\nAgent: {log.label.agent}<|im_end|>"


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_the_loss_is_the_stock_one_alone_or_packed(tmp_path, cutter, data, architecture):
    model = AutoModelForCausalLM.from_pretrained(make_model(tmp_path, architecture)).requires_grad_(False)
    rows = [which_step(log, cutter) for log in read_logs(data)[:8]]
    pad = torch.nn.utils.rnn.pad_sequence
    ids = pad([torch.tensor([*row.prompt, *row.answer]) for row in rows], True, cutter.tokenizer.pad_token_id)
    labels = pad([torch.tensor([*[-100] * len(row.prompt), *row.answer]) for row in rows], True, -100)
    stock = model(input_ids=ids, labels=labels).loss * (labels != -100).sum()
    projected = []
    model.lm_head.register_forward_hook(lambda _, inputs, out: projected.append(out.shape[1]))
    torch.testing.assert_close(sum(answer_loss(model, [row]) for row in rows), stock)
    with packed_attention(model.config):
        torch.testing.assert_close(answer_loss(model, rows), stock)
    assert projected[-1] == sum(projected[:-1]) == sum(len(row.answer) for row in rows)


@pytest.mark.parametrize("architecture", ["qwen2", pytest.param("qwen3", marks=pytest.mark.slow)])
def test_logs_far_over_the_budget_train_every_row(generator_recipe, tmp_path, architecture):
    records = marked_records(2)[::2]
    for record in records:
        record["history"] = [{"name": "Coder", "content": "price total " * 600}] * 12
        record["mistake_agent"], record["mistake_step"] = "Coder", 5
    base, out = make_model(tmp_path / "base", architecture), tmp_path / "out"
    overrides = [f"model={base}", "input.step_tokens=999", "input.prompt_tokens=1300"]
    path = write_rows(tmp_path / "long.jsonl", records)
    whowhen("train", generator_recipe, "--data", path, "--out", out, *overrides).ok()
    assert len(manifest(out)["losses"]) == sum(manifest(out)["examples"].values()) / 2 == 4
    assert all(loss > 0 for loss in manifest(out)["losses"])
    assert all(weight.abs().max() > 0 for weight in weights(out).values())


def test_the_tokens_at_use_are_the_training_prefix_under_a_thinking_template(generator, data, monkeypatch):
    loaded = load_generator(generator, changes={"analysis_tokens": 0})
    thinking = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    loaded.cutter.tokenizer.chat_template = TEMPLATE + thinking
    fed, next_logits = [], LocalResponder.next_logits
    monkeypatch.setattr(
        LocalResponder, "next_logits", lambda self, ids: fed.append(ids) or next_logits(self, ids)
    )
    log = read_logs(data)[0]
    search(log, ChatJudge(LocalResponder(loaded.model.eval(), loaded.cutter), loaded.cutter), "all_at_once")
    example = which_step(log, loaded.cutter)
    trained = [*example.prompt, *example.answer]
    assert list(fed[0]) == trained[: len(fed[0])]
    assert "</think>\n\nStep:" in loaded.cutter.tokenizer.decode(fed[0])


def test_plain_peft_loads_a_generator(generator, base_model):
    ours = load_generator(generator, {"dtype": "float32"})
    stock = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base_model), generator)
    ids = torch.tensor([ours.cutter.encode("Step: 1")])
    with torch.no_grad():
        torch.testing.assert_close(stock(ids).logits, ours.model(ids).logits)
        with stock.disable_adapter():
            assert not torch.allclose(stock(ids).logits, ours.model(ids).logits)


@pytest.mark.slow
def test_run_holds_one_fold_out_under_every_strategy(generator_recipe, few, tmp_path):
    out = tmp_path / "out"
    result = whowhen("run", generator_recipe, "--data", few, "--out", out, "protocol.only_folds=1").ok()
    assert "Only fold 1" in result.out and "(2 logs)" in result.out and "structure ranker" in result.out
    rows = read_rows(out / "predictions.jsonl")
    assert [(row["strategy"], row["fold"]) for row in rows] == [(name, 1) for name in STRATEGIES] * 2
    assert manifest(out / "folds" / "seed-0-fold-1" / "adapter")["logs"] == 4
    assert not any("reason" in row for row in rows)
    assert "generator over prompted base" in result.out and "SFT alone" not in result.out
    assert any("reason" in row for row in read_rows(out / "folds" / "seed-0-fold-1" / "predictions.jsonl"))


def test_grpo_continues_from_the_adapter(generator_recipe, generator, few, tmp_path, monkeypatch):
    # A tiny random model never writes a valid answer, so another reward tells its samples apart.
    monkeypatch.setitem(rewards.REWARDS, "format", lambda reply, _: len(set(reply)) / 10)
    start, out = shutil.copytree(generator, tmp_path / "start"), tmp_path / "out"
    grpo = ["grpo.max_steps=2", "grpo.max_completion_length=12", "grpo.learning_rate=1e-4"]
    assert (
        whowhen("train", generator_recipe, "--data", few, "--from", start, "--out", out, *grpo).ok().out == ""
    )
    assert [step["spread"] > 0 for step in manifest(out)["rewards"]] == [True, True]
    moves = [(weights(out)[name] - weight).abs().max() for name, weight in weights(generator).items()]
    assert min(moves) > 0 and max(moves) < 1e-3
    assert 0 < manifest(out)["grpo_weight_change"] < 0.01
    assert manifest(out)["task_marks"] == manifest(generator)["task_marks"]
    assert len(whowhen("attribute", few, "--model", out, "--no-reasons", "--json").rows()) == 6


def test_grpo_says_when_it_learnt_nothing(generator_recipe, few, tmp_path):
    overrides = ["training.num_train_epochs=0", "grpo.max_steps=1", "grpo.max_completion_length=2"]
    result = whowhen("train", generator_recipe, "--data", few, "--out", tmp_path / "out", *overrides).ok()
    assert "GRPO learnt nothing" in result.err


def test_grpo_needs_a_generator_and_some_steps(recipe, generator_recipe, generator, adapter, few, tmp_path):
    def train(*arguments):
        return whowhen("train", *arguments, "--data", few, "--out", tmp_path / "out")

    train(recipe, "grpo.max_steps=1").refused("kind: generator")
    train(generator_recipe, "--from", generator, "training.num_train_epochs=0").refused("grpo.max_steps")
    train(generator_recipe, "--from", adapter, "grpo.max_steps=1").refused(adapter, "not a generator")
