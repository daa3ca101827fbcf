"""Answer with a stored classifier that has the first head. Its forward pass is in stored/first_head.py."""

from pathlib import Path

from whowhen.errors import InputError
from whowhen.models.head import Calibration, Head, Vector
from whowhen.models.manifest import Manifest
from whowhen.models.options import Options
from whowhen.models.step_model import StepModel, half_verdict, last_step_verdict
from whowhen.models.step_reader import StepReader
from whowhen.models.structure import structure
from whowhen.recipe.settings import QUESTIONS, QuestionKind
from whowhen.records import Excerpt
from whowhen.stored.first_head import FirstHead
from whowhen.strategies import Choice, Verdict


class _Judge:
    def __init__(self, head: FirstHead, speakers: list[str], reader: StepReader) -> None:
        self.head, self.speakers, self.reader = head, speakers, reader
        self.calibration = Calibration(**{key: float(head.tensors[key]) for key in Calibration.model_fields})
        self._novelty: dict[int, float] = {}  # by step

    def _score(self, question: QuestionKind, excerpt: Excerpt) -> tuple[Vector, int, bool]:
        """Return the logits, the tokens that they took, and whether the steps read so far are unfamiliar."""
        states, tokens = self.reader.read(excerpt, walking=question == "is_error")
        for number, novelty in enumerate(self.head.novelty(states).tolist(), excerpt.start):
            self._novelty.setdefault(number, novelty)
        mean_novelty = sum(self._novelty.values()) / len(self._novelty)
        rows = structure(excerpt, self.speakers)
        logits = self.head.logits(QUESTIONS.index(question), excerpt, states, rows).astype(float)
        return logits, tokens, mean_novelty > float(self.head.tensors["novelty_limit"])

    def which_step(self, excerpt: Excerpt) -> Choice:
        logits, tokens, unfamiliar = self._score("which_step", excerpt)
        scores, suspects = self.calibration.choice(logits, excerpt.start)
        return Choice(
            suspects[0],
            scores=scores,
            suspects=suspects,
            tokens=tokens,
            unfamiliar=unfamiliar,
            calibrated=not unfamiliar,
        )

    def is_error(self, excerpt: Excerpt) -> Verdict:
        if not self.reader.backbone.causal:
            raise InputError(
                "This classifier is built on an encoder, and was not trained to walk a log. Train it again, "
                "or use --strategy all_at_once, ranked or binary_search."
            )
        logits, tokens, unfamiliar = self._score("is_error", excerpt)
        yes, probability = last_step_verdict(logits[-1], self.calibration)
        return Verdict(yes, probability, tokens=tokens, unfamiliar=unfamiliar)

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        logits, tokens, unfamiliar = self._score("which_half", excerpt)
        yes, probability = half_verdict(logits, mid + 1 - excerpt.start)
        return Verdict(yes, probability, tokens=tokens, unfamiliar=unfamiliar)


class FirstClassifier(StepModel):
    def __init__(self, options: Options, folder: Path, manifest: Manifest) -> None:
        super().__init__("classifier", Head(terms=[]), options, folder, manifest)
        self.answers_are_worth_keeping = self.reads_text = True

    def judge(self) -> _Judge:
        assert self.manifest and self.manifest.first_head
        stored, reader = self.manifest.first_head, self.reader()
        assert reader
        name = "frozen" if self.frozen and "frozen" in stored.tensors else "model"
        return _Judge(FirstHead(stored.tensors[name]), stored.speakers, reader)
