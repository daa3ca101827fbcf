"""Cross-validation: each log is predicted, once a seed, by a model that saw no log of its task."""

import logging
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import torch

from whowhen import ranks
from whowhen.data_prep.corpus import natural
from whowhen.data_prep.splits import shuffle_text
from whowhen.eval.harness import predict
from whowhen.eval.predictions import PREDICTIONS_FILE, Systems, read_systems, write_systems
from whowhen.eval.results import metrics_record
from whowhen.files import read_json, write_json
from whowhen.hardware import device_and_dtype
from whowhen.jobs import UNFINISHED, remove_unfinished
from whowhen.models.manifest import read_manifest
from whowhen.models.opening import Options, open_adapter
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe
from whowhen.train.adapters import train_into
from whowhen.train.trainers import free_memory
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)

_COST_FILE = "cost.json"

Splits = dict[int, dict[str, int]]  # seed, task id, fold


def _cost(recipe: Recipe, seconds: float) -> dict[str, Any]:
    device, dtype = device_and_dtype(recipe.hardware)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": round(seconds),
        "peak_memory_gb": round(peak / 1e9, 2),
        "device": torch.cuda.get_device_name()
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("cpu_name"),
        "ranks": ranks.count(),
        "threads": torch.get_num_threads(),
        "dtype": str(dtype).removeprefix("torch."),
    }


def _run_fold(
    folder: Path,
    recipe: Recipe,
    logs: Sequence[Trajectory],
    folds: dict[str, int],
    seed: int,
    fold: int,
    cache: StateCache,
) -> None:
    started = time.monotonic()
    train_into(folder / "adapter", recipe, [log for log in logs if folds[log.task_id] != fold], seed, cache)
    # Loaded from disk, so the figures are those of the adapter as users would get it.
    adapter = open_adapter(folder / "adapter", Options(hardware=recipe.hardware.model_dump()), cache)
    held_out = [log for log in natural(logs) if folds[log.task_id] == fold]
    systems = predict(adapter, held_out, recipe.protocol.strategies, folder / UNFINISHED, fold)
    ranks.on_first(lambda: write_json(folder / _COST_FILE, _cost(recipe, time.monotonic() - started)))
    ranks.on_first(lambda: write_systems(folder, systems))


def _fold_folder(out: Path, seed: int, fold: int) -> Path:
    return out / "folds" / f"seed-{seed}-fold-{fold}"


def _wanted(recipe: Recipe) -> Sequence[int]:
    return recipe.protocol.only_folds or range(recipe.protocol.folds)


def run_folds(
    recipe: Recipe, logs: Sequence[Trajectory], splits: Splits, out: Path, cache: StateCache
) -> None:
    """Run the folds that `out` still lacks."""
    shown = [shuffle_text(log) for log in logs] if recipe.protocol.shuffle_text else logs
    for seed, fold in product(splits, _wanted(recipe)):
        folder = _fold_folder(out, seed, fold)
        finished = ranks.on_first((folder / PREDICTIONS_FILE).exists)
        logger.info(
            "Seed %d, fold %d of %d%s", seed, fold + 1, recipe.protocol.folds, ": already done" * finished
        )
        if not finished:
            _run_fold(folder, recipe, shown, splits[seed], seed, fold, cache)
            free_memory()
        remove_unfinished(folder)


def join_folds(recipe: Recipe, logs: Sequence[Trajectory], splits: Splits, out: Path) -> dict[str, Any]:
    """Write all folds' predictions to `out`, and return the metrics."""
    systems: Systems = {}
    done = []
    for seed, fold in product(splits, _wanted(recipe)):
        folder = _fold_folder(out, seed, fold)
        for name, predictions in read_systems(folder).items():
            # Reasons can quote the data, so they stay in the fold's folder and the rest can be shared.
            shareable = (replace(p, answer=replace(p.answer, reason=None)) for p in predictions)
            systems.setdefault(name, []).extend(shareable)
        chosen = read_manifest(folder / "adapter").chosen
        done.append({"seed": seed, "fold": fold, **read_json(folder / _COST_FILE), "chosen": chosen})
    write_systems(out, systems)
    held_out = [
        log for log in natural(logs) if splits[recipe.protocol.seeds[0]][log.task_id] in _wanted(recipe)
    ]
    return metrics_record(
        recipe.kind,
        systems,
        held_out,
        recipe.record(),
        folds=done,
        logs_only_trained_on=len(logs) - len(natural(logs)),
    )
