"""Write an adapter's folder, and read its LoRA weights with checks."""

import shutil
from pathlib import Path

from peft import PeftModel, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from whowhen.errors import InputError, gist
from whowhen.models.manifest import CURE, LORA_FILE, MANIFEST_FILE, Manifest, read_manifest, write_manifest
from whowhen.runtime.files import read_json, write_json

Shapes = dict[str, tuple[int, ...]]


def write_folder(folder: Path, manifest: Manifest, lora: PeftModel) -> None:
    lora.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's card is an empty form
    config = read_json(folder / "adapter_config.json")
    # PEFT writes these sets in the order of the process's hash seed.
    for key in ("target_modules", "target_parameters", "exclude_modules"):
        if isinstance(config[key], list):
            config[key].sort()
    write_json(folder / "adapter_config.json", config)
    # safetensors makes a file that only its owner can read.
    shutil.copymode(folder / "adapter_config.json", folder / LORA_FILE)
    write_manifest(folder, manifest)
    _verify(folder, manifest, lora)


def _verify(folder: Path, manifest: Manifest, lora: PeftModel) -> None:
    read_manifest(folder)
    weights = _read_weights(folder / LORA_FILE, _lora_shapes(lora))
    if manifest.tuned or any(step["spread"] > 0 for step in manifest.rewards):
        for name, weight in weights.items():
            if ".lora_B." in name and not weight.any():  # PEFT starts these at zero
                raise InputError(
                    f"{folder / LORA_FILE}, tensor {name}: training never moved it. Train for more steps "
                    "than training.warmup_steps."
                )


def _lora_shapes(lora: PeftModel) -> Shapes:
    """Return the layers' stated sizes, because under ZeRO-3 the weights in memory can be empty too."""
    shapes: Shapes = {}
    for name, module in lora.named_modules():
        stored = name.removesuffix(".default")
        if name.endswith((".lora_A.default", ".lora_B.default")):
            shapes[f"{stored}.weight"] = (module.out_features, module.in_features)
        elif name.endswith(".lora_magnitude_vector.default"):  # DoRA's
            shapes[stored] = shapes[f"{stored.removesuffix('magnitude_vector')}B.weight"][:1]
    return shapes


def _read_weights(path: Path, like: Shapes) -> dict[str, Tensor]:
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: can't be read ({gist(error)}). {CURE}") from None
    for name in sorted(like.keys() | weights.keys()):
        if name not in weights or name not in like or weights[name].shape != like[name]:
            raise InputError(f"{path}, tensor {name}: doesn't fit the base model and {MANIFEST_FILE}. {CURE}")
        if not weights[name].isfinite().all():
            raise InputError(f"{path}, tensor {name}: holds values that are not finite. {CURE}")
    return weights


def load_lora(folder: Path, manifest: Manifest, fingerprint: str, lora: PeftModel) -> None:
    if fingerprint != manifest.base_fingerprint:
        raise InputError(
            f"{folder}: was trained on other weights than {manifest.recipe['model']} now has. "
            f"Point recipe.model in its {MANIFEST_FILE} at the original ones."
        )
    set_peft_model_state_dict(lora, _read_weights(folder / LORA_FILE, _lora_shapes(lora)))
