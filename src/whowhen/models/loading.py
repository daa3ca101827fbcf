"""Load a base model's parts, with failures turned into messages. No code or pickle is ever loaded."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoTokenizer,
    BitsAndBytesConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME
from transformers.utils.hub import cached_file

from whowhen import ranks
from whowhen.errors import InputError, gist
from whowhen.files import read_json
from whowhen.hardware import device_and_dtype, shards_weights
from whowhen.models.cpu_kernels import use_onednn
from whowhen.models.packing import ARCHITECTURES
from whowhen.models.zero3 import sharded_loading
from whowhen.recipe import Recipe

if TYPE_CHECKING:
    from peft import PeftModel


def _import_bitsandbytes() -> None:
    """PEFT imports it wherever it is installed, and on some processors it then fetches code from the Hub."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if find_spec("bitsandbytes"):
        with patch("kernels.get_kernel", None):
            import_module("bitsandbytes")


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
    except torch.OutOfMemoryError:
        raise InputError(
            f"{name}: doesn't fit in this GPU's memory. Use --hardware qlora or zero3."
        ) from None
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


def load_config(recipe: Recipe) -> Any:
    """A classifier's stops at the last layer that is read."""
    with _loading(recipe.model):
        config = AutoConfig.from_pretrained(recipe.model, **_options(recipe))
    if recipe.kind == "classifier":
        _check_config(config, recipe)
        config.num_hidden_layers = recipe.head.layers[-1]
        if getattr(config, "layer_types", None):
            config.layer_types = config.layer_types[: config.num_hidden_layers]
    elif recipe.training.batch_tokens and (
        config.model_type not in ARCHITECTURES or getattr(config, "sliding_window", None)
    ):
        raise InputError(
            f"{recipe.model}: its attention can't keep a batch's examples apart. Set training.batch_tokens=0."
        )
    return config


def _weight_files(recipe: Recipe) -> list[str]:
    fetch: Any = partial(cached_file, recipe.model, revision=recipe.revision)
    if index := fetch(SAFE_WEIGHTS_INDEX_NAME, _raise_exceptions_for_missing_entries=False):
        return [fetch(name) for name in sorted(set(read_json(Path(index))["weight_map"].values()))]
    if whole := fetch(SAFE_WEIGHTS_NAME, _raise_exceptions_for_missing_entries=False):
        return [whole]
    raise ValueError("it has no safetensors weights")


def fingerprint(recipe: Recipe) -> str:
    """Tells base models apart by a sample of each weight that the recipe uses.

    It reads the files, so it is the same however the model is then rounded, quantised or sharded.
    """
    config, samples = load_config(recipe), {}
    classifier = recipe.kind == "classifier"
    with _loading(recipe.model):
        for path in _weight_files(recipe):
            with safe_open(path, "pt") as file:
                for name in file.keys():  # noqa: SIM118 (not a dict)
                    layer = re.search(r"layers\.(\d+)\.", name)
                    if name.startswith("lm_head.") and (classifier or config.tie_word_embeddings):
                        continue
                    if classifier and layer and int(layer[1]) >= config.num_hidden_layers:
                        continue
                    weight = file.get_tensor(name).flatten()
                    sample = weight[:: max(1, len(weight) // 1024)]
                    samples[name] = sample.bfloat16().float().numpy().tobytes()
    return hashlib.sha256(b"".join(samples[name] for name in sorted(samples))).hexdigest()[:16]


def _load_frozen(auto_class: Any, recipe: Recipe, **options: Any) -> PreTrainedModel:
    _import_bitsandbytes()
    device, dtype = device_and_dtype(recipe.hardware)
    if recipe.hardware.quantization == "nf4":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    if not shards_weights(recipe.hardware):
        options["device_map"] = {"": device}
    config = load_config(recipe)
    with _loading(recipe.model), sharded_loading(recipe.hardware, dtype):
        model, report = auto_class.from_pretrained(
            recipe.model,
            config=config,
            dtype=dtype,
            use_safetensors=True,
            use_kernels=False,  # they are code from the Hub
            output_loading_info=True,
            **options,
            **_options(recipe),
        )
        # The sharded loader counts a tied weight as missing.
        if missing := set(report["missing_keys"]) - set(model.all_tied_weights_keys):
            raise ValueError(f"its weights lack {min(missing)}")
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            # Or one pass in evaluation mode repacks the 4-bit weights, and later gradients are wrong.
            module.support_avx512bf16_for_cpu = False
    if not ranks.launched():  # DeepSpeed has its own way with linear layers
        use_onednn(model)
    frozen: PreTrainedModel = model.requires_grad_(False).eval()
    return frozen


def load_decoder(recipe: Recipe) -> PreTrainedModel:
    """The base model without its vocabulary head or the layers above the last one read."""
    return _load_frozen(AutoModel, recipe)


def load_chat_model(recipe: Recipe) -> PreTrainedModel:
    return _load_frozen(AutoModelForCausalLM, recipe)


def tuned_layers(recipe: Recipe, config: Any) -> range:
    depth = config.get_text_config().num_hidden_layers
    return range(max(0, depth - (recipe.lora.last_layers or depth)), depth)


def add_lora(model: PreTrainedModel, recipe: Recipe) -> "PeftModel":
    from peft import LoraConfig, PeftModel, get_peft_model

    config = LoraConfig(
        **recipe.lora.model_dump(exclude={"last_layers"}),
        layers_to_transform=list(tuned_layers(recipe, model.config)),
        layers_pattern="layers",
        task_type="FEATURE_EXTRACTION" if recipe.kind == "classifier" else "CAUSAL_LM",
    )
    try:
        lora = get_peft_model(model, config, revision=base_revision(recipe))
    except ValueError as error:
        raise InputError(
            f"{recipe.model}: takes no LoRA ({gist(error)}). Name a Llama or Qwen model."
        ) from None
    assert isinstance(lora, PeftModel)
    return lora
