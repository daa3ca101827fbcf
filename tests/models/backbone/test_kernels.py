import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from whowhen.models.backbone.kernels import blocked_attention, use_onednn
from whowhen.recipe.hardware import device_and_dtype
from whowhen.recipe.settings import Hardware


@pytest.mark.parametrize("tokens", [1, 127, 128, 300])
@pytest.mark.parametrize("key_heads", [2, 6])
def test_blocked_attention_and_its_gradients_match_torchs(tokens, key_heads):
    torch.manual_seed(0)
    inputs = [torch.randn(1, heads, tokens, 8, requires_grad=True) for heads in (6, key_heads, key_heads)]
    stock = scaled_dot_product_attention(*inputs, is_causal=True, scale=0.3, enable_gqa=True).transpose(1, 2)
    ours, slope = blocked_attention(*inputs, 0.3), torch.randn_like(stock)
    torch.testing.assert_close(ours, stock)
    torch.testing.assert_close(*(torch.autograd.grad(output, inputs, slope) for output in (ours, stock)))


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("gradient", [False, True])
def test_a_frozen_linear_layer_keeps_its_output_and_its_gradient(bias, gradient, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": True})
    torch.manual_seed(0)
    layer, rows = torch.nn.Linear(8, 5, bias).requires_grad_(False), torch.randn(1, 8, 3).mT
    stock = layer(rows.requires_grad_(gradient))
    use_onednn(layer)
    assert (type(layer) is not torch.nn.Linear) == torch.backends.mkl.is_available()
    torch.testing.assert_close(layer(rows), stock)
    assert layer(rows).requires_grad == gradient


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        (["avx512_bf16", "sse4a"], torch.bfloat16),
        (["avx512_bf16", "amx_bf16"], torch.bfloat16),
        (["bf16"], torch.bfloat16),
        (["avx512_bf16"], torch.float32),
        (["sse4a"], torch.float32),
    ],
)
def test_auto_takes_bf16_only_where_it_is_the_faster(monkeypatch, flags, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: dict.fromkeys(flags, True))
    assert device_and_dtype(Hardware(device="cpu"))[1] == dtype
