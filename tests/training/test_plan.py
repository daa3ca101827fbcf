import re
import shutil
from dataclasses import astuple
from types import SimpleNamespace

import pytest
import torch
from support import manifest, marked_records, plain_log, record, whowhen, write_rows
from tensors import Allocations, fake_tensors
from transformers import AutoModelForCausalLM, DynamicCache, Qwen2Config, Qwen3Config

from whowhen import read_logs
from whowhen.recipe.yaml_files import load_recipe
from whowhen.training import sampling
from whowhen.training.hours import FLOPS, Clock, hours
from whowhen.training.plan import memory
from whowhen.training.sizes import Size, cutter_for, whole_prompt


@pytest.fixture
def large(benchmark, base_model, tmp_path):
    """Qwen2.5-7B's shape, with a tokenizer and no weights."""
    folder = shutil.copytree(base_model, tmp_path / "large", ignore=shutil.ignore_patterns("*.safetensors"))
    Qwen2Config(**benchmark["SHAPE"], num_hidden_layers=28, max_position_embeddings=32768).save_pretrained(
        folder
    )
    return folder


def on(model, data):
    return f"model={model}", "--data", data, "test_data=null"


def counts(result):
    return {
        name: int(n.replace(",", "")) for name, n in re.findall(r"^(.*): ([\d,]+)$", result.ok().out, re.M)
    }


def test_a_dry_run_counts_what_training_then_does(recipe, adapter, generator_recipe, generator, data):
    for own, trained in ((recipe, manifest(adapter)), (generator_recipe, manifest(generator))):
        plan = counts(whowhen("train", own, "--data", data, "--dry-run"))
        assert plan["examples"] == (sum(trained["examples"].values()) or 24)
        assert plan["optimiser steps"] == len(trained["losses"])
        assert plan["tokens in an epoch"] > plan["tokens in the largest pass"] > 100
        cut = counts(whowhen("train", own, "--data", data, "--dry-run", "input.step_tokens=8"))
        assert cut["logs cut"] == 24 and cut["tokens in an epoch"] < plan["tokens in an epoch"]
    assert counts(whowhen("run", recipe, "--data", data, "--dry-run"))["logs"] == 16


def test_the_share_cut_is_of_what_the_prompts_hold(generator_recipe, tmp_path):
    """Each step is within its allowance, so only the prompt's budget cuts it."""
    history = [{"name": "Coder", "content": "@" * 300}] * 4  # a token each
    rows = [record(question=f"{n}", question_ID=f"{n}", history=history) for n in range(2)]
    data, whole = (
        write_rows(tmp_path / "logs.jsonl", rows),
        ["input.step_tokens=400", "input.prompt_tokens=1200"],
    )
    out = whowhen("train", generator_recipe, "--data", data, "--dry-run", *whole).ok().out
    cutter = cutter_for(load_recipe(str(generator_recipe), whole))
    shown = whole_prompt(read_logs(data)[0], cutter).messages[0]["content"].count("@")
    assert 0 < shown < 1000 and f"share of text cut: {(1200 - shown) / 1201:.1%}" in out
    assert "hours" not in out  # of a CPU


def test_the_hours_rest_on_the_operations_that_the_benchmark_counts(benchmark, large):
    for objective, layers, tuned in (("sft", 28, 28), ("classifier", 8, 8)):
        recipe = load_recipe(
            f"{objective}-qwen2.5-7b", [f"model={large}", "hardware.activation_checkpointing=false"]
        )
        loop = SimpleNamespace(forward_layers=layers, backward_layers=tuned, projected=0)
        counted = benchmark["flops"](loop, benchmark["SHAPE"], 32768)
        assert Clock(recipe).learning(32768) * FLOPS == pytest.approx(counted)


def test_the_hours_of_a_test_count_each_thought_of_a_walk(large):
    recipe = load_recipe("agentracer-qwen3-8b", [f"model={large}", "protocol.strategies=step_by_step"])
    seconds = 3600 * hours(recipe, [], [], 0, [Size(plain_log(10), 0)], started=False)["Testing"]
    # Without SFT, there are only the base and the result.
    assert seconds == pytest.approx(2 * Clock(recipe).writing(10 * 1024 + recipe.input.reason_tokens))


@pytest.mark.parametrize("command", [pytest.param("train", marks=pytest.mark.slow), "run"])
def test_what_can_be_known_is_refused_before_the_weights(
    command, generator_recipe, generator, base_model, tmp_path
):
    base = shutil.copytree(base_model, tmp_path / "base", ignore=shutil.ignore_patterns("*.safetensors"))
    few = write_rows(tmp_path / "few.jsonl", marked_records(4))
    history = [{"name": "Coder", "content": "add"}] * 900
    long = write_rows(tmp_path / "long.jsonl", [record(id="endless", history=history)])
    short = [
        record(question=f"{n}", question_ID=f"{n}", history=history[:1], mistake_step=0) for n in range(4)
    ]
    grpo, clip = "grpo.max_steps=1", "grpo.vllm_importance_sampling_clip"
    cases = [
        ([], ["--data", few, "--data", long, "protocol.folds=2"], ["endless", "input.prompt_tokens"]),
        (
            ["sft.questions=which_half"],
            ["--data", write_rows(tmp_path / "short.jsonl", short)],
            ["no example"],
        ),
        (["lora.target_modules=absent_proj"], [], ["absent_proj"]),
        (["hardware.quantization=int8"], [], ["int8"]),
        ([grpo, "grpo.max_completion_length=8100"], [], ["8192 tokens of context"]),
        ([grpo, f"{clip}_min=2", f"{clip}_max=1"], [], ["must be less than"]),
        (["sft.optim=lomo"], [], ["optim", "lomo"]),
        (["--out", generator], [], [generator, "differs from this command's"]),
        (["--out", tmp_path], [], ["already exists"]),
        (["--out", few / "out"], [], [few / "out"]),
    ]
    if command == "run":
        cases.append(([f"test_data={long}"], [], ["endless", "input.prompt_tokens"]))
    for settings, data, parts in cases:
        out = [] if "--out" in settings else ["--out", tmp_path / "out"]
        given = (f"model={base}", *out, *(data or ["--data", few]), *settings)
        for dry in ([], ["--dry-run"]):
            result = whowhen(command, generator_recipe, *given, *dry)
            assert result.code == 2 and all(str(part) in result.err.splitlines()[-1] for part in parts), (
                result.err
            )
    assert not (tmp_path / "out").exists()


