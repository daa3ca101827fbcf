"""Local chat models: as they come, or with a generator's adapter."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peft import PeftModel
from torch import nn
from transformers import PreTrainedModel

from whowhen.data_prep.fitting import Fitter
from whowhen.data_prep.prompts import ANSWER_TOKENS
from whowhen.errors import InputError
from whowhen.models.chat_judge import ChatJudge
from whowhen.models.head import Head
from whowhen.models.loading import add_lora, fingerprint, load_chat_model, load_config, load_tokenizer
from whowhen.models.local import LocalResponder
from whowhen.models.manifest import Manifest, load_weights, read_manifest, stored_recipe, write_folder
from whowhen.recipe import Recipe


def chat_fitter(recipe: Recipe) -> Fitter:
    """Its prompts leave room for an answer in the model's context window."""
    tokenizer = load_tokenizer(recipe)
    if not tokenizer.chat_template:
        raise InputError(f"{recipe.model}: has no chat template. Name a chat or instruct model.")
    context = getattr(load_config(recipe).get_text_config(), "max_position_embeddings", 2**31)
    budget = min(recipe.input.prompt_tokens, context - ANSWER_TOKENS)
    return Fitter(tokenizer, recipe.input.model_copy(update={"prompt_tokens": budget}))


def load_chat(recipe: Recipe) -> tuple[PreTrainedModel, Fitter]:
    fitter = chat_fitter(recipe)
    return load_chat_model(recipe), fitter


@dataclass
class Generator:
    manifest: Manifest
    recipe: Recipe
    model: PeftModel
    fitter: Fitter
    ranker: Head  # the structure-only baseline, fitted on the same logs

    def judge(self) -> ChatJudge:
        return ChatJudge(LocalResponder(self.model.eval(), self.fitter), self.fitter)

    def heads(self) -> nn.ModuleDict:
        return nn.ModuleDict({"ranker": self.ranker})

    def save(self, folder: Path) -> None:
        write_folder(folder, self.manifest, self.model, self.heads())


def load_generator(
    folder: Path, hardware: Mapping[str, Any] | None = None, changes: Mapping[str, Any] | None = None
) -> Generator:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    base, fitter = load_chat(recipe)
    generator = Generator(manifest, recipe, add_lora(base, recipe), fitter, Head(0, manifest.speakers))
    load_weights(folder, manifest, fingerprint(recipe), generator.model, generator.heads())
    return generator
