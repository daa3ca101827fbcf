"""Load a base model's parts, with failures turned into messages. No code or pickle is ever loaded."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from whowhen.errors import InputError, gist
from whowhen.recipe import Hardware, Recipe

if TYPE_CHECKING:
    from peft import PeftModel

ARCHITECTURES = ("llama", "qwen2", "qwen3")


def _without_bar(factory: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


@contextmanager
def _loading(name: str) -> Iterator[None]:
    verbosity = transformers.logging.get_verbosity()
    # The load report would list every layer that is dropped on purpose.
    transformers.logging.set_verbosity(logging.ERROR)
    hook = transformers.logging.set_tqdm_hook(_without_bar)
    try:
        yield
    except Exception as error:  # The Hub client, its HTTP library and safetensors share no narrower class.
        cure = (
            "The folder needs config.json, tokenizer.json and safetensors weights."
            if Path(name).is_dir()
            else "Check the name and the network (a gated model needs `hf auth login`), or name a folder."
        )
        raise InputError(f"{name}: can't load this model ({gist(error)}). {cure}") from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _options(recipe: Recipe) -> dict[str, Any]:
    return {"revision": recipe.revision, "trust_remote_code": False}


def load_tokenizer(recipe: Recipe) -> PreTrainedTokenizerBase:
    with _loading(recipe.model):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(recipe.model, **_options(recipe))
        # Without its files, transformers makes an empty tokenizer and says nothing.
        if len(tokenizer) <= len(tokenizer.get_added_vocab()):
            raise ValueError("its tokenizer has no vocabulary")
    return tokenizer


def base_revision(recipe: Recipe) -> str | None:
    """The Hub commit that a loaded model came from, which stays put when its branch moves on."""
    if Path(recipe.model).is_dir():
        return None
    path = try_to_load_from_cache(recipe.model, "config.json", revision=recipe.revision)
    return Path(path).parent.name if isinstance(path, str) else recipe.revision


def device_and_dtype(hardware: Hardware) -> tuple[torch.device, torch.dtype]:
    cuda = hardware.device != "cpu" and torch.cuda.is_available()
    if hardware.device == "cuda" and not cuda:
        raise InputError("hardware.device is cuda, but torch finds no GPU. Set hardware.device=auto.")
    if cuda:
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        # Emulated bf16 is far slower than fp32.
        native = any(torch.cpu.get_capabilities().get(flag) for flag in ("avx512_bf16", "amx_bf16", "bf16"))
    bf16 = native if hardware.dtype == "auto" else hardware.dtype == "bfloat16"
    return torch.device("cuda" if cuda else "cpu"), torch.bfloat16 if bf16 else torch.float32


def _check_config(config: Any, recipe: Recipe) -> None:
    if config.model_type not in ARCHITECTURES:
        raise InputError(
            f"{recipe.model}: a {config.model_type} model. Name one of the types {', '.join(ARCHITECTURES)}."
        )
    if recipe.head.layers[-1] > config.num_hidden_layers:
        raise InputError(
            f"{recipe.model}: has {config.num_hidden_layers} layers, but head.layers reads layer "
            f"{recipe.head.layers[-1]}. Lower head.layers."
        )
    reach = min(config.max_position_embeddings, getattr(config, "sliding_window", None) or 2**31)
    if recipe.input.window_tokens > reach:
        raise InputError(
            f"{recipe.model}: attends to {reach} tokens at most. Lower input.window_tokens to that."
        )


def _load_frozen(auto_class: Any, recipe: Recipe, **options: Any) -> PreTrainedModel:
    device, dtype = device_and_dtype(recipe.hardware)
    with _loading(recipe.model):
        model, report = auto_class.from_pretrained(
            recipe.model,
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
            **options,
            **_options(recipe),
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    frozen: PreTrainedModel = model.to(device).requires_grad_(False).eval()
    return frozen


def load_decoder(recipe: Recipe) -> PreTrainedModel:
    """The base model without its vocabulary head or the layers above the last one read."""
    with _loading(recipe.model):
        config = AutoConfig.from_pretrained(recipe.model, **_options(recipe))
    _check_config(config, recipe)
    config.num_hidden_layers = recipe.head.layers[-1]
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    return _load_frozen(AutoModel, recipe, config=config, attn_implementation="sdpa")


def load_chat_model(recipe: Recipe) -> PreTrainedModel:
    return _load_frozen(AutoModelForCausalLM, recipe)


def add_lora(model: PreTrainedModel, recipe: Recipe, depth: int, task_type: str) -> "PeftModel":
    from peft import LoraConfig, PeftModel, get_peft_model

    config = LoraConfig(
        **recipe.lora.model_dump(exclude={"last_layers"}),
        layers_to_transform=list(range(max(0, depth - recipe.lora.last_layers), depth)),
        layers_pattern="layers",
        task_type=task_type,
    )
    try:
        lora = get_peft_model(model, config, revision=base_revision(recipe))
    except ValueError as error:
        raise InputError(
            f"{recipe.model}: takes no LoRA ({gist(error)}). Name a Llama or Qwen model."
        ) from None
    assert isinstance(lora, PeftModel)
    return lora


def fingerprint(model: PreTrainedModel) -> str:
    """Tells base models apart by a sample of each weight, whichever precision they were loaded in."""
    total = hashlib.sha256()
    for _, weight in sorted(model.named_parameters()):
        sample = weight.detach().flatten()[:: max(1, weight.numel() // 1024)]
        total.update(sample.bfloat16().float().cpu().numpy().tobytes())
    return total.hexdigest()[:16]
