"""A step classifier's adapter: LoRA weights, the head, and how input is prepared."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from torch import nn

from whowhen.data_prep.fitting import Fitter
from whowhen.models.backbone import Backbone
from whowhen.models.classifier import ClassifierJudge
from whowhen.models.head import Head
from whowhen.models.loading import add_lora, fingerprint, load_decoder, load_tokenizer, tuned_layers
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

    @property
    def model(self) -> PeftModel:
        assert self.backbone.lora is not None
        return self.backbone.lora

    def save(self, folder: Path) -> None:
        write_folder(folder, self.manifest, self.model, self.heads())


def load_backbone(recipe: Recipe, cache: StateCache) -> Backbone:
    decoder = load_decoder(recipe)
    split = tuned_layers(recipe, decoder.config).start
    return Backbone(decoder, recipe.head.layers, split, fingerprint(recipe), cache)


def load_adapter(
    folder: Path,
    cache: StateCache | None = None,
    hardware: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Adapter:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    backbone = load_backbone(recipe, cache or StateCache())
    fitter = Fitter(load_tokenizer(recipe), recipe.input)
    head = Head(backbone.width, manifest.speakers, recipe.head.word_overlap, recipe.head.context_size)
    adapter = Adapter(manifest, recipe, backbone, fitter, head, Head(0, manifest.speakers))
    lora = backbone.use_lora(add_lora(backbone.decoder, recipe), untrained=not manifest.losses)
    load_weights(folder, manifest, backbone.fingerprint, lora, adapter.heads())
    backbone.eval()
    adapter.heads().to(backbone.decoder.device)
    return adapter
