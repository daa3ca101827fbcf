"""What every transformers and TRL trainer here shares."""

import gc
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, TypeVar

import torch
from torch import nn
from transformers import PrinterCallback, TrainerCallback, TrainingArguments
from transformers.integrations.deepspeed import unset_hf_deepspeed_config

from whowhen.errors import InputError, gist
from whowhen.recipe.hardware import deepspeed_config, device_and_dtype, zero_settings
from whowhen.recipe.settings import Recipe
from whowhen.runtime import ranks
from whowhen.runtime.jobs import UNFINISHED
from whowhen.runtime.progress import progress
from whowhen.training.best_weights import whole
from whowhen.training.checkpoints import Checkpointing
from whowhen.training.job import Training

History = list[dict[str, float]]
Config = TypeVar("Config", bound=TrainingArguments)


def recomputes(recipe: Recipe, cuda: bool) -> bool:
    asked = recipe.hardware.activation_checkpointing
    return cuda if asked is None else asked


def trainer_arguments(training: Training, validated: bool) -> dict[str, Any]:
    recipe = training.recipe
    device, dtype = device_and_dtype(recipe.hardware)
    return {
        "output_dir": str(training.folder),
        **recipe.training.model_dump(exclude={"batch_tokens", "validation_share", "keep_best"}),
        **recipe.monitor.model_dump(),
        "report_to": recipe.monitor.report_to or "none",
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": 1,
        "eval_strategy": "steps" if validated else "no",
        "eval_on_start": validated,
        "seed": training.seed,
        "use_cpu": device.type == "cpu",  # without it, each CPU rank believes that it is alone
        "deepspeed": deepspeed_config(recipe.hardware),
        # The weights have their precision already, but DeepSpeed must be told of it.
        "bf16": bool(recipe.hardware.deepspeed) and dtype == torch.bfloat16,
        "activation_checkpointing": recomputes(recipe, device.type == "cuda"),
        "ddp_find_unused_parameters": False,
        "ddp_broadcast_buffers": False,
        "dataloader_pin_memory": False,
        "remove_unused_columns": False,
        "logging_steps": 1,
        "logging_nan_inf_filter": False,
        "disable_tqdm": True,
    }


def configured(config_class: Callable[..., Config], arguments: dict[str, Any]) -> Config:
    try:
        config = config_class(**arguments)
    except ValueError as error:  # options that are each right, but don't go together or with this machine
        raise InputError(f"The trainer refuses the recipe's options ({gist(error)}). Change them.") from None
    # DataParallel can't split a pass, and TRL's trainers refuse it, so one process keeps to one GPU.
    config._n_gpu = min(config.n_gpu, 1)
    return config


class _Progress(TrainerCallback):
    def __init__(self, description: str) -> None:
        self.description = description

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar = progress(self.description, total=state.max_steps, done=state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.update()

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


class _FrozenInputs(TrainerCallback):
    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **_: Any) -> None:
        # Checkpointing asks for the embeddings' gradients, which drags the backward pass under LoRA's layers.
        if args.activation_checkpointing:
            model.disable_input_require_grads()


def trained_weights(model: nn.Module) -> list[nn.Parameter]:
    return [weight for weight in model.parameters() if weight.requires_grad]


def _take_from_deepspeed(engine: Any, weights: list[nn.Parameter]) -> None:
    """Leave every rank with the whole fp32 weights, and free the engine for the next stage or fold."""
    gathered = [whole(weight, deepspeed=True) for weight in weights]
    engine.destroy()
    unset_hf_deepspeed_config()
    for weight, values in zip(weights, gathered, strict=True):
        weight.data = values


def run_trainer(trainer: Checkpointing, training: Training, stage: str) -> History:
    """Train in place, from the last whole checkpoint if there is one, and return what was logged."""
    assert trainer.model is not None
    hardware, weights = training.recipe.hardware, trained_weights(trainer.model)
    if trainer.args.world_size != ranks.count() or trainer.is_deepspeed_enabled != bool(hardware.deepspeed):
        raise InputError(
            "The launcher's own settings override the recipe's hardware. Launch with torchrun, or with an "
            "accelerate config that has no DeepSpeed, and choose it with --hardware."
        )
    dtype = device_and_dtype(hardware)[1]
    if hardware.deepspeed:
        for weight in weights:  # It takes weights of one type, and keeps fp32 copies of its own.
            weight.data = weight.data.to(dtype)
    trainer.remove_callback(PrinterCallback)
    trainer.add_callback(_Progress(f"Training {stage}"))
    trainer.add_callback(_FrozenInputs())
    trainer.checkpoints = training.folder / UNFINISHED / stage.lower()
    zero = f" under ZeRO-{zero_settings(hardware)['stage']}" if hardware.deepspeed else ""
    trainer.layout = f"{ranks.count()} {trainer.args.device.type} ranks in {dtype}{zero}"
    checkpoint = ranks.on_first(trainer.latest_checkpoint)
    if checkpoint:
        trainer.args.eval_on_start = False  # or resuming would add a point to the validation curve
    with redirect_stdout(sys.stderr):  # where DeepSpeed and some reporters chatter
        trainer.train(checkpoint)
        if trainer.is_deepspeed_enabled:
            _take_from_deepspeed(trainer.model_wrapped, weights)
    if not all(weight.isfinite().all() for weight in weights):
        raise InputError("Training diverged: LoRA's weights are not finite. Lower the learning rate.")
    return trainer.state.log_history


def free_memory() -> None:
    """Trainers and their models refer to each other, so the next model would be loaded beside the last."""
    from accelerate.state import AcceleratorState

    AcceleratorState._reset_state(reset_partial_state=True)
    gc.collect()
    torch.cuda.empty_cache()


def curve(history: History, key: str) -> dict[int, float]:
    return {int(entry["step"]): round(entry[key], 4) for entry in history if key in entry}
