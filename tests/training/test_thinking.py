"""Generators that think first, and chat templates that think or tell the date unasked."""

import json
import shutil
from copy import copy
from dataclasses import replace
from importlib.resources import files

import pytest
import torch
from chat_examples import answer_examples
from support import STRATEGIES, manifest, marked_records, whowhen, write_rows
from transformers import AutoTokenizer

from whowhen import read_logs
from whowhen.models.budget import Cutter
from whowhen.models.chat.judge import ChatJudge
from whowhen.models.chat.local import LocalResponder
from whowhen.models.chat.prompts import prompt_ids
from whowhen.models.chat.templates import chat_template
from whowhen.models.generator import load_generator
from whowhen.records import Step
from whowhen.strategies import search
from whowhen.training import grpo, rewards
from whowhen.training.examples import TrainingData

MESSAGES = [{"role": "user", "content": "Q"}]
CLOSED, OPEN = "<think>\n\n</think>\n\n", "<think>\n"


def changed(cutter, template=None, **settings):
    """`template` names one of the published ones that TRL bundles."""
    tokenizer = copy(cutter.tokenizer)
    if template:
        tokenizer.chat_template = files("trl").joinpath(f"chat_templates/{template}.jinja").read_text()
    return Cutter(tokenizer, cutter.settings.model_copy(update=settings))


def rendered(cutter, template=None, **options):
    return cutter.tokenizer.apply_chat_template(
        MESSAGES, chat_template=template, tokenize=False, add_generation_prompt=True, **options
    )


def prompt(cutter):
    return rendered(cutter, chat_template(cutter.tokenizer, cutter.settings))


@pytest.mark.parametrize(
    ("template", "before", "answering", "thinking"),
    [
        ("qwen2_5", "assistant\n", "", OPEN),
        ("qwen3", "assistant\n", CLOSED, OPEN),
        ("qwen3_5_think", "assistant\n", CLOSED, OPEN),
        ("qwen3_thinking_2507", "assistant\n", CLOSED, OPEN),
        ("deepseek_r1_distill", "Assistant\uff5c>", CLOSED, OPEN),
        ("olmo3_think", "assistant\n", CLOSED, "<think>"),
        ("gptoss", "<|start|>assistant", "<|channel|>final<|message|>", "<|channel|>analysis<|message|>"),
    ],
)
def test_a_prompt_ends_where_the_answer_or_the_thought_starts(cutter, template, before, answering, thinking):
    for tokens, ending in [(0, answering), (9, thinking)]:
        own = changed(cutter, template, thinking_tokens=tokens)
        text = prompt(own)
        assert text.endswith(before + ending)
        own.tokenizer.chat_template = chat_template(own.tokenizer, own.settings)  # as an export has it
        assert rendered(own) == prompt(own) == text


@pytest.mark.parametrize("template", ["qwen2_5", "qwen3", "smollm2", "llama3_1", "gemma3", "phi3"])
def test_an_ordinary_template_gives_the_prompt_that_it_always_gave(cutter, template):
    own = changed(cutter, template)
    assert prompt(own) == rendered(own, enable_thinking=False)


@pytest.mark.parametrize(("template", "date"), [("llama3_2", "26 Jul 2024"), ("gptoss", "2024-07-26")])
def test_the_date_is_fixed(cutter, template, date):
    assert date in prompt(own := changed(cutter, template)) and date not in rendered(own)


def test_a_generator_from_before_the_setting_keeps_its_open_block(generator, tmp_path):
    old = shutil.copytree(generator, tmp_path / "old")
    record = manifest(old)
    for key in ("raw_template", "thinking_tokens", "reason_tokens"):
        del record["recipe"]["input"][key]
    (old / "whowhen.json").write_text(json.dumps(record))
    cutter = load_generator(old).cutter
    for template in ("qwen3_thinking_2507", "gptoss", "qwen3"):
        assert prompt(own := changed(cutter, template)) == rendered(own, enable_thinking=False)


def test_the_reason_is_the_thought_and_an_empty_one_is_taught_only_for_a_sound_step(cutter, data):
    thinker = changed(cutter, thinking_tokens=30)
    log = next(log for log in read_logs(data) if log.label.step)

    def taught(log):
        step, _, no = answer_examples(log, thinker, "which_step", "is_error")
        examples = [step, no]
        assert all(OPEN in cutter.tokenizer.decode(list(example.prompt)) for example in examples)
        return [cutter.tokenizer.decode(list(example.answer[:-1])) for example in examples]

    answer = f"Step: {log.label.step}\nAgent: {log.label.agent}"
    assert taught(log) == [f"SECRETREASON\n</think>\n\n{answer}", "\n</think>\n\nAnswer: No"]
    assert taught(replace(log, label=replace(log.label, reason=None))) == [answer, "Answer: No"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("written", "kept"), [("Step: 0\n</think>", "Step: 0"), ("#" * 99, "#" * 24)])
