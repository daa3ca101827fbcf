"""The forward pass of the head that formats 1 and 2 had without signals. Nothing trains it any more.

It is linear in a step's standardised hidden states and its structure, with one output for each question.
The first output also gets word overlap, and a correction from a GRU over the steps.
"""

import re
from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from whowhen.records import Excerpt

Matrix = NDArray[np.float32]
_WORD = re.compile(r"\w{3,}|\d+")


def _overlap(excerpt: Excerpt) -> Matrix:
    """[steps, 8]: how a step's words relate to the rest of its log, in the uncut text."""
    texts = [_WORD.findall(step.content.lower()) for step in excerpt.steps]
    last_use = {word: number for number, words in enumerate(texts) for word in words}
    before = task = set(_WORD.findall(excerpt.task.lower()))
    seen, seen_phrases, rows = set(task), set[tuple[str, str, str]](), []
    for number, words in enumerate(texts):
        own, phrases = set(words), set(zip(words, words[1:], words[2:], strict=False))
        new = own - seen
        numbers = {word for word in new if word[0].isdigit()}
        repeated = {word for word in new if last_use[word] > number}
        concluded = {word for word in repeated if last_use[word] >= len(texts) - 2}
        row = [len(own & other) / (len(own) + 1) for other in (task, before, new)]
        row += [
            len(repeated) / (len(new) + 1),
            np.log1p(len(concluded)) / 2,
            np.log1p(len(numbers)) / 2,
            float(bool(numbers & concluded)),
            len(phrases - seen_phrases) / (len(words) + 3),
        ]
        rows.append(row)
        before = own
        seen |= own
        seen_phrases |= phrases
    return np.array(rows, np.float32)


class FirstHead:
    def __init__(self, tensors: Mapping[str, Matrix]) -> None:
        self.tensors = tensors

    def _standardised(self, states: Matrix) -> Matrix:
        return (states - self.tensors["mean"]) / self.tensors["scale"]

    @torch.no_grad()
    def _context(self, text: Matrix) -> Matrix:
        components = text @ self.tensors["axes"] / self.tensors["spread"]
        out = self.tensors["context.out.weight"][0]
        gru = nn.GRU(components.shape[1], len(out) // 2, bidirectional=True)
        gru.load_state_dict(
            {key: torch.tensor(self.tensors[f"context.gru.{key}"]) for key in gru.state_dict()}
        )
        return np.asarray(gru(torch.tensor(components))[0].numpy() @ out)

    def logits(self, output: int, excerpt: Excerpt, states: Matrix, structure: Matrix) -> Matrix:
        text, weights = self._standardised(states), self.tensors["structure_weight"][:, output]
        of_structure, of_overlap = np.split(weights, [structure.shape[1]])
        logits = text @ self.tensors["text_weight"][:, output] + structure @ of_structure
        if output == 0 and len(of_overlap):
            logits += _overlap(excerpt) @ of_overlap
        if output == 0 and "context.out.weight" in self.tensors:
            logits += self._context(text)
        return np.asarray(logits)

    def novelty(self, states: Matrix) -> Matrix:
        """[steps]: the share of a step's variance that lies outside the main axes of the training steps."""
        text = self._standardised(states)
        inside = np.square(text @ self.tensors["axes"]).sum(axis=1)
        return np.asarray(1 - inside / np.square(text).sum(axis=1).clip(min=1e-12))
