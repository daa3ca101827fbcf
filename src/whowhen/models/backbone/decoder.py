"""From a window of tokens to one vector for each step."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import accumulate, pairwise

import torch
from peft import PeftModel
from torch import Tensor, nn
from transformers import DynamicCache, PreTrainedModel

from whowhen.errors import InputError
from whowhen.models.backbone.families import embed, is_causal, recurrent_layers, rotations, text_model
from whowhen.models.backbone.inference import Inference
from whowhen.models.backbone.int8 import Int8DecoderLayer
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
        self.inference = Inference.of(decoder)
        self.lora: PeftModel | None = None
        self._lora_on, self._lora_key = False, ""

    def use_lora(self, lora: PeftModel, untrained: bool = False, key: str = "") -> PeftModel:
        """`lora` wraps this decoder above the split. Untrained, it adds 0, so the frozen cache serves.

        With a `key` that tells its weights from any others, its own output is cached too.
        """
        self.lora, self._lora_on, self._lora_key = lora, not untrained, key
        return lora

    def use_int8(self) -> None:
        """For whole windows that need no gradient. Training and a walk keep the base's precision."""
        if self.inference is None:
            raise InputError(
                "hardware.quantization: int8 is for the usual Llama, Qwen2 and Qwen3 models, without ZeRO-3. "
                "Set hardware.quantization=none."
            )
        self.inference = Inference(self.decoder, Int8DecoderLayer)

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
        """The states after `layers` [1, tokens, hidden], and the span means of those that are read."""
        # Recurrent layers count no tokens, and need no positions.
        counted = past is not None and recurrent_layers(self.decoder.config) < self.depth
        seen = past.get_seq_length() if past is not None and counted else 0
        places = seen + positions(lengths or [states.shape[1]], states.device)
        rotation, text = rotations(self.decoder, states, places), text_model(self.decoder)
        pooled = [torch.zeros(len(spans), 0, device=states.device)]
        plain = past is None and len(lengths) < 2 and not torch.is_grad_enabled()
        # In validation DoRA's own code relies on autocast, which the lean layers turn off.
        dora = self.lora is not None and getattr(self.lora.active_peft_config, "use_dora", False)
        autocast_dora = dora and torch.is_autocast_enabled("cpu")
        for index in layers:
            if plain and self.inference and not (autocast_dora and index >= self.split):
                states = self.inference.layer(index, states, rotation[index])
            else:
                layer = text.get_submodule(f"layers.{index}")
                states = layer(
                    states,
                    attention_mask=None,
                    position_embeddings=rotation[index],
                    cache=past,
                    lengths=lengths,
                )
            if index + 1 in self.read_layers:
                pooled.append(_means(states[0], spans))
        return states, torch.cat(pooled, dim=1)

    def _key(self, part: str, window: Window) -> str:
        precision = (self.decoder.dtype, getattr(self.decoder, "is_loaded_in_4bit", False))
        if self.inference and self.inference.kind is Int8DecoderLayer:
            part += " in int8"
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
        if self._lora_on and not self._lora_key:
            return self.together([window])
        key = self._key(self._lora_key if self._lora_on else "frozen", window)
        return self.cache.get(key, lambda: {"pooled": self.together([window])})["pooled"].to(
            self.decoder.device
        )

    def read(self, windows: Sequence[Window]) -> list[Tensor]:
        """[steps, width] for each window. The task that all of them open with is read once."""
        tasks = {window.ids[: window.spans[0][0]] for window in windows}
        shared = len(tasks.pop()) if len(tasks) == 1 < len(windows) else 0
        with self.inference.sharing(shared) if self.inference else nullcontext():
            return [self(window) for window in windows]

    def empty_past(self) -> DynamicCache:
        return DynamicCache(config=self.decoder.config)

    def extend(self, ids: Sequence[int], spans: Spans, past: DynamicCache) -> Tensor:
        """Read tokens that follow those in `past`. Spans count from the first new token."""
        assert self.causal
        return self._run(self._embed(ids), range(self.depth), spans, past=past)[1]
