"""What a recipe's hardware settings mean here, and which can't work. torch is imported only when needed."""

import os
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any

from whowhen.errors import InputError
from whowhen.recipe.settings import Hardware, Recipe
from whowhen.runtime import gpu, processor, ranks
from whowhen.runtime.bundled import RECIPES
from whowhen.runtime.files import read_json

if TYPE_CHECKING:
    import torch

_EXTRA = "Install it with `pip install '.[gpu]'` in the checkout."
# The recipe and the launcher decide these. DeepSpeed would otherwise train in another way than they say.
_OURS = ("train_batch_size", "train_micro_batch_size_per_gpu", "gradient_accumulation_steps")
_AUTO = dict.fromkeys((*_OURS, "gradient_clipping"), "auto") | {
    name: {"enabled": "auto"} for name in ("bf16", "fp16")
}


def deepspeed_config(hardware: Hardware) -> dict[str, Any] | None:
    if hardware.deepspeed is None:
        return None
    built_in = {path.stem: path for path in sorted((RECIPES / "deepspeed").glob("*.json"))}
    path = built_in.get(hardware.deepspeed.strip().lower(), Path(hardware.deepspeed).expanduser())
    if not path.is_file():
        raise InputError(
            f"{hardware.deepspeed}: no such DeepSpeed config. Set hardware.deepspeed to a JSON file or one "
            f"of {', '.join(built_in)}."
        )
    config = read_json(path)
    zero = config.get("zero_optimization") if isinstance(config, dict) else None
    if not isinstance(zero, dict) or str(zero.get("stage")).strip() not in ("1", "2", "3"):
        raise InputError(f"{path}, key zero_optimization.stage: should be 1, 2 or 3.")
    for key in ("optimizer", "scheduler", *_AUTO):
        value = config.get(key, "auto")
        if (value.get("enabled") if isinstance(value, dict) else value) != "auto":
            raise InputError(f"{path}, key {key}: the recipe decides this. Remove the key.")
    return {**config, **_AUTO, "zero_optimization": zero | {"stage": int(zero["stage"])}}


def zero_settings(hardware: Hardware) -> dict[str, Any]:
    settings: dict[str, Any] = (deepspeed_config(hardware) or {}).get("zero_optimization", {"stage": 0})
    return settings


def shards_weights(hardware: Hardware) -> bool:
    return bool(zero_settings(hardware)["stage"] == 3)


def gpu_at_hand(hardware: Hardware) -> bool:
    """Whether the work is for a GPU that this machine has. A dry run may be for another machine's."""
    import torch

    return torch.cuda.is_available() and device_and_dtype(hardware)[0].type == "cuda"


def device_and_dtype(hardware: Hardware) -> tuple["torch.device", "torch.dtype"]:
    import torch

    int8 = hardware.quantization == "int8"
    if int8 and (hardware.device == "cuda" or not processor.fast_int8()):
        raise InputError(
            "hardware.quantization: int8 runs only on an x86 CPU with VNNI. Set hardware.quantization=none."
        )
    cuda = hardware.device != "cpu" and not int8 and torch.cuda.is_available()
    if hardware.device == "cuda" and not cuda:
        raise InputError("hardware.device is cuda, but torch finds no GPU. Pass --hardware cpu.")
    if cuda and ranks.local_index() >= torch.cuda.device_count():
        raise InputError(f"This node has {torch.cuda.device_count()} GPUs. Start one rank for each, at most.")
    if cuda and (problem := gpu.missing_kernels()):
        if hardware.device == "cuda" or ranks.launched():
            raise InputError(f"{problem}. Install a build of torch that has them, or pass --hardware cpu.")
        gpu.warn_of_unused(problem)
        cuda = False
    native = torch.cuda.is_bf16_supported(including_emulation=False) if cuda else processor.fast_bf16()
    bf16 = native if hardware.dtype == "auto" else hardware.dtype == "bfloat16"
    device = torch.device("cuda", ranks.local_index()) if cuda else torch.device("cpu")
    return device, torch.bfloat16 if bf16 else torch.float32


