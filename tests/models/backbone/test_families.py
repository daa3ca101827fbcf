"""Each family is read as its stock model reads, and takes LoRA on all of its text model."""

import re
from functools import cache

import numpy as np
import pytest
import torch
from families import TEXT, WINDOW, make_family
from peft import PeftModel
from support import manifest, read_rows, weights, whowhen, write_rows
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from whowhen.models.backbone.base_model import add_lora, load_chat_model, load_decoder
from whowhen.models.backbone.lora import with_lora
from whowhen.models.backbone.packing import fast_cpu_attention, packed_attention
from whowhen.models.chat.local import LocalResponder
from whowhen.models.generator import load_generator
from whowhen.models.manifest import read_manifest, stored_recipe
from whowhen.models.step_reader import StepReader, load_backbone, load_tuned_backbone
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Excerpt, Step, Window
from whowhen.training.losses import AnswerExample, answer_loss
from whowhen.training.plan import memory

VALIDATED_IN_ONE_WINDOW = ["training.validation_share=0.25", "input.window_tokens=1024"]
DECODERS = [name for name in TEXT if name != "modernbert"]
IDS = tuple(torch.randint(2, 200, (5 * WINDOW,), generator=torch.Generator().manual_seed(0)).tolist())
WINDOWS = [Window(IDS, ((3, 4), (4, 5), (5, 17), (17, 30))), Window(IDS[7:11], ((1, 4),))]


@pytest.fixture(scope="module")
def family(tmp_path_factory, base_model):
    return cache(lambda name: make_family(tmp_path_factory.mktemp(name) / "base", name, base_model))


@pytest.fixture(scope="module")
def few(tmp_path_factory, data):
    return write_rows(tmp_path_factory.mktemp("few") / "logs.jsonl", read_rows(data)[:8:2])


def settings(recipe, base, *more):
    return load_recipe(str(recipe), [f"model={base}", *more])


def same(ours, stock):
    torch.testing.assert_close(ours, stock, atol=2e-5, rtol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize(("name", "layers"), [*((name, [1, 3]) for name in TEXT), ("qwen3_5", [1])])
def test_our_states_are_the_stock_models(recipe, family, name, layers):
    stock = AutoModel.from_pretrained(family(name), attn_implementation="eager")

    def expected(window):
        states = stock(torch.tensor([window.ids]), output_hidden_states=True).hidden_states
        read = torch.cat([states[layer][0] for layer in layers], dim=1)
        return torch.stack([read[start:end].mean(0) for start, end in window.spans])

    long, short = map(expected, WINDOWS)
    own = settings(recipe, family(name), f"head.layers={layers}", f"lora.last_layers={len(layers)}")
    backbone = load_backbone(own, None)
    same(backbone(WINDOWS[0]), long)
    same(backbone.together([*WINDOWS, WINDOWS[0]]), torch.cat([long, short, long]))
    assert backbone.causal == (name in DECODERS)
    past, seen = backbone.empty_past(), 0
    for vector, (start, end) in zip(long, WINDOWS[0].spans, strict=True) if backbone.causal else ():
        same(backbone.extend(IDS[seen:end], [(start - seen, end - seen)], past)[0], vector)
        seen = end


@torch.no_grad()
@pytest.mark.parametrize("name", DECODERS)
def test_a_generator_trains_on_and_answers_with_the_stock_logits(generator_recipe, family, cutter, name):
    stock = AutoModelForCausalLM.from_pretrained(family(name), attn_implementation="eager")
    model = load_chat_model(settings(generator_recipe, family(name), "training.batch_tokens=512"))
    examples = [AnswerExample(IDS[:20], IDS[20:]), AnswerExample(IDS[5:8], IDS[:2])]
    with packed_attention(model.config):
        same(answer_loss(model, examples), sum(answer_loss(stock, [example]) for example in examples))
    responder = LocalResponder(model, cutter)
    for ids in (IDS[:20], IDS[:21], IDS[:25], (*IDS[:20], 5), (*IDS[:20], 6, 7), IDS[:9], IDS[3:]):
        same(responder.next_logits(ids).float(), stock(torch.tensor([ids])).logits[0, -1])


@torch.no_grad()
@pytest.mark.parametrize("name", DECODERS)
def test_the_cpus_attention_writes_with_the_stock_logits(generator_recipe, family, cutter, name):
    """One token at a time, from inside a sliding window to past it, and then several at once."""
    model = load_chat_model(settings(generator_recipe, family(name)))
    stock = AutoModelForCausalLM.from_pretrained(family(name), attn_implementation="eager")
    ends, usual = [*range(WINDOW - 2, WINDOW + 3), 20, 21], model.config._attn_implementation
    expected = stock(torch.tensor([IDS])).logits[0, [end - 1 for end in ends]]

    def written():
        responder = LocalResponder(model, cutter)
        return torch.stack([responder.next_logits(IDS[:end]).float() for end in ends])

    with packed_attention(model.config):  # the same kernel for a new token, without bf16's rounding
        same(written(), expected)
    model.bfloat16()
    rounding = (written() - expected).abs().mean()
    with fast_cpu_attention(model):
        assert model.config.get_text_config()._attn_implementation != usual
        assert (written() - expected).abs().mean() < 2 * rounding
    assert model.config.get_text_config()._attn_implementation == usual


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "classifier") for name in TEXT), *((name, "generator") for name in DECODERS)]
)
def test_lora_reaches_every_projection_of_the_tuned_layers_and_nothing_else(recipe, family, name, kind):
    top = 3 if kind == "classifier" else 4
    own = settings(recipe, family(name), f"kind={kind}", f"lora.last_layers={top - 1}")
    base = (load_decoder if kind == "classifier" else load_chat_model)(own)
    before = {key: weight.clone() for key, weight in base.state_dict().items()}
    lora = add_lora(base, own)
    trained = [weight for weight in lora.parameters() if weight.requires_grad]
    assert memory(own, 0, 1).lora == 16 * sum(weight.numel() for weight in trained)
    for weight in trained:
        torch.nn.init.normal_(weight)
    after = lora.merge_and_unload().state_dict()
    assert {key for key in before if not torch.equal(before[key], after[key])} == {
        key
        for key, weight in before.items()
        if weight.dim() > 1
        and re.search(r"layers\.[123]\.", key)
        and not re.search(r"vision|visual|conv1d|mlp\.gate\.", key)  # the last is the router
    }


