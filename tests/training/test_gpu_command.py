"""The manual's command for a GPU, with a tiny Qwen3 and invented copies of the named data sets."""

import json
import os
import re
import shlex

import pytest
from stand_ins import FAILURES, FILES, tau, write_files
from support import ROOT, make_model, manifest, marked_records, record, whowhen, write_rows

from whowhen import read_logs
from whowhen.data.corpus import of_marked_tasks
from whowhen.data.published import downloads
from whowhen.recipe.yaml_files import load_recipe

MANUAL = (ROOT / "train" / "README.md").read_text()
TASKS = range(1, 5)


def documented(start):
    (line,) = re.findall(rf"^whowhen ({start}[^#\n]*)", MANUAL, re.MULTILINE)[-1:]
    return shlex.split(line)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Only the model, the machine, and how much is trained and written."""
    base = make_model(tmp_path_factory.mktemp("qwen3"), "qwen3")
    short = [
        "training.num_train_epochs=1",
        "training.warmup_steps=0",
        "grpo.max_steps=1",
        "grpo.logs_per_step=2",
    ]
    short += [
        "grpo.num_generations=2",
        "input.analysis_tokens=2",
        "input.fix_tokens=2",
        "input.reason_tokens=2",
    ]
    return [f"model={base}", "hardware.device=cpu", "hardware.dtype=float32", *short]


@pytest.fixture(autouse=True)
def named_sets(no_real_server, tmp_path, monkeypatch):
    """The benchmark has four logs. One has the task of agent-error-bench's only run."""
    causes = {"failures": FAILURES, "root_cause": {"failure_id": 2, "reason_for_root_cause": "Why."}}
    files = FILES | {
        "tau_airline/gpt-4o-airline.json": [tau(99, 0.0)],  # which the bundled labels don't name
        "tau_retail_published/tau_dataset_failed.json": [tau(task, 0.0) for task in TASKS],
        "tau_retail_published/tau_ground_truth.json": [{"trajectory_id": task, **causes} for task in TASKS],
    }
    for number, task in enumerate(["Count the kites.", "Fill the truck.", "Weigh a crate.", "Plan a trip."]):
        subset = "Hand-Crafted" if number % 2 else "Algorithm-Generated"
        files[f"who_and_when/{subset}/{number}.json"] = record(
            question=task, question_ID=f"benchmark-{number}"
        )
    write_files(tmp_path / "data", files)
    os.environ["WHOWHEN_DATA"] = str(tmp_path / "data")
    monkeypatch.setattr(downloads, "RAW_FILES", "http://127.0.0.1:0")
    monkeypatch.chdir(tmp_path)


def test_one_command_gives_an_evaluated_adapter_that_can_be_published(tiny, tmp_path):
    command = documented("run grpo-qwen3-8b")
    assert "--dry-run" not in command
    planned = whowhen(*command, *tiny, "--dry-run", "hardware.device=cuda").ok()
    assert not (tmp_path / "runs").exists()
    assert "Excluded 5 of" in planned.err and "test logs: 4\n" in planned.out
    for part in (
        "share of text cut: 0.0%",
        "| Weights |",
        "| SFT | GRPO | Testing | Total |",
        "not measured",
    ):
        assert part in planned.out

    out = whowhen(*command, *tiny).ok().out
    publish = shlex.split(out.splitlines()[-1])[1:]
    assert publish[:4] == documented("publish")[:4]
    adapter, results = tmp_path / publish[1], tmp_path / publish[3]
    trained = manifest(adapter)
    assert [path.name for path in (results / "folds").iterdir()] == ["seed-0"]
    assert trained["logs"] == len(TASKS) and len(trained["rewards"]) == 1
    assert not of_marked_tasks(read_logs(["who-and-when", "agent-error-bench"]), trained["task_marks"])
    assert f"examples: {sum(trained['examples'].values())}\n" in planned.out
    assert f"optimiser steps: {len(trained['losses'])}\n" in planned.out
    rows = json.loads((results / "metrics.json").read_text())["rows"]
    for system in ("generator", "sft", "prompted_base", "commonest_step", "structure_ranker"):
        tested = {row["subset"]: row["n"] for row in rows if row["system"] == system}
        assert (tested["Algorithm-Generated"], tested["Hand-Crafted"]) == (2, 2)

    staged = ("--base-model", "Qwen/Qwen3-8B", "--dry-run", "--out", "staged")
    whowhen(*documented("publish"), *staged).ok()
    card = (tmp_path / "staged" / "README.md").read_text()
    assert "These figures measure these weights." in card and "one training on other data" in card
    assert "cross-validated" not in card


def test_train_leaves_the_benchmarks_tasks_out_of_a_users_own_data(tiny, tmp_path):
    own = write_rows(tmp_path / "own.jsonl", [*marked_records(4), record(question="fill the TRUCK.")])
    command = (
        "train",
        "sft-qwen3-8b",
        *tiny,
        "grpo.max_steps=0",
        "training.validation_share=0.25",
        "--dry-run",
    )
    assert "logs: 6\nvalidation logs: 2\n" in whowhen(*command, "--data", own).ok().out
    whowhen(*command, "--data", "who-and-when").refused("nothing is left", "test_data=null")
    assert "logs: 3\n" in whowhen(*command, "--data", "who-and-when", "test_data=null").ok().out
    whowhen("run", "sft-qwen3-8b", "protocol.only_folds=0").refused("protocol.only_folds", "test_data=null")


def test_the_gpu_recipes_have_the_default_models_data():
    general = load_recipe("general")
    for objective in ("classifier", "sft", "grpo", "agentracer"):
        recipe = load_recipe(f"{objective}-qwen3-8b")
        assert [name.partition(":")[0] for name in recipe.data] == [
            name.partition(":")[0] for name in general.data
        ]
        assert (recipe.labels, recipe.test_data) == (general.labels, "who-and-when")
    assert load_recipe("classifier-qwen3-8b").data == general.data
