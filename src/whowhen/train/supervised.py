"""Feeds planned passes to a trainer, for the classifier and for SFT alike."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from datasets import Dataset
from peft import PeftModel
from peft.helpers import disable_input_dtype_casting
from torch import Tensor
from transformers import TrainingArguments

from whowhen import ranks
from whowhen.models.manifest import Manifest
from whowhen.train.batches import Example, Pass, training_steps, validation_passes
from whowhen.train.checkpoints import Checkpointing
from whowhen.train.trainers import Training, curve, run_trainer, trainer_arguments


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
        arguments_class(**arguments),
        data_collator=lambda rows: {"pass": passes[rows[0]["index"]]},
        train_dataset=Dataset.from_dict({"index": range(len(checks), len(passes))}),
        eval_dataset=Dataset.from_dict({"index": range(len(checks))}) if checks else None,
    )
    trainer.summed_loss = loss
    with disable_input_dtype_casting(model):  # or PEFT copies each projection's input to fp32
        history = run_trainer(trainer, training, "LoRA")
    manifest.losses = list(curve(history, "loss").values())
    manifest.validation_losses = curve(history, "eval_loss")
