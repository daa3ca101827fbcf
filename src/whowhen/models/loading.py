"""Load a base model's parts, with failures turned into messages. No code or pickle is ever loaded."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from whowhen.errors import InputError, gist
from whowhen.recipe import Hardware, Recipe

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


def load_decoder(recipe: Recipe) -> PreTrainedModel:
    """The base model, frozen, without its vocabulary head or the layers above the last one read."""
    device, dtype = device_and_dtype(recipe.hardware)
    with _loading(recipe.model):
        config = AutoConfig.from_pretrained(recipe.model, **_options(recipe))
    _check_config(config, recipe)
    config.num_hidden_layers = recipe.head.layers[-1]
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[: config.num_hidden_layers]
    with _loading(recipe.model):
        decoder, report = AutoModel.from_pretrained(
            recipe.model,
            config=config,
            dtype=dtype,
            attn_implementation="sdpa",
            use_safetensors=True,
            output_loading_info=True,
            **_options(recipe),
        )
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    frozen: PreTrainedModel = decoder.to(device).requires_grad_(False).eval()
    return frozen
