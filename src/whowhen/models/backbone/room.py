"""Whether a model's weights fit on this GPU, from its config alone, so that none are downloaded in vain."""

from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import AutoModel, AutoModelForCausalLM

from whowhen.errors import InputError
from whowhen.models.backbone.load_faults import reading_model
from whowhen.recipe.hardware import device_and_dtype, gpu_at_hand, zero_settings
from whowhen.recipe.settings import Hardware, Recipe
from whowhen.runtime import ranks

_NF4_BYTES = 0.5 + 4 / 64  # and a scale for each block
_VLLM_SHARE = 0.3  # TRL's default for vllm_gpu_memory_utilization


class Widths(NamedTuple):
    """How many values a layer has for each token."""

    hidden: int
    queries: int  # of all heads
    keys: int  # and as many values
    inner: int  # inside the feed-forward part


def layer_widths(text_config: Any) -> Widths:
    hidden, heads = text_config.hidden_size, text_config.num_attention_heads
    head = getattr(text_config, "head_dim", None) or hidden // heads
    key_heads = getattr(text_config, "num_key_value_heads", heads)
    inner = getattr(text_config, "intermediate_size", 4 * hidden)
    return Widths(hidden, head * heads, head * key_heads, inner)


def without_weights(recipe: Recipe, config: Any) -> Any:
    auto_class: Any = AutoModel if recipe.kind == "classifier" else AutoModelForCausalLM
    with reading_model(recipe.model, "this model", "Name another."), torch.device("meta"):
        return auto_class.from_config(config)


def weight_bytes(model: Any, hardware: Hardware, size: int, rank_count: int) -> float:
    """Return what each device holds of the base, at `size` bytes for a weight that is not quantised."""
    text, zero = model.config.get_text_config(), zero_settings(hardware)
    in_layers = sum(
        module.weight.numel()
        for name, module in model.named_modules()
        if isinstance(module, nn.Linear) and ".layers." in f".{name}"
    )
    weights: float = size * sum(weight.numel() for weight in model.parameters())
    if hardware.quantization == "nf4":
        weights += in_layers * (_NF4_BYTES - size)
    if zero["stage"] == 3:
        offloaded = (zero.get("offload_param") or {}).get("device", "none") != "none"
        # Its shard, and whole copies of the embedding and of the layers in use.
        in_use = size * (2 * in_layers / text.num_hidden_layers + text.vocab_size * text.hidden_size)
        weights = in_use + (0 if offloaded else weights / rank_count)
    return weights


def require_weights_fit(recipe: Recipe, config: Any) -> None:
    if not gpu_at_hand(recipe.hardware):
        return
    device, dtype = device_and_dtype(recipe.hardware)
    needed = weight_bytes(without_weights(recipe, config), recipe.hardware, dtype.itemsize, ranks.count())
    if needed > (room := torch.cuda.mem_get_info(device)[1]):
        raise InputError(
            f"{recipe.model}: its weights need {needed / 1e9:.0f} GB on each GPU, which has "
            f"{room / 1e9:.0f}. Use --hardware qlora, zero3 with more ranks, zero3-offload or cpu."
        )


def require_vllm_fits(recipe: Recipe, config: Any) -> None:
    """Unless it is a server, vLLM loads a 16-bit copy of its own into its share of each GPU."""
    options = recipe.grpo.passed_on()
    is_beside = recipe.grpo.max_steps and options.get("use_vllm") and options.get("vllm_mode") != "server"
    if not is_beside or not gpu_at_hand(recipe.hardware):
        return
    whole = weight_bytes(without_weights(recipe, config), Hardware(), 2, 1)
    needed = whole / options.get("vllm_tensor_parallel_size", 1)
    card = torch.cuda.mem_get_info(device_and_dtype(recipe.hardware)[0])[1]
    if needed > (room := card * options.get("vllm_gpu_memory_utilization", _VLLM_SHARE)):
        raise InputError(
            f"grpo.use_vllm: vLLM's copy of {recipe.model} needs {needed / 1e9:.0f} GB on each GPU, and its "
            f"share is {room / 1e9:.0f}. Raise grpo.vllm_gpu_memory_utilization or "
            "grpo.vllm_tensor_parallel_size, or set grpo.vllm_mode=server."
        )
