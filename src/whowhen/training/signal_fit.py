"""Fit a head over signals and text, in stages: each corrects the logits of those before it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from whowhen.data.corpus import task_count
from whowhen.models.classifier.features import common_speakers
from whowhen.models.classifier.signal_head import ExpertWeights, Reading, SignalHead, expert_features
from whowhen.models.signals.model import EvidenceModel, Expert, SignalModel, Vector, vector
from whowhen.models.signals.table import Matrix
from whowhen.recipe.settings import HeadSettings
from whowhen.records import Trajectory
from whowhen.training.evidence_fit import (
    by_subset,
    fit_evidence,
    held_out,
    inner_logits,
    profile_of,
    unseen_splits,
)
from whowhen.training.linear import Case, Problem, fit_linear, task_splits
from whowhen.training.targets import Target, balanced_counts, capped_counts, natural_places

_TEACHER = 0.5  # of a person's label


@dataclass
class Fitted:
    evidence: EvidenceModel
    head: SignalHead
    chosen: dict[str, Any]


def _is_taught(log: Trajectory) -> bool:
    return bool(log.label and log.label.by and not log.synthetic)


def _expert_counts(logs: Sequence[Trajectory]) -> Vector:
    """A teacher's labels escape the cap on weak ones, or a person's first few would silence hundreds."""
    least = [_TEACHER * log.weight * _is_taught(log) for log in logs]
    return np.asarray(np.maximum(capped_counts(logs), least))


@dataclass
class _Fitting:
    logs: Sequence[Trajectory]
    readings: Sequence[Reading]
    text: Sequence[Matrix]  # centred and scaled
    settings: HeadSettings
    seed: int

    def shared(self, head: SignalHead) -> tuple[Fitted, list[Vector]]:
        """And each log's logits, with text weights that were fitted without its task."""
        logs, settings = self.logs, self.settings
        signals = [
            Case(reading.signals.values, Target.of(log), count)
            for reading, log, count in zip(self.readings, logs, balanced_counts(logs), strict=True)
        ]
        evidence, first = fit_evidence(logs, signals, settings, self.seed)

        def cases(weights: Vector) -> list[Case]:
            own = zip(signals, self.text, strict=True)
            return [replace(case, rows=rows, offset=case.logits(weights)) for case, rows in own]

        splits, text = unseen_splits(logs, settings, self.seed), cases(first.weights)
        penalties = sorted(settings.text_penalties, reverse=True)
        vectors = [np.full(len(head.scale), penalty) for penalty in penalties]
        fit = fit_linear(text, splits, vectors)
        head.text_weight.copy_(torch.from_numpy(fit.weights))
        head.model.calibration = held_out(
            logs,
            [
                {place: signals[place].logits(of_signals) + self.text[place] @ of_text for place in held}
                for (_, held), of_signals, of_text in zip(
                    splits, first.inner_weights, fit.inner_weights, strict=True
                )
            ],
        )
        logits = [case.logits(fit.weights) for case in text]
        for kept, held in task_splits(logs, settings.inner_folds, self.seed):
            weights = Problem([text[place] for place in kept], False).solve(vectors[fit.choice], fit.weights)
            for place in held:
                logits[place] = text[place].logits(weights)
        signal_penalty = sorted(settings.signal_penalties, reverse=True)[first.choice]
        chosen = {"signal_penalty": signal_penalty, "text_penalty": penalties[fit.choice]}
        return Fitted(evidence, head, {"shared": chosen}), logits

    def add_expert(
        self, head: SignalHead, places: Sequence[int], logits: Sequence[Vector]
    ) -> dict[str, float]:
        logs, settings = [self.logs[place] for place in places], self.settings
        speakers = common_speakers(logs)
        cases = [
            Case(
                np.hstack([expert_features(self.readings[place], speakers), self.text[place]]),
                *(Target.of(log), count, logits[place]),
            )
            for place, log, count in zip(places, logs, _expert_counts(logs), strict=True)
        ]
        own = ExpertWeights(len(head.scale), speakers)
        pairs = sorted(product(settings.structure_penalties, settings.text_penalties), reverse=True)
        splits = task_splits(logs, settings.inner_folds, self.seed)
        fit = fit_linear(
            cases, splits, [np.repeat(pair, [len(own.features), len(own.text)]) for pair in pairs]
        )
        features, text = (
            torch.from_numpy(fit.weights).float().split_with_sizes([len(own.features), len(own.text)])
        )
        own.features, own.text = features.clone(), text.clone()
        calibration = held_out(logs, inner_logits(cases, splits, fit))
        head.experts.append(own)
        head.model.experts.append(
            Expert(profile=profile_of(logs), speakers=speakers, calibration=calibration)
        )
        return dict(zip(("structure_penalty", "text_penalty"), pairs[fit.choice], strict=True))


def fit_signal_head(
    logs: Sequence[Trajectory],
    readings: Sequence[Reading],
    pooled: Sequence[Tensor],
    settings: HeadSettings,
    seed: int,
    evidence: EvidenceModel | None = None,
    head: SignalHead | None = None,
) -> Fitted:
    """With the `evidence` of an earlier model, and perhaps its `head`, only experts are added to them."""
    if head is None:
        states = torch.cat(list(pooled))
        calibration = evidence.calibration if evidence else held_out([], [])
        head = SignalHead(states.shape[1], SignalModel(calibration=calibration, experts=[]))
        head.scale.copy_(states.std(dim=0, correction=0).clamp(min=1e-6))
    centred = [reading.centred(rows) for reading, rows in zip(readings, pooled, strict=True)]
    fitting = _Fitting(logs, readings, [(rows / head.scale).numpy() for rows in centred], settings, seed)
    # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
    with threadpool_limits(1, "blas"):
        if evidence is None:
            fitted, logits = fitting.shared(head)
        else:
            profiles = [profile_of([logs[place] for place in places]) for places in by_subset(logs)]
            fitted = Fitted(evidence.model_copy(update={"profiles": evidence.profiles + profiles}), head, {})
            weights = [head.weights(reading, vector(evidence.weights)) for reading in readings]
            logits = [
                own.fixed(reading) + (rows @ own.text).numpy()
                for own, reading, rows in zip(weights, readings, centred, strict=True)
            ]
        tested = set(natural_places(logs))
        if evidence:  # A specialist is nothing but its experts, so a teacher's labels must do for one.
            tested |= {place for place, log in enumerate(logs) if _is_taught(log)}
        for places in by_subset(logs):
            # With weak labels alone, nothing could check an expert.
            if task_count([logs[place] for place in places if place in tested]) > 1:
                name = f"expert {len(head.experts)}"
                fitted.chosen[name] = fitting.add_expert(head, places, logits)
    return fitted
