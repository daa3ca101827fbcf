"""Where a recipe puts LoRA in a model."""

import logging
import re
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from torch import nn
from transformers import PreTrainedModel

from whowhen.errors import InputError, gist
from whowhen.models.backbone.families import text_model
from whowhen.recipe.settings import EVERY_PROJECTION, LLAMA_PROJECTIONS, Recipe

if TYPE_CHECKING:
    from peft import PeftModel


def import_bitsandbytes() -> None:
    """Import it before PEFT does, without the code that it fetches from the Hub on some processors."""
    logging.getLogger("bitsandbytes.backends.cpu.ops").setLevel(logging.ERROR)
    if find_spec("bitsandbytes"):
        with patch("kernels.get_kernel", None):
            import_module("bitsandbytes")


def tuned_layers(recipe: Recipe, config: Any) -> range:
    depth = config.get_text_config().num_hidden_layers
    return range(max(0, depth - (recipe.lora.last_layers or depth)), depth)


def _leaf(name: str, parts: int = 1) -> str:
    return ".".join(name.split(".")[-parts:])


def _projections(model: PreTrainedModel, layers: range) -> tuple[list[str], list[str]]:
    """In those layers of the text model: the linear modules, and the experts' stacked weights."""
    text = text_model(model)
    own = {id(part) for index in layers for part in text.get_submodule(f"layers.{index}").modules()}
    modules = {name: module for name, module in model.named_modules() if id(module) in own}
    return [name for name, module in modules.items() if isinstance(module, nn.Linear)], [
        f"{name}.{inner}"
        for name, module in modules.items()
        for inner, weight in module.named_parameters(recurse=False)
        if name.endswith(".experts") and len(getattr(weight, "ds_shape", weight.shape)) == 3
    ]


def _targets(model: PreTrainedModel, recipe: Recipe, layers: range) -> dict[str, Any]:
    asked = set(recipe.lora.target_modules)
    if recipe.kind == "generator" and asked <= set(LLAMA_PROJECTIONS):
        # As stored generators have it: PEFT passes over absent names, and maps these to experts itself.
        return {"target_modules": sorted(asked)}
    if not hasattr(text_model(model), "layers"):
        # A generator of another layout, such as OPT's, where PEFT must find the names.
        return {"target_modules": LLAMA_PROJECTIONS if EVERY_PROJECTION in asked else sorted(asked)}
    linear, experts = _projections(model, layers)
    if EVERY_PROJECTION not in asked:
        present = {_leaf(name).lower() for name in (*linear, *experts)}
        if absent := asked - present:
            raise InputError(
                f"{recipe.model}: has no {min(absent)} in the layers that get LoRA. Set lora.target_modules "
                f"to {EVERY_PROJECTION}, or to some of {', '.join(sorted(present))}."
            )
        linear, experts = ([n for n in names if _leaf(n).lower() in asked] for names in (linear, experts))
    if not experts and not any(name.endswith(".experts") for name, _ in model.named_modules()):
        return {"target_modules": sorted({_leaf(name) for name in linear})}
    # PEFT would take a bare `down_proj` for the experts of every layer.
    return {"target_modules": sorted({_leaf(name, 2) for name in linear}), "target_parameters": experts}


def lora_options(model: PreTrainedModel, recipe: Recipe) -> dict[str, Any]:
    """Return the arguments of `peft.LoraConfig` for this model and recipe."""
    layers = tuned_layers(recipe, model.config)
    options = recipe.lora.model_dump(exclude={"last_layers"}) | _targets(model, recipe, layers)
    if options.get("target_parameters"):
        for name in ("use_dora", "lora_dropout"):
            if options.get(name):
                raise InputError(
                    f"{recipe.model}: PEFT can't give its experts lora.{name}. Leave that out, or set "
                    "lora.target_modules=[q_proj,k_proj,v_proj,o_proj]."
                )
    if text_model(model) is not model.base_model:  # a vision tower's layers have the same names
        names = options.get("exclude_modules") or []
        patterns = [names] if isinstance(names, str) else [rf"(.*\.)?{re.escape(name)}" for name in names]
        options["exclude_modules"] = "|".join([r"(?!(.*\.)?language_model\.).*", *patterns])
    return options | {
        "layers_to_transform": list(layers),
        "layers_pattern": "layers",
        "task_type": "FEATURE_EXTRACTION" if recipe.kind == "classifier" else "CAUSAL_LM",
    }


def with_lora(model: PreTrainedModel, recipe: Recipe, revision: str | None = None) -> "PeftModel":
    from peft import LoraConfig, PeftModel, get_peft_model

    import_bitsandbytes()
    options = lora_options(model, recipe)
    try:
        lora = get_peft_model(model, LoraConfig(**options), revision=revision)
    except (ValueError, re.error) as error:
        raise InputError(
            f"{recipe.model}: takes no LoRA with these settings ({gist(error)}). Change those under `lora`, "
            "or name a family that docs/recipes.md lists."
        ) from None
    assert isinstance(lora, PeftModel)
    return lora
