"""GRPO's rewards, what it samples at once, and the work that its trainer leaves out."""

import math
from dataclasses import replace
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import manifest, marked_records, whowhen, write_rows
from trl import GRPOTrainer

from whowhen.models.chat.prompts import answer_tokens
from whowhen.recipe.settings import Recipe
from whowhen.records import FAULTS, Step
from whowhen.training import grpo, rewards
from whowhen.training.job import Training
from whowhen.training.rewards import Expected
from whowhen.training.sampling import Sampling

STEPS = [Step(agent, "") for agent in ("Planner", "Coder", "Web Surfer (v2)", "Web Surfer (v2)", "Coder")]
PLAIN = Expected("Web Surfer (v2)", 2, STEPS, ["Step", "Agent"], "Web Surfer (v2)")
RIGHT, NEAR, FAULT = "Step: 2\nAgent: Web Surfer (v2)", math.exp(-0.5), next(iter(FAULTS))
DIAGNOSIS = (
    f"Analysis: Step 4 only repeats the price, step: 1 is fine.\n{RIGHT}\nFault: {FAULT}\nFix: Check it."
)


def earned(reply, expected=PLAIN):
    """Format, agent, step and gated."""
    return [reward(reply, expected) for reward in rewards.REWARDS.values()]


def recipe_with(hardware=None, **settings):
    return Recipe(kind="generator", model="any", grpo={"max_steps": 1} | settings, hardware=hardware)


@given(
    before=st.sampled_from(["", "The price is wrong.\n", "<think>\nStep: 4\nAgent: Coder\n</think>\n\n"]),
    line=st.sampled_from(["{}: {}", "**{}:** {}", "- {}: {}  ", "`{}: {}`"]),
    after=st.sampled_from(["", "\nReason: It misread the page.", "\n\nRunner-up:\nStep: 4\nAgent: Coder"]),
)
def test_a_right_answer_earns_every_reward_however_it_is_written(before, line, after):
    lines = line.format("Step", 2), line.format("Agent", "web surfer (v2)")
    assert earned(before + "\n".join(lines) + after) == [1, 1, 1, 1]


def test_rewards_of_wrong_and_partial_answers():
    assert earned("Step: 3\nAgent: Web Surfer (v2)") == [1, 1, NEAR, (1 + NEAR) / 2]
    assert earned("Step: 2\nAgent: Coder") == [1, 0, 1, 0.5]
    assert earned("Step: 2") == [0.5, 1, 1, 1]
    assert earned("Step: 9\nAgent: Web Surfer (v2)") == [0, 1, 0, 0]
    assert earned("Step: 2 or 3") == earned("two") == earned("") == [0, 0, 0, 0]
    assert earned("Step: 2\nAgent: Web Su", replace(PLAIN, shown_agent="Web Su")) == [1, 1, 1, 1]


def test_a_diagnosis_is_rewarded_for_the_lines_that_were_asked_for():
    whole = replace(PLAIN, keys=["Analysis", "Step", "Agent", "Fault", "Fix"])
    assert earned(DIAGNOSIS, whole) == earned(DIAGNOSIS) == [1, 1, 1, 1]
    assert earned(RIGHT, whole) == [0.4, 1, 1, 1]
    assert earned(DIAGNOSIS.replace(FAULT, "gremlins"), whole) == [0.8, 1, 1, 1]
    assert earned(DIAGNOSIS.partition("\n")[0], whole) == [0, 0, 0, 0]


def test_a_label_without_a_step_rewards_the_agent():
    blamed = Expected("Coder", None, STEPS, ["Agent"], "Coder")
    assert earned("Agent: Coder", blamed) == [1, 1, None, 1]
    assert earned("Agent: Planner", blamed) == [1, 0, None, 0]
    assert rewards.reward_named("py:never:imported")("Agent: Coder", blamed) is None


def test_logs_at_once_changes_the_batches_but_not_the_logs_in_a_step():
    for ranks, each, per_step, at_once in product((1, 2, 3, 8, 16), (2, 8), (1, 6, 32), (0, 1, 4)):
        settings = {"num_generations": each, "logs_per_step": per_step}
        least = Sampling.of(recipe_with(**settings, logs_at_once=0), ranks)
        own = Sampling.of(recipe_with(**settings, logs_at_once=at_once), ranks)
        assert own.logs * own.rounds == least.logs * least.rounds >= per_step
        assert own.samples * ranks == own.logs * each
        assert own.samples <= max(least.samples, at_once * each)
    recipe = recipe_with(logs_per_step=32, logs_at_once=2)
    assert (Sampling.of(recipe, 8).logs, Sampling.of(recipe, 8, log_count=15).logs) == (16, 8)
    assert Sampling.of(recipe_with(logs_per_step=32), 8).logs > 8
    assert Sampling.of(recipe_with({"deepspeed": "zero3"}, logs_per_step=32), 8).samples == 1


