"""What is shipped: the released adapter and the wheel."""

import json

import pytest
from support import ROOT, new_process, python, whowhen

from whowhen import Step, Trajectory, read_logs
from whowhen.models.load import load
from whowhen.models.options import Options
from whowhen.recipe.yaml_files import load_recipe
from whowhen.runtime.bundled import GENERAL
from whowhen.stored.recipes import restore_recipe

SCORES = [
    ("short", "all_at_once", {1: 0.1845, 2: 0.13, 3: 0.147, 5: 0.1708}),
    ("short", "step_by_step", {1: 0.1767, 3: 0.2187, 4: 0.1709, 5: 0.2325}),
    ("short", "binary_search", {5: 0.157, 6: 0.2015, 7: 0.098, 8: 0.098}),
    ("long", "all_at_once", {1: 0.0922, 2: 0.0599, 3: 0.0798, 5: 0.084}),
]


def test_the_released_adapter_keeps_its_scores():
    """They change if cutting, the features or the backbone's pass does, which would harm stored adapters."""
    model, logs = load("general", Options(hardware={"dtype": "float32"})), read_logs("sample")
    steps = tuple(Step(step.agent, step.content * 4) for log in logs[:3] for step in log.steps)
    own = {"short": logs[0], "long": Trajectory(id="long", task_id="long", task=logs[0].task, steps=steps)}
    for size, strategy, expected in SCORES:
        answer = model.attribute(own[size], strategy)
        assert answer.tokens > 0
        assert {place: answer.scores[place] for place in expected} == pytest.approx(expected, abs=5e-4)


def classifiers_settings(recipe):
    """Leave out the settings that only a chat model reads."""
    settings = recipe.deciding()
    del settings["sft"], settings["grpo"]
    for key in ("show_instructions", "analysis_tokens", "fix_tokens", "raw_template"):
        del settings["input"][key]
    return settings


def test_general_comes_from_its_recipe_and_never_saw_the_set_without_a_licence():
    manifest = json.loads((GENERAL / "whowhen.json").read_text())
    stored = restore_recipe(manifest["recipe"], manifest["format_version"], GENERAL)
    assert classifiers_settings(stored) == classifiers_settings(load_recipe("general"))
    assert set(manifest["step_counts"]) == {
        "Algorithm-Generated",
        "Hand-Crafted",
        "agent-error-bench",
        "tau-retail",
    }
    assert (manifest["logs"], manifest["model_labelled_logs"]) == (184 + 48 + 29 + 116 + 1468, 116 + 1468)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder and the environment of a process that has only the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT).ok()
    (wheel,) = folder.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", folder / "site", wheel).ok()
    return {"cwd": folder, "PYTHONPATH": str(folder / "site")}


def test_the_wheel_works_outside_the_checkout(installed):
    bundled = installed["cwd"] / "site" / "whowhen" / "_bundled"
    code = "from whowhen.recipe.yaml_files import *; print(RECIPES, load_recipe('quickstart').data)"
    assert python("-c", code, **installed).ok().out == f"{bundled}/configs sample\n"
    for path in GENERAL.iterdir():
        assert (bundled / "checkpoints" / "general" / path.name).read_bytes() == path.read_bytes()
    command = ("attribute", "sample", "--id", "sample/pricing-00-0", "--model", "evidence", "--json")
    assert new_process(*command, **installed).rows() == whowhen(*command).rows()


@pytest.mark.slow
def test_the_wheels_default_model_answers(installed):
    (row,) = new_process("attribute", "sample", "--id", "sample/pricing-00-0", "--json", **installed).rows()
    assert set(row["suspects"][:2]) == {1, 5}