def test_every_strategy_reads_the_answer_after_the_thought(generator, data, strategy, written, kept, caplog):
    loaded, after = load_generator(generator), []
    thinker = changed(loaded.cutter, thinking_tokens=24, ask_reason=False)

    class Scripted(LocalResponder):
        def next_logits(self, ids):
            thought = thinker.tokenizer.decode(list(ids[-80:])).rpartition(OPEN)[2]
            if "</think>" in thought:
                after.append(thought)
                return super().next_logits(ids)
            token = torch.tensor(thinker.encode(written[len(thought) :])[0])
            return torch.nn.functional.one_hot(token, len(thinker.tokenizer)).double()

    search(read_logs(data)[0], ChatJudge(Scripted(loaded.model.eval(), thinker), thinker), strategy)
    starts = tuple(f"{kept}\n</think>\n\n{word}:" for word in ("Step", "Answer"))
    assert after and all(text.startswith(starts) for text in after)
    assert caplog.text.count("input.thinking_tokens (24)") == (len(written) > 24)


def test_rewards_read_the_answer_after_one_finished_thought(cutter):
    right, wrong = "Step: 2\nAgent: A", "Step: 4\nAgent: B"

    def earned(text):
        expected = rewards.Expected("A", 2, [Step("A", "")] * 5, ["Step", "Agent"], "A")
        return [reward(text, expected) for reward in rewards.REWARDS.values()]

    def sampled(text, template=None):
        thinker = changed(cutter, template, thinking_tokens=9)
        return earned(grpo.as_written(thinker.encode(text + "<|im_end|>"), thinker))

    assert earned(f"<think>\n{wrong}\n</think>\n\n{right}") == [1, 1, 1, 1]
    assert sampled(f"{wrong}\n</think>\n\n{right}") == [1, 1, 1, 1]
    assert sampled(f"{wrong}<|end|><|start|>assistant<|channel|>final<|message|>{right}", "gptoss") == [1] * 4
    assert sampled(right) == [0, 0, 0, 0]


@pytest.mark.slow
def test_a_thinker_is_trained_used_and_exported(generator_recipe, tmp_path, monkeypatch):
    records, out, seen, prompts = marked_records(2), tmp_path / "out", [], []
    records[0]["mistake_reason"], records[1]["mistake_reason"] = "price " * 40, None
    data = write_rows(tmp_path / "logs.jsonl", records)

    def spy(reply, _):
        seen.append(reply)
        return len(seen) % 2

    generate = grpo.RewardTrainer._generate_single_turn
    monkeypatch.setattr(
        grpo.RewardTrainer,
        "_generate_single_turn",
        lambda self, ids, *rest: prompts.extend(ids) or generate(self, ids, *rest),
    )
    monkeypatch.setitem(rewards.REWARDS, "format", spy)
    settings = ["input.thinking_tokens=14", "input.reason_tokens=20", "training.num_train_epochs=0.3"]
    settings += ["grpo.max_steps=1", "grpo.max_completion_length=2", "grpo.logs_per_step=2"]
    said = whowhen("train", generator_recipe, "--data", data, "--out", out, *settings).ok().err
    assert "1 of 3 texts are cut to input.reason_tokens (20)" in said
    assert "1 of 3 texts are cut to input.thinking_tokens (14)" in said and "1 of 4 labels have no" in said
    assert len(seen) == 2 * 4 and all(text.startswith("<think>") for text in seen)
    loaded = load_generator(out)
    cutter = loaded.cutter
    asked = TrainingData(read_logs(data)).chat_examples(loaded.recipe, cutter, ["which_step"])
    ours = {tuple(prompt_ids(chat.prompt, cutter)) for chat in asked}
    assert len(set(map(tuple, prompts)) & ours) == 2
    assert "--dtype float32" in whowhen("export", out, "--out", tmp_path / "merged").ok().err
    served = Cutter(AutoTokenizer.from_pretrained(tmp_path / "merged"), cutter.settings)
    assert rendered(served).endswith(f"assistant\n{OPEN}")
    assert (
        whowhen("attribute", data, "--id", "job-0-0", "--model", out, "--json").rows()[0]["step"] is not None
    )


def test_agentracers_recipe_teaches_a_stored_generator_to_think(generator, data, tmp_path):
    tiny = ["hardware.device=cpu", "input.thinking_tokens=3", "training.validation_share=0"]
    tiny += ["test_data=null", "grpo.max_steps=1", "grpo.logs_per_step=1", "grpo.max_completion_length=1"]
    command = ("train", "agentracer-qwen3-8b", "--data", data, "--from", generator, *tiny)
    whowhen(*command, "--out", tmp_path / "out").ok()
    trained = manifest(tmp_path / "out")
    assert trained["recipe"]["input"]["thinking_tokens"] == 3 and trained["rewards"][0]["gated"] == 0
    whowhen(*command, "--dry-run", "input.thinking_tokens=9000").refused("no room", "input.thinking_tokens")