@pytest.mark.parametrize("excluded", ["[k_proj]", ".*k_proj"])
def test_pefts_options_reach_peft(recipe, family, excluded):
    options = [f"lora.exclude_modules={excluded}", "lora.rank_pattern={q_proj: '3'}", "lora.use_rslora=yes"]
    own = settings(
        recipe, family("gemma3"), "lora.last_layers=all", "lora.init_lora_weights=gaussian", *options
    )
    modules = add_lora(load_decoder(own), own).named_modules()
    tuned = {name: module for name, module in modules if hasattr(module, "lora_A")}
    assert len(tuned) == 3 * 6
    for name, module in tuned.items():
        assert "language_model" in name and "k_proj" not in name
        assert module.scaling["default"] == pytest.approx(16 / (3 if "q_proj" in name else 2) ** 0.5)


def test_a_generator_of_another_layout_takes_lora_by_default(generator_recipe):
    config = AutoConfig.for_model("opt", vocab_size=8, hidden_size=24, ffn_dim=8, num_hidden_layers=2)
    lora = with_lora(AutoModelForCausalLM.from_config(config), load_recipe(str(generator_recipe)))
    assert sum(hasattr(module, "lora_A") for module in lora.modules()) == 2 * 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("modernbert", []),
        pytest.param(
            "gemma3",
            ["lora.use_dora=true", "lora.use_rslora=true", "hardware.dtype=bfloat16"],
            marks=pytest.mark.slow,
        ),
        ("llama", ["lora.use_dora=true", "hardware.dtype=bfloat16", *VALIDATED_IN_ONE_WINDOW]),
        ("qwen3_5_moe_text", ["training.batch_tokens=2000", "hardware.activation_checkpointing=true"]),
    ],
)
def test_a_classifier_is_trained_stored_and_used(recipe, family, few, tmp_path, name, options):
    out = tmp_path / "out"
    whowhen("train", recipe, "--data", few, "--out", out, f"model={family(name)}", *options).ok()
    assert manifest(out)["losses"]
    command = ("attribute", few, "--id", "job-0-0", "--model", out, "--json", "--strategy")
    assert whowhen(*command, "binary_search").rows()[0]["step"] is not None
    assert whowhen(*command, "step_by_step").rows()[0]["tokens"] > 0

    stored = read_manifest(out)
    backbone = load_tuned_backbone(out, stored, stored_recipe(out, stored, {"dtype": "float32"}), None)
    plain = PeftModel.from_pretrained(AutoModel.from_pretrained(family(name)), out)

    def last_step():
        return plain(torch.tensor([IDS]), output_hidden_states=True).hidden_states[3][0, 17:].mean(0)

    with torch.no_grad():
        tuned = last_step()
        same(backbone(WINDOWS[0])[-1, 32:], tuned)
        with backbone.without_lora(), plain.disable_adapter():
            same(backbone(WINDOWS[0])[-1, 32:], last_step())
            assert not torch.allclose(tuned, last_step(), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "options", "tensor"),
    [
        pytest.param(
            "gemma3", ["lora.use_dora=true"], "q_proj.lora_magnitude_vector", marks=pytest.mark.slow
        ),
        ("qwen3_moe", ["lora.rank_pattern={q_proj: 3}"], "experts.lora_B.weight"),
        ("qwen3_5", ["training.batch_tokens=2000"], "in_proj_qkv.lora_B.weight"),
    ],
)
@pytest.mark.slow
def test_a_generator_is_trained_stored_and_exported(
    generator_recipe, family, few, tmp_path, name, options, tensor
):
    out, merged = tmp_path / "out", tmp_path / "merged"
    options = [*options, "input.ask_reason=false", "input.prompt_tokens=700"]
    whowhen("train", generator_recipe, "--data", few, "--out", out, f"model={family(name)}", *options).ok()
    assert any(key.endswith(tensor) for key in weights(out))
    whowhen("export", out, "--out", merged).ok()
    command = ("attribute", few, "--id", "job-0-0", "--json", "--model")
    assert whowhen(*command, out).rows()[0]["step"] == whowhen(*command, merged).rows()[0]["step"]
    plain = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(family(name)), out)
    with torch.no_grad():
        for model in (
            load_generator(out, {"dtype": "float32"}).model,
            AutoModelForCausalLM.from_pretrained(merged),
        ):
            same(model(torch.tensor([IDS])).logits, plain(torch.tensor([IDS])).logits)


