"""Train one adapter on all of the data, or prepare its examples."""

import logging
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from whowhen.data.corpus import natural, task_count
from whowhen.data.folds import require_tasks
from whowhen.errors import InputError
from whowhen.evaluation.predictions import EVIDENCE, MODEL, START, read_systems
from whowhen.evaluation.protocols import Schedule, schedule, with_examples
from whowhen.models.manifest import MANIFEST_FILE
from whowhen.recipe import hardware
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory, label_of
from whowhen.runtime import ranks
from whowhen.runtime.files import require_unused
from whowhen.runtime.jobs import ESTIMATE, Job, claimed, require_claimable, require_own_or_unused
from whowhen.training.job import Training
from whowhen.training.prepared import write_prepared
from whowhen.workflows.results import Result, Trained
from whowhen.workflows.run import (
    BASE_KEY,
    Experiment,
    Material,
    carry_out,
    parts_of,
    require_base,
    states_in,
    with_base,
)
from whowhen.workflows.starts import AdapterName, started

if TYPE_CHECKING:
    from whowhen.training.checks import Part
    from whowhen.training.plan import Plan

logger = logging.getLogger(__name__)

_LEAST_TASKS = 4  # so that every fold trains on two, which the inner folds need

Estimate = tuple[Recipe, Schedule]  # the recipe and the rounds of an adapter's cross-validation


def _recipe(experiment: Experiment, start_name: AdapterName | None) -> tuple[Recipe, Path | None]:
    recipe, name = experiment.recipe(), experiment.recipe_name
    protocol = recipe.protocol
    for key, asked, neutral in (
        ("shuffle_text", protocol.shuffle_text, "false"),
        ("split", protocol.split != "task", "task"),
        ("labels", protocol.labels, "null"),
        ("tested", protocol.tested, "null"),
        ("never_trained", protocol.never_trained, "null"),
    ):
        if asked:
            raise InputError(f"{name}, key protocol.{key}: is for `run` only. Set it to {neutral}.")
    if recipe.training_labels:
        raise InputError(f"{name}, key training_labels: is for `run` only. Pass the file as --labels.")
    return started(recipe, name, start_name)


def _estimate(recipe: Recipe, material: Material) -> Estimate | None:
    """Plan the cross-validation that `protocol.estimate` asks for."""
    logs = material.logs
    if (tasks := task_count(natural(logs))) < _LEAST_TASKS:
        logger.warning(
            "No estimate: that needs labelled runs of %d tasks, and there are %d. Distrust this model.",
            _LEAST_TASKS,
            tasks,
        )
        return None
    protocol = recipe.protocol.model_copy(
        update={"folds": min(recipe.protocol.folds, tasks), "only_folds": None}
    )
    try:
        planned = schedule(material.corpus, logs, protocol)
    except InputError as error:  # The adapter itself can still be trained.
        logger.warning("No estimate, so distrust this model. %s", error)
        return None
    rounds = with_examples(planned, material.data.logs, "The estimate")
    head = recipe.head
    # Its adapters are thrown away, and without LoRA one question's weights don't depend on another's.
    if protocol.strategies == ["all_at_once"] and not recipe.training.num_train_epochs:
        head = head.model_copy(update={"questions": ["which_step"]})
    return recipe.model_copy(update={"protocol": protocol, "head": head}), rounds


def _checked(
    experiment: Experiment, recipe: Recipe, start: Path | None, out: Path | None
) -> tuple[Material, Estimate | None, Job]:
    """Do all that comes before the weights, for a training and its dry run alike."""
    corpus = experiment.corpus(recipe)
    material = Material.of(corpus, recipe)
    require_tasks(corpus, [log for log in material.data.logs if log.label])
    job = material.job(recipe, start)
    if out:
        require_claimable(out, job, [BASE_KEY])
    estimate = _estimate(recipe, material) if recipe.protocol.estimate else None
    parts: list[Part] = [(material.data.logs, recipe.protocol.seeds[0])]
    if estimate:
        _, rounds = estimate
        parts += parts_of(rounds)
    return material.checked(recipe, parts, ()), estimate, job


