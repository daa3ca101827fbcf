"""Keep attention on a GPU in a fused kernel that takes any length."""

import torch
from torch import Tensor
from transformers.integrations import sdpa_attention

_stock_choice = sdpa_attention.use_gqa_in_sdpa


def _keys_stay_grouped(attention_mask: Tensor | None, key: Tensor, value: Tensor) -> bool:
    """No fused kernel takes grouped keys in fp32, and the math kernel's memory is square in the length."""
    return key.dtype != torch.float32 and _stock_choice(attention_mask, key, value)


def use_fused_attention() -> None:
    """For the whole process."""
    # cuDNN builds and keeps a plan for each new shape, and no two logs are equally long.
    torch.backends.cuda.enable_cudnn_sdp(False)
    sdpa_attention.use_gqa_in_sdpa = _keys_stay_grouped
