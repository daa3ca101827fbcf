"""Fit the head's bidirectional correction, on top of linear logits that stay as they are."""

from collections.abc import Sequence

import torch
from torch import Tensor

from whowhen.models.head import Context

# More of either would memorise a hundred logs.
_EPOCHS = 2
_LEARNING_RATE = 3e-3


@torch.enable_grad()
def fit_context(size: int, logs: Sequence[tuple[Tensor, Tensor, int]]) -> Context:
    """Each log is its steps' components, their linear logits, and the decisive step."""
    context = Context(size).requires_grad_(True)
    optimiser = torch.optim.AdamW(context.parameters(), _LEARNING_RATE)
    for index in torch.cat([torch.randperm(len(logs)) for _ in range(_EPOCHS)]):
        components, logits, step = logs[index]
        optimiser.zero_grad()
        (-(logits + context(components)).log_softmax(0)[step]).backward()
        optimiser.step()
    optimiser.zero_grad()
    return context.requires_grad_(False)