def test_a_dry_run_needs_no_weights_or_gpu(large, data):
    def gigabytes(*settings):
        out = whowhen("train", "sft-qwen2.5-7b", *on(large, data), "--dry-run", *settings).ok().out
        return [
            float(size) for size in re.findall(r"^\| \d+ +\| +([\d.]+)", out.split("GB on each")[0], re.M)
        ]

    assert gigabytes() == [15.2]  # 7.6 billion weights
    assert gigabytes("--hardware", "qlora") == [5.9]
    assert gigabytes("--hardware", "zero3") == [17.3, 9.6, 5.8, 3.9]


def test_weights_that_cannot_fit_are_refused_before_they_are_fetched(large, data, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (8e9, 8e9))
    command = ("train", "sft-qwen2.5-7b", *on(large, data), "--out", tmp_path / "out")
    whowhen(*command).refused("need 15 GB", "qlora")


@pytest.mark.parametrize(
    ("objective", "name"),
    [("classifier", "our_classifier"), pytest.param("sft", "our_generator", marks=pytest.mark.slow)],
)
def test_the_estimate_is_near_what_a_pass_of_32k_tokens_allocates(benchmark, large, objective, name):
    """Fake tensors have only sizes, so this leaves out the allocator and the kernels' workspace."""
    with fake_tensors():
        loop = benchmark[name](benchmark["SHAPE"], list(range(32768)), torch.device("cpu"))
        with Allocations(loop.model.parameters()) as allocated:
            loop.backward()
    peak = allocated.peak
    estimate = memory(load_recipe(f"{objective}-qwen2.5-7b", [f"model={large}"]), 32768, 1)
    assert sum(astuple(estimate)) == pytest.approx(peak, rel=0.15)
    assert peak < 40e9


def test_the_manuals_recipe_is_estimated_to_fit_a_card_of_80_gb(tmp_path):
    shape = {
        "hidden_size": 4096,
        "intermediate_size": 12288,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
    }
    Qwen3Config(**shape, num_hidden_layers=36, head_dim=128, vocab_size=151936).save_pretrained(tmp_path)
    recipe = load_recipe("grpo-qwen3-8b", [f"model={tmp_path}"])
    longest = recipe.input.prompt_tokens
    assert round(sum(astuple(memory(recipe, longest, 1, longest))) / 1e9) == 60


def test_a_gpu_without_bf16_is_planned_in_fp32(large, monkeypatch):
    recipe = load_recipe("sft-qwen2.5-7b", [f"model={large}"])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert memory(recipe, 0, 1).weights == pytest.approx(4 * 7.6e9, rel=0.01)


@pytest.mark.parametrize(("stage", "samples"), [("sampling", 64), ("whole prompts", 8), ("training", 2)])
def test_grpos_estimate_is_near_what_its_largest_stage_allocates(
    benchmark, large, stage, samples, monkeypatch
):
    """With fake tensors and four layers, in the calls that TRL makes."""
    config = Qwen2Config(**benchmark["SHAPE"], num_hidden_layers=4, max_position_embeddings=32768)
    config.save_pretrained(large)
    recipe = load_recipe("grpo-qwen2.5-7b", [f"model={large}", f"grpo.num_generations={samples}"])
    length, chunk = 32000, 32000 if stage == "whole prompts" else sampling.CHUNK_TOKENS
    monkeypatch.setattr(sampling, "CHUNK_TOKENS", chunk)
    with fake_tensors():
        model = benchmark["_model"](AutoModelForCausalLM, benchmark["SHAPE"], 4, 4, torch.device("cpu"))
        model.disable_input_require_grads()
        with Allocations(model.parameters()) as allocated:
            if stage == "training":
                ids = torch.zeros(1, length + 96, dtype=torch.long)
                model(ids, attention_mask=torch.ones_like(ids), logits_to_keep=96).logits.sum().backward()
            else:
                cache = DynamicCache()
                for layer in range(4 * (chunk < length)):  # the earlier chunks
                    cache.update(*[torch.zeros(samples, 4, length - chunk, 128).bfloat16()] * 2, layer)
                with torch.no_grad():
                    ids = torch.zeros(samples, chunk, dtype=torch.long)
                    model.eval()(ids, cache=cache, use_cache=True, logits_to_keep=1)
    assert sum(astuple(memory(recipe, length, 1, length))) == pytest.approx(allocated.peak, rel=0.15)


def test_a_dry_run_of_grpo_counts_its_samples(large, data):
    def total(*settings):
        out = whowhen("train", "grpo-qwen2.5-7b", *on(large, data), "--dry-run", *settings).ok().out
        return float(re.search(r"^\| 1 .* ([\d.]+) \|$", out, re.M)[1])

    # Weights, and 57,344 bytes of keys and values for each token of each sample.
    assert total("input.thinking_tokens=4000", "grpo.num_generations=256") > 15.2 + 256 * 4000 * 57344 / 1e9
