"""The head: what it is fitted to, what it carries over, and the loss that LoRA shares with it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from made_logs import calls, says
from support import manifest, marked_records, plain_log, read_rows, whowhen, write_rows

import whowhen as api
from whowhen.models.backbone.base_model import add_lora
from whowhen.models.head import Head, Term, Weights
from whowhen.models.manifest import read_manifest
from whowhen.models.signals.profiles import traits
from whowhen.models.signals.table import NAMES
from whowhen.models.step_model import StepJudge
from whowhen.models.step_reader import load_backbone
from whowhen.recipe.settings import QUESTIONS, HeadSettings
from whowhen.recipe.yaml_files import load_recipe
from whowhen.records import Excerpt
from whowhen.training.classifier import _lora_examples
from whowhen.training.examples import StepExample, TrainingData
from whowhen.training.head_fit import fit_head, fit_text
from whowhen.training.lessons import lessons_of
from whowhen.training.linear import Case, Problem, system_splits
from whowhen.training.losses import LogExample, classifier_loss
from whowhen.training.targets import Target, balanced_counts
from whowhen.training.term_fit import Reading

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


def test_each_kind_of_label_gives_its_target():
    log = plain_log(4, 1)
    ranked = replace(log, label=replace(log.label, candidates=((1, 0.3), (3, 0.1))))
    for own, shares, any_of in [
        (log, [0, 1, 0, 0], False),
        (ranked, [0, 0.75, 0, 0.25], False),
        (replace(log, wrong_steps=(1, 2, 3)), [0, 0.8, 0.1, 0.1], False),
        (replace(log, label=None, blamed="Agent 0"), [0.5, 0, 0, 0.5], True),
    ]:
        assert (Target.of(own).shares.tolist(), Target.of(own).any_of) == (pytest.approx(shares), any_of)


@pytest.mark.parametrize("any_of", [False, True])
def test_the_linear_loss_and_its_gradient_are_those_of_its_definition(any_of):
    rng = np.random.default_rng(0)
    rows, weights, shares = (
        rng.normal(size=(4, 3)).astype(np.float32),
        rng.normal(size=3),
        np.array([0.5, 0, 0, 0.5]),
    )
    problem = Problem([Case(0, rows, Target(shares, any_of), 2.0, offset := rng.normal(size=4))], walk=False)

    def defined(weights):
        p = np.exp(rows @ weights + offset) / np.exp(rows @ weights + offset).sum()
        return -2 * (np.log(p[0] + p[3]) if any_of else shares @ np.log(p))

    loss, gradient = problem.loss(weights)
    assert loss == pytest.approx(defined(weights), abs=1e-4)
    assert gradient == pytest.approx(
        [(defined(weights + h) - defined(weights)) / 1e-6 for h in 1e-6 * np.eye(3)], abs=1e-3
    )


def test_each_system_counts_the_same_and_inner_splits_share_no_task():
    sizes = {"big": range(100), "small": range(90, 120), "heavy": range(200, 230)}
    logs = [
        plain_log(
            2,
            id=f"{name}{n}",
            task_id=f"{name}{n}",
            task=f"Task {n}",
            subset=name,
            weight=2 if name == "heavy" else 1,
        )
        for name, tasks in sizes.items()
        for n in tasks
    ]
    counts = balanced_counts(logs)
    assert counts[:100].sum() == pytest.approx(counts[100:130].sum()) == pytest.approx(counts[130:].sum() / 2)
    assert [(len(kept), len(held)) for kept, held in system_splits(logs)] == [(50, 100), (130, 30), (120, 30)]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("changes", [{}, {"wrong_steps": (3, 4, 7)}, {"label": None, "blamed": "agent 1"}])
def test_lora_minimises_the_loss_that_the_head_was_fitted_with(question, changes):
    rng, log = np.random.default_rng(0), plain_log(9, 3, **changes)
    read = [0, 1, 3, 4, 5, 8]
    states, text = rng.normal(size=(6, 4)).astype(np.float32), rng.normal(size=4).astype(np.float32)
    weights = Weights(signals=dict.fromkeys(NAMES, 0.3), text=text, bias=-1)
    head = Head(terms=[Term(weights={question: weights})])
    lessons = [lesson for lesson in lessons_of(log) if lesson.view.question == question]
    if not lessons:  # An agent's name gives a walk nowhere to stop.
        assert (question, log.label) == ("is_error", None)
        return
    cases = [
        Case(0, own.view.centring(read) @ states, own.target, own.share, head.logits_without_text(own.view))
        for own in lessons
    ]
    expected, slope = Problem(cases, walk=question == "is_error").loss(text)

    tensor = torch.tensor(states, requires_grad=True)
    fixed = [(lesson, case.offset) for lesson, case in zip(lessons, cases, strict=True)]
    loss = len(QUESTIONS) * LogExample([], read, fixed, head, 1.0).loss(tensor, torch.zeros(6, 3))
    loss.backward()
    assert loss.item() == pytest.approx(expected, rel=1e-4)
    # Both gradients are the logits' gradient: one times the states, and the other times the weights.
    assert states.T @ tensor.grad.numpy() @ text / (text @ text) == pytest.approx(slope, abs=1e-4)


def test_each_questions_loss_moves_every_lora_weight(recipe, cutter, folder):
    settings, logs = load_recipe(str(recipe)), api.read_logs(folder / "north.jsonl")
    backbone, examples = load_backbone(settings, None), TrainingData(logs).step_examples(cutter)
    readings = [Reading(own.read, torch.cat(backbone.read(own.windows)).numpy()) for own in examples]
    fitted = fit_text(fit_head(logs, [], settings.head, 0), readings)
    lora = backbone.use_lora(add_lora(backbone.decoder, settings))
    moved = [weight for name, weight in lora.named_parameters() if "lora_B" in name]  # A waits for B
    for question in QUESTIONS:
        batch = _lora_examples(fitted, examples, readings, [question])
        gradients = torch.autograd.grad(classifier_loss(backbone, batch), moved)
        assert len(gradients) == 7 and all(gradient.abs().max() > 1e-4 for gradient in gradients)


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


def test_two_subsets_of_one_system_do_not_teach_its_habit_twice():
    """Step 1 is decisive in half of the logs, whichever subset they are in."""
    steps = [1, 0, 1, 2, 1, 3, 1, 4, 1, 5] * 20
    logs = [
        plain_log(6, step, id=f"{n}", task_id=f"{n}", task=f"Task {n}", subset="May" if n < 100 else "June")
        for n, step in enumerate(steps)
    ]
    head = fit_head(logs, [], HeadSettings(structure_penalties=[1]), 0).head
    excerpt = Excerpt.of(logs[0])
    view = head.view("which_step", excerpt, head.systems_of(excerpt))
    assert view.systems == {0, 1}
    assert StepJudge(head).which_step(excerpt).scores[1] == pytest.approx(0.5, abs=0.05)


def test_an_expert_turns_down_its_starts_text_where_that_is_only_noise():
    rng, settings = np.random.default_rng(0), HeadSettings(questions=["which_step"], text_penalties=[1e6])
    logs = [plain_log(6, 2, id=f"{n}", task_id=f"{n}", task=f"Task {n}") for n in range(100)]
    logs[::2] = [replace(log, label=replace(log.label, step=5)) for log in logs[::2]]
    readings = [Reading(range(6), rng.normal(size=(6, 2)).astype(np.float32)) for _ in logs]
    start = Head(terms=[Term(weights={"which_step": Weights(text=np.full(2, 2, np.float32))})])
    head, excerpt = fit_text(fit_head(logs, [], settings, 0, start), readings).head, Excerpt.of(logs[0])
    assert np.abs(head.text_weight(head.view("which_step", excerpt, head.systems_of(excerpt)))).max() < 0.5


def shop(name, decisive):
    """Two shops' runs differ only in how one of six steps opens."""
    logs = [
        plain_log(6, decisive, id=f"{name}{n}", task_id=f"{name}{n}", task=f"Task {name} {n}")
        for n in range(30)
    ]
    steps = (*logs[0].steps[:5], replace(logs[0].steps[5], content=f"Thanks from {name}"))
    return [replace(log, subset=name, steps=steps) for log in logs]


