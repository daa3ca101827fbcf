"""Train a step classifier: fit the head, correct it with what the frozen backbone reads, then train LoRA."""

import logging
from collections.abc import Sequence
from functools import partial

import torch
from peft import PeftModel
from transformers import set_seed

from whowhen.models.backbone.base_model import add_lora, fingerprint, load_tokenizer
from whowhen.models.backbone.decoder import Backbone
from whowhen.models.backbone.zero3 import in_step
from whowhen.models.budget import Cutter
from whowhen.models.head import Head, Term, Vector, Weights
from whowhen.models.manifest import Manifest, adapter_hash, read_manifest, stored_recipe
from whowhen.models.step_reader import load_backbone, load_tuned_backbone
from whowhen.recipe.hardware import shards_weights
from whowhen.recipe.settings import QUESTIONS, QuestionKind, Recipe
from whowhen.records import Excerpt, Trajectory, label_of
from whowhen.runtime import ranks
from whowhen.runtime.progress import progress
from whowhen.training.calibration import calibrated
from whowhen.training.examples import StepExample, TrainingData
from whowhen.training.head_fit import Fitted, fit_head, fit_ranker, fit_text
from whowhen.training.job import Training
from whowhen.training.lessons import Lesson, lessons_of
from whowhen.training.losses import Correction, LogExample, classifier_loss
from whowhen.training.record import manifest_for, with_history
from whowhen.training.supervised import train_supervised
from whowhen.training.targets import balanced_counts, natural_places
from whowhen.training.term_fit import Reading

logger = logging.getLogger(__name__)

_LEAST_TO_CALIBRATE = 50  # validation logs of one system


@torch.no_grad()
def _read(backbone: Backbone, examples: Sequence[StepExample]) -> list[Reading]:
    """Return each example's states. The ranks share the work."""
    own = {}
    with in_step(backbone.decoder):
        for place in progress("Reading logs", ranks.own_share([example.tokens for example in examples])):
            states = torch.cat(backbone.read(examples[place].windows))
            own[place] = Reading(examples[place].read, states.cpu().numpy())
    readings = ranks.all_shares(own)
    if ranks.count() > 1:
        # A rank that missed the cache in training would run layers that the others don't, and hang ZeRO-3.
        with in_step(backbone.decoder):
            for example in examples:
                for window in example.windows:
                    backbone.lower(window)
    return readings


def _reads_alike(recipe: Recipe, stored: Recipe, start: Manifest) -> bool:
    """Whether the start's LoRA and its weights on text mean anything under this recipe."""
    same_layers = stored.has_base and (stored.head.layers, stored.lora) == (recipe.head.layers, recipe.lora)
    return same_layers and start.base_fingerprint == fingerprint(recipe)


def _starting_point(training: Training) -> tuple[Backbone, Head | None]:
    """Return the backbone to train, and the head that experts are added to, if there is one."""
    recipe, start = training.recipe, training.start
    if start is None:
        return load_backbone(recipe, training.states), None
    before = read_manifest(start)
    head, stored = before.heads.get("model"), stored_recipe(start, before, recipe.hardware.model_dump())
    if _reads_alike(recipe, stored, before):
        return load_tuned_backbone(start, before, stored, training.states), head
    return load_backbone(recipe, training.states), head.without_text() if head else None


def _lessons_in_use(
    head: Head, log: Trajectory, questions: Sequence[QuestionKind]
) -> list[tuple[Lesson, Vector]]:
    """Return the lessons of a log that the head was not fitted to, each with its logits without text."""
    systems = head.systems_of(Excerpt.of(log))
    lessons = lessons_of(log, questions, systems, head.usual_calls(systems))
    return [(lesson, head.logits_without_text(lesson.view)) for lesson in lessons]


def _recalibrate(head: Head, backbone: Backbone, examples: Sequence[StepExample]) -> None:
    """Calibrate each expert on its validation logs, because the inner folds knew only the frozen backbone."""
    examples = [examples[place] for place in natural_places([example.log for example in examples])]
    if len(examples) < _LEAST_TO_CALIBRATE:
        return
    answered = [
        (lesson.view, head.logits(lesson.view, reading.steps, reading.states), label_of(example.log).step)
        for example, reading in zip(examples, _read(backbone, examples), strict=True)
        for lesson, _ in _lessons_in_use(head, example.log, ["which_step", "is_error"])
    ]
    for term in head.terms:
        for question, weights in term.weights.items():
            own = [
                found
                for found in answered
                if found[0].question == question and term.system in found[0].systems
            ]
            if len(own) >= _LEAST_TO_CALIBRATE:
                weights.calibration = calibrated(
                    question, [row for _, row, _ in own], [step for *_, step in own]
                )


