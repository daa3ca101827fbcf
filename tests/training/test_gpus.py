"""What is done for GPUs, as far as a machine without one can show."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from support import ROOT, whowhen
from transformers import AutoModelForCausalLM
from transformers.integrations import sdpa_attention

from whowhen.errors import InputError
from whowhen.evaluation import rounds
from whowhen.models.backbone import base_model
from whowhen.models.chat.local import LocalResponder
from whowhen.recipe import hardware
from whowhen.recipe.settings import Hardware
from whowhen.recipe.yaml_files import load_hardware, load_recipe
from whowhen.runtime import gpu, ranks
from whowhen.training import grpo

GPU = torch.device("cuda", 0)


@pytest.fixture
def launched(tmp_path):
    """A launcher's script, on a node of four GPUs, over commands that print what they are given."""
    programs = dict.fromkeys(("accelerate", "deepspeed"), 'echo "$CUDA_VISIBLE_DEVICES $*"')
    for name, line in (programs | {"nvidia-smi": "seq 0 3"}).items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)

    def run(name, **env):
        env["PATH"] = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        done = subprocess.run(
            [ROOT / "train" / f"{name}.sh", "train"], env=env, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    return run


def test_the_launchers_keep_to_the_visible_gpus(launched):
    visible = {"CUDA_VISIBLE_DEVICES": "3,1,2"}
    assert "--num_processes 4 " in launched("accelerate")
    assert "--gpu_ids all --num_machines 1 --num_processes 3 " in launched("accelerate", **visible)
    assert "--num_processes 2 " in launched("accelerate", **visible, RANKS="2")
    assert launched("deepspeed", RANKS="2").startswith(" --num_gpus 2 ")
    assert launched("deepspeed", **visible).startswith("3,1,2 --master_addr")
    assert launched("deepspeed", **visible, RANKS="2").startswith("3,1 --master_addr")
    assert launched("deepspeed", **visible, RANKS="4").startswith("error: RANKS is 4")


def test_loading_for_a_gpu_rules_out_cudnn_and_grouped_keys_in_fp32(recipe, monkeypatch, request):
    request.addfinalizer(lambda: torch.backends.cuda.enable_cudnn_sdp(True))
    monkeypatch.setattr(sdpa_attention, "use_gqa_in_sdpa", sdpa_attention.use_gqa_in_sdpa)
    monkeypatch.setattr(base_model, "device_and_dtype", lambda _: (GPU, torch.float32))
    monkeypatch.setattr(base_model, "shards_weights", lambda _: True)  # so that they stay on the CPU
    heads, attend = [], torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        torch.nn.functional,
        "scaled_dot_product_attention",
        lambda query, key, *rest, **options: (
            heads.append(key.shape[1]) or attend(query, key, *rest, **options)
        ),
    )

    def attention(dtype):
        query, key = torch.randn(2, 1, 4, 5, 8, generator=torch.Generator().manual_seed(0)).to(dtype)
        layer = SimpleNamespace(num_key_value_groups=2)
        return sdpa_attention.sdpa_attention_forward(layer, query, key[:, :2], key[:, 2:], None)[0]

    before = attention(torch.float32)
    base_model.load_decoder(load_recipe(str(recipe)))
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    torch.testing.assert_close(attention(torch.float32), before)
    attention(torch.bfloat16)
    assert heads == [2, 4, 2]


def test_a_folds_cost_has_the_gpus_peak(recipe, monkeypatch):
    loaded = load_recipe(str(recipe), ["hardware.device=cpu"])
    assert "peak_gpu_memory_gb" not in rounds._cost(loaded, 1)
    monkeypatch.setattr(rounds, "device_and_dtype", lambda _: (GPU, torch.float32))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A card")
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: 31.5e9)
    assert rounds._cost(loaded, 1)["peak_gpu_memory_gb"] == 31.5


@pytest.fixture
def card(monkeypatch):
    """A GPU as torch would describe it. No weights may be fetched for it."""
    own = SimpleNamespace(capability=(9, 0), size=80e9, built=["sm_75", "sm_86", "sm_90", "compute_120"])
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "is_bf16_supported": lambda **_: True,
        "get_arch_list": lambda: own.built,
        "get_device_capability": lambda *_: own.capability,
        "get_device_name": lambda *_: "A card",
        "mem_get_info": lambda _: (own.size, own.size),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)
    monkeypatch.setattr(base_model, "_weight_files", lambda _: pytest.fail("it fetched weights"))
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", lambda *_, **__: pytest.fail("it loaded"))
    monkeypatch.setattr(base_model, "use_fused_attention", lambda: None)
    return own


@pytest.fixture(params=["--dry-run", "--out"])
def train(request, generator_recipe, data, tmp_path):
    last = ["--dry-run"] if request.param == "--dry-run" else ["--out", tmp_path / "out"]
    return lambda *own: whowhen("train", generator_recipe, "--data", data, "grpo.max_steps=1", *own, *last)


