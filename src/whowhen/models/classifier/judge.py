"""The step classifier as a judge."""

import torch
from torch import Tensor

from whowhen.models.classifier.head import IS_ERROR, WHICH_HALF, WHICH_STEP, Head
from whowhen.models.classifier.reader import StepReader
from whowhen.records import Excerpt
from whowhen.strategies import Choice, Verdict, suspects_above


class ClassifierJudge:
    """Without a reader there are no hidden states, and it is the structure ranker."""

    def __init__(self, head: Head, reader: StepReader | None = None) -> None:
        self.head = head
        self.reader = reader
        self._novelty: dict[int, float] = {}

    def begin(self) -> None:
        self._novelty = {}
        if self.reader:
            self.reader.begin()

    @torch.no_grad()
    def _logits(self, excerpt: Excerpt, question: int) -> tuple[Tensor, int]:
        structure = self.head.structure(excerpt, question)
        if question == IS_ERROR:
            structure = structure[-1:]
        if self.reader is None:
            return self.head(structure[:, :0], structure)[:, question], 0
        if question == IS_ERROR:
            pooled, tokens = self.reader.last_step(excerpt)
        else:
            # Reused vectors differ by rounding, and a whole log's scores should repeat to the last bit.
            pooled, tokens = self.reader.every_step(excerpt, reuse=question == WHICH_HALF)
        for number, novelty in enumerate(self.head.novelty(pooled).tolist(), excerpt.end + 1 - len(pooled)):
            self._novelty.setdefault(number, novelty)
        return self.head(pooled, structure)[:, question], tokens

    def _unfamiliar(self) -> bool | None:
        if not self._novelty:
            return None
        return sum(self._novelty.values()) / len(self._novelty) > float(self.head.novelty_limit)

    def which_step(self, excerpt: Excerpt) -> Choice:
        logits, tokens = self._logits(excerpt, WHICH_STEP)
        scores = (logits.double() / self.head.temperature).softmax(0).tolist()
        suspects = suspects_above(int(logits.argmax()), scores, float(self.head.suspect_floor), excerpt.start)
        return Choice(
            suspects[0], scores=scores, suspects=suspects, tokens=tokens, unfamiliar=self._unfamiliar()
        )

    def is_error(self, excerpt: Excerpt) -> Verdict:
        (logit,), tokens = self._logits(excerpt, IS_ERROR)
        yes = bool(logit > self.head.threshold)
        return Verdict(yes, float(logit.sigmoid()), tokens=tokens, unfamiliar=self._unfamiliar())

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        logits, tokens = self._logits(excerpt, WHICH_HALF)
        size = mid + 1 - excerpt.start
        # The search ends on one step, so it follows the likeliest step and not the likelier half.
        margin = logits[:size].max() - logits[size:].max()
        return Verdict(
            bool(margin >= 0), float(margin.sigmoid()), tokens=tokens, unfamiliar=self._unfamiliar()
        )
