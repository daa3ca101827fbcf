"""The linear head: for each step, one logit for each of the three questions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from whowhen.data_prep.structure import Reach, structure, within
from whowhen.trajectory import Excerpt

WHICH_STEP, IS_ERROR, WHICH_HALF = range(3)
# An output's weights are zero on every feature that looks further than its question allows.
REACH = {WHICH_STEP: Reach.LOG, IS_ERROR: Reach.PAST, WHICH_HALF: Reach.STEP}


class Head(nn.Module):
    """With a `width` of 0 it reads no hidden states, and is the structure ranker."""

    mean: Tensor
    scale: Tensor
    text_weight: Tensor
    structure_weight: Tensor
    threshold: Tensor  # the IS_ERROR logit above which the verdict is yes
    novelty_limit: Tensor

    def __init__(self, width: int, speakers: Sequence[str]) -> None:
        super().__init__()
        self.speakers = list(speakers)
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("text_weight", torch.zeros(width, len(REACH)))
        self.register_buffer("structure_weight", torch.zeros(len(within(Reach.LOG, speakers)), len(REACH)))
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("novelty_limit", torch.zeros(()))

    def structure(self, excerpt: Excerpt) -> Tensor:
        return torch.from_numpy(structure(excerpt, self.speakers)).to(self.mean.device)

    def standardised(self, pooled: Tensor) -> Tensor:
        return (pooled - self.mean) / self.scale

    def novelty(self, pooled: Tensor) -> Tensor:
        """[steps]: the mean square of a step's standardised states, which is 1 on the training logs."""
        return self.standardised(pooled).square().mean(dim=1)

    def forward(self, pooled: Tensor, structure: Tensor) -> Tensor:
        """[steps, questions]"""
        return self.standardised(pooled) @ self.text_weight + structure @ self.structure_weight
