import json
import os
import re
from collections import Counter

import pytest
import torch
from chat_examples import which_step
from peft import PeftModel
from safetensors.torch import load_file, save_file
from support import make_model, manifest, marked_records, weights, whowhen, write_rows
from tensors import Allocations
from torch.nn.modules.module import register_module_forward_pre_hook
from transformers import AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaAttention

from whowhen import read_logs
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.generator import load_generator
from whowhen.recipe import hardware
from whowhen.training.losses import AnswerExample, answer_loss
from whowhen.training.trainers import trained_weights

BOTH = pytest.mark.parametrize("kind", ["recipe", pytest.param("generator_recipe", marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    return write_rows(tmp_path_factory.mktemp("data") / "few.jsonl", marked_records(4))


@pytest.fixture
def train(request, few, tmp_path):
    def run(kind, *settings, out="out"):
        return whowhen(
            "train", request.getfixturevalue(kind), "--data", few, "--out", tmp_path / out, *settings
        )

    return run


@pytest.mark.parametrize(
    ("objective", "architecture"),
    [
        pytest.param(objective, architecture, marks=() if row == column < 2 else pytest.mark.slow)
        # test_gpu_command.py trains Qwen3 with GRPO.
        for row, objective in enumerate(["classifier", "sft", "grpo"])
        for column, architecture in enumerate(["qwen2", "llama", "qwen3"])
    ],
)
def test_each_gpu_recipe_trains_each_architecture(few, tmp_path, objective, architecture):
    name = {"qwen2": "qwen2.5-7b", "qwen3": "qwen3-8b", "llama": "llama-3.1-8b"}[architecture]
    base, out = make_model(tmp_path / "base", architecture), tmp_path / "out"
    tiny = [f"model={base}", "head.layers=[2,3]", "input.window_tokens=8192", "training.batch_tokens=400"]
    tiny += ["input.step_tokens=4096", "test_data=null", "training.keep_best=false"]
    tiny += ["hardware.device=cpu", "hardware.activation_checkpointing=true", "training.warmup_steps=0"]
    tiny += {
        "classifier": ["lora.last_layers=2"],
        "sft": ["training.num_train_epochs=0.1"],
        "grpo": ["training.num_train_epochs=0.1", "grpo.max_steps=1", "grpo.max_completion_length=2"],
    }[objective] + ["grpo.logs_per_step=1"]
    whowhen("train", f"{objective}-{name}", "--data", few, "--out", out, *tiny).ok()
    assert manifest(out)["losses"] and len(manifest(out)["rewards"]) == (1 if objective == "grpo" else 0)
    assert len(weights(out)) == 14 * (2 if objective == "classifier" else 4)
    assert all(weight.any() for weight in weights(out).values())


@BOTH
def test_nf4_trains_and_is_used_in_4_bits(train, kind, few, tmp_path):
    train(kind, "--hardware", "qlora", "training.validation_share=0.25", "training.num_train_epochs=2").ok()
    out = tmp_path / "out"
    assert manifest(out)["base_quantization"] == "nf4" and all(w.any() for w in weights(out).values())
    (tmp_path / "full.yaml").write_text("quantization: none")
    command = ("attribute", few, "--model", out, "--no-reasons", "--json")
    rows = whowhen(*command).rows()
    assert rows == whowhen(*command, "--hardware", "qlora").rows()
    assert rows != whowhen(*command, "--hardware", tmp_path / "full.yaml").rows()


def test_an_evaluation_pass_leaves_nf4_gradients_as_they_were(generator, data):
    loaded = load_generator(generator, {"quantization": "nf4", "dtype": "bfloat16"})
    examples = [which_step(read_logs(data)[0], loaded.cutter)]

    def gradients():
        loss = answer_loss(loaded.model.train(), examples)
        return torch.autograd.grad(loss, trained_weights(loaded.model))

    before = gradients()
    with torch.no_grad():
        answer_loss(loaded.model.eval(), examples)
    torch.testing.assert_close(gradients(), before)


@pytest.mark.parametrize(("kind", "epochs"), [("recipe", 1), ("generator_recipe", 0.4)])
@pytest.mark.slow
def test_activation_checkpointing_runs_layers_again_and_changes_no_weight(train, kind, epochs, tmp_path):
    passes = Counter()
    with register_module_forward_pre_hook(lambda module, _: passes.update([(flag, type(module))])):
        for flag in ("true", "false"):
            setting = f"hardware.activation_checkpointing={flag}"
            train(
                kind, setting, "training.batch_tokens=900", f"training.num_train_epochs={epochs}", out=flag
            ).ok()
    assert passes["true", LlamaAttention] > passes["false", LlamaAttention]
    torch.testing.assert_close(weights(tmp_path / "true"), weights(tmp_path / "false"))


def test_a_classifiers_batch_is_one_pass_and_equals_its_logs_alone(train, tmp_path, monkeypatch):
    train("recipe", "training.gradient_accumulation_steps=8", "training.num_train_epochs=2", out="alone").ok()
    sizes, together = [], Backbone.together
    monkeypatch.setattr(Backbone, "together", lambda self, own: sizes.append(len(own)) or together(self, own))
    train(
        "recipe",
        "training.batch_tokens=99999",
        "training.gradient_accumulation_steps=1",
        "training.num_train_epochs=2",
    ).ok()
    assert sizes[-1] == sizes[-2] >= 8
    torch.testing.assert_close(weights(tmp_path / "out"), weights(tmp_path / "alone"), atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_log_of_32k_tokens_needs_no_square_mask_and_few_logits(tmp_path):
    model = AutoModelForCausalLM.from_pretrained(make_model(tmp_path, "qwen2"))
    del model.model.layers[1:]
    with torch.no_grad(), Allocations() as allocated:
        answer_loss(model, [AnswerExample([5] * 32760, [6] * 8)])
    assert allocated.largest == 4 * 32768 * model.config.intermediate_size


@BOTH
def test_curves_reach_the_reporters_and_a_plot(train, kind, tmp_path):
    settings = ("training.validation_share=0.25", "monitor.eval_steps=1", "monitor.report_to=tensorboard")
    train(kind, *settings).ok()
    out = tmp_path / "out"
    trained = manifest(out)
    assert (trained["logs"], trained["validation_logs"]) == (8, 2)
    assert list(map(int, trained["validation_losses"])) == list(range(len(trained["losses"]) + 1))
    events = b"".join(path.read_bytes() for path in out.glob("runs/*/events.*"))
    assert events.count(b"train/loss") == len(trained["losses"])
    assert events.count(b"eval/loss") == len(trained["validation_losses"])
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda saved, name: saved.pop(name), "doesn't fit"),
        (lambda saved, name: saved.update({name: torch.zeros(0)}), "doesn't fit"),
        (lambda saved, name: saved[name].fill_(torch.nan), "not finite"),
        (lambda saved, name: saved[name].zero_(), "never moved"),
    ],
)
def test_a_bad_save_never_becomes_an_adapter(train, tmp_path, monkeypatch, damage, problem):
    save = PeftModel.save_pretrained

    def bad_save(self, folder, **options):
        save(self, folder, **options)
        saved = load_file(path := f"{folder}/adapter_model.safetensors")
        damage(saved := {name: weight.clone() for name, weight in saved.items()}, max(saved))
        save_file(saved, path)

    monkeypatch.setattr(PeftModel, "save_pretrained", bad_save)
    result = train("recipe")
    assert result.code == 2 and re.search(f"error: .*lora_B.*{problem}", result.err)
    assert not list((tmp_path / "out").glob("*.safetensors")) and not (tmp_path / "out/whowhen.json").exists()


@pytest.mark.parametrize(
    ("settings", "env", "parts"),
    [
        (["--hardware", "zero3", "hardware.quantization=nf4"], {}, ["ZeRO-3", "4-bit"]),
        (["--hardware", "zero3-offload", "hardware.quantization=NF4", "--dry-run"], {}, ["ZeRO-3", "4-bit"]),
        (["--hardware", "zero2"], {}, ["needs a launcher"]),
        (["--hardware", "zero4"], {}, ["zero4", "zero3-offload"]),
        (["hardware.deepspeed=absent.json"], {}, ["absent.json", "no such DeepSpeed config"]),
        (["monitor.report_to=tensorbored"], {}, ["monitor.report_to", "tensorbored"]),
        ([], {"WORLD_SIZE": "16", "RANK": "0", "LOCAL_RANK": "0"}, ["gradient_accumulation_steps", "16"]),
        ([], {}, ["no GPU"]),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(tmp_path, monkeypatch, settings, env, parts):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it went to the network"))
    os.environ.update(env)
    whowhen("train", "sft-qwen2.5-72b", "--out", tmp_path / "out", *settings).refused(*parts)
    assert not (tmp_path / "out").exists()


def test_a_missing_extra_is_named(train, monkeypatch):
    monkeypatch.setattr(hardware, "find_spec", lambda _: None)
    train("recipe", "--hardware", "qlora").refused("bitsandbytes", ".[gpu]")
    train("recipe", "--hardware", "zero2").refused("DeepSpeed", ".[gpu]")


def test_a_deepspeed_file_may_not_overrule_the_recipe(train, tmp_path):
    path, zero = tmp_path / "own.json", {"zero_optimization": {"stage": "2"}}
    for config, key in [
        ({}, "zero_optimization.stage"),
        (zero | {"optimizer": {"type": "Adam"}}, "optimizer"),
    ]:
        path.write_text(json.dumps(config))
        train("recipe", f"hardware.deepspeed={path}").refused(path, f"key {key}")
    path.write_text(json.dumps(zero | {"bf16": {"enabled": "auto"}, "train_batch_size": "auto"}))
    train("recipe", f"hardware.deepspeed={path}", "--dry-run").ok()