def test_auto_passes_over_a_card_without_kernels(card, caplog):
    def device(capability):
        card.capability = capability
        return hardware.device_and_dtype(Hardware())[0].type

    gpu.warn_of_unused.cache_clear()
    assert {device(own) for own in [(7, 5), (8, 9), (9, 0), (12, 1), (13, 0)]} == {"cuda"}
    assert {device(own) for own in [(6, 1), (7, 0), (7, 0), (8, 0), (10, 0)]} == {"cpu"}
    assert caplog.text.count("no kernels for A card (compute capability 7.0)") == 1
    card.built = ["gfx90a"]
    assert device((9, 4)) == "cuda"
    assert hardware.device_and_dtype(load_hardware("cpu"))[0].type == "cpu"


def test_training_and_its_dry_run_refuse_what_this_gpu_cannot_do(card, train, monkeypatch):
    monkeypatch.setattr(hardware, "find_spec", lambda _: True)
    monkeypatch.setenv("CC", "no-such-compiler")
    train().refused("Triton", "no-such-compiler")
    monkeypatch.delenv("CC")
    monkeypatch.setattr(hardware, "which", lambda _: None)
    train().refused("Triton", "gcc or clang")
    train("--hardware", "cpu", "grpo.use_vllm=true").refused("grpo.use_vllm", "needs a GPU")
    card.capability = (7, 0)
    train("--hardware", "one-gpu").refused("no kernels for A card", "--hardware cpu")


def test_a_dry_run_for_another_machines_gpus_needs_no_compiler_or_extra(generator_recipe, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(hardware, "which", lambda _: None)
    monkeypatch.setattr(hardware, "find_spec", lambda name: name in ("triton", "vllm"))
    settings = ["grpo.max_steps=1", "grpo.use_vllm=true", "hardware.device=cuda"]
    recipe = load_recipe(str(generator_recipe), settings, "qlora")
    hardware.check_training(recipe)
    with pytest.raises(InputError, match="bitsandbytes"):
        hardware.start_training(recipe)


def test_vllm_must_fit_its_share_and_the_ranks(card, generator_recipe, request, data, tmp_path, monkeypatch):
    base_model_bytes = (request.getfixturevalue("base_model") / "model.safetensors").stat().st_size
    monkeypatch.setattr(hardware, "find_spec", lambda name: name == "vllm")
    card.size = 3 * base_model_bytes / 2  # enough for fp32 weights, but its 30% is too little for 16 bits
    command = (
        "train",
        generator_recipe,
        "--data",
        data,
        "--out",
        tmp_path / "out",
        "grpo.max_steps=1",
        "grpo.use_vllm=true",
    )
    whowhen(*command).refused("vLLM's copy", "grpo.vllm_gpu_memory_utilization")
    whowhen(*command, "grpo.vllm_tensor_parallel_size=2").refused("doesn't divide the 1 ranks")


def test_too_few_logs_for_the_ranks_are_refused(generator_recipe, monkeypatch):
    monkeypatch.setattr(ranks, "count", lambda: 16)
    recipe = load_recipe(str(generator_recipe), ["grpo.num_generations=4", "grpo.logs_per_step=32"])
    grpo.require_enough(4, recipe)
    with pytest.raises(InputError, match="3 logs can't be shared evenly by 16 ranks"):
        grpo.require_enough(3, recipe)


@pytest.mark.parametrize("command", ["eval", "attribute"])
def test_a_model_that_cannot_fit_is_not_fetched_to_answer(card, request, data, tmp_path, command):
    card.size, model = 1000, request.getfixturevalue("base_model")
    own = ("--data", data, "--out", tmp_path / "out") if command == "eval" else (data,)
    whowhen(command, *own, "--model", model).refused("its weights need", "qlora")


def test_a_full_gpu_is_a_message_and_other_faults_stay_tracebacks(request, data, monkeypatch):
    errors = [
        RuntimeError("a bug"),
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB. GPU 0"),
    ]

    def fail(*_):
        raise errors.pop()

    monkeypatch.setattr(LocalResponder, "next_logits", fail)
    command = ("attribute", data, "--id", "job-0-0", "--model", request.getfixturevalue("base_model"))
    whowhen(*command).refused("Tried to allocate 2 GiB)", "--hardware qlora")
    with pytest.raises(RuntimeError, match="a bug"):
        whowhen(*command)


def test_ranks_that_cannot_meet_are_told_of_the_interface(monkeypatch):
    def fail(*_):
        raise RuntimeError("Gloo connectFullMesh failed")

    monkeypatch.setattr(torch.distributed, "init_process_group", fail)
    os.environ.update(LOCAL_RANK="0", WORLD_SIZE="2")
    with pytest.raises(InputError, match=r"connectFullMesh.*GLOO_SOCKET_IFNAME"):
        ranks.join(cuda=False)


def test_a_mac_keeps_to_fp32(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"bf16": True})
    monkeypatch.setattr(sys, "platform", "darwin")
    assert hardware.device_and_dtype(Hardware(device="cpu"))[1] == torch.float32
