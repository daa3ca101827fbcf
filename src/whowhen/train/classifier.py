"""Train one step classifier: read with the frozen backbone, fit the head, then LoRA."""

import logging
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from transformers import set_seed

from whowhen import ranks
from whowhen.data_prep.fitting import Fitter
from whowhen.models.adapter import Adapter, load_backbone
from whowhen.models.backbone import Backbone
from whowhen.models.head import Head
from whowhen.models.loading import add_lora, load_tokenizer
from whowhen.models.state_cache import StateCache
from whowhen.models.zero3 import in_step
from whowhen.progress import progress
from whowhen.train.examples import log_examples, set_aside
from whowhen.train.head_fit import Chosen, fit_head, fit_ranker
from whowhen.train.losses import classifier_loss
from whowhen.train.provenance import manifest_for
from whowhen.train.supervised import train_supervised
from whowhen.train.trainers import Training
from whowhen.trajectory import Excerpt, Trajectory

logger = logging.getLogger(__name__)


@torch.no_grad()
def _read(backbone: Backbone, fitter: Fitter, logs: Sequence[Trajectory]) -> list[Tensor]:
    """Each log's frozen step vectors. The ranks share the work."""
    windows = [fitter.windows(Excerpt.of(log, fitter.settings.show_answer)) for log in logs]
    with in_step(backbone.decoder):
        own = {
            place: torch.cat([backbone(window) for window in windows[place]]).cpu()
            for place in progress("Reading logs", ranks.own_share([len(log.steps) for log in logs]))
        }
    pooled = ranks.all_shares(own)
    if ranks.count() > 1:
        # A rank that missed the cache in training would run layers that the others don't, and hang ZeRO-3.
        with in_step(backbone.decoder):
            for window in (window for of_log in windows for window in of_log):
                backbone.lower(window)
    return pooled


def _fit_heads(
    training: Training, logs: Sequence[Trajectory], pooled: Sequence[Tensor]
) -> tuple[Head, Head, Chosen]:
    logger.info("Fitting the head on %d logs", len(logs))
    ranker, chosen = fit_ranker(logs, training.recipe.head, training.seed)
    return ranker, *fit_head(logs, pooled, chosen, training.recipe.head, training.seed)


def train_classifier(training: Training, logs: Sequence[Trajectory], cache: StateCache) -> Adapter:
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    backbone, fitter = load_backbone(recipe, cache), Fitter(load_tokenizer(recipe), recipe.input)
    pooled = _read(backbone, fitter, [*learnt, *aside])
    ranker, head, chosen = ranks.on_first(lambda: _fit_heads(training, learnt, pooled[: len(learnt)]))
    manifest = manifest_for(recipe, logs, seed, backbone.fingerprint, head.speakers, chosen)
    manifest.validation_logs = len(aside)
    adapter = Adapter(manifest, recipe, backbone, fitter, head, ranker)
    adapter.heads().to(backbone.decoder.device)

    set_seed(seed)
    lora = backbone.use_lora(add_lora(backbone.decoder, recipe))
    # A head that found nothing in the text would give LoRA no gradient.
    if recipe.training.num_train_epochs and head.text_weight.any():
        # DDP and DeepSpeed must see each pass. The head stays outside, where nothing rounds it to bf16.
        lora.forward = partial(classifier_loss, backbone, head)  # type: ignore[method-assign]
        examples, validation = (log_examples(own, fitter, head) for own in (learnt, aside))
        train_supervised(lora, lambda model, batch: model(batch), examples, validation, training, manifest)
    backbone.eval()
    return adapter
