import pytest
from support import ROOT, whowhen

from whowhen.recipe import Recipe, Section
from whowhen.recipe_files import load_recipe


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda path: path.stem)
def test_every_built_in_recipe_loads_by_name_and_by_path(path):
    assert load_recipe(path.stem) == load_recipe(path.stem.upper()) == load_recipe(str(path))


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
    whowhen("run", "quickstar").refused("quickstar", "classifier-cpu, generator-cpu, quickstart", "qwen3-8b")
    whowhen("run", "quickstart", "epochs").refused("KEY=VALUE")
    whowhen("run", "quickstart", "lora.rank=2").refused("overrides", "key lora", "'rank'")
