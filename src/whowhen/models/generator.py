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
from whowhen.models.loading import add_lora, fingerprint, load_chat_model, load_tokenizer
from whowhen.models.local import LocalResponder
from whowhen.models.manifest import Manifest, load_weights, read_manifest, stored_recipe, write_folder
from whowhen.recipe import Recipe


def load_chat(recipe: Recipe) -> tuple[PreTrainedModel, Fitter]:
    """The model, and a fitter whose prompts leave room for an answer in its context window."""
    tokenizer = load_tokenizer(recipe)
    if not tokenizer.chat_template:
        raise InputError(f"{recipe.model}: has no chat template. Name a chat or instruct model.")
    model = load_chat_model(recipe)
    context = getattr(model.config.get_text_config(), "max_position_embeddings", 2**31)
    budget = min(recipe.input.prompt_tokens, context - ANSWER_TOKENS)
    return model, Fitter(tokenizer, recipe.input.model_copy(update={"prompt_tokens": budget}))


def with_lora(model: PreTrainedModel, recipe: Recipe) -> PeftModel:
    return add_lora(model, recipe, model.config.get_text_config().num_hidden_layers, "CAUSAL_LM")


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
    folder: Path, hardware: Mapping[str, str] | None = None, changes: Mapping[str, Any] | None = None
) -> Generator:
    manifest = read_manifest(folder)
    recipe = stored_recipe(folder, manifest, hardware, changes)
    base, fitter = load_chat(recipe)
    base_fingerprint = fingerprint(base)
    generator = Generator(manifest, recipe, with_lora(base, recipe), fitter, Head(0, manifest.speakers))
    load_weights(folder, manifest, base_fingerprint, generator.model, generator.heads())
    return generator
