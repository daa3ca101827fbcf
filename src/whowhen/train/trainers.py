"""What every transformers and TRL trainer here shares."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import PrinterCallback, Trainer, TrainerCallback

from whowhen.errors import InputError
from whowhen.progress import progress
from whowhen.recipe import TrainingSettings


@contextmanager
def trainer_arguments(
    settings: TrainingSettings, device: torch.device, seed: int
) -> Iterator[dict[str, Any]]:
    """Examples go through one at a time, so none is padded."""
    with tempfile.TemporaryDirectory(prefix="whowhen-") as scratch:
        yield {
            "output_dir": scratch,
            **settings.model_dump(),
            "per_device_train_batch_size": 1,
            "seed": seed,
            "use_cpu": device.type == "cpu",
            "bf16": False,  # The weights have their precision already, and TRL's default would add autocast.
            "activation_checkpointing": False,
            "dataloader_pin_memory": False,
            "remove_unused_columns": False,
            "save_strategy": "no",
            "logging_steps": 1,
            "report_to": "none",
            "disable_tqdm": True,
        }


class _Progress(TrainerCallback):
    def __init__(self, description: str) -> None:
        self.description = description

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar = progress(self.description, total=state.max_steps)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


def run_trainer(trainer: Trainer, description: str) -> list[dict[str, float]]:
    """Train in place, and return what each optimiser step logged."""
    # DataParallel can't split a batch of one, so one process keeps to one GPU.
    trainer.args._n_gpu = min(trainer.args.n_gpu, 1)
    trainer._train_batch_size = trainer.args.train_batch_size
    trainer.remove_callback(PrinterCallback)  # it writes to standard output
    trainer.add_callback(_Progress(description))
    trainer.train()
    assert trainer.model is not None
    if not all(weight.isfinite().all() for weight in trainer.model.parameters() if weight.requires_grad):
        raise InputError("Training diverged: LoRA's weights are not finite. Lower the learning rate.")
    return [entry for entry in trainer.state.log_history if "loss" in entry]
