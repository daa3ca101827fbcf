"""A step classifier's adapter: LoRA weights, the head, and how input is prepared."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from torch import nn

from whowhen.errors import InputError
from whowhen.models.adapters.manifest import (
    CURE,
    LORA_FILE,
    Manifest,
    file_hash,
    read_manifest,
    stored_recipe,
)
from whowhen.models.adapters.weights import load_weights, write_folder
from whowhen.models.backbone.base_model import add_lora, fingerprint, load_decoder, load_tokenizer
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.lora import tuned_layers
from whowhen.models.backbone.state_cache import StateCache
from whowhen.models.budget import Cutter
from whowhen.models.classifier.head import Head
from whowhen.models.classifier.judge import ClassifierJudge
from whowhen.models.classifier.reader import StepReader
from whowhen.models.classifier.signal_head import SignalHead, SignalJudge
from whowhen.recipe.settings import Recipe
from whowhen.runtime import ranks
from whowhen.strategies import Judge


@dataclass
class Adapter:
    manifest: Manifest
    recipe: Recipe
    backbone: Backbone
    cutter: Cutter
    head: Head | SignalHead
    ranker: Head  # the structure-only baseline, fitted on the same logs

    def __post_init__(self) -> None:
        # A head that trains with LoRA no longer suits the frozen backbone, which keeps its own.
        self.frozen_head = deepcopy(self.head) if self.recipe.head.learning_rate else self.head

    def judge(self, frozen: bool = False) -> Judge:
        """The `frozen` one is for use within `backbone.without_lora`."""
        head = self.frozen_head if frozen else self.head
        if isinstance(head, Head):
            return ClassifierJudge(head, StepReader(self.backbone, self.cutter))
        assert self.manifest.evidence
        return SignalJudge(self.manifest.evidence, head, self.backbone, self.cutter)

    def heads(self) -> nn.ModuleDict:
        frozen = {} if self.frozen_head is self.head else {"frozen": self.frozen_head}
        return nn.ModuleDict({"head": self.head, "ranker": self.ranker, **frozen})

    @property
    def model(self) -> PeftModel:
        assert self.backbone.lora is not None
        return self.backbone.lora

    def save(self, folder: Path) -> None:
        write_folder(folder, self.manifest, self.model, self.heads())


def load_backbone(recipe: Recipe, cache: StateCache) -> Backbone:
    decoder = load_decoder(recipe)
    split = tuned_layers(recipe, decoder.config).start
    backbone = Backbone(decoder, recipe.head.layers, split, fingerprint(recipe), cache)
    if recipe.hardware.quantization == "int8":
        backbone.use_int8()
    return backbone


def load_adapter(
    folder: Path,
    cache: StateCache | None = None,
    hardware: Mapping[str, Any] | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Adapter:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    backbone = load_backbone(recipe, cache or StateCache())
    cutter = Cutter(load_tokenizer(recipe), recipe.input)
    head: Head | SignalHead
    if not recipe.head.signals:
        head = Head(backbone.width, manifest.speakers, recipe.head.word_overlap, recipe.head.context_size)
    elif manifest.signal_head and manifest.evidence:
        head = SignalHead(backbone.width, manifest.signal_head)
    else:
        raise InputError(f"{folder}: its recipe has head.signals, but it has no weights for them. {CURE}")
    adapter = Adapter(manifest, recipe, backbone, cutter, head, Head(0, manifest.speakers))
    # Specialists share their start's LoRA weights. Ranks must all run the same layers, whatever is cached.
    key = "" if ranks.count() > 1 else f"{recipe.lora} {file_hash(folder, LORA_FILE)}"
    lora = backbone.use_lora(add_lora(backbone.decoder, recipe), not manifest.tuned, key)
    load_weights(folder, manifest, backbone.fingerprint, lora, adapter.heads())
    backbone.eval()
    adapter.heads().to(backbone.decoder.device)
    return adapter
