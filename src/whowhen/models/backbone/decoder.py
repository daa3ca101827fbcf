"""From a window of tokens to one vector for each step."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import accumulate, pairwise

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedModel

from whowhen.models.backbone.families import embed, is_causal, recurrent_layers, rotations, text_model
from whowhen.models.backbone.int8 import Int8
from whowhen.models.backbone.packing import PACKED, positions
from whowhen.models.backbone.state_cache import StateCache, Tensors
from whowhen.records import Window

Spans = Sequence[tuple[int, int]]


def _means(states: Tensor, spans: Spans) -> Tensor:
    # One split, because the backward pass of each slice would fill a tensor as large as `states`.
    edges = [0, *(edge for span in spans for edge in span), len(states)]
    pieces = states.split_with_sizes([end - start for start, end in pairwise(edges)])
    return torch.stack([piece.float().mean(0) for piece in pieces[1::2]])


class Backbone(nn.Module):
    """A decoder or encoder, split where LoRA starts: the lower part never changes, so its output is cached.

    Windows are never padded, so full attention needs no mask and uses the fused kernel.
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
        self.width = len(read_layers) * decoder.config.get_text_config().hidden_size
        self.causal = is_causal(decoder.config)
        self.fingerprint = fingerprint
        self.cache = cache
        self._int8: Int8 | None = None
        self.lora: PeftModel | None = None
        self._lora_on, self._lora_key = False, ""

    def use_lora(self, lora: PeftModel, untrained: bool = False, key: str = "") -> PeftModel:
        """Use a LoRA that wraps this decoder above the split.

        An untrained LoRA adds 0, so it shares the frozen model's cache. A trained one's output is cached
        only if it has a `key`, which must tell its weights from any others.
        """
        self.lora, self._lora_on, self._lora_key = lora, not untrained, key
        return lora

    def use_int8(self) -> None:
        """Read whole windows in int8 when no gradient is needed. Training and `extend` are not changed."""
        self._int8 = Int8(self.decoder)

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
        return embed(self.decoder, torch.tensor([ids], device=self.decoder.device))

    def _run(
        self,
        states: Tensor,
        layers: range,
        spans: Spans,
        lengths: Sequence[int] = (),
        past: DynamicCache | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return the states after `layers` [1, tokens, hidden], and the span means of those that are read."""
        # Recurrent layers count no tokens, and need no positions.
        counted = past is not None and recurrent_layers(self.decoder.config) < self.depth
        seen = past.get_seq_length() if past is not None and counted else 0
        places = seen + positions(lengths or [states.shape[1]], states.device)
        rotation, text = rotations(self.decoder, states, places), text_model(self.decoder)
        pooled = [torch.zeros(len(spans), 0, device=states.device)]
        precision: AbstractContextManager[None] = nullcontext()
        if self._int8 and past is None and not torch.is_grad_enabled():
            precision = self._int8.active(first_tokens=[0, *accumulate(lengths[:-1])])
        with precision:
            for index in layers:
                states = text.get_submodule(f"layers.{index}")(
                    states,
                    attention_mask=None,
                    position_embeddings=rotation[index],
                    cache=past,
                    lengths=lengths,
                )
                if index + 1 in self.read_layers:
                    pooled.append(_means(states[0], spans))
        return states, torch.cat(pooled, dim=1)

    def _cached(self, part: str, window: Window, compute: Callable[[], Tensors]) -> Tensors:
        precision = (self.decoder.dtype, getattr(self.decoder, "is_loaded_in_4bit", False))
        if self._int8:
            part += " in int8"
        recipe = (self.fingerprint, precision, self.read_layers, self.split)
        key = hashlib.sha256(repr((part, recipe, window.ids, window.spans)).encode()).hexdigest()
        # What is stored must be the same whether a trainer or a reader asks first.
        with torch.no_grad(), torch.autocast(self.decoder.device.type, enabled=False):
            return self.cache.get(key, compute)

    def lower(self, window: Window) -> Tensors:
        """Return the token states at the split, and the step vectors of the layers below it."""

        def compute() -> Tensors:
            states, pooled = self._run(self._embed(window.ids), range(self.split), window.spans)
            return {"states": states, "pooled": pooled}

        return self._cached("lower", window, compute)

    def together(self, windows: Sequence[Window]) -> Tensor:
        """Return [steps, width] from one pass through the upper layers. ZeRO-3 needs one on each rank."""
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
        if self._lora_on and not self._lora_key:
            return self.together([window])
        part = self._lora_key if self._lora_on else "frozen"
        tensors = self._cached(part, window, lambda: {"pooled": self.together([window])})
        return tensors["pooled"].to(self.decoder.device)

    def read(self, windows: Sequence[Window]) -> list[Tensor]:
        """Return [steps, width] for each window. Each is read alone, so none affects another."""
        return [self(window) for window in windows]

    def empty_past(self) -> DynamicCache:
        return DynamicCache(config=self.decoder.config)

    def extend(self, ids: Sequence[int], spans: Spans, past: DynamicCache) -> Tensor:
        """Read tokens that follow those in `past`. Spans count from the first new token."""
        assert self.causal
        return self._run(self._embed(ids), range(self.depth), spans, past=past)[1]
