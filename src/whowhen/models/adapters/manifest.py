"""What every adapter folder holds beside PEFT's files, and the checks on reading it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from whowhen.errors import InputError
from whowhen.models.adapters.model_names import MANIFEST_FILE
from whowhen.models.signals.model import EvidenceModel, SignalModel
from whowhen.recipe.settings import Recipe
from whowhen.recipe.stored import restore_recipe
from whowhen.runtime.files import check_format, read_json

FORMAT_VERSION = 2
HEADS_FILE = "heads.safetensors"
LORA_FILE = "adapter_model.safetensors"
CURE = "Copy or train the adapter again."


class EarlierTraining(BaseModel):
    """What the manifest of an adapter that `train --from` continued said of its own training."""

    adapter_hash: str | None = None
    format_version: int
    recipe: dict[str, Any]  # without the base and the hardware, which can hold local paths
    base_quantization: str
    seed: int
    logs: int
    validation_logs: int
    synthetic_logs: int
    unverified_logs: int
    model_labelled_logs: int = 0
    data_sets: list[str] | None = None
    data_hash: str
    step_counts: dict[str, dict[int, int]]
    versions: dict[str, str]


class Manifest(BaseModel):
    """Of the last training. The curves, `examples` and `task_marks` also cover the `earlier` ones."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    base_revision: str | None = None
    base_fingerprint: str
    base_quantization: str = "none"
    seed: int
    speakers: list[str]
    chosen: dict[str, Any]  # the penalties that the inner folds picked
    losses: list[float]  # of each supervised LoRA step
    validation_losses: dict[int, float] = {}  # after so many of those steps
    kept_step: int | None = None  # under training.keep_best, after how many of them the weights are
    validation_logs: int = 0  # of `logs`, those that were set aside for the curves
    examples: dict[str, int] = {}  # a generator's, by question and answer
    rewards: list[dict[str, float]] = []  # of each GRPO step
    validation_rewards: dict[int, float] = {}
    grpo_weight_change: float | None = None  # as a share of the LoRA weights' norm
    logs: int
    synthetic_logs: int = 0  # of `logs`
    unverified_logs: int = 0  # of those, with an injected fault that no replay verified
    data_hash: str
    task_marks: list[str]
    step_counts: dict[str, dict[int, int]]  # subset, labelled step, logs: for the commonest-step baseline
    versions: dict[str, str]
    earlier: list[EarlierTraining] = []  # oldest first
    model_labelled_logs: int = 0  # of `logs`
    data_sets: list[str] | None = None  # the named ones among `logs`; None if that was not recorded
    evidence: EvidenceModel | None = None  # these two under head.signals
    signal_head: SignalModel | None = None

    @property
    def tuned(self) -> bool:
        """Whether supervised training has left its mark on LoRA."""
        return bool(self.losses) and self.kept_step != 0


# By format version, what a field means when a stored manifest lacks it. Never change a value here.
MANIFEST_DEFAULTS: dict[int, dict[str, Any]] = {
    1: {
        "base_revision": None,
        "base_quantization": "none",
        "validation_losses": {},
        "kept_step": None,
        "validation_logs": 0,
        "examples": {},
        "rewards": [],
        "validation_rewards": {},
        "grpo_weight_change": None,
        "synthetic_logs": 0,
        "unverified_logs": 0,
        "earlier": [],
        "model_labelled_logs": 0,
        "data_sets": None,
        "evidence": None,
        "signal_head": None,
    },
}
MANIFEST_DEFAULTS[2] = MANIFEST_DEFAULTS[1]


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    record = read_json(path)
    check_format(path, record, FORMAT_VERSION)
    try:
        return Manifest.model_validate(MANIFEST_DEFAULTS.get(record["format_version"], {}) | record)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, key {first['loc'][0]}: {first['msg'].lower()}. {CURE}") from None


def adapter_hash(folder: Path) -> str:
    """Tells adapters apart, wherever they are kept."""
    return file_hash(folder, MANIFEST_FILE, LORA_FILE, HEADS_FILE)


def file_hash(folder: Path, *names: str) -> str:
    total = hashlib.sha256()
    for name in names:
        # A missing file is named when the adapter is loaded.
        total.update((folder / name).read_bytes() if (folder / name).is_file() else b"")
    return total.hexdigest()[:16]


def stored_recipe(
    folder: Path, manifest: Manifest, hardware: Mapping[str, Any] | None, changes: Mapping[str, Any] | None
) -> Recipe:
    """The adapter's recipe, with `changes` to its input. Of the machine that trained it, only 4 bits stay."""
    hardware = {"quantization": manifest.base_quantization, **(hardware or {})}
    settings = {**manifest.recipe, "revision": manifest.base_revision, "hardware": hardware}
    if changes:
        settings["input"] = {**settings.get("input", {}), **changes}
    return restore_recipe(settings, manifest.format_version, folder / MANIFEST_FILE)
