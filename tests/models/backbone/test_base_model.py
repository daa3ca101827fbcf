"""A bad model gets one message, and a bug is never taken for one."""

import json
import shutil

import huggingface_hub
import pytest
import transformers
from support import ROOT, whowhen

from whowhen import InputError, load_model, read_logs
from whowhen.models.backbone import base_model as loading
from whowhen.models.backbone.hub import download
from whowhen.publishing.upload import upload
from whowhen.recipe.settings import Recipe


@pytest.fixture
def copy(base_model, tmp_path):
    return shutil.copytree(base_model, tmp_path / "copy")


def failing(kind):
    def fail(*_, **__):
        raise kind("a bug")

    return fail


@pytest.mark.parametrize(
    ("name", "damage", "problem"),
    [
        ("config.json", b'{"model', "not a valid JSON"),
        ("config.json", b"[1]", "config.json"),
        ("config.json", {"hidden_size": "wide"}, "hidden_size"),
        ("config.json", {"hidden_size": 64}, "mismatched"),
        ("config.json", {"num_hidden_layers": 5}, "lack model.layers.4."),
        ("config.json", {"hidden_act": "newer"}, "newer"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "install"),
        ("tokenizer.json", b"\xff", "utf-8"),
        ("tokenizer.json", b"[1]", "tokenizer.json is not a JSON object"),
        ("tokenizer.json", {"model": {"type": "newer"}}, "line 1"),
        ("tokenizer_config.json", b"[1]", "tokenizer_config.json is not a JSON object"),
        ("model.safetensors", b"cut", "header"),
        ("model.safetensors.index.json", b"{}", "weight_map"),
    ],
)
def test_a_damaged_model_is_one_message(copy, data, tmp_path, name, damage, problem):
    if isinstance(damage, dict):
        damage = json.dumps(json.loads((copy / name).read_text()) | damage).encode()
    (copy / name).write_bytes(damage)
    whowhen("eval", "--model", copy, "--data", data, "--out", tmp_path / "out").refused(copy, problem)


@pytest.mark.parametrize("kind", [ValueError, KeyError, OSError])
@pytest.mark.parametrize(
    ("own", "load"),
    [("_options", "load_tokenizer"), ("sharded_loading", "load_chat_model"), ("read_json", "fingerprint")],
)
def test_a_bug_in_our_own_code_surfaces(copy, monkeypatch, own, load, kind):
    if load == "fingerprint":
        (copy / "model.safetensors.index.json").write_text("{}")
    monkeypatch.setattr(loading, own, failing(kind))
    with pytest.raises(kind, match=r"^'?a bug"):
        getattr(loading, load)(Recipe(kind="generator", model=str(copy)))


@pytest.mark.parametrize("kind", [TypeError, AttributeError, RuntimeError])
def test_an_error_that_means_no_bad_model_surfaces(copy, server, monkeypatch, kind):
    for loader in (transformers.AutoModelForCausalLM, transformers.PreTrainedTokenizerFast):
        monkeypatch.setattr(loader, "from_pretrained", failing(kind))
    with pytest.raises(kind, match="a bug"):
        loading.load_chat_model(Recipe(kind="generator", model=str(copy)))
    shutil.copytree(ROOT / "tests/stored/v2/generator", copy / "whowhen")
    with pytest.raises(kind, match="a bug"):
        load_model(f"openai:{copy}").open()


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (huggingface_hub, "snapshot_download", lambda _: download("me/finder", None, ["*"])),
        (huggingface_hub, "hf_hub_download", lambda _: read_logs("who-and-when")),
        (huggingface_hub.HfApi, "create_repo", lambda folder: upload(folder, "me/finder", False)),
    ],
    ids=["a model", "the data", "an upload"],
)
def test_only_a_fault_of_the_network_is_blamed_on_it(tmp_path, monkeypatch, owner, name, call):
    monkeypatch.setattr(owner, name, failing(ConnectionError))
    with pytest.raises(InputError, match="network"):
        call(tmp_path)
    monkeypatch.setattr(owner, name, failing(TypeError))
    with pytest.raises(TypeError, match="a bug"):
        call(tmp_path)
