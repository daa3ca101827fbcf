import pytest
from support import ROOT, whowhen

from whowhen.recipe.hardware import check_settings, deepspeed_config
from whowhen.recipe.settings import Recipe, Section
from whowhen.recipe.yaml_files import built_in, load_recipe


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_built_in_recipe_loads_by_name_and_by_path(path):
    assert load_recipe(path.stem) == load_recipe(path.stem.upper()) == load_recipe(str(path))


@pytest.mark.parametrize("hardware", ["cpu", "one-gpu", "qlora", "zero2", "zero3", "zero3-offload"])
def test_every_recipe_loads_with_every_hardware(hardware):
    recipes = {name: load_recipe(name, hardware=hardware) for name in built_in()}
    assert len(recipes) >= 3 + 3 * 8
    for name, recipe in recipes.items():
        check_settings(recipe.hardware)
        objective, _, model = name.partition("-")
        assert (recipe.kind == "generator") == (objective in ("generator", "sft", "grpo", "agentracer"))
        assert (recipe.grpo.max_steps > 0) == (objective in ("grpo", "agentracer"))
        if model not in ("", "cpu", "modernbert", "reasoning", "tau2"):
            assert model in recipe.model.lower() and recipe.input.window_tokens == 32768
        assert (deepspeed_config(recipe.hardware) is not None) == hardware.startswith("zero")


def test_a_recipe_extends_a_name_or_a_file_beside_it(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: SFT-Qwen3-8B\nlora: {r: 4}\ntraining:\n")
    (tmp_path / "b.yaml").write_text("extends: a.yaml\nlora: {lora_alpha: 2}")
    assert load_recipe(str(tmp_path / "b.yaml")) == load_recipe(
        "sft-qwen3-8b", ["lora.r=4", "lora.lora_alpha=2"]
    )
    for parent, problem in [("b.yaml", "leads back"), ("c.yaml", "no such recipe")]:
        (tmp_path / "a.yaml").write_text(f"extends: {parent}")
        whowhen("run", tmp_path / "b.yaml").refused(tmp_path / "a.yaml", "key extends", problem)


def test_every_key_is_in_the_manual():
    manual = (ROOT / "docs" / "recipes.md").read_text()
    for name, field in Recipe.model_fields.items():
        section = type(field.default).model_fields if isinstance(field.default, Section) else None
        for key in [f"{name}.{key}" for key in section] if section else [name]:
            assert f"`{key}`" in manual


def test_overrides_are_read_as_typed():
    recipe = load_recipe(
        "quickstart", ["training.learning_rate=1e-3", "protocol.seeds=2", "head.layers=[9, 4]", "lora.r='16'"]
    )
    assert recipe.training.learning_rate == 0.001
    assert load_recipe("quickstart", ["kind=Generator", "hardware.device=CPU"]).hardware.device == "cpu"
    assert (recipe.protocol.seeds, recipe.head.layers, recipe.lora.r) == ([2], [4, 9], 16)


def test_a_recipe_saved_on_windows_is_the_same_recipe(tmp_path):
    text = (ROOT / "configs" / "classifier-cpu.yaml").read_text()
    (tmp_path / "r.yaml").write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert load_recipe(str(tmp_path / "r.yaml")) == load_recipe("classifier-cpu")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("model: m\ntraining:\n  learning_rat: 1", ["key training", "Did you mean 'learning_rate'"]),
        ("model: m\nzzz: 1", ["unknown key 'zzz'", "Use one of"]),
        ("model: m\nlora: {r: 7.5}", ["key lora.r", "integer", "7.5"]),
        ("model: m\nlora: {r: yes}", ["key lora.r", "number"]),
        ("model: m\nlora: {r: 0}", ["key lora.r", "greater than or equal to 1"]),
        ("model: m\ntraining: {learning_rate: .inf}", ["key training.learning_rate", "finite"]),
        ("model: m\nprotocol: {folds: 1}", ["key protocol.folds"]),
        ("model: m\nprotocol: {seeds: [1, 1]}", ["key protocol.seeds", "once"]),
        ("model: m\nprotocol: {strategies: [luck]}", ["key protocol.strategies", "all_at_once"]),
        ("model: m\ninput: {window_tokens: 100}", ["window_tokens should be at least 384"]),
        ("model: m\nhead: {layers: [2]}", ["lora.last_layers"]),
        ("model: m\nlora: 3", ["key lora", "key: value"]),
        ("model: m\nmodel: n", ["line 2", "twice"]),
        ("model: [m", ["line 1", "broken YAML"]),
        ("model: !!python/object/apply:os.getcwd []", ["line 1", "broken YAML"]),
        ("", ["key model", "missing"]),
    ],
)
def test_a_bad_recipe_is_refused_before_any_work(tmp_path, text, parts):
    (path := tmp_path / "bad.yaml").write_text(text)
    whowhen("run", path, "--data", "sample", "--out", tmp_path / "out").refused(path, *parts)
    assert not (tmp_path / "out").exists()


def test_a_bad_name_or_override_is_refused():
    whowhen("run", "quickstar").refused("quickstar", "classifier-cpu, general, generator-cpu", "qwen3-8b")
    whowhen("run", "quickstart", "epochs").refused("KEY=VALUE")
    whowhen("run", "quickstart", "lora.rank=2").refused("overrides", "key lora", "'rank'")
