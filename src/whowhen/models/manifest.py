"""What every adapter folder holds beside PEFT's files: the manifest and the heads. It needs no torch."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from whowhen.errors import InputError, gist
from whowhen.models.head import Head
from whowhen.recipe.settings import Recipe, check_recipe
from whowhen.runtime.files import check_format, read_json, write_bytes, write_json
from whowhen.stored.adapters import Record, Tensors, upgraded_manifest
from whowhen.stored.recipes import FORMAT_VERSION

MANIFEST_FILE = "whowhen.json"
HEADS_FILE = "heads.safetensors"
LORA_FILE = "adapter_model.safetensors"
ADAPTER_FILES = (MANIFEST_FILE, "adapter_config.json", LORA_FILE, HEADS_FILE)
# Where a merged export keeps our files. A server may take any safetensors file at the top for the model's.
MERGED_NOTES = "whowhen"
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
    model_diagnosed_logs: int = 0
    data_sets: list[str] | None = None
    own_logs: int | None = None
    data_hash: str
    step_counts: dict[str, dict[int, int]]
    versions: dict[str, str]


class FirstHeads(BaseModel):
    """The heads of a classifier that has the design in stored/first_head.py."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    speakers: list[str]
    tensors: dict[str, Tensors] = Field(exclude=True)


class Manifest(BaseModel):
    """Describes the last training. The curves, `examples` and `task_marks` also cover the `earlier` ones."""

    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    base_revision: str | None = None
    base_fingerprint: str
    base_quantization: str = "none"
    seed: int
    chosen: dict[str, Any]  # the penalties that the inner folds picked
    losses: list[float]  # of each supervised LoRA step
    validation_losses: dict[int, float] = {}  # after so many of those steps
    kept_step: int | None = None  # under training.keep_best, after how many of them the weights are
    validation_logs: int = 0  # of `logs`, those that were set aside for the curves
    examples: dict[str, int] = {}  # a generator's, by question and answer
    label_counts: dict[str, int] = {}  # of the labels that taught its SFT less than a whole answer, by cause
    untaught: list[Literal["fault", "fix"]] = []  # what no example taught a generator to write
    rewards: list[dict[str, float]] = []  # of each GRPO step
    validation_rewards: dict[int, float] = {}
    grpo_weight_change: float | None = None  # as a share of the LoRA weights' norm
    logs: int
    synthetic_logs: int = 0  # of `logs`
    unverified_logs: int = 0  # of those, with an injected fault that no replay verified
    model_labelled_logs: int = 0  # of `logs`
    model_diagnosed_logs: int = 0  # of a generator's `logs`: a teacher added the analysis to their label
    data_sets: list[str] | None = None  # the named ones among `logs`; None if that was not recorded
    own_logs: int | None = None  # of `logs`, those of no named set; None likewise
    data_hash: str
    task_marks: list[str]
    step_counts: dict[str, dict[int, int]]  # subset, labelled step, logs: for the commonest-step baseline
    versions: dict[str, str]
    earlier: list[EarlierTraining] = []  # oldest first
    # "ranker" is the baseline. A classifier has "model", and "frozen" if that was then trained with LoRA.
    heads: dict[str, Head]
    first_head: FirstHeads | None = None

    @property
    def tuned(self) -> bool:
        """Whether supervised training has changed LoRA's weights."""
        return bool(self.losses) and self.kept_step != 0

    @property
    def began_frozen(self) -> bool:
        """Whether the last training began with no trained LoRA, so that its head was fitted without one."""
        return not any(own.recipe["training"]["num_train_epochs"] for own in self.earlier)


def _tensors_of(manifest: Manifest) -> Iterator[tuple[str, Any]]:
    """Yield each tensor under its path in the manifest, with a slash between the keys."""
    for name, head in manifest.heads.items():
        for number, term in enumerate(head.terms):
            for question, weights in term.weights.items():
                for key in ("structure", "surroundings", "text"):
                    if (values := getattr(weights, key)) is not None:
                        yield f"heads/{name}/terms/{number}/weights/{question}/{key}", values
    if manifest.first_head:
        for name, tensors in manifest.first_head.tensors.items():
            for key, values in tensors.items():
                yield f"first_head/tensors/{name}/{key}", values


def write_manifest(folder: Path, manifest: Manifest) -> None:
    """Write the heads' tensors, and then the manifest, which lists them with their shapes."""
    tensors = {path: np.array(values, np.float32, order="C") for path, values in _tensors_of(manifest)}
    write_bytes(folder / HEADS_FILE, save(tensors))
    shapes = {path: list(values.shape) for path, values in tensors.items()}
    write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json") | {"tensor_shapes": shapes})


def _read_tensors(path: Path) -> Tensors:
    try:
        tensors = load_file(path)
    except (OSError, SafetensorError, TypeError) as error:
        raise InputError(f"{path}: can't be read ({gist(error)}). {CURE}") from None
    for name, values in tensors.items():
        if not np.isfinite(values).all():
            raise InputError(f"{path}, tensor {name}: holds values that are not finite. {CURE}")
    return tensors


def _insert_tensors(record: Record, tensors: Tensors, source: Path) -> None:
    for path, shape in record.get("tensor_shapes", {}).items():
        if path not in tensors or list(tensors[path].shape) != shape:
            raise InputError(f"{source}, tensor {path}: doesn't fit {MANIFEST_FILE}. {CURE}")
        *keys, last = path.split("/")
        inner: Any = record
        for key in keys:
            inner = inner[int(key)] if isinstance(inner, list) else inner.setdefault(key, {})
        inner[last] = tensors[path]


def read_manifest(folder: Path) -> Manifest:
    """Read an adapter of any format version, with its heads."""
    path = folder / MANIFEST_FILE
    record = read_json(path)
    check_format(path, record, FORMAT_VERSION)
    tensors = _read_tensors(folder / HEADS_FILE)
    try:
        _insert_tensors(record, tensors, folder / HEADS_FILE)
        return Manifest.model_validate(upgraded_manifest(record, tensors, path))
    except InputError:
        raise
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, key {first['loc'][0]}: {first['msg'].lower()}. {CURE}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path}: doesn't fit {HEADS_FILE} ({gist(error)}). {CURE}") from None


def adapter_hash(folder: Path) -> str:
    """Return a hash that tells adapters apart, wherever they are kept."""
    return file_hash(folder, MANIFEST_FILE, LORA_FILE, HEADS_FILE)


def file_hash(folder: Path, *names: str) -> str:
    total = hashlib.sha256()
    for name in names:
        if (folder / name).is_file():  # a missing file is named when the adapter is loaded
            total.update((folder / name).read_bytes())
    return total.hexdigest()[:16]


def stored_recipe(
    folder: Path,
    manifest: Manifest,
    hardware: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Recipe:
    """Return the adapter's recipe, with `changes` to its input.

    Of the hardware that trained it, only a 4-bit base is kept, since that changes the answers.
    """
    hardware = {"quantization": manifest.base_quantization, **(hardware or {})}
    settings = {**manifest.recipe, "revision": manifest.base_revision, "hardware": hardware}
    if changes:
        settings["input"] = {**settings["input"], **changes}
    return check_recipe(settings, str(folder / MANIFEST_FILE), stored=True)
