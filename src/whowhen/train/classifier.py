"""Train one step classifier: read with the frozen backbone, fit the head, then LoRA."""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from transformers import set_seed

from whowhen.data_prep.corpus import data_hash, task_marks
from whowhen.data_prep.fitting import Fitter
from whowhen.files import new_folder
from whowhen.models.adapter import Adapter, Manifest, save_adapter
from whowhen.models.backbone import Backbone
from whowhen.models.loading import load_tokenizer
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.provenance import versions
from whowhen.recipe import Recipe
from whowhen.train.head_fit import fit_heads
from whowhen.train.lora import Example, train_lora
from whowhen.trajectory import Excerpt, Trajectory, label_of

logger = logging.getLogger(__name__)


def _step_counts(logs: Sequence[Trajectory]) -> dict[str, dict[int, int]]:
    counts: dict[str, Counter[int]] = {}
    for log in logs:
        counts.setdefault(log.subset or "", Counter())[label_of(log).step] += 1
    return {subset: dict(sorted(steps.items())) for subset, steps in counts.items()}


def train_classifier(recipe: Recipe, logs: Sequence[Trajectory], seed: int, cache: StateCache) -> Adapter:
    backbone = Backbone(recipe, cache)
    fitter = Fitter(load_tokenizer(recipe), recipe.input)
    excerpts = [Excerpt.of(log, recipe.input.show_answer) for log in logs]
    windows, pooled = [], []
    with torch.no_grad():
        for excerpt in progress("Reading logs", excerpts):
            windows.append(fitter.windows(excerpt))
            pooled.append(torch.cat([backbone(window) for window in windows[-1]]).cpu())

    logger.info("Fitting the head on %d logs", len(logs))
    head, ranker, chosen = fit_heads(logs, pooled, recipe.head, seed)

    set_seed(seed)
    backbone.add_lora()
    losses = []
    if recipe.training.num_train_epochs:
        examples = [
            Example(own, head.structure(excerpt), label_of(log).step)
            for own, excerpt, log in zip(windows, excerpts, logs, strict=True)
        ]
        losses = train_lora(backbone, head, examples, recipe.training, seed)

    manifest = Manifest(
        recipe=recipe.record(),
        base_revision=backbone.revision,
        base_fingerprint=backbone.fingerprint,
        seed=seed,
        speakers=head.speakers,
        chosen=chosen,
        losses=losses,
        logs=len(logs),
        data_hash=data_hash(logs),
        task_marks=sorted({mark for log in logs for mark in task_marks(log)}),
        step_counts=_step_counts(logs),
        versions=versions(),
    )
    adapter = Adapter(manifest, recipe, backbone.eval(), fitter, head, ranker)
    adapter.heads().to(backbone.decoder.device)
    return adapter


def train_into(
    folder: Path, recipe: Recipe, logs: Sequence[Trajectory], seed: int, cache: StateCache
) -> None:
    with new_folder(folder) as scratch:
        save_adapter(train_classifier(recipe, logs, seed, cache), scratch)
