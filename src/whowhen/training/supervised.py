"""Feeds planned passes to a trainer, for the classifier and for SFT alike."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from transformers import TrainingArguments

from whowhen.models.manifest import Manifest
from whowhen.runtime import ranks
from whowhen.runtime.jobs import UNFINISHED
from whowhen.training.batches import Example, Pass, training_steps, validation_passes
from whowhen.training.best_weights import BestWeights
from whowhen.training.checkpoints import Checkpointing
from whowhen.training.job import Training
from whowhen.training.trainers import configured, curve, run_trainer, trained_weights, trainer_arguments

logger = logging.getLogger(__name__)


class PassTrainer(Checkpointing):
    loss_is_scaled_for_ga: Any = True
    summed_loss: Callable[[Any, Any], Tensor]  # of the model as the Trainer wrapped it, and some examples

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Tensor:
        planned: Pass = inputs["pass"]
        return self.summed_loss(model, planned.examples) * planned.weight

    @torch.no_grad()
    def prediction_step(self, model: Any, inputs: Any, *_: Any, **__: Any) -> tuple[Tensor, None, None]:
        return self.compute_loss(model, inputs), None, None


def train_supervised(
    model: PeftModel,
    loss: Callable[[Any, Any], Tensor],
    examples: Sequence[Example],
    validation: Sequence[Example],
    training: Training,
    manifest: Manifest,
    trainer_class: Callable[..., PassTrainer] = PassTrainer,
    arguments_class: Callable[..., TrainingArguments] = TrainingArguments,
) -> None:
    """Train the LoRA weights in place, and record the curves in `manifest`."""
    settings = training.recipe.training
    steps = training_steps(examples, settings, training.seed, ranks.count())
    checks = validation_passes(validation, settings, ranks.count())
    passes = [*checks, *(planned for step in steps for planned in step)]
    arguments = trainer_arguments(training, bool(checks)) | {
        # The plan holds every epoch, in order.
        "num_train_epochs": 1,
        "train_sampling_strategy": "sequential",
        "gradient_accumulation_steps": len(steps[0]) // ranks.count(),
    }
    trainer = trainer_class(
        model,
        configured(arguments_class, arguments),
        data_collator=lambda rows: {"pass": passes[rows[0]["index"]]},
        train_dataset=Dataset.from_dict({"index": range(len(checks), len(passes))}),
        eval_dataset=Dataset.from_dict({"index": range(len(checks))}) if checks else None,
    )
    trainer.summed_loss = loss
    best = BestWeights(trained_weights(model), training.folder / UNFINISHED / "best")
    if settings.keep_best:
        trainer.add_callback(best)
    with disable_input_dtype_casting(model):  # or PEFT copies each projection's input to fp32
        history = run_trainer(trainer, training, "LoRA")
    before = len(manifest.losses)  # the steps of an adapter that this one started from
    kept = best.restore(history) if settings.keep_best else None
    if kept == 0:
        logger.warning("Training never lowered the validation loss, so the weights are as they started.")
    manifest.kept_step = None if kept is None else before + kept if kept or manifest.tuned else 0
    manifest.losses = [*manifest.losses, *curve(history, "loss").values()]
    manifest.validation_losses |= {before + step: own for step, own in curve(history, "eval_loss").items()}
