"""What a stored file leaves out keeps the meaning that it had when the file was written."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from support import whowhen

from whowhen import load_model
from whowhen.models.manifest import Manifest
from whowhen.recipe.settings import InputSettings, LoraSettings, Recipe, Section
from whowhen.stored.adapters import MANIFEST_DEFAULTS
from whowhen.stored.recipes import RECIPE_DEFAULTS


def optional(model):
    """The dotted name of each field that a record may leave out."""
    for name, field in model.model_fields.items():
        if isinstance(field.default, Section):
            yield from (f"{name}.{inner}" for inner in optional(type(field.default)))
        elif not field.is_required():
            yield name


def dotted(table):
    for name, value in table.items():
        yield from (f"{name}.{inner}" for inner in dotted(value)) if isinstance(value, dict) else [name]


@contextmanager
def later_default(model, name, value):
    """As if a later release had another default."""

    def rebuild():
        for each in (model, Recipe):
            each.model_rebuild(force=True)

    try:
        with patch.object(model.model_fields[name], "default", value):
            rebuild()
            yield
    finally:
        rebuild()


def leave_out(path, *keys):
    """As if the file were older than this key."""
    inner = record = json.loads(path.read_text())
    for key in keys[:-1]:
        inner = inner[key]
    del inner[keys[-1]]
    path.write_text(json.dumps(record))


def test_every_setting_has_a_frozen_default():
    stored = Recipe(model="any").record()
    settings = {name for name in optional(Recipe) if name.partition(".")[0] in stored}
    frozen = set(dotted(RECIPE_DEFAULTS))
    assert not settings - frozen, (
        f"Add {sorted(settings - frozen)} to RECIPE_DEFAULTS in stored/recipes.py. Write the value "
        "that gives the behaviour from before the setting existed, which need not be its default."
    )
    assert not frozen - settings, f"Stored recipes hold {sorted(frozen - settings)}, so Recipe must read it."


def test_every_optional_field_of_a_manifest_has_a_frozen_default():
    missing = set(optional(Manifest)) - {"format_version", *MANIFEST_DEFAULTS}
    assert not missing, (
        f"Add {sorted(missing)} to MANIFEST_DEFAULTS in stored/adapters.py. Write the value "
        "that is true of adapters from before the field existed."
    )


@pytest.mark.parametrize(
    ("model", "keys", "value"),
    [
        (LoraSettings, ("recipe", "lora", "lora_alpha"), 64),
        (InputSettings, ("recipe", "input", "show_answer"), True),
        (Manifest, ("base_quantization",), "nf4"),
    ],
)
def test_a_new_default_changes_no_answer_of_an_old_adapter(adapter, data, tmp_path, model, keys, value):
    old = shutil.copytree(adapter, tmp_path / "old")
    command = ("attribute", data, "--id", "job-0-0", "--model", old, "--json")
    before = whowhen(*command).rows()
    leave_out(old / "whowhen.json", *keys)
    with later_default(model, keys[-1], value):
        assert whowhen(*command).rows() == before


def test_a_new_default_changes_no_prompt_of_a_served_export(generator, server, tmp_path):
    whowhen("export", generator, "--out", tmp_path / "merged").ok()
    leave_out(tmp_path / "merged/whowhen/whowhen.json", "recipe", "input", "ask_reason")
    with later_default(InputSettings, "ask_reason", False):
        served = load_model(f"openai:{tmp_path / 'merged'}")
        served.open()
        assert served.settings.ask_reason


def test_a_folder_is_not_taken_for_the_work_of_a_new_default(adapter, recipe, data, tmp_path):
    old = shutil.copytree(adapter, tmp_path / "old")
    leave_out(old / "run.json", "recipe", "lora", "lora_alpha")
    command = ("train", recipe, "--data", data, "--out", old)
    with later_default(LoraSettings, "lora_alpha", 64):
        whowhen(*command).refused("run.json", "recipe.lora.lora_alpha")


def test_an_export_of_a_later_format_is_refused_behind_a_server(generator, server, tmp_path):
    notes = shutil.copytree(generator, tmp_path / "merged/whowhen") / "whowhen.json"
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"format_version": 99}))
    asked = whowhen("attribute", "sample", "--model", f"openai:{tmp_path / 'merged'}")
    asked.refused(notes, "format version 99", "Upgrade whowhen")


def test_a_new_default_does_not_part_an_adapter_from_its_results(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "v1", tmp_path / "v1"))
    leave_out(Path("run/metrics.json"), "recipe", "lora", "lora_alpha")
    names = ("--repo", "me/finder", "--base-model", "maker/base")
    with later_default(LoraSettings, "lora_alpha", 64):
        whowhen("publish", "classifier", *names, "--results", "run", "--dry-run").ok()