def test_a_run_of_one_of_two_similar_systems_gets_only_its_own_expert():
    north, south = shop("north", 1), shop("south", 4)
    head = fit_head([*north, *south], [], HeadSettings(), 0).head
    for place, (log, decisive) in enumerate([(north[0], 1), (south[0], 4)]):
        own = traits(log.steps)
        assert all(system.profile.likeness(own) >= system.profile.limit for system in head.systems)
        assert head.systems_of(Excerpt.of(log)) == {place}
        assert StepJudge(head).which_step(Excerpt.of(log)).step == decisive


def test_lora_starts_from_logits_that_never_saw_the_task():
    """The labels are noise, which 200 random features can fit, but only in the logs that they see."""
    rng, settings = np.random.default_rng(0), HeadSettings(text_penalties=[1])
    logs = [
        plain_log(6, int(rng.integers(6)), id=f"{n}", task_id=f"{n}", task=f"Task {n}") for n in range(40)
    ]
    readings = [Reading(range(6), rng.normal(size=(6, 200)).astype(np.float32)) for _ in logs]
    fitted = fit_text(fit_head(logs, [], settings, 0), readings)
    examples = _lora_examples(
        fitted, [StepExample(log, [*range(6)], []) for log in logs], readings, ["which_step"]
    )
    losses = [
        len(QUESTIONS) * float(example.loss(torch.tensor(reading.states), torch.zeros(6, 3)))
        for example, reading in zip(examples, readings, strict=True)
    ]
    views = [fitted.head.view("which_step", Excerpt.of(log), [0]) for log in logs]
    fitted_steps = [
        fitted.head.logits(view, own.steps, own.states).argmax()
        for view, own in zip(views, readings, strict=True)
    ]
    assert fitted_steps == [log.label.step for log in logs]
    assert np.mean(losses) > np.log(6)