def test_an_encoder_reuses_no_step_of_another_window(recipe, family, cutter):
    backbone = load_backbone(settings(recipe, family("modernbert")), None)
    whole = Excerpt("A task", tuple(Step("Coder", word) for word in ("add", "check", "sum")))
    reader, half = StepReader(backbone, cutter), whole.segment(0, 1)
    first, _ = reader.read(whole)
    second, tokens = reader.read(half, walking=True)
    assert not np.allclose(first[:2], second)
    assert np.array_equal(second, backbone(cutter.windows(half)[0]))
    assert tokens == len(cutter.windows(half)[0].ids)


@pytest.mark.parametrize(
    ("name", "options", "parts"),
    [
        ("phi3", ["lora.target_modules=[q_proj,o_proj]"], ["no q_proj", "qkv_proj"]),
        ("qwen3_moe", ["lora.use_dora=true"], ["experts", "lora.use_dora"]),
        ("llama", ["lora.use_dorra=true"], ["key lora", "Did you mean 'use_dora'"]),
        ("llama", ["lora.use_dora=7"], ["use_dora", "boolean"]),
        ("llama", ["lora.layers_to_transform=[0]"], ["layers_to_transform", "lora.last_layers"]),
        ("llama", ["lora.bias=all"], ["bias", "frozen"]),
        ("llama", ["lora.init_lora_weights=pissa"], ["init_lora_weights", "gaussian"]),
    ],
)
def test_what_cannot_work_is_refused(recipe, family, few, tmp_path, name, options, parts):
    command = ("train", recipe, "--data", few, "--out", tmp_path / "out", f"model={family(name)}")
    whowhen(*command, *options).refused(*parts)


@pytest.mark.parametrize(
    "options", [["input.window_tokens=300"], ["kind=generator", "training.batch_tokens=300"]]
)
def test_no_pass_is_long_enough_to_rescale_positions(recipe, base_model, few, tmp_path, options):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    changes = {"rope_parameters": rope, "original_max_position_embeddings": 256}
    base = make_family(tmp_path / "base", "phi3", base_model, **changes)
    whowhen("train", recipe, "--data", few, "--dry-run", f"model={base}", *options).refused("256 tokens")
