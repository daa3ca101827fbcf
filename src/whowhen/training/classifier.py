"""Train one step classifier: read with the frozen backbone, fit the head, then LoRA."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from transformers import set_seed

from whowhen.models.adapters.classifier import Adapter, load_adapter, load_backbone
from whowhen.models.adapters.manifest import adapter_hash, read_manifest, stored_recipe
from whowhen.models.backbone.base_model import add_lora, fingerprint, load_tokenizer
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.state_cache import StateCache
from whowhen.models.backbone.zero3 import in_step
from whowhen.models.budget import Cutter
from whowhen.models.classifier.head import IS_ERROR, WHICH_STEP, Head
from whowhen.models.classifier.signal_head import Reading, SignalHead
from whowhen.models.signals.model import vector
from whowhen.recipe.hardware import shards_weights
from whowhen.recipe.settings import HeadSettings, Recipe
from whowhen.records import Excerpt, Trajectory, Window, label_of
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress
from whowhen.training.calibration import familiar_limit
from whowhen.training.examples import log_examples, set_aside
from whowhen.training.head_fit import Chosen, calibrate, fit_head, fit_ranker
from whowhen.training.losses import Correction, LogExample, SignalExample, classifier_loss
from whowhen.training.record import manifest_for, with_history
from whowhen.training.signal_fit import Fitted, fit_signal_head
from whowhen.training.supervised import train_supervised
from whowhen.training.targets import Target, balanced_counts, natural_places
from whowhen.training.trainers import Training

logger = logging.getLogger(__name__)


Examples = Sequence[LogExample | SignalExample]

_LEAST_TO_CALIBRATE = 50  # validation logs


@torch.no_grad()
def _read(
    backbone: Backbone, logs: Sequence[Trajectory], windows: Sequence[Sequence[Window]]
) -> list[Tensor]:
    """Each log's step vectors. The ranks share the work."""
    with in_step(backbone.decoder):
        own = {
            place: torch.cat(backbone.read(windows[place])).cpu()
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


def _tune(adapter: Adapter, training: Training, examples: Examples, validation: Examples) -> None:
    recipe, model, correction = training.recipe, adapter.model, None
    adapter.backbone.use_lora(model)  # what an adapter that it starts from had cached no longer holds
    if rate := recipe.head.learning_rate:
        pace = rate / recipe.training.learning_rate
        correction = model.correction = Correction(adapter.head.text_weight, pace)
    # DDP and DeepSpeed must see each pass. The head stays outside, where nothing rounds it to bf16.
    model.forward = partial(classifier_loss, adapter.backbone, correction=correction)  # type: ignore[method-assign]
    train_supervised(model, lambda own, batch: own(batch), examples, validation, training, adapter.manifest)
    if correction:
        correction.add_to(adapter.head.text_weight)
        del model.correction


@torch.no_grad()
def _recalibrate(adapter: Adapter, logs: Sequence[Trajectory], examples: Sequence[LogExample]) -> None:
    """The inner folds knew only the frozen backbone."""
    head = adapter.head
    assert isinstance(head, Head)
    places = natural_places(logs)
    # Another pass under ZeRO-3 would shard the weights that were just gathered for saving.
    if len(places) < _LEAST_TO_CALIBRATE or shards_weights(adapter.recipe.hardware):
        return
    pooled = _read(adapter.backbone, logs, [example.windows for example in examples])
    logits = [head(pooled[i].to(head.mean), examples[i].structure).double().cpu().numpy() for i in places]
    for question in (WHICH_STEP, IS_ERROR):
        own = [rows[:, question] for rows in logits]
        calibrate(head, question, own, [label_of(logs[i]).step for i in places])
    novelties = [float(head.novelty(pooled[i].to(head.mean)).mean()) for i in places]
    head.novelty_limit.fill_(familiar_limit(novelties))


def train_classifier(
    training: Training, logs: Sequence[Trajectory], cache: StateCache, start: Path | None = None
) -> Adapter:
    """Of a `start`, LoRA's weights carry over."""
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    first = load_adapter(start, cache, recipe.hardware.model_dump()) if start else None
    backbone = first.backbone if first else load_backbone(recipe, cache)
    cutter = Cutter(load_tokenizer(recipe), recipe.input)
    windows = [cutter.windows(Excerpt.of(log, recipe.input.show_answer)) for log in (*learnt, *aside)]
    pooled = _read(backbone, [*learnt, *aside], windows)
    ranker, head, chosen = ranks.on_first(lambda: _fit_heads(training, learnt, pooled[: len(learnt)]))
    manifest = manifest_for(recipe, logs, seed, backbone.fingerprint, head.speakers, chosen)
    if start and first:
        manifest = with_history(manifest, first.manifest, adapter_hash(start))
    manifest.validation_logs = len(aside)
    adapter = Adapter(manifest, recipe, backbone, cutter, head, ranker)
    adapter.heads().to(backbone.decoder.device)

    set_seed(seed)
    if not first:
        backbone.use_lora(add_lora(backbone.decoder, recipe))
    # A fixed head that found nothing in the text would give LoRA no gradient.
    if recipe.training.num_train_epochs and (head.text_weight.any() or recipe.head.learning_rate):
        validation = log_examples(aside, cutter, head)
        _tune(adapter, training, log_examples(learnt, cutter, head), validation)
        backbone.eval()
        if recipe.head.learning_rate:
            _recalibrate(adapter, aside, validation)
    backbone.eval()
    return adapter


def _reads_alike(recipe: Recipe, start: Path) -> bool:
    """Whether the start's weights on text mean anything under this recipe."""
    before = read_manifest(start)
    stored = stored_recipe(start, before, None, None)
    return before.base_fingerprint == fingerprint(recipe) and (
        (stored.head.layers, stored.deciding()["lora"]) == (recipe.head.layers, recipe.deciding()["lora"])
    )


def train_with_signals(
    training: Training, logs: Sequence[Trajectory], cache: StateCache, start: Path | None
) -> Adapter:
    """From a `start` on another base, layers or LoRA, only the signals' weights carry over."""
    recipe, seed = training.recipe, training.seed
    learnt, aside = set_aside(recipe, logs, seed)
    before, cutter = start and read_manifest(start), Cutter(load_tokenizer(recipe), recipe.input)
    first = None
    if start and _reads_alike(recipe, start):
        first = load_adapter(start, cache, recipe.hardware.model_dump())
    backbone = first.backbone if first else load_backbone(recipe, cache)
    readings = [Reading.of(Excerpt.of(log, recipe.input.show_answer), cutter) for log in (*learnt, *aside)]
    pooled = _read(backbone, [*learnt, *aside], [reading.windows for reading in readings])

    def fit() -> tuple[Head, Fitted]:
        logger.info("Fitting the head on %d logs", len(learnt))
        head = first.head.cpu() if first and isinstance(first.head, SignalHead) else None
        own = (learnt, readings[: len(learnt)], pooled[: len(learnt)])
        fitted = fit_signal_head(*own, recipe.head, seed, before.evidence if before else None, head)
        return fit_ranker(learnt, HeadSettings(inner_folds=recipe.head.inner_folds), seed)[0], fitted

    ranker, fitted = ranks.on_first(fit)
    manifest = manifest_for(recipe, logs, seed, backbone.fingerprint, ranker.speakers, fitted.chosen)
    if start and before:
        manifest = with_history(manifest, before, adapter_hash(start))
        if not first:
            manifest.losses, manifest.validation_losses, manifest.kept_step = [], {}, None
    manifest.validation_logs, manifest.evidence = len(aside), fitted.evidence
    manifest.signal_head = fitted.head.model
    adapter = Adapter(manifest, recipe, backbone, cutter, fitted.head, ranker)
    adapter.heads().to(backbone.decoder.device)

    set_seed(seed)
    if not first:
        backbone.use_lora(add_lora(backbone.decoder, recipe))
    shared, counts = vector(fitted.evidence.weights), [*balanced_counts(learnt), *[1.0] * len(aside)]
    examples = [
        SignalExample(reading, fitted.head.weights(reading, shared), fitted.head.scale, Target.of(log), count)
        for reading, log, count in zip(readings, (*learnt, *aside), counts, strict=True)
    ]
    if recipe.training.num_train_epochs and any(example.weights.text.any() for example in examples):
        _tune(adapter, training, examples[: len(learnt)], examples[len(learnt) :])
    backbone.eval()
    return adapter