def _cross_validate(training: Training, estimate: Estimate, material: Material, job: Job) -> Result:
    from whowhen.evaluation.rounds import FOLDS

    (recipe, rounds), out = estimate, training.folder / ESTIMATE
    result = carry_out(rounds, replace(training, recipe=recipe, folder=out), material.data, job)
    ranks.on_first(lambda: shutil.rmtree(out / FOLDS, ignore_errors=True))
    return result


def _advice(estimate: Path, logs: Sequence[Trajectory], start_name: AdapterName | None) -> str | None:
    """Say in one sentence whether the new model beats the one that the user would otherwise use."""
    from whowhen.evaluation.metrics import paired_gain
    from whowhen.evaluation.scoring import by_strategy, step_hits, tasks_of

    systems = read_systems(estimate)
    if not start_name or not (rival := systems.get(START) or systems.get(EVIDENCE)):
        return None
    strategy, ours = next(iter(by_strategy(systems[MODEL]).items()))
    new, old = step_hits(ours, logs), step_hits(by_strategy(rival)[strategy], logs)
    gain = paired_gain([a - b for a, b in zip(new, old, strict=True)], tasks_of(logs))
    name = f"`{os.fspath(start_name)}`" if START in systems else "its signals alone (`evidence`)"
    does = "agrees with the teacher" if any(label_of(log).by for log in logs) else "finds the labelled step"
    figures = f"on new tasks it {does} in {fmean(new):.0%} of all {len(logs)} runs, "
    figures += f"against {fmean(old):.0%} for {name}"
    if gain.interval[0] > 0:
        return f"Use this model: {figures}."
    if gain.gain > 0:
        return f"This model is probably better, but label more runs to be sure: {figures}."
    return f"This model has not been shown to help, so label more runs first: {figures}."


def train(experiment: Experiment, out: Path, start_name: AdapterName | None = None) -> Trained:
    recipe, start = _recipe(experiment, start_name)
    require_own_or_unused(out)
    hardware.start_training(recipe)
    material, planned, job = _checked(experiment, recipe, start, out)

    from whowhen.training.stages import train_adapter

    job, logs, estimate = with_base(job, recipe), material.data.logs, None
    with claimed(out, job):
        finished = (out / MANIFEST_FILE).exists()
        training = Training(recipe, recipe.protocol.seeds[0], out, start, states_in(out, experiment.cache))
        if planned:
            estimate = _cross_validate(training, planned, material, job)
        train_adapter(training, material.data)
    if finished:
        logger.info("%s: already trained, and nothing was changed.", out)
    elif recipe.protocol.estimate:
        logger.info("Wrote %s, trained on all %d labelled logs.", out, len(logs))
    else:
        logger.info("Wrote %s. It has no held-out figures: `whowhen run` measures the recipe.", out)
    advice = _advice(out / ESTIMATE, natural(material.logs), start_name or recipe.start) if estimate else None
    return Trained(folder=out, logs=len(logs), estimate=estimate, advice=advice)


def plan_training(experiment: Experiment, out: Path | None, start_name: AdapterName | None = None) -> "Plan":
    recipe, start = _recipe(experiment, start_name)
    require_base(recipe, "--dry-run")
    hardware.check_training(recipe)
    material, _, _ = _checked(experiment, recipe, start, out)
    from whowhen.training.plan import plan

    return plan(recipe, material.data)


def prepare(experiment: Experiment, out: Path) -> dict[str, Any]:
    """Write examples and folds, and return their summary."""
    require_unused(out)
    recipe = experiment.recipe()
    require_base(recipe, "`prepare`")
    corpus = experiment.corpus(recipe)
    logs = corpus.trainable()

    from whowhen.training.sizes import cutter_for

    summary = write_prepared(corpus, logs, recipe, cutter_for(recipe), out)
    logger.info("Wrote %s", out)
    return summary
