"""A model whose weights are shared out among the ranks, outside training."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import Any

import torch
from torch import nn
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config
from transformers.modeling_layers import GradientCheckpointingLayer

from whowhen.recipe.hardware import shards_weights, zero_settings
from whowhen.recipe.settings import Hardware
from whowhen.runtime import ranks


@contextmanager
def sharded_loading(hardware: Hardware, dtype: torch.dtype) -> Iterator[None]:
    """Under ZeRO-3, a model that is loaded within this is never whole on any one device."""
    settings = {
        "train_micro_batch_size_per_gpu": 1,
        "zero_optimization": zero_settings(hardware),
        "bf16": {"enabled": dtype == torch.bfloat16},
    }
    # transformers keeps only a weak reference to it.
    _config = HfDeepSpeedConfig(settings) if shards_weights(hardware) else None
    try:
        with redirect_stdout(sys.stderr):  # where DeepSpeed reports what it compiled
            yield
    finally:
        unset_hf_deepspeed_config()


def _units(module: nn.Module) -> Iterator[nn.Module]:
    """The decoder layers, and the other modules that hold weights, in the order of a pass."""
    if isinstance(module, GradientCheckpointingLayer) or list(module.parameters(recurse=False)):
        yield module
    else:
        for child in module.children():
            yield from _units(child)


@contextmanager
def in_step(model: nn.Module | None) -> Iterator[None]:
    """Lets each rank run as many passes of a sharded model as its own logs need.

    Gathering a layer takes every rank, and DeepSpeed hangs unless all run the same passes. So the ranks
    say which layer they want, and all help to gather the earliest, until none wants any.
    """
    if model is None or not any(hasattr(weight, "ds_id") for weight in model.parameters()):
        yield
        return
    from deepspeed.runtime.zero import GatheredParameters

    units, held = list(_units(model)), ExitStack()

    def wait_for(wanted: int) -> None:
        while (earliest := min(ranks.gather(wanted))) != wanted:
            with GatheredParameters(units[earliest].parameters()):
                pass

    def fetch(index: int, *_: Any) -> None:
        wait_for(index)
        held.enter_context(GatheredParameters(units[index].parameters()))

    with ExitStack() as hooks:
        for index, unit in enumerate(units):
            hooks.enter_context(unit.register_forward_pre_hook(partial(fetch, index)))
            hooks.enter_context(unit.register_forward_hook(lambda *_: held.close()))
        yield
    wait_for(len(units))
