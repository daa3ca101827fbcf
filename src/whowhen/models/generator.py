"""Load a chat model's weights, as they come or with a generator's adapter."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from transformers import PreTrainedModel

from whowhen.errors import InputError
from whowhen.models.backbone.base_model import (
    add_lora,
    fingerprint,
    load_chat_model,
    load_config,
    load_tokenizer,
)
from whowhen.models.budget import Cutter
from whowhen.models.chat.prompts import answer_tokens
from whowhen.models.lora_files import load_lora
from whowhen.models.manifest import Manifest, read_manifest, stored_recipe
from whowhen.recipe.settings import Recipe


def chat_cutter(recipe: Recipe) -> Cutter:
    """Return a cutter whose prompts leave room for an answer in the model's context window."""
    tokenizer = load_tokenizer(recipe)
    if not tokenizer.chat_template:
        raise InputError(f"{recipe.model}: has no chat template. Name a chat or instruct model.")
    context = getattr(load_config(recipe).get_text_config(), "max_position_embeddings", 2**31)
    budget = min(recipe.input.prompt_tokens, context - answer_tokens(recipe.input))
    if budget < 1:
        raise InputError(
            f"{recipe.model}: its {context} tokens of context leave no room for a prompt. Lower "
            "input.thinking_tokens or input.analysis_tokens."
        )
    return Cutter(tokenizer, recipe.input.model_copy(update={"prompt_tokens": budget}))


def load_chat(recipe: Recipe) -> tuple[PreTrainedModel, Cutter]:
    cutter = chat_cutter(recipe)
    return load_chat_model(recipe), cutter


@dataclass
class Generator:
    manifest: Manifest
    recipe: Recipe
    model: PeftModel
    cutter: Cutter


def load_generator(
    folder: Path, hardware: Mapping[str, Any] | None = None, changes: Mapping[str, Any] | None = None
) -> Generator:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    base, cutter = load_chat(recipe)
    model = add_lora(base, recipe)
    load_lora(folder, manifest, fingerprint(recipe), model)
    return Generator(manifest, recipe, model, cutter)