def check_settings(hardware: Hardware) -> None:
    """What could work on no machine."""
    if shards_weights(hardware) and hardware.quantization == "nf4":
        raise InputError(
            "hardware.quantization: ZeRO-3 can't shard 4-bit weights. Set hardware.deepspeed=zero2, or "
            "hardware.quantization=none."
        )


def _check_extra(hardware: Hardware) -> None:
    if hardware.quantization == "nf4" and not find_spec("bitsandbytes"):
        raise InputError(f"hardware.quantization: nf4 needs bitsandbytes. {_EXTRA}")
    if hardware.deepspeed and not find_spec("deepspeed"):
        raise InputError(f"hardware.deepspeed: DeepSpeed is not installed. {_EXTRA}")


def start(hardware: Hardware) -> None:
    """Refuse what can't work here, before anything is downloaded, and meet the other ranks."""
    check_settings(hardware)
    _check_extra(hardware)
    if hardware.deepspeed and not ranks.launched():
        raise InputError(
            "hardware.deepspeed: needs a launcher, even for one rank. Put `torchrun --nproc_per_node N -m` "
            "before `whowhen`."
        )
    if hardware.device == "cuda" or ranks.launched():
        ranks.join(device_and_dtype(hardware)[0].type == "cuda")


def _check_grpo(recipe: Recipe) -> None:
    options, on_gpu = recipe.grpo.passed_on(), gpu_at_hand(recipe.hardware)
    if options.get("use_vllm") and not (on_gpu or recipe.hardware.device == "cuda"):
        raise InputError("grpo.use_vllm: needs a GPU, and this training is on the CPU. Leave it out.")
    compilers = [os.environ["CC"]] if os.environ.get("CC") else ["gcc", "clang"]  # where Triton looks
    if on_gpu and find_spec("triton") and not any(map(which, compilers)):
        raise InputError(
            f"GRPO on a GPU runs Triton, which needs a C compiler, and there is no {' or '.join(compilers)}. "
            "Install gcc and Python's headers, or set CC."
        )


def check_training(recipe: Recipe) -> None:
    """Refuse a training that can't work here. A dry run calls this too, perhaps far from its GPUs."""
    check_settings(recipe.hardware)
    passes = recipe.training.gradient_accumulation_steps
    if recipe.training.num_train_epochs and passes < ranks.count():
        raise InputError(
            f"training.gradient_accumulation_steps: {passes} passes a step would leave some of the "
            f"{ranks.count()} ranks idle. Raise it to {ranks.count()}."
        )
    for settings in (recipe.training, recipe.sft, recipe.grpo):
        for key, package in {"use_vllm": "vllm", "use_liger_kernel": "liger_kernel"}.items():
            if settings.passed_on().get(key) and not find_spec(package):
                raise InputError(f"{settings.section}.{key}: needs {package}. Install it, or leave this out.")
    if recipe.monitor.report_to:
        from transformers.integrations.integration_utils import get_available_reporting_integrations

        installed = get_available_reporting_integrations()  # type: ignore[no-untyped-call,unused-ignore]
        if missing := [name for name in recipe.monitor.report_to if name not in installed]:
            raise InputError(
                f"monitor.report_to: {missing[0]!r} is not an installed reporter of transformers, such as "
                "tensorboard, wandb or mlflow. Install it, or leave it out."
            )
    # A dry run for another machine's GPUs needs none of their packages.
    if recipe.hardware.device != "cuda" or gpu_at_hand(recipe.hardware):
        _check_extra(recipe.hardware)
    if recipe.grpo.max_steps:
        _check_grpo(recipe)


def start_training(recipe: Recipe) -> None:
    check_training(recipe)
    # Only now is the number of ranks certain, since a dry run needs no launcher.
    if ranks.count() % (group := recipe.grpo.passed_on().get("vllm_tensor_parallel_size") or 1):
        raise InputError(
            f"grpo.vllm_tensor_parallel_size: {group} doesn't divide the {ranks.count()} ranks. Change it."
        )
    start(recipe.hardware)
