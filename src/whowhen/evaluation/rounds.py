"""Carry out a protocol: train and test each round in a folder of its own, then join their predictions."""

import gc
import logging
import resource
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from whowhen import plugins
from whowhen.data.corpus import of_marked_tasks
from whowhen.data.folds import shuffle_text
from whowhen.evaluation.figures import Metrics
from whowhen.evaluation.harness import predict
from whowhen.evaluation.predictions import (
    BASE,
    MODEL,
    PREDICTIONS_FILE,
    SFT,
    START,
    Systems,
    read_systems,
    write_systems,
)
from whowhen.evaluation.protocols import Round, Schedule
from whowhen.evaluation.results import measured
from whowhen.models.chat_models import LocalChatModel
from whowhen.models.load import model_in
from whowhen.models.manifest import ADAPTER_FILES, adapter_hash, read_manifest
from whowhen.models.model import Model
from whowhen.models.options import Options
from whowhen.recipe.hardware import device_and_dtype
from whowhen.recipe.settings import Recipe
from whowhen.records import Trajectory
from whowhen.runtime import processor, ranks
from whowhen.runtime.files import make_folder, read_json, write_json
from whowhen.runtime.jobs import UNFINISHED, remove_unfinished
from whowhen.training.examples import TrainingData
from whowhen.training.job import Training
from whowhen.training.stages import SFT_FOLDER, train_adapter

logger = logging.getLogger(__name__)

FOLDS = "folds"
_COST_FILE = "cost.json"


def _cost(recipe: Recipe, seconds: float) -> dict[str, Any]:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    cost = {"seconds": round(seconds), "peak_memory_gb": round(peak / 1e9, 2), "device": "cpu"}
    if not recipe.has_base:
        return cost
    import torch

    device, dtype = device_and_dtype(recipe.hardware)
    cost["device"] = processor.name()
    if device.type == "cuda":
        cost["peak_gpu_memory_gb"] = round(torch.cuda.max_memory_allocated() / 1e9, 2)
        cost["device"] = torch.cuda.get_device_name()
    return cost | {
        "ranks": ranks.count(),
        "threads": torch.get_num_threads(),
        "dtype": str(dtype).removeprefix("torch."),
    }


def _classifier_predictions(adapter: Path, tested: Sequence[Trajectory], training: Training) -> Systems:
    recipe, others = training.recipe, {}
    options = Options(hardware=recipe.hardware.model_dump())
    model = model_in(adapter, options)
    model.open(training.states)
    if training.start and recipe.has_base:  # without a base, `evidence` is the start
        others[START] = model_in(training.start, options)
        others[START].open(training.states)
    return predict(model, tested, recipe.protocol.strategies, adapter.parent / UNFINISHED, others)


def _generator_predictions(adapter: Path, tested: Sequence[Trajectory], training: Training) -> Systems:
    """Test the generator and each stage before it. Only one model is in memory at a time."""
    from whowhen.training.trainers import free_memory

    recipe = training.recipe
    options = Options(hardware=recipe.hardware.model_dump(), template=recipe.input.template)

    def tested_by(model: Model) -> Systems:
        free_memory()
        return predict(model, tested, recipe.protocol.strategies, adapter.parent / UNFINISHED)

    systems = tested_by(model_in(adapter, options))
    if training.start:
        systems[START] = tested_by(model_in(training.start, options))[MODEL]
    elif recipe.grpo.max_steps and recipe.training.num_train_epochs:
        systems[SFT] = tested_by(model_in(adapter / SFT_FOLDER, options))[MODEL]
    same_prompts = replace(options, recipe_input=recipe.input)
    base = LocalChatModel(recipe.model, same_prompts, recipe.revision, prompted=True)
    systems[BASE] = tested_by(base)[MODEL]
    return systems


def _run_round(folder: Path, own: Round, training: Training, data: TrainingData) -> None:
    recipe, started = training.recipe, time.monotonic()
    adapter, tested = folder / "adapter", own.tested
    data = replace(data, logs=own.training, successes=own.usable(data.successes))
    if recipe.protocol.shuffle_text:
        data, tested = TrainingData(list(map(shuffle_text, data.logs))), list(map(shuffle_text, tested))
    if (start := training.start) and not data.logs and recipe.has_base:
        make_folder(adapter)
        ranks.on_first(lambda: [shutil.copyfile(start / name, adapter / name) for name in ADAPTER_FILES])
    else:
        train_adapter(replace(training, seed=own.training_seed, folder=adapter), data)

    # Loaded from disk, so the figures are those of the adapter as users would get it.
    predictions_of = _generator_predictions if recipe.kind == "generator" else _classifier_predictions
    predicted = predictions_of(adapter, tested, training)
    systems = {
        name: [replace(p, seed=own.seed, fold=own.fold, label_budget=own.label_budget) for p in predictions]
        for name, predictions in predicted.items()
    }
    ranks.on_first(lambda: write_json(folder / _COST_FILE, _cost(recipe, time.monotonic() - started)))
    ranks.on_first(lambda: write_systems(folder, systems))


def run_rounds(schedule: Schedule, training: Training, data: TrainingData) -> None:
    """Run the rounds that the training's folder still lacks. Each takes its own logs from the schedule."""
    for own in schedule.rounds:
        folder = training.folder / FOLDS / own.name
        if ranks.on_first((folder / PREDICTIONS_FILE).exists):
            logger.info("%s: already done", own.title)
        else:
            logger.info("%s", own.title)
            _run_round(folder, own, training, data)
            gc.collect()  # or the next round's model would be loaded beside this one's
        remove_unfinished(folder)


def join_rounds(recipe: Recipe, schedule: Schedule, out: Path, start: Path | None) -> Metrics:
    """Write all rounds' predictions to `out`."""
    systems: Systems = {}
    done = []
    for own in schedule.rounds:
        folder = out / FOLDS / own.name
        for name, predictions in read_systems(folder).items():
            # Explanations quote the data, so they stay in the round's folder.
            shareable = (
                replace(p, answer=replace(p.answer, reason=None, analysis=None, fix=None, evidence=None))
                for p in predictions
            )
            systems.setdefault(name, []).extend(shareable)
        marks = {"fold": own.fold} if own.label_budget is None else {"label_budget": own.label_budget}
        about = {"seed": own.seed, **marks, "training_logs": len(own.training)}
        done.append(
            about | read_json(folder / _COST_FILE) | {"chosen": read_manifest(folder / "adapter").chosen}
        )
    write_systems(out, systems)
    facts: dict[str, Any] = {"logs_of_trained_tasks": 0}
    if start:
        seen = of_marked_tasks(schedule.tested, read_manifest(start).task_marks)
        facts = {"started_from": adapter_hash(start), "logs_of_trained_tasks": len(seen)}
    if taught := {log.id for own in schedule.rounds for log in own.training if log.label and log.label.by}:
        facts["trained_on_model_labels"] = len(taught)
    return measured(
        recipe.kind,
        systems,
        schedule.tested,
        recipe.record(),
        folds=done,
        **facts,
        logs_only_trained_on=schedule.only_trained_on,
        plugins=plugins.fingerprints(recipe.plugins()),
    )
