"""Fine-tune the top layers with LoRA, under the fitted head."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from transformers import (
    PrinterCallback,
    Trainer,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from whowhen.data_prep.fitting import Window
from whowhen.errors import InputError
from whowhen.models.backbone import Backbone
from whowhen.models.head import IS_ERROR, WHICH_HALF, WHICH_STEP, Head
from whowhen.progress import progress
from whowhen.recipe import TrainingSettings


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


class _Progress(TrainerCallback):
    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.bar = progress("Training LoRA", total=state.max_steps)

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.bar.update()

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any
    ) -> None:
        self.bar.close()


def train_lora(
    backbone: Backbone, head: Head, examples: Sequence[Example], settings: TrainingSettings, seed: int
) -> list[float]:
    """Train the backbone's LoRA weights in place, and return each optimiser step's loss."""
    with tempfile.TemporaryDirectory(prefix="whowhen-") as scratch:
        arguments = TrainingArguments(
            scratch,
            **settings.model_dump(),
            per_device_train_batch_size=1,
            seed=seed,
            use_cpu=backbone.decoder.device.type == "cpu",
            dataloader_pin_memory=False,
            remove_unused_columns=False,
            save_strategy="no",
            logging_steps=1,
            report_to="none",
            disable_tqdm=True,
        )
        # DataParallel can't split these examples, so one process keeps to one GPU.
        arguments._n_gpu = min(arguments.n_gpu, 1)
        trainer = Trainer(
            StepClassifier(backbone, head),
            arguments,
            data_collator=lambda batch: {"examples": batch},
            train_dataset=list(examples),
            callbacks=[_Progress()],
        )
        trainer.remove_callback(PrinterCallback)  # it writes to standard output
        trainer.train()
    if not all(weight.isfinite().all() for weight in backbone.parameters() if weight.requires_grad):
        raise InputError("Training diverged: LoRA's weights are not finite. Lower training.learning_rate.")
    return [round(entry["loss"], 4) for entry in trainer.state.log_history if "loss" in entry]