def test_a_sample_has_room_for_a_whole_diagnosis_and_vllm_for_the_longest_prompt(tmp_path):
    def config(**settings):
        return grpo.grpo_config(
            Training(recipe_with({"device": "cpu"}, **settings), 0, tmp_path), False, 9, 700
        )

    room = answer_tokens(recipe_with().input)
    assert (config().max_completion_length, config().beta) == (room, 0) and room > 192 + 64
    assert not config().ds3_gather_for_generation
    served = config(use_vllm=True)
    assert (served.vllm_max_model_length, served.ds3_gather_for_generation) == (700 + room, True)
    assert config(use_vllm=True, vllm_max_model_length=900).vllm_max_model_length == 900


@pytest.mark.parametrize(
    ("dtype", "recomputes"), [("float32", True), pytest.param("bfloat16", False, marks=pytest.mark.slow)]
)
def test_each_log_is_sampled_once_in_one_batch_and_scored_as_trl_would(
    generator_recipe, tmp_path, monkeypatch, dtype, recomputes
):
    records, asked, batches, hooks = marked_records(2), [], [], []
    records[0] |= {"mistake_step": None, "mistake_reason": None}
    data = write_rows(tmp_path / "logs.jsonl", records)
    monkeypatch.setitem(rewards.REWARDS, "format", lambda reply, own: asked.append(own) or len(set(reply)))
    sample, score = (
        grpo.RewardTrainer._generate_single_turn,
        grpo.RewardTrainer._get_per_token_logps_and_entropies,
    )

    def sampled(self, prompts, *rest):
        batches.append(prompts)
        with torch.random.fork_rng():
            stock = GRPOTrainer._generate_single_turn(self, prompts, *rest)
        ours = sample(self, prompts, *rest)
        assert dtype == "bfloat16" or ours == stock
        return ours

    def scored(self, *given, **options):
        assert self.model.is_activation_checkpointing == recomputes
        hooks.append(len(self.model.get_input_embeddings()._forward_hooks))
        with torch.no_grad():
            stock = GRPOTrainer._get_per_token_logps_and_entropies(self, *given, **options)
        ours = score(self, *given, **options)
        torch.testing.assert_close(ours[:2], stock[:2], atol=1e-4 if dtype == "float32" else 0.05, rtol=0)
        return ours

    monkeypatch.setattr(grpo.RewardTrainer, "_generate_single_turn", sampled)
    monkeypatch.setattr(grpo.RewardTrainer, "_get_per_token_logps_and_entropies", scored)
    settings = ["training.num_train_epochs=0", "sft.plain_share=1", f"hardware.dtype={dtype}"]
    settings += [f"hardware.activation_checkpointing={recomputes}", "grpo.max_steps=2"]
    settings += ["grpo.logs_per_step=4", "grpo.num_generations=2", "grpo.max_completion_length=4"]
    whowhen("train", generator_recipe, "--data", data, "--out", tmp_path / "out", *settings).ok()
    assert [len(set(map(tuple, prompts))) for prompts in batches] == [4, 4]
    assert len(set(map(len, batches[0]))) > 1  # so some were padded
    assert sorted(own.keys for own in asked[:8:2]) == [["Agent"], *[["Step", "Agent", "Analysis"]] * 3]
    assert hooks == [0] * 16
    assert all(step["gradient_norm"] > 0 for step in manifest(tmp_path / "out")["rewards"])


def test_rewards_that_differ_only_between_logs_teach_nothing(generator_recipe, tmp_path, monkeypatch):
    records = marked_records(2)
    records[0] |= {"mistake_step": None, "mistake_reason": None}
    data, lengths = write_rows(tmp_path / "logs.jsonl", records), {}
    monkeypatch.setitem(rewards.REWARDS, "step", lambda _, own: lengths.setdefault(id(own), len(lengths)))
    settings = ["training.num_train_epochs=0", "grpo.max_steps=1", "grpo.max_completion_length=1"]
    settings += ["grpo.logs_per_step=3", "grpo.num_generations=2", "grpo.rewards=step"]
    said = whowhen("train", generator_recipe, "--data", data, "--out", tmp_path / "out", *settings).ok().err
    assert len(lengths) == 3 and "GRPO learnt nothing" in said and "leaves out 1 labels" in said
