"""The head: for each step, one logit for each of the three questions."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from whowhen.models.classifier.features import OVERLAP_FEATURES, Reach, overlap, structure, within
from whowhen.records import Excerpt

WHICH_STEP, IS_ERROR, WHICH_HALF = range(3)
# An output's weights are zero on every feature that looks further than its question allows.
REACH = {WHICH_STEP: Reach.LOG, IS_ERROR: Reach.PAST, WHICH_HALF: Reach.STEP}
AXES = 32


def novelty(standardised: Tensor, axes: Tensor) -> Tensor:
    """[steps]: the share of a step's variance that lies outside the main axes of the training steps."""
    return 1 - (standardised @ axes).square().sum(1) / standardised.square().sum(1).clamp(min=1e-12)


class Context(nn.Module):
    """Reads a whole log's steps in both directions, and corrects their WHICH_STEP logits."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(AXES, size, bidirectional=True)
        self.out = nn.Linear(2 * size, 1, bias=False)
        nn.init.zeros_(self.out.weight)
        self.requires_grad_(False)

    def forward(self, components: Tensor) -> Tensor:
        correction: Tensor = self.out(self.gru(components)[0])[:, 0]
        return correction


class Head(nn.Module):
    """With a `width` of 0 it reads no hidden states, and is the structure ranker."""

    mean: Tensor
    scale: Tensor
    axes: Tensor  # of the standardised training steps, each of length 1, or 0 if the steps were too few
    spread: Tensor  # the steps' deviation along each axis
    text_weight: Tensor
    structure_weight: Tensor
    threshold: Tensor  # the IS_ERROR logit above which the verdict is yes
    temperature: Tensor  # of the WHICH_STEP softmax
    suspect_floor: Tensor  # the least probability of a suspect, as a multiple of a uniform guess's
    novelty_limit: Tensor

    def __init__(
        self, width: int, speakers: Sequence[str], word_overlap: bool = False, context_size: int = 0
    ) -> None:
        super().__init__()
        self.speakers = list(speakers)
        self.word_overlap = word_overlap
        self.context = Context(context_size) if context_size else None
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("axes", torch.zeros(width, AXES))
        self.register_buffer("spread", torch.ones(AXES))
        self.register_buffer("text_weight", torch.zeros(width, len(REACH)))
        self.register_buffer("structure_weight", torch.zeros(len(self.columns(WHICH_STEP)), len(REACH)))
        self.register_buffer("threshold", torch.zeros(()))
        self.register_buffer("temperature", torch.ones(()))
        self.register_buffer("suspect_floor", torch.zeros(()))
        self.register_buffer("novelty_limit", torch.zeros(()))

    def columns(self, question: int) -> NDArray[np.bool_]:
        """Which columns of `structure` the question may use."""
        words = np.full(OVERLAP_FEATURES * self.word_overlap, question == WHICH_STEP)
        return np.append(within(REACH[question], self.speakers), words)

    def structure(self, excerpt: Excerpt, question: int = WHICH_STEP) -> Tensor:
        """[steps, features]. Those for WHICH_STEP serve every question."""
        rows = structure(excerpt, self.speakers)
        if self.word_overlap:
            # A walk would otherwise read all of its text again at every step, for weights of zero.
            unused = np.zeros((len(rows), OVERLAP_FEATURES), np.float32)
            rows = np.hstack([rows, overlap(excerpt) if question == WHICH_STEP else unused])
        return torch.from_numpy(rows).to(self.mean.device)

    def standardised(self, pooled: Tensor) -> Tensor:
        return (pooled - self.mean) / self.scale

    def components(self, standardised: Tensor) -> Tensor:
        return standardised @ self.axes / self.spread

    def novelty(self, pooled: Tensor) -> Tensor:
        return novelty(self.standardised(pooled), self.axes)

    def forward(self, pooled: Tensor, structure: Tensor) -> Tensor:
        """[steps, questions], for the steps of one log."""
        text = self.standardised(pooled)
        logits = text @ self.text_weight + structure @ self.structure_weight
        if self.context:
            logits[:, WHICH_STEP] += self.context(self.components(text))
        return logits
