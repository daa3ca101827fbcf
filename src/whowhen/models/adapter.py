"""An adapter folder: PEFT's two files, the heads, and how input is prepared."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import get_peft_model_state_dict, set_peft_model_state_dict
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from whowhen.data_prep.fitting import Fitter
from whowhen.errors import InputError, gist
from whowhen.files import check_format, read_json, write_json
from whowhen.models.backbone import Backbone
from whowhen.models.classifier import ClassifierJudge
from whowhen.models.head import Head
from whowhen.models.loading import load_tokenizer
from whowhen.models.locate import MANIFEST_FILE
from whowhen.models.reader import StepReader
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe, check_recipe

FORMAT_VERSION = 1
HEADS_FILE = "heads.safetensors"
LORA_FILE = "adapter_model.safetensors"
_CURE = "Copy or train the adapter again."


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    base_revision: str | None = None
    base_fingerprint: str
    seed: int
    speakers: list[str]
    chosen: dict[str, Any]  # the penalties that the inner folds picked
    losses: list[float]  # of each LoRA step
    logs: int
    data_hash: str
    task_marks: list[str]
    step_counts: dict[str, dict[int, int]]  # subset, labelled step, logs: for the commonest-step baseline
    versions: dict[str, str]


@dataclass
class Adapter:
    manifest: Manifest
    recipe: Recipe
    backbone: Backbone
    fitter: Fitter
    head: Head
    ranker: Head  # the structure-only baseline, fitted on the same logs

    def judge(self) -> ClassifierJudge:
        return ClassifierJudge(self.head, StepReader(self.backbone, self.fitter))

    def heads(self) -> nn.ModuleDict:
        return nn.ModuleDict({"head": self.head, "ranker": self.ranker})


def save_adapter(adapter: Adapter, folder: Path) -> None:
    lora = adapter.backbone.lora
    assert lora is not None
    lora.save_pretrained(str(folder), save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # PEFT's card is an empty form
    config = read_json(folder / "adapter_config.json")
    # PEFT writes this set in the order of the process's hash seed.
    config["target_modules"] = sorted(config["target_modules"])
    write_json(folder / "adapter_config.json", config)
    save_file(
        {name: value.cpu() for name, value in adapter.heads().state_dict().items()}, folder / HEADS_FILE
    )
    write_json(folder / MANIFEST_FILE, json.loads(adapter.manifest.model_dump_json()))


def _read_weights(path: Path, like: dict[str, Tensor]) -> dict[str, Tensor]:
    try:
        weights = load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: can't be read ({gist(error)}). {_CURE}") from None
    for name in sorted(like.keys() | weights.keys()):
        if name not in weights or name not in like or weights[name].shape != like[name].shape:
            raise InputError(
                f"{path}, tensor {name}: doesn't fit the base model and {MANIFEST_FILE}. {_CURE}"
            )
        if not weights[name].isfinite().all():
            raise InputError(f"{path}, tensor {name}: holds values that are not finite. {_CURE}")
    return weights


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    record = read_json(path)
    check_format(path, record, FORMAT_VERSION)
    try:
        return Manifest.model_validate(record)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, key {first['loc'][0]}: {first['msg'].lower()}. {_CURE}") from None


def load_adapter(
    folder: Path, cache: StateCache | None = None, hardware: dict[str, str] | None = None
) -> Adapter:
    manifest = read_manifest(folder)
    # The machine that trained it has no say in how this one runs it.
    settings = {**manifest.recipe, "revision": manifest.base_revision, "hardware": hardware}
    recipe = check_recipe(settings, str(folder / MANIFEST_FILE))
    backbone = Backbone(recipe, cache or StateCache())
    if backbone.fingerprint != manifest.base_fingerprint:
        raise InputError(
            f"{folder}: was trained on other weights than {recipe.model} now has. "
            f"Point recipe.model in its {MANIFEST_FILE} at the original ones."
        )
    lora = backbone.add_lora()
    like = get_peft_model_state_dict(lora, save_embedding_layers=False)
    set_peft_model_state_dict(lora, _read_weights(folder / LORA_FILE, like))
    head, ranker = Head(backbone.width, manifest.speakers), Head(0, manifest.speakers)
    adapter = Adapter(
        manifest, recipe, backbone.eval(), Fitter(load_tokenizer(recipe), recipe.input), head, ranker
    )
    heads = adapter.heads()
    heads.load_state_dict(_read_weights(folder / HEADS_FILE, heads.state_dict()))
    heads.to(backbone.decoder.device)
    return adapter
