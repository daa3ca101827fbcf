"""Frozen matrices that multiply in 8-bit integers, on a CPU.

Plain int8 distorts a decoder's states, because a few activations are very large. So each token has its own
scale, a rotation spreads each large channel over its neighbours, and a window's first token, which holds
the largest of all, stays in floating point. Nothing is calibrated on data. LoRA, attention and the norms
stay in floating point too.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from whowhen.errors import InputError

_FAMILIES = ("llama", "qwen2", "qwen3")  # those on which the loss of precision was checked
_NEIGHBOURS = 64
_LARGEST = 126  # bf16 could round 127 up, past what int8 holds
_ZERO = 128  # oneDNN is fast only on unsigned input
_BITS = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


@cache
def _hadamard(size: int, dtype: torch.dtype) -> Tensor:
    """Return a rotation whose square is `size` times the identity. Its entries, 1 and -1, are exact."""
    signs = torch.ones(1, 1)
    while len(signs) < size:
        signs = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), signs)
    return signs.to(dtype)


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rotated rows in int8, and each one's scale [rows, 1]."""
    size = math.gcd(rows.shape[1], _NEIGHBOURS)
    spread = (rows.reshape(-1, size) @ _hadamard(size, rows.dtype)).view(rows.shape)
    # Magnitudes are ordered as their bits are, and integers compare faster.
    largest = spread.abs().view(_BITS[rows.dtype]).amax(1, keepdim=True).view(rows.dtype)
    factors = _LARGEST / largest.clamp(min=1e-20)
    return spread.mul_(factors).round_().to(torch.int8), factors.reciprocal()


class _Matrix:
    """The int8 product of one linear layer."""

    def __init__(self, linear: nn.Linear) -> None:
        self.linear = linear
        self._first: tuple[Tensor, Tensor] | None = None

    @cached_property
    def _weight(self) -> tuple[Tensor, Tensor, Tensor]:
        """The packed weight, its scales and its zero points. A run that is all cached never makes them."""
        weight, scales = _quantised(self.linear.weight.float())
        return (
            torch.ops.onednn.qlinear_prepack(weight, None),
            scales[:, 0] / math.gcd(self.linear.in_features, _NEIGHBOURS),
            torch.zeros(len(weight), dtype=torch.long),
        )

    def _exact(self, row: Tensor) -> Tensor:
        # One row reads the whole matrix, and windows nearly always start with the same token.
        if self._first is None or not torch.equal(row, self._first[0]):
            self._first = row.clone(), nn.functional.linear(row, self.linear.weight, self.linear.bias)
        return self._first[1]

    def product(self, states: Tensor, first_tokens: Sequence[int]) -> Tensor:
        """From [1, tokens, inputs] to [1, tokens, outputs]."""
        rows = states[0].to(self.linear.weight.dtype)
        signed, row_scales = _quantised(rows)
        packed, weight_scales, zero_points = self._weight
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            qx=signed.view(torch.uint8).bitwise_xor_(_ZERO),
            x_scale=1.0,
            x_zero_point=_ZERO,
            qw=packed,
            w_scale=weight_scales,
            w_zero_point=zero_points,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=rows.dtype,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        )
        output *= row_scales
        if self.linear.bias is not None:
            output += self.linear.bias
        for token in first_tokens:
            output[token] = self._exact(rows[token])
        return output[None]


class Int8:
    """Switches the frozen matrices of a decoder's stock layers to int8 and back."""

    def __init__(self, decoder: PreTrainedModel) -> None:
        sharded = hasattr(next(decoder.parameters()), "ds_id")
        if decoder.config.model_type not in _FAMILIES or decoder.device.type != "cpu" or sharded:
            raise InputError(
                "hardware.quantization: int8 is for Llama, Qwen2 and Qwen3 models, without ZeRO-3. "
                "Set hardware.quantization=none."
            )
        self._matrices = [
            _Matrix(module)
            for name, module in decoder.named_modules()
            if isinstance(module, nn.Linear) and ".lora_" not in name
        ]

    @contextmanager
    def active(self, first_tokens: Sequence[int]) -> Iterator[None]:
        """Multiply in int8, except for the tokens at these places, where windows start."""
        for matrix in self._matrices:
            matrix.linear.forward = partial(matrix.product, first_tokens=first_tokens)  # type: ignore[method-assign]
        try:
            yield
        finally:
            for matrix in self._matrices:
                del matrix.linear.forward
