"""The head through the commands: what it learns from, and what it carries over."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from made_logs import calls, says
from support import manifest, marked_records, read_rows, whowhen, write_rows

import whowhen as api
from whowhen.models.manifest import read_manifest
from whowhen.models.signals.table import NAMES
from whowhen.recipe.settings import QUESTIONS
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Excerpt
from whowhen.training.head_fit import fit_head

SYSTEMS = ("north", "south", "west")


def system_records(name, tasks):
    """With speakers of its own. Only the text gives the decisive step away."""
    rows = marked_records(tasks.stop)[2 * tasks.start :]
    for row in rows:
        row["history"] = [{"name": name + own["name"], "content": own["content"]} for own in row["history"]]
        row |= {"id": f"{name}-{row['id']}", "subset": name, "mistake_agent": None}
    return rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory, recipe):
    """North and south share tasks 4 and 5."""
    folder = tmp_path_factory.mktemp("signals")
    for name, tasks in zip(SYSTEMS, (range(6), range(4, 10), range(10, 16)), strict=True):
        write_rows(folder / f"{name}.jsonl", system_records(name, tasks))
    tiny = yaml.safe_load(recipe.read_text())
    del tiny["training"], tiny["protocol"]
    tiny["head"] |= {"signal_penalties": [100]}
    tiny["input"] |= {"likeliest_steps": None}  # no signal marks these logs' decisive steps
    for name in ("general", "specialist"):
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(tiny | {"extends": name}))
    return folder


def head_of(adapter):
    return read_manifest(adapter).heads["model"]


def data(folder, *names):
    return [word for name in names for word in ("--data", folder / f"{name}.jsonl")]


@pytest.fixture(scope="module")
def general(folder):
    whowhen(
        "train", folder / "general.yaml", *data(folder, "north", "south"), "--out", folder / "general"
    ).ok()
    return folder / "general"


def test_the_text_carries_over_to_an_unseen_system_which_is_flagged(general, folder):
    assert manifest(general)["losses"] and [term.system for term in head_of(general).terms] == [
        None,
        None,
        0,
        1,
    ]
    model = api.load_model(general)
    unseen = [(log, model.attribute(log)) for log in api.read_logs(folder / "west.jsonl")]
    assert sum(answer.step == log.label.step for log, answer in unseen) >= 10
    assert all(answer.unfamiliar for _, answer in unseen)
    assert not any(model.attribute(log).unfamiliar for log in api.read_logs(folder / "north.jsonl"))


def test_only_the_most_suspect_steps_of_a_long_log_are_read(general, folder):
    log, model = api.read_logs(folder / "west.jsonl")[0], api.load_model(general)
    long, longer = (model.attribute(replace(log, steps=log.steps * times)) for times in (50, 150))
    assert len(longer.scores) == 3 * len(long.scores) > 390 and longer.tokens < 1.2 * long.tokens


def test_the_suite_leaves_out_a_system_and_its_tasks(folder, tmp_path):
    settings = ("protocol.split=system", "protocol.never_trained=west", "training.num_train_epochs=0")
    out = (
        whowhen("run", folder / "general.yaml", *data(folder, *SYSTEMS), "--out", tmp_path, *settings)
        .ok()
        .out
    )
    trained = [manifest(tmp_path / f"folds/seed-0-fold-{fold}/adapter") for fold in range(3)]
    assert [(list(own["step_counts"]), own["logs"]) for own in trained] == [
        (["south"], 8),
        (["north"], 8),
        (["north", "south"], 24),
    ]
    assert all(name in out for name in ("| evidence", "last agent step", "own best constant", "Mean"))
    rows = [
        row
        for row in json.loads((tmp_path / "metrics.json").read_text())["rows"]
        if row.get("step_gain_over")
    ]
    (line, *_) = (line for line in out.splitlines() if "| classifier" in line)
    assert line.endswith(f" {100 * np.mean([row['step_accuracy'] for row in rows]):.1f} |")
    assert "evidence" not in read_rows(tmp_path / "predictions.jsonl")[0]  # it quotes the data
    assert whowhen("score", tmp_path, *data(folder, *SYSTEMS)).ok().out == out


def test_other_data_is_trained_on_without_the_tested_tasks(folder, tmp_path):
    settings = ("protocol.tested=north", "protocol.folds=2", "training.num_train_epochs=0")
    whowhen("run", folder / "general.yaml", *data(folder, *SYSTEMS), "--out", tmp_path, *settings).ok()
    rows = read_rows(tmp_path / "predictions.jsonl")
    assert len(rows) == 12 and all(row["id"].startswith("north") for row in rows)
    for fold in range(2):
        shared = sum(row["fold"] == fold and row["id"][-3] in "45" for row in rows)
        assert manifest(tmp_path / f"folds/seed-0-fold-{fold}/adapter")["logs"] == 36 - 6 - shared
    whowhen("run", folder / "general.yaml", *data(folder, "west"), "protocol.tested=east").refused("east")


def test_a_specialist_changes_only_its_own_systems_answers(general, folder, tmp_path):
    command = (
        "train",
        folder / "specialist.yaml",
        *data(folder, "west"),
        "--from",
        general,
        "--out",
        tmp_path,
    )
    assert "Each training started from" in whowhen(*command, "protocol.folds=2").ok().out
    before, after = api.load_model(general), api.load_model(tmp_path)
    north, west = (api.read_logs(folder / f"{name}.jsonl")[0] for name in ("north", "west"))
    assert after.attribute(north).scores == pytest.approx(before.attribute(north).scores)
    assert after.attribute(west).scores != before.attribute(west).scores
    assert after.attribute(west).unfamiliar is False
    assert set(manifest(general)["task_marks"]) < set(manifest(tmp_path)["task_marks"])


def test_a_curve_begins_at_its_start_and_says_when_that_saw_the_tasks(general, folder, tmp_path):
    command = (
        "run",
        folder / "specialist.yaml",
        "--from",
        general,
        "protocol.labels=[0,4]",
        "protocol.draws=1",
    )
    assert "NOT held out" not in whowhen(*command, *data(folder, "west"), "--out", tmp_path / "west").ok().out
    steps = {
        row["id"]: row["step"]
        for row in read_rows(tmp_path / "west/predictions.jsonl")
        if not row["label_budget"]
    }
    model = api.load_model(general)
    assert steps == {log.id: model.attribute(log).step for log in api.read_logs(folder / "west.jsonl")}
    seen = whowhen(*command, *data(folder, "south"), "--out", tmp_path / "south").ok()
    assert "NOT held out" in seen.out and "--exclude" in seen.err


@pytest.mark.parametrize("signals", [True, False])
def test_labels_that_name_only_the_agent_are_trained_on_with_or_without_signals(folder, tmp_path, signals):
    weak = system_records("west", range(10, 12))
    for row in weak:
        row["mistake_agent"] = row["history"][row.pop("mistake_step")]["name"]
    sources = (*data(folder, "north"), "--data", f"{write_rows(tmp_path / 'weak.jsonl', weak)}:0.5")
    whowhen(
        "train", folder / "general.yaml", *sources, "--out", tmp_path / "out", f"head.signals={signals}"
    ).ok()
    assert manifest(tmp_path / "out")["logs"] == 16
    for question in QUESTIONS:
        named = {name for term in head_of(tmp_path / "out").terms for name in term.weights[question].signals}
        assert named == (set(NAMES) if signals else set())


def tool_run(task, tools, **fields):
    messages = [says("user", f"Please refund order {task}.")]
    for number, tool in enumerate(tools):
        messages += [calls(tool, f"c{number}"), says("tool", "Done.", tool_call_id=f"c{number}")]
    return {"task_id": f"order-{task}", "messages": [*messages, says("assistant", "Refunded.")], **fields}


@pytest.fixture(scope="module")
def refunds(tmp_path_factory):
    """Successes check before they refund, and failures don't. Task 0's success alone calls `audit`."""
    good = [
        tool_run(task, ["find", "check", "refund"], id=f"good-{task}", success=True) for task in range(1, 16)
    ]
    good.append(tool_run(0, ["find", "check", "refund", "audit"], id="good-0", success=True))
    bad = [tool_run(task, ["find", "refund", "check"], id=f"bad-{task}", mistake_step=3) for task in range(6)]
    return write_rows(tmp_path_factory.mktemp("refunds") / "runs.jsonl", good + bad)


@pytest.fixture(scope="module")
def refunder(recipe, refunds):
    out = refunds.with_name("adapter")
    whowhen("train", recipe, "--data", refunds, "--out", out, "training.num_train_epochs=0").ok()
    return out


def test_the_model_stores_the_calls_of_successes_and_marks_a_lone_log_that_departs(refunder, tmp_path):
    (system,) = head_of(refunder).systems
    assert len(system.usual_calls) == 4

    def signals(tools):
        path = write_rows(tmp_path / "lone.jsonl", [tool_run(99, tools)])
        (log,), model = api.read_logs(path), api.load_model(refunder)
        return {(step, own.signal) for step in range(len(log.steps)) for own in model.evidence(log, step)}

    assert (3, "departs_in_calls") in signals(["find", "refund", "check"])
    assert "departs_in_calls" not in {signal for _, signal in signals(["find", "check", "refund"])}


def test_a_specialist_is_fitted_with_the_usual_calls_that_its_start_will_add(refunder, recipe, refunds):
    logs, start = [log for log in api.read_logs(refunds) if log.label], head_of(refunder)
    fitted = fit_head(logs, [], load_recipe(str(recipe)).head, 0, start)
    excerpt = Excerpt.of(logs[0])
    in_use = fitted.head.view("which_step", excerpt, fitted.head.systems_of(excerpt))
    assert in_use.usual_calls and {
        lesson.view.usual_calls for lesson, _ in fitted.held_out(QUESTIONS)[0]
    } == {in_use.usual_calls}


def test_run_learns_no_calls_from_the_successes_of_a_tested_task(recipe, refunds, tmp_path):
    quick = ("protocol.folds=2", "protocol.strategies=all_at_once", "training.num_train_epochs=0")
    whowhen("run", recipe, "--data", refunds, "--out", tmp_path, *quick).ok()
    (tested,) = (row["fold"] for row in read_rows(tmp_path / "predictions.jsonl") if row["id"] == "bad-0")
    with_audit, without = (
        set(head_of(tmp_path / f"folds/seed-0-fold-{fold}/adapter").systems[0].usual_calls)
        for fold in (1 - tested, tested)
    )
    assert len(without) == 3 and without < with_audit
