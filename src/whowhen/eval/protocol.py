"""Cross-validation: each log is predicted, once a seed, by a model that saw no log of its task."""

import logging
import resource
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from whowhen.data_prep.corpus import data_hash
from whowhen.data_prep.splits import shuffle_text
from whowhen.errors import InputError
from whowhen.eval.harness import predict
from whowhen.eval.predictions import PREDICTIONS_FILE, Systems, read_systems, write_systems
from whowhen.eval.results import metrics_record
from whowhen.files import check_format, make_folder, read_json, require_unused, write_json
from whowhen.models.generator import load_chat
from whowhen.models.loading import device_and_dtype, fingerprint, load_decoder, load_tokenizer
from whowhen.models.manifest import read_manifest
from whowhen.models.opening import Options, open_adapter
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe, check_recipe
from whowhen.train.adapters import train_into
from whowhen.trajectory import Trajectory

logger = logging.getLogger(__name__)

RUN_FILE = "run.json"
RUN_FORMAT = 1
_COST_FILE = "cost.json"

Splits = dict[int, dict[str, int]]  # seed, task id, fold


def claim(out: Path, recipe: Recipe, logs: Sequence[Trajectory], splits: Splits) -> None:
    """Start a run in `out`, or make sure that the one there is this one."""
    path = out / RUN_FILE
    if not path.exists():
        require_unused(out)
    # A model that can't be loaded should leave no folder that then refuses the corrected recipe.
    base = load_decoder(recipe) if recipe.kind == "classifier" else load_chat(recipe)[0]
    load_tokenizer(recipe)
    run = {
        "format_version": RUN_FORMAT,
        "recipe": recipe.record(),
        "base_model": fingerprint(base),
        "data": data_hash(logs),
        "folds": {str(seed): folds for seed, folds in splits.items()},
    }
    if not path.exists():
        make_folder(out)
        write_json(path, run)
    stored = read_json(path)
    check_format(path, stored, RUN_FORMAT)
    # Checked again, so that it gains the defaults of keys that are newer than the run.
    stored["recipe"] = check_recipe(stored.get("recipe"), str(path)).record()
    if changed := [key for key in run if stored.get(key) != run[key]]:
        raise InputError(f"{path}, key {changed[0]}: differs from this run's. Pass a new folder as --out.")


def _cost(recipe: Recipe, seconds: float) -> dict[str, Any]:
    device, dtype = device_and_dtype(recipe.hardware)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": round(seconds),
        "peak_memory_gb": round(peak / 1e9, 2),
        "device": torch.cuda.get_device_name()
        if device.type == "cuda"
        else torch.cpu.get_capabilities().get("cpu_name"),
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
    if not (folder / "adapter").exists():
        train_into(
            folder / "adapter", recipe, [log for log in logs if folds[log.task_id] != fold], seed, cache
        )
    # Loaded from disk, so the figures are those of the adapter as users would get it.
    adapter = open_adapter(folder / "adapter", Options(hardware=recipe.hardware.model_dump()), cache)
    held_out = [log for log in logs if folds[log.task_id] == fold]
    systems = predict(adapter, held_out, recipe.protocol.strategies, fold)
    write_json(folder / _COST_FILE, _cost(recipe, time.monotonic() - started))
    write_systems(folder, systems)


def cross_validate(
    recipe: Recipe, logs: Sequence[Trajectory], splits: Splits, out: Path, kept_cache: Path | None
) -> dict[str, Any]:
    """Run the folds that `out` still lacks, write the predictions there, and return the metrics."""
    # Inside the run's folder, so that an interrupted run needn't read the logs again.
    own_cache = out / "folds" / "states"
    make_folder(kept_cache or own_cache)
    cache = StateCache(kept_cache or own_cache)
    shown = [shuffle_text(log) for log in logs] if recipe.protocol.shuffle_text else logs
    systems: Systems = {}
    done, wanted = [], recipe.protocol.only_folds or range(recipe.protocol.folds)
    for seed, folds in splits.items():
        for fold in wanted:
            folder = out / "folds" / f"seed-{seed}-fold-{fold}"
            finished = (folder / PREDICTIONS_FILE).exists()
            logger.info(
                "Seed %d, fold %d of %d%s", seed, fold + 1, recipe.protocol.folds, ": already done" * finished
            )
            if not finished:
                _run_fold(folder, recipe, shown, folds, seed, fold, cache)
            for name, predictions in read_systems(folder).items():
                # Reasons can quote the data, so they stay in the fold's folder and the rest can be shared.
                shareable = (replace(p, answer=replace(p.answer, reason=None)) for p in predictions)
                systems.setdefault(name, []).extend(shareable)
            chosen = read_manifest(folder / "adapter").chosen
            done.append({"seed": seed, "fold": fold, **read_json(folder / _COST_FILE), "chosen": chosen})
    write_systems(out, systems)
    shutil.rmtree(own_cache, ignore_errors=True)
    held_out = [log for log in logs if splits[recipe.protocol.seeds[0]][log.task_id] in wanted]
    return metrics_record(recipe.kind, systems, held_out, recipe.record(), folds=done)
