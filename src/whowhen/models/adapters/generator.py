"""Local chat models: as they come, or with a generator's adapter."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from peft import PeftModel
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from transformers import PreTrainedModel

from whowhen.errors import InputError, gist
from whowhen.models.adapters.manifest import (
    HEADS_FILE,
    Manifest,
    read_manifest,
    stored_recipe,
)
from whowhen.models.adapters.model_names import MERGED_NOTES
from whowhen.models.adapters.weights import load_weights, write_folder
from whowhen.models.backbone.base_model import (
    add_lora,
    fingerprint,
    load_chat_model,
    load_config,
    load_tokenizer,
)
from whowhen.models.budget import Cutter
from whowhen.models.chat.judge import ChatJudge
from whowhen.models.chat.local import LocalResponder
from whowhen.models.chat.prompts import answer_tokens
from whowhen.models.classifier.head import Head
from whowhen.recipe.settings import Recipe


def chat_cutter(recipe: Recipe) -> Cutter:
    """Its prompts leave room for an answer in the model's context window."""
    tokenizer = load_tokenizer(recipe)
    if not tokenizer.chat_template:
        raise InputError(f"{recipe.model}: has no chat template. Name a chat or instruct model.")
    context = getattr(load_config(recipe).get_text_config(), "max_position_embeddings", 2**31)
    budget = min(recipe.input.prompt_tokens, context - answer_tokens(recipe.input))
    if budget < 1:
        raise InputError(
            f"{recipe.model}: its {context} tokens of context leave no room for a prompt. Lower "
            "input.thinking_tokens or input.reason_tokens."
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
    ranker: Head  # the structure-only baseline, fitted on the same logs

    def judge(self) -> ChatJudge:
        return ChatJudge(LocalResponder(self.model.eval(), self.cutter), self.cutter)

    def heads(self) -> nn.ModuleDict:
        return nn.ModuleDict({"ranker": self.ranker})

    def save(self, folder: Path) -> None:
        write_folder(folder, self.manifest, self.model, self.heads())


def load_generator(
    folder: Path, hardware: Mapping[str, Any] | None = None, changes: Mapping[str, Any] | None = None
) -> Generator:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    base, cutter = load_chat(recipe)
    generator = Generator(manifest, recipe, add_lora(base, recipe), cutter, Head(0, manifest.speakers))
    load_weights(folder, manifest, fingerprint(recipe), generator.model, generator.heads())
    return generator


def load_merged(folder: Path, hardware: Mapping[str, Any], changes: Mapping[str, Any]) -> Generator:
    notes = folder / MERGED_NOTES
    manifest = read_manifest(notes)
    recipe = stored_recipe(notes, manifest, hardware, changes)
    model, cutter = load_chat(recipe.model_copy(update={"model": str(folder), "revision": None}))
    # Only saving and training need PEFT's wrapper, and an export is only asked.
    generator = Generator(manifest, recipe, cast("PeftModel", model), cutter, Head(0, manifest.speakers))
    try:
        generator.heads().load_state_dict(load_file(notes / HEADS_FILE))
    except (OSError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{notes / HEADS_FILE}: can't be read ({gist(error)}). Export it again.") from None
    return generator
