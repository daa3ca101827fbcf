"""Frozen matrices that multiply in 8-bit integers, on a CPU.

Plain int8 distorts a decoder's states, because a few activations are very large. So each token has its own
scale, a rotation spreads each large channel over its neighbours, and a window's first token, which holds
the largest of all, stays in floating point. Nothing is calibrated on data.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from whowhen.models.backbone.inference import FastDecoderLayer, Rotation, frozen_part, with_lora

_NEIGHBOURS = 64
_LARGEST = 126  # bf16 could round 127 up, past what int8 holds
_ZERO = 128  # oneDNN is fast only on unsigned input
_BITS = {torch.bfloat16: torch.int16, torch.float32: torch.int32}


@cache
def _hadamard(size: int, dtype: torch.dtype) -> Tensor:
    """Of 1 and -1, so it is exact. Its square is `size` times the identity."""
    signs = torch.ones(1, 1)
    while len(signs) < size:
        signs = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), signs)
    return signs.to(dtype)


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The rotated rows in int8, and each one's scale [rows, 1]."""
    size = math.gcd(rows.shape[1], _NEIGHBOURS)
    spread = (rows.reshape(-1, size) @ _hadamard(size, rows.dtype)).view(rows.shape)
    # Magnitudes are ordered as their bits are, and integers compare faster.
    largest = spread.abs().view(_BITS[rows.dtype]).amax(1, keepdim=True).view(rows.dtype)
    factors = _LARGEST / largest.clamp(min=1e-20)
    return spread.mul_(factors).round_().to(torch.int8), factors.reciprocal()


class _Matrix:
    def __init__(self, linear: nn.Linear) -> None:
        self.linear = linear
        weight, scales = _quantised(linear.weight.float())
        self.packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self.scales = scales[:, 0] / math.gcd(linear.in_features, _NEIGHBOURS)
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        self._first: tuple[Tensor, Tensor] | None = None

    def product(self, unsigned: Tensor, scales: Tensor) -> Tensor:
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            *(unsigned, 1.0, _ZERO, self.packed, self.scales, self.zeros),
            *(None, 1.0, 0, scales.dtype, "none", [], ""),
        ).mul_(scales)
        return output if self.linear.bias is None else output.add_(self.linear.bias)

    def exact(self, row: Tensor) -> Tensor:
        """Windows nearly always start with the same token, and one row would read the whole matrix."""
        if self._first is None or not torch.equal(row, self._first[0]):
            self._first = row.clone(), self.linear(row)
        return self._first[1]


class Int8DecoderLayer(FastDecoderLayer):
    """LoRA, attention and the norms stay in floating point."""

    def __init__(self, stock: Any) -> None:
        super().__init__(stock)
        self._matrices: dict[nn.Linear, _Matrix] = {}  # made when first used, so a cached run makes none
        self._from_start = True

    def _project(self, rows: Tensor, *linears: nn.Module) -> list[Tensor]:
        frozen = [frozen_part(linear) for linear in linears]
        if not all(isinstance(part, nn.Linear) for part in frozen):
            return super()._project(rows, *linears)
        signed, scales = _quantised(rows)
        unsigned, outputs = signed.view(torch.uint8).bitwise_xor_(_ZERO), []
        for linear, part in zip(linears, frozen, strict=True):
            if part not in self._matrices:
                self._matrices[part] = _Matrix(part)
            output = self._matrices[part].product(unsigned, scales)
            if self._from_start:
                output[:1] = self._matrices[part].exact(rows[:1])
            outputs.append(with_lora(linear, rows, output))
        return outputs

    def forward(self, states: Tensor, rotation: Rotation, before: list[Tensor]) -> list[Tensor]:
        self._from_start = not before
        return super().forward(states, rotation, before)
