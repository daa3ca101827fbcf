"""What is done for GPUs, as far as a machine without one can show."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import torch
from support import ROOT
from transformers.integrations import sdpa_attention

from whowhen.evaluation import rounds
from whowhen.models.backbone import base_model
from whowhen.recipe.yaml_files import load_recipe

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
