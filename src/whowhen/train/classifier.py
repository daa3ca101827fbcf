"""Train one step classifier: read with the frozen backbone, fit the head, then LoRA."""

import logging
from collections.abc import Sequence

import torch
from transformers import set_seed

from whowhen.data_prep.fitting import Fitter
from whowhen.models.adapter import Adapter
from whowhen.models.backbone import Backbone
from whowhen.models.loading import load_tokenizer
from whowhen.models.state_cache import StateCache
from whowhen.progress import progress
from whowhen.recipe import Recipe
from whowhen.train.head_fit import fit_head, fit_ranker
from whowhen.train.lora import Example, train_lora
from whowhen.train.provenance import manifest_for
from whowhen.trajectory import Excerpt, Trajectory, label_of

logger = logging.getLogger(__name__)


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
    ranker, chosen = fit_ranker(logs, recipe.head, seed)
    head, chosen = fit_head(logs, pooled, chosen, recipe.head, seed)
    manifest = manifest_for(recipe, logs, seed, backbone.fingerprint, head.speakers, chosen)

    set_seed(seed)
    backbone.add_lora()
    if recipe.training.num_train_epochs:
        examples = [
            Example(own, head.structure(excerpt), label_of(log).step)
            for own, excerpt, log in zip(windows, excerpts, logs, strict=True)
        ]
        manifest.losses = train_lora(backbone, head, examples, recipe.training, seed)
    adapter = Adapter(manifest, recipe, backbone.eval(), fitter, head, ranker)
    adapter.heads().to(backbone.decoder.device)
    return adapter
