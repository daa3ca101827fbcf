"""A window's step vectors, with LoRA, from the cache and in int8."""

import pytest
import torch
from peft import LoraConfig, get_peft_model
from support import whowhen
from transformers import AutoConfig, AutoModel

from whowhen import InputError
from whowhen.models.backbone import int8
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.state_cache import StateCache
from whowhen.records import Window
from whowhen.runtime import processor

needs_vnni = pytest.mark.skipif(not processor.fast_int8(), reason="this processor has no VNNI")

TASK = tuple(range(5, 12))
WINDOWS = [
    Window(TASK + tuple(i * size % 50 for i in range(size)), ((7, 9), (9, 7 + size))) for size in (150, 3, 21)
]


def tiny(family="llama", dtype=torch.float32, lora=None, cache=None):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(family, vocab_size=50, num_hidden_layers=3, **sizes)
    decoder = AutoModel.from_config(config, dtype=dtype).requires_grad_(False)
    for name, weight in decoder.named_parameters():  # norms start at 1 and biases at 0
        weight.normal_(1 if "norm" in name else 0, 0.1)
    backbone = Backbone(decoder, [1, 3], 2, "tiny", StateCache(cache))
    if lora is not None:
        settings = {"layers_to_transform": [2], "layers_pattern": "layers"}
        settings |= {"init_lora_weights": False, "lora_alpha": 24} | lora
        names = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
        backbone.use_lora(get_peft_model(decoder, LoraConfig(target_modules=names, **settings)))
    return backbone.eval()


@torch.no_grad()
def read(backbone, windows=WINDOWS):
    return torch.cat(backbone.read(windows))


def error(vectors, exact):
    return float((vectors - exact).norm() / exact.norm())


def test_lora_can_be_switched_off_and_trained_on():
    backbone = tiny(lora={})
    before = read(backbone)
    with backbone.without_lora():
        assert error(read(backbone), read(tiny())) < 1e-5 < 0.1 < error(read(backbone), before)
    optimiser = torch.optim.SGD([weight for weight in backbone.parameters() if weight.requires_grad], 1e-3)
    backbone.together(WINDOWS[:1]).sum().backward()
    optimiser.step()
    assert error(read(backbone), before) > 0.01


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("in_int8", [False, pytest.param(True, marks=needs_vnni)])
def test_a_window_does_not_depend_on_what_else_was_read_or_cached(tmp_path, dtype, in_int8):
    def fresh(cache=None):
        backbone = tiny(dtype=dtype, cache=cache)
        if in_int8:
            backbone.use_int8()
        return backbone

    alone = torch.cat([read(fresh(), [window]) for window in WINDOWS])
    with torch.autocast("cpu"):  # as a trainer fills the cache
        fresh(tmp_path).read(WINDOWS[1:])
    assert torch.equal(read(fresh()), alone)
    assert torch.equal(read(fresh(tmp_path)), alone)
    with torch.no_grad():
        assert error(fresh().together(WINDOWS), alone) < 1e-3


@needs_vnni
@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("lora", [{}, {"use_dora": True}])
def test_int8_stays_near_the_stock_layers(family, dtype, lora):
    backbone = tiny(family, dtype, lora)
    backbone.use_int8()
    assert 1e-3 < error(read(backbone), read(tiny(family, dtype, lora))) < 0.1


@needs_vnni
def test_int8_leaves_training_in_floating_point():
    backbone = tiny(lora={})
    backbone.use_int8()
    read(backbone)
    backbone.together(WINDOWS).sum().backward()
    assert all(weight.grad.any() for weight in backbone.parameters() if weight.requires_grad)


@needs_vnni
def test_int8_spares_each_windows_first_token():
    backbone = tiny()
    backbone.use_int8()
    for first in (1, 1, 2):
        windows = [Window((first, *TASK), ((0, 1),))]
        assert error(read(backbone, windows), read(tiny(), windows)) < 1e-5


@needs_vnni
@pytest.mark.parametrize(("neighbours", "faithful"), [(64, True), (1, False)])
def test_a_large_channel_or_token_leaves_the_others_their_precision(monkeypatch, neighbours, faithful):
    monkeypatch.setattr(int8, "_NEIGHBOURS", neighbours)
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(512, 32).requires_grad_(False), torch.randn(20, 512)
    rows[:, 3], linear.weight[:, 3] = 100, 0.02
    rows[5] *= 1000
    (ours,) = int8._Matrix(linear).product(rows[None], first_tokens=[0])
    assert (error(ours[6:], linear(rows)[6:]) < 0.03) == faithful


@needs_vnni
def test_the_cache_keeps_int8_states_apart(tmp_path):
    cached, fresh = tiny(cache=tmp_path), tiny()
    exact = read(cached)
    for backbone in (cached, fresh):
        backbone.use_int8()
    assert torch.equal(read(cached), read(fresh)) and torch.equal(read(tiny(cache=tmp_path)), exact)


@needs_vnni
@pytest.mark.slow
def test_int8_is_used_only_when_asked_for(recipe, data, tmp_path):
    out = tmp_path / "adapter"
    whowhen("train", recipe, "--data", data, "--out", out, "--hardware", "int8").ok()
    (tmp_path / "full.yaml").write_text("quantization: none")
    usual, full, low = (
        whowhen("attribute", data, "--model", out, "--json", *flags).rows()
        for flags in ([], ["--hardware", tmp_path / "full.yaml"], ["--hardware", "int8"])
    )
    assert usual == full != low and [row["step"] for row in low] == [row["step"] for row in full]


def test_int8_is_refused_where_it_cannot_run(adapter, base_model, data, monkeypatch):
    command = ("attribute", data, "--hardware", "int8", "--model")
    whowhen(*command, base_model).refused("classifiers only")
    with pytest.raises(InputError, match="Llama, Qwen2"):
        tiny("mistral").use_int8()
    monkeypatch.setattr(processor, "fast_int8", lambda: False)
    whowhen(*command, adapter).refused("VNNI")
