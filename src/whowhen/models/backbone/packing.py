"""Several sequences in one pass, with no padding and few masks, so that attention keeps its fused kernel."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from whowhen.models.backbone.families import FAMILIES
from whowhen.models.backbone.kernels import LONGEST, blocked_attention, one_query_attention

PACKED = "whowhen_packed"
_SAMPLING = "whowhen_sampling"


def _mask(query: Tensor, key: Tensor, causal: bool, window: int | None) -> Tensor:
    """Additive, [1, 1, queries, keys]. The queries are the last of the keys' tokens."""
    places = torch.arange(key.shape[2], device=key.device)
    back = places[-query.shape[2] :, None] - places
    hidden = back.abs() >= (window or len(places))
    if causal:
        hidden |= back < 0
    return torch.zeros_like(hidden, dtype=query.dtype).masked_fill(hidden, -torch.inf)[None, None]


def _capped(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, options: dict[str, Any]) -> Tensor:
    """Gemma 2 squashes its scores, which no fused kernel of torch's can."""
    key, value = (part.repeat_interleave(query.shape[1] // key.shape[1], dim=1) for part in (key, value))
    scores = torch.tanh(query @ key.mT * options["scaling"] / options["softcap"]) * options["softcap"]
    shares = (scores + mask).softmax(-1, dtype=torch.float32).to(value.dtype)
    return (nn.functional.dropout(shares, options.get("dropout", 0.0)) @ value).transpose(1, 2)


def _of_one(module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    causal, window, tokens = bool(module.is_causal), options.get("sliding_window"), key.shape[2]
    if options.get("softcap"):
        return _capped(query, key, value, _mask(query, key, causal, window), options)
    if query.shape[2] == 1 and query.is_cpu and tokens <= (window or tokens):
        return one_query_attention(query, key, value, options["scaling"])
    if query.shape[2] < tokens or tokens > (window or tokens):
        mask = _mask(query, key, causal, window)
        return sdpa_attention_forward(module, query, key, value, mask, **options)[0]
    plain = causal and tokens <= LONGEST and not options.get("dropout")
    if plain and query.is_cpu and value.dtype == torch.bfloat16:
        return blocked_attention(query, key, value, options["scaling"])
    return sdpa_attention_forward(module, query, key, value, None, **options)[0]


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    lengths: Sequence[int] = (),
    **options: Any,
) -> tuple[Tensor, None]:
    if len(lengths) < 2:
        return _of_one(module, query, key, value, **options), None
    parts = zip(*(whole.split(list(lengths), dim=2) for whole in (query, key, value)), strict=True)
    return torch.cat([_of_one(module, q, k, v, **options) for q, k, v in parts], 1), None


def _sampling_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    **options: Any,
) -> tuple[Tensor, None]:
    if query.shape[2] == 1:
        return one_query_attention(query, key, value, options["scaling"], attention_mask), None
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


AttentionInterface.register(PACKED, _attention)
AttentionInterface.register(_SAMPLING, _sampling_attention)
AttentionMaskInterface.register(_SAMPLING, sdpa_mask)


def _as_rows(_: nn.Module, args: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    if len(lengths := options.get("lengths", ())) < 2:
        return args, options
    rows = pad_sequence(list(options["hidden_states"][0].split(list(lengths))), batch_first=True)
    return args, options | {"hidden_states": rows}


def _as_one(_: nn.Module, args: Any, options: dict[str, Any], rows: Tensor) -> Tensor:
    if len(lengths := options.get("lengths", ())) < 2:
        return rows
    return torch.cat([row[:length] for row, length in zip(rows, lengths, strict=True)])[None]


def part_recurrences(model: nn.Module) -> None:
    """Linear attention would carry its state into the next sequence, so it gets each as a row of a batch.

    The padding comes last, where it changes nothing.
    """
    for name, module in model.named_modules():
        if name.endswith(".linear_attn"):
            module.register_forward_pre_hook(_as_rows, with_kwargs=True)
            module.register_forward_hook(_as_one, with_kwargs=True)


def positions(lengths: Sequence[int], device: torch.device) -> Tensor:
    """[1, tokens]: each sequence counts from 0."""
    return torch.cat([torch.arange(length) for length in lengths]).to(device)[None]


@contextmanager
def _attending(config: Any, implementation: str) -> Iterator[None]:
    usual, config._attn_implementation = config._attn_implementation, implementation
    try:
        yield
    finally:
        config._attn_implementation = usual


def packed_attention(config: Any) -> AbstractContextManager[None]:
    """Within it a model takes `lengths`, and makes no masks, which generation would need."""
    return _attending(config, PACKED)


def fast_cpu_sampling(model: Any) -> AbstractContextManager[None]:
    """Use the kernel for one new token in a padded batch on a CPU."""
    applies = next(model.parameters()).is_cpu and model.config.model_type in FAMILIES
    return _attending(model.config, _SAMPLING) if applies else nullcontext()


def fast_cpu_attention(model: Any) -> AbstractContextManager[None]:
    """Use these kernels for one sequence on a CPU, where torch's own are slow in bf16."""
    weight = next(model.parameters())
    applies = weight.is_cpu and weight.dtype == torch.bfloat16 and model.config.model_type in FAMILIES
    return packed_attention(model.config) if applies else nullcontext()
