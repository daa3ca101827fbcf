"""Train one adapter on all of the data, or prepare its examples."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from whowhen.data.corpus import natural, task_count
from whowhen.data.folds import assign_folds, require_tasks
from whowhen.errors import InputError
from whowhen.evaluation.protocols import cross_validation
from whowhen.models.adapters.manifest import adapter_hash
from whowhen.models.adapters.model_names import MANIFEST_FILE
from whowhen.recipe import hardware
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory
from whowhen.runtime import ranks
from whowhen.runtime.files import require_unused
from whowhen.runtime.jobs import ESTIMATE, Job, require_own_or_unused
from whowhen.training.job import claimed_for_training
from whowhen.workflows.results import Result, Trained, states_in
from whowhen.workflows.run import Experiment, carry_out, job_of, training_logs
from whowhen.workflows.starts import AdapterName, started

if TYPE_CHECKING:
    from whowhen.models.backbone.state_cache import StateCache
    from whowhen.training.plan import Plan

logger = logging.getLogger(__name__)

_LEAST_TASKS = 4  # so that every fold trains on two, which the inner folds need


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


def _logs(experiment: Experiment, recipe: Recipe) -> list[Trajectory]:
    corpus = experiment.corpus(recipe)
    logs = training_logs(corpus, recipe)
    require_tasks(corpus, [log for log in logs if log.label])
    return logs


def _cross_validate(
    recipe: Recipe, logs: Sequence[Trajectory], job: Job, out: Path, states: "StateCache", start: Path | None
) -> Result | None:
    from whowhen.evaluation.rounds import FOLDS

    if (tasks := task_count(natural(logs))) < _LEAST_TASKS:
        logger.warning(
            "No estimate: that needs labelled runs of %d tasks, and there are %d. Distrust this model.",
            *(_LEAST_TASKS, tasks),
        )
        return None
    protocol = recipe.protocol.model_copy(
        update={"folds": min(recipe.protocol.folds, tasks), "only_folds": None}
    )
    splits = {seed: assign_folds(logs, protocol.folds, seed) for seed in protocol.seeds}
    rounds = cross_validation(logs, splits, protocol)
    result = carry_out(recipe.model_copy(update={"protocol": protocol}), rounds, job, out, states, start)
    ranks.on_first(lambda: shutil.rmtree(out / FOLDS, ignore_errors=True))
    return result


def train(experiment: Experiment, out: Path, start_name: AdapterName | None = None) -> Trained:
    recipe, start = _recipe(experiment, start_name)
    require_own_or_unused(out)
    hardware.start_training(recipe)
    logs = _logs(experiment, recipe)
    from whowhen.training.stages import train_into

    job, estimate = job_of(recipe, logs) | {"from": start and adapter_hash(start)}, None
    with claimed_for_training(out, job):
        finished, states = (out / MANIFEST_FILE).exists(), states_in(out, experiment.cache)
        if recipe.protocol.estimate:
            estimate = _cross_validate(recipe, logs, job, out / ESTIMATE, states, start)
        train_into(out, recipe, logs, recipe.protocol.seeds[0], states, start)
    if finished:
        logger.info("%s: already trained, and nothing was changed.", out)
    elif recipe.protocol.estimate:
        logger.info("Wrote %s, trained on all %d labelled logs.", out, len(logs))
    else:
        logger.info("Wrote %s. It has no held-out figures: `whowhen run` measures the recipe.", out)
    return Trained(folder=out, logs=len(logs), estimate=estimate)


def plan_training(experiment: Experiment, start_name: AdapterName | None = None) -> "Plan":
    recipe, _ = _recipe(experiment, start_name)
    hardware.check_settings(recipe.hardware)
    logs = _logs(experiment, recipe)
    from whowhen.training.plan import plan

    return plan(recipe, logs)


def prepare(experiment: Experiment, out: Path) -> dict[str, Any]:
    """Write examples and folds, and return their summary."""
    require_unused(out)
    recipe = experiment.recipe()
    corpus = experiment.corpus(recipe)
    logs = corpus.labelled()
    from whowhen.models.backbone.base_model import load_tokenizer
    from whowhen.models.budget import Cutter
    from whowhen.training import prepared

    summary = prepared.prepare(corpus, logs, recipe, Cutter(load_tokenizer(recipe), recipe.input), out)
    logger.info("Wrote %s", out)
    return summary
