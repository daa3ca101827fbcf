"""The step model: a head, and the language model whose states it reads.

`general`, every trained classifier, `evidence` and the structure ranker are all this one class. torch is
imported only if the head has weights on text.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from whowhen.errors import InputError
from whowhen.models.budget import Cutter
from whowhen.models.head import Calibration, Head, Vector, View
from whowhen.models.manifest import CURE, HEADS_FILE, Manifest, adapter_hash, read_manifest, stored_recipe
from whowhen.models.model import AnswerStore, Model
from whowhen.models.options import Options
from whowhen.models.signals.evidence import evidence_for
from whowhen.models.signals.table import Signals, softmax
from whowhen.recipe.settings import InputSettings, QuestionKind
from whowhen.records import Attribution, Evidence, Excerpt, Trajectory
from whowhen.runtime.bundled import GENERAL
from whowhen.strategies import Choice, Judge, Verdict, search

if TYPE_CHECKING:
    from whowhen.models.backbone.decoder import Backbone
    from whowhen.models.step_reader import StepReader


def steps_to_read(excerpt: Excerpt, logits: Vector, settings: InputSettings) -> list[int]:
    """Return the places of the steps for the language model, given their logits without it."""
    most = settings.likeliest_steps or settings.most_steps
    if len(excerpt.steps) <= most:
        return list(range(len(excerpt.steps)))
    suspicion = logits if settings.likeliest_steps else Signals.of(excerpt).values.sum(axis=1)
    return sorted(np.argsort(-suspicion, kind="stable")[:most].tolist())


def last_step_verdict(logit: float, calibration: Calibration) -> tuple[bool, float]:
    """Return whether a walk stops at a step with this logit, and the probability of yes."""
    return bool(logit > calibration.threshold), float(softmax(np.array([logit, 0]))[0])


def half_verdict(logits: Vector, size: int) -> tuple[bool, float]:
    """Return whether the first `size` steps win, and their probability.

    The search ends on one step, so it follows the likeliest step and not the likelier half.
    """
    best = np.array([logits[:size].max(), logits[size:].max()])
    return bool(best[0] >= best[1]), float(softmax(best)[0])


def _evidence(head: Head, view: View, step: int) -> tuple[Evidence, ...] | None:
    weights = head.signal_weights(view) / head.calibration(view).temperature
    return evidence_for(view.last_signals, weights, step) if weights.any() else None


class StepJudge:
    def __init__(self, head: Head, reader: "StepReader | None" = None) -> None:
        self.head = head
        self.reader = reader
        # A short segment doesn't show its system, so what this search has recognised stays recognised.
        self._systems: set[int] = set()

    def _score(self, question: QuestionKind, excerpt: Excerpt) -> tuple[View, Vector, int]:
        """Return the question's view, its logits, and the tokens that they took."""
        if question == "is_error":  # Systems may begin alike, so each step of a walk looks again.
            systems = self._systems | self.head.systems_of_opening(excerpt)
        else:
            systems = self._systems = self._systems | self.head.systems_of(excerpt)
        view = self.head.view(question, excerpt, systems)
        logits = self.head.logits_without_text(view)
        if self.reader is None or self.head.text_weight(view) is None:
            return view, logits, 0
        if question == "is_error":  # a choice among the steps so far would change at every step
            places = list(range(len(excerpt.steps)))
        else:
            places = steps_to_read(excerpt, logits, self.reader.cutter.settings)
        states, tokens = self.reader.read(excerpt, places, walking=question == "is_error")
        read = [excerpt.start + place for place in places]
        return view, logits + self.head.text_logits(view, read, states), tokens

    def which_step(self, excerpt: Excerpt) -> Choice:
        view, logits, tokens = self._score("which_step", excerpt)
        scores, suspects = self.head.calibration(view).choice(logits, excerpt.start)
        return Choice(
            suspects[0],
            scores=scores,
            suspects=suspects,
            tokens=tokens,
            calibrated=self.head.has_expert(view),
            unfamiliar=not view.systems if self.head.systems else None,
            evidence=_evidence(self.head, view, suspects[0]),
        )

    def is_error(self, excerpt: Excerpt) -> Verdict:
        view, (logit,), tokens = self._score("is_error", excerpt)
        yes, probability = last_step_verdict(logit, self.head.calibration(view))
        evidence = _evidence(self.head, view, excerpt.end) if yes else None
        return Verdict(yes, probability, tokens=tokens, evidence=evidence)

    def which_half(self, excerpt: Excerpt, mid: int) -> Verdict:
        _, logits, tokens = self._score("which_half", excerpt)
        yes, probability = half_verdict(logits, mid + 1 - excerpt.start)
        return Verdict(yes, probability, tokens=tokens)


