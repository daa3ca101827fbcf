"""From a window of tokens to one vector for each step."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedModel

from whowhen.models.packing import PACKED, positions
from whowhen.models.state_cache import StateCache, Tensors
from whowhen.trajectory import Window

Spans = Sequence[tuple[int, int]]


def _means(states: Tensor, spans: Spans) -> Tensor:
    # One split, because the backward pass of each slice would fill a tensor as large as `states`.
    edges = [0, *(edge for span in spans for edge in span), len(states)]
    pieces = states.split_with_sizes([end - start for start, end in pairwise(edges)])
    return torch.stack([piece.float().mean(0) for piece in pieces[1::2]])


class Backbone(nn.Module):
    """A decoder, split where LoRA starts: the lower part never changes, so its output is cached.

    Windows are never padded, so attention needs no mask and uses the fused kernel.
    """

    def __init__(
        self,
        decoder: PreTrainedModel,
        read_layers: Sequence[int],
        split: int,
        fingerprint: str,
        cache: StateCache,
    ) -> None:
        super().__init__()
        decoder.config._attn_implementation = PACKED
        self.decoder = decoder
        self.read_layers = read_layers
        self.depth = read_layers[-1]
        self.split = split
        self.width = len(read_layers) * decoder.config.hidden_size
        self.fingerprint = fingerprint
        self.cache = cache
        self.lora: PeftModel | None = None
        self._lora_on = False

    def use_lora(self, lora: PeftModel, untrained: bool = False) -> PeftModel:
        """`lora` wraps this decoder above the split. Untrained, it adds 0, so the frozen cache serves."""
        self.lora, self._lora_on = lora, not untrained
        return lora

    @contextmanager
    def without_lora(self) -> Iterator[None]:
        if self.lora is None or not self._lora_on:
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
        self,
        states: Tensor,
        layers: range,
        spans: Spans,
        lengths: Sequence[int] = (),
        past: DynamicCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The states after `layers` [1, tokens, hidden], and the span means of those that are read."""
        seen = 0 if past is None else past.get_seq_length()
        places = seen + positions(lengths or [states.shape[1]], states.device)
        rotation = self.decoder.get_submodule("rotary_emb")(states, places)
        mask = None
        if seen:
            later = torch.arange(seen + states.shape[1], device=states.device) > places.T
            mask = torch.zeros_like(later, dtype=states.dtype).masked_fill(later, -torch.inf)[None, None]
        pooled = [torch.zeros(len(spans), 0, device=states.device)]
        for index in layers:
            layer = self.decoder.get_submodule(f"layers.{index}")
            states = layer(
                states, attention_mask=mask, position_embeddings=rotation, cache=past, lengths=lengths
            )
            if index + 1 in self.read_layers:
                pooled.append(_means(states[0], spans))
        return states, torch.cat(pooled, dim=1)

    def _key(self, part: str, window: Window) -> str:
        precision = (self.decoder.dtype, getattr(self.decoder, "is_loaded_in_4bit", False))
        recipe = (self.fingerprint, precision, self.read_layers, self.split)
        return hashlib.sha256(repr((part, recipe, window.ids, window.spans)).encode()).hexdigest()

    def lower(self, window: Window) -> Tensors:
        @torch.no_grad()
        def compute() -> Tensors:
            states, pooled = self._run(self._embed(window.ids), range(self.split), window.spans)
            return {"states": states, "pooled": pooled}

        return self.cache.get(self._key("lower", window), compute)

    def together(self, windows: Sequence[Window]) -> Tensor:
        """[steps, width], from one pass through the upper layers, as ZeRO-3 needs on every rank alike."""
        lower, device = [self.lower(window) for window in windows], self.decoder.device
        lengths = [len(window.ids) for window in windows]
        spans = [
            (offset + start, offset + end)
            for window, offset in zip(windows, accumulate([0, *lengths]), strict=False)
            for start, end in window.spans
        ]
        states = torch.cat([part["states"].to(device) for part in lower], dim=1)
        _, pooled = self._run(states, range(self.split, self.depth), spans, lengths)
        return torch.cat([torch.cat([part["pooled"].to(device) for part in lower]), pooled], dim=1)

    def forward(self, window: Window) -> Tensor:
        """[steps, width]"""
        if self._lora_on:
            return self.together([window])
        frozen = self.cache.get(self._key("frozen", window), lambda: {"pooled": self.together([window])})
        return frozen["pooled"].to(self.decoder.device)

    def extend(self, ids: Sequence[int], spans: Spans, past: DynamicCache) -> Tensor:
        """Read tokens that follow those in `past`. Spans count from the first new token."""
        return self._run(self._embed(ids), range(self.depth), spans, past=past)[1]
