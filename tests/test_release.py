"""What is shipped: the released adapter and the wheel."""

import json

import pytest
from support import ROOT, new_process, python

from whowhen import Step, Trajectory, read_logs
from whowhen.models.adapters.classifier import load_adapter
from whowhen.recipe.settings import check_recipe
from whowhen.stored.recipes import restore_recipe
from whowhen.recipe.yaml_files import load_recipe
from whowhen.runtime.bundled import RELEASED
from whowhen.strategies import search


def deciding(recipe):
    """A classifier reads no chat template."""
    settings = recipe.deciding()
    del settings["input"]["raw_template"]
    return settings


SCORES = {
    "classifier-cpu": [
        ("short", "all_at_once", {0: 0.2068, 3: 0.1993, 4: 0.3302, 8: 0.0814}),
        ("short", "step_by_step", {0: 0.0637, 2: 0.0901, 3: 0.3266, 4: 0}),
        ("short", "binary_search", {0: 0.1167, 3: 0.3113, 4: 0.1227, 8: 0.054}),
        ("long", "all_at_once", {3: 0.1245, 11: 0.1567, 18: 0.0821, 24: 0.0531}),
    ],
    "general": [
        ("short", "all_at_once", {0: 0.0677, 3: 0.1574, 4: 0.13, 8: 0.073}),
        ("short", "step_by_step", {0: 0.0996, 1: 0.1384, 2: 0}),
        ("short", "binary_search", {0: 0.0928, 5: 0.1092, 7: 0.2243}),
        ("long", "all_at_once", {3: 0.0782, 11: 0.049, 18: 0.0457, 24: 0.0762}),
    ],
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_adapter_keeps_its_scores(name):
    """They change if fitting, the features or the backbone's pass does, which would harm stored adapters."""
    judge, logs = load_adapter(RELEASED[name], hardware={"dtype": "float32"}).judge(), read_logs("sample")
    steps = tuple(Step(step.agent, step.content * 4) for log in logs[:3] for step in log.steps)
    own = {"short": logs[0], "long": Trajectory(id="long", task_id="long", task=logs[0].task, steps=steps)}
    for size, strategy, expected in SCORES[name]:
        scores = search(own[size], judge, strategy).scores
        assert {place: scores[place] for place in expected} == pytest.approx(expected, abs=5e-4)


def test_general_comes_from_its_recipe_and_never_saw_the_set_without_a_licence():
    manifest = json.loads((RELEASED["general"] / "whowhen.json").read_text())
    stored = restore_recipe(manifest["recipe"], manifest["format_version"], RELEASED["general"])
    assert deciding(stored) == deciding(load_recipe("general"))
    assert set(manifest["step_counts"]) == {
        "Algorithm-Generated",
        "Hand-Crafted",
        "agent-error-bench",
        "tau-retail",
    }
    assert (manifest["logs"], manifest["model_labelled_logs"]) == (184 + 48 + 29 + 116, 116)


def test_the_wheel_works_outside_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT).ok()
    (wheel,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel).ok()
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    code = "from whowhen.recipe.yaml_files import *; print(RECIPES, load_recipe('quickstart').data)"
    assert python("-c", code, **elsewhere).ok().out == f"{tmp_path}/site/whowhen/_bundled/configs sample\n"
    (row,) = new_process("attribute", "sample", "--id", "sample/pricing-00-0", "--json", **elsewhere).rows()
    assert set(row["suspects"][:2]) == {3, 5}
