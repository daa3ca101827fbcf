"""Faster kernels for attention and linear layers. They change results only by rounding."""

import torch
from torch import Tensor, nn
from transformers.integrations import sdpa_attention

from whowhen.runtime import processor

_BLOCK = 128  # queries whose scores stay in the processor's cache
LONGEST = 2048  # training keeps every score, so past this the fused kernel's memory matters more
_stock_choice = sdpa_attention.use_gqa_in_sdpa


def blocked_attention(query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
    """Causal attention as bf16 matrix products, which beat torch's fused CPU kernel.

    It takes [1, heads, tokens, size] and gives [1, tokens, heads, size].
    """
    _, heads, tokens, size = query.shape
    keys, values = key[0].contiguous(), value[0].contiguous()
    group = heads // len(keys)  # heads that share their keys
    grouped = (query[0] * scaling).unflatten(0, (-1, group)).transpose(1, 2).flatten(1, 2)
    later = query.new_full((_BLOCK, _BLOCK), -torch.inf).triu(1).repeat_interleave(group, 0)
    parts = []
    for start in range(0, tokens, _BLOCK):
        end = min(tokens, start + _BLOCK)
        scores = grouped[:, group * start : group * end] @ keys[:, :end].mT
        scores[..., start:] += later[: group * (end - start), : end - start]
        shares = scores.softmax(-1) if scores.requires_grad else torch.softmax(scores, -1, out=scores)
        parts.append((shares @ values[:, :end]).unflatten(1, (-1, group)).transpose(0, 1))
    return torch.cat(parts).reshape(1, tokens, heads, size)


def one_query_attention(
    query: Tensor, key: Tensor, value: Tensor, scaling: float, mask: Tensor | None = None
) -> Tensor:
    """A new token's attention. Heads that share their keys go in as rows, so that the keys are read once."""
    rows = query.reshape(len(query), key.shape[1], -1, query.shape[3])
    output = nn.functional.scaled_dot_product_attention(rows, key, value, mask, scale=scaling)
    return output.reshape(len(query), 1, query.shape[1], -1)


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad or input.dtype != torch.float32:
            return super().forward(input)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def use_onednn(layers: nn.Module) -> None:
    """Run frozen fp32 layers in oneDNN on AMD processors, where torch's usual MKL is half as fast."""
    # On Intel's, MKL is the faster.
    if processor.is_amd() and torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available():
        for module in layers.modules():
            if type(module) is nn.Linear and module.weight.is_cpu and module.weight.dtype == torch.float32:
                module.__class__ = _OneDnnLinear


def _keys_stay_grouped(attention_mask: Tensor | None, key: Tensor, value: Tensor) -> bool:
    """No fused kernel takes grouped keys in fp32, and the math kernel's memory is square in the length."""
    return key.dtype != torch.float32 and _stock_choice(attention_mask, key, value)


def use_fused_attention() -> None:
    """Keep attention on a GPU in a fused kernel that takes any length, for the whole process."""
    # cuDNN builds and keeps a plan for each new shape, and no two logs are equally long.
    torch.backends.cuda.enable_cudnn_sdp(False)
    sdpa_attention.use_gqa_in_sdpa = _keys_stay_grouped
