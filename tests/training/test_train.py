import json
import shutil

import pytest
import torch
from safetensors.torch import load_file
from support import (
    impatient_process,
    make_model,
    marked_records,
    record,
    snapshot,
    whowhen,
    write_rows,
)

from whowhen.models.backbone.decoder import Backbone


def train(recipe, data, out, *overrides):
    return whowhen("train", recipe, "--data", data, "--out", out, *overrides)


@pytest.mark.parametrize(
    ("architecture", "dtype"),
    [
        ("llama", "float32"),
        ("llama", "bfloat16"),
        pytest.param("qwen2", "float32", marks=pytest.mark.slow),
        pytest.param("qwen3", "float32", marks=pytest.mark.slow),
    ],
)
def test_lora_weights_move_and_the_adapter_learns(recipe, data, tmp_path, architecture, dtype):
    base, out = make_model(tmp_path / "base", architecture), tmp_path / "out"
    assert train(recipe, data, out, f"model={base}", f"hardware.dtype={dtype}").ok().out == ""
    moved = {name: w for name, w in load_file(out / "adapter_model.safetensors").items() if "lora_B" in name}
    assert len(moved) == 7
    # PEFT starts every lora_B at zero.
    assert all(".layers.2." in name and weight.abs().max() > 0 for name, weight in moved.items())
    unseen = marked_records(20)[24:]
    path = write_rows(tmp_path / "unseen.jsonl", unseen)
    for strategy in ("all_at_once", "step_by_step"):
        rows = whowhen("attribute", path, "--model", out, "--strategy", strategy, "--json").rows()
        assert sum(row["step"] == log["mistake_step"] for row, log in zip(rows, unseen, strict=True)) >= 12


def test_lora_lowers_the_training_loss(recipe, data, tmp_path):
    train(recipe, data, tmp_path / "out", "training.num_train_epochs=4", "head.text_penalties=300").ok()
    losses = json.loads((tmp_path / "out" / "whowhen.json").read_text())["losses"]
    assert len(losses) == 24
    assert sum(losses[-6:]) < 0.9 * sum(losses[:6])


def test_lower_layers_run_once_and_the_cache_changes_nothing(recipe, data, adapter, tmp_path, monkeypatch):
    read, embed = [], Backbone._embed
    monkeypatch.setattr(Backbone, "_embed", lambda self, ids: read.append(ids) or embed(self, ids))
    train(recipe, data, tmp_path / "a", "training.num_train_epochs=2", "--cache", tmp_path / "cache").ok()
    assert len(read) == len(set(read)) > 24
    read.clear()
    train(recipe, data, tmp_path / "b", "--cache", tmp_path / "cache").ok()
    assert read == []
    for name in ("adapter_model.safetensors", "heads.safetensors"):
        assert (tmp_path / "b" / name).read_bytes() == (adapter / name).read_bytes()


def test_two_tasks_of_one_step_each_are_enough(recipe, tmp_path):
    logs = [
        record(question_ID=name, question=name, history=record()["history"][1:2], mistake_step=0)
        for name in "ab"
    ]
    path = write_rows(tmp_path / "few.jsonl", logs)
    train(recipe, path, tmp_path / "out").ok()
    assert whowhen("attribute", path, "--model", tmp_path / "out", "--json").rows()[0]["scores"] == [1]


def test_too_little_data_is_refused(recipe, tmp_path):
    train(recipe, write_rows(tmp_path / "a.jsonl", [record()]), tmp_path / "out").refused("2 different tasks")
    bare = write_rows(tmp_path / "b.jsonl", [{"history": record()["history"]}])
    train(recipe, bare, tmp_path / "out").refused(bare, "mistake_step")
    rows = marked_records(8)
    for row in rows[4:]:  # These name only the agent, which can't teach a walk where to stop.
        del row["mistake_step"]
    weak = write_rows(tmp_path / "c.jsonl", rows)
    train(recipe, weak, tmp_path / "out", "training.validation_share=0.5").refused("validation_share")


def test_an_unfit_base_model_is_refused_and_leaves_nothing(recipe, data, base_model, tmp_path):
    def refused(override, *parts):
        for command in ("train", "run"):
            whowhen(command, recipe, "--data", data, "--out", tmp_path / "out", override).refused(*parts)
            assert [path.name for path in tmp_path.iterdir() if path.name != "base"] == []

    refused("head.layers=[9]", base_model, "has 4 layers")
    refused("input.window_tokens=9000", base_model, "8192")
    refused(f"model={tmp_path / 'absent'}", "absent")
    base = shutil.copytree(base_model, tmp_path / "base")
    (base / "tokenizer.json").unlink()
    refused(f"model={base}", base, "Couldn't instantiate the backend tokenizer")
    shutil.copy(base_model / "tokenizer.json", base)
    torch.save(load_file(base / "model.safetensors"), base / "pytorch_model.bin")
    (base / "model.safetensors").unlink()
    refused(f"model={base}", base, "it has no safetensors weights")


@pytest.mark.slow
def test_no_network_is_one_message(recipe, data, tmp_path):
    # Port 0 can never be connected to.
    env = {"HF_ENDPOINT": "http://127.0.0.1:0", "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    result = impatient_process(
        "train", recipe, "--data", data, "--out", tmp_path / "out", "model=some/model", **env
    )
    result.refused("some/model", "network")


def test_nothing_is_overwritten(recipe, data, adapter):
    before = snapshot(adapter)
    assert "already trained" in train(recipe, data, adapter).ok().err
    train(recipe, data, adapter, "lora.r=4").refused(adapter, "key recipe.lora.r", "new folder")
    train(recipe, "sample", adapter).refused(adapter, "key data")
    whowhen("run", recipe, "--data", data, "--out", adapter).refused(adapter, "key folds")
    train(recipe, data, data.parent).refused(data.parent, "already exists")
    assert snapshot(adapter) == before
