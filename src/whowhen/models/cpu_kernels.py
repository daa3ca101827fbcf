"""Faster ways through a decoder on a CPU. They change results only by rounding."""

import torch
from torch import Tensor, nn

_BLOCK = 128  # queries whose scores stay in the processor's cache
LONGEST = 2048  # training keeps every score, so past this the fused kernel's memory matters more


def blocked_attention(query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
    """Causal attention as bf16 matrix products, which beat torch's fused CPU kernel.

    It takes [1, heads, tokens, size] and gives [1, tokens, heads, size].
    """
    _, heads, tokens, size = query.shape
    keys, values = key[0].contiguous(), value[0].contiguous()
    grouped = (query[0] * scaling).unflatten(0, (len(keys), -1))  # heads that share their keys
    later = query.new_full((_BLOCK, _BLOCK), -torch.inf).triu(1)
    parts = []
    for start in range(0, tokens, _BLOCK):
        end = min(tokens, start + _BLOCK)
        scores = grouped[:, :, start:end].flatten(1, 2) @ keys[:, :end].mT
        scores.view(heads, end - start, end)[..., start:] += later[: end - start, : end - start]
        parts.append((scores.softmax(-1) @ values[:, :end]).view(heads, -1, size).transpose(0, 1))
    return torch.cat(parts)[None]


class _OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if input.requires_grad or input.dtype != torch.float32:
            return super().forward(input)
        output: Tensor = torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")
        return output


def use_onednn(layers: nn.Module) -> None:
    """For frozen layers. torch gives fp32 products to MKL, which runs at half speed on AMD processors."""
    amd = torch.cpu.get_capabilities().get("sse4a")  # on Intel's, MKL is the faster
    if amd and torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available():
        for module in layers.modules():
            if type(module) is nn.Linear and module.weight.is_cpu and module.weight.dtype == torch.float32:
                module.__class__ = _OneDnnLinear
