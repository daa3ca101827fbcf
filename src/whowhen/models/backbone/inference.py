"""Llama's and Qwen's layers on a CPU, where no gradient is needed. They differ from stock by rounding.

They use the stock layers' own weights, so they take no more memory and follow training.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention, silu

from whowhen.models.backbone.cpu_kernels import LONGEST, blocked_attention

_FAMILIES = ("llama", "qwen2", "qwen3")
Rotation = tuple[Tensor, Tensor]


def _normed(norm: Any, rows: Tensor) -> Tensor:
    """RMSNorm, without a copy of the rows in fp32."""
    squares = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).float().square_()
    scales = squares.div_(rows.shape[-1]).add_(norm.variance_epsilon).rsqrt_()
    normed: Tensor = (rows * scales.to(rows.dtype)).mul_(norm.weight)
    return normed


def _rotated(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """In place. `sin` has its first half negated."""
    swapped = heads.unflatten(-1, (2, -1)).flip(-2).flatten(-2)
    return heads.mul_(cos).addcmul_(swapped, sin)


def frozen_part(linear: Any) -> Any:
    """What plain LoRA adds to. Any other layer, such as DoRA's, is its own."""
    plain = hasattr(linear, "lora_A") and not linear.lora_variant and not any(linear.lora_bias.values())
    return linear.base_layer if plain and not linear.merged else linear


def with_lora(linear: Any, rows: Tensor, output: Tensor) -> Tensor:
    # It is not merged, because bf16 would round a small change of a weight away.
    if frozen_part(linear) is not linear and not linear.disable_adapters:
        for name in linear.active_adapters:
            down, up = (part[name].weight.to(rows.dtype) for part in (linear.lora_A, linear.lora_B))
            output.addmm_(rows @ down.T, up.T, alpha=linear.scaling[name])
    return output


class FastDecoderLayer(nn.Module):
    def __init__(self, stock: Any) -> None:
        super().__init__()
        self.stock = stock

    def _project(self, rows: Tensor, *linears: nn.Module) -> list[Tensor]:
        return [with_lora(linear, rows, frozen_part(linear)(rows)) for linear in linears]

    def _heads(self, states: Tensor, rotation: Rotation) -> list[Tensor]:
        """Queries, keys and values, each [tokens, heads, size]."""
        own, rows = self.stock.self_attn, _normed(self.stock.input_layernorm, states)
        parts = self._project(rows, own.q_proj, own.k_proj, own.v_proj)
        query, key, value = (part.unflatten(1, (-1, own.head_dim)) for part in parts)
        if hasattr(own, "q_norm"):
            query, key = _normed(own.q_norm, query), _normed(own.k_norm, key)
        return [_rotated(query, *rotation), _rotated(key, *rotation), value]

    def _attend(self, heads: list[Tensor]) -> Tensor:
        query, key, value = (part.transpose(0, 1)[None] for part in heads)
        scaling = self.stock.self_attn.scaling
        if value.dtype == torch.bfloat16 and value.shape[2] <= LONGEST:
            return blocked_attention(query, key, value, scaling)[0].flatten(1)
        mixed = scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=scaling, enable_gqa=True
        )
        return mixed[0].transpose(0, 1).flatten(1)

    def forward(self, states: Tensor, rotation: Rotation, before: list[Tensor]) -> list[Tensor]:
        """The next states [tokens, hidden], then the heads. `before` is the same, of earlier tokens."""
        stock, mlp, heads = self.stock, self.stock.mlp, self._heads(states, rotation)
        if before:
            heads = [torch.cat(pair) for pair in zip(before[1:], heads, strict=True)]
        (attended,) = self._project(self._attend(heads)[-len(states) :], stock.self_attn.o_proj)
        states = attended.add_(states)
        gate, up = self._project(_normed(stock.post_attention_layernorm, states), mlp.gate_proj, mlp.up_proj)
        (change,) = self._project(silu(gate, inplace=True).mul_(up), mlp.down_proj)
        states = change.add_(states)
        return [torch.cat([before[0], states]) if before else states, *heads]


@dataclass
class _Opening:
    tokens: int = 0
    outputs: dict[int, list[Tensor]] = field(default_factory=dict)  # by layer


class Inference:
    """Not a module, so that a model's parameters are listed once."""

    def __init__(self, decoder: Any, kind: type[FastDecoderLayer] = FastDecoderLayer) -> None:
        self.kind, self._layers = kind, [kind(layer) for layer in decoder.layers]
        self._opening = _Opening()

    @classmethod
    def of(cls, decoder: Any) -> "Inference | None":
        config, sharded = decoder.config, hasattr(next(decoder.parameters()), "ds_id")
        if config.model_type not in _FAMILIES or decoder.device.type != "cpu" or sharded:
            return None
        usual = config.hidden_act == "silu" and not getattr(config, "sliding_window", None)
        # Other kinds of rotation depend on the window's length, so windows could not share an opening.
        fixed = config.rope_parameters["rope_type"] in ("default", "linear", "llama3", "yarn")
        return cls(decoder) if usual and fixed else None

    @contextmanager
    def sharing(self, tokens: int) -> Iterator[None]:
        """Within it all windows open with the same `tokens` tokens, which pass each layer once."""
        self._opening = _Opening(tokens)
        try:
            yield
        finally:
            self._opening = _Opening()

    def layer(self, index: int, states: Tensor, rotation: Rotation) -> Tensor:
        """[1, tokens, hidden], of one window."""
        opening = self._opening
        before = opening.outputs.get(index, [])
        start = opening.tokens if before else 0
        cos, sin = (part[0, start:, None] for part in rotation)
        first, second = sin.chunk(2, -1)
        rotation = cos, torch.cat([-first, second], -1)
        with torch.autocast("cpu", enabled=False):
            outputs: list[Tensor] = self._layers[index](states[0, start:], rotation, before)
        if opening.tokens and not before:
            opening.outputs[index] = [part[: opening.tokens].clone() for part in outputs]
        return outputs[0][None]
