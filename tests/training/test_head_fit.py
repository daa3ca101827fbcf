"""The head's fit: its targets, its experts, and the loss that LoRA shares with it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from support import plain_log

import whowhen as api
from whowhen.models.backbone.base_model import add_lora
from whowhen.models.head import Head, Term, Weights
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


def test_each_questions_loss_moves_every_lora_weight(recipe, cutter, data):
    settings, logs = load_recipe(str(recipe)), api.read_logs(data)[:12]
    backbone, examples = load_backbone(settings, None), TrainingData(logs).step_examples(cutter)
    readings = [Reading(own.read, torch.cat(backbone.read(own.windows)).numpy()) for own in examples]
    fitted = fit_text(fit_head(logs, [], settings.head, 0), readings)
    lora = backbone.use_lora(add_lora(backbone.decoder, settings))
    moved = [weight for name, weight in lora.named_parameters() if "lora_B" in name]  # A waits for B
    for question in QUESTIONS:
        batch = _lora_examples(fitted, examples, readings, [question])
        gradients = torch.autograd.grad(classifier_loss(backbone, batch), moved)
        assert len(gradients) == 7 and all(gradient.abs().max() > 1e-4 for gradient in gradients)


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
