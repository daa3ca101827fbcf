"""A step classifier's adapter: LoRA weights, the head, and how input is prepared."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from whowhen.data_prep.fitting import Fitter
from whowhen.models.backbone import Backbone
from whowhen.models.classifier import ClassifierJudge
from whowhen.models.head import Head
from whowhen.models.loading import load_tokenizer
from whowhen.models.manifest import Manifest, load_weights, read_manifest, stored_recipe, write_folder
from whowhen.models.reader import StepReader
from whowhen.models.state_cache import StateCache
from whowhen.recipe import Recipe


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

    def save(self, folder: Path) -> None:
        assert self.backbone.lora is not None
        write_folder(folder, self.manifest, self.backbone.lora, self.heads())


def load_adapter(
    folder: Path,
    cache: StateCache | None = None,
    hardware: Mapping[str, str] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Adapter:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    backbone, fitter = Backbone(recipe, cache or StateCache()), Fitter(load_tokenizer(recipe), recipe.input)
    head, ranker = Head(backbone.width, manifest.speakers), Head(0, manifest.speakers)
    adapter = Adapter(manifest, recipe, backbone, fitter, head, ranker)
    load_weights(folder, manifest, backbone.fingerprint, backbone.add_lora(), adapter.heads())
    backbone.eval()
    adapter.heads().to(backbone.decoder.device)
    return adapter
