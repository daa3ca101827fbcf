"""Load a base model's parts, with failures turned into messages. No code or pickle is ever loaded."""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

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

from whowhen.errors import InputError
from whowhen.models.backbone.families import FAMILIES, is_causal, steady_positions
from whowhen.models.backbone.kernels import use_fused_attention, use_onednn
from whowhen.models.backbone.load_faults import reading_model
from whowhen.models.backbone.lora import import_bitsandbytes, lora_options, with_lora
from whowhen.models.backbone.packing import part_recurrences
from whowhen.models.backbone.room import require_weights_fit
from whowhen.models.backbone.zero3 import sharded_loading
from whowhen.recipe.hardware import device_and_dtype, shards_weights
from whowhen.recipe.settings import Recipe
from whowhen.runtime import ranks
from whowhen.runtime.files import read_json

if TYPE_CHECKING:
    from peft import PeftModel


def _without_bar(factory: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


def _cure(name: str) -> str:
    if Path(name).is_dir():
        return "The folder needs config.json, tokenizer.json and safetensors weights."
    return "Check the name and the network (a gated model needs `hf auth login`), or name a folder."


def _unfit(name: str, problem: str) -> InputError:
    return InputError(f"{name}: can't load this model ({problem}). {_cure(name)}")


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence a library's loading call, and turn its failures into messages. Put none of our code in it."""
    verbosity = transformers.logging.get_verbosity()
    # The load report would list every layer that is dropped on purpose.
    transformers.logging.set_verbosity(logging.ERROR)
    hook = transformers.logging.set_tqdm_hook(_without_bar)
    try:
        with reading_model(name, "this model", _cure(name)):
            yield
    except torch.OutOfMemoryError:
        raise InputError(
            f"{name}: doesn't fit in this GPU's memory. Use --hardware qlora or zero3."
        ) from None
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _options(recipe: Recipe) -> dict[str, Any]:
    return {"revision": recipe.revision, "trust_remote_code": False}


def load_tokenizer(recipe: Recipe) -> PreTrainedTokenizerBase:
    options = _options(recipe)
    with _loading(recipe.model):
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(recipe.model, **options)
    # Without its files, transformers makes an empty tokenizer and says nothing.
    if len(tokenizer) <= len(tokenizer.get_added_vocab()):
        raise _unfit(recipe.model, "its tokenizer has no vocabulary")
    return tokenizer


def base_revision(recipe: Recipe) -> str | None:
    """The Hub commit that a loaded model came from, which stays put when its branch moves on."""
    if Path(recipe.model).is_dir():
        return None
    path = try_to_load_from_cache(recipe.model, "config.json", revision=recipe.revision)
    return Path(path).parent.name if isinstance(path, str) else recipe.revision


def _check_classifier(config: Any, recipe: Recipe) -> None:
    if config.model_type not in FAMILIES:
        raise InputError(
            f"{recipe.model}: a {config.model_type} model. Name one of the types {', '.join(FAMILIES)}."
        )
    if recipe.head.layers[-1] > (depth := config.get_text_config().num_hidden_layers):
        raise InputError(
            f"{recipe.model}: has {depth} layers, but head.layers reads layer "
            f"{recipe.head.layers[-1]}. Lower head.layers."
        )
    if recipe.input.window_tokens > (reach := steady_positions(config)):
        raise InputError(
            f"{recipe.model}: attends to {reach} tokens at most. Lower input.window_tokens to that."
        )
    walks = {"step_by_step", "hybrid"} & set(recipe.protocol.strategies)
    if walks and not is_causal(config) and not recipe.head.signals:  # with signals, a walk reads no states
        raise InputError(
            f"{recipe.model}: an encoder, whose states see later steps, so it can't learn {min(walks)}. "
            "Set protocol.strategies=[all_at_once,binary_search]."
        )


def _check_generator(config: Any, recipe: Recipe) -> None:
    if not is_causal(config):
        raise InputError(f"{recipe.model}: an encoder, which writes no text. Train it as `kind: classifier`.")
    if not recipe.training.batch_tokens:
        return
    if config.model_type not in FAMILIES:
        raise InputError(
            f"{recipe.model}: its attention can't keep a batch's examples apart. Set training.batch_tokens=0."
        )
    reach = steady_positions(config)
    if reach < min(recipe.training.batch_tokens, config.get_text_config().max_position_embeddings):
        raise InputError(
            f"{recipe.model}: an example of over {reach} tokens would rescale the positions of the others "
            "in its batch. Lower training.batch_tokens to that."
        )


def load_config(recipe: Recipe) -> Any:
    """Load and check the model's config. For a classifier, drop the layers above the last one read."""
    options = _options(recipe)
    with _loading(recipe.model):
        config = AutoConfig.from_pretrained(recipe.model, **options)
    if recipe.kind == "classifier":
        _check_classifier(config, recipe)
        text = config.get_text_config()
        text.num_hidden_layers = recipe.head.layers[-1]
        if getattr(text, "layer_types", None):
            text.layer_types = text.layer_types[: text.num_hidden_layers]
    else:
        _check_generator(config, recipe)
    return config


def _weight_files(recipe: Recipe) -> list[str]:
    def fetch(name: str, required: bool = False) -> Any:
        with _loading(recipe.model):
            return cached_file(
                recipe.model, name, revision=recipe.revision, _raise_exceptions_for_missing_entries=required
            )

    if index := fetch(SAFE_WEIGHTS_INDEX_NAME):
        match read_json(Path(index)):
            case {"weight_map": dict(shards)} if all(isinstance(name, str) for name in shards.values()):
                return [fetch(name, required=True) for name in sorted(set(shards.values()))]
        raise _unfit(recipe.model, f"{SAFE_WEIGHTS_INDEX_NAME} has no weight_map")
    if whole := fetch(SAFE_WEIGHTS_NAME):
        return [whole]
    raise _unfit(recipe.model, "it has no safetensors weights")


def fingerprint(recipe: Recipe) -> str:
    """Tells base models apart by a sample of each weight that the recipe uses.

    It reads the files, so it is the same however the model is then rounded, quantised or sharded.
    """
    config, samples = load_config(recipe), {}
    classifier = recipe.kind == "classifier"
    for path in _weight_files(recipe):
        with _loading(recipe.model):
            file = safe_open(path, "pt")  # it checks the header, and the file's length against it
        with file:
            for name in file.keys():  # noqa: SIM118 (not a dict)
                layer = re.search(r"layers\.(\d+)\.", name)
                if name.startswith("lm_head.") and (classifier or config.tie_word_embeddings):
                    continue
                if classifier and layer and int(layer[1]) >= config.get_text_config().num_hidden_layers:
                    continue
                weight = file.get_tensor(name).flatten()
                sample = weight[:: max(1, len(weight) // 1024)]
                samples[name] = sample.bfloat16().float().numpy().tobytes()
    return hashlib.sha256(b"".join(samples[name] for name in sorted(samples))).hexdigest()[:16]


def _load_frozen(auto_class: Any, recipe: Recipe, **options: Any) -> PreTrainedModel:
    import_bitsandbytes()
    device, dtype = device_and_dtype(recipe.hardware)
    if device.type == "cuda":
        use_fused_attention()
    if recipe.hardware.quantization == "nf4":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    if not shards_weights(recipe.hardware):
        options["device_map"] = {"": device}
    config = load_config(recipe)
    require_weights_fit(recipe, config)
    options |= _options(recipe)
    with sharded_loading(recipe.hardware, dtype), _loading(recipe.model):
        model, report = auto_class.from_pretrained(
            recipe.model,
            config=config,
            dtype=dtype,
            use_safetensors=True,
            use_kernels=False,  # they are code from the Hub
            output_loading_info=True,
            **options,
        )
    # The sharded loader counts a tied weight as missing.
    if missing := set(report["missing_keys"]) - set(model.all_tied_weights_keys):
        raise _unfit(recipe.model, f"its weights lack {min(missing)}")
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            # Or one pass in evaluation mode repacks the 4-bit weights, and later gradients are wrong.
            module.support_avx512bf16_for_cpu = False
    part_recurrences(model)
    if not ranks.launched():  # DeepSpeed has its own way with linear layers
        use_onednn(model)
    frozen: PreTrainedModel = model.requires_grad_(False).eval()
    return frozen


def load_decoder(recipe: Recipe) -> PreTrainedModel:
    """The base model without its vocabulary head or the layers above the last one read."""
    decoder = _load_frozen(AutoModel, recipe)
    lora_options(decoder, recipe)  # refuses them now, and not after the logs have been read
    return decoder


def require_chat_precision(recipe: Recipe) -> None:
    if recipe.hardware.quantization == "int8":
        raise InputError(f"{recipe.model}: int8 is for classifiers only. Set hardware.quantization=none.")


def load_chat_model(recipe: Recipe) -> PreTrainedModel:
    require_chat_precision(recipe)
    return _load_frozen(AutoModelForCausalLM, recipe)


def add_lora(model: PreTrainedModel, recipe: Recipe) -> "PeftModel":
    return with_lora(model, recipe, base_revision(recipe))
