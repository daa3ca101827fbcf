"""What a stored file leaves out keeps the meaning that it had when the file was written."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from support import whowhen
from whowhen.models.adapters.served import served_cutter

from whowhen.models.manifest import FORMAT_VERSION, MANIFEST_DEFAULTS, Manifest
from whowhen.recipe.settings import InputSettings, LoraSettings, Recipe, Section
from whowhen.runtime.jobs import RUN_FORMAT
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


@pytest.mark.parametrize("version", range(1, max(FORMAT_VERSION, RUN_FORMAT) + 1))
def test_every_setting_has_a_frozen_default(version):
    settings, frozen = set(optional(Recipe)), set(dotted(RECIPE_DEFAULTS.get(version, {})))
    assert not settings - frozen, (
        f"Add {sorted(settings - frozen)} to RECIPE_DEFAULTS[{version}] in recipe/stored.py. Write the value "
        "that gives the behaviour from before the setting existed, which need not be its default."
    )
    assert not frozen - settings, f"Stored recipes hold {sorted(frozen - settings)}, so Recipe must read it."


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_optional_field_of_a_manifest_has_a_frozen_default(version):
    missing = set(optional(Manifest)) - {"format_version", *MANIFEST_DEFAULTS.get(version, {})}
    assert not missing, (
        f"Add {sorted(missing)} to MANIFEST_DEFAULTS[{version}] in adapters/manifest.py. Write the value "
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


def test_a_new_default_changes_no_prompt_of_a_served_export(generator, tmp_path):
    whowhen("export", generator, "--out", tmp_path / "merged").ok()
    leave_out(tmp_path / "merged/whowhen/whowhen.json", "recipe", "input", "ask_reason")
    with later_default(InputSettings, "ask_reason", False):
        assert served_cutter(str(tmp_path / "merged"), {}).settings.ask_reason


def test_a_folder_is_not_taken_for_the_work_of_a_new_default(adapter, recipe, data, tmp_path):
    old = shutil.copytree(adapter, tmp_path / "old")
    leave_out(old / "run.json", "recipe", "lora", "lora_alpha")
    command = ("train", recipe, "--data", data, "--out", old)
    with later_default(LoraSettings, "lora_alpha", 64):
        whowhen(*command).refused("run.json", "recipe.lora.lora_alpha")
        assert "already trained" in whowhen(*command, "lora.lora_alpha=16").ok().err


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
