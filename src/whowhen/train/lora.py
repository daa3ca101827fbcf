"""Fine-tune the top layers with LoRA, under the fitted head."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from transformers import Trainer, TrainingArguments

from whowhen.data_prep.fitting import Window
from whowhen.models.backbone import Backbone
from whowhen.models.head import IS_ERROR, WHICH_HALF, WHICH_STEP, Head
from whowhen.recipe import TrainingSettings
from whowhen.train.trainers import run_trainer, trainer_arguments


@dataclass(frozen=True)
class Example:
    windows: Sequence[Window]
    structure: Tensor
    step: int


def step_loss(logits: Tensor, step: int) -> Tensor:
    """The mean negative log-likelihood of the three outputs, as `head_fit` defines it."""
    ranked = -logits[:, [WHICH_STEP, WHICH_HALF]].log_softmax(dim=0)[step].sum()
    walked = softplus(logits[: step + 1, IS_ERROR]).sum() - logits[step, IS_ERROR]
    return (ranked + walked) / 3


class StepClassifier(nn.Module):
    def __init__(self, backbone: Backbone, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, examples: Sequence[Example]) -> dict[str, Tensor]:
        losses = []
        for example in examples:
            pooled = torch.cat([self.backbone(window) for window in example.windows])
            losses.append(step_loss(self.head(pooled, example.structure.to(pooled.device)), example.step))
        return {"loss": torch.stack(losses).mean()}


def train_lora(
    backbone: Backbone, head: Head, examples: Sequence[Example], settings: TrainingSettings, seed: int
) -> list[float]:
    """Train the backbone's LoRA weights in place, and return each optimiser step's loss."""
    with trainer_arguments(settings, backbone.decoder.device, seed) as arguments:
        trainer = Trainer(
            StepClassifier(backbone, head),
            TrainingArguments(**arguments),
            data_collator=lambda batch: {"examples": batch},
            train_dataset=list(examples),
        )
        return [round(entry["loss"], 4) for entry in run_trainer(trainer, "Training LoRA")]