def _lora_examples(
    fitted: Fitted,
    examples: Sequence[StepExample],
    readings: Sequence[Reading],
    questions: Sequence[QuestionKind],
) -> list[LogExample]:
    """Start each log at its held-out logits. The head's own would leave LoRA too little to learn."""
    counts, held_out = balanced_counts([example.log for example in examples]), fitted.held_out(questions)
    made = []
    for place, (example, reading) in enumerate(zip(examples, readings, strict=True)):
        lessons = [
            (lesson, logits - fitted.head.text_logits(lesson.view, reading.steps, reading.states))
            for lesson, logits in held_out[place]
        ]
        made.append(LogExample(example.windows, example.read, lessons, fitted.head, counts[place]))
    return made


def _train_lora(
    training: Training,
    backbone: Backbone,
    manifest: Manifest,
    fitted: Fitted,
    learnt: Sequence[LogExample],
    aside: Sequence[StepExample],
) -> None:
    recipe, head, model, correction = training.recipe, fitted.head, backbone.lora, None
    assert model is not None
    validation = [
        LogExample(own.windows, own.read, _lessons_in_use(head, own.log, recipe.head.questions), head, 1.0)
        for own in aside
    ]
    backbone.use_lora(model)  # what was cached for the adapter that it starts from no longer holds
    if recipe.head.learning_rate:
        scale = torch.from_numpy(fitted.scale).to(backbone.decoder.device)
        correction = model.correction = Correction(
            scale, recipe.head.learning_rate / recipe.training.learning_rate
        )
    # DDP and DeepSpeed must see each pass. The head stays outside, where nothing rounds it to bf16.
    model.forward = partial(classifier_loss, backbone, correction=correction)  # type: ignore[method-assign]
    train_supervised(model, lambda wrapped, batch: wrapped(batch), learnt, validation, training, manifest)
    backbone.eval()
    if correction:
        del model.correction
        manifest.heads["frozen"] = head.model_copy(deep=True)  # the baseline without LoRA needs it as it was
        added = zip(QUESTIONS, correction.text_weights().numpy(), strict=True)
        head.terms.append(Term(weights={question: Weights(text=text) for question, text in added}))
        # Another pass under ZeRO-3 would shard the weights that were just gathered for saving.
        if not shards_weights(recipe.hardware):
            _recalibrate(head, backbone, aside)


def train_classifier(training: Training, data: TrainingData) -> tuple[Manifest, PeftModel]:
    recipe, seed = training.recipe, training.seed
    learnt, aside = data.split(recipe.training.validation_share, seed)
    cutter = Cutter(load_tokenizer(recipe), recipe.input)
    backbone, start = _starting_point(training)

    logger.info("Fitting the head on %d logs", len(learnt.logs))
    cheap = ranks.on_first(lambda: fit_head(learnt.logs, data.successes, recipe.head, seed, start))
    ranker = ranks.on_first(lambda: fit_ranker(learnt.logs, recipe.head, seed))
    examples = learnt.step_examples(cutter, cheap.questions["which_step"].logits)
    in_use = [_lessons_in_use(cheap.head, log, ["which_step"]) for log in aside.logs]
    validation = aside.step_examples(cutter, [logits for ((_, logits),) in in_use])
    readings = _read(backbone, [*examples, *validation])[: len(examples)]
    fitted = ranks.on_first(lambda: fit_text(cheap, readings))

    heads = {"model": fitted.head, "ranker": ranker}
    manifest = manifest_for(recipe, data.logs, seed, backbone.fingerprint, heads, fitted.chosen)
    manifest.validation_logs = len(aside.logs)
    if training.start:
        manifest = with_history(manifest, read_manifest(training.start), adapter_hash(training.start))
    set_seed(seed)
    if backbone.lora is None:
        manifest.losses, manifest.validation_losses, manifest.kept_step = [], {}, None
        backbone.use_lora(add_lora(backbone.decoder, recipe))
    # A fixed head that found nothing in the text would give LoRA no gradient.
    uses_text = any(weights.any() for weights in fitted.head.text_weights)
    if recipe.training.num_train_epochs and (uses_text or recipe.head.learning_rate):
        lora_examples = _lora_examples(fitted, examples, readings, recipe.head.questions)
        _train_lora(training, backbone, manifest, fitted, lora_examples, validation)
    assert backbone.lora is not None
    return manifest, backbone.lora