class StepModel(Model):
    def __init__(
        self,
        name: str,
        head: Head,
        options: Options | None = None,
        folder: Path | None = None,
        manifest: Manifest | None = None,
    ) -> None:
        """`folder` and `manifest` are those of the adapter that the head is from."""
        super().__init__(name, options or Options())
        self.head, self.folder, self.manifest = head, folder, manifest
        self.answers_are_worth_keeping = self.reads_text = bool(head.text_weights)
        if folder:
            self.source = folder.resolve().name
        self.frozen = False  # whether LoRA is switched off
        self._language_model: tuple[Backbone, Cutter] | None = None
        self._last_view: tuple[Trajectory, View] | None = None  # the page asks about each suspect of a log

    def open(self, states: Path | None = None) -> None:
        if self._language_model or not self.reads_text:
            return
        from whowhen.models.backbone.base_model import load_tokenizer
        from whowhen.models.step_reader import load_tuned_backbone

        assert self.folder and self.manifest
        changes = self.options.input_changes()
        changes.pop("template", None)  # it reads no prompt, but its judge may
        recipe = stored_recipe(self.folder, self.manifest, self.options.hardware, changes)
        backbone = load_tuned_backbone(self.folder, self.manifest, recipe, self.options.cache or states)
        if any(weights.shape != (backbone.width,) for weights in self.head.text_weights):
            raise InputError(f"{self.folder / HEADS_FILE}: doesn't fit the base model. {CURE}")
        self.settings = recipe.input
        self._language_model = backbone, Cutter(load_tokenizer(recipe), recipe.input)

    def reader(self) -> "StepReader | None":
        if self._language_model is None:
            return None
        from whowhen.models.step_reader import StepReader

        return StepReader(*self._language_model)

    def judge(self) -> Judge:
        return StepJudge(self.head, self.reader())

    def answer(self, log: Trajectory, strategy: str, store: AnswerStore) -> Attribution:
        return search(log, self.judge(), strategy, self.settings.show_answer)

    @contextmanager
    def answering(self, logs: Sequence[Trajectory]) -> Iterator[None]:
        with ExitStack() as stack:
            if self._language_model:
                from whowhen.models.backbone.zero3 import in_step

                backbone, _ = self._language_model
                if self.frozen:
                    stack.enter_context(backbone.without_lora())
                stack.enter_context(in_step(backbone.lora))
            yield

    def identity(self) -> dict[str, Any]:
        assert self.folder
        weights = adapter_hash(self.folder)
        return {
            "model": weights if self.name == "classifier" else f"{self.name} {weights}",
            "input": self.settings.model_dump(),
            "hardware": self.options.machine.model_dump(include={"dtype", "quantization"}),
        }

    def evidence(self, log: Trajectory, step: int) -> tuple[Evidence, ...] | None:
        last = self._last_view
        if last is None or last[0] is not log:
            excerpt = Excerpt.of(log)
            last = self._last_view = log, self.head.view("which_step", excerpt, self.head.systems_of(excerpt))
        return _evidence(self.head, last[1], step)

    def ablations(self) -> dict[str, Model]:
        found: dict[str, Model] = {}
        if self.name == "classifier" and (signals := self.head.signals_alone()):
            found["evidence"] = StepModel("evidence", signals)
        if self.reads_text and self.manifest and self.manifest.losses and self.manifest.began_frozen:
            frozen = found["frozen_backbone"] = copy(self)
            frozen.name, frozen.frozen = "frozen backbone", True
            frozen.head = self.manifest.heads.get("frozen", self.head)
        return found


def evidence_model(options: Options | None = None) -> StepModel:
    """Return the signals of the released `general`, with no language model."""
    manifest = read_manifest(GENERAL)
    head = manifest.heads["model"].signals_alone()
    assert head
    return StepModel("evidence", head, options, GENERAL, manifest)


_shared_evidence_model = cache(evidence_model)


def evidence_scores(excerpt: Excerpt) -> Sequence[float] | None:
    """Return each step's score from `evidence`, which shows where a long log can be shortened."""
    return _shared_evidence_model().judge().which_step(excerpt).scores
