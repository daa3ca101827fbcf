"""The head of a classifier over signals and text, and its judge.

A step's logit is what its signals give, plus what its text gives, plus the correction of each expert whose
agent system the log is from. The first two parts are the same for every system.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from whowhen.models.backbone.decoder import Backbone
from whowhen.models.budget import Cutter
from whowhen.models.classifier.features import column_count, structure
from whowhen.models.signals.model import (
    Calibration,
    EvidenceJudge,
    EvidenceModel,
    SignalModel,
    Vector,
    evidence_for,
    lead,
)
from whowhen.models.signals.profiles import traits
from whowhen.models.signals.table import NAMES, Matrix, Signals
from whowhen.records import KINDS, Evidence, Excerpt, Window
from whowhen.strategies import Choice

_OTHER_PARTS = {
    "wording": "The language model finds step {} more like known mistakes than the log's other turns.",
    "system": "In labelled runs of this agent system, a step placed like step {} is often the decisive one.",
}
_LEAST_WEIGHT = 0.1


@dataclass(frozen=True)
class Reading:
    """What the head needs of one log, but for the language model's states."""

    signals: Signals
    read: list[int]  # the places of the steps that the language model reads
    windows: list[Window]

    @classmethod
    def of(cls, excerpt: Excerpt, cutter: Cutter) -> "Reading":
        signals = Signals.of(excerpt)
        suspicion = signals.values.sum(axis=1)
        read = sorted(np.argsort(-suspicion, kind="stable")[: cutter.settings.most_steps].tolist())
        return cls(signals, read, cutter.windows(excerpt, read))

    @property
    def excerpt(self) -> Excerpt:
        return self.signals.facts.excerpt

    def centred(self, pooled: Tensor) -> Tensor:
        """[steps, width]: each step's states less the mean of its kind in this log, or 0 if it wasn't read.

        What all of a log's steps share tells its system and task, and nothing of which step was wrong.
        """
        groups = pooled.new_tensor(
            [[self.excerpt.steps[i].kind == kind for kind in KINDS] for i in self.read]
        )
        means = groups.T @ pooled / groups.sum(0).clamp(min=1)[:, None]
        rows = pooled - groups @ means
        places = torch.tensor(self.read, device=pooled.device)
        return pooled.new_zeros(len(self.excerpt.steps), pooled.shape[1]).index_copy(0, places, rows)


def expert_features(reading: Reading, speakers: Sequence[str]) -> Matrix:
    return np.hstack([reading.signals.values, structure(reading.excerpt, speakers)])


class ExpertWeights(nn.Module):
    features: Tensor  # the signals, then the structure
    text: Tensor

    def __init__(self, width: int, speakers: Sequence[str]) -> None:
        super().__init__()
        self.register_buffer("features", torch.zeros(len(NAMES) + column_count(speakers)))
        self.register_buffer("text", torch.zeros(width))


@dataclass(frozen=True)
class Weights:
    """Those that apply to one log."""

    signals: Vector
    system: Vector  # each step's logit from its structure
    text: Tensor
    calibration: Calibration

    def fixed(self, reading: Reading) -> Vector:
        """The part of each logit that no language model changes."""
        return np.asarray(reading.signals.values @ self.signals + self.system)


class SignalHead(nn.Module):
    scale: Tensor
    text_weight: Tensor

    def __init__(self, width: int, model: SignalModel) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("text_weight", torch.zeros(width))
        self.experts = nn.ModuleList(ExpertWeights(width, expert.speakers) for expert in model.experts)

    def weights(self, reading: Reading, shared: Vector) -> Weights:
        own, calibration = traits(reading.excerpt.steps), self.model.calibration
        signals, system, text = shared, np.zeros(len(reading.excerpt.steps)), self.text_weight
        for expert, weights in zip(self.model.experts, self.experts, strict=True):
            if expert.profile.fits(own):
                assert isinstance(weights, ExpertWeights)
                of_signals, of_structure = np.split(weights.features.cpu().numpy(), [len(NAMES)])
                signals, text, calibration = signals + of_signals, text + weights.text, expert.calibration
                system = system + structure(reading.excerpt, expert.speakers) @ of_structure
        return Weights(signals, system, text / self.scale, calibration)


def _evidence(signals: Signals, weights: Weights, wording: Vector, step: int) -> list[Evidence]:
    temperature = weights.calibration.temperature
    evidence = evidence_for(signals, weights.signals / temperature, step)
    gains = lead(np.column_stack([wording, weights.system]), signals, step)
    for (name, sentence), gain in zip(_OTHER_PARTS.items(), gains / temperature, strict=True):
        if gain >= _LEAST_WEIGHT:
            evidence.append(Evidence(step, name, sentence.format(step), round(float(gain), 3)))
    return sorted(evidence, key=lambda own: -own.weight)


class SignalJudge(EvidenceJudge):
    """Only a whole log's text is read. A walk and a binary search go by the signals."""

    def __init__(self, model: EvidenceModel, head: SignalHead, backbone: Backbone, cutter: Cutter) -> None:
        super().__init__(model)
        self.head, self.backbone, self.cutter = head, backbone, cutter

    @torch.no_grad()
    def which_step(self, excerpt: Excerpt) -> Choice:
        reading = Reading.of(excerpt, self.cutter)
        weights = self.head.weights(reading, self.weights)
        pooled = torch.cat(self.backbone.read(reading.windows))
        wording = (reading.centred(pooled) @ weights.text).double().cpu().numpy()
        scores, suspects = weights.calibration.choice(weights.fixed(reading) + wording, excerpt.start)
        self.evidence_of = partial(_evidence, reading.signals, weights, wording)
        return Choice(
            suspects[0],
            scores=scores,
            suspects=suspects,
            tokens=sum(len(window.ids) for window in reading.windows),
            unfamiliar=self.model.is_unfamiliar(excerpt.steps),
            evidence=self.evidence_of(suspects[0]),
        )
