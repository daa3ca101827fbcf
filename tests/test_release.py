"""What is shipped: the released adapter, the committed figures and the wheel."""

import json
import re

import pytest
from support import ROOT, new_process, python, read_rows, whowhen

from whowhen import Step, Trajectory, read_logs
from whowhen.bundled import RELEASED_ADAPTER
from whowhen.data_prep.corpus import data_hash
from whowhen.models.adapter import load_adapter
from whowhen.recipe import check_recipe
from whowhen.recipe_files import load_recipe
from whowhen.strategies import search

RESULTS = sorted(path.parent for path in (ROOT / "eval" / "results").glob("*/metrics.json"))
PAGES = [
    *ROOT.glob("*.md"),
    *(path for top in ("docs", "data_prep", "train", "eval") for path in (ROOT / top).glob("*.md")),
]


def metrics(folder):
    return json.loads((ROOT / "eval" / "results" / folder / "metrics.json").read_text())


def test_the_released_adapter_keeps_its_scores():
    """They change if fitting, the features or the backbone's pass does, which would harm stored adapters."""
    judge, logs = load_adapter(RELEASED_ADAPTER, hardware={"dtype": "float32"}).judge(), read_logs("sample")
    steps = tuple(Step(step.agent, step.content * 4) for log in logs[:3] for step in log.steps)
    long = Trajectory(id="long", task_id="long", task=logs[0].task, steps=steps)
    for log, strategy, places, expected in [
        (logs[0], "all_at_once", [0, 3, 4, 8], [0.2068, 0.1993, 0.3302, 0.0814]),
        (logs[0], "step_by_step", [0, 2, 3, 4], [0.0637, 0.0901, 0.3266, 0]),
        (logs[0], "binary_search", [0, 3, 4, 8], [0.1167, 0.3113, 0.1227, 0.054]),
        (long, "all_at_once", [3, 11, 18, 24], [0.1245, 0.1567, 0.0821, 0.0531]),
    ]:
        scores = search(log, judge, strategy).scores
        assert [scores[place] for place in places] == pytest.approx(expected, abs=5e-4)


def test_the_released_adapter_is_small_and_comes_from_the_measured_recipe_and_data():
    assert sum(path.stat().st_size for path in RELEASED_ADAPTER.iterdir()) < 10_000_000
    manifest, measured = (
        json.loads((RELEASED_ADAPTER / "whowhen.json").read_text()),
        metrics("classifier-cpu"),
    )
    for recipe, changes in ((manifest["recipe"], []), (measured["recipe"], ["protocol.seeds=[0,1,2]"])):
        assert check_recipe(recipe, "stored").record() == load_recipe("classifier-cpu", changes).record()
    assert (manifest["logs"], manifest["data_hash"]) == (184, measured["data"]["hash"])


@pytest.mark.parametrize("folder", [ROOT, RELEASED_ADAPTER], ids=["readme", "card"])
def test_the_headline_table_shows_the_committed_figures(folder):
    readme, systems = (folder / "README.md").read_text(), {}
    for row in metrics("classifier-cpu")["rows"]:
        if row["strategy"] in (None, "all_at_once"):
            cell = f"{100 * row['agent_accuracy']:.1f} / {100 * row['step_accuracy']:.1f}"
            systems.setdefault(row["system"].replace("_", " "), []).append(cell)
    assert len(systems) == 5
    for system, cells in systems.items():
        (line,) = re.findall(rf"^\| \**{system}.*", readme, re.MULTILINE)
        assert line.endswith(f"| {' | '.join(cells)} |")


@pytest.mark.parametrize("folder", RESULTS, ids=lambda folder: folder.name)
def test_committed_figures_follow_from_the_committed_predictions(folder, real_data):
    stored, rows = metrics(folder.name), read_rows(folder / "predictions.jsonl")
    ids = {row["id"] for row in rows}
    logs = [log for log in read_logs(real_data / "who_and_when") if log.id in ids]
    assert data_hash(logs) == stored["data"]["hash"]
    assert not any("reason" in row for row in rows)  # it could quote the data
    (scored,) = whowhen("score", folder, "--data", real_data / "who_and_when", "--json").rows()
    ours = [row for row in stored["rows"] if "step_gain_over" in row]
    for key in ("subset", "strategy", "agent_accuracy", "step_accuracy", "tokens"):
        assert [row[key] for row in scored["rows"]] == [row[key] for row in ours]


def test_the_manuals_tables_follow_from_the_committed_predictions(real_data):
    other = ["--other", real_data / "tau_retail"] * (real_data / "tau_retail").is_dir()
    options = ["--data", real_data / "who_and_when", *other, "--check"]
    assert (
        "# ablation" in python(ROOT / "scripts" / "tables.py", ROOT / "eval" / "results", *options).ok().out
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_in_the_manual_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_manuals_python_example_runs(capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "usage.md").read_text(), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out.splitlines()[1] in ("0", "1")


def test_the_manuals_replay_example_runs(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "specialist.md").read_text(), re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == "True\n"
    assert [log.injection.verified for log in read_logs("injected.jsonl")] == [True, True]


def test_the_wheel_works_outside_the_checkout(tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT).ok()
    (wheel,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel).ok()
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    code = "from whowhen.recipe_files import *; print(RECIPES, load_recipe('quickstart').data)"
    assert python("-c", code, **elsewhere).ok().out == f"{tmp_path}/site/whowhen/_bundled/configs sample\n"
    (row,) = new_process("attribute", "sample", "--id", "sample/pricing-00-0", "--json", **elsewhere).rows()
    assert row["step"] == 4
