"""From a window of tokens to one vector for each step."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import DynamicCache

from whowhen.data_prep.fitting import Window
from whowhen.models.loading import add_lora, fingerprint, load_decoder
from whowhen.models.state_cache import StateCache, Tensors
from whowhen.recipe import Recipe

Spans = Sequence[tuple[int, int]]


class Backbone(nn.Module):
    """A decoder, split where LoRA starts: the lower part never changes, so its output is cached.

    Windows go through one at a time, unpadded, so attention needs no mask and uses the fused kernel.
    """

    def __init__(self, recipe: Recipe, cache: StateCache) -> None:
        super().__init__()
        self.decoder = load_decoder(recipe)
        self.recipe = recipe
        self.cache = cache
        self.read_layers = recipe.head.layers
        self.depth = self.read_layers[-1]
        self.split = self.depth - recipe.lora.last_layers
        self.width = len(self.read_layers) * self.decoder.config.hidden_size
        self.fingerprint = fingerprint(self.decoder)
        self.lora: PeftModel | None = None
        self._lora_on = False

    def add_lora(self) -> PeftModel:
        self.lora, self._lora_on = add_lora(self.decoder, self.recipe, self.depth, "FEATURE_EXTRACTION"), True
        return self.lora

    @contextmanager
    def without_lora(self) -> Iterator[None]:
        if self.lora is None:
            yield
            return
        self._lora_on = False
        try:
            with self.lora.disable_adapter():
                yield
        finally:
            self._lora_on = True

    def _embed(self, ids: Sequence[int]) -> Tensor:
        states: Tensor = self.decoder.get_input_embeddings()(torch.tensor([ids], device=self.decoder.device))
        return states

    def _run(
        self, states: Tensor, layers: range, spans: Spans, past: DynamicCache | None = None
    ) -> tuple[Tensor, Tensor]:
        """The states after `layers` [1, tokens, hidden], and the span means of those that are read."""
        seen = 0 if past is None else past.get_seq_length()
        positions = torch.arange(seen, seen + states.shape[1], device=states.device)
        rotation = self.decoder.get_submodule("rotary_emb")(states, positions[None])
        mask = None
        if seen:
            later = torch.arange(seen + len(positions), device=states.device) > positions[:, None]
            mask = torch.zeros_like(later, dtype=states.dtype).masked_fill(later, -torch.inf)[None, None]
        pooled = [torch.zeros(len(spans), 0, device=states.device)]
        for index in layers:
            layer = self.decoder.get_submodule(f"layers.{index}")
            states = layer(states, attention_mask=mask, position_embeddings=rotation, cache=past)
            if index + 1 in self.read_layers:
                pooled.append(torch.stack([states[0, start:end].float().mean(0) for start, end in spans]))
        return states, torch.cat(pooled, dim=1)

    def _key(self, part: str, window: Window) -> str:
        recipe = (self.fingerprint, self.decoder.dtype, self.read_layers, self.split)
        return hashlib.sha256(repr((part, recipe, window.ids, window.spans)).encode()).hexdigest()

    def _tuned(self, window: Window) -> Tensors:
        @torch.no_grad()
        def run_lower() -> Tensors:
            states, pooled = self._run(self._embed(window.ids), range(self.split), window.spans)
            return {"states": states, "pooled": pooled}

        lower = self.cache.get(self._key("lower", window), run_lower) if self.split else run_lower()
        device = self.decoder.device
        _, pooled = self._run(lower["states"].to(device), range(self.split, self.depth), window.spans)
        return {"pooled": torch.cat([lower["pooled"].to(device), pooled], dim=1)}

    def forward(self, window: Window) -> Tensor:
        """[steps, width]"""
        if self._lora_on:
            return self._tuned(window)["pooled"]
        frozen = self.cache.get(self._key("frozen", window), lambda: self._tuned(window))
        return frozen["pooled"].to(self.decoder.device)

    def extend(self, ids: Sequence[int], spans: Spans, past: DynamicCache) -> Tensor:
        """Read tokens that follow those in `past`. Spans count from the first new token."""
        return self._run(self._embed(ids), range(self.depth), spans, past)[1]
