"""A classifier's language model: load it, and get one vector for each step without reading any twice."""

import hashlib
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from whowhen.models.backbone.base_model import add_lora, fingerprint, load_decoder
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.lora import tuned_layers
from whowhen.models.backbone.state_cache import StateCache
from whowhen.models.budget import Cutter
from whowhen.models.lora_files import load_lora
from whowhen.models.manifest import LORA_FILE, Manifest, file_hash
from whowhen.models.signals.table import Matrix
from whowhen.recipe.settings import Recipe
from whowhen.records import Excerpt, Window
from whowhen.runtime import ranks


def load_backbone(recipe: Recipe, states: Path | None) -> Backbone:
    """Load the frozen base. `states` is the folder that keeps its output, if any does."""
    decoder = load_decoder(recipe)
    split = tuned_layers(recipe, decoder.config).start
    backbone = Backbone(decoder, recipe.head.layers, split, fingerprint(recipe), StateCache(states))
    if recipe.hardware.quantization == "int8":
        backbone.use_int8()
    return backbone


def load_tuned_backbone(folder: Path, manifest: Manifest, recipe: Recipe, states: Path | None) -> Backbone:
    """Load the base with the LoRA weights of the adapter in `folder`."""
    backbone = load_backbone(recipe, states)
    # Specialists share their start's LoRA weights. Ranks must all run the same layers, whatever is cached.
    key = "" if ranks.count() > 1 else f"{recipe.lora} {file_hash(folder, LORA_FILE)}"
    lora = backbone.use_lora(add_lora(backbone.decoder, recipe), not manifest.tuned, key)
    load_lora(folder, manifest, backbone.fingerprint, lora)
    return backbone.eval()


def _step_keys(window: Window, causal: bool) -> list[bytes]:
    """A step's vector is a function of its window: up to the step's end, or in an encoder, all of it."""
    if not causal:
        whole = hashlib.sha256(array("q", window.ids)).digest()
        return [whole + array("q", span).tobytes() for span in window.spans]
    running, keys, done = hashlib.sha256(), [], 0
    for _, end in window.spans:
        running.update(array("q", window.ids[done:end]))
        keys.append(running.digest())
        done = end
    return keys


class StepReader:
    """Serves one search."""

    def __init__(self, backbone: Backbone, cutter: Cutter) -> None:
        self.backbone = backbone
        self.cutter = cutter
        self._vectors: dict[bytes, Matrix] = {}
        self._walked: tuple[int, ...] = ()  # the tokens in the key-value cache
        self._past = backbone.empty_past()

    def _extend(self, window: Window, first: int) -> torch.Tensor:
        """Read a window's steps from the one at `first` on, after what the key-value cache holds of it."""
        if len(self._walked) > window.spans[first][0] or window.ids[: len(self._walked)] != self._walked:
            self._walked, self._past = (), self.backbone.empty_past()
        seen, self._walked = len(self._walked), window.ids
        spans = [(start - seen, end - seen) for start, end in window.spans[first:]]
        return self.backbone.extend(window.ids[seen:], spans, self._past)

    @torch.no_grad()
    def read(
        self, excerpt: Excerpt, places: Sequence[int] | None = None, walking: bool = False
    ) -> tuple[Matrix, int]:
        """Return [steps, width] for all steps or those at `places`, and how many tokens were new."""
        rows, tokens = [], 0
        for window in self.cutter.windows(excerpt, places):
            keys = _step_keys(window, self.backbone.causal)
            first = next((at for at, key in enumerate(keys) if key not in self._vectors), None)
            if first is not None:
                if walking and self.backbone.causal:
                    vectors = self._extend(window, first)
                else:
                    vectors = self.backbone.read([window])[0][first:]
                self._vectors.update(zip(keys[first:], vectors.cpu().numpy(), strict=True))
                tokens += len(window.ids) - (window.spans[first][0] if first else 0)
            rows += [self._vectors[key] for key in keys]
        return np.stack(rows), tokens
