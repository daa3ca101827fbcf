"""Several sequences in one pass, with no padding and no mask, so that attention keeps its fused kernel."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from whowhen.models.cpu_kernels import LONGEST, blocked_attention

# Attention is all that mixes tokens in these, so keeping it within a sequence keeps sequences apart.
ARCHITECTURES = ("llama", "qwen2", "qwen3")
PACKED = "whowhen_packed"


def _of_one(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> Tensor:
    plain = mask is None and query.shape[2] == key.shape[2] <= LONGEST and not options.get("dropout")
    if plain and query.is_cpu and value.dtype == torch.bfloat16:
        return blocked_attention(query, key, value, options["scaling"])
    return sdpa_attention_forward(module, query, key, value, mask, **options)[0]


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
        return _of_one(module, query, key, value, attention_mask, **options), None
    parts = zip(*(whole.split(list(lengths), dim=2) for whole in (query, key, value)), strict=True)
    return torch.cat([_of_one(module, q, k, v, None, **options) for q, k, v in parts], 1), None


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
