"""Several sequences in one pass, with no padding and no mask, so that attention keeps its fused kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

# Attention is all that mixes tokens in these, so keeping it within a sequence keeps sequences apart.
ARCHITECTURES = ("llama", "qwen2", "qwen3")
PACKED = "whowhen_packed"


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    lengths: Sequence[int] = (),
    **options: Any,
) -> tuple[Tensor, None]:
    if len(lengths) < 2:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    parts = zip(*(whole.split(list(lengths), dim=2) for whole in (query, key, value)), strict=True)
    return torch.cat(
        [sdpa_attention_forward(module, q, k, v, None, **options)[0] for q, k, v in parts], 1
    ), None


AttentionInterface.register(PACKED, _attention)


def positions(lengths: Sequence[int], device: torch.device) -> Tensor:
    """[1, tokens]: each sequence counts from 0."""
    return torch.cat([torch.arange(length) for length in lengths]).to(device)[None]


@contextmanager
def packed_attention(config: Any) -> Iterator[None]:
    """Within it a model takes `lengths`, and makes no masks, which generation would need."""
    usual, config._attn_implementation = config._attn_implementation, PACKED
    try:
        yield
    finally:
        config._attn_implementation = usual
