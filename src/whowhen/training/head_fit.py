"""Fit the head on frozen states. All that is chosen or calibrated comes from folds inside the training."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from whowhen.data.corpus import natural
from whowhen.models.classifier.features import Matrix, common_speakers
from whowhen.models.classifier.head import IS_ERROR, REACH, WHICH_STEP, Context, Head
from whowhen.models.signals.model import Vector
from whowhen.recipe.settings import QUESTIONS, HeadSettings
from whowhen.records import Excerpt, Trajectory, label_of
from whowhen.training import calibration
from whowhen.training.linear import Case, Fit, Split, fit_linear, task_splits
from whowhen.training.targets import Target, capped_counts, natural_places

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


def calibrate(head: Head, question: int, logits: Sequence[Vector], labels: Sequence[int]) -> None:
    """From that output's logits on logs that it was not fitted to."""
    if question == IS_ERROR:
        head.threshold.fill_(calibration.threshold(logits, labels))
    elif question == WHICH_STEP:
        found = calibration.calibrated(logits, labels)
        head.temperature.fill_(found.temperature)
        head.suspect_floor.fill_(found.suspect_floor)


Chosen = dict[str, dict[str, float]]


@dataclass
class _Fitting:
    head: Head
    logs: Sequence[Trajectory]
    text: Sequence[Tensor]  # each log's standardised states
    splits: Sequence[Split]

    def output(self, question: int, penalties: Sequence[tuple[float, float]]) -> tuple[float, float]:
        """Set one output's weights, and return the best of the (text, structure) penalties."""
        head = self.head
        columns, width = head.columns(question), len(head.mean)
        features = [
            np.hstack([rows.numpy(), head.structure(Excerpt.of(log)).numpy()[:, columns]])
            for rows, log in zip(self.text, self.logs, strict=True)
        ]
        penalties = sorted(penalties, reverse=True)
        vectors = [np.repeat(np.array(pair, dtype=float), [width, columns.sum()]) for pair in penalties]
        cases = [
            Case(rows, Target.of(log), count if log.label or question != IS_ERROR else 0)
            for rows, log, count in zip(features, self.logs, capped_counts(self.logs), strict=True)
        ]
        # numpy and scipy each bring a BLAS, and their idle threads would fight for the cores.
        with threadpool_limits(1, "blas"):
            fit = fit_linear(cases, self.splits, vectors, walk=question == IS_ERROR)
            self._calibrate(question, features, fit)
        weights = torch.from_numpy(fit.weights).float()
        head.text_weight[:, question] = weights[:width]
        head.structure_weight[torch.from_numpy(columns), question] = weights[width:]
        return penalties[fit.choice]

    def _context(self, places: Iterable[int], features: Sequence[Matrix], weights: Vector) -> Context:
        assert self.head.context
        logs = [
            (
                self.head.components(self.text[i]),
                torch.from_numpy(features[i] @ weights),
                label_of(self.logs[i]).step,
            )
            for i in sorted(set(places) & set(natural_places(self.logs)))
        ]
        return fit_context(self.head.context.gru.hidden_size, logs)

    def _calibrate(self, question: int, features: Sequence[Matrix], fit: Fit) -> None:
        head, logits, labels = self.head, list[Vector](), list[int]()
        corrected = question == WHICH_STEP and head.context is not None
        for (training, held), weights in zip(self.splits, fit.inner_weights, strict=True):
            context = self._context(training, features, weights) if corrected else None
            for i in held:
                correction = context(head.components(self.text[i])).numpy() if context else 0
                logits.append(features[i] @ weights + correction)
                labels.append(label_of(self.logs[i]).step)
        if corrected:
            head.context = self._context(range(len(self.logs)), features, fit.weights)
        calibrate(head, question, logits, labels)


def fit_ranker(logs: Sequence[Trajectory], settings: HeadSettings, seed: int) -> tuple[Head, Chosen]:
    """The structure ranker, and the penalty chosen for each question."""
    ranker, logs = Head(0, common_speakers(logs)), natural(logs)
    splits = task_splits(logs, settings.inner_folds, seed)
    fitting = _Fitting(ranker, logs, [torch.zeros(len(log.steps), 0) for log in logs], splits)
    penalties = [(0.0, penalty) for penalty in settings.structure_penalties]
    return ranker, {
        QUESTIONS[question]: {"structure_penalty": fitting.output(question, penalties)[1]}
        for question in REACH
    }


def fit_head(
    logs: Sequence[Trajectory], pooled: Sequence[Tensor], rankers: Chosen, settings: HeadSettings, seed: int
) -> tuple[Head, Chosen]:
    """The classifier's head. It keeps the ranker's penalties on structure, and chooses those on text."""
    torch.manual_seed(seed)
    states = torch.cat(list(pooled))
    splits = task_splits(logs, settings.inner_folds, seed)
    head = Head(states.shape[1], common_speakers(logs), settings.word_overlap, settings.context_size)
    head.mean.copy_(states.mean(dim=0))
    head.scale.copy_(states.std(dim=0, correction=0).clamp(min=1e-6))
    text = [head.standardised(rows) for rows in pooled]
    head.axes, head.spread = calibration.main_axes(text)
    head.novelty_limit.fill_(calibration.novelty_limit(text, splits))
    fitting, chosen = _Fitting(head, logs, text, splits), {}
    for name in rankers:
        penalties = [(penalty, rankers[name]["structure_penalty"]) for penalty in settings.text_penalties]
        chosen[name] = {**rankers[name], "text_penalty": fitting.output(QUESTIONS.index(name), penalties)[0]}
    return head, chosen
