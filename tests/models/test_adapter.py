import json
import shutil

import pytest
import torch
from peft import PeftModel
from safetensors.torch import load_file, save_file
from support import STRATEGIES, make_model, plain_log, whowhen
from transformers import AutoModel

from whowhen import load_model, read_logs
from whowhen.models.load import load
from whowhen.models.lora_files import write_folder
from whowhen.models.options import Options
from whowhen.models.step_model import StepJudge
from whowhen.models.step_reader import StepReader
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Excerpt
from whowhen.strategies import search
from whowhen.training import classifier
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training


@pytest.fixture
def copy(adapter, tmp_path):
    return shutil.copytree(adapter, tmp_path / "copy")


def in_float32(folder):
    model = load(folder, Options(hardware={"dtype": "float32"}))
    model.open()
    return model


def edit_manifest(folder, change):
    manifest = json.loads((folder / "whowhen.json").read_text())
    change(manifest)
    (folder / "whowhen.json").write_text(json.dumps(manifest))


def test_saving_and_loading_changes_no_score(recipe, cutter, data, tmp_path, monkeypatch):
    logs, settings = read_logs(data), load_recipe(str(recipe))
    backbone = classifier.load_backbone(settings, None)
    monkeypatch.setattr(classifier, "load_backbone", lambda *_: backbone)
    manifest, lora = classifier.train_classifier(Training(settings, 0, tmp_path), TrainingData(logs))
    write_folder(tmp_path, manifest, lora)
    loaded = in_float32(tmp_path)
    for log in logs[:3]:
        for strategy in STRATEGIES:
            judge = StepJudge(manifest.heads["model"], StepReader(backbone, cutter))
            assert loaded.attribute(log, strategy) == search(log, judge, strategy)


def test_plain_peft_loads_it_and_gives_the_states_that_the_head_reads(adapter, base_model):
    ours = in_float32(adapter).reader()
    (window,) = ours.cutter.windows(Excerpt.of(plain_log(3)))
    stock = PeftModel.from_pretrained(AutoModel.from_pretrained(base_model), adapter)
    with torch.no_grad():
        states = stock(input_ids=torch.tensor([window.ids]), output_hidden_states=True).hidden_states
        pooled = [torch.cat([states[n][0, start:end].mean(0) for n in (1, 3)]) for start, end in window.spans]
        torch.testing.assert_close(ours.backbone(window), torch.stack(pooled), atol=1e-4, rtol=1e-4)
        with ours.backbone.without_lora():
            assert (ours.backbone(window) - torch.stack(pooled)).abs().max() > 1e-3


def test_it_holds_no_pickle_and_no_log_text(adapter):
    assert {path.suffix for path in adapter.iterdir()} == {".json", ".safetensors", ".png"}
    assert not any(
        b"SECRET" in path.read_bytes() or b"Job 1" in path.read_bytes() for path in adapter.iterdir()
    )


def test_whoever_can_read_one_of_its_files_can_read_all(adapter):
    assert len({path.stat().st_mode for path in adapter.iterdir()}) == 1


def test_a_base_model_given_by_a_relative_path_is_found_from_elsewhere(recipe, data, tmp_path, monkeypatch):
    monkeypatch.chdir(make_model(tmp_path / "base").parent)
    whowhen("train", recipe, "--data", data, "--out", "new", "model=base").ok()
    monkeypatch.chdir(data.parent)
    assert len(load_model(tmp_path / "new").attribute(plain_log(3)).scores) == 3


@pytest.mark.parametrize("name", ["whowhen.json", "heads.safetensors", "adapter_model.safetensors"])
def test_a_cut_or_missing_file_is_named(copy, name):
    (copy / name).write_bytes((copy / name).read_bytes()[:100])
    whowhen("attribute", "sample", "--model", copy).refused(copy, name)
    (copy / name).unlink()
    whowhen("attribute", "sample", "--model", copy).refused(copy, name)


@pytest.mark.parametrize("damage", [lambda weight: weight[:1], lambda weight: weight * torch.nan])
def test_unfit_weights_are_refused(copy, damage):
    weights = load_file(copy / "adapter_model.safetensors")
    name = min(weights)
    save_file({**weights, name: damage(weights[name]).clone()}, copy / "other")
    (copy / "other").replace(copy / "adapter_model.safetensors")
    whowhen("attribute", "sample", "--model", copy).refused("adapter_model.safetensors", name)


def test_a_later_format_is_refused(copy):
    edit_manifest(copy, lambda manifest: manifest.update(format_version=99))
    whowhen("attribute", "sample", "--model", copy).refused("format version 99", "Upgrade whowhen")


def test_other_base_weights_are_refused(copy, tmp_path):
    other = make_model(tmp_path / "other", seed=1)
    edit_manifest(copy, lambda manifest: manifest["recipe"].update(model=str(other)))
    whowhen("attribute", "sample", "--model", copy).refused("other weights")


def test_a_missing_adapter_is_refused(tmp_path):
    whowhen("attribute", "sample", "--model", tmp_path / "absent").refused("absent", "no such model")
    whowhen("attribute", "sample", "--model", tmp_path).refused(tmp_path, "not an adapter")
