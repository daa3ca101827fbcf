"""What every adapter folder holds beside PEFT's files, and the checks on reading it."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from whowhen.errors import InputError, gist
from whowhen.files import check_format, read_json, write_json
from whowhen.models.locate import MANIFEST_FILE
from whowhen.recipe import Recipe, check_recipe

if TYPE_CHECKING:
    from peft import PeftModel

FORMAT_VERSION = 1
HEADS_FILE = "heads.safetensors"
LORA_FILE = "adapter_model.safetensors"
_CURE = "Copy or train the adapter again."

Shapes = dict[str, tuple[int, ...]]


class Manifest(BaseModel):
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


def write_folder(folder: Path, manifest: Manifest, lora: "PeftModel", heads: nn.Module) -> None:
    lora.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's card is an empty form
    config = read_json(folder / "adapter_config.json")
    # PEFT writes this set in the order of the process's hash seed.
    config["target_modules"] = sorted(config["target_modules"])
    write_json(folder / "adapter_config.json", config)
    save_file({name: value.cpu() for name, value in heads.state_dict().items()}, folder / HEADS_FILE)
    for name in (LORA_FILE, HEADS_FILE):  # safetensors makes files that only their owner can read
        shutil.copymode(folder / "adapter_config.json", folder / name)
    _verify(folder, manifest, lora, heads)
    write_json(folder / MANIFEST_FILE, json.loads(manifest.model_dump_json()))


def _verify(folder: Path, manifest: Manifest, lora: "PeftModel", heads: nn.Module) -> None:
    _read_weights(folder / HEADS_FILE, _shapes(heads))
    weights = _read_weights(folder / LORA_FILE, _lora_shapes(lora))
    if manifest.losses or any(step["spread"] > 0 for step in manifest.rewards):
        for name, weight in weights.items():
            if ".lora_B." in name and not weight.any():  # PEFT starts these at zero
                raise InputError(
                    f"{folder / LORA_FILE}, tensor {name}: training never moved it. Train for more steps "
                    "than training.warmup_steps."
                )


def _shapes(module: nn.Module) -> Shapes:
    return {name: tuple(value.shape) for name, value in module.state_dict().items()}


def _lora_shapes(lora: "PeftModel") -> Shapes:
    """From the layers' stated sizes, because under ZeRO-3 the weights in memory can be empty too."""
    return {
        f"{name.removesuffix('.default')}.weight": (module.out_features, module.in_features)
        for name, module in lora.named_modules()
        if name.endswith((".lora_A.default", ".lora_B.default"))
    }


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    record = read_json(path)
    check_format(path, record, FORMAT_VERSION)
    try:
        return Manifest.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, key {first['loc'][0]}: {first['msg'].lower()}. {_CURE}") from None


def adapter_hash(folder: Path) -> str:
    """Tells adapters apart, wherever they are kept."""
    total = hashlib.sha256()
    for name in (MANIFEST_FILE, LORA_FILE, HEADS_FILE):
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
    return check_recipe(settings, str(folder / MANIFEST_FILE))


def _read_weights(path: Path, like: Shapes) -> dict[str, Tensor]:
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: can't be read ({gist(error)}). {_CURE}") from None
    for name in sorted(like.keys() | weights.keys()):
        if name not in weights or name not in like or weights[name].shape != like[name]:
            raise InputError(
                f"{path}, tensor {name}: doesn't fit the base model and {MANIFEST_FILE}. {_CURE}"
            )
        if not weights[name].isfinite().all():
            raise InputError(f"{path}, tensor {name}: holds values that are not finite. {_CURE}")
    return weights


def load_weights(
    folder: Path, manifest: Manifest, fingerprint: str, lora: "PeftModel", heads: nn.Module
) -> None:
    from peft import set_peft_model_state_dict

    if fingerprint != manifest.base_fingerprint:
        raise InputError(
            f"{folder}: was trained on other weights than {manifest.recipe['model']} now has. "
            f"Point recipe.model in its {MANIFEST_FILE} at the original ones."
        )
    set_peft_model_state_dict(lora, _read_weights(folder / LORA_FILE, _lora_shapes(lora)))
    heads.load_state_dict(_read_weights(folder / HEADS_FILE, _shapes(heads)))
